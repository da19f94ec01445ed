"""The covariance of an estimate."""

from __future__ import annotations

import numpy as np

from raphson.arrays import Array
from raphson.families.base import Information
from raphson.linalg import Cholesky, Root
from raphson.objectives.likelihood import Likelihood
from raphson.optimize.objective import Masked


def information_factor(
    model: Likelihood, z: Array, free: Array, kind: Information
) -> Cholesky | None:
    return Masked(model.bordered(model.source.levels), free)(z[free], kind).factor


def embedded_root(factor: Cholesky, free: Array) -> Root:
    """A root of the factored matrix's inverse, with rows of zeros where not ``free``."""

    def embedded(rows: Array) -> Array:
        whole = np.zeros((len(free), *rows.shape[1:]))
        whole[free] = rows
        return whole

    root = factor.compact_root()
    if len(root.dense) == len(free):
        return root
    return Root(embedded(root.dense), None if root.own is None else embedded(root.own))


def user_root(model: Likelihood, root: Array) -> Array:
    """Carry R, with R R' the working coefficients' covariance, to the user's.

    Errors of coefficients and of predictions are then norms, in which nothing cancels.
    """
    return model.basis.to_user(root.T.reshape(root.shape[1], *model.shape)).reshape(root.T.shape).T
