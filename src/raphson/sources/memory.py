"""Rows in memory, worked on by threads."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from raphson.arrays import Array
from raphson.runtime import in_order
from raphson.sources.rows import Rows

Answer = TypeVar("Answer")

_CELLS = 2**21  # entries in a block, which has to outweigh the cost of handing it to a thread
_ROWS = 2**16  # so that a block's per-row temporaries stay in cache


@dataclass(frozen=True, eq=False)
class Source:
    """Blocks and the order of merging are fixed, so no result depends on ``threads``."""

    rows: Rows
    threads: int = 1
    outputs: int = 1  # linear predictors a row

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def _only_block(self) -> Rows | None:
        """All the rows, if they are so few that dividing them up would be most of a pass."""
        few = len(self) * self.outputs <= _ROWS and len(self) * self.rows.block.width <= _CELLS / 8
        return self.rows[0 : len(self)] if few else None

    def each(self, work: Callable[[Rows], Answer], size: int = 0) -> Iterator[Answer]:
        """Apply ``work`` to every block. Blocks grow with ``size``, the cells in one answer."""
        if self._only_block is not None:
            with np.errstate(all="ignore"):
                return iter([work(self._only_block)])
        n, per_row = len(self), self.rows.block.entries_per_row
        # Columns stored apart and converted copies are read twice, so they have to stay in cache.
        twice = self.rows.block.by_columns or not self.rows.block.is_ready
        cells = min(_CELLS >> (2 * twice), max(n * per_row / 4, _CELLS / 8))
        least = size * (8 if self.rows.block.is_ready else 1)  # others are copied, block by block
        step = max(min(cells / per_row, _ROWS / self.outputs**1.3), least / per_row / self.outputs)
        count = math.ceil(n / step)
        count = max(count, 1) if count <= 2 else -(-count // 4) * 4

        def on(span: slice) -> Answer:
            with np.errstate(all="ignore"):
                return work(self.rows[span])

        edges = [n * k // count for k in range(count + 1)]
        return in_order(on, [slice(*pair) for pair in pairwise(edges)], self.threads)

    def sum(self, work: Callable[[Rows], Sequence[Any]], size: int = 0) -> list[Any]:
        """Add up the blocks' answers, item by item. The answers' arrays are written to."""
        answers = self.each(work, size)
        totals = list(next(answers))
        for answer in answers:
            for k, item in enumerate(answer):
                totals[k] += item
        return totals

    def collect(self, work: Callable[[Rows], Array]) -> Array:
        """Join the blocks' per-row answers."""
        return np.concatenate(list(self.each(work)), axis=-1)

    def take(self, index: Array) -> Rows:
        """A copy of some rows."""
        return self.rows.take(index, self.threads)

    def with_rows(self, rows: Rows) -> Source:
        return replace(self, rows=rows)
