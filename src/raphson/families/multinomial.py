"""The multinomial family."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from raphson.arrays import Array
from raphson.families.base import Family, Information, Terms, Total


@dataclass(frozen=True)
class Multinomial(Family):
    """Class codes, with a row of coefficients for each class after the first.

    Once ``shifted``, the linear predictor has a row for every class, and an offset of
    minus infinity rules a class out for that observation. The curvature is held as the
    probabilities, from which every second derivative follows.
    """

    classes: int = 2

    name = "multinomial"
    links = ("logit",)
    support = "a class"

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.classes - 1,)

    @property
    def canonical(self) -> bool:
        return True

    def allows(self, y: Array) -> Array:
        return (y >= 0) & (y < self.classes)

    def variance(self, mean: Array) -> Array:
        return np.asarray(mean * (1 - mean))

    def shifted(self, eta: Array, offset: Array | None) -> Array:
        return super().shifted(np.concatenate([np.zeros((1, eta.shape[1])), eta]), offset)

    def mean(self, eta: Array) -> Array:
        odds = np.exp(eta - eta.max(axis=0))
        return np.asarray(odds / odds.sum(axis=0))

    def terms(self, eta: Array, y: Array, information: Information | None) -> Terms:
        seen = y * len(y) + np.arange(len(y))
        odds = np.subtract(eta, eta.max(axis=0), order="C")
        flat = odds.reshape(-1)
        log_own = flat[seen]
        np.exp(odds, out=odds)
        total = odds.sum(axis=0)
        odds *= 1 / total
        probabilities = odds.copy() if information else None
        # p - 1 is formed from the other classes, since p itself may round to 1.
        flat[seen] = 0
        flat[seen] = -odds.sum(axis=0)
        return Terms(np.log(total) - log_own, odds[1:], probabilities)

    def loglik(self, y: Array, weights: Array | float, total: Total, deviance: float) -> float:
        return -deviance / 2

    def half_gram(self, of: Callable[[Array], Array], curvature: Array, w: Array | None) -> Array:
        # diag(p) - pp' is a sum over pairs of classes with weights p_k p_l, so no
        # weight is negative and nothing cancels.
        weighted, half = curvature if w is None else curvature * w, None
        for k, m in combinations(range(self.classes), 2):
            pair = of(weighted[k] * curvature[m])
            if half is None:
                half = np.zeros((self.classes - 1, len(pair)) * 2)
            half[m - 1, :, m - 1] += pair
            if k:
                half[k - 1, :, k - 1] += pair
                half[k - 1, :, m - 1] -= pair + pair.T
        assert half is not None
        return half.reshape((half.shape[0] * half.shape[1],) * 2)

    def curve(self, curvature: Array, delta: Array) -> Array:
        return np.asarray(curvature[1:] * (delta - (curvature[1:] * delta).sum(axis=0)))

    def own_curvature(self, curvature: Array) -> Array:
        return self.variance(curvature[1:])

    def separable(self, y: Array, offset: Array | None) -> Array:
        others: Array = np.arange(self.classes)[:, None] != y
        return others if offset is None else others & np.isfinite(offset)

    def margins(self, y: Array, delta: Array, absolute: bool = False) -> Array:
        delta = self.shifted(delta, None)
        own = delta[y, np.arange(len(y))]
        return np.asarray(own + delta if absolute else own - delta)

    def misfit(self, terms: Terms) -> Array:
        assert terms.curvature is not None
        return terms.curvature

    def misfit_removed(self, y: Array, terms: Terms, delta: Array) -> Array:
        delta = self.shifted(delta, None)
        return np.asarray((self.misfit(terms) * delta).sum(axis=0) - delta)
