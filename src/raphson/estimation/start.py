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
        z = _nearest_constant(model, level, free)
    if not bounded or (offset is None and model.intercept):
        return z
    if (valid := inside(model, z, np.eye(model.size)[:, free])) is None:
        raise DataError(
            f"no coefficients give every row a valid mean under the {model.family.link} link. "
            "Add an intercept, check the offset, or use the family's default link."
        )
    return valid


def _nearest_constant(model: Likelihood, level: Array, free: Array) -> Array:
    """Least squares for a constant linear predictor, where there is no intercept to give it."""
    flat = replace(model.source.rows, y=np.full(len(model.source), level), offset=None)
    point = replace(model.on(flat), family=Gaussian())(np.zeros(model.size), "operator")
    gram = point.operator
    assert gram is not None
    masked = replace(gram, times=lambda v: free * gram.times(v))
    return conjugate_gradients(masked, -point.gradient * free, 1e-6, 200)[0]


def inside(model: Likelihood, z: Array, axes: Array) -> Array | None:
    """The nearest point along ``axes`` that keeps every row strictly inside the domain, if any."""
    low, high = model.family.domain
    eta = model.source.collect(lambda rows: model.eta(rows, z))
    if not np.isfinite(eta).all() or (eta.min() > low and eta.max() < high):
        return z
    X = model.source.rows.block.to_scipy()
    moves = X @ axes
    moves[np.abs(moves) < 1e-12 * (abs(X) @ np.abs(axes))] = 0
    sizes = np.abs(moves).max(axis=0, initial=1e-300)
    walls = [(side, edge) for side, edge in ((1, low), (-1, high)) if math.isfinite(edge)]
    A = np.vstack([side * moves / sizes for side, _ in walls])
    short = np.concatenate([side * (edge - eta) for side, edge in walls])
    for room in abs(float(_level(model))) * np.array([0.3, 1e-2, 1e-5, 1e-8]):
        move = shortest(A, short + room)[0]
        if move is not None and model(moved := z + axes @ (move / sizes)).finite:
            return np.asarray(moved)
    return None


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
