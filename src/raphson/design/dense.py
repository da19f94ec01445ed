"""Work on the dense columns of a block, in whatever layout the caller keeps them."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from raphson.arrays import Array
from raphson.runtime import in_order

NARROW = 100  # dense columns up to which our own product beats BLAS


def by_columns(x: Array) -> bool:
    return abs(x.strides[0]) < abs(x.strides[1])


def _spread(x: Array) -> Array:
    """Some rows from all over x, with each column sorted."""
    sample = x[:: len(x) // 61 | 1].astype(float)
    sample.sort(axis=0)
    return sample


def _median(sample: Array) -> Array:
    middle = sample[len(sample) // 2]
    return np.where(np.isfinite(middle), middle, 0.0)


def medians(x: Array) -> Array:
    """Of a spread of rows. Not means: one cell of 999999999 would drag a mean far from the rest."""
    return _median(_spread(x))


def find_centre(x: Array) -> tuple[Array, bool]:
    """The ``medians``, and whether any is far larger than its column's range."""
    sample = _spread(x)
    centre = _median(sample)
    quartiles = sample[len(sample) * 3 // 4] - sample[len(sample) // 4]
    spread = np.where(quartiles > 0, quartiles, np.where(np.abs(centre) > 1, 0, 1))
    return centre, bool((np.abs(centre) > 1e4 * spread).any())


def gather(x: Array, index: Array, threads: int) -> Array:
    """A copy of the indexed rows, in the same layout."""
    if x.size < 2**20 or not (x.flags.forc and x.flags.aligned):  # take would copy all of x
        return np.asarray(x[index])
    by_rows, width = x.flags.c_contiguous, x.shape[1]
    out = np.empty((len(index), width), x.dtype, "C" if by_rows else "F")

    def copy(part: int) -> None:
        if by_rows:
            some = slice(len(index) * part // threads, len(index) * (part + 1) // threads)
            x.take(index[some], 0, out[some], "clip")
        else:
            for j in range(part, width, threads):
                x[:, j].take(index, 0, out[:, j], "clip")

    list(in_order(copy, range(threads), threads))
    return out


def scale_rows(x: Array, centre: Array, root: Array, out: Array) -> None:
    part = np.subtract(x, centre, out=out[:, : len(centre)])
    part *= root[:, None]


def strip_gram(
    x: Array,
    centre: Array,
    root: Array,
    last: Array | None,
    scale: Callable[[Array, Array, Array, Array], None],
    single: bool,
) -> Array:
    """S'S for S = [root * (x - centre), root, last], by BLAS on strips that ``scale`` fills."""
    n, d = x.shape
    cells = 2**16 if d <= NARROW else 2**20  # a narrow strip stays in cache; a wide one cannot
    step, moments = max(min(2 * d, 1024), cells // (d + 2)), np.zeros((d + 2, d + 2))
    shape = min(step, n), d + 2
    strip = np.zeros(
        shape, np.float32 if single else float, "F" if by_columns(x) or d <= NARROW else "C"
    )
    for start in range(0, n, step):
        rows, scaled = slice(start, start + step), strip[: n - start]
        scale(x[rows], centre, root[rows], scaled)
        scaled[:, d] = root[rows]
        if last is not None:
            scaled[:, d + 1] = last[rows]
        moments += np.dot(scaled.T, scaled)
    return moments
