"""The compiled loop for a large batch of dense rows: it scores a strip of them, then learns it.

The coordinates are learnt from the whole batch beforehand, and only a strip's gradient is turned
into them. A row then costs four products, however its columns are correlated.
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
from raphson.design.simd import LANES, four_back, four_products
from raphson.families import inline, rowwise
from raphson.jit import LOOSE, compiled, inlined, uncounted
from raphson.objectives import row_losses
from raphson.online import kernel as k
from raphson.online import tally as t
from raphson.online import watch
from raphson.optimize import updates

_TALLEST = 128  # rows
# Coefficients of the centred columns, and a strip's predictors by them. _MOVE is first a gradient.
_LAST, _MEAN, _MOVE = range(3)

register_jitable(**LOOSE)(updates.adagrad)


def scratch_for(dense: int, outputs: int) -> tuple[Array, ...]:
    width = dense + 1 + -(dense + 1) % LANES
    strip = np.zeros((_TALLEST, width))
    strip[:, dense] = 1
    vectors, eta = np.zeros((3, outputs, width)), np.zeros((3, outputs, _TALLEST))
    return strip, vectors, eta, np.zeros((4, _TALLEST)), np.zeros((outputs, dense + 1))


@inlined
def _times(strip: Array, height: int, vector: Array, out: Array) -> None:
    for n in range(0, height, LANES):
        four_products(strip, vector, out, n, 0)


@register_jitable(**LOOSE, _nrt=False)  # type: ignore[untyped-decorator]
def _propose(
    state: Array, turn: Array, scale: Array, own: Array, moves: Array, how: Any
) -> tuple[float, float]:
    """AdaGrad's ``moves`` along the axes for one output. ``own`` has the columns' gradient, and
    is left with their move. Gives the fall that the slope promises, and the ridge's curvature."""
    output, step, reach, borne, lagging = how
    d, fall, bend, farthest = len(scale), 0.0, 0.0, 0.0
    for j in range(d + 1):
        moves[j] = own[j] if j == d else 0.0 if len(turn) else own[j] * scale[j]
    for j in range(len(turn)):
        for m in range(d):
            moves[m] += own[j] * turn[j, m]
    for j in range(d + 1):
        value, free = state[j, output, k.VALUE], state[j, 0, k.FREE] > 0
        ridge, second = state[j, 0, k.RIDGE] * borne, max(state[j, output, k.SECOND], k.PRIOR)
        g = moves[j] + ridge * value if free else 0.0
        move, _, state[j, output, k.SECOND] = updates.adagrad(g / reach, 0, second, step, 0, 0)
        far = farthest if j == d else abs(value + lagging * state[j, output, k.LAG])
        farthest = max(far, farthest)
        moves[j] = move = move * (reach + k.BOLDNESS * far)
        fall, bend = fall + g * move, bend + ridge * move * move
    for j in range(d + 1):
        total = moves[j] if j == d else 0.0 if len(turn) else moves[j] * scale[j]
        for m in range(len(turn) if j < d else 0):
            total += turn[j, m] * moves[m]
        own[j] = total
    return fall, bend


@cache
def kernel(loss: Any) -> Callable[..., int]:
    """The loop for a loss. It gives the rows that it learnt, which are all unless one overflowed.

    The arguments are as for ``online.kernel``. ``beta`` is the centred columns' last coefficients
    and their lags, by outputs, and is kept in step with ``state``.
    """
    slopes, scores = row_losses.strip_slopes(loss), row_losses.strip_slopes(loss, scoring=True)

    def run(
        x: Array,
        known: Array,
        order: Array,
        state: Array,
        frame: Array,
        turn: Array,
        tally: Array,
        beta: Array,
        constants: Any,
        scratch: Any,
    ) -> int:
        (strip, vectors, eta, rows, moves), (step, weight) = scratch, constants
        d, outputs, top, parameter = x.shape[1], len(moves), 0, tally[t.PARAMETER]
        bends, losses, pulls, ys, centre = rows[0], rows[1], rows[2], rows[3], frame[k.CENTRE]
        while top < len(order):
            # A row's step falls as the root of the rows so far, so a strip's stays in proportion.
            height = int(min(np.sqrt(tally[t.ROWS]) / 2, tally[t.ROWS] / 150)) + 1
            height = min(height, _TALLEST, len(order) - top)
            lagging = 1 / tally[t.AVERAGED] if tally[t.AVERAGED] else 0.0
            for n in range(height):
                i = np.uint64(order[top + n])
                for j in range(np.uint64(d)):
                    strip[n, j] = x[i, j] - centre[j]
                ys[n] = bends[n] = losses[n] = known[0, i]
                pulls[n] = known[1, i] / weight
                for c in range(outputs):
                    eta[_LAST, c, n] = eta[_MEAN, c, n] = known[2, i]
                    eta[_MOVE, c, n] = 0.0
            for c in range(outputs):
                for j in range(d + 1):
                    vectors[_LAST, c, j], vectors[_MOVE, c, j] = beta[0, c, j], 0.0
                    vectors[_MEAN, c, j] = beta[0, c, j] + lagging * beta[1, c, j]
                for which in range(_MOVE):
                    _times(strip, height, vectors[which, c], eta[which, c])
            for n in range(tally[t.ROWS] == 0, height):
                best = 0
                for c in range(1, outputs):
                    best = c if eta[_MEAN, c, n] > eta[_MEAN, best, n] else best
                right = best == ys[n] if outputs > 1 else (eta[_MEAN, 0, n] > 0) == (ys[n] > 0.5)
                tally[t.RIGHT] += known[1, order[top + n]] * right
            scores(eta[_MEAN], losses, height, parameter)
            slopes(eta[_LAST], bends, height, parameter)

            middle, fall, bend = tally[t.ROWS] + (height + 1) / 2, 0.0, 0.0
            borne = tally[t.L2] / weight * height / middle
            for c in range(outputs):
                slope, shift, own = eta[_LAST, c], eta[_MOVE, c], vectors[_MOVE, c]
                for n in range(height):
                    pulls[n] *= k.tempered(tally, state[d, 0, k.SECOND], pulls[n] * slope[n])
                    stiffness = bends[n] if tally[t.LINEAR] else max(bends[n], abs(slope[n]) / 2)
                    eta[_MEAN, c, n], slope[n] = pulls[n] * stiffness, pulls[n] * slope[n]
                for n in range(height, height + -height % LANES):
                    slope[n] = 0.0
                for n in range(0, height, LANES):
                    four_back(strip, slope, own, n, 0)
                how = c, step, tally[t.REACH], borne, lagging
                promised, ridged = _propose(state, turn, frame[k.SCALE], own, moves[c], how)
                _times(strip, height, own, shift)
                fall, bend = fall + promised, bend + ridged
                for n in range(height):
                    bend += eta[_MEAN, c, n] * shift[n] * shift[n]
            if not fall + bend < np.inf:
                return top
            # A strip may pull its predictors to its responses, but not past them.
            share = fall / bend if bend > fall else 1.0

            tally[t.AVERAGED] += tally[t.AVERAGING] * height * middle
            lag = tally[t.AVERAGED]
            for c in range(outputs):
                for j in range(d + 1):
                    state[j, c, k.VALUE] -= share * moves[c, j]
                    state[j, c, k.LAG] += lag * share * moves[c, j]
                    beta[0, c, j] -= share * vectors[_MOVE, c, j]
                    beta[1, c, j] += lag * share * vectors[_MOVE, c, j]
            for n in range(height):
                i, soon = order[top + n], order[min(top + height + n, len(order) - 1)]
                k.fetch(x, known, soon)  # the next strip arrives while these sums are kept
                if not abs(losses[n]) < 1e250:
                    return top + n
                k.absorb_response(tally, ys[n], known[1, i])
                watch.scored(tally, ys[n], known[1, i], losses[n] + known[3, i])
            top += height
        return top

    run.__qualname__ = f"learn_strips_{loss.__name__}"
    home = sys.modules[loss.__module__]
    loop = compiled(run, home, rowwise, inline, simd, updates, row_losses, k, t, watch)
    return uncounted(loop)
