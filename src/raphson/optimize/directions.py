"""Directions: which way to go from a point."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from raphson.arrays import Array
from raphson.linalg import Cholesky, damped_cholesky
from raphson.optimize.objective import Need, Objective, Operator, Point


@dataclass(frozen=True, eq=False)
class Step:
    """A proposed move.

    ``decrement`` estimates g'H⁻¹g, twice the excess of the objective. For a summed
    log-likelihood that is the squared distance to the optimum in standard errors.
    ``factor`` is set where the step solves the curvature named by ``need`` exactly.
    """

    vector: Array
    decrement: float
    first: float = 1.0  # the multiple to try first
    factor: Cholesky | None = None
    need: Need = None
    bend: Callable[[float], Array] | None = None  # a shorter move, if not along the same line


class Direction:
    """The state of one run."""

    need: Need = None

    def propose(self, objective: Objective, point: Point) -> Step:
        raise NotImplementedError

    def learn(self, old: Point, new: Point) -> None:
        """Take note of an accepted step."""


def newton_step(point: Point, factor: Cholesky) -> Step:
    vector = -factor.solve(point.gradient)
    return Step(vector, -float(point.gradient.dot(vector)), factor=factor, need=point.need)


class NewtonDirection(Direction):
    """Solve the curvature; where the Hessian is not definite, use its expectation."""

    def __init__(self, need: Need) -> None:
        self.need = need

    def propose(self, objective: Objective, point: Point) -> Step:
        assert point.hessian is not None
        factor = point.factor
        if factor is None and point.need == "observed":
            return self.propose(objective, objective(point.x, "expected"))
        if factor is None:
            step = newton_step(point, damped_cholesky(point.hessian))
            return Step(step.vector, step.decrement, need=point.need)
        return newton_step(point, factor)


def conjugate_gradients(
    operator: Operator, b: Array, reduction: float, limit: int, enough: float = 0.0
) -> tuple[Array, bool]:
    """Solve A x = b until the preconditioned residual has shrunk by ``reduction``.

    It also ends once the residual is down to a third, if the part of b'x still to be found
    then looks smaller than ``enough``, and it ends early on negative curvature. Returns x and
    whether the solve was completed.
    """
    precondition = operator.preconditioner()
    x, residual = np.zeros_like(b), b.copy()
    along = precondition(residual)
    energy = float(residual @ along)
    first, found, goal = energy, 0.0, reduction**2 * energy
    for count in range(limit):
        if energy <= goal or (energy < 0.1 * first and found * energy < enough * first):
            return x, True
        product = operator.times(along)
        curvature = float(along @ product)
        if not curvature > 0:
            return (x if count else along), False
        x += energy / curvature * along
        found += energy * energy / curvature
        residual -= energy / curvature * product
        scaled = precondition(residual)
        energy, before = float(residual @ scaled), energy
        along = scaled + energy / before * along
    return x, energy <= goal


class TruncatedDirection(Direction):
    """Newton's step by conjugate gradients, solved more closely as the optimum nears."""

    need: Need = "operator"

    def __init__(self, limit: int, enough: float) -> None:
        self._limit, self._enough = limit, enough
        self._reduction = 0.3

    def propose(self, objective: Objective, point: Point) -> Step:
        assert point.operator is not None
        vector, _ = conjugate_gradients(
            point.operator, -point.gradient, self._reduction, self._limit, self._enough
        )
        decrement = -float(point.gradient @ vector)
        self._reduction = min(max((abs(decrement) / point.scale) ** 0.25 / 30, 0.01), 0.2)
        return Step(vector, decrement, need="observed")
