"""From a request to a fit."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from raphson import errors
from raphson.arrays import Array
from raphson.design import Design
from raphson.errors import Alert
from raphson.estimation import Estimate, estimate_with_theta
from raphson.estimation.least_squares import refined
from raphson.families import NegativeBinomial
from raphson.intake.inputs import Inputs
from raphson.intake.opening import readable
from raphson.intake.request import ROBUST, Request
from raphson.models import figures, verdicts
from raphson.models.covariance import covariance_root
from raphson.models.fit import Fit
from raphson.models.overdispersion import overdispersion
from raphson.models.overflow import refusing_overflow
from raphson.models.predictor import Predictor
from raphson.models.unpenalised import refuse_undetermined_words
from raphson.optimize.result import Iteration, Log, Result


def fit_request(
    request: Request, inputs: Inputs, watch: Callable[[Iteration], None] | None = None
) -> tuple[Fit, list[Alert]]:
    """The fit, and what the user should be told of it."""
    model = request.likelihood(inputs)
    if not (request.penalised or request.firth or inputs.distant):
        refuse_undetermined_words(inputs, model)
    settings = request.settings(inputs, model)
    budget = request.solver.max_iter if request.solver else 1000
    log = Log(budget if request.max_iter is None else request.max_iter, watch)
    with refusing_overflow(inputs):
        state, se_theta = estimate_with_theta(model, settings, log)

    family, spec = state.whole.family, inputs.spec
    beta = state.beta
    direct = settings.solver is None and not request.penalised
    if model.linear and direct and state.status == "converged":
        beta = refined(state, inputs.design)
    estimates, diverging = _reported(state, beta)
    deviance, rank = figures.deviance(state, request.firth), state.rank
    if family.has_dispersion and deviance < 1e-290 and 0 < np.abs(model.tally.y).max() < 1e-120:
        raise errors.DataError("the response is so small that its squares underflow. Rescale it.")
    loglik = figures.loglik(state.whole, inputs.nobs, deviance)
    df_resid = figures.df_resid(state, inputs)
    dispersion = figures.dispersion(state, deviance, df_resid)
    covariance = request.information(model)
    root = covariance_root(state, covariance, dispersion)
    penalised = request.firth or request.penalised
    kind = None if penalised and not state.separation else verdicts.separation_kind(state)
    fitted = state.status != "not_converged" and len(state.model.source) > 0
    poisson_limit = fitted and se_theta is not None and not isinstance(family, NegativeBinomial)
    status = "boundary" if poisson_limit and state.status == "converged" else state.status
    result = _result(state, beta, log)

    alerts = _alerts(state, inputs, kind, diverging)
    if state.status == "not_converged":
        alerts.append((errors.ConvergenceWarning, result.message))
    if poisson_limit:
        alerts.append((errors.BoundaryWarning, verdicts.POISSON_LIMIT))
    if request.covariance == "auto" and covariance is None and not request.penalised:
        alerts.append((None, "there are too many coefficients for standard errors."))
    counts_as_asked = not penalised and se_theta is None
    if counts_as_asked and (excess := overdispersion(state, inputs, covariance in ROBUST)):
        alerts.append((None, excess))

    named = {role: v if isinstance(v, str) else None for role, v in request.extras.items()}
    fit = Fit(
        predictor=_predictor(state, inputs, beta, named, settings.precision),
        response=inputs.response.name,
        estimates=estimates,
        root=root,
        covariance=None if root is None else covariance,
        status=status,
        separation=kind,
        aliased=[spec.names[j] for j in state.aliasing.dependent],
        diverging=[spec.names[j] for j in diverging],
        nobs=inputs.nobs,
        rank=rank,
        df_resid=df_resid,
        deviance=deviance,
        null_deviance=figures.null_deviance(state.whole, state.null),
        loglik=loglik,
        dispersion=dispersion,
        theta=math.inf if poisson_limit else getattr(family, "theta", None),
        se_theta=se_theta,
        penalized_loglik=loglik + deviance / 2 - state.value if request.firth else None,
        notes=tuple(message for _, message in alerts),
        convergence=result,
        recipe={
            "extras": named,
            "l1": float(request.l1),
            "l2": float(request.l2),
            "standardize": bool(request.standardize),
            "firth": bool(request.firth),
        },
        request=readable(request),
    )
    return fit, alerts


def _alerts(state: Estimate, inputs: Inputs, kind: str | None, diverging: Array) -> list[Alert]:
    """What there is to say of the data, given the kind of separation if there is any."""
    alerts: list[Alert] = []
    if inputs.missing:
        alerts.append((errors.MissingDataWarning, verdicts.missing(inputs)))
    if len(state.aliasing.dependent):
        alerts.append((errors.RankWarning, verdicts.aliasing(state, inputs)))
    if kind == "near":
        alerts.append((None, verdicts.NEAR))
    elif kind:
        said = verdicts.separation(state, inputs, kind, diverging)
        alerts.append((errors.SeparationWarning, said))
    if state.status == "boundary":
        alerts.append((errors.BoundaryWarning, verdicts.boundary(state)))
    return alerts


def _reported(state: Estimate, beta: Array) -> tuple[Array, Array]:
    """The coefficients with their infinities and NaNs, and the terms that diverge."""
    estimates = beta.copy()
    estimates[..., state.aliasing.dependent] = np.nan
    if state.separation is None:
        return estimates, np.empty(0, int)
    signs = state.separation.signs.reshape(beta.shape)
    estimates[signs != 0] = signs[signs != 0] * np.inf
    return estimates, np.flatnonzero(np.atleast_2d(signs != 0).any(axis=0))


def _slippage(design: Design, blind: Array) -> float:
    """How inexactly the fitted rows obey their dependencies. New rows are allowed as much."""
    moves, sizes = np.abs(design.times(blind)), design.times(blind, absolute=True)
    return min(float((moves / np.where(sizes > 0, sizes, 1)).max(initial=0)), 1e-5)


def _predictor(
    state: Estimate, inputs: Inputs, beta: Array, named: dict[str, str | None], precision: float
) -> Predictor:
    whole, direction, blind = state.whole, None, None
    if state.separation:
        direction = state.separation.direction.reshape(whole.shape)
        if np.abs(direction).max() > 1e6 and not callable(state.separation.perfect):
            margins = whole.family.margins(inputs.response.y, inputs.design.times(direction.T).T)
            if not (margins[state.separation.perfect] > 0.5).all():
                raise errors.ConvergenceError(
                    "the data are separated, but by less than float64 can resolve beside their "
                    "largest values. Look for a missing-value code such as 999999999, or add l2."
                )
    if count := len(state.aliasing.dependent):
        blind = state.aliasing.vectors @ np.random.default_rng(0).uniform(1, 2, count)
        precision = max(precision, 1e-7 if inputs.distant else _slippage(inputs.design, blind))
    offsets = {role: name for role, name in named.items() if role in ("offset", "exposure")}
    classes = inputs.response.classes
    return Predictor(inputs.spec, whole.family, classes, beta, offsets, direction, blind, precision)


def _result(state: Estimate, beta: Array, log: Log) -> Result:
    gap = log.rows[-1].gap if log.rows else math.nan
    if state.status == "not_converged":
        gap = state.step.decrement / 2 if state.step else gap
        status, message = "not_converged", verdicts.failure(state, log.nit, gap)
    else:
        methods = " then ".join(dict.fromkeys(row.method for row in log.rows))
        status = "converged"
        message = f"{methods or 'direct'}, {log.nit} iteration{'s' * (log.nit != 1)}"
    counts, rows = (log.nit, log.nfev), tuple(log.rows)
    result = Result(beta.T, state.value, status, message, *counts, gap, "estimate", rows, log.nhev)
    return result if state.bound is None else replace(result, gap=state.bound, gap_kind="bound")
