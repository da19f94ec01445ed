"""The penalties along a path."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.errors import DataError
from raphson.estimation import NotFinite, Settings, estimate_with_theta
from raphson.estimation.theta import lacks_theta
from raphson.objectives.elastic import AllClasses
from raphson.objectives.likelihood import Likelihood
from raphson.optimize.result import Log

MOST_STEPS = 10_000


@dataclass(frozen=True, eq=False)
class Grid:
    """Pairs of strengths, strongest first. ``penalty`` names the one that indexes them."""

    penalty: str
    l1: Array
    l2: Array

    @property
    def strengths(self) -> Array:
        return self.l1 if self.penalty == "l1" else self.l2

    def first(self, count: int) -> Grid:
        return Grid(self.penalty, self.l1[:count], self.l2[:count])


def _values(name: str, given: Any) -> Array | None:
    if given is None:
        return None
    try:
        values = np.asarray(given, float)
    except TypeError, ValueError:
        values = np.array(np.nan)
    usable = values.ndim <= 1 and 0 < values.size <= MOST_STEPS
    if not (usable and (np.isfinite(values) & (values >= 0)).all()):
        raise ValueError(
            f"{name} must be a number, or a list of up to {MOST_STEPS:,}, each zero or more"
        )
    return values


@dataclass(frozen=True, eq=False)
class Wish:
    """What the user said of the penalties, checked before any data are read."""

    l1: Any
    l2: Any
    l1_ratio: float
    steps: int
    smallest: float | None

    def __post_init__(self) -> None:
        for name in ("l1", "l2"):
            object.__setattr__(self, name, _values(name, getattr(self, name)))
        if not (isinstance(self.l1_ratio, Real) and 0 <= self.l1_ratio <= 1):
            raise ValueError(f"l1_ratio must be from 0 to 1, not {self.l1_ratio!r}")
        if not (isinstance(self.steps, Integral) and 2 <= self.steps <= MOST_STEPS):
            raise ValueError(f"steps must be from 2 to {MOST_STEPS:,}, not {self.steps!r}")
        if self.smallest is not None and not (
            isinstance(self.smallest, Real) and 0 < self.smallest < 1
        ):
            raise ValueError(f"smallest must be between 0 and 1, not {self.smallest!r}")
        if self.l1_ratio != 1 and (self.l2 is not None or (self.l1_ratio == 0 and self._has_l1)):
            raise ValueError("l1_ratio sets l2 from l1, so give it or l2, and keep it above zero")
        lists = [len(v) for v in (self.l1, self.l2) if v is not None and v.ndim]
        if len(set(lists)) > 1:
            raise ValueError("as lists, l1 and l2 are paired, so they need the same length")

    @property
    def _has_l1(self) -> bool:
        return self.l1 is not None and bool(self.l1.any())

    @property
    def automatic(self) -> bool:
        if self.l1 is None:
            return self.l2 is None or self.l2.ndim == 0
        return self.l2 is None and not self.l1.any()

    def grid(self, model: Likelihood, units: Array) -> Grid:
        l1, l2, ratio = self.l1, self.l2, self.l1_ratio
        if self.automatic and (l1 is not None or ratio == 0):
            most, spread = _stiffness(model, units)
            l1, l2 = np.array(0.0), self._falling(100 * most, 1e-7 * spread)
        elif self.automatic:
            share = 1e-2
            if len(model.source) > model.width:  # columns in small units enter far later
                share = 1e-4 * min(3 * _stiffness(model, units)[1] ** 0.5, 1)
            l1 = self._falling(_least_that_zeroes(model, units), share)
        l1 = np.array(0.0) if l1 is None else l1
        l2 = l1 * (1 - ratio) / ratio if l2 is None else l2
        l1, l2 = np.broadcast_arrays(np.atleast_1d(l1), l2)
        if not (l1 + l2).all():
            raise ValueError("every point of a path needs a penalty; for none, use glm")
        penalty = "l1" if l1.any() and (np.ptp(l1) > 0 or np.ptp(l2) == 0) else "l2"
        strengths = Grid(penalty, l1, l2).strengths
        if len(np.unique(strengths)) < len(strengths):
            raise ValueError(f"the values of {penalty} must differ from one another")
        order = np.argsort(-strengths)
        return Grid(penalty, l1[order], l2[order])

    def _falling(self, top: float, share: float) -> Array:
        if not np.isfinite(top):
            raise NotFinite
        if top == 0:
            raise DataError("there is no path: no column varies with the response.")
        return np.asarray(top * np.geomspace(1, self.smallest or share, self.steps))


def _null(model: Likelihood) -> tuple[Likelihood, Array]:
    """The model with any theta estimated, and its coefficients with only the intercept free."""
    keep = np.arange(model.width) < model.intercept
    state, _ = estimate_with_theta(model.with_terms(keep), Settings(tol=1e-14), Log(200))
    z = np.zeros(model.shape)
    z[..., keep] = state.beta
    return model.with_family(state.whole.family), z.ravel()


def _least_that_zeroes(model: Likelihood, units: Array) -> float:
    spare = 1e-5 if lacks_theta(model.family) else 1e-7  # more than the null fit's error
    model, z = _null(model)
    whole = AllClasses(model)
    slopes = np.abs(whole(whole.lifted(z)).gradient).reshape(whole.classes, -1)
    return float((slopes[:, units > 0] / units[units > 0]).max(initial=0) * (1 + spare))


def _stiffness(model: Likelihood, units: Array) -> tuple[float, float]:
    """The largest curvature of any coefficient in a penalty's units, and the least over that."""
    model, z = _null(model)
    operator = model(z, "operator").operator
    assert operator is not None
    bends = np.abs(operator.diagonal).reshape(-1, model.width)
    bends = bends[:, units > 0] / units[units > 0] ** 2
    most = float(bends.max(initial=0))
    return most, float(bends[bends > 1e-24 * most].min(initial=most)) / (most or 1)
