"""Newton's step within a trust region, for functions that are far from convex."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from raphson.arrays import Array
from raphson.optimize.directions import Direction, Step
from raphson.optimize.objective import Need, Objective, Point


def _finite(cells: Array) -> Array:
    return np.where(np.isfinite(cells), cells, 0.0)


@dataclass(frozen=True, eq=False)
class Spectrum:
    """A Hessian's eigenvalues, ascending, and vectors, after dividing its axes by ``unit``."""

    values: Array
    vectors: Array
    unit: Array

    @classmethod
    def of(cls, hessian: Array, unit: Array | None = None) -> Spectrum:
        hessian = _finite(hessian)
        unit = np.sqrt(np.abs(hessian.diagonal())) if unit is None else unit
        unit = np.where(unit > 0, unit, 1.0)
        values, vectors, _ = lapack.dsyevd(hessian / unit / unit[:, None], lower=True)
        return cls(values, vectors, unit)

    @property
    def saddle(self) -> bool:
        """Whether some direction curves down by more than differencing could explain."""
        return bool(self.values[0] < -1e-7 * abs(self.values[-1]))

    @cached_property
    def sizes(self) -> Array:
        sizes = np.abs(self.values)
        return np.asarray(np.maximum(sizes, max(1e-16 * sizes[0], 1e-16 * sizes[-1], 1e-100)))

    def slopes(self, gradient: Array) -> Array:
        return np.asarray((gradient / self.unit) @ self.vectors)

    def decrement(self, gradient: Array) -> float:
        return float(self.slopes(gradient) ** 2 @ (1 / self.sizes))

    def convex(self) -> Array:
        """The Hessian with its downward curves turned upward."""
        axes = self.vectors * self.unit[:, None]
        return np.asarray(axes * np.abs(self.values) @ axes.T)

    def move(self, along: Array) -> Array:
        return np.asarray(self.vectors @ along / self.unit)


def _bounded(slopes: Array, sizes: Array, radius: float) -> Array:
    """Minimise a convex diagonal quadratic within a ball, by Newton's method on 1 / |step|."""
    shift = max(float((np.abs(slopes) / radius - sizes).max()), 0.0)
    for _ in range(50):
        along = -slopes / (sizes + shift)
        length = math.sqrt(along @ along)
        if not length > 1.01 * radius:
            break
        shift += (length / radius - 1) * length**2 / float(along @ (along / (sizes + shift)))
    return np.asarray(along)


class TrustDirection(Direction):
    """Axes are scaled by the largest curvature that each has shown lately. A search that
    shortens the step shrinks the region, and so bends the step.

    Where the function curves down, two steps are tried: the model's own minimum, which races
    down that curve, and one that counts it as curving up. Each fails where the other does not.
    """

    need: Need = "observed"

    def __init__(self) -> None:
        self._unit: Array | None = None
        self._radius = math.nan

    def propose(self, objective: Objective, point: Point) -> Step:
        assert point.hessian is not None
        unit = np.sqrt(np.abs(_finite(point.hessian.diagonal())))
        self._unit = unit if self._unit is None else np.maximum(unit, 0.9 * self._unit)
        spectrum = Spectrum.of(point.hessian, self._unit)
        slopes, sizes = spectrum.slopes(point.gradient), spectrum.sizes
        if math.isnan(self._radius):
            # The best step along the gradient is a cautious first guess at how far the model holds.
            cautious = float((slopes @ slopes) ** 1.5 / (slopes @ (sizes * slopes)))
            self._radius = cautious if cautious > 0 else float(spectrum.unit.max())
        own = spectrum if (unit == self._unit).all() else Spectrum.of(point.hessian)
        decrement = math.inf if own.saddle else own.decrement(point.gradient)
        if spectrum.saddle and slopes @ (slopes / sizes) <= max(100 * point.noise, 1e-30):
            # The gradient offers no way off a saddle, so follow the downward curve itself.
            reach = max(self._radius, 1e-3 * math.sqrt(abs(point.value) / sizes[0]), 1e-8)
            away = np.eye(len(sizes))[0] * math.copysign(reach, -slopes[0])
            return Step(spectrum.move(away), decrement)
        along = _bounded(slopes, sizes, self._radius)
        if spectrum.values[0] < 0:
            shifted = spectrum.values - spectrum.values[0] * (1 + 1e-6) + 1e-16 * sizes.max()
            bold = _bounded(slopes, shifted, self._radius)
            values = [objective(point.x + spectrum.move(step)).value for step in (along, bold)]
            if values[1] < values[0]:
                along, sizes = bold, shifted
        length = math.sqrt(along @ along)
        return Step(
            spectrum.move(along),
            decrement,
            bend=lambda t: spectrum.move(_bounded(slopes, sizes, max(t * length, 1e-300))),
        )

    def learn(self, old: Point, new: Point) -> None:
        assert old.hessian is not None
        assert self._unit is not None
        s = new.x - old.x
        promised = float(old.gradient @ s + s @ old.hessian @ s / 2)
        length = float(np.linalg.norm(np.where(self._unit > 0, self._unit, 1) * s))
        kept = (new.value - old.value) / promised if promised < -old.noise else 1.0
        self._radius = length * (0.5 if kept < 0.25 else 2 if kept > 0.75 else 1)
