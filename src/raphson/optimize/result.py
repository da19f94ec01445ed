"""The record of a run."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean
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
    """Errors shrink as e' = constant * e ** order; at order 1, the constant is their ratio."""

    order: float
    constant: float

    @property
    def kind(self) -> str:
        if self.order == 1:
            return "linear" if self.constant < 0.9999 else "sublinear"
        return "quadratic" if self.order == 2 else "superlinear"


def observed_rate(errors: Sequence[float]) -> Rate | None:
    """The order of convergence that the last errors show, if there are enough to show one."""
    logs = [math.log(error) for error in errors if 0 < error < math.inf][-21:]
    falls = [before - after for before, after in pairwise(logs)]
    if len(falls) < 2 or sum(falls) <= 0:
        return None
    order = falls[-1] / falls[-2] if falls[-2] > 0 else 0.0
    steady = len(falls) < 3 or falls[-2] > 1.3 * falls[-3]
    if not (steady and 1.75 < order < 2.4 and falls[-1] > 3):
        late, early = fmean(falls[-3:]), fmean(falls[-9:-3] or falls[:1])
        if not (late > 1.5 and late > 1.5 * early):
            return Rate(1.0, math.exp(-fmean(falls[-(len(falls) // 2 * 2) :][-10:])))
        order = min(max(order if steady else (late / max(early, late / 8)) ** 0.25, 1.05), 5)
    order = float(round(order)) if order > 1.75 and (order < 2.4 or steady) else order
    return Rate(order, math.exp(min(logs[-1] - order * logs[-2], 700)))


@dataclass
class Log:
    """The iterations so far. Runs that share one share its budget."""

    max_iter: int
    watch: Callable[[Iteration], None] | None = None
    nit: int = 0
    nfev: int = 0
    nhev: int = 0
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
    nhev: int = 0  # products with the Hessian

    @property
    def success(self) -> bool:
        return self.status == "converged"

    @property
    def history(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(list(self.iterations), columns=list(Iteration._fields))

    @property
    def rate(self) -> Rate | None:
        """The observed order of convergence, with errors measured as the root of the gap."""
        return observed_rate([math.sqrt(row.gap) for row in self.iterations if row.gap > 1e-26])
