"""The distance over which a function bends along each axis, by which differences are sized."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from raphson.arrays import Array


class _Shape(NamedTuple):
    """What five points along an axis resolve. At an inflection, it is only the slope."""

    sloped: bool
    smooth: bool
    bend: float


class Scales:
    """Measures afresh once x has moved, since |x| alone misleads: a location of 1e6 may matter
    to a unit, and a rate that started at 1 may end at 1e-7."""

    def __init__(self, value: Callable[[Array], float], typical: Array) -> None:
        self._value, self._typical = value, typical
        self._at, self._sizes, self._uses = np.full(len(typical), np.inf), typical, 0

    def __call__(self, x: Array) -> Array:
        self._uses += 1
        sizes = np.maximum(np.abs(x), self._typical)
        if self._uses > 10 or (np.abs(x - self._at) > 0.03 * np.minimum(self._sizes, sizes)).any():
            here = self._value(x)
            if math.isfinite(here):
                sizes = np.array([self._measure(x, here, j, s) for j, s in enumerate(sizes)])
            self._at, self._sizes, self._uses = x.copy(), sizes, 0
        return self._sizes

    def _measure(self, x: Array, here: float, j: int, guess: float) -> float:
        """A size over a thousandth of which f is nearly a parabola, and clear of rounding."""

        def look(size: float) -> _Shape:
            move = np.zeros(len(x))
            move[j] = (x[j] + 5e-4 * size) - x[j]
            a, b, c, d = (self._value(x + k * move) - here for k in (-2, -1, 1, 2))
            rise, bend = abs(d - a), abs(a + d)
            rest = abs(d - a - 2 * (c - b)) + abs(a + d - 4 * (b + c)) - 1e-13 * (abs(here) + rise)
            sloped = rest <= 1e-3 * (rise + bend) < math.inf
            return _Shape(sloped, sloped and rest <= 1e-2 * bend, bend)

        size, shape = guess, look(guess)
        if shape.smooth:
            while shape.bend < 1e-9 * abs(here) and size < 1e8 * guess:
                if not (shape := look(30 * size)).smooth:
                    break
                size *= 30
            return size
        sloped = guess if shape.sloped else None
        while (size := size / 10) > max(1e-9 * abs(x[j]), 1e-14 * guess):
            if (shape := look(size)).bend <= 1e-12 * abs(here):
                break
            if shape.smooth:
                return size
            sloped = sloped or (size if shape.sloped else None)
        # Shorter steps do not help. Longer ones rise above noise, but nothing resolves a kink.
        return next((k * guess for k in (30, 900) if look(k * guess).smooth), sloped or guess)
