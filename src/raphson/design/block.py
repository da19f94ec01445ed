"""Rows of the design in working coordinates, and the products that solvers need of them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.design.basis import Basis
from raphson.design.compressed import Compressed
from raphson.design.dense import (
    NARROW,
    by_columns,
    find_centre,
    gather,
    medians,
    scale_rows,
    strip_gram,
)
from raphson.design.matrix import Coded, Dense, Design, Sparse, run_of
from raphson.families.maths import typed
from raphson.linalg.bordered import places
from raphson.runtime import repays_compiling

_SMALL = 2**20  # cells up to which factors are simply expanded and left to NumPy
_SMALL_DENSE = 2**17  # the same for numbers alone, which NumPy can also read where they lie
_STRIP = 2**15  # dense cells whose temporaries stay in cache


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
    single: bool = False  # wide products X'WX may be formed in float32
    levels: slice | None = None  # columns of which no row has two, if X'WX is to be ``Bordered``

    @classmethod
    def from_design(cls, design: Design, basis: Basis | None = None) -> tuple[Block, Basis]:
        """Parts of one data set have to share a ``basis``, and are then laid out alike."""
        n, width = design.n_rows, design.width
        placed = list(zip(design.parts, design.positions, strict=True))
        numbers = all(isinstance(part, Dense) for part in design.parts)
        most = min(_SMALL, _SMALL_DENSE) if numbers else _SMALL
        if basis is None and n * width <= most and n * width * width <= 64 * _SMALL:
            dense = design.toarray()
            centre = medians(dense) if design.intercept else np.zeros(width)
            centre[:1] = 0
            dense -= centre
            return Expanded(width, False, dense, np.arange(width), np.zeros(width)), Basis(centre)

        dense, at = np.empty((n, 0)), np.empty(0, int)
        for part, where in placed:
            if isinstance(part, Dense):
                dense, at = part.values, np.asarray(where)
        others = [(part, where) for part, where in placed if isinstance(part, Coded | Sparse)]
        sparse = Compressed.from_parts(others, width, design.intercept)
        centre, remote = np.zeros(len(at)), False
        if basis:
            centre = basis.centre[at]
            remote = bool(n and np.abs(centre).any() and find_centre(dense)[1])
        elif design.intercept:
            centre, remote = find_centre(dense)
        everywhere = np.zeros(width)
        everywhere[at] = centre
        compiled = sparse is not None or basis is not None or repays_compiling(dense.size)
        block = cls(width, design.intercept, dense, at, centre, sparse, compiled, remote)
        return block, Basis(everywhere)

    def __len__(self) -> int:
        return len(self.dense)

    @property
    def entries_per_row(self) -> float:
        return 1 + len(self.at) + (self.sparse.entries / max(len(self), 1) if self.sparse else 0)

    @property
    def span(self) -> slice | Array:
        return run_of(self.at)

    @property
    def by_columns(self) -> bool:
        return by_columns(self.dense)

    def rows(self, rows: slice | Array, threads: int = 1) -> Block:
        """A view of a slice of rows, or a copy of the indexed ones."""
        dense = self.dense[rows] if isinstance(rows, slice) else gather(self.dense, rows, threads)
        return replace(self, dense=dense, sparse=self.sparse and self.sparse.rows(rows))

    def only(self, keep: Array, threads: int = 1) -> Block:
        """A copy of the columns that a mask keeps, among which is any intercept."""
        from raphson.design.columns import select_columns

        return select_columns(self, keep, threads)

    @property
    def is_ready(self) -> bool:
        """Whether products can read the dense columns where they lie."""
        strides = self.dense.strides
        laid_out = not self.dense.size or (8 in strides and min(strides) >= 0)
        return laid_out and self.dense.dtype == float and not self.remote

    def ready(self) -> Block:
        """These rows as float64 that BLAS can read. It may copy them, so use it on a few."""
        if self.remote:
            centred = self.dense - self.centre
            return replace(self, dense=centred, centre=0 * self.centre, remote=False)
        return self if self.is_ready else replace(self, dense=self.dense.astype(float))

    def times(self, v: Array, dense: bool = True) -> Array:
        """X v. Without ``dense``, the caller adds the uncentred dense columns' share."""
        part = v[..., self.span]
        out: Array = part @ self.dense.T if dense else np.zeros(len(self))
        if self.intercept:
            out += v[..., :1] - (part @ self.centre)[..., None]
        if self.sparse:
            for one, into in zip(np.atleast_2d(v), np.atleast_2d(out), strict=True):
                one = np.ascontiguousarray(one[self.sparse.shift :])
                self.sparse.add("times", one, into)
        return out

    def back(self, r: Array, dense: Array | None = None) -> Array:
        """X' r. ``dense`` is the uncentred dense columns' share, if the caller has it."""
        out = np.zeros((*r.shape[:-1], self.width))
        out[..., self.span] = r @ self.dense if dense is None else dense
        if self.intercept:
            out[..., 0] = r.sum(axis=-1)
            out[..., self.span] -= out[..., :1] * self.centre
        if self.sparse:
            for one, into in zip(np.atleast_2d(r), np.atleast_2d(out), strict=True):
                self.sparse.add("back", one, into[self.sparse.shift :])
        return out

    def curve(self, v: Array, w: Array) -> Array:
        """X'WX v."""
        if not self.sparse or self.sparse.per_row:
            return self.back(w * self.times(v))
        plain, s, out = replace(self, sparse=None), self.sparse.shift, np.zeros(self.width)
        rest = plain.times(v)
        _kernels().sparse_curve(*self.sparse.arrays, v[s:], w, rest, out[s:])
        few = plain.back(rest)
        out[0] += few[0] * self.intercept
        out[self.at] += few[self.at]
        return out

    def squares(self, w: Array, exact: bool = True) -> Array:
        """The diagonal of X'WX. Unless ``exact``, a cell stored twice counts as two cells."""
        out = np.zeros(self.width)
        step = max(_STRIP // max(len(self.at), 1), 256)
        for start in range(0, len(self) if len(self.at) else 0, step):
            centred = self.dense[start : start + step] - self.centre
            out[self.span] += w[start : start + step] @ np.square(centred, out=centred)
        if self.intercept:
            out[0] = w.sum()
        if self.sparse:
            sparse = self.sparse.merged(self.width) if exact else self.sparse
            _kernels().sparse_squares(*sparse.arrays, w, out[sparse.shift :])
        return out

    def extent(self) -> Array:
        """A bound on the size of each column's entries."""
        out = np.zeros(self.width)
        if self.sparse and self.sparse.entries:
            # Without factors, a cell may be stored as the sum of several.
            largest = np.abs(self.sparse.merged(self.width).values).max()
            out[self.sparse.shift :] = largest
        if len(self):
            ends = np.array([self.dense.min(axis=0), self.dense.max(axis=0)])
            out[self.at] = np.abs(ends - self.centre).max(axis=0)
        out[: int(self.intercept)] = 1
        return out

    def half_gram(self, w: Array) -> Array:
        """A with A + A' = X'WX. Halves are summed over blocks, and completed once."""
        moments = self._moments(np.sqrt(np.maximum(w, 0)))
        if len(w) and w.min() < 0:
            moments -= self._moments(np.sqrt(np.maximum(-w, 0)))
        return self._placed(moments, w)

    def back_and_half_gram(self, r: Array, w: Array) -> tuple[Array, Array]:
        """Both from one reading of the dense columns. The weights must be positive."""
        root, d = np.sqrt(w), len(self.at)
        moments = self._moments(root, r / root)
        back = self.back(r, moments[d + 1, :d] + moments[d + 1, d] * self.centre)
        return back, self._placed(moments, w)

    def _placed(self, moments: Array, w: Array) -> Array:
        d, width = len(self.at), self.width
        to = places(self.levels, width) if self.levels else np.arange(width, dtype=np.uint32)
        half, at = np.zeros((width, int(to.max(initial=0)) + bool(width))), run_of(to[self.at])
        if self.sparse:
            arrays, s = self.sparse.arrays, self.sparse.shift
            cross = np.zeros((width - s, d // 4 * 4 + 4))
            self.sparse.add("pairs", w, to[s:], half[s:])
            _kernels().sparse_cross(*arrays, w, self.dense, self.centre, cross)
            squares = cross[:, d]  # right for indicators, which equal their squares
            if self.sparse.values.dtype != np.uint8:
                _kernels().sparse_squares(*arrays, w, squares := np.zeros(len(cross)))
            half[s:, at] += cross[:, :d]
            half[s:, 0] += cross[:, d] * self.intercept
            half[np.arange(s, width), to[s:]] += squares / 2
        inner = self.span if isinstance(at, slice) else self.at[:, None]
        half[inner, at] += moments[:d, :d] / 2
        if self.intercept:
            half[0, at] += moments[d, :d]
            half[0, 0] += moments[d, d] / 2
        return half

    def _moments(self, root: Array, last: Array | None = None) -> Array:
        """S'S for S = [root * (dense - centre), root, last]; the last two only where needed."""
        if self.compiled and 0 < len(self.at) <= NARROW:
            from raphson.design.tiles import narrow_gram

            return narrow_gram(self.dense, self.centre, root, last)
        scale = (
            _kernels().scale_rows
            if self.compiled and len(self.at) and not self.by_columns
            else scale_rows
        )
        return strip_gram(self.dense, self.centre, root, last, scale, self.single)

    def _explicit(self) -> tuple[Array, Array]:
        """The intercept and the centred dense columns, with their coefficient indices."""
        dense = self.dense - self.centre
        if not self.intercept:
            return dense, self.at
        return np.column_stack([np.ones(len(self)), dense]), np.r_[0, self.at]

    def quadratic(self, matrix: Array) -> Array:
        """x' M x for every row x."""
        at, out = self.at, np.full(len(self), matrix[0, 0] if self.intercept else 0.0)
        inner, step = matrix[np.ix_(at, at)], max(_STRIP // max(len(at), 1), 256)
        edge = matrix[0, at] + matrix[at, 0] if self.intercept else np.zeros(len(at))
        if self.sparse:
            s, others = self.sparse.shift, self.sparse.to_scipy(self.width)
            _kernels().sparse_quadratic(*self.sparse.arrays, matrix[s:, s:], out)
            out += others @ (matrix[0] + matrix[:, 0]) if self.intercept else 0
            across = matrix[:, at] + matrix[at].T
        for start in range(0, len(self) if len(at) else 0, step):
            rows = slice(start, start + step)
            dense = self.dense[rows] - self.centre
            product = dense @ inner
            if self.sparse:
                product += others[rows] @ across
            out[rows] += np.einsum("ij,ij->i", product, dense) + dense @ edge
        return out

    def times_and_lengths(self, v: Array, root: Array, square: Array) -> tuple[Array, Array]:
        """X v, and x' M x for every row x, where M, the ``square``, is R R' for R the ``root``."""
        if self.sparse or not (self.compiled and 0 < len(self.at) <= NARROW and root.size):
            return self.times(v), self.quadratic(square)
        from raphson.design.norms import narrow_lengths

        at, kept = np.r_[0, self.at], np.r_[self.intercept, np.ones(len(self.at))]
        return narrow_lengths(self.dense, self.centre, v[at] * kept, root[at] * kept[:, None])

    def grouped(self, r: Array, codes: Array, groups: int) -> Array:
        """X' r within each group of rows, as a row of the answer."""
        out = np.zeros((groups, self.width))
        if not self.compiled:
            from scipy import sparse

            dense, at = self._explicit()
            members = sparse.csc_array((r, codes, np.arange(len(r) + 1)), (groups, len(r)))
            out[:, at] = members @ dense
            return out
        _kernels().dense_grouped(self.dense, self.centre, self.at, r, codes, out)
        if self.intercept:
            out[:, 0] = np.bincount(codes, r, groups)
        if self.sparse:
            _kernels().sparse_grouped(*self.sparse.arrays, r, codes, out[:, self.sparse.shift :])
        return out

    def toarray(self) -> Array:
        """Every column written out, for a block with no sparse ones."""
        return self._explicit()[0]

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
        intercept = self.intercept and 0 not in at
        moved = replace(self, intercept=intercept, sparse=sparse, remote=False)
        return replace(moved, dense=dense, at=every, centre=centre)


class Expanded(Block):
    """A small design with every column written out and centred, so a product is one call."""

    def times(self, v: Array, dense: bool = True) -> Array:
        return typed(v.dot(self.dense.T))

    def back(self, r: Array, dense: Array | None = None) -> Array:
        return typed(r.dot(self.dense))

    def half_gram(self, w: Array) -> Array:
        if len(w) and w.min() < 0:
            return typed(0.5 * (self.dense.T * w).dot(self.dense))
        scaled = self.dense.T * np.sqrt(w)
        return typed(0.5 * scaled.dot(scaled.T))

    def quadratic(self, matrix: Array) -> Array:
        products = matrix.dot(self.dense.T)
        products *= self.dense.T
        return typed(products.sum(axis=0))
