"""A cheap way up a well-behaved likelihood, which spares Newton's method all but one Hessian."""

from __future__ import annotations

import numpy as np

from raphson.arrays import Array
from raphson.likelihoods.problem import Problem
from raphson.linalg import cholesky
from raphson.optimize.directions import Step
from raphson.optimize.function import UserFunction
from raphson.optimize.loop import descend
from raphson.optimize.objective import Point
from raphson.optimize.result import Log
from raphson.optimize.solution import Trail
from raphson.optimize.solvers import LBFGS
from raphson.optimize.trust import Spectrum


def approach(
    problem: Problem, function: UserFunction, u0: Array, rows: int, tol: float
) -> tuple[Array, tuple[Log, Trail] | None]:
    """Where Newton's method should start, and the record of the way there.

    L-BFGS corrects the outer product of the rows' scores, which is taken again near the top.
    Unless that soon leads to a clear peak, whose Hessian is much like that product, it is all
    forgotten.
    """
    point, log, trail = function(u0), Log(0), Trail(u0.shape, None)
    goal = 4.0 * len(u0)

    def done(point: Point, step: Step) -> bool:
        if log.nit < log.max_iter and not 0 <= step.decrement <= goal:
            trail.visit(log.nit, point.x, point.value, step.decrement / 2)
        return 0 <= step.decrement <= goal

    for last, steps in (False, 10), (True, 18):
        if (factor := cholesky(problem.outer_product(point.x, function.typical))) is None:
            break
        log.max_iter = log.nit + steps
        run = descend(function, point, LBFGS(preconditioner=factor.solve), log, done)
        if run.status not in ("converged", "max_iter"):
            break
        point, goal = run.point, tol
        log.rows.pop()  # whoever goes on from this point records it again
        if last and run.step.decrement < 1e-4:
            root = factor.inverse_root()
            hessian = function.hessian_along(point.x, 2e-4 * rows**0.5 * root)
            ratios = Spectrum.of(root.T @ hessian @ root, np.ones(len(u0))).values
            if 1e-2 < ratios[0] <= ratios[-1] < 1e2 and Spectrum.of(hessian).values[0] > 1e-6:
                return point.x, (log, trail)
    return u0, None
