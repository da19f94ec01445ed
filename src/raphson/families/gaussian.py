"""The Gaussian family."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from raphson.arrays import Array
from raphson.families import rowwise
from raphson.families.base import Family, Information, Rowwise, Terms, Total

_SQUARES = Rowwise(rowwise.squares)


@dataclass(frozen=True)
class Gaussian(Family):
    name = "gaussian"
    links = ("identity", "log", "inverse", "sqrt")
    support = "a number"
    has_dispersion = True

    @property
    def canonical(self) -> bool:
        return self.link == "identity"

    @property
    def rowwise(self) -> Rowwise | None:
        return _SQUARES if self.canonical else None

    @property
    def domain(self) -> tuple[float, float]:
        return (0.0, math.inf) if self.link == "sqrt" else super().domain

    def allows(self, y: Array) -> Array:
        return np.ones_like(y, bool)

    def variance(self, mean: Array) -> Array:
        return np.ones_like(mean)

    def terms(self, eta: Array, y: Array, information: Information | None) -> Terms:
        if self.canonical:
            return _SQUARES.terms(eta, y, information)
        residual, slope, k = self.mean(eta) - y, self.function.slope(eta), self.function.exponent
        curvature = slope * slope if information else None
        if information == "observed":
            curvature = curvature + residual * slope * (1 if k is None else (k - 1) / eta)
        return Terms(0.5 * residual * residual, residual * slope, curvature)

    def sides(self, y: Array) -> Array:
        return -1.0 * (y <= 0) if self.link == "log" else super().sides(y)

    def loglik(self, y: Array, weights: Array | float, total: Total, deviance: float) -> float:
        n = total(1.0)
        spread = np.log(2 * np.pi * deviance / n) + 1
        return float(total(np.log(weights)) - n * spread) / 2
