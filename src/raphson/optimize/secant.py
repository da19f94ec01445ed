"""Quasi-Newton directions, which learn the curvature from changes in the gradient."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable

import numpy as np
from scipy.linalg import blas

from raphson.arrays import Array
from raphson.optimize.directions import Direction, Step
from raphson.optimize.objective import Objective, Point


def blind_step(point: Point) -> Step:
    """Downhill by at most one unit, when nothing is known of the curvature."""
    size = math.sqrt(point.gradient @ point.gradient)
    return Step(-point.gradient, math.inf if size else 0.0, first=1 / max(size, 1e-300))


class LimitedMemoryDirection(Direction):
    """L-BFGS by the two-loop recursion, around an optional approximate inverse Hessian."""

    def __init__(self, memory: int, inverse: Callable[[Array], Array] | None) -> None:
        self._pairs: deque[tuple[Array, Array, float]] = deque(maxlen=memory)
        self._inverse = inverse
        self._size = 1.0

    def propose(self, objective: Objective, point: Point) -> Step:
        if not self._pairs and not self._inverse:
            return blind_step(point)
        vector, shares = -point.gradient, []
        for s, y, sy in reversed(self._pairs):
            shares.append(blas.ddot(s, vector) / sy)
            vector = blas.daxpy(y, vector, a=-shares[-1])
        vector = self._inverse(vector) if self._inverse else self._size * vector
        for s, y, sy in self._pairs:
            vector = blas.daxpy(s, vector, a=shares.pop() - blas.ddot(y, vector) / sy)
        return Step(vector, -float(point.gradient @ vector))

    def learn(self, old: Point, new: Point) -> None:
        s, y = new.x - old.x, new.gradient - old.gradient
        if (sy := float(s @ y)) > 0 and (yy := float(y @ y)) > 0:
            self._pairs.append((s, y, sy))
            self._size = sy / yy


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
