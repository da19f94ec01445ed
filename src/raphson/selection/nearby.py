"""Fitting a model from the optimum of a similar one, with no copy of the columns."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from raphson.arrays import Array
from raphson.estimation import Estimate
from raphson.estimation.newton import holds, least_pivot
from raphson.inference.rank import SUSPECT
from raphson.linalg import Cholesky, cholesky
from raphson.objectives.elastic import CANCELLED
from raphson.objectives.likelihood import Likelihood
from raphson.optimize.directions import newton_step
from raphson.optimize.loop import descend, within
from raphson.optimize.result import Log
from raphson.optimize.solvers import LBFGS, Newton

_DECREMENT = 1e-9
_DRIFT = 2.0  # in the linear predictor; it changes a logistic row's information by e² at most


class Expansion:
    """The likelihood to second order about ``z``, in all the largest model's coefficients."""

    def __init__(self, model: Likelihood, z: Array) -> None:
        self._model, self._point = model, model(z, "expected")
        assert self._point.hessian is not None
        self._hessian = self._point.hessian
        self._target = self._hessian @ z - self._point.gradient
        self._lengths = np.sqrt(self._hessian.diagonal())
        self._exact = model.linear

    def minimum(self, free: Array) -> tuple[float, Array] | None:
        """Half the least deviance over the ``free`` coefficients, and where it is.

        None means that the optimum may not exist or not be unique, or that it was not reached.
        """
        factor = cholesky(self._hessian[free][:, free])
        if factor is None or factor.pivot <= SUSPECT or not free.any():
            return None
        z = np.zeros(len(free))
        z[free] = factor.solve(self._target[free])
        if self._exact:
            point, move = self._point, z - self._point.x
            value = point.value + float(move @ (point.gradient + self._hessian @ move / 2))
            if value > CANCELLED * (np.abs(move) @ self._lengths) ** 2:
                return value, z
        state = self._descended(replace(Estimate.at(self._model, z), free=free), factor)
        return None if state is None else (state.value, state.z)

    def _descended(self, state: Estimate, factor: Cholesky) -> Estimate | None:
        model, done = self._model, within(_DECREMENT)
        objective = state.restrict(model)
        point = objective(state.z[state.free], None)
        if not point.finite:
            return None
        if self._exact:
            step = newton_step(point, factor)
            return replace(state, value=point.value, step=step).accepted()
        run = descend(objective, point, LBFGS(preconditioner=factor.solve), Log(12), done)
        state, centre = state.after(run), self._point.x
        # The decrement came from the old Hessian, which holds only while no row has moved far.
        reach = _DRIFT if model.family.function.exponent is None else 0.5
        if run.converged and model.drift(centre, state.z - centre) < reach:
            return state.accepted()
        run = descend(objective, run.point.x, Newton(), Log(8), done)
        state = state.after(run)
        proven = run.converged and least_pivot(run.step, Newton()) > SUSPECT
        return state.accepted() if proven and holds(state, run.step) else None
