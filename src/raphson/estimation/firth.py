"""Maximising Firth's penalised likelihood."""

from __future__ import annotations

from raphson.arrays import Array
from raphson.linalg import damped_cholesky
from raphson.optimize.loop import Run, descend, within
from raphson.optimize.objective import Objective
from raphson.optimize.result import Log
from raphson.optimize.solvers import LBFGS


def with_rough_curvature(objective: Objective, x: Array, tolerance: float, log: Log) -> Run:
    """Minimise an objective whose Hessian is known only roughly.

    Scoring alone crawls in small samples, where the penalty's curvature rivals the
    likelihood's. L-BFGS learns the difference, and restarts as the information moves.
    """
    point = objective(x, "expected")
    while True:
        assert point.hessian is not None
        solver, before = LBFGS(preconditioner=damped_cholesky(point.hessian).solve), log.nit
        run = descend(objective, point, solver, log, within(tolerance), lambda rows: len(rows) > 8)
        if run.status in ("max_iter", "not_finite") or log.nit == before:
            return run
        point = run.point if run.point.hessian is not None else objective(run.point.x, "expected")
