"""Compiled stochastic updates of a linear predictor, at the cost of each row's non-zeros.

A coefficient's state is a few numbers, indexed by the names below. Those of dense columns lie
field by field, which vectorises; those of a sparse column share one cache line. A penalty is
split among the rows that have the column, so that it too costs nothing where a row has none.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import register_jitable

from raphson.arrays import Array
from raphson.design import simd
from raphson.design.simd import LANES, four_back, four_lengths, four_products, prefetch
from raphson.families import inline
from raphson.jit import LOOSE, compiled, inlined, uncounted
from raphson.objectives import row_losses
from raphson.optimize import updates

# The coefficient; its gradient in this batch; the unit in which the rule sees it; a row's share
# of its ridge; the rule's two memories; and the moves that its average has yet to catch up on.
VALUE, GRADIENT, UNIT, RIDGE, FIRST, SECOND, LAG = range(7)
FIELDS = 8

# The same as unsigned offsets, which spare a test for negative ones at every access.
_VALUE, _GRADIENT, _UNIT, _RIDGE, _FIRST, _SECOND, _LAG, _TOUCHED, _FIELDS = np.arange(
    9, dtype="u8"
)

_ONE, _SPARE = np.uint64(1), np.uint64(3)
_STRIP = 16  # rows
_kernels: dict[Any, Callable[..., None]] = {}
_lock = threading.Lock()


@inlined
def _forward(rows: Any, order: Array, top: int, height: int, dense: Array, scratch: Any) -> None:
    """Copy the dense cells of ``order[top:][:height]`` into the strip, and begin their
    predictors."""
    x, centre, _, _, _, _, _, offset = rows
    strip, eta, lengths, _, _, _ = scratch
    for n in range(height):
        i, lengths[n] = np.uint64(order[top + n]), 0.0
        for j in range(np.uint64(len(centre))):
            strip[n, j] = x[i, j] - centre[j]
        for k in range(len(dense)):
            eta[k, n] = offset[k, i] if len(offset) else 0.0
    for k in range(len(dense)):
        for n in range(0, height, LANES):
            four_products(strip, dense[k, VALUE], eta[k], n, 0)


@inlined
def _add_sparse(
    rows: Any, order: Array, top: int, height: int, sparse: Array, scratch: Any
) -> None:
    """The sparse cells' part in those predictors, and in the rows' squared lengths."""
    _, _, starts, columns, values, _, _, _ = rows
    _, eta, lengths, _, _, _ = scratch
    outputs = np.uint64(len(eta))
    for n in range(height):
        i = np.uint64(order[top + n])
        for k in range(outputs):
            total, length = eta[k, n], 0.0
            for a in range(np.uint64(starts[i]), np.uint64(starts[i + _ONE])):
                at = (np.uint64(columns[a]) * outputs + k) * _FIELDS
                total += values[a] * sparse[at + _VALUE]
                length += (values[a] * sparse[at + _UNIT]) ** 2
            eta[k, n], lengths[n] = total, length


def scratch_for(dense: Array, intercept: int, touches: int) -> tuple[Array, ...]:
    """A kernel's room: for a strip of rows' dense cells, predictors, lengths and curvatures, and
    for the places and the queue of the sparse coefficients that one update ``touches``."""
    strip, room = np.zeros((_STRIP, dense.shape[2])), touches + LANES
    strip[:, intercept] = 1
    eta, (lengths, bends) = np.zeros((len(dense), _STRIP)), np.zeros((2, _STRIP))
    return strip, eta, lengths, bends, np.empty(room, np.uint64), np.zeros((3, room))


def _predict(rows: Any, order: Array, dense: Array, sparse: Array, scratch: Any) -> Array:
    """The first linear predictor of the listed rows."""
    out = np.empty(len(order))
    for top in range(0, len(order), _STRIP):
        height = min(_STRIP, len(order) - top)
        _forward(rows, order, top, height, dense, scratch)
        if len(rows[2]):
            _add_sparse(rows, order, top, height, sparse, scratch)
        for n in range(height):
            out[top + n] = scratch[1][0, n]
    return out


predict = compiled(_predict, simd)


@inlined
def _fetch(rows: Any, order: Array, n: int, ahead: int) -> None:
    """Shuffled rows are far apart in memory, so those to come are sent for early."""
    x, centre, starts, columns, values, y, _, _ = rows
    if n + 2 * ahead < len(order):
        soon, later, d = order[n + ahead], order[n + 2 * ahead], len(centre)
        prefetch(y, later)
        for cell in range(soon * d, (soon + 1) * d + 7 if d else 0, 8):
            prefetch(x, cell)
        if len(starts):
            prefetch(starts, later)
            for cell in range(starts[soon], starts[soon + 1] + 7, 8):
                prefetch(values, cell)
                prefetch(columns, cell)


@inlined
def _fetch_states(rows: Any, i: Any, sparse: Array, outputs: Any) -> None:
    """A row's columns are scattered too. Theirs arrive while the row before is worked on."""
    _, _, starts, columns, _, _, _, _ = rows
    for a in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
        prefetch(sparse, np.uint64(columns[a]) * outputs * _FIELDS)


def _sparse_moves(rule: Any) -> Any:
    """Two functions: one offers a sparse coefficient's gradient, and one ends the update.

    Roots and quotients are slow one at a time, so a rule that has them waits in a ``queue``
    for a loop that vectorises.
    """
    waits = rule is not updates.sgd

    def settle(sparse: Array, at: Any, three: Any, lag: float) -> None:
        move, sparse[at + _FIRST] = three[0] * sparse[at + _UNIT], three[1]
        sparse[at + _VALUE] -= move
        sparse[at + _LAG] += lag * move
        if waits:
            sparse[at + _SECOND] = three[2]

    def offer(sparse: Array, at: Any, g: float, queue: Array, n: Any, how: Any) -> None:
        g, one, two = g * sparse[at + _UNIT], sparse[at + _FIRST], sparse[at + _SECOND]
        if waits:
            queue[0, n], queue[1, n], queue[2, n] = g, one, two
        else:
            settle(sparse, at, rule(g, one, two, how[0], how[1], how[2]), how[3])

    def finish(sparse: Array, touched: Array, queue: Array, count: Any, how: Any) -> None:
        if waits:
            g, one, two = queue[0], queue[1], queue[2]
            for n in range((count + _SPARE) & ~_SPARE):
                g[n], one[n], two[n] = rule(g[n], one[n], two[n], how[0], how[1], how[2])
            for n in range(count):
                settle(sparse, touched[n], (g[n], one[n], two[n]), how[3])

    inlined(settle)
    return inlined(offer), inlined(finish)


def _build(loss: Any, rule: Any, single: bool, scattered: bool) -> Callable[..., None]:
    slopes, (offer, finish) = row_losses.strip_slopes(loss), _sparse_moves(rule)
    register_jitable(**LOOSE)(rule)

    guarded = rule is updates.sgd  # the other rules bound their own steps

    def run(
        rows: Any,
        order: Array,
        batch: int,
        dense: Array,
        sparse: Array,
        plan: Any,
        constants: Any,
        scratch: Any,
    ) -> None:
        _, _, starts, columns, values, y, w, _ = rows
        (steps, corrected, momenta, lags), (parameter, gain, nu, guard, reach) = plan, constants
        (strip, eta, lengths, bends, touched, queue), outputs = scratch, np.uint64(len(dense))
        for t in range(len(steps)):
            first, count = t * batch, np.uint64(0)
            size = 1 if single else min(batch, len(order) - first)
            step, mu, _, lag = how = corrected[t], momenta[t], nu, lags[t]
            for top in range(first, first + size, _STRIP):
                height = 1 if single else min(_STRIP, first + size - top)
                for n in range(0, height, 2):  # half now and half later, lest they queue
                    _fetch(rows, order, top + n, max(height, 4))
                _forward(rows, order, top, height, dense, scratch)
                if scattered:
                    _add_sparse(rows, order, top, height, sparse, scratch)
                if guarded:
                    for n in range(0, height, LANES):
                        four_lengths(strip, dense[-1, UNIT], lengths, n, 0)
                for n in range(height):
                    bends[n] = y[order[top + n]]
                slopes(eta, bends, height, parameter)
                for n in range(height):
                    i = np.uint64(order[top + n])
                    if n % 2:
                        _fetch(rows, order, top + n, max(height, 4))
                    if scattered and top + n + height < len(order):
                        _fetch_states(rows, order[top + n + height], sparse, outputs)
                    share = gain * (w[i] if len(w) else 1.0) / size
                    if guarded:  # a row may pull its predictor to its response, but not past it
                        stiffness = max(bends[n], reach * abs(eta[0, n]))
                        share /= max(1.0, guard * steps[t] * share * stiffness * lengths[n])
                    for k in range(outputs):
                        eta[k, n] = pull = share * eta[k, n]
                        if not scattered:
                            continue
                        for a in range(np.uint64(starts[i]), np.uint64(starts[i + _ONE])):
                            if values[a] == 0:
                                continue
                            touched[count] = at = (np.uint64(columns[a]) * outputs + k) * _FIELDS
                            ridge = sparse[at + _RIDGE] * sparse[at + _VALUE]
                            g = pull * values[a] + ridge * (1 / size)
                            if single:  # there is nothing to gather
                                offer(sparse, at, g, queue, count, how)
                                count += _ONE
                            else:
                                count += np.uint64(sparse[at + _TOUCHED] == 0)
                                sparse[at + _TOUCHED] = 1
                                sparse[at + _GRADIENT] += g
                for k in range(outputs):
                    for n in range(height, height + -height % LANES):
                        eta[k, n] = 0
                    for n in range(0, height, LANES):
                        four_back(strip, eta[k], dense[k, GRADIENT], n, 0)
            for k in range(outputs):
                own = dense[k]
                for j in range(strip.shape[1] if len(rows[1]) else 1):
                    g = own[UNIT, j] * (own[GRADIENT, j] + own[RIDGE, j] * own[VALUE, j])
                    move, one, two = rule(g, own[FIRST, j], own[SECOND, j], step, mu, nu)
                    own[FIRST, j], own[SECOND, j], own[GRADIENT, j] = one, two, 0.0
                    own[VALUE, j] -= own[UNIT, j] * move
                    own[LAG, j] += lag * own[UNIT, j] * move
            if not scattered:
                continue
            if not single:
                for place in range(count):
                    at = touched[place]
                    offer(sparse, at, sparse[at + _GRADIENT], queue, place, how)
                    sparse[at + _GRADIENT] = sparse[at + _TOUCHED] = 0.0
            finish(sparse, touched, queue, count, how)

    run.__qualname__ = f"run_{loss.__name__}_{rule.__name__}_{'rows' if single else 'batches'}"
    run.__qualname__ += "_sparse" * scattered
    return uncounted(compiled(run, sys.modules[loss.__module__], inline, simd, updates, row_losses))


def kernel(loss: Any, rule: Any, single: bool, scattered: bool) -> Callable[..., None]:
    """The loop for a function from ``rowwise``, or ``row_losses``, and an update rule.

    It may be for a ``single`` row in each batch, which spares it much bookkeeping.
    Only one for ``scattered`` cells reads sparse ones, which take long to compile.
    Its ``rows`` are dense cells, their centres, the three arrays of sparse cells, the response,
    weights and offsets; any but the response may be empty. ``dense`` is outputs by fields by
    columns, which go on to an intercept and then to a multiple of four. ``sparse`` is columns by
    outputs by fields, flattened. ``plan`` ends with each update's summed averaging weight, so
    that the mean is VALUE + LAG / that sum.
    """
    with _lock:
        if (key := (loss, rule, single, scattered)) not in _kernels:
            _kernels[key] = _build(*key)
    return _kernels[key]
