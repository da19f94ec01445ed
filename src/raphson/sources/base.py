"""What every source of rows offers, wherever the rows live."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, reduce
from typing import Any, ClassVar

import numpy as np

from raphson.arrays import Array
from raphson.design import Block
from raphson.design.levels import longest_run, may_have_levels, partners
from raphson.sources.rows import PerRow, Rows
from raphson.sources.tally import Tally

Sums = Callable[[Rows], Sequence[Any]]
_GLANCE = 20_000  # rows, which mostly show that a sparse matrix has no factor in it


def portable[Work: Callable[..., Any]](work: Work, *needs: Any) -> Work:
    """Mark work that can run on a device's rows, provided that the functions it ``needs`` can.

    Such work keeps to the block's products and to the NumPy calls that ``device.array`` offers.
    """
    vars(work)["portable"] = not needs or all(map(is_portable, needs))
    return work


def is_portable(work: Any) -> bool:
    return getattr(work, "portable", False)


def added(answers: Iterable[Sequence[Any]]) -> list[Any]:
    """Add up answers, item by item. The first one's arrays are written to."""
    totals: list[Any] = []
    for answer in answers:
        for k, item in enumerate(answer if totals else ()):
            totals[k] += item
        totals = totals or list(answer)
    return totals


class Source(ABC):
    """Blocks and the order of merging are fixed, so no result depends on ``threads``.

    Unless the source is ``local``, work may run in another process, and nothing with a value
    for each row should be asked for.
    """

    local: ClassVar[bool]
    on_device: ClassVar[bool] = False
    threads: int
    outputs: int  # linear predictors a row

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def layout(self) -> Rows:
        """Shows which columns, weights and offsets there are. It may have no rows."""

    @property
    @abstractmethod
    def rows(self) -> Rows:
        """All the rows at once, for a local source."""

    @property
    @abstractmethod
    def entries_per_row(self) -> float: ...

    @property
    @abstractmethod
    def tally(self) -> Tally: ...

    @abstractmethod
    def each[Answer](self, work: Callable[[Rows], Answer], size: int = 0) -> Iterator[Answer]:
        """Apply ``work`` to every block. Blocks grow with ``size``, the cells in one answer."""

    @abstractmethod
    def responses[Answer](self, work: Callable[[Rows], Answer]) -> Iterator[Answer]:
        """The same for work that does not read the design."""

    @abstractmethod
    def memo(self, work: Callable[[Rows], Array]) -> PerRow:
        """Values for each row that will be needed again: kept if local, else worked out anew."""

    @abstractmethod
    def changed(self, change: Callable[[Rows], Rows]) -> Source:
        """The same rows and columns, with other responses, weights or offsets."""

    @abstractmethod
    def with_columns(self, columns: Callable[[Rows], Block]) -> Source:
        """The same rows and responses, with another design."""

    @abstractmethod
    def where(self, keep: PerRow) -> Source:
        """The rows that a mask keeps."""

    @abstractmethod
    def thinned(self, count: int) -> Source:
        """About so many of the rows, at random but always the same."""

    def sum(self, work: Sums, size: int = 0) -> list[Any]:
        return added(self.each(work, size))

    def total(self, work: Callable[[Rows], Any]) -> float:
        """The sum of a number from each block, for work that does not read the design."""
        return float(sum(self.responses(work)))

    def lots(self, rng: np.random.Generator | None) -> Iterator[Rows]:
        """Every row once, brought here in lots that fit in memory and are each typical of all."""
        return iter([self.rows])

    def collect(self, work: Callable[[Rows], Array]) -> Array:
        """Join the blocks' per-row answers."""
        return np.concatenate(list(self.each(work)), axis=-1)

    def take(self, index: Array) -> Rows:
        """A copy of some of a local source's rows."""
        return self.rows.take(index, self.threads)

    def reach(self, step: Array) -> float:
        """A bound on the change that a step makes in any linear predictor, known without a pass."""
        return math.inf

    @cached_property
    def levels(self) -> slice | None:
        """A long run of columns of which no row has two, if there is one."""
        block = self.layout.block
        if self.outputs > 1 or not may_have_levels(block, self.entries_per_row):
            return None
        if len(block) > _GLANCE and not longest_run(partners(block.rows(slice(_GLANCE)))):
            return None
        found = self.each(lambda rows: partners(rows.block), 16 * block.width)
        return longest_run(reduce(np.minimum, found))

    @property
    def observations(self) -> int:
        """The rows, each counted as often as it is repeated."""
        if "frequency" not in self.layout.extras:
            return len(self)
        return round(self.total(portable(lambda rows: rows.count())))
