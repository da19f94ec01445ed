"""A priori bounds: what the constants of a problem promise before any step is taken.

``excess`` is f(x0) - p*, and the Hessian lies between ``strong_convexity`` (m) and
``smoothness`` (M) times the identity.
"""

from __future__ import annotations

import math


def _check(excess: float, tol: float, m: float, top: float) -> None:
    if not (excess >= 0 and tol > 0 and 0 < m <= top < math.inf):
        raise ValueError(
            "the bound needs excess >= 0, tol > 0 and 0 < strong_convexity <= smoothness"
        )


def gradient_descent_iterations(
    excess: float,
    tol: float,
    *,
    strong_convexity: float,
    smoothness: float,
    step: float | None = None,
) -> int:
    """Iterations after which f - p* <= tol, by a fixed step or, without one, exact searches.

    Each multiplies the excess by at most 1 - m t (2 - M t). An exact search does as well
    as t = 1 / M.
    """
    _check(excess, tol, strong_convexity, smoothness)
    t = 1 / smoothness if step is None else step
    if not 0 < t < 2 / smoothness:
        raise ValueError(
            f"no step outside (0, 2 / smoothness) is sure to converge, and step is {t}"
        )
    gain = strong_convexity * t * (2 - smoothness * t)
    if excess <= tol or gain >= 1:
        return int(excess > tol)
    return math.ceil(math.log(tol / excess) / math.log1p(-gain))


def newton_iterations(
    excess: float,
    tol: float,
    *,
    strong_convexity: float,
    smoothness: float,
    hessian_lipschitz: float,
    share: float = 1e-4,
    shrink: float = 0.1,
) -> int:
    """Iterations after which damped Newton has f - p* <= tol.

    The damped phase lowers f by a fixed amount at each step, and the rest doubles the correct
    digits. ``share`` is Armijo's, and ``shrink`` the most that a trial step is cut at once.
    """
    _check(excess, tol, strong_convexity, smoothness)
    if not (hessian_lipschitz >= 0 and 0 < share < 0.5 and 0 < shrink < 1):
        raise ValueError(
            "the bound needs hessian_lipschitz >= 0, 0 < share < 0.5 and 0 < shrink < 1"
        )
    if excess <= tol or hessian_lipschitz == 0:
        return int(excess > tol)
    m = strong_convexity
    switch = min(1, 3 * (1 - 2 * share)) * m * m / hessian_lipschitz
    fall = share * shrink * switch**2 * m / smoothness**2
    digits = math.log2(2 * m**3 / hessian_lipschitz**2 / tol)
    return math.ceil(excess / fall + math.log2(max(digits, 1)))


def fixed_point_bound(lipschitz: float, first_step: float, iterations: int) -> float:
    """The most that iterate n can be from the fixed point: L^n / (1 - L) * |x1 - x0|."""
    if not 0 <= lipschitz < 1:
        raise ValueError(f"a contraction has 0 <= lipschitz < 1, not {lipschitz!r}")
    return lipschitz**iterations / (1 - lipschitz) * abs(first_step)
