"""What a solver sees of a problem."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Protocol

import numpy as np

from raphson.arrays import Array
from raphson.linalg import Cholesky, cholesky, submatrix

# The curvature that a solver asks for: the Hessian, its expectation, or products with it.
type Need = Literal["observed", "expected", "operator"] | None


@dataclass(frozen=True, eq=False)
class Operator:
    """A symmetric matrix known by its products and its diagonal, and perhaps its first row.

    ``like`` factorises a matrix with much the same correlations, if one is known.
    """

    times: Callable[[Array], Array]
    diagonal: Array
    first_row: Array | None = None
    like: Cholesky | None = None

    def preconditioner(self) -> Callable[[Array], Array]:
        """Divide by the diagonal, after eliminating the first variable if its row is known.

        When that variable is an intercept, this centres sparse columns without filling them.
        """
        size = np.abs(self.diagonal)
        size = np.where(size > 0, size, size.max(initial=0) or 1.0)
        if like := self.like:
            ratio = like.units / np.sqrt(size)
            return lambda residual: ratio * like.solve(ratio * residual)
        if self.first_row is None or not self.first_row[0] > 0:
            return lambda residual: residual / size
        means = np.r_[0, self.first_row[1:] / self.first_row[0]]
        left = np.maximum(size - means * self.first_row, 1e-3 * size)

        def solve(residual: Array) -> Array:
            scaled: Array = (residual - means * residual[0]) / left
            scaled[0] -= means @ scaled
            return scaled

        return solve


@dataclass(frozen=True, eq=False)
class Point:
    """An objective evaluated at ``x``, with the curvature named by ``need``.

    A likelihood that was asked to be ``bordered`` gives its Hessian in that form.
    """

    x: Array
    value: float
    gradient: Array
    need: Need = None
    hessian: Array | None = None
    operator: Operator | None = None
    scale: float = 1.0  # a change in value that matters; for a likelihood, the dispersion
    noise: float = 0.0  # a change in value that rounding alone could cause

    @property
    def finite(self) -> bool:
        return math.isfinite(self.value) and bool(np.isfinite(self.gradient).all())

    def recast(
        self, x: Array, gradient: Array, hessian: Array | None, operator: Operator | None
    ) -> Point:
        """The same evaluation in other coordinates."""
        return Point(x, self.value, gradient, self.need, hessian, operator, self.scale, self.noise)

    @cached_property
    def factor(self) -> Cholesky | None:
        """The Hessian's, if there is one and it is positive definite."""
        return None if self.hessian is None else cholesky(self.hessian)


class Objective(Protocol):
    def __call__(self, x: Array, need: Need = None) -> Point:
        """Evaluate in one pass. Outside the domain, the value is not finite."""


@dataclass(frozen=True, eq=False)
class Masked:
    """An objective of the ``free`` variables alone, with the others at zero."""

    objective: Objective
    free: Array

    def embed(self, u: Array) -> Array:
        x = np.zeros(len(self.free))
        x[self.free] = u
        return x

    def __call__(self, x: Array, need: Need = None) -> Point:
        point, free = self.objective(self.embed(x), need), self.free
        hessian = None if point.hessian is None else submatrix(point.hessian, free)
        operator = None
        if whole := point.operator:
            operator = Operator(lambda v: whole.times(self.embed(v))[free], whole.diagonal[free])
        return point.recast(x, point.gradient[free], hessian, operator)


@dataclass(frozen=True, eq=False)
class Subspace:
    """An objective restricted to ``origin + axes @ u``; ``axes`` may be sparse."""

    objective: Objective
    origin: Array
    axes: Any

    def embed(self, u: Array) -> Array:
        return np.asarray(self.origin + self.axes @ u)

    def __call__(self, x: Array, need: Need = None) -> Point:
        point, axes = self.objective(self.embed(x), need), self.axes
        hessian = None if point.hessian is None else axes.T @ (axes.T @ point.hessian).T
        operator = None
        if whole := point.operator:
            diagonal = (axes * axes).T @ whole.diagonal
            operator = Operator(lambda v: axes.T @ whole.times(axes @ v), diagonal)
        return point.recast(x, axes.T @ point.gradient, hessian, operator)
