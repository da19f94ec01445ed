"""The elastic net: a likelihood plus penalties on the sizes and squares of its coefficients.

With several classes, every class has coefficients here, the first too. The likelihood sees
only their differences, and the penalty settles the rest.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from raphson.arrays import Array
from raphson.objectives.likelihood import Likelihood
from raphson.optimize.objective import Need, Objective, Point
from raphson.optimize.proximal import least_slope

CANCELLED = 1e-4  # a sum below this share of its terms has lost too many digits


@dataclass(frozen=True, eq=False)
class AllClasses:
    """An unpenalised likelihood, in the coefficients of all its classes."""

    model: Likelihood

    @property
    def classes(self) -> int:
        return self.model.family.shape[0] + 1 if self.model.family.shape else 1

    def differences(self, x: Array) -> Array:
        """The model's own coefficients."""
        by_class = x.reshape(self.classes, -1)
        return (by_class[1:] - by_class[0]).ravel() if self.classes > 1 else x

    def lifted(self, z: Array) -> Array:
        """The coefficients with these differences whose sizes sum to the least."""
        if self.classes == 1:
            return z
        by_class = np.vstack([np.zeros(self.model.width), z.reshape(self.model.shape)])
        return np.asarray(by_class - np.sort(by_class, axis=0)[self.classes // 2]).ravel()

    def _pulled(self, gradients: Array) -> Array:
        if self.classes == 1:
            return gradients
        first = -gradients.reshape(self.classes - 1, -1, *gradients.shape[1:]).sum(axis=0)
        return np.concatenate([first, gradients])

    def __call__(self, x: Array, need: Need = None) -> Point:
        point = self.model(self.differences(x), need)
        hessian = None if point.hessian is None else self._pulled(self._pulled(point.hessian).T)
        return replace(point, x=x, gradient=self._pulled(point.gradient), hessian=hessian)


@dataclass(frozen=True, eq=False)
class FromGram:
    """Least squares from its Hessian at one point, with no further pass over the rows."""

    exact: Objective
    origin: Point

    def __call__(self, x: Array, need: Need = None) -> Point:
        origin, move = self.origin, x - self.origin.x
        assert origin.hessian is not None
        image = origin.hessian @ move
        value = origin.value + float((origin.gradient + image / 2) @ move)
        sizes = origin.value + float(origin.hessian.diagonal() @ move**2)
        if not value > CANCELLED * sizes:
            return self.exact(x)
        scale = origin.scale * value / origin.value
        return Point(x, value, origin.gradient + image, scale=scale, noise=1e-13 * sizes)


@dataclass(frozen=True, eq=False)
class Kinked(Point):
    """Its gradient is the subgradient nearest zero. ``bare`` is the point without penalties."""

    bare: Point = field(kw_only=True)


@dataclass(frozen=True, eq=False)
class ElasticNet:
    bare: Objective
    l1: Array
    l2: Array

    def priced(self, bare: Point) -> Kinked:
        x = bare.x
        penalty = float(self.l1 @ np.abs(x) + (self.l2 * x) @ x / 2)
        gradient = least_slope(x, bare.gradient + self.l2 * x, self.l1)
        value, noise = bare.value + penalty, bare.noise + 1e-14 * penalty
        return Kinked(x, value, gradient, scale=bare.scale, noise=noise, bare=bare)

    def __call__(self, x: Array, need: Need = None) -> Point:
        return self.priced(self.bare(x))
