"""Symmetric matrices, dense or with a large diagonal block, and their factorisations."""

from raphson.linalg.bordered import Bordered
from raphson.linalg.dense import Cholesky, without_dust
from raphson.linalg.roots import Root
from raphson.linalg.symmetric import (
    blanked,
    cholesky,
    damped_cholesky,
    dependencies,
    is_finite,
    submatrix,
)

__all__ = [
    "Bordered",
    "Cholesky",
    "Root",
    "blanked",
    "cholesky",
    "damped_cholesky",
    "dependencies",
    "is_finite",
    "submatrix",
    "without_dust",
]
