"""The one loop that every line-search method runs in."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from raphson.arrays import Array
from raphson.optimize.directions import Step
from raphson.optimize.objective import Need, Objective, Point
from raphson.optimize.result import Iteration, Log
from raphson.optimize.search import Line, Trial
from raphson.optimize.solvers import Solver

Status = Literal["converged", "max_iter", "stalled", "stopped", "not_finite"]


@dataclass(frozen=True, eq=False)
class Run:
    """The last point, and the step from it that was proposed but not taken."""

    point: Point
    step: Step
    status: Status

    @property
    def converged(self) -> bool:
        return self.status == "converged"


@np.errstate(all="ignore")
def descend(
    objective: Objective,
    start: Array | Point,
    solver: Solver,
    log: Log,
    done: Callable[[Point, Step], bool],
    stop: Callable[[list[Iteration]], bool] | None = None,
) -> Run:
    """Iterate until ``done`` accepts a point, or ``stop`` objects to this run's history."""

    def evaluate(x: Array, need: Need = None) -> Point:
        log.nfev += 1
        point = objective(x, need)
        if not (whole := point.operator):
            return point

        def times(v: Array) -> Array:
            log.nhev += 1
            return whole.times(v)

        return replace(point, operator=replace(whole, times=times))

    direction, taken = solver.direction(), 0.0
    mine: list[Iteration] = []
    point = start if isinstance(start, Point) else evaluate(start, direction.need)
    if not point.finite:
        return Run(point, Step(np.zeros_like(point.x), math.inf), "not_finite")
    while True:
        if direction.need and not point.need:
            point = evaluate(point.x, direction.need)
        step = direction.propose(evaluate, point)
        size = math.sqrt(point.gradient.dot(point.gradient))
        log.record(solver.name, point.value, step.decrement / 2, size, taken)
        mine.append(log.rows[-1])
        if done(point, step):
            return Run(point, step, "converged")
        if log.nit >= log.max_iter:
            return Run(point, step, "max_iter")
        if stop and stop(mine):
            return Run(point, step, "stopped")
        here = Trial(0.0, point.value, float(point.gradient.dot(step.vector)), point)
        trial = solver.rule(_line(evaluate, point, step, direction.need), here, step.first)
        if trial is None or not np.count_nonzero(trial.point.x != point.x):
            return Run(point, step, "stalled")
        direction.learn(point, trial.point)
        point, taken = trial.point, trial.t
        log.nit += 1


def within(tolerance: float) -> Callable[[Point, Step], bool]:
    """The usual test: the decrement over the objective's scale is small."""
    return lambda point, step: 0 <= step.decrement <= tolerance * point.scale


def _line(objective: Objective, point: Point, step: Step, need: Need) -> Line:
    def at(t: float) -> Trial:
        # The first trial is nearly always accepted, so it brings the next curvature along.
        vector = step.bend(t) / t if step.bend and t < 1 else step.vector
        new = objective(
            point.x + (vector if t == 1 else t * vector), need if t == step.first else None
        )
        if not new.finite:
            return Trial(t, math.inf, math.nan, new)
        return Trial(t, new.value, float(new.gradient.dot(vector)), new)

    return at
