"""Newton's method for equations."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import lapack

from raphson.arrays import Array
from raphson.optimize.derivatives import Function, differences, evaluate, traced, typical_sizes
from raphson.optimize.equations import Equations, Iterate, Method, follow, norm
from raphson.optimize.objective import Point
from raphson.optimize.result import Log
from raphson.optimize.scales import Scales
from raphson.optimize.search import Armijo, Trial
from raphson.optimize.solution import Progress, Solution, starting_point


def root(
    g: Callable[[Any], Any],
    x0: Any = None,
    derivative: Callable[[Any], Any] | None = None,
    bracket: tuple[float, float] | None = None,
    *,
    tol: float | None = None,
    max_iter: int | None = None,
    callback: Callable[[Progress], Any] | None = None,
) -> Solution:
    """Solve g(x) = 0, one equation or a system. Failure gives ``success=False`` and a warning.

    Args:
        g: A function that returns as many numbers as it takes.
        x0: Where to start; with a bracket, by default its middle.
        derivative: The derivative or Jacobian; by default automatic.
        bracket: For one equation, two points between which g changes sign. Steps that would
            leave it become bisections. Without one, steps are shortened until |g| falls.
        tol: The distance to the root at which to stop; by default 1e-12 of its size.
        max_iter: The most iterations to take; by default 500.
        callback: As for ``minimize``.
    """
    if bracket is not None:
        if np.shape(bracket) != (2,) or not np.isfinite(bracket).all() or np.size(x0) != 1:
            raise ValueError("a bracket is two finite numbers, and serves one equation only")
        x0 = (bracket[0] + bracket[1]) / 2 if x0 is None else x0
    x, log = starting_point(x0, tol, max_iter), Log(500 if max_iter is None else max_iter)
    equations, flat = Equations(g, x, log), x.ravel()
    with np.errstate(all="ignore"):
        slope = Equations(derivative, x, Log(0)).raw if derivative else _derivative(equations, flat)
        if bracket is None:
            return follow(
                "newton", _damped(equations, slope, flat, tol is None), x, log, tol, callback
            )
        low, high = sorted(map(float, bracket))
        ends = [float(equations(np.array([end]))[0]) for end in (low, high)]
    if not low <= flat[0] <= high:
        raise ValueError(f"x0 = {flat[0]:g} is outside the bracket ({low:g}, {high:g})")
    if not np.sign(ends[0]) * np.sign(ends[1]) <= 0:
        raise ValueError(
            f"g must change sign in the bracket, but it is {ends[0]:g} and {ends[1]:g} at the ends"
        )
    method = _bracketed(equations, slope, float(flat[0]), (low, high), ends)
    return follow("newton", method, x, log, tol, callback)


def _derivative(g: Equations, x0: Array) -> Function:
    if exact := traced(g.raw, x0):
        return exact
    if len(x0) > 30:
        return differences(g.raw, typical_sizes(x0))
    unit = np.where((first := g(x0)) == 0, 1, first)
    return differences(g.raw, Scales(lambda x: np.sum((g(x) / unit) ** 2), typical_sizes(x0)))


def _jacobian(slope: Function, x: Array) -> Array:
    matrix = evaluate(slope, x)
    if matrix.size != len(x) ** 2 and not np.isnan(matrix).all():
        raise ValueError(
            f"the derivative must be {len(x)} by {len(x)}, but its shape is {matrix.shape}"
        )
    return (
        matrix.reshape(len(x), -1) if matrix.size == len(x) ** 2 else np.full((len(x),) * 2, np.nan)
    )


def _damped(g: Equations, slope: Function, x: Array, relative: bool) -> Method:
    """If ``relative``, each unknown must settle beside its own size, not just the largest."""
    residual, least = g(x), 1e-6 * typical_sizes(x)
    peaks = np.abs(residual)
    if not np.isfinite(peaks).all():
        return "not_finite", "g is not finite at the start"
    while True:
        size = norm(residual)
        if size == 0:
            yield Iterate(x, residual, 0.0)
        jacobian = _jacobian(slope, x)
        if not np.isfinite(jacobian).all():
            return "not_finite", f"the derivative is not finite where |g| is {size:.3g}"
        *_, step, singular = lapack.dgesv(jacobian, -residual)
        if not (regular := not singular):
            step = -np.linalg.lstsq(jacobian, residual)[0]
        # A short step alone proves nothing: the derivative may be huge, or wrong.
        peaks = np.maximum(peaks, np.abs(residual))
        small = bool((np.abs(residual) <= 1e-6 * peaks).all())
        if not small and norm(step) <= 1e-9 * norm(x):  # as after a start next to the root
            small = size <= norm(g(x + 1e-9 * norm(x) / (norm(step) or 1) * step) - residual)
        solved = regular or norm(jacobian @ step + residual) <= max(
            0.1 * size, 4e-16 * norm(np.abs(jacobian) @ np.abs(x))
        )
        gap = norm(step) if solved and (regular or small) else math.inf
        each = not relative or (np.abs(step) <= 1e-10 * np.maximum(np.abs(x), least)).all()
        yield Iterate(x, residual, gap, settled=small and bool(each))

        def line(t: float, x: Array = x, step: Array = step) -> Trial:
            values = g(there := x + t * step)
            length = norm(values)
            length = length if math.isfinite(length) else math.inf
            return Trial(t, length, math.nan, Point(there, length, values))

        trial = Armijo()(line, Trial(0.0, size, -size, Point(x, size, residual)), 1.0)
        if trial is None:
            if small and gap <= 1e-7 * norm(x):
                return (
                    "converged",
                    f"converged as far as rounding in g allows, about {gap:.2g} from the root",
                )
            return "stalled", (
                f"no step makes |g| smaller than {size:.3g}. There may be no root near here, or "
                "the derivative may be zero or wrong: try another start, or give a bracket"
            )
        x, residual = trial.point.x, trial.point.gradient


def _bracketed(
    g: Equations, slope: Function, x: float, bracket: tuple[float, float], ends: list[float]
) -> Method:
    (low, high), rising = bracket, ends[0] < ends[1]
    x = bracket[ends.index(0)] if 0 in ends else x
    scale = max((abs(end) for end in ends if math.isfinite(end)), default=1.0)
    moves, seen = [math.inf] * 2, list(zip(bracket, ends, strict=True))
    while True:
        at = np.array([x])
        value = float(g(at)[0])
        if math.isnan(value):
            return "not_finite", f"g is not a number at {x:.17g}, inside the bracket"
        low, high = (x, high) if (value < 0) == rising else (low, x)
        step = float(-value / _jacobian(slope, at)[0, 0]) if value else 0.0
        gap, floor = (high - low) * bool(value), 4e-16 * abs(x)
        if value and abs(step) < min(gap, 1e-4 * max(abs(x), high - low)):
            # A change of sign just beyond Newton's step turns the estimate into a bound.
            reach = math.copysign(max(4 * abs(step), floor), step)
            if low < x + reach < high and g(at + reach)[0] * math.copysign(1, value) <= 0:
                gap = abs(reach)
        # At a root, unlike a jump or a pole, g is larger a little way off than it is here.
        seen.append((x, value))
        around = [pair for pair in seen if abs(pair[0] - x) >= 1e4 * gap] or seen[:2]
        nearest = min(around, key=lambda pair: abs(pair[0] - x))[1]
        vanishing = abs(value) <= max(abs(nearest) / 2, 1e-13 * scale)
        yield Iterate(at, np.array([value]), gap, bound=True, settled=vanishing)
        if not low < (low + high) / 2 < high or high - low < 1e-30 * min(
            bracket[1] - bracket[0], 1
        ):
            return "discontinuous", f"g changes sign at {x:.12g} by a jump or a pole, not at a root"
        target = x + step
        if not (low < target < high and abs(step) < moves[-2] / 2):
            target = _middle(low, high)
        x, moves = target, [moves[-1], abs(target - x)]


def _middle(low: float, high: float) -> float:
    """The midpoint; of the exponents, in a bracket too wide to halve its way down."""
    if high - low > 1e12 * max(min(abs(low), abs(high)), 1):
        return math.sinh((math.asinh(low) + math.asinh(high)) / 2)
    return (low + high) / 2
