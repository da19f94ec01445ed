"""Links whose domain has an edge, on which the optimum may lie."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from raphson.arrays import Array
from raphson.estimation.newton import maximise
from raphson.estimation.state import Estimate, Settings
from raphson.optimize.result import Log
from raphson.optimize.solvers import Solver

_WALLS = 10.0 ** -np.arange(1, 12, 2)


def room(state: Estimate) -> Array:
    """Each row's distance from the nearer edge of the domain."""
    model, (low, high) = state.model, state.model.family.domain
    eta = model.source.collect(lambda rows: model.eta(rows, state.z))
    return np.asarray(np.minimum(eta - low, high - eta))


def follow_barrier(state: Estimate, settings: Settings, log: Log, solver: Solver) -> Estimate:
    """Maximise behind an ever lower logarithmic wall.

    Rows that stay put as the wall falls are inside. Rows that follow it are on the edge.
    """
    unit, rooms = state.model(state.z).scale, []
    for wall in _WALLS:
        walled = replace(state.whole, barrier=wall * unit)
        state = replace(state, whole=walled, model=replace(state.model, barrier=wall * unit))
        state = maximise(state, replace(settings, tol=max(1e-2 * wall, 1e-13)), log, solver)
        if state.status == "not_converged":
            break
        rooms.append(room(state))
        if len(rooms) > 2 and (rooms[-1] > 0.9 * rooms[-2]).all() and wall < 1e-6:
            break
    whole, model = replace(state.whole, barrier=0.0), replace(state.model, barrier=0.0)
    state = replace(state, whole=whole, model=model)
    if state.status == "not_converged":
        return state
    if len(rooms[-1]) == len(rooms[-2]) and (on_edge := rooms[-1] < 0.5 * rooms[-2]).any():
        value, count = model(state.z).value, str(on_edge.sum())
        return replace(state, status="boundary", value=value, step=None, reason=count)
    return maximise(state, settings, log, solver)
