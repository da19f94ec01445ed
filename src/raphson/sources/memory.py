"""Rows in memory, worked on by threads."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.design import Block
from raphson.runtime import in_order
from raphson.sources.base import Source, Sums
from raphson.sources.rows import PerRow, Rows
from raphson.sources.tally import Tally

_CELLS = 2**21  # entries in a block, which has to outweigh the cost of handing it to a thread
_ROWS = 2**16  # so that a block's per-row temporaries stay in cache


@np.errstate(all="ignore")
def _quietly[Answer](work: Callable[[Rows], Answer], rows: Rows) -> Answer:
    return work(rows)


class InMemory(Source):
    local = True

    def __init__(self, rows: Rows, threads: int = 1, outputs: int = 1) -> None:
        self._rows = replace(rows, span=None) if rows.span else rows
        self.threads, self.outputs = threads, outputs

    def __len__(self) -> int:
        return len(self._rows.y)

    @property
    def rows(self) -> Rows:
        return self._rows

    layout = rows

    @property
    def entries_per_row(self) -> float:
        return self._rows.block.entries_per_row

    @cached_property
    def tally(self) -> Tally:
        return Tally.of(self._rows.y, self._rows.weights)

    @cached_property
    def _only_block(self) -> Rows | None:
        """All the rows, if they are so few that dividing them up would be most of a pass."""
        few = len(self) * self.outputs <= _ROWS and len(self) * self.rows.block.width <= _CELLS / 8
        if few and self._rows.block.is_ready:
            return self._rows
        return self._rows[0 : len(self)] if few else None

    def sum(self, work: Sums, size: int = 0) -> list[Any]:
        only = self._only_block
        return super().sum(work, size) if only is None else list(_quietly(work, only))

    def each[Answer](self, work: Callable[[Rows], Answer], size: int = 0) -> Iterator[Answer]:
        if self._only_block is not None:
            return iter([_quietly(work, self._only_block)])
        n, per_row = len(self), self.rows.block.entries_per_row
        # Columns stored apart and converted copies are read twice, so they have to stay in cache.
        twice = self.rows.block.by_columns or not self.rows.block.is_ready
        cells = min(_CELLS >> (2 * twice), max(n * per_row / 4, _CELLS / 8))
        least = size * (8 if self.rows.block.is_ready else 1)  # others are copied, block by block
        step = max(min(cells / per_row, _ROWS / self.outputs**1.3), least / per_row / self.outputs)
        count = math.ceil(n / step)
        count = max(count, 1) if count <= 2 else -(-count // 4) * 4
        spans = [slice(*pair) for pair in pairwise(n * k // count for k in range(count + 1))]
        return in_order(lambda span: _quietly(work, self.rows[span]), spans, self.threads)

    def responses[Answer](self, work: Callable[[Rows], Answer]) -> Iterator[Answer]:
        return iter([work(self._rows)])

    def memo(self, work: Callable[[Rows], Array]) -> PerRow:
        return self.collect(work)

    def changed(self, change: Callable[[Rows], Rows]) -> Source:
        return InMemory(change(self._rows), self.threads, self.outputs)

    def with_columns(self, columns: Callable[[Rows], Block]) -> Source:
        source = self.changed(lambda rows: replace(rows, block=columns(rows)))
        vars(source)["tally"] = self.tally  # cached, and worth a pass over the rows
        return source

    def where(self, keep: PerRow) -> Source:
        return self.changed(lambda rows: self.take(np.flatnonzero(rows.own(keep))))

    def thinned(self, count: int) -> Source:
        if count >= len(self):
            return self
        picks = np.random.default_rng(0).choice(len(self), count, replace=False, shuffle=False)
        return self.changed(lambda _: self.take(np.sort(picks)))
