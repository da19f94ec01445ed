"""Factorisations of symmetric matrices, all indifferent to the units of the columns."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.linalg import lapack, solve_triangular

from raphson.arrays import Array

_PANEL = 64
_HARMLESS = 1e3  # the squared length of a blend whose cancellation costs too little to count


@dataclass(frozen=True, eq=False)
class Cholesky:
    """H = L L'. ``pivot`` is the least share of a column that earlier ones leave unexplained.

    A share is marked down if it is the residue of a long blend of columns: several modest
    pivots in a chain lose as many digits as one tiny one.
    """

    lower: Array
    pivot: float

    def solve(self, b: Array) -> Array:
        return lapack.dpotrs(self.lower, b, lower=True)[0] if b.size else b

    def inverse_root(self) -> Array:
        """R with R R' equal to the inverse of H."""
        if not self.lower.size:
            return self.lower
        return np.asarray(lapack.dtrtri(self.lower, lower=True)[0].T)


@lru_cache(8)
def _probes(size: int) -> Array:
    """Fixed vectors whose products with v have squares that sum to roughly v'v."""
    return np.asarray(np.cos(np.arange(1.0, size + 1)[:, None] ** 2 * [1, 2, 3, 5]) * 0.5**0.5)


def cholesky(matrix: Array) -> Cholesky | None:
    """The factorisation, or None if the matrix is not numerically positive definite."""
    if not matrix.size:
        return Cholesky(matrix, 1.0)
    lower, failed = lapack.dpotrf(matrix.T, lower=True)
    if failed:
        return None
    pivot = float((lower.diagonal() ** 2 / matrix.diagonal()).min())
    if not pivot > 1e-15:
        return None
    probes = _probes(len(matrix)) * np.sqrt(matrix.diagonal())[:, None]
    growth = float((lapack.dtrtrs(lower, probes, lower=True)[0] ** 2).sum(axis=1).max())
    return Cholesky(lower, min(pivot, _HARMLESS / growth))


def dependencies(gram: Array, threshold: float) -> tuple[Array, Array]:
    """Find the columns that earlier ones explain to all but ``threshold`` of their square.

    Returns their indices and a matrix with one column for each: 1 at its own place, less
    its regression on the earlier independent columns. X times that column is nearly zero.
    """
    size = len(gram)
    unit = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))
    lower = gram / unit / unit[:, None]
    independent, probes = np.ones(size, bool), _probes(size).copy()
    for start in range(0, size, _PANEL):
        stop = min(start + _PANEL, size)
        lower[start:, start:stop] -= lower[start:, :start] @ lower[start:stop, :start].T
        for j in range(start, stop):
            column = lower[j:, j] - lower[j:, start:j] @ lower[j, start:j]
            blend = probes[j] - lower[j, :j] @ probes[:j]
            independent[j] = column[0] > threshold * max(1, blend @ blend / _HARMLESS)
            probes[j] = blend / np.sqrt(column[0]) if independent[j] else 0
            lower[:j, j] = 0
            lower[j:, j] = column / np.sqrt(column[0]) if independent[j] else 0
    dependent = np.flatnonzero(~independent)
    null = np.zeros((size, len(dependent)))
    if independent.any() and len(dependent):
        null[independent] = -solve_triangular(
            lower[np.ix_(independent, independent)],
            lower[np.ix_(dependent, independent)].T,
            lower=True,
            trans="T",
        )
    null[dependent, np.arange(len(dependent))] = 1
    return dependent, null * unit[dependent] / unit[:, None]


def without_dust(vectors: Array, sizes: Array, share: float = 1e-9) -> Array:
    """Zero the entries of each column that are mere rounding, given the sizes of their rows."""
    weight = np.abs(vectors) * np.where(sizes > 0, sizes, 1.0)[:, None]
    return np.where(weight > share * weight.max(axis=0, initial=0), vectors, 0.0)
