"""The method of multipliers, with Newton steps: indifferent to the columns' units.

Each round rounds the hinge's corner into a parabola placed by the last round's multipliers,
which is a proximal step on the dual. The rounded objective is piecewise quadratic, and only
the rows on the parabola are in its Hessian. A squared hinge needs no rounding.
"""

from __future__ import annotations

import math

import numpy as np

from raphson.arrays import Array
from raphson.estimation.state import NotFinite
from raphson.margins.duality import Bracket, Problem
from raphson.margins.systems import solve

_NARROWEST = 1e-7  # width of the parabola
_STIFFEST = 1e3  # a row's curvature in the first round, as a multiple of the penalty's


def _step_length(
    problem: Problem, level: Array, fall: Array, moves: Array, pull: float, bend: float
) -> float:
    """The root in t of the slope  pull + t bend - moves'limited(level - t fall)."""
    low, high, t = 0.0, math.inf, 1.0
    initial = abs(pull - moves.dot(problem.limited(level)))
    for _ in range(60):
        there = level - t * fall
        alpha = problem.limited(there)
        slope = pull + t * bend - float(moves.dot(alpha))
        if abs(slope) <= 0.01 * initial:
            break
        low, high = (t, high) if slope < 0 else (low, t)
        t -= slope / (bend + float(fall.dot(moves * (alpha == there))) + 1e-300)
        if not low < t < min(high, 10 * low or high):
            t = 10 * low if high == math.inf else math.sqrt(low * high) or high / 10
    return t


def polish(bracket: Bracket, most: int) -> None:
    """Narrow the bracket by up to ``most`` Newton steps, starting from its best pair."""
    problem, z, anchor = bracket.problem, bracket.z.copy(), bracket.alpha
    # Aiming a hair beyond the margin keeps rounding from leaving a row short at a huge cost.
    short = problem.target + 1e-5 * min(bracket.tol, 1e-4) - problem.margins(z)
    width = 0.0 if problem.squared else 2 * math.sqrt(bracket.gap / (bracket.upper or 1))
    # Against a hard margin, each step would bring just one more row onto it.
    width = max(width, float(problem.cost.mean()) * problem.length / _STIFFEST)
    settled, stalls = False, 0
    for left in reversed(range(most + 1)):
        span = width + problem.squared / 2
        stiffness, base = problem.cost / span, width / span * anchor
        level = base + stiffness * short
        alpha = problem.limited(level)
        gradient = problem.penalised * z - problem.blend(alpha)
        if not math.isfinite(gradient.sum()):
            raise NotFinite

        # The gap is the sum of what the rounding costs and what the gradient does.
        loss = problem.loss(short)
        rounding = loss + problem.conjugate(alpha) - float(alpha.dot(short))
        allowed = bracket.tol * (loss + problem.penalty(z))
        if rounding + problem.penalty(gradient) <= allowed or settled or not left:
            gap = bracket.gap
            bracket.narrow(z, alpha, "newton")
            stalls = 0 if bracket.gap < gap or width > 1 else stalls + 1
            if bracket.closed or not left or stalls > 30:
                return

        bent = (alpha == level).nonzero()[0]
        step = -solve(problem, bent, stiffness[bent], gradient)
        moves, own = problem.margins(step), problem.penalised * step
        t = _step_length(problem, level, stiffness * moves, moves, own.dot(z), own.dot(step))
        z += t * step
        short -= t * moves  # not afresh, which would swamp the small shortfalls with rounding
        bracket.log.nit += 1
        decrement = -float(gradient.dot(step))
        settled = decrement <= 1e-12 * allowed
        rough = width and rounding > allowed / 2 and decrement <= rounding
        if rough and decrement <= np.square(alpha - anchor).dot(1 / stiffness):
            anchor = problem.limited(base + stiffness * short)
            width, settled = max(0.3 * width, _NARROWEST), True
