"""Some of a block's columns, as a block of their own."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from raphson.arrays import Array
from raphson.design.block import Block
from raphson.design.compressed import Compressed
from raphson.runtime import in_order


def _dense(block: Block, columns: Array, threads: int) -> Array:
    x = block.dense
    if not (block.compiled and x.flags.c_contiguous and len(columns)):
        return np.asarray(x[:, columns])
    from raphson.design.sifting import pick
    from raphson.jit import frozen

    out, step = np.empty((len(x), len(columns)), x.dtype), max(2**20 // x.shape[1], 1)

    def copy(start: int) -> None:
        pick(frozen(x[start : start + step]), columns.astype(np.uint32), out[start : start + step])

    list(in_order(copy, range(0, len(x), step), threads))
    return out


def _sparse(sparse: Compressed, keep: Array) -> Compressed:
    from raphson.design.sifting import sift

    places = np.where(keep, np.cumsum(keep) - 1, -1).astype(np.int32)[sparse.shift :]
    return Compressed(*sift(*sparse.arrays, places))


def select_columns(block: Block, keep: Array, threads: int = 1) -> Block:
    """A copy of the columns that a mask keeps, among which is any intercept."""
    columns = np.flatnonzero(keep[block.at])
    others = keep.sum() > len(columns) + block.intercept
    return replace(
        block,
        width=int(keep.sum()),
        dense=_dense(block, columns, threads),
        at=(np.cumsum(keep) - 1)[block.at[columns]],
        centre=block.centre[columns],
        sparse=_sparse(block.sparse, keep) if block.sparse and others else None,
        levels=None,
    )
