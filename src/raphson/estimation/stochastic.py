"""Fitting with a stochastic solver: how long it runs, and whether it got there."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from raphson.arrays import Array
from raphson.estimation.state import Estimate, NotFinite, Settings
from raphson.objectives.likelihood import LARGEST_HESSIAN, Likelihood
from raphson.optimize.directions import Step
from raphson.optimize.loop import Run, descend
from raphson.optimize.objective import Point
from raphson.optimize.result import Log
from raphson.optimize.solvers import Newton, NewtonCG
from raphson.optimize.stochastic import SGD, Stochastic, doublings


class Stop(NamedTuple):
    """The answer after so many epochs, and its subgradient bound for the summed objective.

    ``roughly_left`` estimates the Newton decrement from the gradient there.
    """

    epochs: int
    z: Array
    bound: float | None
    roughly_left: Callable[[Array], float]


def stops(
    model: Likelihood, z: Array, free: Array, solver: Stochastic, most: int
) -> Iterator[Stop]:
    """The answers worth judging: after the solver's epochs, or else at every doubling of them."""
    from raphson.estimation.epochs import Epochs

    run, ends = Epochs(model, z, free, solver), [min(solver.epochs or most, most)]
    if solver.epochs is None and solver.schedule != "linear":
        ends = doublings(most)
    done, total = 0, ends[-1] * run.per_epoch
    for end in ends:
        share = solver.average
        if share is None:  # whole epochs, over which the rows' noise cancels
            share = 0 if solver.step else (end + 1) // 2 / max(end, 2)
        first = round((1 - share) * end * run.per_epoch)
        first = max(first, done * run.per_epoch) if 0 < share < 1 else first
        for epoch in range(done, end):
            run.run(total, first - epoch * run.per_epoch if share else -1)
        bound = None
        if isinstance(solver, SGD) and solver.bounded:
            bound = len(model.source) * solver.bound(run.steps, run.squares)
        done = end
        yield Stop(end, z := run.z, bound, run.roughly_left)
        if end < ends[-1] and np.isfinite(z).all():
            run.adapt(z)


def run_stochastic(state: Estimate, settings: Settings, log: Log) -> Estimate:
    """By default, until the distance left is small beside the estimate's own standard errors."""
    solver, model = settings.solver, state.model
    assert isinstance(solver, Stochastic)
    objective, start, size = state.restrict(model), state.z, int(state.free.sum())
    narrow = size <= (LARGEST_HESSIAN if settings.errors or not model.ridge else 200)
    judge = Newton() if narrow else NewtonCG()

    def near(point: Point, step: Step) -> bool:
        usual = min(0.004 * size, max(0.04, 2e-3 * point.value / point.scale))
        return 0 <= step.decrement <= (settings.tol or usual) * point.scale

    def judged(x: Array, roughly_left: Callable[[Array], float]) -> Run:
        """A penalised fit that is plainly unfinished needs no curvature to show it."""
        if not model.ridge or settings.errors:
            return descend(objective, x, judge, Log(0), near)
        point = objective(x)
        left = roughly_left(point.gradient)
        if point.finite and left > 0 and not near(point, Step(x, left / 5)):
            return Run(point, Step(0 * x, left), "max_iter")
        return descend(objective, point, judge, Log(0), near)

    began = log.nit
    for epochs, z, bound, roughly_left in stops(
        model, start, state.free, solver, log.max_iter - began
    ):
        for _ in range(30):  # an answer outside the link's domain is drawn back
            there = judged(z[state.free], roughly_left)
            if there.status != "not_finite" or not np.isfinite(z).all():
                break
            z = (z + start) / 2
        if there.status == "not_finite":
            there = descend(objective, start[state.free], judge, Log(0), near)
            if there.status == "not_finite":
                raise NotFinite
            return replace(state.after(there), reason="diverged")
        point, log.nit, log.nfev = there.point, began + epochs, log.nfev + 1
        gradient = math.sqrt(point.gradient @ point.gradient)
        log.record(solver.name, point.value, there.step.decrement / 2, gradient, 1.0)
        state = replace(state.after(there), bound=bound)
        if there.converged:
            return replace(state, status="separated" if state.separation else "converged")
    return state
