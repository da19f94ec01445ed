"""The compiled loop that scores each row of a stream and then learns from it.

A row changes nothing until all its arithmetic has proved finite. The loop hands back to its
caller whenever the coordinates are due to be learnt again.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba.extending import register_jitable

from raphson.arrays import Array
from raphson.design import simd
from raphson.design.simd import prefetch
from raphson.families import inline, rowwise
from raphson.jit import LOOSE, compiled, inlined, uncounted
from raphson.objectives import row_losses
from raphson.online import tally as t
from raphson.online import watch
from raphson.optimize import updates

# A column's state. Its mean over the iterates is VALUE + LAG / their summed weight. An axis of
# the dense columns has its ridge and whether it may move; a sparse column learns its own scale.
VALUE, LAG, FIRST, SECOND, RIDGE, FREE = range(6)
SQUARES, COUNT, FIELDS = RIDGE, FREE, 6
# Rows of ``frame``: the centre and scale in use, running means, and the row that was last read.
CENTRE, SCALE, MEAN, LAST = range(4)
DONE, DUE, OVERFLOW, UNORDERED = range(4)

LARGEST = 1e100
GROWTH = 3.0  # a coefficient shrinks if its column's spread grows by more than this at once
_AHEAD = 4  # rows
BOLDNESS = 2.0
PRIOR = 0.25  # AdaGrad's sum starts here, so that a tiny first gradient makes a tiny move


@inlined
def absorb_response(tally: Array, y: float, w: float) -> None:
    new, change = 1 / (tally[t.ROWS] + 1), y - tally[t.MEAN]
    tally[t.MEAN] += change * new
    tally[t.SPREAD] += change * change * (1 - new)
    tally[t.WEIGHT] += w


@inlined
def _absorb(frame: Array, moments: Array, tally: Array, y: float, w: float) -> None:
    """Welford's update of the means and the sums of squares about them."""
    new, d = 1 / (tally[t.ROWS] + 1), frame.shape[1]
    for j in range(d):
        frame[LAST, j] -= frame[MEAN, j]
        frame[MEAN, j] += frame[LAST, j] * new
    if len(moments) == d:
        for j in range(d):
            share = frame[LAST, j] * (1 - new)
            for m in range(d):
                moments[j, m] += share * frame[LAST, m]
    else:
        for j in range(moments.shape[1]):
            moments[0, j] += frame[LAST, j] ** 2 * (1 - new)
    absorb_response(tally, y, w)


@inlined
def misjudged(tally: Array, y: float) -> bool:
    """Whether a positive response shows that the first few, often zeros, hid its size."""
    early = tally[t.ROWS] < 20 or tally[t.MEAN] == 0
    return bool(tally[t.IN_LOGS] and early and y > 10 * tally[t.MEAN] * tally[t.ROWS])


@inlined
def tempered(tally: Array, second: float, slope: float) -> float:
    """The share of its weight that a row keeps under AdaGrad, whose memory never fades.

    With a log link, one far-flung row can have a slope that would stop all later steps. So none
    may much exceed the root of the earlier ones' summed squares, which the intercept remembers.
    """
    if not tally[t.IN_LOGS]:
        return 1.0
    most = np.sqrt(max(second, PRIOR))
    return float(most / abs(slope)) if abs(slope) > most else 1.0


@inlined
def fetch(x: Array, known: Array, i: int) -> None:
    """Shuffled rows are far apart in memory, so those to come are sent for early."""
    for a in range(i * x.shape[1], (i + 1) * x.shape[1] + 7, 8):
        prefetch(x, a)
    for a in range(4):
        prefetch(known, a * known.shape[1] + i)


@inlined
def _fetch_sparse(
    starts: Array, columns: Array, values: Array, state: Array, soon: int, later: int
) -> None:
    """Send for a later row's entries, and for the states of the columns that one sooner has."""
    for a in range(starts[later], starts[later + 1], 8):
        prefetch(columns, a)
        prefetch(values, a)
    for a in range(starts[soon], starts[soon + 1]):
        at = columns[a] * state.shape[1] * FIELDS
        prefetch(state, at)
        prefetch(state, at + FIELDS - 1)


def _absorb_alone(frame: Array, moments: Array, tally: Array, y: float, w: float) -> None:
    _absorb(frame, moments, tally, y, w)


absorb = compiled(_absorb_alone, t)


@compiled
def predictor(
    x: Array, columns: Array, values: Array, state: Array, frame: Array, turn: Array, weight: float
) -> float:
    """One row's first linear predictor, by the mean of iterates of that summed ``weight``."""
    d, lagging = frame.shape[1], 1 / weight if weight else 0.0
    row, total = frame[LAST], state[d, 0, VALUE] + lagging * state[d, 0, LAG]
    for j in range(d):
        row[j] = x[0, j] if j < x.shape[1] else 0.0
    for a, c in enumerate(columns):
        if c < d:
            row[c] = values[a]
        else:
            total += values[a] * (state[c, 0, VALUE] + lagging * state[c, 0, LAG])
    for j in range(d):
        own = 0.0
        if not len(turn):
            own = frame[SCALE, j] * (state[j, 0, VALUE] + lagging * state[j, 0, LAG])
        for m in range(len(turn)):
            own += turn[j, m] * (state[m, 0, VALUE] + lagging * state[m, 0, LAG])
        total += (row[j] - frame[CENTRE, j]) * own
    return float(total)


def scratch_for(dense: int, entries: int, outputs: int) -> tuple[Array, Array]:
    """Room for the places and the numbers of a row with so many sparse ``entries``."""
    size = max(dense + 1 + entries, outputs)
    return np.arange(size, dtype=np.uint64), np.empty((6 + 3 * outputs, size))


@cache
def kernel(loss: Any, rule: Any) -> Callable[..., tuple[int, int]]:
    """The loop for a loss and an update rule. It gives why it stopped, and after how many rows.

    ``known`` has each row's response, weight and offset, and the constant of its loss. The first
    sparse columns may stand for the dense ones after those in ``x``. ``state`` is columns by
    outputs by fields, with the intercept between the dense columns and the sparse. ``resumed``
    says that the first row has been absorbed already.
    """
    slopes, prior = row_losses.sloping(loss), PRIOR * (rule is updates.adagrad)
    register_jitable(**LOOSE)(rule)

    def run(
        x: Array,
        starts: Array,
        columns: Array,
        values: Array,
        known: Array,
        order: Array,
        state: Array,
        frame: Array,
        turn: Array,
        moments: Array,
        tally: Array,
        plan: Array,
        at: Array,
        work: Array,
        resumed: bool,
    ) -> tuple[int, int]:
        d, outputs = frame.shape[1], state.shape[1]
        cell, unit, ridge, kept, moves = work[0], work[1], work[2], work[3], work[6:]
        eta, mean, y, row = work[4, :outputs], work[5, :outputs], known[0], frame[LAST]
        automatic, reach, parameter = tally[t.AUTOMATIC] > 0, tally[t.REACH], tally[t.PARAMETER]
        small, nu = 1 / reach, tally[t.NU]
        for done in range(len(order)):
            i = order[done]
            if done + _AHEAD < len(order):
                fetch(x, known, order[done + _AHEAD])
                prefetch(starts, order[done + _AHEAD])
                _fetch_sparse(starts, columns, values, state, order[done + 1], order[done + 2])
            n, fresh, size, largest = tally[t.ROWS] + 1, done > 0 or not resumed, d + 1, 0.0
            weight = (tally[t.WEIGHT] + fresh * known[1, i]) / n if automatic else 1.0
            l2 = tally[t.L2] / weight
            borne = l2 / n
            for j in range(d):
                row[j] = x[i, j] if j < x.shape[1] else 0.0
                largest += abs(row[j])
            for a in range(starts[i], starts[i + 1]):
                c, v = columns[a], values[a]
                largest += abs(v)
                if c < d:
                    row[c] = v
                elif v != 0:
                    before, count = state[c, 0, SQUARES], state[c, 0, COUNT] + 1
                    at[size], cell[size], ridge[size] = c, v, l2 / count
                    unit[size] = kept[size] = 1.0
                    if automatic:
                        unit[size] = np.sqrt(count / (before + v * v + l2))
                        if v * v > GROWTH**2 * before:
                            kept[size] = GROWTH * np.sqrt(before) / abs(v)
                    size += 1
            if not largest + abs(y[i]) + known[1, i] + abs(known[2, i]) < LARGEST:
                return OVERFLOW, done

            if len(turn):
                for j in range(d):
                    cell[j] = 0.0
                for j in range(d):
                    v = row[j] - frame[CENTRE, j]
                    for m in range(d):
                        cell[m] += v * turn[j, m]
            else:
                for j in range(d):
                    cell[j] = (row[j] - frame[CENTRE, j]) * frame[SCALE, j]
            cell[d], length = 1.0, 0.0
            for j in range(d + 1):
                unit[j], ridge[j], kept[j] = state[j, 0, FREE], state[j, 0, RIDGE] * borne, 1.0
                length += cell[j] * cell[j]
            if tally[t.LINEAR]:
                length += ((y[i] - tally[t.MEAN]) / reach) ** 2
            surprise = (automatic and not length < 4 * (n + d)) or misjudged(tally, y[i])
            if fresh and (n >= tally[t.DUE] or surprise):
                return DUE, done

            lagging = 1 / tally[t.AVERAGED] if tally[t.AVERAGED] else 0.0
            best = 0
            for k in range(outputs):
                last, lag = known[2, i], 0.0
                for j in range(size):
                    last += cell[j] * kept[j] * state[at[j], k, VALUE]
                    lag += cell[j] * kept[j] * state[at[j], k, LAG]
                eta[k], mean[k] = last, last + lagging * lag
                best = k if mean[k] > mean[best] else best
            right = best == y[i] if outputs > 1 else (mean[0] > 0) == (y[i] > 0.5)
            score = slopes(mean, y, i, parameter)[0]
            curvature = slopes(eta, y, i, parameter)[1]

            now = int(n - tally[t.SINCE])
            step, corrected, mu = plan[now, 0], plan[now, 1], plan[now, 2]
            pull, shift, steepest = known[1, i] / weight, 0.0, 0.0
            if prior:
                pull *= tempered(tally, state[d, 0, SECOND], pull * eta[0])
            for k in range(outputs):
                total = farthest = 0.0
                for j in range(size):
                    c = at[j]
                    g = pull * eta[k] * cell[j] + ridge[j] * kept[j] * state[c, k, VALUE]
                    second = max(state[c, k, SECOND], prior * automatic)
                    move, moves[3 * k + 1, j], moves[3 * k + 2, j] = rule(
                        g * unit[j] * small, state[c, k, FIRST], second, corrected, mu, nu
                    )
                    # A coefficient that has come far takes longer steps; so does the intercept.
                    far = kept[j] * abs(state[c, k, VALUE] + lagging * state[c, k, LAG])
                    far = farthest if j == d else far
                    farthest = max(far, farthest)
                    bold = BOLDNESS * far if automatic and unit[j] else 0.0
                    moves[3 * k, j] = move * (unit[j] * reach + bold)
                    total += moves[3 * k, j] * cell[j]
                    largest += abs(moves[3 * k, j]) + 1e-200 * moves[3 * k + 2, j]
                shift, steepest = max(shift, abs(total)), max(steepest, abs(eta[k]))
            if not largest + 1e-150 * abs(score) < 1e3 * LARGEST:
                return OVERFLOW, done
            # One row may pull its own predictor to its response, but not past it.
            stiffness = curvature if tally[t.LINEAR] else max(curvature, steepest / 2)
            share = 1 / max(1.0, shift * stiffness / steepest) if automatic and steepest else 1.0

            if tally[t.AVERAGING]:
                tally[t.AVERAGED] += n if automatic else step
            lag = tally[t.AVERAGED]
            for j in range(size):
                c = at[j]
                for k in range(outputs):
                    move = share * moves[3 * k, j]
                    state[c, k, VALUE] = kept[j] * state[c, k, VALUE] - move
                    state[c, k, LAG] = kept[j] * state[c, k, LAG] + lag * move
                    state[c, k, FIRST] = moves[3 * k + 1, j]
                    state[c, k, SECOND] = moves[3 * k + 2, j]
                if j > d:
                    state[c, 0, SQUARES] += cell[j] * cell[j]
                    state[c, 0, COUNT] += 1
            if fresh:
                _absorb(frame, moments, tally, y[i], known[1, i])
            tally[t.RIGHT] += known[1, i] * (right and n > 1)
            if watch.scored(tally, y[i], known[1, i], score + known[3, i]):
                return UNORDERED, done + 1
        return DONE, len(order)

    run.__qualname__ = f"learn_{loss.__name__}_{rule.__name__}"
    home = sys.modules[loss.__module__]
    return uncounted(compiled(run, home, rowwise, inline, simd, updates, row_losses, t, watch))
