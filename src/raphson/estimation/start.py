"""Starting values inside the link's domain."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from raphson.arrays import Array
from raphson.errors import DataError
from raphson.families import Gaussian
from raphson.inference.cone import shortest
from raphson.objectives.likelihood import Likelihood
from raphson.optimize.directions import conjugate_gradients


def _level(model: Likelihood) -> Array:
    """A constant linear predictor near the best one, and strictly inside the domain."""
    family, tally = model.family, model.tally
    level, (low, high) = tally.null_eta(family), family.domain
    if ((level > low) & (level < high)).all():
        return level
    if family.shape:
        return np.zeros(family.shape)
    if family.name == "binomial":
        mean = (tally.mean * len(model.source) + 0.5) / (len(model.source) + 1)
    else:
        mean = tally.total(np.abs(tally.y)) / tally.weight or 0.1
    return np.asarray(family.function.link(np.array(mean)))


def default_start(model: Likelihood, free: Array) -> Array:
    """The null model, or the nearest thing to it that the columns allow."""
    rows, (low, high) = model.source.rows, model.family.domain
    z, level = np.zeros(model.shape), _level(model)
    bounded, offset = math.isfinite(low) or math.isfinite(high), rows.offset
    if model.family.shape:
        z[:, :1] = level[:, None] * model.intercept
        return z.ravel()
    if offset is not None and model.family.link == "log":
        top = offset.max()
        level = level - top - np.log(rows.total(np.exp(offset - top)) / model.tally.weight)
    elif offset is not None:
        level = level - rows.total(offset) / model.tally.weight
    if model.intercept:
        z[0] = level
    elif model.width and model.family != Gaussian() and model.family.link != "logit":
        flat = replace(rows, y=np.full(len(rows), level), offset=None)
        point = replace(model.on(flat), family=Gaussian())(z, "operator")
        assert point.operator is not None
        masked = replace(point.operator, times=lambda v: free * point.operator.times(v))  # type: ignore[union-attr]
        z = conjugate_gradients(masked, -point.gradient * free, 1e-6, 200)[0]
    if bounded and (offset is not None or not model.intercept):
        return _inside(model, z, free)
    return z


def _inside(model: Likelihood, z: Array, free: Array) -> Array:
    """The nearest coefficients that keep every row strictly inside the domain."""
    low, high = model.family.domain
    eta = model.source.collect(lambda rows: model.eta(rows, z))
    if not np.isfinite(eta).all() or (eta.min() > low and eta.max() < high):
        return z
    X = model.source.rows.block.to_scipy()[:, np.flatnonzero(free)].toarray()
    sizes = np.abs(X).max(axis=0)
    walls = [(side, edge) for side, edge in ((1, low), (-1, high)) if math.isfinite(edge)]
    A = np.vstack([side * X / sizes for side, _ in walls])
    short = np.concatenate([side * (edge - eta) for side, edge in walls])
    for room in abs(float(_level(model))) * np.array([0.3, 1e-2, 1e-5]):
        if (move := shortest(A, short + room)[0]) is not None:
            z[free] += move / sizes
            return z
    raise DataError(
        f"no coefficients give every row a valid mean under the {model.family.link} link. "
        "Add an intercept, check the offset, or use the family's default link."
    )


def given_start(model: Likelihood, beta: Array, free: Array) -> Array:
    """The user's coefficients in working coordinates."""
    return np.asarray(model.basis.from_user(beta * free.reshape(model.shape)).ravel() * free)


def better_start(model: Likelihood, beta: Array | None, free: Array) -> Array:
    """The user's start if it beats the default, so that a poor one costs nothing."""
    default = default_start(model, free)
    if beta is None:
        return default
    given = given_start(model, beta, free)
    return given if model(given).value < model(default).value else default
