"""A symmetric matrix with one large diagonal block, as the levels of a factor make.

The levels are eliminated first, which leaves a small Schur complement to factorise. Time and
memory are then linear in their number.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.linalg import dense
from raphson.linalg.dense import Cholesky
from raphson.linalg.roots import Root


def others(levels: slice, size: int) -> Array:
    """The indices outside the diagonal block."""
    return np.delete(np.arange(size), levels)


def places(levels: slice, size: int) -> Array:
    """Each index's column among a ``Bordered`` matrix's cells."""
    outside = others(levels, size)
    found = np.full(size, len(outside), np.uint32)
    found[outside] = np.arange(len(outside))
    return found


@dataclass(frozen=True, eq=False)
class Bordered:
    """``cells`` has every column outside ``levels`` in full, then one for the levels' diagonal."""

    cells: Array
    levels: slice

    @classmethod
    def from_half(cls, half: Array, levels: slice) -> Bordered:
        """From cells whose rows outside the levels hold only half of the symmetric corner."""
        outside = others(levels, len(half))
        corner = half[outside, :-1]
        half[outside, :-1] = corner + corner.T
        half[levels, -1] *= 2
        return cls(half, levels)

    def __len__(self) -> int:
        return len(self.cells)

    def __add__(self, sparse: Any) -> Bordered:
        """Add a sparse symmetric matrix, which has to have the same form."""
        cells, entries = self.cells.copy(), sparse.tocoo()
        columns = places(self.levels, len(self))[entries.col]
        held = (columns < len(self.outside)) | (entries.row == entries.col)
        np.add.at(cells, (entries.row[held], columns[held]), entries.data[held])
        return Bordered(cells, self.levels)

    @cached_property
    def outside(self) -> Array:
        return others(self.levels, len(self))

    @property
    def empty(self) -> Array:
        """The levels that have no rows."""
        return np.flatnonzero(self.cells[self.levels, -1] <= 0) + int(self.levels.start)

    def diagonal(self) -> Array:
        return np.asarray(self.cells[np.arange(len(self)), places(self.levels, len(self))])

    def only(self, keep: Array) -> Bordered:
        """The rows and columns that a mask keeps."""
        first, stop = (int(keep[:end].sum()) for end in (self.levels.start, self.levels.stop))
        cells = self.cells[keep].compress(np.r_[keep[self.outside], True], axis=1)
        return Bordered(cells, slice(first, stop))

    def blanked(self, keep: Array) -> Bordered:
        mask = np.outer(keep, np.r_[keep[self.outside], True])
        return Bordered(np.where(mask, self.cells, 0), self.levels)

    @cached_property
    def means(self) -> Array:
        """Each other column's regression on each level; zero on a level that is empty."""
        sums, own = self.cells[self.levels, :-1], self.cells[self.levels, -1:]
        return np.asarray(sums / np.where(own > 0, own, np.inf))

    def _complement(self) -> tuple[Array, Array]:
        """What the levels leave of the other columns, and those columns' squares before."""
        corner = self.cells[self.outside, :-1]
        return corner - self.cells[self.levels, :-1].T @ self.means, corner.diagonal()

    def extended(self, blends: Array) -> Array:
        """Blends of the other columns, each less its regression on the levels."""
        whole = np.empty((len(self), blends.shape[1]))
        whole[self.outside], whole[self.levels] = blends, -(self.means @ blends)
        return whole

    def cholesky(self) -> Cholesky | None:
        if len(self.empty) or not np.isfinite(self.cells[self.levels, -1]).all():
            return None
        inner = dense.cholesky(*self._complement())
        return inner and _Eliminated(inner.lower, inner.units, self)

    def dependencies(self, threshold: float) -> tuple[Array, Array]:
        """As for a dense matrix, but the levels come first and none of them is reported."""
        complement, squares = self._complement()
        at, blends = dense.dependencies(complement, threshold, squares)
        return self.outside[at], self.extended(blends)


@dataclass(frozen=True, eq=False)
class _Eliminated(Cholesky):
    """``lower``, ``units`` and the pivot are those of the matrix's Schur complement."""

    matrix: Bordered

    def solve(self, b: Array) -> Array:
        matrix, x = self.matrix, np.empty_like(b)
        own, shares = matrix.cells[matrix.levels, -1], b[matrix.levels]
        x[matrix.outside] = rest = super().solve(b[matrix.outside] - matrix.means.T @ shares)
        x[matrix.levels] = (shares.T / own).T - matrix.means @ rest
        return x

    def residues(self) -> Array:
        found = np.sqrt(self.matrix.cells[:, -1]) / np.sqrt(self.matrix.diagonal()[0])
        found[self.matrix.outside] = self.lower.diagonal() / np.sqrt(self.matrix.diagonal()[0])
        return np.asarray(found)

    def compact_root(self) -> Root:
        matrix, own = self.matrix, np.zeros(len(self.matrix))
        own[matrix.levels] = matrix.cells[matrix.levels, -1] ** -0.5
        return Root(matrix.extended(super().compact_root().dense), own)
