"""Estimates under the lasso and the elastic net."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from raphson.arrays import Array
from raphson.estimation.abreast import Abreast, goes_abreast
from raphson.estimation.boundary import (
    clearance,
    down_the_walls,
    is_bounded,
    wall_heights,
    weight_range,
)
from raphson.estimation.start import default_start, given_start
from raphson.estimation.state import Estimate, NotFinite, Settings, Status
from raphson.estimation.working_sets import WorkingSets
from raphson.objectives.elastic import AllClasses, ElasticNet
from raphson.objectives.likelihood import Likelihood
from raphson.optimize.directions import Step
from raphson.optimize.loop import Run
from raphson.optimize.objective import Point
from raphson.optimize.result import Log


def _within(patience: float, sets: WorkingSets, l1: Array, l2: Array, goal: float, log: Log) -> Run:
    """A solution that is ``"stopped"`` if it needs more iterations than ``patience``."""
    budget = log.max_iter
    log.max_iter = int(min(budget, log.nit + patience))
    run = sets.solve(l1, l2, goal, log)
    log.max_iter = budget
    return replace(run, status="stopped") if run.status == "max_iter" and log.nit < budget else run


class Lasso:
    """Estimates of one model under a series of penalties. Neighbouring ones come cheaply."""

    def __init__(self, model: Likelihood, settings: Settings, count: int = 1) -> None:
        """``count`` is how many estimates will be wanted."""
        self._count = count
        self._model, self._settings = model.penalised(0, 0, np.empty(0)), settings
        self._whole = AllClasses(self._model)
        self._sets: WorkingSets | None = None

    def _start(self, l1: Array, l2: Array) -> WorkingSets:
        model, every = self._model, np.ones(self._model.size, bool)
        sets = WorkingSets(model, self._whole.lifted(default_start(model, every)), self._count)
        if not sets.point.finite:
            raise NotFinite
        if self._settings.start is not None:
            given = self._whole(self._whole.lifted(given_start(model, self._settings.start, every)))
            net = ElasticNet(self._whole, *np.tile([l1, l2], self._whole.classes))
            if given.finite and net.priced(given).value < net.priced(sets.point).value:
                sets.point = given
        return sets

    def estimate(self, penalised: Likelihood, log: Log) -> Estimate:
        """``penalised`` is the same model with the penalties wanted."""
        model, l1 = self._model, penalised.lasso
        assert l1 is not None
        l2 = penalised.ridge.strength if penalised.ridge else 0 * l1
        sets = self._sets = self._sets or self._start(l1, l2)
        goal, edge = self._settings.tolerance(model), is_bounded(model)
        if self._count == 1 and goes_abreast(model):
            (z,), (value,), (solved,) = Abreast(model).solve(
                sets.point, l1[None], l2[None], goal, log
            )
            if solved:
                point = ElasticNet(self._whole, l1, l2).priced(Point(z, value, 0 * z))
                return self._state(Run(point, Step(0 * z, 0.0), "converged"), l1, l2)
            if (reached := self._whole(z)).finite:
                sets.point = reached
        run = _within(40 if edge else math.inf, sets, l1, l2, goal, log)
        state = self._state(run, l1, l2)
        if edge and log.nit < log.max_iter:
            clear = clearance(model, state.z)
            if not (run.converged and clear.least > 1e-7 * clear.most):
                self._sets = None
                return self._behind_walls(l1, l2, log)
        return state

    def _state(self, run: Run, l1: Array, l2: Array) -> Estimate:
        x = run.point.x + run.converged * run.step.vector
        by_class = x.reshape(self._whole.classes, -1)
        counts = np.count_nonzero((by_class != 0) | (l1 == 0), axis=0)
        return replace(
            Estimate.at(self._model, self._whole.differences(x)),
            status="converged" if run.converged else "not_converged",
            reason=run.status,
            value=run.point.value - (run.step.decrement / 2 if run.converged else 0),
            penalty=float((np.abs(by_class) @ l1 + by_class**2 @ l2 / 2).sum()),
            nonzero=int(np.minimum(counts, math.prod(self._model.family.shape)).sum()),
        )

    def _behind_walls(self, l1: Array, l2: Array, log: Log) -> Estimate:
        """Rows that follow a falling wall are on the edge."""
        model, start = self._model, self._start(l1, l2).point
        lightest = weight_range(model)[0]

        def run_behind(height: float, x: Array, patience: float) -> Run:
            walled = WorkingSets(replace(model, barrier=height), x)
            goal = 1e-2 * height * lightest / walled.point.scale
            return _within(1.5 * patience, walled, l1, l2, goal, log)

        runs = list(down_the_walls(wall_heights(model, start), start.x, run_behind))
        state = self._state(runs[-1], l1, l2)
        if not runs[-1].converged:
            return state
        x = state.z
        on_edge = clearance(model, x, self._state(runs[-2], l1, l2).z).following
        status: Status = "boundary" if on_edge else "converged"
        return replace(state, status=status, value=model(x).value + state.penalty, on_edge=on_edge)
