"""Which stages a model goes through."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from raphson.arrays import Array
from raphson.estimation import least_squares
from raphson.estimation.automatic import NEWTON, exact_solver, full_rank, highest_peak, to_verdict
from raphson.estimation.boundary import is_bounded, is_interior
from raphson.estimation.chosen import run_chosen
from raphson.estimation.firth import with_rough_curvature
from raphson.estimation.lasso import Lasso
from raphson.estimation.pooled import pooled_start, worth_pooling
from raphson.estimation.preview import previewed_start, worth_previewing
from raphson.estimation.sampled import from_sample, worth_sampling
from raphson.estimation.sprint import can_sprint, sprint
from raphson.estimation.start import better_start, default_start
from raphson.estimation.state import Estimate, NotFinite, Settings
from raphson.estimation.theta import lacks_theta, with_theta
from raphson.estimation.vouching import with_chosen, with_stochastic
from raphson.inference.existence import can_separate
from raphson.inference.rank import SUSPECT
from raphson.objectives.firth import Firth
from raphson.objectives.likelihood import Likelihood
from raphson.optimize.loop import descend, within
from raphson.optimize.result import Log
from raphson.optimize.solvers import Newton, Solver
from raphson.optimize.stochastic import Stochastic

_PLAIN_NEWTON = Newton()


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
        return highest_peak(found, settings, NEWTON) if automatic else found
    state, solver = Estimate.at(model, z), exact_solver(model, settings)
    sampling = automatic and not linear and model.order == model.size
    if sampling and isinstance(solver, Newton) and worth_sampling(model):
        sampled = from_sample(state, settings, log)
        if sampled.status == "converged" and is_interior(sampled):
            return sampled
        state = state if is_bounded(model) else sampled
    if isinstance(settings.solver, Stochastic):
        return with_stochastic(state, settings, log, solver)
    if sampling and not (model.source.local or is_bounded(model)):
        state = _head_start(state, settings, solver)
    try:
        state, point = full_rank(state, settings, solver)
    except NotFinite:
        if model.source.local or np.array_equal(z := default_start(model, state.free), state.z):
            raise
        state, point = full_rank(replace(state, z=z), settings, solver)
    if settings.firth:
        return _firth(state, settings, log)
    if settings.solver is not None:
        return with_chosen(state, settings, log, solver, point)
    if linear and isinstance(solver, Newton):
        run = descend(state.restrict(state.model), point, solver, log, lambda *_: True)
        if run.step.factor is not None and run.step.factor.pivot > SUSPECT:
            null = point.value if settings.starts_at_null(model) else None
            return least_squares.solve(state, run, log, null)
    return to_verdict(state, settings, log, solver, point)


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
