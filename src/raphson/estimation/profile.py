"""Minimising with some of the user's coefficients held fixed, and intervals that follow."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from raphson.arrays import Array
from raphson.estimation.firth import with_rough_curvature
from raphson.estimation.start import default_start
from raphson.estimation.state import Estimate
from raphson.objectives.firth import Firth
from raphson.objectives.likelihood import Likelihood
from raphson.optimize.directions import damped_cholesky
from raphson.optimize.loop import descend, within
from raphson.optimize.objective import Subspace
from raphson.optimize.result import Log
from raphson.optimize.solvers import Newton


class Unprofilable(Exception):
    """A restricted fit did not converge."""


@dataclass(frozen=True, eq=False)
class Restriction:
    """The coefficients ``fixed @ z`` are set, and the rest move along ``axes``.

    ``path`` changes the former by one each, while the rest follow as the curvature suggests.
    """

    model: Likelihood
    free: Array
    firth: bool
    z: Array
    fixed: Array
    path: Array
    axes: Array

    @classmethod
    def of(cls, state: Estimate, at: Array, firth: bool) -> Restriction:
        """Hold the coefficients ``at``. One that diverges needs the rows that are at their limit."""
        model, free, z = state.model, state.free, state.z
        if state.separation and (state.separation.signs[at] != 0).any():
            model, free = state.whole, state.identified
            z = default_start(model, free)
        hessian = model(z, "expected").hessian
        assert hessian is not None
        root = np.zeros((model.size, free.sum()))
        root[free] = damped_cholesky(hessian[np.ix_(free, free)]).inverse_root()
        picked = np.eye(model.size)[at].reshape(-1, *model.shape)
        fixed = model.basis.pull_back(picked).reshape(len(at), -1)
        q, r = np.linalg.qr((fixed @ root).T, mode="complete")
        path = root @ q[:, : len(at)] @ np.linalg.inv(r[: len(at)].T)
        return cls(model, free, firth, z, fixed, path, root @ q[:, len(at) :])

    def minimum(self, values: Array, near: Array) -> tuple[float, Array]:
        """The least objective at these values, and where; ``near`` is a solution nearby."""
        origin = near + self.path @ (values - self.fixed @ near)
        if not self.model(origin).finite:
            return math.inf, near
        x, bounded = np.zeros(self.axes.shape[1]), np.isfinite(self.model.family.domain).any()
        for wall in (1e-3, 1e-6, 1e-9) if bounded else (0.0,):
            model = replace(self.model, barrier=wall)
            objective = Subspace(
                Firth(model, self.free) if self.firth else model, origin, self.axes
            )
            if self.firth:
                run = with_rough_curvature(objective, x, 1e-13, Log(500))
            else:
                run = descend(objective, x, Newton(), Log(500), within(1e-11))
            if run.status == "not_finite":
                return math.inf, near
            if not within(1e-7)(run.point, run.step):
                raise Unprofilable
            x = run.point.x
        z = objective.embed(x)
        return (self.model(z).value if bounded else run.point.value), z


def limit(restriction: Restriction, goal: float, side: int, step: float) -> float:
    """Where one coefficient's profile, rising towards ``side``, crosses ``goal``."""
    from scipy.optimize import brentq

    inside = float((restriction.fixed @ restriction.z)[0])
    solved = {inside: restriction.z}

    def excess(value: float) -> float:
        nearest = min(solved, key=lambda known: abs(known - value))
        least, z = restriction.minimum(np.array([value]), solved[nearest])
        if math.isfinite(least):
            solved[value] = z
        return least - goal

    for _ in range(60):  # only a diverging coefficient starts outside its interval
        if excess(inside) < 0:
            break
        inside, step = inside - side * step, 1.5 * step
    first = step
    for _ in range(80):
        over = excess(inside + side * step)
        if over == math.inf:
            step /= 4
            if step < 1e-9 * first:  # the link's domain ends before the profile has risen
                return inside
        elif over > 0:
            return float(brentq(excess, inside, inside + side * step, xtol=1e-9 * first))
        else:
            inside, step = inside + side * step, 1.5 * step
    return side * math.inf
