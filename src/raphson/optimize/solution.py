"""The result of minimising or solving the user's own function."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from raphson.arrays import Array
from raphson.errors import ConvergenceWarning, warn
from raphson.optimize.result import Log, Rate, Result, observed_rate

if TYPE_CHECKING:
    import pandas as pd


def starting_point(x0: Any, tol: float | None, max_iter: int | None) -> Array:
    """Check the arguments that every routine shares, and return a copy of ``x0``."""
    if tol is not None and not (isinstance(tol, Real) and tol > 0):
        raise ValueError(f"tol must be a positive number, not {tol!r}")
    if max_iter is not None and not (isinstance(max_iter, Integral) and max_iter >= 0):
        raise ValueError(f"max_iter must be a whole number from 0 up, not {max_iter!r}")
    if np.iscomplexobj(x0):
        raise ValueError("x0 must be real; give the real and imaginary parts as separate variables")
    x = np.array(x0, float)
    if x.size == 0 or not np.isfinite(x).all():
        raise ValueError(f"x0 must be one or more finite numbers, not {x0!r}")
    return x


class Progress(NamedTuple):
    """What a callback is shown. It stops the run by returning True."""

    nit: int
    x: Any
    fun: Any
    gap: float


@dataclass(frozen=True, eq=False)
class Solution(Result):
    """A result for the user's own function, with the iterates if there are at most 100 variables.

    ``moves`` are the lengths of the steps, by which the rate is judged.
    """

    x: Any
    fun: Any
    path: Array | None = field(default=None, repr=False)
    moves: tuple[float, ...] = field(default=(), repr=False)

    @property
    def history(self) -> pd.DataFrame:
        history = super().history
        return history if self.path is None else history.assign(x=list(self.path))

    @property
    def rate(self) -> Rate | None:
        floor = 1e-13 * float(np.max(np.abs(self.x)))
        return observed_rate([move for move in self.moves if move > floor])

    def announced(self) -> Solution:
        """Warn if this is a failure."""
        if not self.success and self.status != "stopped":
            warn(ConvergenceWarning, self.message)
        return self


class Trail:
    """Follows a run for its ``Solution``, and shows each iterate to a callback."""

    def __init__(self, shape: tuple[int, ...], callback: Callable[[Progress], Any] | None) -> None:
        self.shape, self._callback = shape, callback
        self.stopped = False
        self._last: Array | None = None
        self._path: list[Array] = []
        self._moves: list[float] = []

    def shaped(self, x: Array) -> Any:
        return x.reshape(self.shape).copy() if self.shape else float(x[0])

    def visit(self, nit: int, x: Array, fun: Any, gap: float) -> None:
        if self._last is not None:
            move = x - self._last
            self._moves.append(math.sqrt(move.dot(move)))
        self._last = x
        if len(x) <= 100:
            self._path.append(x.reshape(self.shape))
        self.show(nit, x, fun, gap)

    def show(self, nit: int, x: Array, fun: Any, gap: float) -> None:
        if self._callback and nit:
            try:
                self.stopped = bool(self._callback(Progress(nit, self.shaped(x), fun, gap)))
            except StopIteration:
                self.stopped = True

    def solution(
        self, log: Log, x: Array, fun: Any, status: str, message: str, gap: float, bound: bool
    ) -> Solution:
        return Solution(
            self.shaped(x),
            fun,
            status,
            message,
            log.nit,
            log.nfev,
            gap,
            "bound" if bound else "estimate",
            tuple(log.rows),
            log.nhev,
            np.array(self._path) if self._path else None,
            tuple(self._moves),
        )
