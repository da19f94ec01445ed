"""X'WX for narrow X.

BLAS spends much of its time packing such matrices. This keeps a strip of scaled rows in the
nearest cache and a tile of the answer in registers, and fetches the next strip meanwhile.
"""

from __future__ import annotations

import numpy as np

from raphson.arrays import Array
from raphson.design import simd
from raphson.design.simd import LANES, prefetch, tile_one, tile_three, tile_two
from raphson.jit import compiled, frozen, uncounted

_STRIP = 3072  # cells


def _lower_gram(
    x: Array, by_rows: bool, centre: Array, root: Array, last: Array, memory: Array, out: Array
) -> None:
    """The lower triangle of S'S for S = [root * (x - centre), root, last]; x may be transposed."""
    d, width = len(centre), len(out)
    step, groups = _STRIP // width, width // LANES
    skip = (64 - np.intp(memory.ctypes.data) % 64) // 8  # no vector then straddles cache lines
    strip = memory[skip : skip + step * width].reshape(step, width)
    share = 8 * (step * d // (groups * (groups + 1) // 2) // 8 + 1)
    for start in range(0, len(root), step):
        m = min(step, len(root) - start)
        roots = root[start : start + m]
        if by_rows:
            rows = x[start : start + m]
            for i in range(m):
                r = roots[i]
                for j in range(d):
                    strip[i, j] = r * (rows[i, j] - centre[j])
        else:
            for j in range(d):
                column, middle = x[j, start : start + m], centre[j]
                for i in range(m):
                    strip[i, j] = roots[i] * (column[i] - middle)
        for i in range(m):
            strip[i, d] = roots[i]
        for i, value in enumerate(last[start : start + m]):
            strip[i, d + 1] = value
        ahead, end = (start + step) * d, (start + 2 * step) * d * by_rows
        for i in range(0, width, LANES):
            j, left = 0, i // LANES + 1
            while left:
                if left == 3 or left > 4:
                    tile_three(strip, out, m, i, j)
                    done = 3
                elif left > 1:
                    tile_two(strip, out, m, i, j)
                    done = 2
                else:
                    tile_one(strip, out, m, i, j)
                    done = 1
                for cell in range(ahead, min(ahead + done * share, end), 8):
                    prefetch(x, cell)
                j, left, ahead = j + done * LANES, left - done, ahead + done * share


_kernel = uncounted(compiled(_lower_gram, simd))


def narrow_gram(x: Array, centre: Array, root: Array, last: Array | None) -> Array:
    """S'S for S = [root * (x - centre), root, last], where a missing ``last`` is zeros."""
    size = len(centre) + 2
    out = np.zeros((-(-size // LANES) * LANES,) * 2)
    by_rows = x.flags.c_contiguous
    _kernel(
        frozen(x if by_rows else x.T),
        by_rows,
        centre,
        root,
        root[:0] if last is None else last,
        np.zeros(_STRIP + 8),
        out,
    )
    return np.where(np.tri(size, dtype=bool), out[:size, :size], out[:size, :size].T)
