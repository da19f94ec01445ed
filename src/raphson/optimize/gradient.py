"""First-order directions: steepest descent and momentum."""

from __future__ import annotations

import math
from collections import deque

import numpy as np

from raphson.arrays import Array
from raphson.optimize.directions import Direction, Step
from raphson.optimize.objective import Objective, Point
from raphson.optimize.secant import blind_step


class SteepestDirection(Direction):
    """Minus the gradient. A search first tries the inverse of the last step's curvature."""

    def __init__(self, step: float | None) -> None:
        self._step = step
        self._flattest: deque[float] = deque(maxlen=50)
        self._steepest: deque[float] = deque(maxlen=50)

    def _decrement(self, point: Point) -> float:
        """|g|² / m, with the least curvature seen lately standing in for m."""
        square = float(point.gradient @ point.gradient)
        return square / min(self._flattest) if self._flattest else math.inf if square else 0.0

    def propose(self, objective: Objective, point: Point) -> Step:
        if self._step is None and not self._flattest:
            return blind_step(point)
        first = self._step or 1 / self._flattest[-1]
        return Step(-point.gradient, self._decrement(point), first)

    def learn(self, old: Point, new: Point) -> None:
        s, y = new.x - old.x, new.gradient - old.gradient
        if (sy := float(s @ y)) > 0 and (ss := float(s @ s)) > 0:
            self._flattest.append(sy / ss)
            self._steepest.append(float(y @ y) / sy)


class MomentumDirection(SteepestDirection):
    """-(1 - mu) t g + mu (x - previous x). Without a fixed t, (1 - mu) t is one over the
    steepest curvature seen lately, and the momentum is dropped whenever it points uphill."""

    def __init__(self, step: float | None, momentum: float | None, nesterov: bool) -> None:
        super().__init__(step)
        self._momentum, self._nesterov = momentum, nesterov
        self._velocity: Array | None = None
        self._count = 0

    def propose(self, objective: Objective, point: Point) -> Step:
        if self._step is None and not self._steepest:
            return blind_step(point)
        mu = self._momentum
        if mu is None:
            mu = min(0.5 + 0.02 * self._count, 0.9)
        rate = (1 - mu) * self._step if self._step else 1 / max(self._steepest)
        carried = np.zeros_like(point.x) if self._velocity is None else mu * self._velocity
        ahead = objective(point.x + carried) if self._nesterov and carried.any() else point
        vector = carried - rate * ahead.gradient
        if self._step is None and not point.gradient @ vector < 0:
            vector = -rate * point.gradient
        return Step(vector, self._decrement(point))

    def learn(self, old: Point, new: Point) -> None:
        super().learn(old, new)
        self._velocity, self._count = new.x - old.x, self._count + 1
