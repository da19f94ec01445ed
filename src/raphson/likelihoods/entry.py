"""Maximum likelihood for any model that the user can write down."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from raphson import errors
from raphson.likelihoods.approach import approach
from raphson.likelihoods.fit import LikelihoodFit
from raphson.likelihoods.minibatches import TOLERANCE, by_minibatches
from raphson.likelihoods.parameters import Parameters
from raphson.likelihoods.problem import Given, Problem
from raphson.likelihoods.verdict import inward, judged, polished
from raphson.optimize import solvers
from raphson.optimize.derivatives import evaluate
from raphson.optimize.minimisation import Minimisation
from raphson.optimize.search import Wolfe
from raphson.optimize.solution import starting_point
from raphson.optimize.solvers import Solver
from raphson.optimize.stochastic import Stochastic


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
        solver: A name or an object from ``raphson.solvers``; by default trust-region Newton,
            after cheaper steps if they lead straight to a peak.
            ``"fisher"`` uses ``information`` or else the outer product of the rows' scores.
            ``"sgd"``, ``"adagrad"`` and ``"adam"`` take minibatches of the data's rows.
        score: ``score(params, data)``, the gradient of the total; by default automatic.
        information: ``information(params, data)``, the expected information of all the rows,
            with the parameters flattened in order. If given, the errors come from it, and
            otherwise from the Hessian.
        tol: How far below its maximum the log-likelihood may end; by default 1e-14, or 0.005
            for a stochastic solver.
        max_iter: The most iterations to take, or for a stochastic solver the most epochs.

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
        function = problem.objective(u0, isinstance(method, solvers.FisherScoring))
        if isinstance(method, Stochastic):
            tol = tol or TOLERANCE
            found = by_minibatches(problem, function, u0, len(rows), method, tol, max_iter)
        else:
            job = Minimisation(function, method, tol or 1e-14, curved=True, trifle=1e-9)
            job.own_gradient, job.escape = bool(score), partial(inward, function)
            begun = None
            if 5 <= len(u0) <= 30 and not (chosen or score) and max_iter is None:
                u0, begun = approach(problem, function, u0, len(rows), tol or 1e-14)
            found = polished(function, job.run(u0, max_iter, begun=begun))
        status, root, alerts = judged(parameters, function, found, tol, bool(information))
        values = parameters.values(found.x)
    fit = LikelihoodFit(
        values, root, -found.fun, len(rows), status, found, tuple(alerts), parameters, problem
    )
    if status == "not_converged" and chosen is None and max_iter is None:
        raise errors.ConvergenceError(alerts[0][1], fit)
    for category, message in alerts:
        if category:
            errors.warn(category, message)
    return fit
