"""Derivatives of the user's functions: traced by autograd, or else by central differences."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import combinations
from typing import Any

import numpy as np

from raphson.arrays import Array

Function = Callable[[Array], Any]


def typical_sizes(x0: Array) -> Array:
    """The size below which a variable counts as near zero."""
    return np.where(x0 == 0, 1.0, np.minimum(np.maximum(np.abs(x0), 1e-8), 1))


def evaluate(function: Function, x: Array) -> Array:
    """The function's value, with the errors that ``math`` raises off its domain as NaN."""
    try:
        value = np.asarray(function(x.copy()))
    except (ArithmeticError, ValueError) as error:
        if isinstance(error, ValueError) and not str(error).startswith(
            ("math domain", "expected a")
        ):
            raise
        return np.array(math.nan)
    if value.dtype == float:
        return value
    if value.dtype.kind == "c":  # a negative base to a fractional power
        return np.where(value.imag == 0, value.real, math.nan)
    if value.dtype.kind not in "fiub":
        raise ValueError(f"the function must return numbers, but it returned {value.tolist()!r}")
    return value.astype(float)


def along(function: Function, x: Array, direction: Array, h: float) -> Array:
    """A central difference, whose step shrinks until both ends are in the domain."""
    for _ in range(8):
        move = h * direction
        slope = (evaluate(function, x + move) - evaluate(function, x - move)) / (2 * h)
        if np.isfinite(slope).all() if slope.ndim else math.isfinite(slope):
            break
        h /= 10
    return np.asarray(slope)


def differences(function: Function, typical: Array | Function, h: float = 6e-6) -> Function:
    """The derivative, with one last axis for the variables.

    Steps are ``h`` times the larger of |x| and ``typical``, or times ``typical(x)``.
    """

    def derivative(x: Array) -> Array:
        sizes = typical(x) if callable(typical) else np.maximum(np.abs(x), typical)
        columns = []
        for j, step in enumerate((x + h * sizes) - x):  # steps that x can hold exactly
            axis = np.zeros(len(x))
            axis[j] = 1
            columns.append(along(function, x, axis, step))
        if not any(column.ndim for column in columns):
            return np.array(columns)
        return np.stack(np.broadcast_arrays(*columns), axis=-1)

    return derivative


def second_differences(value: Callable[[Array], float], x: Array, steps: Array) -> Array:
    """The Hessian from n² + n + 1 values, with an error in even powers of the steps."""
    steps = (x + steps) - x
    moves, twice = np.diag(steps), 2 * value(x)
    own = [value(x + move) + value(x - move) - twice for move in moves]
    hessian = np.diag(own)
    for i, j in combinations(range(len(x)), 2):
        move = moves[i] + moves[j]
        both = value(x + move) + value(x - move) - twice
        hessian[i, j] = hessian[j, i] = (both - own[i] - own[j]) / 2
    if np.isfinite(hessian).all():
        return np.asarray(hessian / steps / steps[:, None])
    slopes = differences(value, lambda _: steps, 0.5)  # which keep inside the domain
    return np.asarray(differences(slopes, lambda _: steps, 0.5)(x))


@lru_cache(8)
def _shares(size: int) -> Array:
    return np.random.default_rng(0).uniform(0.5, 1, size)


def traced(function: Function, x0: Array) -> Function | None:
    """autograd's derivative, if it can trace the function and one difference bears it out.

    A function that converts its argument to plain numbers traces without error, but wrongly.
    """
    from raphson.optimize.tracing import jacobian

    try:
        found = jacobian(function, x0, trial=True)
    except Exception:  # whatever the user's code raises on meeting a tracer
        return None
    direction = _shares(len(x0)) * np.maximum(np.abs(x0), typical_sizes(x0))
    slack = 1e-4 * (np.abs(found) @ direction) + 1e-7 * (1 + np.abs(evaluate(function, x0)))
    agrees = np.abs(found @ direction - along(function, x0, direction, 6e-6)) <= slack
    return partial(jacobian, function) if agrees.all() else None


def derivative_of(function: Function, x0: Array) -> Function:
    return traced(function, x0) or differences(function, typical_sizes(x0))


@dataclass(frozen=True, eq=False)
class GradientCheck:
    """A gradient beside central differences. ``wrong`` lists the entries that disagree."""

    given: Array
    numeric: Array
    wrong: list[int]

    @property
    def ok(self) -> bool:
        return not self.wrong

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        if self.ok:
            return "the gradient agrees with central differences"
        j = self.wrong[0]
        return (
            f"the gradient disagrees with central differences in {len(self.wrong)} of "
            f"{self.given.size} entries; entry {j} is {self.given.flat[j]:.6g}, "
            f"but differences give {self.numeric.flat[j]:.6g}"
        )


def check_gradient(f: Callable[[Any], Any], grad: Callable[[Any], Any], x: Any) -> GradientCheck:
    """Compare ``grad(x)`` with differences of ``f``, allowing for the differences' own error."""
    x = np.array(x, float)
    flat, typical = x.ravel(), typical_sizes(x.ravel())

    def value(v: Array) -> Any:
        return f(v.reshape(x.shape)[()])

    with np.errstate(all="ignore"):
        numeric, coarse = (differences(value, typical, h)(flat).ravel() for h in (6e-6, 3e-5))
        given = np.asarray(grad(x[()]), float).ravel()
        if given.size != x.size:
            raise ValueError(f"grad must return {x.size} numbers, but it returned {given.size}")
        rounding = 1e-9 * np.abs(evaluate(value, flat)).max() / np.maximum(np.abs(flat), typical)
        slack = 1e-6 * np.abs(numeric) + np.abs(numeric - coarse) + rounding + 1e-300
    wrong = np.flatnonzero(~(np.abs(given - numeric) <= slack)).tolist()
    return GradientCheck(given.reshape(x.shape), numeric.reshape(x.shape), wrong)
