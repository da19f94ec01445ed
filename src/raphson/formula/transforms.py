"""The functions that learn from the fitted rows: center, scale, poly and bs.

What each learns is a flat tuple of floats, so that a model file can hold it.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Protocol

import numpy as np

from raphson.arrays import Array
from raphson.errors import DataError
from raphson.formula import limits

type State = tuple[float, ...]

_STRIP = 2**13  # rows whose splines are transposed while in cache


class Transform(Protocol):
    @property
    def suffixes(self) -> range | None:
        """The numbers in the names of its columns; None for one plain column."""

    def learn(self, x: Array, counts: Array | None) -> State:
        """The state for values that are each repeated ``counts`` times."""

    def accepts(self, state: State) -> bool:
        """Whether ``learn`` could have returned this state."""

    def apply(self, x: Array, state: State) -> Array:
        """A vector, or a matrix with a row for each suffix."""


@dataclass(frozen=True)
class Center:
    suffixes = None

    def learn(self, x: Array, counts: Array | None) -> State:
        return (float(np.average(x, weights=counts)),)

    def accepts(self, state: State) -> bool:
        return len(state) == 1

    def apply(self, x: Array, state: State) -> Array:
        return x - state[0]


@dataclass(frozen=True)
class Scale:
    suffixes = None

    def learn(self, x: Array, counts: Array | None) -> State:
        _require_distinct(x, 2)
        mean, n = float(np.average(x, weights=counts)), _count(x, counts)
        return mean, float(np.sqrt(np.average((x - mean) ** 2, weights=counts) * n / (n - 1)))

    def accepts(self, state: State) -> bool:
        return len(state) == 2 and state[1] > 0

    def apply(self, x: Array, state: State) -> Array:
        return (x - state[0]) / state[1]


@dataclass(frozen=True)
class Poly:
    """Powers, or the polynomials that are orthonormal over the fitted rows.

    Those obey b[k+1] p[k+1] = (x - a[k]) p[k] - b[k] p[k-1], with p[0] = 1 / b[0].
    The state is b[0], a[0], b[1], a[1], ..., b[degree].
    """

    degree: int = 1
    raw: bool = False

    def __post_init__(self) -> None:
        _require_degree(self.degree)
        if self.raw not in (True, False):
            raise DataError("raw must be True or False.")

    @property
    def suffixes(self) -> range:
        return range(self.degree) if self.raw else range(1, self.degree + 1)

    def learn(self, x: Array, counts: Array | None) -> State:
        if self.raw:
            return ()
        _require_distinct(x, self.degree + 1)

        def weighed(values: Array) -> Array:
            return values if counts is None else values * counts

        state = [math.sqrt(_count(x, counts))]
        before, current = _first_polynomials(state[0])
        for _ in range(self.degree):
            shift = float((weighed(current) * current * x).sum())
            following = (x - shift) * current - state[-1] * before
            state += [shift, math.sqrt((weighed(following) * following).sum())]
            before, current = current, following / state[-1]
        return tuple(state)

    def accepts(self, state: State) -> bool:
        if self.raw:
            return not state
        return len(state) == 2 * self.degree + 1 and min(state[::2]) > 0

    def apply(self, x: Array, state: State) -> Array:
        if self.raw:
            return np.stack([x**power for power in range(1, self.degree + 1)])
        out = np.empty((self.degree, len(x)))
        before, current = _first_polynomials(state[0])
        for k in range(self.degree):
            norm, shift, next_norm = state[2 * k : 2 * k + 3]
            out[k] = ((x - shift) * current - norm * before) / next_norm
            before, current = current, out[k]
        return out


@dataclass(frozen=True)
class Spline:
    """B-splines without the first. The state is the knots, the two ends included.

    Beyond the fitted range the end pieces continue, as they do in R.
    """

    df: int | None = None
    knots: State | None = None
    degree: int = 3

    def __post_init__(self) -> None:
        _require_degree(self.degree)
        if self.df is not None and self.knots is not None:
            raise DataError("give df or knots, not both.")
        if self.df is not None and (type(self.df) is not int or self.df < self.degree):
            raise DataError(f"df must be a whole number, at least the degree ({self.degree}).")
        if self.knots is not None and not isinstance(self.knots, tuple):
            raise DataError("knots must be a list of numbers, such as [30, 50].")
        limits.check(self._width, limits.SPLINE_COLUMNS, "columns in a spline", "Use fewer knots.")

    @property
    def _width(self) -> int:
        return self.df or self.degree + len(self.knots or ())

    @property
    def suffixes(self) -> range:
        return range(1, self._width + 1)

    @property
    def shares(self) -> Array:
        """The quantiles at which knots are to be placed."""
        return np.linspace(0, 1, 2 if self.knots else self._width - self.degree + 2)[1:-1]

    def learn(self, x: Array, counts: Array | None) -> State:
        quantiles = _quantiles(x, counts, shares) if len(shares := self.shares) else shares
        return self.placed(float(x.min()), float(x.max()), quantiles)

    def placed(self, low: float, high: float, quantiles: Array) -> State:
        _require_distinct(np.array([low, high]), 2)
        inner = sorted(self.knots) if self.knots else quantiles.tolist()
        if inner and not (low < inner[0] and inner[-1] < high):
            raise DataError(
                f"the knots, from {inner[0]:g} to {inner[-1]:g}, must lie strictly inside the "
                f"data's range of {low:g} to {high:g}. Lower df, or choose knots=[...]."
            )
        return (low, *inner, high)

    def accepts(self, state: State) -> bool:
        return (
            len(state) == self._width - self.degree + 2
            and list(state) == sorted(state)
            and state[0] < state[1]
            and state[-2] < state[-1]
        )

    def apply(self, x: Array, state: State) -> Array:
        basis, out = _basis(state, self.degree), np.empty((self._width, len(x)))
        for start in range(0, len(x), _STRIP):
            out[:, start : start + _STRIP] = basis(x[start : start + _STRIP]).T
        return out


@lru_cache(maxsize=limits.REMEMBERED)
def _basis(state: State, degree: int) -> Any:
    from scipy.interpolate import BSpline

    knots = np.array([state[0]] * degree + [*state] + [state[-1]] * degree)
    return BSpline.construct_fast(knots, np.eye(len(knots) - degree - 1)[:, 1:].copy(), degree)


TRANSFORMS: dict[str, type[Center | Scale | Poly | Spline]] = {
    "center": Center,
    "scale": Scale,
    "poly": Poly,
    "bs": Spline,
}


def _first_polynomials(norm: float) -> tuple[Any, Any]:
    """Those of degrees -1 and 0, which are the same in every row."""
    return 0.0, 1 / norm


def _count(x: Array, counts: Array | None) -> float:
    return len(x) if counts is None else float(counts.sum())


def _quantiles(x: Array, counts: Array | None, shares: Array) -> Array:
    """``np.quantile`` of the repeated values, without repeating them."""
    rank = shares * (_count(x, counts) - 1)
    around = np.array([np.floor(rank), np.ceil(rank)], np.intp)
    if counts is None:
        below, above = np.sort(x)[around]
    else:
        order = np.argsort(x)
        below, above = x[order[np.searchsorted(np.cumsum(counts[order]), around, "right")]]
    return np.asarray(below + (above - below) * (rank % 1))


def _require_degree(degree: object) -> None:
    if type(degree) is not int or not 1 <= degree <= limits.DEGREE:
        raise DataError(
            f"the degree must be a whole number from 1 to the limit of {limits.DEGREE}. "
            "For a more flexible curve use bs(x, df=...)."
        )


def _require_distinct(x: Array, needed: int) -> None:
    # The first rows nearly always settle it, which saves sorting them all.
    if len(set(x[:100].tolist())) < needed and (found := len(np.unique(x))) < needed:
        raise DataError(f"it needs {needed} distinct values, and the rows have only {found}.")
