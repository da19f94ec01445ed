"""Least squares: one solve, refined only as far as rounding calls for."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from raphson.arrays import Array
from raphson.design import Design
from raphson.estimation.state import Estimate
from raphson.optimize.directions import newton_step
from raphson.optimize.loop import Run
from raphson.optimize.result import Log


def solve(state: Estimate, run: Run, log: Log, null: float | None) -> Estimate:
    """Finish from the first Newton step, which is exact but for rounding."""
    objective, point, step = state.restrict(state.model), run.point, run.step
    factor = step.factor
    assert factor is not None
    for _ in range(4):
        log.nit += 1
        left = point.value - step.decrement / 2
        slip = step.decrement * (1e-14 / factor.pivot) ** 2
        if left > 1e-4 * point.value and slip < 1e-16 * left / len(state.model.source):
            break
        log.nfev += 1
        point = objective(point.x + step.vector)
        step = replace(newton_step(point, factor), need="expected")
    z, value = state.embed(point.x + step.vector), max(point.value - step.decrement / 2, 0.0)
    log.record("newton", value, 0.0, 0.0, 1.0)
    return replace(state, z=z, value=value, step=step, status="converged", null=null)


def _product(a: Array, b: Array) -> tuple[Array, Array]:
    """a * b as its rounded value and the exact remainder (Dekker)."""

    def split(x: Array) -> tuple[Array, Array]:
        wide = x * (2.0**27 + 1)
        high = wide - (wide - x)
        return high, x - high

    (a_high, a_low), (b_high, b_low), rounded = split(a), split(b), a * b
    return rounded, (a_high * b_high - rounded + a_high * b_low + a_low * b_high) + a_low * b_low


def _row_sums(*pieces: Array) -> Array:
    return np.array([math.fsum(row) for row in np.column_stack(pieces).tolist()])


def refined(state: Estimate, design: Design) -> Array:
    """The user's coefficients, after steps whose residuals and gradient are exact.

    This recovers the last digits of a small, ill-conditioned problem such as a raw polynomial.
    """
    model, beta, step = state.model, state.beta, state.step
    rows, factor = model.source.layout, step.factor if step else None
    if factor is None or not model.source.local or design.n_rows * design.width > 20_000:
        return beta
    if factor.pivot > 1e-3 and model.basis.mix is None:
        return beta
    X, known = design.toarray(), [rows.y] if rows.offset is None else [rows.y, -rows.offset]
    if not max(np.abs(X).max(), np.abs(rows.y).max()) < 1e100:
        return beta
    for _ in range(2):
        pieces = (*known, *_product(X, -beta))
        high = _row_sums(*pieces)
        low = _row_sums(*pieces, -high)
        gradient = _row_sums(*_product(X.T, rows.weigh(high)), X.T * rows.weigh(low))
        move = factor.solve(model.basis.pull_back(gradient)[state.free])
        beta = beta + model.basis.to_user(state.embed(move))
    return beta
