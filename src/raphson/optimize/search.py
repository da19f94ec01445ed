"""Step rules: how far to go along a direction."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from raphson.optimize.objective import Point

_TRIALS = 60


class Trial(NamedTuple):
    """The objective at length ``t`` along the direction; the value is infinite if unusable."""

    t: float
    value: float
    slope: float
    point: Point


Line = Callable[[float], Trial]


class Search(Protocol):
    def __call__(self, line: Line, here: Trial, first: float) -> Trial | None:
        """An acceptable step, trying ``first`` first, or None if there is none."""


def _decreases(here: Trial, trial: Trial, share: float) -> bool:
    """Armijo's test or, once values differ only by rounding, its equivalent in slopes."""
    if abs(trial.value - here.value) <= here.point.noise:
        return trial.slope <= (2 * share - 1) * here.slope
    return trial.value <= here.value + share * trial.t * here.slope


def _cubic_minimum(a: Trial, b: Trial) -> float:
    """Where the cubic through two trials is least, as a share of the way from a to b."""
    width = b.t - a.t
    sa, sb, rise = a.slope * width, b.slope * width, b.value - a.value
    if abs(rise) <= a.point.noise:
        return sa / (sa - sb) if sa != sb else math.nan
    mixed = sa + sb - 3 * rise
    square = mixed * mixed - sa * sb
    if not 0 <= square < math.inf:
        return math.nan
    root = math.sqrt(square)
    return 1 - (sb + root - mixed) / (sb - sa + 2 * root) if sb - sa + 2 * root else math.nan


def _between(a: Trial, b: Trial, least: float, most: float) -> float:
    share = _cubic_minimum(a, b) if math.isfinite(b.value) else math.nan
    return a.t + (b.t - a.t) * (0.5 if math.isnan(share) else min(max(share, least), most))


def _retreat(trial: Trial, overshoots: int) -> float:
    """Shorten ever faster while the objective overflows: a step can be 1e300 too long."""
    return float(trial.t * 0.5 ** min(1.5 ** max(overshoots - 3, 0), 20))


@dataclass(frozen=True)
class Armijo:
    """Backtrack until the decrease is at least ``share`` of what the slope promises."""

    share: float = 1e-4

    def __call__(self, line: Line, here: Trial, first: float) -> Trial | None:
        t = first
        for count in range(_TRIALS):
            trial = line(t)
            if _decreases(here, trial, self.share):
                return trial
            t = min(_between(here, trial, 0.1, 0.5), _retreat(trial, count))
        return None


@dataclass(frozen=True)
class Wolfe:
    """The strong Wolfe conditions: Armijo's, and a slope cut to ``flatness`` of its size."""

    share: float = 1e-4
    flatness: float = 0.9

    def __call__(self, line: Line, here: Trial, first: float) -> Trial | None:
        low, high, t = here, None, first
        for count in range(_TRIALS):
            trial, before = line(t), low
            if not _decreases(here, trial, self.share) or (
                trial.value > low.value + here.point.noise
            ):
                high = trial
            elif abs(trial.slope) <= -self.flatness * here.slope:
                return trial
            else:
                if trial.slope * (trial.t - low.t) > 0:
                    high = low
                low = trial
            if high is None:
                share = _cubic_minimum(before, low)
                t = before.t + (low.t - before.t) * (min(max(share, 2), 10) if share > 1 else 5)
            else:
                t = _between(low, high, *((0.1, 0.9) if count % 3 == 2 else (1e-3, 0.999)))
                if low is here and count > 3:
                    t = min(t, _retreat(high, count))
                if abs(high.t - low.t) <= 1e-12 * low.t:
                    break
        return None if low is here else low


@dataclass(frozen=True)
class Exact(Wolfe):
    """The minimum along the line, to a millionth of the slope."""

    flatness: float = 1e-6


@dataclass(frozen=True)
class Fixed:
    """The step as proposed, wherever it leads."""

    def __call__(self, line: Line, here: Trial, first: float) -> Trial | None:
        trial = line(first)
        return trial if math.isfinite(trial.value) else None


SEARCHES: dict[str, Search] = {"armijo": Armijo(), "wolfe": Wolfe(), "exact": Exact()}
