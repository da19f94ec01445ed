"""Links whose domain has an edge, on which the optimum may lie."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from raphson.arrays import Array
from raphson.estimation.newton import maximise
from raphson.estimation.state import Estimate, Settings
from raphson.objectives.likelihood import Likelihood
from raphson.optimize.loop import Run, descend
from raphson.optimize.objective import Objective, Point
from raphson.optimize.result import Log
from raphson.optimize.solvers import Solver
from raphson.sources import Rows
from raphson.sources.base import portable

_LOWEST = 1e-11  # the last wall, in units of the dispersion


def is_bounded(model: Likelihood) -> bool:
    return bool(model.family.edges)


def can_touch_edge(model: Likelihood) -> bool:
    """Whether some response draws its mean towards an edge of the link's domain."""
    return is_bounded(model) and (model.family.name == "binomial" or model.tally.y.min() <= 0)


class Clearance(NamedTuple):
    """The rows' least and greatest distance from the edge of the domain.

    Since some earlier coefficients, ``held`` says that every row has kept its distance, and
    ``following`` counts the observations that have lost more than half of it.
    """

    least: float
    most: float
    held: bool
    following: int


def clearance(model: Likelihood, z: Array, before: Array | None = None) -> Clearance:
    low, high = model.family.domain

    def work(rows: Rows) -> tuple[float, float, bool, float]:
        etas = (model.eta(rows, x) for x in (z, before) if x is not None)
        rooms = [np.minimum(eta - low, high - eta) for eta in etas]
        now, then = rooms[0], rooms[-1]
        ends = now.min(initial=np.inf), now.max(initial=-np.inf)
        return *ends, bool((now > 0.9 * then).all()), rows.count(now < 0.5 * then)

    least, most, held, following = np.array(list(model.source.each(portable(work)))).T
    return Clearance(least.min(), most.max(), bool(held.all()), round(following.sum()))


def weight_range(model: Likelihood) -> tuple[float, float]:
    def work(rows: Rows) -> tuple[float, float]:
        return (1.0, 1.0) if rows.weights is None else (rows.weights.min(), rows.weights.max())

    least, most = np.array(list(model.source.responses(portable(work)))).T
    return least.min(), most.max()


def is_interior(state: Estimate) -> bool:
    """Whether an accepted estimate is clear of the edge, and not just creeping up to it.

    The information grows without bound near an edge, so a small decrement proves nothing.
    """
    model = state.model
    if state.step is None or not can_touch_edge(model):
        return True
    clear = clearance(model, state.z, state.z - state.embed(state.step.vector))
    return clear.held and bool(clear.least > 1e-10 * clear.most)


def _walled(state: Estimate, height: float) -> Estimate:
    whole, model = replace(state.whole, barrier=height), replace(state.model, barrier=height)
    return replace(state, whole=whole, model=model)


def wall_heights(model: Likelihood, start: Point) -> Array:
    """From a tenth of a row's loss down to next to nothing, a hundredfold at a time.

    Like the loss, a wall is multiplied by its row's weight.
    """
    n = len(model.source)
    top = 0.1 * max(start.scale, start.value / n)
    count = round(math.log(top / (_LOWEST * start.scale), 100)) + 1
    return np.asarray(top * n / model.tally.weight / 100.0 ** np.arange(count))


def behind_walls(
    model: Likelihood,
    restrict: Callable[[Objective], Objective],
    x: Array,
    solver: Solver,
    log: Log,
    runaways: int = 0,
) -> Iterator[Run]:
    """The minimum behind each wall in turn, for as long as rounding allows. The last may fail.

    A wall pushes separated rows on for ever, so each of the ``runaways`` adds its height to
    the decrement.
    """
    (least, most), mean = weight_range(model), model.tally.weight / len(model.source)
    # The lightest row's wall has to be felt, as far as rounding lets it be.
    slack = 1e-2 * max(least, 1e-6 * mean) + 2 * runaways * most

    def run_behind(height: float, x: Array, patience: float) -> Run:
        return descend(
            restrict(replace(model, barrier=height)),
            x,
            solver,
            log,
            done=lambda _, step: 0 <= step.decrement <= height * slack,
            stop=lambda rows: len(rows) > patience,
        )

    return down_the_walls(wall_heights(model, restrict(model)(x)), x, run_behind)


def down_the_walls(
    heights: Array, x: Array, run_behind: Callable[[float, Array, float], Run]
) -> Iterator[Run]:
    """Each run starts where the last ended, and is told after how many iterations to stop."""
    for count, height in enumerate(heights):
        run = run_behind(height, x, 40 if count > 2 else math.inf)
        if count > 2 and run.status in ("stalled", "stopped"):
            return  # rows on the edge are as near to it as they can come
        yield run
        if not run.converged:
            return
        x = run.point.x


def without_wall(model: Likelihood, before: Array, last: Array) -> tuple[float, Array]:
    """The best point on the way that the minimum takes as its wall falls to nothing.

    Rounding may end the walls while they still hold heavy rows off the edge at some cost.
    Each was a hundredth of the one before, and the minimum moves in proportion.
    """
    points = [last + (last - before) / 99 * (1 - short) for short in (1, 0.1, 1e-3, 1e-6)]
    values = np.nan_to_num([model(z).value for z in points], nan=np.inf, posinf=np.inf)
    return float(values.min()), points[values.argmin()]


def follow_barrier(state: Estimate, settings: Settings, log: Log, solver: Solver) -> Estimate:
    """Maximise behind an ever lower logarithmic wall.

    Rows that stay put as the wall falls are inside. Rows that follow it are on the edge.
    Separation does not depend on the wall, so it is settled behind the first and best
    conditioned one.
    """
    top = wall_heights(state.model, state.model(state.z))[0]
    first = maximise(_walled(state, top), replace(settings, tol=1e-4), log, solver)
    state = _walled(first, 0.0)
    if state.status == "not_converged" or len(state.model.source) == 0:
        return state
    runs = behind_walls(state.model, state.restrict, state.z[state.free], solver, log)
    for count, run in enumerate(runs):
        before, state = state.z, state.after(run)
        if not run.converged:
            return state
        clear = clearance(state.model, state.z, before)
        if count > 2 and clear.held:
            break
    if not (on_edge := clear.following):
        return maximise(replace(state, on_edge=on_edge), settings, log, solver)
    value, z = without_wall(state.model, before, state.z)
    return replace(state, z=z, status="boundary", value=value, step=None, on_edge=on_edge)
