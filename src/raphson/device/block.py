"""Dense rows on a device, and the products that solvers need of them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import starmap
from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.design import Basis, Block
from raphson.design.dense import find_centre
from raphson.device.array import DeviceArray
from raphson.sources.base import added

_STRIP = 2**26  # cells in float64 at a time: enough to outlast the launch of a kernel
_PANEL = 256  # columns


@dataclass(frozen=True, eq=False)
class DeviceBlock(Block):
    """The rows ``index`` of ``dense``, or all of them. X keeps its type and is never copied whole.

    Values for each row, and for each group, stay on the device. Other sums come to the host.
    """

    dense: Any
    index: Any = None

    @classmethod
    def plain(cls, X: DeviceArray, intercept: bool, index: Any = None) -> DeviceBlock:
        """The columns as they are given."""
        count = X.shape[1]
        at = np.arange(count) + intercept
        return cls(count + intercept, intercept, X, at, np.zeros(count), index=index)

    def centred(self) -> tuple[DeviceBlock, Basis]:
        """Columns that all lie about zero are left there, which saves a copy of each strip."""
        if self.intercept:
            some = self.rows(slice(0, None, len(self) // 61 | 1)).on_host().dense
            centre, remote = find_centre(some)
            if (np.abs(centre) > np.median(np.abs(some - centre), axis=0)).any():
                return replace(self, centre=centre, remote=remote), Basis(np.r_[0, centre])
        return self, Basis(np.zeros(self.width))

    def __len__(self) -> int:
        return len(self.dense if self.index is None else self.index)

    def _put(self, values: Array) -> Any:
        return DeviceArray.put(values, self.dense.device)

    def _cells(self, rows: slice) -> Any:
        return self.dense[rows if self.index is None else self.index[rows]]

    def strips(self, centred: bool = False) -> Iterator[tuple[slice, Any]]:
        """Runs of rows in float64. Nothing in a loop over them should wait for the device."""
        step = max(_STRIP // self.width if self.width else _STRIP, 1)
        centre = self._put(self.centre) if centred and self.centre.any() else None
        for start in range(0, max(len(self), 1), step):
            cells = self._cells(rows := slice(start, start + step))
            yield rows, cells.astype(float) if centre is None else cells - centre

    def on_host(self) -> Block:
        dense = np.asarray(self._cells(slice(None)).astype(float))
        placed = self.width, self.intercept, dense, self.at, self.centre
        return Block(*placed, compiled=True, remote=self.remote)

    def rows(self, rows: slice | Array, threads: int = 1) -> DeviceBlock:
        if self.index is not None:
            return replace(self, index=self.index[rows])
        if isinstance(rows, slice):
            return replace(self, dense=self.dense[rows])
        return replace(self, index=self._put(rows))

    def only(self, keep: Array, threads: int = 1) -> Block:
        columns = np.flatnonzero(keep[self.at])
        dense = self.dense[..., columns if len(columns) else slice(0, 0)]
        at = np.arange(len(columns)) + self.intercept
        return replace(self, width=int(keep.sum()), dense=dense, at=at, centre=self.centre[columns])

    def ready(self) -> Block:
        return self

    @property
    def _left(self) -> Array:
        """The centres that a product by a vector subtracts afterwards, to save a copy."""
        return 0 * self.centre if self.remote else self.centre

    def times(self, v: Array, dense: bool = True) -> Array:
        part = v[..., self.span]
        there = self._put(part)
        out = np.concatenate([there @ x.T for _, x in self.strips(self.remote)], axis=-1)
        if self.intercept:
            level = v[..., 0] - part @ self._left
            out = out + (level[:, None] if v.ndim == 2 else level)
        return out

    def back(self, r: Array, dense: Array | None = None) -> Array:
        out = np.zeros((*r.shape[:-1], self.width))
        out[..., self.span] = sum(r[..., rows] @ x for rows, x in self.strips(self.remote))
        if self.intercept:
            out[..., 0] = r.sum(axis=-1)
            out[..., self.span] -= out[..., :1] * self._left
        return out

    def squares(self, w: Array, exact: bool = True) -> Array:
        out = np.full(self.width, float(w.sum()))
        out[self.span] = sum(w[rows] @ (x * x) for rows, x in self.strips(centred=True))
        return out

    def half_gram(self, w: Array) -> Array:
        """Only the panels on and above the diagonal are formed, since no library has a syrk."""
        starts, first = range(0, len(self.at), _PANEL), int(self.intercept)

        def products(rows: slice, x: Any) -> list[Any]:
            scaled = x * w[rows][:, None]
            return [w[rows] @ x, *(x[..., j : j + _PANEL].T @ scaled[..., j:] for j in starts)]

        edge, *panels = added(starmap(products, self.strips(centred=True)))
        half = np.zeros((self.width, self.width))
        for j, panel in zip(starts, panels, strict=True):
            run = slice(first + j, first + j + _PANEL)
            half[run, run.start :] = np.asarray(panel)
            half[run, run] /= 2
        if self.intercept:
            half[0] = np.r_[w.sum() / 2, np.asarray(edge)]
        return half

    def quadratic(self, matrix: Array) -> Array:
        first = int(self.intercept)
        inner = self._put(matrix[first:, first:])
        edge = self._put((matrix[0, first:] + matrix[first:, 0]) * first)
        forms = [((x @ inner + edge) * x).sum(axis=1) for _, x in self.strips(centred=True)]
        out: Array = np.concatenate(forms) + matrix[0, 0] * first
        return out

    def grouped(self, r: Any, codes: Array, groups: int) -> Array:
        strips = self.strips(centred=True)
        sums = sum((x.T * r[rows]).grouped(codes[rows], groups) for rows, x in strips)
        ones = [np.atleast_2d(r.grouped(codes, groups))] if self.intercept else []
        return np.concatenate([*ones, sums]).T

    def to_scipy(self) -> Any:
        return self.on_host().to_scipy()
