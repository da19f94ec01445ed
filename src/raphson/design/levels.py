"""Finding a long run of columns of which no row has two, such as the levels of a factor."""

from __future__ import annotations

import numpy as np

from raphson.arrays import Array
from raphson.design.block import Block

FEWEST = 200  # levels that repay being eliminated apart
SHARE = 1 / 3  # of the columns, that they have to be
_MOST_ENTRIES = 40  # in a row, since every pair of them is looked at


def may_have_levels(block: Block, entries_per_row: float) -> bool:
    sparse_columns = block.width - len(block.at)
    few = entries_per_row - len(block.at) <= _MOST_ENTRIES
    return block.sparse is not None and sparse_columns >= FEWEST and few


def partners(block: Block) -> Array:
    """For each column, the first from it onwards that cannot be in a run with it."""
    from raphson.design.kernels import sparse_partners

    assert block.sparse is not None
    found, shift = np.full(block.width, block.width), block.sparse.shift
    sparse_partners(*block.sparse.arrays, shift, found)
    found[block.at] = block.at
    found[: int(block.intercept)] = 0
    return found


def longest_run(partners: Array) -> slice | None:
    """The run, if it has enough of the columns to be worth it."""
    stops = np.minimum.accumulate(partners[::-1])[::-1]
    first = int(np.argmax(stops - np.arange(len(stops))))
    enough = stops[first] - first >= max(FEWEST, SHARE * len(stops))
    return slice(first, int(stops[first])) if enough else None
