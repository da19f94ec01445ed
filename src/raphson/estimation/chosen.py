"""Fitting with a solver that the user chose."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from raphson.arrays import Array
from raphson.estimation.start import default_start
from raphson.estimation.state import Estimate, Settings
from raphson.inference.rank import LARGEST_HESSIAN
from raphson.linalg import cholesky
from raphson.objectives.firth import Firth
from raphson.optimize.directions import Step
from raphson.optimize.loop import descend, within
from raphson.optimize.objective import Objective, Point, Subspace
from raphson.optimize.result import Log
from raphson.optimize.search import Fixed
from raphson.optimize.solvers import Newton, NewtonCG


def _coordinates(state: Estimate, model: Objective, x: Array) -> tuple[Any, Array]:
    """Axes of unit curvature at the default start, and x along them.

    Where scaling leaves columns nearly collinear, such as a year and its square, no gradient
    method would finish, so the axes are made orthogonal too.
    """
    neutral = default_start(state.model, state.free)[state.free]
    hessian = model(neutral, "expected").hessian if len(x) <= 1000 else None
    if hessian is not None and (factor := cholesky(hessian)) and factor.pivot < 1e-3:
        return factor.inverse_root(), factor.lower.T @ x
    operator = model(neutral, "operator").operator
    assert operator is not None
    unit = np.sqrt(np.where(np.abs(operator.diagonal) > 0, np.abs(operator.diagonal), 1))
    return sparse.diags_array(1 / unit), x * unit


def run_chosen(state: Estimate, settings: Settings, log: Log) -> Estimate:
    """Run the solver in centred and scaled coordinates, until Newton's decrement agrees.

    A first-order method's own estimate of its distance can be far too hopeful.
    """
    assert settings.solver is not None
    model, x = state.restrict(state.model), state.z[state.free]
    axes, u = _coordinates(state, model, x)
    if settings.firth:
        model = state.restrict(Firth(state.model, state.free))
    scaled = Subspace(model, 0 * x, axes)
    judge = Newton() if state.model.size <= LARGEST_HESSIAN else NewtonCG()
    tolerance = settings.tol or 1e-10
    hope = [tolerance]

    def done(point: Point, step: Step) -> bool:
        if not within(hope[0])(point, step):
            return False
        check = descend(scaled, point.x, judge, Log(0), within(tolerance))
        if not check.converged:
            hope[0] = (
                step.decrement
                / point.scale
                * max(tolerance * point.scale / check.step.decrement, 1e-3)
            )
        return check.converged

    began = len(log.rows)
    run = descend(scaled, u, settings.solver, log, done)
    there = descend(model, scaled.embed(run.point.x), judge, Log(0), within(tolerance))
    state = state.after(there)
    if not there.converged:
        if isinstance(settings.solver.rule, Fixed) and run.point.value > log.rows[began].fun:
            return replace(state, reason="diverged")
        return replace(state, reason="stalled" if run.converged else run.status)
    return replace(state, status="separated" if state.separation else "converged")
