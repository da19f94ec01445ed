"""A start for rows whose every pass is dear: each block fits some of its own, and they pool."""

from __future__ import annotations

from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.linalg import damped_cholesky
from raphson.objectives.likelihood import Likelihood
from raphson.optimize.loop import Run, descend, within
from raphson.optimize.objective import Point
from raphson.optimize.result import Log
from raphson.optimize.solvers import Newton
from raphson.sources import Rows

_ROWS_PER_COEFFICIENT = 100
_BLOCK = 200  # makes blocks so long that the fit to some of their rows costs less than a pass
_TRUSTED = 3  # the largest change in a linear predictor over which a quadratic is believed


def worth_pooling(model: Likelihood) -> bool:
    return model.ridge is None and 0 < model.size <= 200 and len(model.source) > 400 * model.size


def _rough(model: Likelihood, z: Array) -> Run:
    return descend(model, z, Newton(), Log(8), within(0.05 * model.size))


def _near_optimum(model: Likelihood, rows: Rows, z: Array) -> Point | None:
    """A block's derivatives near its own estimate, which some of its rows usually find."""
    whole, stride = model.on(rows), len(rows) // (_ROWS_PER_COEFFICIENT * model.size)
    if stride > 1 and (run := _rough(model.on(rows[np.arange(0, len(rows), stride)]), z)).converged:
        point = whole(run.point.x + run.step.vector, "expected")
        if point.finite and point.hessian is not None:
            step = damped_cholesky(point.hessian).solve(point.gradient)
            # A rare level may have had no event among those rows, which leaves it far out.
            if np.abs(rows.block.times(step.reshape(model.shape))).max() < _TRUSTED:
                return point
    run = _rough(whole, z)
    return run.point if run.converged else None


def pooled_start(model: Likelihood, z: Array) -> Array:
    """The least point of a sum of quadratics, one from near each block's own estimate."""

    def work(rows: Rows) -> list[Any]:
        point = _near_optimum(model, rows, z)
        if point is None or point.hessian is None:
            return [np.zeros((model.size, model.size)), np.zeros(model.size)]
        return [point.hessian, point.hessian @ (point.x - z) - point.gradient]

    information, pull = model.source.sum(work, _BLOCK * model.size**2)
    return z + damped_cholesky(information).solve(pull) if information.any() else z
