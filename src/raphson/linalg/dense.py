"""Factorisations of dense symmetric matrices, all indifferent to the units of the columns."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.linalg import lapack, solve_triangular

from raphson.arrays import Array
from raphson.linalg.roots import Root

_PANEL = 64
_HARMLESS = 1e3  # the squared length of a blend whose cancellation costs too little to count


@dataclass(frozen=True, eq=False)
class Cholesky:
    """H = L L'. ``units`` are the roots of H's diagonal, or of what it was before it cancelled."""

    lower: Array
    units: Array

    @cached_property
    def pivot(self) -> float:
        """The least share of a column that earlier ones leave unexplained.

        A share is marked down if it is the residue of a long blend of columns: several modest
        pivots in a chain lose as many digits as one tiny one.
        """
        if not self.lower.size:
            return 1.0
        blends = lapack.dtrtrs(self.lower, _probes(len(self.units)) * self.units[:, None], True)[0]
        growth = float((blends * blends).sum(axis=1).max())
        return min(float((self.lower.diagonal() / self.units).min()) ** 2, _HARMLESS / growth)

    def solve(self, b: Array) -> Array:
        return lapack.dpotrs(self.lower, b, True)[0] if b.size else b

    def residues(self) -> Array:
        """The length of what earlier columns leave of each, over the first column's length."""
        return np.asarray(self.lower.diagonal() / self.units[:1])

    def compact_root(self) -> Root:
        """A root of the inverse of H."""
        return Root(lapack.dtrtri(self.lower, True)[0].T if self.lower.size else self.lower)

    def inverse_root(self) -> Array:
        """R with R R' equal to the inverse of H."""
        return self.compact_root().full()


@lru_cache(8)
def _probes(size: int) -> Array:
    """Fixed vectors whose products with v have squares that sum to roughly v'v."""
    return np.asarray(np.cos(np.arange(1.0, size + 1)[:, None] ** 2 * [1, 2, 3, 5]) * 0.5**0.5)


def cholesky(matrix: Array, squares: Array) -> Cholesky | None:
    """None unless every column keeps more than rounding of its square."""
    if not matrix.size:
        return Cholesky(matrix, np.empty(0))
    lower, failed = lapack.dpotrf(matrix.T, True)
    if failed:
        return None
    units = np.sqrt(squares)
    return Cholesky(lower, units) if (lower.diagonal() / units).min() > 1e-15**0.5 else None


def dependencies(gram: Array, threshold: float, squares: Array) -> tuple[Array, Array]:
    """The columns that keep under ``threshold`` of their squares, and the blends that show it."""
    size = len(gram)
    unit = np.sqrt(np.where(squares > 0, squares, 1.0))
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
