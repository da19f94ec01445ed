"""Links whose domain has an edge, on which the optimum may lie."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from raphson.arrays import Array
from raphson.estimation.newton import maximise
from raphson.estimation.state import Estimate, Settings
from raphson.objectives.likelihood import Likelihood
from raphson.optimize.loop import descend, within
from raphson.optimize.result import Log
from raphson.optimize.solvers import Solver

_WALLS = 10.0 ** -np.arange(1, 12, 2)


def is_bounded(model: Likelihood) -> bool:
    return bool(np.isfinite(model.family.domain).any())


def _room(model: Likelihood, z: Array) -> Array:
    """Each row's distance from the nearer edge of the domain."""
    low, high = model.family.domain
    eta = model.source.collect(lambda rows: model.eta(rows, z))
    return np.asarray(np.minimum(eta - low, high - eta))


def is_interior(state: Estimate) -> bool:
    """Whether an accepted estimate is clear of the edge, and not just creeping up to it.

    The information grows without bound near an edge, so a small decrement proves nothing.
    """
    model = state.model
    if not is_bounded(model) or state.step is None:
        return True
    if model.family.name != "binomial" and model.tally.y.min() > 0:
        return True  # no response draws its mean towards the edge
    room, before = _room(model, state.z), _room(model, state.z - state.embed(state.step.vector))
    return bool((room > 0.9 * before).all() and room.min() > 1e-10 * room.max())


def _walled(state: Estimate, height: float) -> Estimate:
    whole, model = replace(state.whole, barrier=height), replace(state.model, barrier=height)
    return replace(state, whole=whole, model=model)


def follow_barrier(state: Estimate, settings: Settings, log: Log, solver: Solver) -> Estimate:
    """Maximise behind an ever lower logarithmic wall.

    Rows that stay put as the wall falls are inside. Rows that follow it are on the edge.
    Separation does not depend on the wall, so it is settled behind the first and best
    conditioned one.
    """
    unit = state.model(state.z).scale
    state = maximise(_walled(state, _WALLS[0] * unit), replace(settings, tol=1e-4), log, solver)
    if state.status == "not_converged" or len(state.model.source) == 0:
        return _walled(state, 0.0)
    rooms = [_room(state.model, state.z)]
    for wall in _WALLS[1:]:
        objective = state.restrict(_walled(state, wall * unit).model)
        run = descend(objective, state.z[state.free], solver, log, within(1e-2 * wall))
        if run.status == "stalled" and len(rooms) > 2:
            break  # rows on the edge are as near to it as rounding lets them come
        state = state.after(run)
        if not run.converged:
            return _walled(state, 0.0)
        rooms.append(_room(state.model, state.z))
        if wall < 1e-6 and (rooms[-1] > 0.9 * rooms[-2]).all():
            break
    state, on_edge = _walled(state, 0.0), rooms[-1] < 0.5 * rooms[-2]
    if not on_edge.any():
        return maximise(state, settings, log, solver)
    value = state.model(state.z).value
    return replace(state, status="boundary", value=value, step=None, on_edge=on_edge)
