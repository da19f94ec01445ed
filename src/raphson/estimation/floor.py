"""A step rule that knows a deviance cannot fall below zero."""

from __future__ import annotations

from dataclasses import dataclass, replace

from raphson.optimize.search import Line, Search, Trial
from raphson.optimize.solvers import Solver


@dataclass(frozen=True)
class _AboveZero:
    """Where a badly fitted row has no curvature left, Newton's step can be 1e20 too long.

    It then promises to gain many times the whole deviance, which tells how far to cut it.
    """

    search: Search

    def __call__(self, line: Line, here: Trial, first: float) -> Trial | None:
        if -here.slope * first > 100 * (abs(here.value) + here.point.scale):
            first = (abs(here.value) + here.point.scale) / -here.slope
        return self.search(line, here, first)


def floored(solver: Solver) -> Solver:
    """A Newton method fit for flat tails. Other solvers bound their own steps."""
    if solver.direction().need is None:
        return solver
    return replace(solver, search=_AboveZero(solver.rule))
