"""Newton's method, carried on until there is a proof: of an optimum, or of separation."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import numpy as np

from raphson.arrays import Array
from raphson.estimation.state import Estimate, Settings
from raphson.inference import existence
from raphson.inference.rank import SUSPECT, recondition
from raphson.linalg import cholesky
from raphson.objectives.likelihood import Likelihood
from raphson.optimize.directions import Step
from raphson.optimize.loop import Run, descend, within
from raphson.optimize.objective import Point
from raphson.optimize.result import Iteration, Log
from raphson.optimize.solvers import LBFGS, Newton, NewtonCG, Solver
from raphson.sources import Rows

_ROUNDS = 40


def _crawling(rows: list[Iteration]) -> bool:
    """Newton's method converges only linearly when it chases an optimum at infinity."""
    gaps = [row.gap for row in rows[-3:]]
    return len(rows) > 4 and all(new > 0.2 * old for old, new in pairwise(gaps))


def _drift(model: Likelihood, z: Array, step: Array) -> float:
    """Roughly the largest relative change in a row's information that a step makes."""
    relative = model.family.function.exponent is not None

    def work(rows: Rows) -> float:
        change = rows.block.times(step.reshape(model.shape))
        return float(np.abs(change / model.eta(rows, z) if relative else change).max())

    return max(model.source.each(work))


def close_enough(
    state: Estimate, settings: Settings, sample: Likelihood | None = None
) -> Callable[[Point, Step], bool]:
    """The test for Newton's last step. Where passes are dear, it is enough that the step
    leaves the Hessian as it is: the errors are then right, and the step all but exact."""
    tolerance = settings.tolerance(state.model)

    def test(point: Point, step: Step) -> bool:
        if within(tolerance)(point, step):
            return True
        if settings.tol or tolerance < 1e-9 or not within(1e-2)(point, step):
            return False
        return _drift(sample or state.model, state.embed(point.x), state.embed(step.vector)) < 1e-3

    return test


def _wide_goal(point: Point) -> float:
    """The decrement that suffices for a penalised fit with no Hessian."""
    return min(1e-2, 1e-7 * point.value)


def _test(state: Estimate, settings: Settings, solver: Solver) -> Callable[[Point, Step], bool]:
    if isinstance(solver, Newton) or settings.tol:
        return close_enough(state, settings)
    if state.model.ridge is None:
        return within(1e-9)
    return lambda point, step: 0 <= step.decrement <= _wide_goal(point)


def least_pivot(step: Step, solver: Solver) -> float:
    """How well conditioned the Hessian behind a step was, if it was factorised at all."""
    return 1.0 if isinstance(solver, NewtonCG) else step.factor.pivot if step.factor else 0.0


def holds(state: Estimate, step: Step) -> bool:
    """Whether a Newton step from the estimate proves that the optimum exists."""
    if not existence.can_separate(state.model):
        return True
    information = "expected" if step.need == "expected" else "observed"
    return existence.proves_existence(state.model, state.z, state.embed(step.vector), information)


def _suspects(state: Estimate, run: Run) -> Array:
    information = "expected" if run.step.need == "expected" else "observed"
    return existence.suspects(state.model, state.z, state.embed(run.step.vector), information)


def _separate(state: Estimate, candidates: Array) -> Estimate | None:
    """The limiting model, if the candidates hold more separated constraints than are known."""
    known = state.separation.perfect if state.separation else np.zeros(candidates.shape, bool)
    if not candidates.any():
        return None
    every = known.copy()
    if candidates.ndim == 2:
        every |= candidates
    else:
        every[~known] = candidates
    found = existence.find_separation(state.whole, every, state.identified)
    if found is None or found.perfect.sum() <= known.sum():
        return None
    free, z = state.identified, state.whole.basis.from_user(state.beta).ravel()
    free[found.null.dependent] = False
    z = (z - found.null.vectors @ z[found.null.dependent]) * free
    model = existence.limiting_model(state.whole, found.perfect)
    return replace(state, model=model, z=z, free=free, separation=found)


def _reconditioned(state: Estimate, run: Run) -> Estimate | None:
    if state.model.family.shape or run.point.hessian is None:
        return None
    hessian = state.model(state.z, "expected").hessian
    assert hessian is not None
    if (model := recondition(state.model, hessian, state.free)) is None:
        return None
    return replace(state, model=model, z=model.basis.from_user(state.beta) * state.free)


def maximise(
    state: Estimate, settings: Settings, log: Log, solver: Solver, first: Point | None = None
) -> Estimate:
    """Iterate from ``state``, removing separated constraints as they come to light."""
    least, searched_all, rebased = 0, False, 0
    for _ in range(_ROUNDS):
        model, test = state.model, _test(state, settings, solver)
        if len(model.source) == 0:
            return replace(state, status="separated", value=0.0, step=None)
        separable, wait = existence.can_separate(model), log.nit + least
        if isinstance(solver, NewtonCG) and first and model.ridge and not settings.tol:
            solver = replace(solver, enough=_wide_goal(first) / 4)
        run = descend(
            state.restrict(model),
            first or state.z[state.free],
            solver,
            log,
            lambda point, step: log.nit >= wait and test(point, step),  # noqa: B023
            (lambda rows: log.nit >= wait and _crawling(rows)) if separable else None,  # noqa: B023
        )
        state, first = state.after(run), run.point
        if run.status in ("max_iter", "not_finite"):
            return state
        # A stall this close is the floor that rounding sets, not a failure.
        settled = run.converged or (run.status == "stalled" and within(1e-8)(run.point, run.step))
        pivot = least_pivot(run.step, solver)
        proven = settled and pivot > 1e-12 and holds(state, run.step)
        if proven and pivot > SUSPECT:
            return state.accepted()
        if separable and not proven:
            smaller = _separate(state, _suspects(state, run))
            if smaller is None and run.status == "stalled" and not searched_all:
                rows, searched_all = model.source.rows, True
                smaller = _separate(state, model.family.separable(rows.y, rows.offset))
            if smaller:
                state, first, least = smaller, None, 0
                continue
        if pivot <= SUSPECT and rebased < 3 and (better := _reconditioned(state, run)):
            state, first, rebased = better, None, rebased + 1
            continue
        if proven:
            return state.accepted()
        if run.status == "stalled" or not separable:
            break
        least = min(least + 3, 12)
    return replace(state, reason="stalled")


def coast(state: Estimate, settings: Settings, log: Log, first: Point) -> Estimate:
    """Come close on gradients alone, with the first Hessian as L-BFGS's preconditioner."""
    factor = None if first.hessian is None else cholesky(first.hessian)
    if factor is None:
        return state
    solver, objective = LBFGS(preconditioner=factor.solve), state.restrict(state.model)
    run = descend(objective, first, solver, log, within(1e-2), lambda rows: len(rows) > 10)
    state = state.after(run)
    ahead = state.z + state.embed(run.step.vector)
    return replace(state, z=ahead) if run.converged else state
