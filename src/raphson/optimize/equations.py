"""What root finding and fixed-point iteration share: following iterates until they settle."""

from __future__ import annotations

import math
from collections.abc import Callable, Generator
from typing import Any, NamedTuple

import numpy as np

from raphson.arrays import Array
from raphson.optimize.derivatives import evaluate
from raphson.optimize.result import Log
from raphson.optimize.solution import Progress, Solution, Trail


class Iterate(NamedTuple):
    """``gap`` is the distance to the solution, and ``settled`` whether it may be believed."""

    x: Array
    residual: Array
    gap: float
    bound: bool = False
    settled: bool = True


# A method yields iterates, and returns a status and a message if it cannot go on.
Method = Generator[Iterate, None, tuple[str, str]]


def norm(v: Array) -> float:
    return math.hypot(*v.tolist()) if len(v) < 50 else float(np.linalg.norm(v))


class Equations:
    """The user's map from n numbers to n numbers, on flat vectors."""

    def __init__(self, function: Callable[[Any], Any], x0: Array, log: Log) -> None:
        self._function, self._shape, self._log = function, x0.shape, log

    def raw(self, x: Any) -> Any:
        self._log.nfev += 1
        return self._function(x.reshape(self._shape) if self._shape else x[0])

    def __call__(self, x: Array) -> Array:
        values = evaluate(self.raw, x).flatten()
        if len(values) != len(x) and not np.isnan(values).all():
            raise ValueError(
                f"the function must return {len(x)} numbers, but it returned {len(values)}"
            )
        return values if len(values) == len(x) else np.full(len(x), np.nan)


def follow(
    name: str,
    method: Method,
    x0: Array,
    log: Log,
    tol: float | None,
    callback: Callable[[Progress], Any] | None,
) -> Solution:
    trail, start = Trail(x0.shape, callback), x0.ravel()
    last = Iterate(start, np.full(len(start), np.nan), math.inf)
    with np.errstate(all="ignore"):
        while True:
            try:
                last = next(method)
            except StopIteration as end:
                status, message = end.value
                last = last._replace(bound=False)
                break
            log.nit = len(log.rows)
            size = norm(last.residual)
            log.record(name, size if x0.shape else float(last.residual[0]), last.gap, size, 1.0)
            trail.visit(log.nit, last.x, trail.shaped(last.residual), last.gap)
            after = f"after {log.nit:,} iterations"
            near = f"{'within' if last.bound else 'about'} {last.gap:.2g}"
            # A solution at zero has no size of its own, so the start lends it one.
            goal = tol or 1e-12 * max(norm(last.x), 1e-6 * min(norm(start), 1))
            if last.settled and last.gap <= max(goal, 4e-16 * norm(last.x)):
                status, message = "converged", f"converged {after}, {near} from the solution"
            elif trail.stopped:
                status, message = "stopped", f"the callback stopped the run {after}"
            elif log.nit >= log.max_iter:
                status, message = "max_iter", f"no solution was reached {after}; it is {near} away"
            else:
                continue
            break
    fun = trail.shaped(last.residual)
    return trail.solution(log, last.x, fun, status, message, last.gap, last.bound).announced()
