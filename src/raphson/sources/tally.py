"""Figures that depend on the response alone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from raphson.arrays import Array
from raphson.families import Family
from raphson.families.maths import typed


@dataclass(frozen=True, eq=False)
class Tally:
    """Responses with their summed weights. Counts and classes reduce to a few values.

    Unless it is ``complete``, it has only the least and the greatest, weighted to give the mean.
    """

    y: Array
    weights: Array | None
    complete: bool = True

    @classmethod
    def of(cls, y: Array, weights: Array | None, fewest: int = 2000) -> Tally:
        if len(y) > fewest and (y[:50] % 1 == 0).all() and y.min() >= 0 and y.max() < 4096:
            whole = y.astype(np.intp, copy=False)
            if np.array_equal(whole, y):
                totals = np.bincount(whole, weights).astype(float)
                seen = np.flatnonzero(totals)
                return cls(seen.astype(y.dtype), totals[seen])
        return cls(y, weights)

    @classmethod
    def brief(cls, y: Array, weights: Array | None) -> Tally:
        """A tally of bounded size."""
        tally = cls.of(y, weights, 0)
        return tally.extremes() if tally.y is y and len(y) else tally

    @classmethod
    def merged(cls, parts: Sequence[Tally]) -> Tally:
        parts = [part for part in parts if len(part.y)] or parts[:1]
        if len(parts) == 1:
            return parts[0]
        y, weights = (
            np.concatenate(arrays)
            for arrays in zip(*((t.y, t.weights) for t in parts), strict=True)
        )
        whole = all(part.complete for part in parts)
        return cls.brief(y, weights) if whole else cls(y, weights).extremes()

    def extremes(self) -> Tally:
        """The tally that is not ``complete``."""
        low, high = self.y.min(), self.y.max()
        share = (self.mean - low) / (high - low) if high > low else 0.5
        return Tally(np.array([low, high]), self.weight * np.array([1 - share, share]), False)

    def total(self, values: Array | float) -> float:
        if not getattr(values, "ndim", 0):
            return float(values) * self.weight
        return float(typed(values).sum() if self.weights is None else self.weights @ values)

    @cached_property
    def weight(self) -> float:
        return float(len(self.y) if self.weights is None else self.weights.sum())

    @cached_property
    def mean(self) -> float:
        return self.total(self.y) / self.weight

    def null_eta(self, family: Family) -> Array:
        """The best constant linear predictor; not finite if there is none."""
        if family.shape:
            counts = np.bincount(self.y, self.weights, family.shape[0] + 1)
            return np.asarray(np.log(counts[1:] / counts[0]))
        return np.asarray(family.function.link(np.array(self.mean)))

    def size(self, family: Family) -> float:
        """Roughly the sum of the terms that cancel in the deviance, which sets its rounding."""
        if not family.has_dispersion:
            return self.weight * (1 if family.shape else 1 + self.mean)
        typical = np.array(abs(self.mean) or 1.0)
        return float(self.weight * typical**2 / family.variance(typical))
