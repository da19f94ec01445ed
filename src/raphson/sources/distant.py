"""Rows that live elsewhere: on disk, on workers or on a device. Only sums come back."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np

from raphson.arrays import Array
from raphson.design import Block
from raphson.sources.base import Source, Sums, added
from raphson.sources.memory import InMemory
from raphson.sources.rows import PerRow, Rows
from raphson.sources.tally import Tally

Change = Callable[[Rows], Rows]


class Store(Protocol):
    """Holds parts, each of them ``Rows`` with the same columns and centres, and perhaps empty."""

    def reduce[Answer](
        self,
        work: Callable[[Rows], Answer],
        merge: Callable[[Sequence[Answer]], Answer],
        design: bool = True,
    ) -> Answer:
        """Apply ``work`` to every part, and merge neighbouring answers in a fixed pattern.

        Both functions may be pickled. Without ``design``, a part's block need not be loaded.
        """

    def mixed(self, rng: np.random.Generator | None) -> Iterator[Rows]:
        """Every row once, in lots that are each drawn from all over; in order without ``rng``."""


@dataclass(frozen=True, eq=False)
class Census:
    """What one pass learns of some rows. ``extent`` is each column's largest size, or more."""

    count: int
    entries: float
    extent: Array
    tally: Tally

    @classmethod
    def of(cls, rows: Rows) -> Census:
        block = rows.block
        entries = len(rows) * block.entries_per_row
        return cls(len(rows), entries, block.extent(), Tally.brief(rows.y, rows.weights))

    @classmethod
    def merged(cls, parts: Sequence[Census]) -> Census:
        return cls(
            sum(part.count for part in parts),
            sum(part.entries for part in parts),
            np.max([part.extent for part in parts], axis=0),
            Tally.merged([part.tally for part in parts]),
        )


def _changed(rows: Rows, changes: tuple[Change, ...]) -> Rows:
    for change in changes:
        rows = change(rows)
    return rows


def _joined(lists: Sequence[list[Any]]) -> list[Any]:
    return [item for items in lists for item in items]


@dataclass(frozen=True, eq=False)
class _Job:
    """What a store runs on a part: the changes, then a method of the rows as a local source."""

    changes: tuple[Change, ...]
    outputs: int
    run: Callable[[InMemory], Any]

    def __call__(self, rows: Rows) -> list[Any]:
        with np.errstate(all="ignore"):
            rows = _changed(rows, self.changes)
            return list(self.run(InMemory(rows, 1, self.outputs))) if len(rows) else []


@dataclass(frozen=True, eq=False)
class Distant(Source):
    """A store's rows under some ``changes``, which are made anew at every pass.

    ``empty`` is a part with no rows. A pickle leaves the store behind, so that work can refer
    to its own source.
    """

    store: Store
    empty: Rows
    census: Census
    threads: int = 1
    outputs: int = 1
    changes: tuple[Change, ...] = ()
    same: frozenset[str] = frozenset({"rows", "columns", "responses"})  # as in the census

    local = False

    @classmethod
    def over(cls, store: Store, empty: Rows, outputs: int) -> Distant:
        return cls(store, empty, store.reduce(Census.of, Census.merged), outputs=outputs)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "store": None}

    def _run(self, run: Callable[[InMemory], Any], merge: Any, design: bool = True) -> list[Any]:
        job = _Job(self.changes, self.outputs, run)
        found: list[Any] = self.store.reduce(job, merge, design or bool(self.changes))
        return found or list(run(InMemory(self.layout, 1, self.outputs)))

    def _with(self, change: Change, *lost: str) -> Distant:
        return replace(self, changes=(*self.changes, change), same=self.same - set(lost))

    @cached_property
    def _count(self) -> int:
        return self.census.count if "rows" in self.same else sum(self.responses(len))

    def __len__(self) -> int:
        return self._count

    @cached_property
    def layout(self) -> Rows:
        return _changed(self.empty, self.changes)

    @property
    def rows(self) -> Rows:
        raise ValueError(
            "this model needs all its rows in memory at once. Raise memory=, load the data "
            "yourself, or fit fewer coefficients."
        )

    @property
    def entries_per_row(self) -> float:
        return min(self.census.entries / max(self.census.count, 1), self.layout.block.width + 1)

    @cached_property
    def tally(self) -> Tally:
        if "responses" in self.same:
            return self.census.tally
        return Tally.merged(list(self.responses(lambda rows: Tally.brief(rows.y, rows.weights))))

    def each[Answer](self, work: Callable[[Rows], Answer], size: int = 0) -> Iterator[Answer]:
        return iter(self._run(lambda part: part.each(work, size), _joined))

    def sum(self, work: Sums, size: int = 0) -> list[Any]:
        return self._run(lambda part: part.sum(work, size), _added_copies)

    def responses[Answer](self, work: Callable[[Rows], Answer]) -> Iterator[Answer]:
        return iter(self._run(lambda part: part.responses(work), _joined, design=False))

    def memo(self, work: Callable[[Rows], Array]) -> PerRow:
        return lambda rows: work(rows[0 : len(rows)])

    def changed(self, change: Change) -> Source:
        return self._with(change, "responses")

    def with_columns(self, columns: Callable[[Rows], Block]) -> Source:
        return self._with(lambda rows: replace(rows, block=columns(rows)), "columns")

    def where(self, keep: PerRow) -> Source:
        return self._with(lambda rows: rows[np.flatnonzero(rows.own(keep))], "rows", "responses")

    def thinned(self, count: int) -> Source:
        return self if count >= len(self) else self.where(partial(_drawn, count / len(self)))

    def lots(self, rng: np.random.Generator | None) -> Iterator[Rows]:
        return filter(len, (_changed(rows, self.changes) for rows in self.store.mixed(rng)))

    def reach(self, step: Array) -> float:
        if "columns" not in self.same:
            return math.inf
        return float((np.abs(step).reshape(self.outputs, -1) @ self.census.extent).max())


def _added_copies(answers: Sequence[list[Any]]) -> list[Any]:
    """Nothing is written to: a scheduler may hand the same answers out again after a failure."""
    filled = [answer for answer in answers if answer]
    return added([[item + 0 for item in filled[0]], *filled[1:]]) if filled else []


def _drawn(share: float, rows: Rows) -> Array:
    seed = np.frombuffer(np.asarray(rows.y[:64], float).tobytes(), np.uint32)
    return np.random.default_rng([len(rows), *seed.tolist()]).random(len(rows)) < share
