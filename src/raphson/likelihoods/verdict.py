"""Whether a user's likelihood has reached a maximum, and the errors there."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from raphson import errors
from raphson.arrays import Array
from raphson.errors import Alert
from raphson.likelihoods.parameters import Parameters
from raphson.linalg import cholesky
from raphson.optimize.derivatives import differences, evaluate, second_differences
from raphson.optimize.function import UserFunction
from raphson.optimize.minimisation import Minimisation
from raphson.optimize.solution import Solution
from raphson.optimize.solvers import TrustRegion
from raphson.optimize.trust import Spectrum

_PLAIN = 1e-2  # the least eigenvalue, on a unit diagonal, of a Hessian that is far from singular


def _curvature(function: UserFunction, u: Array, axes: Array, h: float) -> tuple[Array, float]:
    """The Hessian along ``axes`` by extrapolated differences, and how far two steps disagree."""
    zero, one = np.zeros(len(u)), np.ones(len(u))

    def at(step: float) -> Array:
        if function.differenced:
            return second_differences(lambda v: function.value(u + axes @ v), zero, 2 * step * one)
        slopes = differences(lambda v: evaluate(function.grad, u + axes @ v) @ axes, one, step)
        return function.matrix(slopes, zero)

    near, far = at(h), at(2 * h)
    return (4 * near - far) / 3, float(np.abs(near - far).max() / np.abs(near).max())


def _hessian(function: UserFunction, u: Array) -> Array:
    """Differenced twice over: the first time only to learn each parameter's natural scale."""
    rough = function.matrix(function.hess, u)
    unit = np.abs(rough.diagonal()) ** -0.5
    unit = np.where(np.isfinite(unit), np.minimum(unit, function.scales(u)), 1.0)
    fine = _curvature(function, u, np.diag(unit), 0.01)[0] / unit / unit[:, None]
    return fine if np.isfinite(fine).all() else rough


def _inverse_root(function: UserFunction, u: Array, spectrum: Spectrum) -> Array | None:
    """A root of the inverse Hessian, or None where the likelihood is flat or kinked.

    It is measured along its own axes, in standard errors, since inverting a Hessian of
    correlated parameters would magnify the error of differencing.
    """
    axes = spectrum.vectors / np.sqrt(np.maximum(spectrum.sizes, 1e-13)) / spectrum.unit[:, None]
    for h in (5e-3, 5e-4):
        hessian, doubt = _curvature(function, u, axes, h)
        factor = cholesky(hessian) if doubt < 1e-3 else None
        if factor and np.linalg.eigvalsh(hessian)[0] > max(100 * doubt, 1e-4):
            return np.asarray(axes @ factor.inverse_root())
    return None


def _confirmed(function: UserFunction, u: Array, spectrum: Spectrum) -> Array | None:
    """As ``_inverse_root``, if the bend along each of a Hessian's own axes is just as it says.

    Every entry has a part in those bends, and they are measured over other steps than it was.
    """
    axes, here = (
        spectrum.vectors / np.sqrt(spectrum.sizes) / spectrum.unit[:, None],
        function.value(u),
    )
    step = min(max(0.03, 5e-4 * abs(here) ** 0.5), 1)  # clear of rounding
    for axis in axes.T:
        near, far = (
            (function.value(u + h * axis) + function.value(u - h * axis) - 2 * here) / h**2
            for h in (step, 2 * step)
        )
        if not (abs(near - far) < 1e-3 and abs((4 * near - far) / 3 - 1) < 2e-7):
            return None
    return np.asarray(axes)


def _shape(function: UserFunction, u: Array) -> tuple[Spectrum, Array | None]:
    """The Hessian's spectrum and ``_inverse_root``. At a plain peak, a rough Hessian will do."""
    spectrum = Spectrum.of(function.matrix(function.hess, u))
    for way in (_confirmed, _inverse_root) if spectrum.values[0] > _PLAIN else ():
        if (root := way(function, u, spectrum)) is not None:
            return spectrum, root
    spectrum = Spectrum.of(_hessian(function, u))
    return spectrum, _inverse_root(function, u, spectrum)


def polished(function: UserFunction, found: Solution) -> Solution:
    """Finish in uncorrelated coordinates where parameters are so correlated, as an intercept is
    with a slope on dates, that differences along their own axes mislead the solver."""
    u = found.x
    if not function.differenced or found.status not in ("converged", "stalled", "saddle"):
        return found
    if Spectrum.of(function.matrix(function.hess, u)).values[0] > _PLAIN:
        return found
    spectrum = Spectrum.of(_hessian(function, u))
    if abs(spectrum.values[0]) > 1e-4 or (axes := _inverse_root(function, u, spectrum)) is None:
        return found
    zero = np.zeros(len(u))
    inner = UserFunction.of(lambda v: function.value(u + axes @ v), zero)
    last = Minimisation(inner, TrustRegion(), 1e-14, curved=True).run(zero, 20)
    if not last.success:
        return found
    ending = {name: getattr(last, name) for name in ("fun", "status", "message", "gap")}
    return replace(found, x=u + axes @ last.x, **ending)


def judged(
    parameters: Parameters,
    function: UserFunction,
    found: Solution,
    tol: float | None,
    expected: bool,
) -> tuple[str, Array | None, list[Alert]]:
    """The status, a root of the covariance on the user's scale, and what to warn of."""
    u = found.x

    def named(mask: Any) -> list[str]:
        return [p.name for p, span in parameters.spans if mask[span].any()]

    def failed(why: str) -> tuple[str, None, list[Alert]]:
        why = why.replace(
            "f seems to have no minimum: it has fallen", "-loglik has no minimum: it fell"
        )
        return "not_converged", None, [(errors.ConvergenceWarning, f"no maximum was found: {why}.")]

    if found.status not in ("converged", "stalled", "saddle"):
        return failed(found.message)
    if running := named(mask := _running(function, u, found.fun)):
        constrained = {p.name for p in parameters.each if p.constraint}
        if set(running) <= constrained and _levels_off(function, u, found.fun, mask):
            names = ", ".join(running)
            said = f"the maximum is on the edge of the range of {names}: Wald errors do not apply."
            return "boundary", None, [(errors.BoundaryWarning, said)]
        return failed(
            f"the likelihood keeps rising as {', '.join(running)} runs to the end of its range"
        )
    gradient, (spectrum, root) = function(u).gradient, _shape(function, u)
    flat = np.abs(spectrum.values) < 1e-7
    left = np.sum(spectrum.slopes(gradient) ** 2 / np.maximum(spectrum.sizes, 1e-7)) / 2
    if root is not None and function.differenced:
        slopes = differences(lambda v: function.value(u + root @ v), np.ones(len(u)), 1e-4)
        left = np.sum(slopes(0 * u) ** 2) / 2
    elif root is not None:
        left = np.sum((gradient @ root) ** 2) / 2
    if spectrum.values[0] < -1e-6 or not left <= max(tol or 0, 1e-8):
        rising = f"the log-likelihood may still rise by {left:.2g}"
        return failed(rising if found.success else found.message)
    if root is None and flat.any():
        names = ", ".join(named((np.abs(spectrum.vectors[:, flat]) > 1e-3).any(axis=1)))
        said = f"the data do not determine {names}: the likelihood is flat, so there are no errors."
        return "converged", None, [(errors.RankWarning, said)]
    if expected and function.information:
        if (factor := cholesky(function.matrix(function.information, u))) is None:
            raise ValueError("the information matrix that was supplied is not positive definite")
        root = factor.inverse_root()
    if root is None:
        said = (
            "the log-likelihood is not smooth at its maximum, so the Hessian gives no errors. "
            "Supply information=."
        )
        return "converged", None, [(errors.ConvergenceWarning, said)]
    return "converged", parameters.jacobian(u) @ root, []


def inward(function: UserFunction, u: Array, least: float) -> Array | None:
    """A better point nearer the middle of some range. Far out on a log or logit scale every
    likelihood is flat, so a long step can strand a solver there."""
    goal = least - 1e-6 - 1e-12 * abs(least)
    for j in np.flatnonzero(np.abs(u) > 8):
        points = np.tile(u, (16, 1))
        points[:, j] = np.sign(u[j]) * np.r_[np.arange(12), np.geomspace(12, abs(u[j]), 5)[:4]]
        values = np.nan_to_num([function.value(point) for point in points], nan=np.inf)
        if values.min() < goal:
            return np.asarray(points[values.argmin()])
    return None


def _levels_off(function: UserFunction, u: Array, least: float, running: Array) -> bool:
    """Whether the likelihood has a limit out here, unlike a density that becomes a spike."""
    return function.value(np.where(running, 0.99 * u, u)) < least + 1e-2


def _running(function: UserFunction, u: Array, least: float) -> Array:
    """The coordinates that can go on outwards for ever at no loss, while going back costs."""
    slack, running = 1e-9 + 1e-13 * abs(least), np.zeros(len(u), bool)
    far = np.abs(u) > 8
    for mask in [*np.diag(far)[far], far, np.ones(len(u), bool)] if far.any() else []:
        onward = all(function.value(u * np.where(mask, k, 1)) <= least + slack for k in (1.2, 2))
        if onward and not running.any() and function.value(u * ~mask) > least + 1e3 * slack:
            running |= mask & far
    return running
