"""What is asked of a symmetric matrix, whether it is an array or ``Bordered``."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from raphson.arrays import Array
from raphson.linalg import dense
from raphson.linalg.bordered import Bordered
from raphson.linalg.dense import Cholesky


def is_finite(matrix: Array | Bordered) -> bool:
    return bool(np.isfinite(matrix.cells if isinstance(matrix, Bordered) else matrix).all())


def submatrix(matrix: Array | Bordered, keep: Array) -> Any:
    """The rows and columns that a mask keeps."""
    return matrix.only(keep) if isinstance(matrix, Bordered) else matrix[keep].compress(keep, 1)


def blanked(matrix: Array | Bordered, keep: Array) -> Any:
    """A copy with zeros in the rows and columns that a mask does not keep."""
    if isinstance(matrix, Bordered):
        return matrix.blanked(keep)
    return np.where(np.outer(keep, keep), matrix, 0)


def cholesky(matrix: Array | Bordered) -> Cholesky | None:
    """The factorisation, or None if the matrix is not numerically positive definite."""
    if isinstance(matrix, Bordered):
        return matrix.cholesky()
    return dense.cholesky(matrix, matrix.diagonal())


def damped_cholesky(matrix: Array | Bordered) -> Cholesky:
    """Factorise after adding to the diagonal as little as makes the matrix definite."""
    cells = matrix.cells if isinstance(matrix, Bordered) else matrix
    cells = np.nan_to_num(cells, posinf=0, neginf=0)
    finite = Bordered(cells, matrix.levels) if isinstance(matrix, Bordered) else cells
    sizes = np.abs(finite.diagonal())
    sizes = np.where(sizes > 0, sizes, sizes.max() or 1.0)
    ridge = sparse.diags_array(sizes) if isinstance(finite, Bordered) else np.diag(sizes)
    for power in range(-12, 300, 2):
        if factor := cholesky(finite + 10.0**power * ridge):
            return factor
    factor = cholesky(blanked(finite, sizes < 0) + ridge)
    assert factor is not None
    return factor


def dependencies(gram: Array | Bordered, threshold: float) -> tuple[Array, Array]:
    """Find the columns that earlier ones explain to all but ``threshold`` of their square.

    Returns their indices and a matrix with one column for each: 1 at its own place, less
    its regression on the earlier independent columns. X times that column is nearly zero.
    """
    if isinstance(gram, Bordered):
        return gram.dependencies(threshold)
    return dense.dependencies(gram, threshold, gram.diagonal())
