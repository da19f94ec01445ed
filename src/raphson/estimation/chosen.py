"""Fitting with a solver that the user chose."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
from scipy import sparse

from raphson.arrays import Array
from raphson.estimation.start import default_start
from raphson.estimation.state import Estimate, Settings
from raphson.families.maths import typed
from raphson.linalg import Cholesky
from raphson.objectives.firth import Firth
from raphson.optimize.directions import Step
from raphson.optimize.loop import Run, descend, within
from raphson.optimize.objective import Need, Objective, Point, Subspace
from raphson.optimize.result import Log
from raphson.optimize.search import Fixed
from raphson.optimize.solvers import BFGS, LBFGS, Newton, NewtonCG, Solver

_MOST_BLENDED = 1000  # coefficients, past which axes are only scaled


def _coordinates(
    state: Estimate, objective: Objective, solver: Solver, known: Point | None
) -> tuple[Subspace, Array]:
    """Axes of unit curvature at the default start, and the estimate along them.

    For quasi-Newton methods they are orthogonal too, which gives them a first Hessian. The
    others get such axes only where scaling leaves columns so nearly collinear, as a year and
    its square are, that they would never finish.
    """
    model, x = state.restrict(state.model), state.z[state.free]
    neutral = default_start(state.model, state.free)[state.free]
    if known is None or known.need != "expected" or not np.array_equal(known.x, neutral):
        known = model(neutral, "expected" if len(x) <= _MOST_BLENDED else "operator")
    factor = known.factor if len(x) <= _MOST_BLENDED else None
    if factor and (factor.pivot < 1e-3 or isinstance(solver, BFGS | LBFGS)):
        return Subspace(objective, 0 * x, factor.inverse_root()), factor.lower.T @ x
    diagonal = np.abs(known.operator.diagonal if known.operator else np.diag(typed(known.hessian)))
    unit = np.sqrt(np.where(diagonal > 0, diagonal, 1))
    axes = np.diag(1 / unit) if len(x) <= 100 else sparse.diags_array(1 / unit)
    return Subspace(objective, 0 * x, axes), x * unit


def _preconditioned(model: Objective, like: Cholesky, x: Array, need: Need = None) -> Point:
    point = model(x, need)
    return point.recast(
        x, point.gradient, None, point.operator and replace(point.operator, like=like)
    )


def run_chosen(
    state: Estimate, settings: Settings, log: Log, known: Point | None = None
) -> Estimate:
    """Run the solver until Newton's decrement agrees that it has arrived.

    A first-order method's own estimate of its distance can be far too hopeful. ``known`` is
    an evaluation of the likelihood that has been made already.
    """
    solver, x, tolerance = settings.solver, state.z[state.free], settings.tol or 1e-10
    assert solver is not None
    model = state.restrict(Firth(state.model, state.free) if settings.firth else state.model)
    need, judge = solver.direction().need, Newton() if state.model.has_hessian else NewtonCG()
    objective: Objective = model
    start: Array | Point = x
    if need == "operator" and known and known.factor and known.factor.pivot >= 1e-3:
        objective = partial(_preconditioned, model, known.factor)
    elif need in (None, "operator"):  # the others take the same steps in any coordinates
        objective, start = _coordinates(state, model, solver, known)
    elif known and not settings.firth and (known.need == need or state.model.family.canonical):
        start = known if np.array_equal(known.x, x) else x
    hope = tolerance

    @lru_cache(1)  # the point that ends the run has just been judged
    def judged(point: Point) -> Run:
        exact = objective is model and (point.need == "observed" or state.model.family.canonical)
        at = objective.embed(point.x) if isinstance(objective, Subspace) else point.x
        return descend(model, point if exact else at, judge, Log(0), within(tolerance))

    def done(point: Point, step: Step) -> bool:
        nonlocal hope
        if step.decrement == math.inf:  # the solver has no curvature yet, but the axes have
            step = replace(step, decrement=float(point.gradient @ point.gradient))
        if not within(hope)(point, step):
            return False
        if not (check := judged(point)).converged:
            shortfall = max(tolerance * point.scale / check.step.decrement, 1e-3)
            hope = step.decrement / point.scale * shortfall
        return check.converged

    began = len(log.rows)
    run = descend(objective, start, solver, log, done)
    state = state.after(there := judged(run.point))
    if not there.converged:
        if isinstance(solver.rule, Fixed) and run.point.value > log.rows[began].fun:
            return replace(state, reason="diverged")
        return replace(state, reason="stalled" if run.converged else run.status)
    return replace(state, status="separated" if state.separation else "converged")
