"""Fitting with a solver that the user chose."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import sparse

from raphson.estimation.start import default_start
from raphson.estimation.state import Estimate, Settings
from raphson.inference.rank import LARGEST_HESSIAN
from raphson.objectives.firth import Firth
from raphson.optimize.directions import Step
from raphson.optimize.loop import descend, within
from raphson.optimize.objective import Point, Subspace
from raphson.optimize.result import Log
from raphson.optimize.search import Fixed
from raphson.optimize.solvers import Newton, NewtonCG


def run_chosen(state: Estimate, settings: Settings, log: Log) -> Estimate:
    """Run the solver in centred and scaled coordinates, until Newton's decrement agrees.

    A first-order method's own estimate of its distance can be far too hopeful.
    """
    assert settings.solver is not None
    model, x = state.restrict(state.model), state.z[state.free]
    operator = model(default_start(state.model, state.free)[state.free], "operator").operator
    assert operator is not None
    unit = np.sqrt(np.where(np.abs(operator.diagonal) > 0, np.abs(operator.diagonal), 1))
    if settings.firth:
        model = state.restrict(Firth(state.model, state.free))
    scaled = Subspace(model, 0 * x, sparse.diags_array(1 / unit))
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
    run = descend(scaled, x * unit, settings.solver, log, done)
    there = descend(model, run.point.x / unit, judge, Log(0), within(tolerance))
    state = state.after(there)
    if not there.converged:
        if isinstance(settings.solver.rule, Fixed) and run.point.value > log.rows[began].fun:
            return replace(state, reason="diverged")
        return replace(state, reason="stalled" if run.converged else run.status)
    return replace(state, status="separated" if state.separation else "converged")
