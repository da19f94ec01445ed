"""The user's function as an objective."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.optimize.derivatives import (
    Function,
    along,
    differences,
    evaluate,
    traced,
    typical_sizes,
)
from raphson.optimize.objective import Need, Operator, Point


@dataclass(eq=False)
class UserFunction:
    """Functions of a flat vector. ``calls`` counts evaluations of ``f``, for differences too."""

    f: Function
    grad: Function
    hess: Function
    hessp: Callable[[Array, Array], Any] | None
    typical: Array
    information: Function | None = None
    calls: int = 0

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
        made.grad = exact or differences(counted, typical)
        if hess is None and hessp is not None:
            made.hess = lambda x: np.array([np.ravel(hessp(x, axis)) for axis in np.eye(len(x))])
        elif hess is None and exact is None:
            made.hess = differences(differences(counted, typical, 1e-4), typical, 1e-4)
        else:
            made.hess = hess or differences(made.grad, typical)
        if hess is not None and hessp is None:
            made.hessp = None
        elif hessp is None:
            made.hessp = made._product
        return made

    def _product(self, x: Array, v: Array) -> Array:
        reach = float(np.max(np.abs(v) / np.maximum(np.abs(x), self.typical)))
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
        elif need:
            hessian = self.matrix(
                self.information if need == "expected" and self.information else self.hess, x
            )
        return Point(x, value, gradient, need, hessian, operator, noise=1e-14 * abs(value))
