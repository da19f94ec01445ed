"""The user's function as an objective."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.optimize.derivatives import (
    Function,
    along,
    differences,
    evaluate,
    second_differences,
    traced,
    typical_sizes,
)
from raphson.optimize.objective import Need, Operator, Point
from raphson.optimize.scales import Scales
from raphson.optimize.trust import Spectrum

_FEW = 12  # variables


@dataclass(eq=False)
class UserFunction:
    """Functions of a flat vector. ``calls`` counts evaluations of ``f``, for differences too."""

    f: Function
    grad: Function
    hess: Function
    hessp: Callable[[Array, Array], Any] | None
    typical: Array
    information: Function | None = None
    differenced: bool = False  # whether the gradient is
    calls: int = 0
    scales: Scales = field(init=False)
    _by_values: bool = False
    _last: tuple[Array, Array] | None = None  # the latest differenced Hessian, and where

    def __post_init__(self) -> None:
        self.scales = Scales(self.value, self.typical)

    @classmethod
    def of(
        cls,
        f: Function,
        x0: Array,
        grad: Function | None = None,
        hess: Function | None = None,
        hessp: Callable[[Array, Array], Any] | None = None,
    ) -> UserFunction:
        """Fill in whichever derivatives are missing."""
        typical = typical_sizes(x0)

        def counted(x: Array) -> Any:
            made.calls += 1
            return f(x)

        made = cls(counted, f, f, hessp, typical)
        exact = grad or traced(counted, x0)
        made.grad = exact or differences(counted, made.scales)
        made.differenced = exact is None
        if hess is not None:
            made.hess = hess
        elif hessp is not None:
            made.hess = lambda x: np.array([np.ravel(hessp(x, axis)) for axis in np.eye(len(x))])
        else:
            made.hess, made._by_values = made._differenced_hessian, not grad and len(x0) <= _FEW
        if hess is None and hessp is None:
            made.hessp = made._product
        return made

    def _differenced_hessian(self, x: Array) -> Array:
        """Values cost far less than traced gradients, and serve until it is nearly singular."""
        if self._last is not None and np.array_equal(x, self._last[0]):
            return self._last[1]
        if self.differenced or self._by_values:
            hessian = second_differences(self.value, x, 2e-4 * self.scales(x))
            self._by_values = self._by_values and Spectrum.of(hessian).sizes.min() > 3e-4
        if not (self.differenced or self._by_values):
            hessian = differences(self.grad, self.scales)(x)
        self._last = x, hessian
        return hessian

    def hessian_along(self, x: Array, moves: Array) -> Array:
        """The Hessian by differences over the columns of ``moves``. It is kept for later use."""
        zero, back = np.zeros(len(x)), np.linalg.inv(moves)
        own = second_differences(lambda v: self.value(x + moves @ v), zero, zero + 1)
        self._last = x, back.T @ own @ back
        return self._last[1]

    def _product(self, x: Array, v: Array) -> Array:
        sizes = self.scales(x) if len(x) <= 30 else self.sizes(x)
        reach = float(np.max(np.abs(v) / sizes))
        return along(self.grad, x, v, 1e-5 / reach) if reach else v

    def value(self, x: Array) -> float:
        value = evaluate(self.f, x)
        if value.size != 1:
            raise ValueError(f"the function must return one number, but its shape is {value.shape}")
        return float(value.item())

    def matrix(self, function: Function, x: Array) -> Array:
        matrix = evaluate(function, x)
        if matrix.size != len(x) ** 2:
            if np.isnan(matrix).all():
                return np.full((len(x), len(x)), np.nan)
            raise ValueError(
                f"the Hessian must be {len(x)} by {len(x)}, but its shape is {matrix.shape}"
            )
        matrix = matrix.reshape(len(x), len(x))
        return np.asarray((matrix + matrix.T) / 2)

    def curvature(self, point: Point) -> Array:
        if point.need == "observed" and point.hessian is not None:
            return point.hessian
        return self.matrix(self.hess, point.x)

    def sizes(self, x: Array) -> Array:
        return np.asarray(np.maximum(np.abs(x), self.typical))

    def contradicts(self, point: Point, floor: float) -> bool:
        """Whether f's slope in a random direction is not the gradient's; changes in f below
        ``floor`` do not count. Unlike noise, a real error is the same over two step lengths."""
        sizes = self.sizes(point.x)
        direction = sizes * np.random.default_rng(0).standard_normal(len(sizes))
        slope = float(point.gradient @ direction)

        def error(h: float) -> float:
            up, down = (self.value(point.x + t * direction) - point.value for t in (h, -h))
            slack = 0.01 * abs(h * slope) + abs(up + down) + 1e3 * point.noise + floor
            excess = (up - down) / 2 - h * slope
            return excess / h if abs(excess) > slack and (up or down) else 0.0

        first = error(1e-6)
        return bool(first) and any(abs(error(h) / first - 1) < 0.05 for h in (2.7e-6, 0.37e-6))

    def __call__(self, x: Array, need: Need = None) -> Point:
        value = self.value(x)
        if not math.isfinite(value):
            return Point(x, value, np.full(len(x), np.nan))
        # A copy, since the user's function may hand back the same buffer every time.
        gradient, hessian, operator = evaluate(self.grad, x).flatten(), None, None
        if len(gradient) != len(x) and not np.isnan(gradient).all():
            raise ValueError(f"grad must return {len(x)} numbers, but it returned {len(gradient)}")
        if need == "operator" and (hessp := self.hessp):
            operator = Operator(lambda v: np.ravel(hessp(x.copy(), v.copy())), np.ones(len(x)))
        elif need == "operator":
            matrix = self.matrix(self.hess, x)
            operator = Operator(matrix.__matmul__, matrix.diagonal())
        elif need == "expected" and self.information:
            hessian = self.matrix(self.information, x)
        elif need == "expected":  # Newton asks for this where the Hessian is not definite
            hessian = Spectrum.of(self.matrix(self.hess, x)).convex()
        elif need:
            hessian = self.matrix(self.hess, x)
        return Point(x, value, gradient, need, hessian, operator, noise=1e-14 * abs(value))
