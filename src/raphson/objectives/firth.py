"""Firth's penalised likelihood."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from raphson.arrays import Array
from raphson.linalg import cholesky, submatrix
from raphson.objectives.likelihood import Likelihood
from raphson.optimize.objective import Need, Point
from raphson.sources import Rows


@dataclass(frozen=True, eq=False)
class Firth:
    """Half the deviance, less half the log-determinant of the information on ``free``.

    Its curvature is given as that information, which leaves out the penalty's own.
    """

    model: Likelihood
    free: Array

    def __call__(self, x: Array, need: Need = None) -> Point:
        model = self.model
        point = model(x, "expected")
        assert point.hessian is not None
        factor = cholesky(submatrix(point.hessian, self.free)) if point.finite else None
        if factor is None:
            return replace(point, value=math.inf)
        root = np.zeros((model.size, len(factor.lower)))
        root[self.free] = factor.inverse_root()
        inverse = root @ root.T

        def work(rows: Rows) -> list[Array]:
            eta = model.eta(rows, x)
            curvature = model.family.terms(eta, rows.y, "expected").curvature
            assert curvature is not None
            if model.family.shape:
                slope = _class_slopes(rows, curvature[1:], inverse)
            else:
                slope = curvature * rows.block.quadratic(inverse)
                slope = np.where(slope > 0, slope * model.family.log_information_slope(eta), 0)
            return [rows.block.back(rows.weigh(slope))]

        pull = model.source.sum(work, model.size)[0].ravel() / 2
        half_log_det = float(np.log(factor.lower.diagonal()).sum())
        return replace(
            point,
            value=point.value - half_log_det,
            gradient=point.gradient - pull,
            noise=point.noise + 1e-14 * root.shape[1] / factor.pivot,
        )


def _class_slopes(rows: Rows, p: Array, inverse: Array) -> Array:
    """The derivative of trace(W A) in each class's linear predictor.

    W = diag(p) - pp' is a row's information, and A its predictors' covariance, held fixed.
    """
    classes = len(p)
    blocks = inverse.reshape(classes, -1, classes, rows.block.width)
    in_p = np.zeros_like(p)
    for k in range(classes):
        for m in range(k + 1):
            a = rows.block.quadratic(blocks[k, :, m])
            in_p[k] -= 2 * a * p[m]
            in_p[m] += a if m == k else -2 * a * p[k]
    return np.asarray(p * (in_p - (p * in_p).sum(axis=0)))
