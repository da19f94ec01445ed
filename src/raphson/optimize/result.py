"""The record of a run."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

from raphson.arrays import Array

if TYPE_CHECKING:
    import pandas as pd


class Iteration(NamedTuple):
    """One row of a history."""

    nit: int
    fun: float
    gap: float
    grad_norm: float
    step: float  # the multiple of the previous direction that led here
    nfev: int
    seconds: float
    method: str


class Rate(NamedTuple):
    """Errors shrink as e' = constant * e ** order."""

    order: float
    constant: float


@dataclass
class Log:
    """The iterations so far. Runs that share one share its budget."""

    max_iter: int
    watch: Callable[[Iteration], None] | None = None
    nit: int = 0
    nfev: int = 0
    rows: list[Iteration] = field(default_factory=list)
    began: float = field(default_factory=time.perf_counter)

    def record(self, method: str, fun: float, gap: float, grad_norm: float, step: float) -> None:
        seconds = time.perf_counter() - self.began
        self.rows.append(Iteration(self.nit, fun, gap, grad_norm, step, self.nfev, seconds, method))
        if self.watch:
            self.watch(self.rows[-1])


@dataclass(frozen=True, eq=False)
class Result:
    """Where a solver stopped and why. ``gap`` is how far ``fun`` may be above the minimum."""

    x: Array
    fun: float
    status: str
    message: str
    nit: int
    nfev: int
    gap: float
    gap_kind: Literal["bound", "estimate"] = "estimate"
    iterations: tuple[Iteration, ...] = field(default=(), repr=False)

    @property
    def success(self) -> bool:
        return self.status == "converged"

    @property
    def history(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(list(self.iterations), columns=list(Iteration._fields))

    @property
    def rate(self) -> Rate | None:
        """The order of convergence seen in the last three iterations, if they show one."""
        errors = [math.sqrt(row.gap) for row in self.iterations if row.gap > 1e-26][-3:]
        if len(errors) < 3 or not errors[0] > errors[1] > errors[2]:
            return None
        order = math.log(errors[2] / errors[1]) / math.log(errors[1] / errors[0])
        return Rate(order, errors[2] / errors[1] ** min(order, 10))
