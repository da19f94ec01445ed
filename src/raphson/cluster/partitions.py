"""The partitions of Dask collections, as tables or as runs of the same rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import Any

import numpy as np
import pandas as pd

from raphson.cluster.session import Session, Workers
from raphson.sources import Rows
from raphson.tables import Table
from raphson.tables.table import LazyTable, Origin

# In the attrs of a partition whose cells are a CSV file's text, with any objections to its columns.
UNTYPED = "raphson.untyped"


def as_table(frame: pd.DataFrame, number: int) -> Table:
    def locate(row: int) -> str:
        index = frame.index[row : row + 1].tolist()[0]
        return f"row {row + 1} (index {index!r}) of partition {number}"

    keys, attrs = frame.columns.tolist(), frame.attrs
    origin = Origin(locate, untyped=UNTYPED in attrs, objections=attrs.get(UNTYPED, {}))
    return LazyTable([str(key) for key in keys], len(frame), lambda j: frame[keys[j]], origin)


@dataclass(frozen=True, eq=False)
class Partitions:
    """Parts that ``view`` makes, on a worker, from each list of arguments."""

    session: Session
    view: Callable[..., Any]
    arguments: Sequence[Sequence[Any]]
    names: tuple[str, ...] = ()

    def _viewing[Answer](self, work: Callable[[Any], Answer]) -> Callable[..., Answer]:
        view = self.view
        return lambda *arguments: work(view(*arguments))

    def reduce[Answer](
        self, work: Callable[[Any], Answer], merge: Callable[[Sequence[Answer]], Answer]
    ) -> Answer:
        return self.session.reduce(self._viewing(work), merge, self.arguments)

    def encoded(self, encode: Callable[[Any], Rows]) -> Workers:
        return self.session.encoded(self._viewing(encode), self.arguments)


def _height(block: Any) -> list[int]:
    return [block.shape[0]]


def edges(session: Session, blocks: Sequence[Sequence[Any]]) -> list[list[int]]:
    """The row at which each block of several collections starts, and their ends, in one round."""
    parts = list(zip(chain.from_iterable(blocks)))
    heights = iter(session.reduce(_height, lambda lists: [*chain.from_iterable(lists)], parts))
    return [[0, *accumulate(next(heights) for _ in own)] for own in blocks]


def covering(own: Sequence[int], start: int, stop: int) -> tuple[slice, slice]:
    """The blocks, with these edges, that hold some rows, and where the rows are among them."""
    first = min(int(np.searchsorted(own, start, "right")), len(own) - 1) - 1
    last = max(int(np.searchsorted(own, stop)), first + 1)
    return slice(first, last), slice(start - own[first], stop - own[first])


def joined(blocks: Sequence[Any], rows: slice) -> Any:
    """Some rows of consecutive blocks."""
    if isinstance(blocks[0], pd.Series | pd.DataFrame):
        return pd.concat(blocks).iloc[rows]
    if len(blocks) == 1:
        return blocks[0][rows]
    masked = any(isinstance(block, np.ma.MaskedArray) for block in blocks)
    return (np.ma.concatenate(blocks) if masked else np.concatenate(blocks))[rows]
