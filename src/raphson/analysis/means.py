"""Means, and their first two derivatives in the linear predictors."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from raphson.arrays import Array
from raphson.families import Family


@dataclass(frozen=True, eq=False)
class Means:
    """``eta`` has a row for every class, or else one row. It is infinite for separated rows.

    Derivatives have a row for each linear predictor that has coefficients.
    """

    family: Family
    eta: Array

    @cached_property
    def values(self) -> Array:
        return self.family.mean(self.eta)

    def slope(self, k: int) -> Array:
        """Of the mean of class ``k``."""
        if not self.family.shape:
            slope = self.family.function.slope(self.eta)
            return np.where(np.isinf(self.eta) & np.isfinite(self.values), 0, slope)
        p = self.values
        return np.asarray(p[k] * ((np.arange(1, len(p)) == k)[:, None] - p[1:]))

    def bend(self, k: int, change: Array) -> Array:
        """How that slope moves as the linear predictors move by ``change``."""
        link, slope = self.family.function, self.slope(k)
        if self.family.shape:
            p = self.values
            change = np.concatenate([np.zeros((1, change.shape[1])), change])
            change = change - (p * change).sum(axis=0)
            return np.asarray(slope * change[k] - p[k] * p[1:] * change[1:])
        if link.exponent == 1:
            return np.zeros(slope.shape)
        if link.exponent is not None:
            rate = (link.exponent - 1) / self.eta
        else:
            assert link.tails is not None
            tails = link.tails(self.eta)
            rate = tails.rise - tails.rise_decay
        return np.where(slope == 0, 0, slope * rate * change)
