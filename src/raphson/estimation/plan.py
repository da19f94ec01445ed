"""Which stages a model goes through."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from raphson.arrays import Array
from raphson.estimation import least_squares
from raphson.estimation.boundary import can_touch_edge, follow_barrier, is_bounded, is_interior
from raphson.estimation.chosen import run_chosen
from raphson.estimation.firth import with_rough_curvature
from raphson.estimation.floor import floored
from raphson.estimation.lasso import Lasso
from raphson.estimation.newton import coast, holds, least_pivot, maximise
from raphson.estimation.pooled import pooled_start, worth_pooling
from raphson.estimation.preview import previewed_start, worth_previewing
from raphson.estimation.sampled import from_sample, worth_sampling
from raphson.estimation.sprint import can_sprint, sprint
from raphson.estimation.start import better_start, default_start, given_start
from raphson.estimation.state import Estimate, NotFinite, Settings
from raphson.estimation.stochastic import run_stochastic
from raphson.estimation.theta import lacks_theta, with_theta
from raphson.inference.existence import can_separate
from raphson.inference.rank import SUSPECT, find_rank, has_hessian, plainly_independent
from raphson.linalg import is_finite
from raphson.objectives.firth import Firth
from raphson.objectives.likelihood import Likelihood
from raphson.optimize.loop import descend, within
from raphson.optimize.objective import Point
from raphson.optimize.result import Log
from raphson.optimize.solvers import Newton, NewtonCG, Solver
from raphson.optimize.stochastic import Stochastic

_PLAIN_NEWTON = Newton()
_NEWTON, _TRUNCATED = floored(_PLAIN_NEWTON), floored(NewtonCG())


def estimate(model: Likelihood, settings: Settings, log: Log) -> Estimate:
    """Maximise a likelihood. The result's status says what kind of answer it is."""
    if model.lasso is not None:
        return _lasso(model, settings, log)
    if not settings.eliminates or not (levels := model.source.levels):
        return _smooth(model, settings, log)
    state = _smooth(model.bordered(levels), settings, log)
    return replace(state, whole=state.whole.bordered(None), model=state.model.bordered(None))


def _smooth(model: Likelihood, settings: Settings, log: Log) -> Estimate:
    z, linear = better_start(model, settings.start, np.ones(model.size, bool)), model.linear
    automatic = settings.solver is None and not settings.firth
    newton = automatic or (settings.solver == _PLAIN_NEWTON and not settings.firth)
    if newton and not linear and can_sprint(model) and (found := sprint(model, z, settings, log)):
        return _highest_peak(found, settings, _NEWTON) if automatic else found
    state, solver = Estimate.at(model, z), _exact_solver(model, settings)
    sampling = automatic and not linear and model.order == model.size
    if sampling and isinstance(solver, Newton) and worth_sampling(model):
        sampled = from_sample(state, settings, log)
        if sampled.status == "converged" and is_interior(sampled):
            return sampled
        state = state if is_bounded(model) else sampled
    if isinstance(settings.solver, Stochastic):
        return _stochastic(state, settings, log, solver)
    if sampling and not (model.source.local or is_bounded(model)):
        state = _head_start(state, settings, solver)
    try:
        state, point = _full_rank(state, settings, solver)
    except NotFinite:
        if model.source.local or np.array_equal(z := default_start(model, state.free), state.z):
            raise
        state, point = _full_rank(replace(state, z=z), settings, solver)
    if settings.firth:
        return _firth(state, settings, log)
    if settings.solver is not None:
        return _chosen(state, settings, log, solver, point)
    if linear and isinstance(solver, Newton):
        run = descend(state.restrict(state.model), point, solver, log, lambda *_: True)
        if run.step.factor is not None and run.step.factor.pivot > SUSPECT:
            null = point.value if settings.starts_at_null(model) else None
            return least_squares.solve(state, run, log, null)
    return _automatic(state, settings, log, solver, point)


def estimate_with_theta(
    model: Likelihood, settings: Settings, log: Log
) -> tuple[Estimate, float | None]:
    """The same for any family, with theta's standard error if that is estimated too."""
    if not lacks_theta(model.family):
        return estimate(model, settings, log), None

    def given_theta(model: Likelihood, start: Array | None) -> Estimate:
        return estimate(model, settings if start is None else replace(settings, start=start), log)

    return with_theta(model, given_theta)


def _lasso(model: Likelihood, settings: Settings, log: Log) -> Estimate:
    assert model.lasso is not None
    # Only the intercept can diverge. All the rest is then zero, as under any other penalty.
    ridged = model.penalised(0, 1, model.lasso)
    if can_separate(ridged):
        state = estimate(ridged, settings, log)
        return replace(state, z=state.z * (model.lasso == 0), nonzero=1)
    return Lasso(model, settings).estimate(model, log)


def _head_start(state: Estimate, settings: Settings, solver: Solver) -> Estimate:
    """Come close on some of the rows, where a pass over them all is dear."""
    model = state.model
    if model.source.on_device:
        worth, start = isinstance(solver, Newton) and worth_previewing(model), previewed_start
    else:
        worth, start = worth_pooling(model), pooled_start
    return replace(state, z=start(model, state.z)) if worth and settings.start is None else state


def _exact_solver(model: Likelihood, settings: Settings) -> Solver:
    """Newton where the Hessian fits and repays its cost, otherwise Newton-CG."""
    optional = model.ridge is not None and not settings.errors
    sparse = model.source.entries_per_row < model.width / 10
    dear = optional and model.order > (1000 if sparse else 3000)
    return _NEWTON if has_hessian(model) and not dear else _TRUNCATED


def _full_rank(state: Estimate, settings: Settings, solver: Solver) -> tuple[Estimate, Point]:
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


def _automatic(
    state: Estimate, settings: Settings, log: Log, solver: Solver, point: Point | None = None
) -> Estimate:
    if not is_bounded(state.model):
        dear = state.model.source.local and settings.tolerance(state.model) > 1e-9
        if point and point.hessian is not None and dear:
            state, point = coast(state, settings, log, point), None
        return _highest_peak(maximise(state, settings, log, solver, point), settings, solver)
    # Most optima are inside, and plain Newton finds them unless it jams against the edge.
    budget, log.max_iter = log.max_iter, min(log.max_iter, log.nit + 15)
    inside = maximise(state, settings, log, solver, point)
    log.max_iter = budget
    if inside.status != "not_converged" and is_interior(inside):
        return inside
    if log.nit >= budget:
        return replace(inside, status="not_converged", reason="max_iter")
    return follow_barrier(state, settings, log, solver)


def _highest_peak(state: Estimate, settings: Settings, solver: Solver) -> Estimate:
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


def _chosen(
    state: Estimate, settings: Settings, log: Log, solver: Solver, first: Point
) -> Estimate:
    """The user's solver, with the same verdicts as the automatic one."""
    assert settings.solver is not None
    settings = replace(settings, solver=floored(settings.solver))

    def attempt(state: Estimate, known: Point | None = None) -> Estimate:
        z = default_start(state.model, state.free)
        if settings.start is not None:
            given = given_start(state.model, settings.start, state.free)
            z = given if state.model(given).finite else z
        return run_chosen(replace(state, z=z), settings, log, known)

    def judge() -> Estimate:
        return _automatic(state, replace(settings, tol=None), Log(1000), solver)

    # No unconstrained solver reaches an optimum on the edge, so that is ruled out first.
    verdict = judge() if can_touch_edge(state.model) else None
    if verdict and verdict.status == "boundary":
        return verdict
    if verdict and verdict.status == "converged" and verdict.on_edge is not None:
        return run_chosen(verdict, settings, log)  # the way there is blocked without a wall
    reached = attempt(state, first)
    if reached.status == "converged" and _vouched_for(reached, solver):
        return reached
    verdict = verdict or judge()
    if verdict.status == "boundary" or len(verdict.model.source) == 0:
        return verdict
    if verdict.status == "separated":
        log.max_iter += log.nit
        return attempt(verdict)
    jammed = is_bounded(state.model) and reached.reason == "stalled"
    if verdict.status == "converged" and (jammed or reached.status == "converged"):
        # It came to rest on a plateau or against the edge, and resumes from beyond that.
        return run_chosen(verdict, settings, log)
    return replace(reached, status="not_converged")


def _stochastic(state: Estimate, settings: Settings, log: Log, solver: Solver) -> Estimate:
    """The user's stochastic solver. The automatic one judges only if an optimum is in doubt."""
    chosen = settings.solver
    assert isinstance(chosen, Stochastic)

    def attempt(state: Estimate) -> Estimate:
        z = np.zeros(state.model.size)
        if settings.start is not None:
            z = given_start(state.model, settings.start, state.free)
        if (settings.start is None and not chosen.step) or is_bounded(state.model):
            z = better_start(state.model, settings.start, state.free)
        return run_stochastic(replace(state, z=z), settings, log)

    def judge() -> Estimate:
        return _automatic(state, replace(settings, solver=None, tol=None), Log(1000), solver)

    if state.model.ridge is None:
        state = _full_rank(state, settings, solver)[0]
    verdict = judge() if can_touch_edge(state.model) else None
    if verdict and verdict.status == "boundary":
        return verdict
    reached = attempt(state)
    if not can_separate(state.model) or _vouched_for(reached, solver):
        return reached
    verdict = verdict or judge()
    if verdict.status != "separated":
        return reached
    log.max_iter += log.nit
    return attempt(verdict) if len(verdict.model.source) else verdict


def _vouched_for(state: Estimate, solver: Solver) -> bool:
    step = state.step
    if step is None or least_pivot(step, solver) <= SUSPECT:
        return False
    return holds(state, step) and is_interior(state.accepted())


def _firth(state: Estimate, settings: Settings, log: Log) -> Estimate:
    if settings.solver is not None:
        return run_chosen(state, settings, log)
    model, rough = state.model, Settings(tol=1e-3)
    if settings.start is None and state.free.all() and len(model.source) > 20 * model.size:
        # With so many rows the penalty moves the estimate little, if there is one without it.
        if can_sprint(model):
            state = replace(state, z=(sprint(model, state.z, rough, Log(50)) or state).z)
        elif worth_sampling(model):
            state = replace(state, z=from_sample(state, rough, Log(50)).z)
    objective = state.restrict(Firth(state.model, state.free))
    tolerance = settings.tol or 1e-3 * settings.tolerance(state.model)
    run = with_rough_curvature(objective, state.z[state.free], tolerance, log)
    state = state.after(run)
    if not run.converged and not (run.status == "stalled" and within(1e-9)(run.point, run.step)):
        return state
    return replace(state, status="converged", step=replace(run.step, factor=None))
