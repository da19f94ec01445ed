"""Coordinate descent on a quadratic plus absolute values, held whole or as sparse columns."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.jit import compiled
from raphson.optimize.directions import conjugate_gradients
from raphson.optimize.objective import Operator
from raphson.optimize.proximal import MARGIN

_SWEEPS = 40  # after which a Newton step is worth its price
_CRAWL = 0.85  # of the last sweep's gain: so slow that Newton's step is sooner done


@compiled
def _best(x: float, slope: float, bend: float, l1: float) -> float:
    """The best value of one coordinate, with the others held."""
    pull = bend * x - slope
    return 0.0 if abs(pull) <= MARGIN * l1 else (pull - np.copysign(l1, pull)) / bend


def _finished(gain: float, before: float, gained: float, share: float) -> bool:
    """Whether the sweeps to come, shrinking as the last did, add up to a negligible share."""
    return gain <= 1e-8 * gained or (
        gain <= 10 * share * gained and gain * gain <= share * gained * (before - gain)
    )


@lru_cache(4)
def _orders(size: int) -> Array:
    """One for each sweep: in a fixed order, columns that share a common part are far slower."""
    every = np.tile(np.arange(size, dtype=np.int32), (_SWEEPS, 1))
    return np.random.default_rng(0).permuted(every, axis=1)


@compiled
def _sweep_matrix(
    cells: Array, order: Array, x: Array, slope: Array, l1: Array, ridge: Array
) -> tuple[float, int]:
    """The gain, and how many coordinates came to zero or left it."""
    gain, switched = 0.0, 0
    for j in order:
        row, bend = cells[j], cells[j, j] + ridge[j]
        new = _best(x[j], slope[j], bend, l1[j])
        move = new - x[j]
        if move != 0:
            for k in range(len(x)):
                slope[k] += move * row[k]
            slope[j] += move * ridge[j]
            switched += new == 0 or x[j] == 0
            x[j], gain = new, gain + bend * move * move / 2
    return gain, switched


def sweep_matrix(
    cells: Array, x: Array, slope: Array, l1: Array, ridge: Array, gained: float
) -> bool:
    before = 0.0
    for count, order in enumerate(_orders(len(x))):
        gain, switched = _sweep_matrix(cells, order, x, slope, l1, ridge)
        gained += gain
        if _finished(gain, before, gained, 1e-4):
            return True
        if count > 2 and not switched and gain > _CRAWL * before:
            break
        before = gain
    return False


@compiled
def _sweep_columns(
    entries: tuple[Array, Array, Array],
    curvature: tuple[Array, Array, Array],
    changes: tuple[Array, Array],
    order: Array,
    x: Array,
    origin: Array,
    slope: Array,
    l1: Array,
    ridge: Array,
    moving: Array,
) -> float:
    """``changes`` hold what the moves from ``origin`` have done to the rows so far."""
    (starts, rows, values), (own, shared, diagonal), (pulls, mean) = entries, curvature, changes
    gain = 0.0
    for at in order:
        k, j = divmod(at, len(starts) - 1)
        weights, change = own[k], pulls[k]
        first, stop = np.uint64(starts[j]), np.uint64(starts[j + 1])
        now = slope[at] + ridge[at] * (x[at] - origin[at])
        for a in range(first, stop):
            now += values[a] * change[rows[a]]
        for a in range(first, stop if len(shared) else first):
            now -= values[a] * weights[rows[a]] * mean[rows[a]]
        bend = diagonal[at] + ridge[at]
        new = _best(x[at], now, bend, l1[at])
        moving[at] = new != 0 or abs(now) > 0.9 * l1[at]
        move = new - x[at]
        if move != 0:
            for a in range(first, stop):
                change[rows[a]] += move * values[a] * weights[rows[a]]
            for a in range(first, stop if len(shared) else first):
                mean[rows[a]] += move * values[a] * shared[k, rows[a]]
            x[at], gain = new, gain + bend * move * move / 2
    return gain


@dataclass(frozen=True, eq=False)
class Columns:
    """A quadratic too wide to form: X'WX, for a SciPy CSC array X and several outputs a row.

    A row's W is diag(own) - own shared', where ``shared`` has no rows if there is one output.
    """

    X: Any
    own: Array
    shared: Array

    @cached_property
    def diagonal(self) -> Array:
        weights = self.own * (1 - self.shared) if len(self.shared) else self.own
        return np.asarray(weights @ self.X.power(2)).ravel()

    def times(self, v: Array, ridge: Array) -> Array:
        delta = (self.X @ v.reshape(len(self.own), -1).T).T
        if len(self.shared):
            delta -= (self.shared * delta).sum(axis=0)
        return np.asarray(((self.own * delta) @ self.X).ravel() + ridge * v)

    def solve(self, face: Array, b: Array, ridge: Array) -> Array:
        ridge = ridge + 1e-10 * self.diagonal
        operator = Operator(lambda v: face * self.times(v, ridge), self.diagonal + ridge)
        return conjugate_gradients(operator, face * b, 0.03, 50)[0]

    def sweep(self, x: Array, slope: Array, l1: Array, ridge: Array, gained: float) -> bool:
        X = self.X
        entries = X.indptr, X.indices.view(f"u{X.indices.itemsize}"), X.data
        curvature = self.own, self.shared, self.diagonal
        changes = np.zeros(self.own.shape), np.zeros(self.own.shape[1])
        rng = np.random.default_rng(0)
        origin, moving, before = x.copy(), np.ones(len(x), bool), 0.0
        for count in range(_SWEEPS):
            order = np.flatnonzero(moving) if count % 4 else np.arange(len(x))
            rng.shuffle(order)
            gain = _sweep_columns(
                entries, curvature, changes, order, x, origin, slope, l1, ridge, moving
            )
            gained += gain
            if _finished(gain, before, gained, 1e-2):
                return True
            before = gain
        return False
