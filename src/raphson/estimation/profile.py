"""Minimising with some of the user's coefficients held fixed, and intervals that follow."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from raphson.arrays import Array
from raphson.estimation.boundary import behind_walls, clearance, is_bounded, without_wall
from raphson.estimation.firth import with_rough_curvature
from raphson.estimation.floor import floored
from raphson.estimation.start import default_start, inside
from raphson.estimation.state import Estimate
from raphson.inference.covariance import embedded_root
from raphson.linalg import damped_cholesky, submatrix
from raphson.objectives.firth import Firth
from raphson.objectives.likelihood import Likelihood
from raphson.optimize.loop import descend, within
from raphson.optimize.objective import Objective, Subspace
from raphson.optimize.result import Log
from raphson.optimize.solvers import Newton

_PINNED = 1e-5  # of the most room that any row has


class Unprofilable(Exception):
    """A restricted fit did not converge."""


class Profile(Protocol):
    """What ``limit`` needs of an objective with one coefficient held; see ``Restriction``."""

    @property
    def z(self) -> Array: ...

    @property
    def fixed(self) -> Array: ...

    @property
    def errors(self) -> Array: ...

    @property
    def runaways(self) -> int: ...

    def minimum(self, values: Array, near: Array) -> tuple[float, Array]: ...


@dataclass(frozen=True, eq=False)
class Restriction:
    """The coefficients ``fixed @ z`` are set, and the rest move along ``axes``.

    ``path`` changes the former by one each, while the rest follow as the curvature suggests,
    and ``errors`` are their standard errors by that curvature. ``runaways`` counts the
    model's separated rows: if there are any, ``z`` is no optimum.
    """

    model: Likelihood
    free: Array
    firth: bool
    z: Array
    fixed: Array
    path: Array
    axes: Array
    errors: Array
    runaways: int

    @classmethod
    def of(cls, state: Estimate, at: Array, firth: bool) -> Restriction:
        """Hold the coefficients ``at``. One that diverges needs the separated rows back."""
        model, free, z, runaways = state.model, state.free, state.z, 0
        if state.separation and (state.separation.signs[at] != 0).any():
            model, free = state.whole, state.identified
            z, runaways = default_start(model, free), state.separation.count
        # The information is infinite on the edge, so an inner point lends its own.
        inner = default_start(model, free) if state.status == "boundary" else z
        hessian = model(inner, "expected").hessian
        assert hessian is not None
        root = embedded_root(damped_cholesky(submatrix(hessian, free)), free).full()
        picked = np.eye(model.size)[at].reshape(-1, *model.shape)
        fixed = model.basis.pull_back(picked).reshape(len(at), -1)
        q, r = np.linalg.qr((fixed @ root).T, mode="complete")
        path = root @ q[:, : len(at)] @ np.linalg.inv(r[: len(at)].T)
        axes, errors = root @ q[:, len(at) :], np.linalg.norm(r, axis=0)
        return cls(model, free, firth, z, fixed, path, axes, errors, runaways)

    def minimum(self, values: Array, near: Array) -> tuple[float, Array]:
        """The least objective at these values, and where; ``near`` is a solution nearby."""
        if bounded := is_bounded(self.model):  # a wall needs a start well clear of the edge
            near = default_start(self.model, self.free)
        guess = near + self.path @ (values - self.fixed @ near)
        origin = inside(self.model, guess, self.axes) if bounded else guess
        if origin is None or not self.model(origin).finite:
            return math.inf, near

        def along(objective: Objective) -> Subspace:
            return Subspace(objective, origin, self.axes)

        x, solver, log = np.zeros(self.axes.shape[1]), floored(Newton()), Log(1000)
        if self.firth:
            runs = [with_rough_curvature(along(Firth(self.model, self.free)), x, 1e-13, log)]
        elif bounded:
            runs = list(behind_walls(self.model, along, x, solver, log, self.runaways))
            # Near the end of a coefficient's range, the domain is too thin for low walls.
            runs = runs[:-1] if len(runs) > 2 and not runs[-1].converged else runs
        else:
            runs = [descend(along(self.model), x, solver, log, within(1e-11))]
        if (run := runs[-1]).status == "not_finite":
            return math.inf, near
        if not (run.converged or within(1e-7)(run.point, run.step)):
            # A held value all but on the end of its range pins some row to the edge, whose
            # curvature then swamps the rest. Such a value counts as past that end.
            if bounded and (clear := clearance(self.model, origin)).least < _PINNED * clear.most:
                return math.inf, near
            raise Unprofilable
        path = [origin + self.axes @ each.point.x for each in runs[-2:]]
        return (
            without_wall(self.model, path[0], path[-1]) if bounded else (run.point.value, path[-1])
        )


def limit(restriction: Profile, best: float, rise: float, side: int) -> float:
    """Where one coefficient's profile, going towards ``side``, has risen so far from its best."""
    from scipy.optimize import brentq

    at = float((restriction.fixed @ restriction.z)[0])
    step = math.sqrt(2 * rise) * float(restriction.errors[0])
    solved = {at: restriction.z}
    known = {} if restriction.runaways else {at: best}

    def excess(value: float) -> float:
        if value not in known:
            nearest = min(solved, key=lambda other: abs(other - value))
            known[value], z = restriction.minimum(np.array([value]), solved[nearest])
            if math.isfinite(known[value]):
                solved[value] = z
        return known[value] - best - rise

    for _ in range(60):  # only a diverging coefficient starts outside its interval
        if excess(at) < 0:
            break
        at, step = at - side * step, 1.5 * step
    else:
        raise Unprofilable
    first = step
    for _ in range(80):
        over = excess(at + side * step)
        if over == math.inf:
            step /= 4
            if step < 1e-9 * first:  # the link's domain ends before the profile has risen
                return at
        elif over > 0:
            return float(brentq(excess, at, at + side * step, xtol=1e-9 * first))
        else:
            at, step = at + side * step, 1.5 * step
    return side * math.inf
