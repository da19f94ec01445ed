"""The binomial family."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from raphson.arrays import Array
from raphson.families import rowwise, special
from raphson.families.base import Family, Information, Rowwise, Terms, Total, xlogx
from raphson.families.links import Tails
from raphson.families.maths import typed

_LOGISTIC = Rowwise(rowwise.logistic)


@dataclass(frozen=True)
class Binomial(Family):
    """A proportion of successes, whose weight is its number of trials."""

    name = "binomial"
    links = ("logit", "probit", "cloglog", "cauchit", "log", "identity")
    support = "between 0 and 1 (for counts of successes, give trials)"

    @property
    def canonical(self) -> bool:
        return self.link == "logit"

    @property
    def rowwise(self) -> Rowwise | None:
        return _LOGISTIC if self.canonical else None

    @property
    def domain(self) -> tuple[float, float]:
        return {"log": (-math.inf, 0.0), "identity": (0.0, 1.0)}.get(self.link, super().domain)

    def allows(self, y: Array) -> Array:
        return (y >= 0) & (y <= 1)

    def variance(self, mean: Array) -> Array:
        return typed(mean * (1 - mean))

    def constant(self, y: Array) -> Array:
        return typed(xlogx(y) + xlogx(1 - y))

    def _tails(self, eta: Array) -> Tails:
        assert self.function.tails is not None
        return self.function.tails(eta)

    def terms(self, eta: Array, y: Array, information: Information | None) -> Terms:
        if self.canonical:
            return _LOGISTIC.terms(eta, y, information)
        log_p, log_q, rise, fall, rise_decay, fall_growth = self._tails(eta)
        success, failure, curvature = y * rise, (1 - y) * fall, None
        if information == "expected":
            curvature = rise * fall
        elif information == "observed":
            curvature = success * rise_decay + failure * fall_growth
        return Terms((y - 1) * log_q - y * log_p, failure - success, curvature)

    def log_information_slope(self, eta: Array) -> Array:
        if self.canonical:
            return typed(-np.tanh(eta / 2))
        tails = self._tails(eta)
        return typed(tails.fall_growth - tails.rise_decay)

    def sides(self, y: Array) -> Array:
        low, high = self.domain
        return typed((y == 1) * float(high == math.inf) - (y == 0) * float(low == -math.inf))

    def loglik(self, y: Array, weights: Array | float, total: Total, deviance: float) -> float:
        if not (mixed := (y > 0) & (y < 1)).any():
            return -deviance / 2
        ways = -np.log1p(weights) - special.betaln(weights * y + 1, weights * (1 - y) + 1)
        return total(np.where(mixed, ways + weights * self.constant(y), 0)) - deviance / 2
