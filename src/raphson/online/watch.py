"""Noticing a stream that is sorted or drifts, by comparing its latest rows with earlier ones."""

from __future__ import annotations

from raphson.arrays import Array
from raphson.jit import inlined
from raphson.online import tally as t

_ERRORS = 6.0  # standard errors: a long stream is looked at very many times
_MATERIAL = 0.25  # standard deviations: a long stream makes any trifle significant
_FEWEST = 24  # rows on each side


@inlined
def _shift(total: float, squares: float, n: float, others: float, variance: float) -> float:
    """The window's mean if it stands out. Its own variance discounts a single wild row."""
    mean = total / n
    noise = max(variance, squares / n - mean * mean) * (1 / n + 1 / max(others, 1.0))
    clear = others >= _FEWEST and mean * mean > max(_ERRORS**2 * noise, _MATERIAL**2 * variance)
    return mean if clear else 0.0


@inlined
def _noticed(tally: Array, y: float, loss: float) -> bool:
    """Add a row to the window. True at most once in a stream."""
    y, loss, rows = y - tally[t.Y_BEFORE], min(loss, 1e140) - tally[t.LOSS_BEFORE], tally[t.ROWS]
    tally[t.WINDOW] += 1
    tally[t.Y_SUM] += y
    tally[t.Y_SQUARES] += y * y
    tally[t.LOSS_SUM] += loss
    tally[t.LOSS_SQUARES] += loss * loss
    n = tally[t.WINDOW]
    if n < _FEWEST or n % 8:
        return False
    if not tally[t.NOTICED]:
        before, variance = tally[t.ROWS_BEFORE], tally[t.VARIANCE_BEFORE]
        if _shift(tally[t.Y_SUM], tally[t.Y_SQUARES], n, rows - n, tally[t.SPREAD] / rows):
            tally[t.NOTICED] = rows
        elif _shift(tally[t.LOSS_SUM], tally[t.LOSS_SQUARES], n, before, variance) > 0:
            tally[t.NOTICED] = -rows
    if n >= min(max(rows / 3, 2.0 * _FEWEST), 2e4):
        mean = tally[t.LOSS_SUM] / n
        tally[t.Y_BEFORE], tally[t.ROWS_BEFORE] = tally[t.MEAN], n
        tally[t.LOSS_BEFORE] += mean
        tally[t.VARIANCE_BEFORE] = max(tally[t.LOSS_SQUARES] / n - mean * mean, 0.0)
        for place in range(t.WINDOW, t.LOSS_SQUARES + 1):
            tally[place] = 0.0
    return bool(abs(tally[t.NOTICED]) == rows)


@inlined
def scored(tally: Array, y: float, w: float, loss: float) -> bool:
    """Count a row that has been learnt, and its loss unless it is the first. True if it is the
    one that shows the stream's disorder."""
    tally[t.ROWS] += 1
    if tally[t.ROWS] == 1:
        return False
    tally[t.SCORED] += w
    tally[t.LOSS] += w * loss
    return bool(_noticed(tally, y, loss))


def finding(tally: Array) -> str | None:
    if not (row := int(tally[t.NOTICED])):
        return None
    seen = (
        "the response differed from that of earlier rows by far more than chance allows"
        if row > 0
        else "the loss rose by far more than chance allows"
    )
    return (
        f"the stream is sorted or drifts: near row {abs(row):,}, {seen}. The model will favour "
        "the latest rows. Shuffle the rows, or pass them in one batch, which is shuffled for you."
    )
