"""Rows of the design in working coordinates, and the products that solvers need of them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.design.basis import Basis
from raphson.design.compressed import Compressed
from raphson.design.matrix import Coded, Dense, Design, Sparse

_SMALL = 2**20  # cells up to which a design is simply expanded and left to NumPy
_COMPILED = 2**22  # dense cells from which the compiled loops are used
_STRIP = 2**15  # cells that are scaled and then multiplied while still in cache


def _kernels() -> ModuleType:
    from raphson.design import kernels

    return kernels


@dataclass(frozen=True, eq=False)
class Block:
    """An implicit intercept, ``dense - centre`` at coefficients ``at``, and sparse columns.

    Coefficients and per-row values are vectors, or have one row for each class.
    """

    width: int
    intercept: bool
    dense: Array
    at: Array
    centre: Array
    sparse: Compressed | None = None
    compiled: bool = False
    remote: bool = False  # a centre dwarfs its column's spread, so it is subtracted first

    @classmethod
    def from_design(cls, design: Design) -> tuple[Block, Basis]:
        n, width = design.n_rows, design.width
        placed = list(zip(design.parts, design.positions, strict=True))
        if n * width <= _SMALL and n * width * width <= 64 * _SMALL:
            dense = design.toarray()
            centre = _centre(dense)[0] if design.intercept else np.zeros(width)
            centre[:1] = 0
            dense -= centre
            return cls(width, False, dense, np.arange(width), np.zeros(width)), Basis(centre)

        dense, at, sparse = np.empty((n, 0)), np.empty(0, int), None
        for part, where in placed:
            if isinstance(part, Dense):
                dense, at = part.values, np.asarray(where)
            elif isinstance(part, Sparse):
                sparse = Compressed.from_scipy(part.values, int(design.intercept))
        if coded := [(part, where) for part, where in placed if isinstance(part, Coded)]:
            sparse = Compressed.from_codes(coded)
        centre, remote = _centre(dense) if design.intercept else (np.zeros(len(at)), False)
        everywhere = np.zeros(width)
        everywhere[at] = centre
        compiled = dense.size >= _COMPILED or sparse is not None
        block = cls(width, design.intercept, dense, at, centre, sparse, compiled, remote)
        return block, Basis(everywhere)

    def __len__(self) -> int:
        return len(self.dense)

    @property
    def entries_per_row(self) -> float:
        return 1 + len(self.at) + (self.sparse.entries / max(len(self), 1) if self.sparse else 0)

    @property
    def by_columns(self) -> bool:
        return self.dense.strides[0] < self.dense.strides[1]

    def rows(self, rows: slice | Array) -> Block:
        """A view of a slice of rows, or a copy of the indexed ones."""
        if isinstance(rows, slice):
            dense = self.dense[rows]
        elif self.dense.flags.f_contiguous:
            dense = self.dense.T.take(rows, axis=1).T
        else:
            dense = self.dense[rows]
        return replace(self, dense=dense, sparse=self.sparse and self.sparse.rows(rows))

    def ready(self) -> Block:
        """These rows as float64 that BLAS can read. It may copy them, so use it on a few."""
        if self.remote:
            centred = self.dense - self.centre
            return replace(self, dense=centred, centre=0 * self.centre, remote=False)
        if self.dense.dtype != float or 8 not in self.dense.strides:
            return replace(self, dense=self.dense.astype(float))
        return self

    def times(self, v: Array) -> Array:
        """X v."""
        part = v[..., self.at]
        out: Array = part @ self.dense.T
        if self.intercept:
            out += v[..., :1] - (part @ self.centre)[..., None]
        if self.sparse:
            for one, into in zip(np.atleast_2d(v), np.atleast_2d(out), strict=True):
                one = np.ascontiguousarray(one[self.sparse.shift :])
                _kernels().sparse_times(*self.sparse.arrays, one, into)
        return out

    def back(self, r: Array) -> Array:
        """X' r."""
        out = np.zeros((*r.shape[:-1], self.width))
        out[..., self.at] = r @ self.dense
        if self.intercept:
            out[..., 0] = r.sum(axis=-1)
            out[..., self.at] -= out[..., :1] * self.centre
        if self.sparse:
            for one, into in zip(np.atleast_2d(r), np.atleast_2d(out), strict=True):
                _kernels().sparse_back(*self.sparse.arrays, one, into[self.sparse.shift :])
        return out

    def squares(self, w: Array) -> Array:
        """The diagonal of X'WX."""
        out = np.zeros(self.width)
        out[self.at] = w @ (self.dense - self.centre) ** 2
        if self.intercept:
            out[0] = w.sum()
        if self.sparse:
            _kernels().sparse_squares(*self.sparse.arrays, w, out[self.sparse.shift :])
        return out

    def half_gram(self, w: Array) -> Array:
        """A with A + A' = X'WX. Halves are summed over blocks, and completed once."""
        inner, total = self._dense_gram(np.sqrt(np.maximum(w, 0)))
        if len(w) and w.min() < 0:
            less, less_total = self._dense_gram(np.sqrt(np.maximum(-w, 0)))
            inner, total = inner - less, total - less_total
        if len(self.at) == self.width and not self.compiled:
            return inner / 2
        half = np.zeros((self.width, self.width))
        if self.sparse:
            cross, s = np.zeros((self.width, len(self.at) + 1)), self.sparse.shift
            _kernels().sparse_gram(
                *self.sparse.arrays, w, self.dense, self.centre, half[s:, s:], cross[s:]
            )
            half[:, self.at] += cross[:, :-1]
            if self.intercept:
                half[:, 0] += cross[:, -1]
        run = len(self.at) > 0 and (np.diff(self.at) == 1).all()
        span = slice(self.at[0], self.at[-1] + 1) if run else None
        half[(span, span) if span else np.ix_(self.at, self.at)] += inner / 2
        if self.intercept:
            half[0, self.at] += total
            half[0, 0] += w.sum() / 2
        return half

    def _dense_gram(self, root: Array) -> tuple[Array, Array]:
        """D'WD and D'w for the centred dense columns D, with W the square of ``root``."""
        n, d = self.dense.shape
        inner, total = np.zeros((d, d)), np.zeros(d)
        if not self.compiled or d == 0:
            scaled = (self.dense - self.centre if self.intercept else self.dense) * root[:, None]
            return scaled.T @ scaled, root @ scaled
        if self.by_columns:
            scaled = np.empty((d, n))
            for j in range(d):
                column = self.dense[:, j]
                _kernels().scale_column(column, self.centre[j], root, scaled[j], total[j:])
            return scaled @ scaled.T, total
        step = max(_STRIP // d, 2 * d, 512)
        strip = np.empty((min(step, n), d))
        for start in range(0, n, step):
            rows, scaled = slice(start, start + step), strip[: n - start]
            _kernels().scale_rows(self.dense[rows], self.centre, root[rows], scaled, total)
            inner += scaled.T @ scaled
        return inner, total

    def _explicit(self) -> tuple[Array, Array]:
        """The intercept and the centred dense columns, with their coefficient indices."""
        dense = self.dense - self.centre
        if not self.intercept:
            return dense, self.at
        return np.column_stack([np.ones(len(self)), dense]), np.r_[0, self.at]

    def quadratic(self, matrix: Array) -> Array:
        """x' M x for every row x."""
        dense, at = self._explicit()
        product = dense @ matrix[np.ix_(at, at)]
        out = np.zeros(len(self))
        if self.sparse:
            s = self.sparse.shift
            _kernels().sparse_quadratic(*self.sparse.arrays, matrix[s:, s:], out)
            product += self.sparse.to_scipy(self.width) @ (matrix[:, at] + matrix[at].T)
        return np.asarray(out + np.einsum("ij,ij->i", product, dense))

    def to_scipy(self) -> Any:
        from scipy import sparse

        dense, at = self._explicit()
        own = sparse.csr_array(dense)
        own = sparse.csr_array((own.data, at[own.indices], own.indptr), (len(self), self.width))
        return own + self.sparse.to_scipy(self.width) if self.sparse else own

    def replaced(self, at: Array, columns: Array) -> Block:
        """A copy in which the columns ``at`` are the rows of ``columns``."""
        every = np.union1d(self.at, at)
        dense = np.empty((len(self), len(every)))
        dense[:, np.searchsorted(every, self.at)] = self.dense - self.centre
        dense[:, np.searchsorted(every, at)] = columns.T
        sparse = self.sparse and self.sparse.without(at)
        centre = np.zeros(len(every))
        return replace(self, dense=dense, at=every, centre=centre, sparse=sparse, remote=False)


def _centre(dense: Array) -> tuple[Array, bool]:
    """Medians of a spread of rows, and whether any is far larger than its column's range.

    Not means: one cell holding 999999999 would drag its column's mean far from the rest.
    """
    sample = np.sort(dense[:: len(dense) // 61 | 1].astype(float), axis=0)
    centre = np.nan_to_num(sample[len(sample) // 2], posinf=0, neginf=0)
    quartiles = sample[len(sample) * 3 // 4] - sample[len(sample) // 4]
    spread = np.where(quartiles > 0, quartiles, np.where(np.abs(centre) > 1, 0, 1))
    return centre, bool((np.abs(centre) > 1e4 * spread).any())
