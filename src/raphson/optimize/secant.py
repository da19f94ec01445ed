"""Quasi-Newton directions, which learn the curvature from changes in the gradient."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable

import numpy as np
from scipy.linalg import blas, lapack

from raphson.arrays import Array
from raphson.optimize.directions import Direction, Step
from raphson.optimize.objective import Objective, Point

LONG = 20_000  # variables


def blind_step(point: Point) -> Step:
    """Downhill by at most one unit, when nothing is known of the curvature."""
    size = math.sqrt(point.gradient @ point.gradient)
    return Step(-point.gradient, math.inf if size else 0.0, first=1 / max(size, 1e-300))


class _Stack:
    """Vectors as the rows of one matrix, so that all their products take one call."""

    def __init__(self, memory: int, length: int) -> None:
        self._rows = np.empty((memory, length))

    def put(self, slot: int, v: Array) -> None:
        self._rows[slot] = v

    def dots(self, v: Array, count: int) -> Array:
        return np.asarray(self._rows[:count].dot(v))

    def blend(self, shares: Array) -> Array:
        return np.asarray(shares.dot(self._rows[: len(shares)]))


class _LongStack(_Stack):
    """Rows of unit length in float32: that halves the traffic, and they only steer."""

    def __init__(self, memory: int, length: int) -> None:
        self._rows, self._sizes = np.empty((memory, length), np.float32), np.ones(memory)
        # Once glibc has freed a large block, it stops returning smaller ones to the system
        # at every iteration, which otherwise adds half to the time.
        np.empty(min(20 * length, 4_000_000))
        # Reused, since a fresh long array costs more in page faults than in arithmetic.
        self._unit, self._sum = np.empty_like(self._rows[0]), np.empty(length)

    def put(self, slot: int, v: Array) -> None:
        self._sizes[slot] = size = _size(v)
        np.multiply(v, 1 / size, out=self._rows[slot])

    def dots(self, v: Array, count: int) -> Array:
        size = _size(v)
        unit = np.multiply(v, 1 / size, out=self._unit)
        return np.asarray(self._rows[:count] @ unit * self._sizes[:count] * size)

    def blend(self, shares: Array) -> Array:
        shares = shares * self._sizes[: len(shares)]
        size = _size(shares)
        np.dot((shares / size).astype(self._rows.dtype), self._rows[: len(shares)], self._unit)
        return np.asarray(np.multiply(self._unit, size, out=self._sum, dtype=float))


def _size(v: Array) -> float:
    return math.sqrt(v @ v) or 1.0


class LimitedMemoryDirection(Direction):
    """L-BFGS around an optional approximate inverse Hessian.

    The two loops of the usual recursion are triangular solves in the products of each step s
    with the later changes y in the gradient.
    """

    def __init__(self, memory: int, inverse: Callable[[Array], Array] | None) -> None:
        self._memory, self._inverse = memory, inverse
        self._order: deque[int] = deque(maxlen=memory)  # slots, oldest first
        self._sy, self._sg = np.zeros((memory, memory)), np.zeros(0)
        self._scale = 1.0

    def propose(self, objective: Objective, point: Point) -> Step:
        if not self._order and not self._inverse:
            return blind_step(point)
        vector, order = -point.gradient, np.array(self._order, int)
        upper = self._sy.take(order, 0).take(order, 1)
        first, second = np.zeros(len(order)), np.zeros(len(order))
        if len(order):
            first[order] = lapack.dtrtrs(upper, -self._sg[order])[0]
            vector -= self._changes.blend(first)
        if self._inverse:
            vector = self._inverse(vector)
        else:
            vector *= self._scale
        if len(order):
            left = upper.diagonal() * first[order] - self._changes.dots(vector, len(order))[order]
            second[order] = lapack.dtrtrs(upper, left, trans=1)[0]
            vector += self._steps.blend(second)
        return Step(vector, -float(point.gradient.dot(vector)))

    def learn(self, old: Point, new: Point) -> None:
        s, y, count = new.x - old.x, new.gradient - old.gradient, len(self._order)
        if not count:
            stack = _LongStack if len(s) > LONG else _Stack
            self._steps, self._changes = stack(self._memory, len(s)), stack(self._memory, len(s))
        before, self._sg = self._sg, self._steps.dots(new.gradient, count)
        if (sy := float(s.dot(y))) > 0 and (yy := float(y.dot(y))) > 0:
            slot = self._order[0] if count == self._memory else count
            self._steps.put(slot, s)
            self._changes.put(slot, y)
            self._order.append(slot)
            self._sy[:count, slot], self._sy[slot, slot] = self._sg - before, sy
            if slot == count:
                self._sg = np.append(self._sg, 0.0)
            self._sg[slot], self._scale = s.dot(new.gradient), sy / yy


class InverseDirection(Direction):
    """BFGS on the inverse Hessian, kept as one triangle and updated in place."""

    def __init__(self) -> None:
        self._inverse: Array | None = None

    def propose(self, objective: Objective, point: Point) -> Step:
        if self._inverse is not None:
            vector = blas.dsymv(-1.0, self._inverse, point.gradient)
            if (decrement := -float(point.gradient @ vector)) > 0:
                return Step(vector, decrement)
        self._inverse = None  # rounding has spoilt it, or the gradient is zero
        return blind_step(point)

    def learn(self, old: Point, new: Point) -> None:
        s, y = new.x - old.x, new.gradient - old.gradient
        if not (sy := float(s @ y)) > 0:
            return
        if self._inverse is None:
            self._inverse = np.eye(len(s), order="F") * (float(s @ s) / sy)
        moved = blas.dsymv(1.0, self._inverse, y)
        # BFGS mends an inverse that is too large at once, but one that is too small only slowly.
        if (growth := sy / float(y @ moved)) > 1:
            self._inverse *= growth
            moved *= growth
        other = (1 + float(y @ moved) / sy) / 2 * s - moved
        self._inverse = blas.dsyr2(1 / sy, s, other, a=self._inverse, overwrite_a=True)
