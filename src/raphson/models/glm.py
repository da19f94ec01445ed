"""The entry point for generalised linear models."""

from __future__ import annotations

from typing import Any

import numpy as np

import raphson.families as families
from raphson.errors import ConvergenceError, warn
from raphson.families import Family
from raphson.intake.extras import present
from raphson.intake.opening import opened
from raphson.intake.progress import progress_line
from raphson.intake.request import DEFAULT_MEMORY, Request
from raphson.models.assemble import fit_request
from raphson.models.fit import Fit
from raphson.optimize import solvers
from raphson.optimize.solvers import Solver
from raphson.runtime import serial_blas


def glm(
    formula: Any,
    data: Any,
    *,
    family: str | Family = "gaussian",
    link: str | None = None,
    intercept: bool = True,
    weights: Any = None,
    frequency: Any = None,
    trials: Any = None,
    offset: Any = None,
    exposure: Any = None,
    l1: float = 0.0,
    l2: float = 0.0,
    standardize: bool = False,
    firth: bool = False,
    covariance: str | None = "auto",
    cluster: Any = None,
    solver: str | Solver = "auto",
    start: Any = None,
    tol: float | None = None,
    max_iter: int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    memory: int | str = DEFAULT_MEMORY,
) -> Fit:
    """Fit a generalised linear model, as ``glm(formula, data)`` or ``glm(X, y)``.

    The result is the optimum, or its ``status`` and a warning say why there is none.

    Args:
        formula: A formula such as ``"y ~ age + C(region)"``, or a dense or sparse matrix.
        data: With a formula, a table, a dict of columns or a path; with a matrix, the response.
        family: A name, or an object from ``raphson.families``.
        link: The link's name; by default the family's own.
        intercept: With a matrix, whether to add an intercept as the first coefficient.
        weights: Precision weights. Like the next four, a column's name or an array.
        frequency: Counts of repeated rows.
        trials: Binomial trials; the response then counts successes.
        offset: Added to the linear predictor.
        exposure: Its logarithm is added to the linear predictor.
        l1: The lasso: minimise ``deviance / 2 + l1 * sum(abs(b))``, the intercept excepted.
        l2: The ridge: add ``l2 / 2 * sum(b**2)``. With ``l1``, this is the elastic net.
        standardize: Penalise the coefficients of columns scaled to unit variance.
        firth: Firth's bias-reduced estimate, which exists under separation too.
        covariance: ``"expected"`` or ``"observed"`` information, the robust ``"hc0"``,
            ``"hc1"`` or ``"hc3"``, or None to skip the work. ``"auto"`` is expected
            information unless the fit is penalised or very wide.
        cluster: Labels, or their column's name, for cluster-robust errors.
        solver: A name, or an object from ``raphson.solvers``.
        start: Coefficients shaped like ``coef``, or a dict of some by name.
        tol: The Newton decrement, over the dispersion, at which to stop.
        max_iter: The most iterations to take.
        threads: How many threads to use. The result does not depend on it.
        progress: Whether to show progress; by default on a terminal, after two seconds.
        memory: Files that need more than this, in bytes or as text such as ``"2GB"``, are
            streamed instead of loaded.

    Raises:
        DataError: The data or the formula cannot be used.
        ConvergenceError: The automatic solver could not finish.
    """
    request = Request(
        model=formula,
        data=data,
        family=families.resolve(family, link),
        extras=present(weights, frequency, trials, offset, exposure, cluster),
        intercept=intercept,
        l1=l1,
        l2=l2,
        standardize=standardize,
        firth=firth,
        covariance=covariance,
        solver=solvers.resolve(solver),
        start=start,
        tol=tol,
        max_iter=max_iter,
        threads=threads,
        progress=progress,
        memory=memory,
    )
    return fit_and_warn(request)


def fit_and_warn(request: Request) -> Fit:
    with (
        serial_blas,
        np.errstate(all="ignore"),
        progress_line(request.progress) as watch,
        opened(request) as inputs,
    ):
        fit, alerts = fit_request(request, inputs, watch)
    if fit.status == "not_converged" and request.solver is None and request.max_iter is None:
        raise ConvergenceError(fit.convergence.message, fit)
    for category, message in alerts:
        if category:
            warn(category, message)
    return fit
