"""The binomial family."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from raphson.arrays import Array
from raphson.families import rowwise
from raphson.families.base import Family, Information, Rowwise, Terms, Total, xlogx
from raphson.families.links import Tails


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
        return Rowwise(rowwise.logistic) if self.canonical else None

    @property
    def domain(self) -> tuple[float, float]:
        return {"log": (-math.inf, 0.0), "identity": (0.0, 1.0)}.get(self.link, super().domain)

    def allows(self, y: Array) -> Array:
        return (y >= 0) & (y <= 1)

    def variance(self, mean: Array) -> Array:
        return np.asarray(mean * (1 - mean))

    def constant(self, y: Array) -> Array:
        return np.asarray(xlogx(y) + xlogx(1 - y))

    def _tails(self, eta: Array) -> Tails:
        assert self.function.tails is not None
        return self.function.tails(eta)

    def terms(self, eta: Array, y: Array, information: Information | None) -> Terms:
        if self.rowwise:
            return self.rowwise.terms(eta, y, information)
        log_p, log_q, rise, fall, rise_decay, fall_growth = self._tails(eta)
        success, failure, curvature = y * rise, (1 - y) * fall, None
        if information == "expected":
            curvature = rise * fall
        elif information == "observed":
            curvature = success * rise_decay + failure * fall_growth
        return Terms((y - 1) * log_q - y * log_p, failure - success, curvature)

    def log_information_slope(self, eta: Array) -> Array:
        tails = self._tails(eta)
        return np.asarray(tails.fall_growth - tails.rise_decay)

    def sides(self, y: Array) -> Array:
        low, high = self.domain
        return np.asarray((y == 1) * float(high == math.inf) - (y == 0) * float(low == -math.inf))

    def loglik(self, y: Array, weights: Array | float, total: Total, deviance: float) -> float:
        mixed, best = (y > 0) & (y < 1), np.zeros(len(y))
        n, share = np.broadcast_to(weights, y.shape)[mixed], y[mixed]
        ways = -np.log1p(n) - special.betaln(n * share + 1, n * (1 - share) + 1)
        best[mixed] = ways + n * self.constant(share)
        return total(best) - deviance / 2
