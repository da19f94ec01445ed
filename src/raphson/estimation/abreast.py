"""Proximal Newton for a small model, under many penalties side by side.

A pass over a few hundred rows costs less than the Python around it. Here each array has a row
for each penalty, so that they all share that cost.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from raphson.arrays import Array
from raphson.estimation.boundary import is_bounded
from raphson.families import Family
from raphson.objectives.elastic import CANCELLED
from raphson.objectives.likelihood import Likelihood
from raphson.optimize.objective import Point
from raphson.optimize.pivoting import images, proximal_steps
from raphson.optimize.proximal import least_slope
from raphson.optimize.result import Log
from raphson.sources import Rows

_WIDEST = 120  # columns
_MOST_CELLS = 2**18
_MOST_PRODUCTS = 2**23  # in one Hessian
_STRIP = 2**14  # linear predictors whose temporaries stay in cache
_STRIDE = 9  # penalties from one scout to the next
_PATIENCE = 30  # iterations


def is_convex(family: Family) -> bool:
    """Whether the likelihood has one peak, so that the start cannot change the answer."""
    if family.canonical or family.link in ("probit", "cloglog"):
        return True
    positive = family.name not in ("gaussian", "binomial")
    return family.link == "log" and positive and vars(family).get("power", 1) <= 2


def goes_abreast(model: Likelihood) -> bool:
    source, family = model.source, model.family
    if not source.local or source.on_device or family.shape or is_bounded(model):
        return False
    block, cells = source.layout.block, len(source) * model.width
    small = not block.sparse and cells <= _MOST_CELLS and cells * model.width <= _MOST_PRODUCTS
    narrow = model.width <= _WIDEST and model.basis.mix is None
    return (small or model.linear) and narrow and is_convex(family)


class Answers(NamedTuple):
    """A row for each penalty. ``values`` are the unpenalised model's, and hold where ``solved``."""

    z: Array
    values: Array
    solved: Array


class Abreast:
    """An unpenalised model that ``goes_abreast``, at many points at once."""

    def __init__(self, model: Likelihood) -> None:
        self._model, self._count, self._linear = model, len(model.source), model.linear

    def evaluate(self, z: Array) -> tuple[Array, Array, Array]:
        """The values, the gradients, and the weighted curvature of every row of the data."""
        model = self._model

        def work(rows: Rows) -> list[Any]:
            values, gradients = np.empty(len(z)), np.empty_like(z)
            bends = np.empty((len(z), 0 if self._linear else len(rows)))
            step = 1 if rows.block.compiled else _STRIP // len(rows) + 1
            for first in range(0, len(z), step):
                some = slice(first, first + step)
                if rows.block.compiled:
                    values[first], gradients[first], curvature = model.sweep(
                        rows, z[first], "observed"
                    )
                else:
                    eta = model.family.shifted(rows.block.times(z[some]), rows.offset)
                    loss, slope, curvature = model.family.terms(eta, rows.y, "observed")
                    values[some] = rows.weigh(loss).sum(axis=1)
                    gradients[some] = rows.block.back(rows.weigh(slope))
                if not self._linear:
                    bends[some] = rows.weigh(curvature)
            return [values, gradients, [bends]]  # lists add up by joining, in the rows' order

        values, gradients, parts = model.source.sum(work)
        return values + model.constant, gradients, np.hstack(parts) if parts[1:] else parts[0]

    def _near(self, origin: Point, z: Array) -> tuple[Array, Array, Array]:
        """The same, with no pass for least squares unless too many digits would cancel."""
        if self._linear:
            moves = z - origin.x
            curved = moves @ self._gram
            values = origin.value + ((origin.gradient + curved / 2) * moves).sum(axis=1)
            if (values > CANCELLED * (origin.value + moves**2 @ self._gram.diagonal())).all():
                return values, origin.gradient + curved, np.empty((len(z), 0))
        return self.evaluate(z)

    @cached_property
    def _pairs(self) -> tuple[Array, Array]:
        """The products of each pair of columns, and which pair each cell of a Hessian is."""
        columns = np.ascontiguousarray(self._model.source.rows.block.toarray().T)
        i, j = np.triu_indices(len(columns))
        places = np.empty((len(columns),) * 2, np.intp)
        places[i, j] = places[j, i] = np.arange(len(i))
        products = np.empty((len(i), self._count))
        for k, column in enumerate(columns):
            np.multiply(columns[k:], column, out=products[places[k, k] : places[k, -1] + 1])
        return products.T, places

    @cached_property
    def _gram(self) -> Array:
        return self._model.gram(lambda rows: rows.ones())

    def _hessians(self, bends: Array, l2: Array) -> tuple[Array, Array]:
        """With the ridge; and their diagonals. Least squares may need only one for all."""
        if self._linear:
            l2 = l2[:1] if (l2 == l2[0]).all() else l2
            cells = np.repeat(self._gram[None], len(l2), axis=0)
        elif len(bends) == 1:
            half = self._model.source.rows[:].block.half_gram(bends[0])
            cells = (half + half.T)[None]
        else:
            cells = (bends @ self._pairs[0]).take(self._pairs[1], axis=1)
        diagonals = cells.reshape(len(cells), -1)[:, :: self._model.width + 1]
        diagonals *= 1 + 1e-14  # copies of a column then share their coefficient
        diagonals += l2
        return cells, diagonals

    def solve(self, start: Point, l1: Array, l2: Array, goal: float, log: Log) -> Answers:
        """Strengths have a row for each penalty, in order along a path, and a column for each
        coefficient. A few scouts go first, and the others start between them."""
        z = np.repeat(start.x[None], len(l1), axis=0)
        if len(l1) >= 2 * _STRIDE:
            scouts = np.linspace(0, len(l1) - 1, len(l1) // _STRIDE + 1).round().astype(int)
            found = self._descend(start, z[scouts], l1[scouts], l2[scouts], None, log).z
            place = np.interp(np.arange(len(l1)), scouts, np.arange(len(scouts)))
            left = np.minimum(place.astype(int), len(scouts) - 2)
            share = (place - left)[:, None]
            z, log.nit = (1 - share) * found[left] + share * found[left + 1], 0
        return self._descend(start, z, l1, l2, goal, log)

    def _descend(
        self, origin: Point, z: Array, l1: Array, l2: Array, goal: float | None, log: Log
    ) -> Answers:
        """With no ``goal``, only roughly. A penalty drops out once it is solved or stuck."""
        answers = Answers(z, np.full(len(z), np.nan), np.zeros(len(z), bool))
        live, x, before = np.arange(len(z)), z.copy(), np.zeros(len(z))
        values, gradients, bends = self._near(origin, x)
        for count in range(_PATIENCE):
            hessians, diagonals = self._hessians(bends, l2)
            slopes, costs = gradients + l2 * x, values + _penalties(x, l1, l2)
            scales = self._scales(origin, values)
            rounding = np.sqrt(diagonals * (self._count * scales)[:, None])
            pulls = np.abs(least_slope(x, slopes, l1))
            moves = np.zeros_like(x)
            if (unsettled := (pulls > 1e-14 * rounding).any(axis=1)).any():
                some = slice(None) if unsettled.all() else unsettled
                own = hessians if len(hessians) == 1 else hessians[some]
                moves[some] = proximal_steps(own, x[some], slopes[some], l1[some])
            curved = images(hessians, moves)
            decrements = (moves * curved).sum(axis=1)
            size = float(pulls[0] @ pulls[0]) ** 0.5
            log.record(
                "proximal-newton", float(costs[0]), float(decrements.max()) / 2, size, count and 1.0
            )
            if goal is None:
                done = (decrements <= scales) | self._linear
            else:
                # It is enough that the step ahead, gaining what the last did, lands within the
                # goal. The decrement trusts the curvature, which one wild cell can inflate, so
                # the slopes have to be small beside the penalties too.
                gains = np.fmin(np.maximum(decrements / before, 1e-6), 1)
                holds = l1 + l2 * np.abs(x)
                off = (pulls * np.sqrt(gains)[:, None] > 1e-6 * holds + 1e-11 * rounding) & (
                    holds > 0
                )
                done = (decrements * gains <= goal * scales) & ~off.any(axis=1)
            done &= np.isfinite(costs + decrements + diagonals.sum(axis=1))
            if done.any():
                rises = ((gradients + (curved - l2 * moves) / 2) * moves).sum(axis=1)
                ended = live[done]
                z[ended], answers.values[ended] = (x + moves)[done], (values + rises)[done]
                answers.solved[ended] = True
            going = ~done & (decrements > 0) & (decrements < np.inf)
            if not going.any() or log.nit >= log.max_iter:
                break
            if not going.all():
                live, x, moves, l1, l2, costs, decrements = (
                    each[going] for each in (live, x, moves, l1, l2, costs, decrements)
                )
            x, whole, (values, gradients, bends) = self._advance(origin, x, moves, l1, l2, costs)
            z[live], before = x, decrements * whole
            log.nit, log.nfev = log.nit + 1, log.nfev + 1
        return answers

    def _scales(self, origin: Point, values: Array) -> Array:
        """Each point's ``scale``, which follows the deviance if there is a dispersion."""
        if self._model.family.has_dispersion:
            return np.asarray(origin.scale * np.abs(values) / origin.value)
        return np.full(len(values), origin.scale)

    def _advance(
        self, origin: Point, x: Array, moves: Array, l1: Array, l2: Array, costs: Array
    ) -> tuple[Array, Array, tuple[Array, Array, Array]]:
        """Shorten each move until it does no harm. Also gives which were taken whole."""
        new, whole = x + moves, np.ones(len(x), bool)
        found = self._near(origin, new)
        for shrink in (0.5, 0.2, 0.05, 1e-2, 1e-3, 1e-5, 0):
            if not (worse := ~(found[0] + _penalties(new, l1, l2) <= costs + origin.noise)).any():
                break
            new[worse], whole[worse] = (x + shrink * moves)[worse], False
            for every, some in zip(found, self._near(origin, new[worse]), strict=True):
                every[worse] = some
        return new, whole, found


def _penalties(x: Array, l1: Array, l2: Array) -> Array:
    return np.asarray((l1 * np.abs(x) + l2 / 2 * x * x).sum(axis=1))
