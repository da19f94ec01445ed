"""Giving a solver that the user chose the same verdicts as the automatic one."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from raphson.estimation.automatic import full_rank, to_verdict
from raphson.estimation.boundary import can_touch_edge, is_bounded, is_interior
from raphson.estimation.chosen import run_chosen
from raphson.estimation.floor import floored
from raphson.estimation.newton import holds, least_pivot
from raphson.estimation.start import better_start, default_start, given_start
from raphson.estimation.state import Estimate, Settings
from raphson.estimation.stochastic import run_stochastic
from raphson.inference.existence import can_separate
from raphson.inference.rank import SUSPECT
from raphson.optimize.objective import Point
from raphson.optimize.result import Log
from raphson.optimize.solvers import Solver
from raphson.optimize.stochastic import Stochastic


def with_chosen(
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
        return to_verdict(state, replace(settings, tol=None), Log(1000), solver)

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


def with_stochastic(state: Estimate, settings: Settings, log: Log, solver: Solver) -> Estimate:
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
        return to_verdict(state, replace(settings, solver=None, tol=None), Log(1000), solver)

    if state.model.ridge is None:
        state = full_rank(state, settings, solver)[0]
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
