"""Rows on a device. Portable work runs there; any other is given copies on the host."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.design import Block
from raphson.device.block import DeviceBlock
from raphson.sources import Distant, PerRow, Rows, Source, Tally
from raphson.sources.base import Sums, added, is_portable, portable
from raphson.sources.distant import Census

_VALUES = 2**23  # linear predictors in a block. Each block waits for the device a few times
_COPIED = 2**24  # cells in a part that is brought to the host
_COUNTED = 8  # a response of whole numbers below this is tallied, at one reading for each


def _on_host(rows: Rows, design: bool = True) -> Rows:
    def fetched(values: Any) -> Any:
        return None if values is None else np.asarray(values)

    assert isinstance(rows.block, DeviceBlock)
    block = (rows.block if design else rows.block.rows(slice(0, 0))).on_host()
    extras = {role: fetched(values) for role, values in rows.extras.items()}
    return Rows(block, fetched(rows.y), fetched(rows.weights), fetched(rows.offset), extras=extras)


def _tally(rows: Rows) -> Tally:
    y: Any = rows.y
    classes, top = y.kind == "i", y.max()
    if not (classes or (top < _COUNTED and ((y % 1 == 0) & (y >= 0)).all())):
        return Tally(y, rows.weights).extremes()
    totals = np.array([rows.total(y == value) for value in range(int(top) + 1)])
    seen = np.flatnonzero(totals)
    return Tally(seen if classes else seen.astype(float), totals[seen])


@dataclass(frozen=True, eq=False)
class Resident:
    """A ``Store`` of rows that lie on a device."""

    rows: Rows

    def blocks(self, step: int) -> Iterator[Rows]:
        for start in range(0, len(self.rows), step):
            yield replace(self.rows[start : start + step], span=None)

    @property
    def _part(self) -> int:
        return _COPIED // (self.rows.block.width + 1) + 1

    def census(self) -> Census:
        """Without the columns' extents, which would cost as many passes as they save."""
        n, block = len(self.rows), self.rows.block
        return Census(n, n * block.entries_per_row, np.full(block.width, np.inf), _tally(self.rows))

    def reduce[Answer](
        self,
        work: Callable[[Rows], Answer],
        merge: Callable[[Sequence[Answer]], Answer],
        design: bool = True,
    ) -> Answer:
        answers = (work(_on_host(rows, design)) for rows in self.blocks(self._part))
        return reduce(lambda sofar, more: merge([sofar, more]), answers)

    def mixed(self, rng: np.random.Generator | None) -> Iterator[Rows]:
        if rng is None:
            return map(_on_host, self.blocks(self._part))
        n = len(self.rows)
        lots = np.array_split(rng.permutation(n), -(-n // self._part))
        return (_on_host(self.rows[lot]) for lot in lots)


@dataclass(frozen=True, eq=False)
class OnDevice(Distant):
    """It ``stays`` on the device for as long as every change that is made to it is portable."""

    store: Resident
    stays: bool = True

    on_device = True

    @classmethod
    def holding(cls, rows: Rows, outputs: int) -> OnDevice:
        store = Resident(rows)
        return cls(store, replace(_on_host(rows[0:0]), span=None), store.census(), outputs=outputs)

    def _runs_there(self, work: Callable[[Rows], Any]) -> bool:
        return self.stays and is_portable(work)

    def _there[Answer](self, work: Callable[[Rows], Answer]) -> Iterator[Answer]:
        found = False
        for rows in self.store.blocks(max(_VALUES // self.outputs, 1)):
            for change in self.changes:
                rows = change(rows)
            if len(rows):
                found = True
                yield work(rows)
        if not found:
            yield work(self.layout)

    def each[Answer](self, work: Callable[[Rows], Answer], size: int = 0) -> Iterator[Answer]:
        return self._there(work) if self._runs_there(work) else super().each(work, size)

    def sum(self, work: Sums, size: int = 0) -> list[Any]:
        return added(self._there(work)) if self._runs_there(work) else super().sum(work, size)

    def responses[Answer](self, work: Callable[[Rows], Answer]) -> Iterator[Answer]:
        return self._there(work) if self._runs_there(work) else super().responses(work)

    @cached_property
    def _length(self) -> int:
        if "rows" in self.same:
            return self.census.count
        return sum(self.responses(portable(lambda rows: len(rows))))

    def __len__(self) -> int:
        return self._length

    @cached_property
    def tally(self) -> Tally:
        if "responses" in self.same or not (self.stays and len(self)):
            return super().tally
        return Tally.merged(list(self._there(_tally)))

    def memo(self, work: Callable[[Rows], Array]) -> PerRow:
        return portable(lambda rows: work(rows[0 : len(rows)]), work)

    def _after(self, source: Any, change: PerRow | Callable[[Rows], Any]) -> Source:
        moved: Source = replace(source, stays=self.stays and is_portable(change))
        return moved

    def changed(self, change: Callable[[Rows], Rows]) -> Source:
        return self._after(super().changed(change), change)

    def with_columns(self, columns: Callable[[Rows], Block]) -> Source:
        return self._after(super().with_columns(columns), columns)

    def where(self, keep: PerRow) -> Source:
        return self._after(super().where(keep), keep)

    def thinned(self, count: int) -> Source:
        """One row from each of so many runs, which is quicker to draw than a free choice."""
        if count >= len(self):
            return self
        n = self.census.count
        runs = n * count // len(self)
        edges = np.arange(runs + 1) * n // runs
        picks = edges[:-1] + (np.random.default_rng(0).random(runs) * np.diff(edges)).astype(int)
        store = Resident(self.store.rows[picks])
        return replace(self, store=store, census=store.census())

    def reach(self, step: Array) -> float:
        return math.inf
