"""Functional iteration."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from raphson.arrays import Array
from raphson.optimize.equations import Equations, Iterate, Method, follow, norm
from raphson.optimize.result import Log
from raphson.optimize.solution import Progress, Solution, starting_point
from raphson.optimize.theory import fixed_point_bound

if TYPE_CHECKING:
    import pandas as pd

_PATIENCE = 200  # iterations without a shorter step, after which the map is not contracting


@dataclass(frozen=True, eq=False)
class Contraction(Solution):
    """The result of plain iteration under a Lipschitz constant; its history has ``a_priori``."""

    lipschitz: float = 0.0

    @property
    def history(self) -> pd.DataFrame:
        first = self.iterations[0].grad_norm
        bounds = [fixed_point_bound(self.lipschitz, first, row.nit) for row in self.iterations]
        return super().history.assign(a_priori=bounds)


def fixed_point(
    f: Callable[[Any], Any],
    x0: Any,
    lipschitz: float | None = None,
    *,
    anderson: int = 0,
    tol: float | None = None,
    max_iter: int | None = None,
    callback: Callable[[Progress], Any] | None = None,
) -> Solution:
    """Solve x = f(x) by iterating f. Failure gives ``success=False`` and a warning.

    Args:
        f: A function that returns as many numbers as it takes.
        x0: Where to start.
        lipschitz: A constant L < 1 with |f(a) - f(b)| <= L |a - b| in the Euclidean norm. The
            gap is then the guaranteed |f(x) - x| / (1 - L), unless the iterates disprove L.
        anderson: How many earlier iterates Anderson's acceleration may blend; True means 5.
        tol: The distance to the fixed point at which to stop; by default 1e-12 of its size.
        max_iter: The most iterations to take; by default 10,000.
        callback: As for ``minimize``.
    """
    if lipschitz is not None and not 0 <= lipschitz < 1:
        raise ValueError(f"lipschitz must be at least 0 and below 1, not {lipschitz!r}")
    if anderson < 0:
        raise ValueError(f"anderson must be zero or more, not {anderson!r}")
    x, log = starting_point(x0, tol, max_iter), Log(10_000 if max_iter is None else max_iter)
    method = _iterates(
        Equations(f, x, log), x.ravel(), lipschitz, 5 if anderson is True else anderson
    )
    found = follow("anderson" if anderson else "iteration", method, x, log, tol, callback)
    if lipschitz is None or anderson or found.gap_kind != "bound":
        return found
    return Contraction(**vars(found), lipschitz=lipschitz)


def _iterates(f: Equations, x: Array, lipschitz: float | None, memory: int) -> Method:
    past: deque[tuple[Array, Array]] = deque(maxlen=min(memory, len(x)) + 1)
    shrinks: deque[float] = deque(maxlen=10)
    image, best, waited = f(x), math.inf, 0
    first = norm(image - x)
    while True:
        residual = image - x
        size, rounding = norm(residual), 4e-16 * norm(x)
        if not math.isfinite(size):
            return "not_finite", "the iterates have left the domain of f, or overflowed"
        if past and (moved := norm(x - past[-1][0])) > 1e3 * rounding:
            if (
                lipschitz is not None
                and norm(image - past[-1][1]) > lipschitz * moved * (1 + 1e-9) + 4 * rounding
            ):
                lipschitz = None
            # Near a fixed point, the residual changes by (1 - slope) times the move.
            shrinks.append(norm(residual - (past[-1][1] - past[-1][0])) / moved)
        if lipschitz is not None:
            gap = size / (1 - lipschitz)
        elif shrinks:
            gap = size / max(min(shrinks), 1e-300)
        else:
            gap = size if size <= rounding else math.inf
        yield Iterate(x, residual, gap, lipschitz is not None)
        best, waited = (size, 0) if size < best * (1 - 1e-12) else (best, waited + 1)
        if waited > 10 and size <= 100 * rounding:
            return (
                "converged",
                f"converged as far as rounding in f allows, about {gap:.2g} from the solution",
            )
        if waited > _PATIENCE or size > 1e30 * first:
            return "not_contracting", (
                f"f does not contract here: the step was {first:.3g} at first and is now "
                f"{size:.3g}. Try anderson=True, iterate (x + f(x)) / 2, "
                "or solve f(x) - x = 0 with root"
            )
        past.append((x, image))
        x, image = _advance(f, past, size)


def _advance(f: Equations, past: deque[tuple[Array, Array]], size: float) -> tuple[Array, Array]:
    """Anderson's blend of past images with the least residual or, if that is worse, the last."""
    plain = past[-1][1]
    if len(past) > 1:
        points, images = (np.array(side) for side in zip(*past, strict=True))
        residuals = images - points
        shares = np.linalg.lstsq(np.diff(residuals, axis=0).T, residuals[-1], 1e-12)[0]
        blend = plain - shares @ np.diff(images, axis=0)
        if norm((image := f(blend)) - blend) < 2 * size:
            return blend, image
    return plain, f(plain)
