"""Profile intervals for the parameters of a user's likelihood."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from raphson.arrays import Array
from raphson.errors import ConvergenceError
from raphson.estimation.profile import Unprofilable, limit
from raphson.likelihoods.fit import LikelihoodFit
from raphson.likelihoods.parameters import Parameters
from raphson.likelihoods.problem import Problem
from raphson.optimize.function import UserFunction
from raphson.optimize.loop import descend, within
from raphson.optimize.objective import Subspace
from raphson.optimize.result import Log
from raphson.optimize.solvers import TrustRegion

_REMOTE = 100.0  # a log or a logit beyond which a parameter is at the end of its range


@dataclass(frozen=True, eq=False)
class _Held:
    """One unconstrained coordinate held fixed, in the form that ``limit`` follows."""

    function: UserFunction
    z: Array
    fixed: Array
    errors: Array
    constrained: bool
    runaways: bool = False

    def minimum(self, values: Array, near: Array) -> tuple[float, Array]:
        held = self.fixed[0] != 0
        origin = np.where(
            held, np.clip(values, -_REMOTE, _REMOTE) if self.constrained else values, near
        )
        if held.all():
            value = self.function.value(origin)
            return value if math.isfinite(value) else math.inf, origin
        others = Subspace(self.function, origin * held, np.eye(len(held))[:, ~held])
        run = descend(others, origin[~held], TrustRegion(), Log(300), within(1e-10))
        if run.status == "not_finite":
            return math.inf, near
        if not within(1e-6)(run.point, run.step):
            raise Unprofilable
        return run.point.value, others.embed(run.point.x)


@np.errstate(all="ignore")
def intervals(fit: LikelihoodFit, problem: Problem, rise: float) -> Array:
    """Each transform is monotone, so limits found for a coordinate carry over to its parameter."""
    if fit.status == "not_converged":
        raise ValueError("profile intervals need a fit that reached its maximum")
    limits: list[list[float]] = []
    for k, (parameter, span) in enumerate(fit.parameters.spans):
        simplex = parameter.constraint == "simplex"
        for entry in range(parameter.size):
            each = list(fit.parameters.each)
            each[k] = replace(parameter, lead=entry) if simplex else parameter
            led = replace(problem, parameters=Parameters(tuple(each)))
            u = led.parameters.coordinates(fit.params)
            j, constrained = span.start + entry * (not simplex), bool(parameter.constraint)
            u = np.where(np.isfinite(u), u, np.sign(u) * 35)
            slope = led.parameters.jacobian(u)[len(limits), j]
            error = fit.se.iloc[len(limits)] / slope
            error = error if error > 0 else 1.0
            held = _Held(led.objective(u), u, np.eye(len(u))[[j]], np.array([error]), constrained)
            try:
                ends = [limit(held, -fit.loglik, rise, side) for side in (-1, 1)]
            except Unprofilable:
                raise ConvergenceError(
                    f"the profile of {parameter.labels[entry]} was lost"
                ) from None
            alone = replace(
                parameter, shape=(), constraint="unit" if simplex else parameter.constraint
            )
            limits.append([float(alone.value(np.array([end]))) for end in ends])
    return np.array(limits)
