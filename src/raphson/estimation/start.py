"""Starting values inside the link's domain."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from raphson.arrays import Array
from raphson.errors import DataError
from raphson.families import Gaussian
from raphson.families.maths import typed
from raphson.inference.cone import shortest
from raphson.objectives.likelihood import Likelihood
from raphson.optimize.directions import conjugate_gradients
from raphson.sources import Rows
from raphson.sources.base import portable


def _level(model: Likelihood) -> Array:
    """A constant linear predictor near the best one, and strictly inside the domain."""
    family, tally = model.family, model.tally
    level, (low, high) = tally.null_eta(family), family.domain
    if all(low < one < high for one in level.flat):
        return level
    if family.shape:
        return np.zeros(family.shape)
    if family.name == "binomial":
        mean = (tally.mean * len(model.source) + 0.5) / (len(model.source) + 1)
    else:
        mean = model.total(np.abs) / tally.weight or 0.1
    return np.asarray(family.function.link(np.array(mean)))


@portable
def _log_exposure(rows: Rows) -> float:
    assert rows.offset is not None
    top = rows.offset.max(initial=-np.inf)
    return float(top + np.log(rows.total(np.exp(rows.offset - top))))


def default_start(model: Likelihood, free: Array) -> Array:
    """The null model, or the nearest thing to it that the columns allow."""
    source, offset = model.source, model.source.layout.offset
    z, level = np.zeros(model.shape), _level(model)
    if model.family.shape:
        z[:, :1] = level[:, None] * model.intercept
        return z.ravel()
    if offset is not None and model.family.link == "log":
        level = level - np.logaddexp.reduce(list(source.responses(_log_exposure)))
        level = level + math.log(model.tally.weight)
    elif offset is not None:
        total = source.total(portable(lambda rows: rows.total(rows.offset)))
        level = level - total / model.tally.weight
    if model.intercept:
        z[0] = level
    elif model.width and not model.linear and model.family.link != "logit":
        z = _nearest_constant(model, level, free)
    if not model.family.edges or (offset is None and model.intercept):
        return z
    if (valid := inside(model, z, sparse.eye_array(model.size, format="csc")[:, free])) is None:
        raise DataError(
            f"no coefficients give every row a valid mean under the {model.family.link} link. "
            "Add an intercept, check the offset, or use the family's default link."
        )
    return valid


def _nearest_constant(model: Likelihood, level: Array, free: Array) -> Array:
    """Least squares for a constant linear predictor, where there is no intercept to give it."""
    flat = model.source.changed(
        portable(lambda rows: replace(rows, y=level * rows.ones(), offset=None))
    )
    point = replace(model, source=flat, family=Gaussian())(np.zeros(model.size), "operator")
    gram = point.operator
    assert gram is not None
    masked = replace(gram, times=lambda v: free * gram.times(v))
    return conjugate_gradients(masked, -point.gradient * free, 1e-6, 200)[0]


def inside(model: Likelihood, z: Array, axes: Any) -> Array | None:
    """The nearest point along ``axes`` that keeps every row strictly inside the domain, if any."""
    point, gathered = z, []
    for _ in range(50):  # a local source shows all its rows at once, and any other its worst
        if not (found := _straying(model, z, point)):
            return point
        gathered += found
        X, eta = zip(*gathered, strict=True)
        moved = _nearest_inside(model, z, axes, sparse.vstack(X), np.concatenate(eta))
        if moved is None or model.source.local:
            return moved
        point = moved
    return None


def _straying(model: Likelihood, z: Array, point: Array) -> list[tuple[Any, Array]]:
    """Rows to heed, with their predictors at z, if any is outside the domain at ``point``."""
    low, high = model.family.domain

    def room(rows: Rows) -> Array:
        eta = model.eta(rows, point)
        return typed(np.minimum(eta - low, high - eta))

    least = np.min(list(model.source.each(portable(lambda rows: room(rows).min(initial=np.inf)))))
    if not least <= 0:
        return []
    if model.source.local:
        eta = model.source.collect(lambda rows: model.eta(rows, z))
        return [(model.source.rows.block.to_scipy(), eta)] * bool(np.isfinite(eta).all())

    @portable
    def worst(rows: Rows) -> tuple[Any, Array]:
        some = rows[np.argsort(room(rows))[: 2 * model.size]]
        return some.block.to_scipy(), np.asarray(model.eta(some[0 : len(some)], z))

    return list(model.source.each(worst))


def _nearest_inside(model: Likelihood, z: Array, axes: Any, X: Any, eta: Array) -> Array | None:
    axes = axes.toarray() if sparse.issparse(axes) else axes
    moves, walls = X @ axes, model.family.edges
    moves[np.abs(moves) < 1e-12 * (abs(X) @ np.abs(axes))] = 0
    sizes = np.abs(moves).max(axis=0, initial=1e-300)
    A = np.vstack([side * moves / sizes for side, _ in walls])
    short = np.concatenate([side * (edge - eta) for side, edge in walls])
    for room in abs(float(_level(model))) * np.array([0.3, 1e-2, 1e-5, 1e-8]):
        move = shortest(A, short + room)[0]
        if move is not None:
            moved: Array = z + axes @ (move / sizes)
            if not model.source.local or model(moved).finite:
                return moved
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
