"""Newton's method on a small design, for as long as nothing needs care.

A pass over a few hundred rows costs less than the layers that ``descend`` reaches it through.
This works on the arrays themselves, and gives up at the first sign of a hard problem.
"""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np
from scipy.linalg import lapack

from raphson.arrays import Array
from raphson.design.block import Expanded
from raphson.estimation.boundary import is_interior
from raphson.estimation.state import Estimate, Settings
from raphson.inference.existence import proves_existence
from raphson.inference.null import NullSpace
from raphson.inference.rank import plainly_independent
from raphson.linalg import Cholesky
from raphson.objectives.likelihood import Likelihood
from raphson.optimize.directions import Step
from raphson.optimize.result import Log

_MOST_CELLS = 2**18
_MOST_PASSES = 14
_TOLERANCE = 1e-10  # the last step would then move the errors by about a millionth


@lru_cache(16)
def _lower_triangle(size: int) -> Array:
    return np.asfortranarray(np.tri(size))


def can_sprint(model: Likelihood) -> bool:
    block = model.source.layout.block
    plain = model.source.local and isinstance(block, Expanded) and not model.family.shape
    return plain and model.basis.mix is None and 0 < block.dense.size <= _MOST_CELLS


def sprint(model: Likelihood, z: Array, settings: Settings, log: Log) -> Estimate | None:
    """The proven optimum or, with ``log`` as it was, None."""
    before = log.nit, log.nfev, len(log.rows)
    from_null = settings.starts_at_null(model)
    stretch = from_null and settings.solver is None and model.family.link == "logit"
    if reached := _newton(model, z, settings.tol or _TOLERANCE, stretch, log):
        z, value, step = reached
        sound = plainly_independent(model, step.factor, settings.precision)
        if sound and proves_existence(model, z, step.vector, model.information("observed")):
            every, none = np.ones(len(z), bool), NullSpace.empty(len(z))
            z, value = z + step.vector, value - step.decrement / 2
            null = log.rows[before[2]].fun if from_null else None
            state = Estimate(
                model, model, z, every, none, None, "converged", value, step, null=null
            )
            if is_interior(state):
                return state
    log.nit, log.nfev, log.rows[before[2] :] = *before[:2], []
    return None


def _newton(
    model: Likelihood, z: Array, tolerance: float, stretch: bool, log: Log
) -> tuple[Array, float, Step] | None:
    """With ``stretch``, the first step goes on to the linear discriminant, which saves another."""
    rows, need = model.source.rows, model.information("observed")
    X, ridge = rows.block.dense, model.ridge.strength if model.ridge else None
    least, last, length, move = math.inf, math.inf, 0.0, z
    for count in range(_MOST_PASSES):
        loss, slope, curvature = model.terms(rows, z, need)
        assert curvature is not None
        value, log.nfev = rows.total(loss) + model.constant, log.nfev + 1
        value += 0 if ridge is None else float(z.dot(ridge * z)) / 2
        if not value <= least + 1e-12 * abs(least):
            length /= 2
            z = z + length * move
            continue
        gradient, hessian = rows.weigh(slope).dot(X), (X.T * rows.weigh(curvature)).dot(X)
        if ridge is not None:
            gradient, hessian = gradient + ridge * z, hessian + np.diag(ridge)
        lower, move, failed = lapack.dposv(hessian, gradient, 1)
        decrement = float(gradient.dot(move))
        # Newton's method is slow only on its way to infinity, or to the edge of the domain.
        if failed or not decrement < (0.3 * last if count > 6 else math.inf):
            return None
        log.record("newton", value, decrement / 2, math.sqrt(gradient.dot(gradient)), length)
        # One wild cell can make much of a small step, and the errors would then lag behind it.
        left = decrement / model.scale(value)
        if left <= tolerance and (left <= 1e-3 * tolerance or model.drift(z, move) < 3e-5):
            factor = Cholesky(lower * _lower_triangle(len(z)), np.sqrt(hessian.diagonal()))
            return z, value, Step(-move, decrement, 1.0, factor, need)
        if log.nit >= log.max_iter:
            return None
        length = 1 / max(1 - decrement / model.tally.weight, 0.4) if stretch and not count else 1.0
        z, least, last, log.nit = z - length * move, value, decrement, log.nit + 1
    return None
