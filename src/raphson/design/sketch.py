"""Dense columns rounded to 16 bits, which bound X'r in a quarter of the reading."""

from __future__ import annotations

import numpy as np

from raphson.arrays import Array
from raphson.design.block import Block
from raphson.jit import compiled, frozen
from raphson.runtime import in_order

_LEVELS = 32_000
_PANEL = 2**21  # cells, which one thread takes at a time


@compiled
def _round(x: Array, first: int, centre: Array, scales: Array, out: Array) -> None:
    """``out`` gets the columns from ``first`` on, centred and scaled."""
    for i in range(len(x)):
        for j in range(len(centre)):
            out[i, j] = np.int32(np.rint((x[i, np.uint64(first + j)] - centre[j]) * scales[j]))


@compiled
def _back(cells: Array, r: Array, out: Array) -> None:
    """Four rows at a time, whose sum in float32 errs by far less than the rounding of a cell."""
    last = len(cells) - 1
    for i in range(0, len(cells), 4):
        a, b = cells[i], cells[min(i + 1, last)]
        c, d = cells[min(i + 2, last)], cells[min(i + 3, last)]
        p, q, s, t = r[i], r[i + 1], r[i + 2], r[i + 3]
        for j in range(len(out)):
            out[j] += p * a[j] + q * b[j] + s * c[j] + t * d[j]


class Sketch:
    """Of a block that has only finite dense columns, besides any intercept."""

    def __init__(self, block: Block, threads: int) -> None:
        self._block, self._threads = block, threads
        self._units, step = np.empty(len(block.at)), max(_PANEL // len(block), 256)

        def rounded(first: int) -> Array:
            x, centre = block.dense[:, first : first + step], block.centre[first : first + step]
            reach = np.maximum(x.max(axis=0) - centre, centre - x.min(axis=0))
            units = self._units[first : first + step] = np.maximum(reach / _LEVELS, 1e-300)
            _round(
                frozen(block.dense), first, centre, 1 / units, panel := np.empty(x.shape, np.int16)
            )
            return panel

        self._panels = list(in_order(rounded, range(0, len(block.at), step), threads))

    def ceilings(self, r: Array) -> Array:
        """For each dense column, a number that the size of its product with r cannot exceed."""
        total = float(np.abs(r).sum()) or 1.0
        shares = np.zeros(len(r) + 3, np.float32)
        shares[: len(r)] = r / total

        def product(panel: Array) -> Array:
            _back(panel, shares, out := np.zeros(panel.shape[1]))
            return out

        sums = np.concatenate(list(in_order(product, self._panels, self._threads)))
        out = np.zeros(self._block.width)
        out[self._block.span] = (np.abs(sums) + 0.52) * self._units * total
        return out
