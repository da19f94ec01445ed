"""From a start to a verdict, by the exact solver that suits the model's size."""

from __future__ import annotations

from dataclasses import replace

from raphson.estimation.boundary import follow_barrier, is_bounded, is_interior
from raphson.estimation.floor import floored
from raphson.estimation.newton import coast, maximise
from raphson.estimation.start import better_start
from raphson.estimation.state import Estimate, NotFinite, Settings
from raphson.inference.rank import find_rank, plainly_independent
from raphson.linalg import is_finite
from raphson.objectives.likelihood import Likelihood
from raphson.optimize.objective import Point
from raphson.optimize.result import Log
from raphson.optimize.solvers import Newton, NewtonCG, Solver

NEWTON, _TRUNCATED = floored(Newton()), floored(NewtonCG())


def exact_solver(model: Likelihood, settings: Settings) -> Solver:
    """Newton where the Hessian fits and repays its cost, otherwise Newton-CG."""
    optional = model.ridge is not None and not settings.errors
    sparse = model.source.entries_per_row < model.width / 10
    dear = optional and model.order > (1000 if sparse else 3000)
    return NEWTON if model.has_hessian and not dear else _TRUNCATED


def full_rank(state: Estimate, settings: Settings, solver: Solver) -> tuple[Estimate, Point]:
    """Set aside dependent columns. In a healthy fit, the first Hessian shows there are none."""
    need = solver.direction().need
    point = state.model(state.z, need)
    if not point.finite or (point.hessian is not None and not is_finite(point.hessian)):
        raise NotFinite
    if point.hessian is None:
        if state.model.ridge is not None:
            return state, point
    elif plainly_independent(state.model, point.factor, settings.precision):
        return state, point
    model, aliasing = find_rank(state.model, settings.precision)
    state = replace(state, whole=model, model=model, aliasing=aliasing)
    state = replace(state, free=state.identified)
    state = replace(state, z=better_start(model, settings.start, state.free))
    return state, state.restrict(model)(state.z[state.free], need)


def to_verdict(
    state: Estimate, settings: Settings, log: Log, solver: Solver, point: Point | None = None
) -> Estimate:
    if not is_bounded(state.model):
        dear = state.model.source.local and settings.tolerance(state.model) > 1e-9
        if point and point.hessian is not None and dear:
            state, point = coast(state, settings, log, point), None
        return highest_peak(maximise(state, settings, log, solver, point), settings, solver)
    # Most optima are inside, and plain Newton finds them unless it jams against the edge.
    budget, log.max_iter = log.max_iter, min(log.max_iter, log.nit + 15)
    inside = maximise(state, settings, log, solver, point)
    log.max_iter = budget
    if inside.status != "not_converged" and is_interior(inside):
        return inside
    if log.nit >= budget:
        return replace(inside, status="not_converged", reason="max_iter")
    return follow_barrier(state, settings, log, solver)


def highest_peak(state: Estimate, settings: Settings, solver: Solver) -> Estimate:
    """The cauchit's heavy tails allow a second, steeper peak that gives up on a few rows.

    It is sought where passes are cheap. With many rows, no few have that much say.
    """
    if state.model.family.link != "cauchit" or len(state.model.source) > 5000:
        return state
    if state.status == "not_converged" or state.step is None:
        return state
    best = state
    for steeper in (4, 32):
        other = maximise(replace(state, z=steeper * state.z), settings, Log(100), solver)
        if other.status == state.status and other.value < best.value - 1e-6:
            best = other
    return best
