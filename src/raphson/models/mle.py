"""Maximum likelihood for any model that the user can write down."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import autograd.numpy as anp
import numpy as np

from raphson import errors
from raphson.arrays import Array
from raphson.linalg import cholesky
from raphson.models.mle_fit import Alert, LikelihoodFit
from raphson.models.parameters import Parameters
from raphson.optimize import solvers
from raphson.optimize.derivatives import differences, evaluate, typical_sizes
from raphson.optimize.function import UserFunction
from raphson.optimize.minimize import Minimisation
from raphson.optimize.search import Wolfe
from raphson.optimize.solution import Solution, starting_point
from raphson.optimize.solvers import Solver
from raphson.optimize.trust import Spectrum

Given = Callable[[dict[str, Any], Any], Any]


@dataclass(frozen=True, eq=False)
class Problem:
    """The user's functions, in unconstrained coordinates."""

    loglik: Given
    score: Given | None
    information: Given | None
    parameters: Parameters
    data: Any

    def rows(self, u: Any) -> Any:
        return self.loglik(self.parameters.values(u), self.data)

    def objective(self, u0: Array) -> UserFunction:
        gradient = self._gradient if self.score else None
        function = UserFunction.of(lambda u: -anp.sum(self.rows(u)), u0, gradient)
        function.information = self._expected
        return function

    def _gradient(self, u: Array) -> Array:
        assert self.score is not None
        score = self.score(self.parameters.values(u), self.data)
        flat = self.parameters.flat(score) if isinstance(score, Mapping) else np.ravel(score)
        return np.asarray(-flat @ self.parameters.jacobian(u))

    def _expected(self, u: Array) -> Array:
        if self.information is None:
            scores = differences(self.rows, typical_sizes(u))(u).reshape(-1, len(u))
            return np.asarray(scores.T @ scores)
        jacobian = self.parameters.jacobian(u)
        matrix = np.atleast_2d(self.information(self.parameters.values(u), self.data))
        if matrix.shape != (len(jacobian),) * 2:
            raise ValueError(
                f"information must be {len(jacobian)} by {len(jacobian)}, not {matrix.shape}"
            )
        return np.asarray(jacobian.T @ matrix @ jacobian)


def mle(
    loglik: Given,
    start: Mapping[str, Any],
    data: Any,
    constraints: Mapping[str, str] | None = None,
    *,
    solver: str | Solver = "auto",
    score: Given | None = None,
    information: Given | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
) -> LikelihoodFit:
    """Maximise a log-likelihood over named parameters.

    Args:
        loglik: ``loglik(params, data)``, one value a row; ``params`` is a dict like ``start``.
        start: Numbers or arrays by name.
        data: Passed to the functions as it is.
        constraints: ``"positive"``, ``"unit"`` or ``"simplex"``, by name.
        solver: A name or an object from ``raphson.solvers``; by default trust-region Newton.
            ``"fisher"`` uses ``information`` or else the outer product of the rows' scores.
        score: ``score(params, data)``, the gradient of the total; by default automatic.
        information: ``information(params, data)``, the expected information of all the rows,
            with the parameters flattened in order. If given, the errors come from it, and
            otherwise from the Hessian.
        tol: How far below its maximum the log-likelihood may end; by default 1e-14.
        max_iter: The most iterations to take.

    Raises:
        DataError: The log-likelihood is not finite at the start.
        ConvergenceError: The automatic solver could not finish.
    """
    parameters, chosen = Parameters.of(start, constraints), solvers.resolve(solver)
    problem = Problem(loglik, score, information, parameters, data)
    u0 = starting_point(parameters.coordinates(start), tol, max_iter)
    method = chosen or (solvers.TrustRegion() if len(u0) <= 30 else solvers.LBFGS())
    if solver in ("fisher", "irls") and information is None:
        method = solvers.FisherScoring(search=Wolfe(flatness=0.3))  # its scale may be far off
    with np.errstate(all="ignore"):
        rows = evaluate(problem.rows, u0).ravel()
        if not np.isfinite(rows).all():
            bad = int(np.argmin(np.isfinite(rows)))
            raise errors.DataError(
                f"the log-likelihood is {rows[bad]} at the start, in row {bad} (counting from 0). "
                "Check that row for missing or impossible values, or change the start."
            )
        function = problem.objective(u0)
        job = Minimisation(function, method, tol or 1e-14, curved=True, own_gradient=bool(score))
        found = job.run(u0, max_iter)
        status, root, alerts = _judged(problem, function, found, tol)
    values = parameters.values(found.x)
    fit = LikelihoodFit(
        values, root, -found.fun, len(rows), status, found, tuple(alerts), parameters, problem
    )
    if status == "not_converged" and chosen is None and max_iter is None:
        raise errors.ConvergenceError(alerts[0][1], fit)
    for category, message in alerts:
        errors.warn(category, message)
    return fit


def _hessian(function: UserFunction, u: Array) -> Array:
    """Differenced twice over: the first time only to learn each parameter's natural scale."""
    rough = function.matrix(function.hess, u)
    unit = np.abs(rough.diagonal()) ** -0.5
    unit = np.where(np.isfinite(unit), np.minimum(unit, 10 * np.maximum(np.abs(u), 1)), 1.0)

    def slopes(v: Array) -> Array:
        return np.asarray(evaluate(function.grad, u + unit * v) * unit)

    zero, one = np.zeros(len(u)), np.ones(len(u))
    near, far = (function.matrix(differences(slopes, one, h), zero) for h in (0.01, 0.02))
    fine = (4 * near - far) / 3 / unit / unit[:, None]
    return fine if np.isfinite(fine).all() else rough


def _judged(
    problem: Problem, function: UserFunction, found: Solution, tol: float | None
) -> tuple[str, Array | None, list[Alert]]:
    """The status, a root of the covariance on the user's scale, and what to warn of."""
    u, parameters = found.x, problem.parameters

    def named(mask: Any) -> list[str]:
        return [p.name for p, span in parameters.spans() if mask[span].any()]

    def failed(why: str) -> tuple[str, None, list[Alert]]:
        why = why.replace(
            "f seems to have no minimum: it has fallen", "-loglik has no minimum: it fell"
        )
        return "not_converged", None, [(errors.ConvergenceWarning, f"no maximum was found: {why}.")]

    if found.status not in ("converged", "stalled", "saddle"):
        return failed(found.message)
    gradient, hessian = function(u).gradient, _hessian(function, u)
    spectrum = Spectrum.of(hessian)
    if running := named(_running(problem, function, u, found.fun)):
        constrained = {p.name for p in parameters.each if p.constraint}
        if set(running) <= constrained:
            names = ", ".join(running)
            said = f"the maximum is on the edge of the range of {names}: Wald errors do not apply."
            return "boundary", None, [(errors.BoundaryWarning, said)]
        return failed(f"the likelihood keeps rising as {', '.join(running)} runs to infinity")
    flat = np.abs(spectrum.values) < 1e-7
    left = np.sum(spectrum.slopes(gradient) ** 2 / np.maximum(spectrum.sizes, 1e-7)) / 2
    if spectrum.values[0] < -1e-6 or not left <= max(tol or 0, 1e-8):
        return failed(
            found.message
            if not found.success
            else f"the log-likelihood may still rise by {left:.2g}"
        )
    if flat.any():
        names = ", ".join(named((np.abs(spectrum.vectors[:, flat]) > 1e-3).any(axis=1)))
        said = f"the data do not determine {names}: the likelihood is flat, so there are no errors."
        return "converged", None, [(errors.RankWarning, said)]
    if problem.information and function.information:
        hessian = function.matrix(function.information, u)
    if (factor := cholesky(hessian)) is None:
        raise ValueError("the information matrix that was supplied is not positive definite")
    return "converged", parameters.jacobian(u) @ factor.inverse_root(), []


def _running(problem: Problem, function: UserFunction, u: Array, least: float) -> Array:
    """The coordinates that can go on outwards for ever at no loss, while going back costs."""
    slack, running = 1e-9 + 1e-13 * abs(least), np.zeros(len(u), bool)
    far = np.abs(u) > 8
    for mask in [*np.diag(far)[far], far, np.ones(len(u), bool)] if far.any() else []:
        onward = all(function.value(u * np.where(mask, k, 1)) <= least + slack for k in (1.2, 2))
        if onward and not running.any() and function.value(u * ~mask) > least + 1e3 * slack:
            running |= mask & far
    return running
