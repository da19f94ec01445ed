"""The deviances and the log-likelihood of an estimate."""

from __future__ import annotations

import math

import numpy as np

from raphson.errors import DataError
from raphson.estimation import Estimate, NotFinite, Settings, estimate
from raphson.intake.inputs import Inputs
from raphson.objectives.likelihood import Likelihood
from raphson.optimize.result import Log
from raphson.sources import Rows, Tally
from raphson.sources.base import portable


def limit_deviance(state: Estimate) -> float:
    """What separated rows still add: nothing, unless a response lies beyond every mean."""
    family = state.whole.family
    if state.separation is None or family.name != "gaussian":
        return 0.0
    perfect = state.separation.perfect
    return float(
        state.whole.source.sum(lambda rows: [rows.total(rows.own(perfect) * rows.y**2)])[0]
    )


def deviance(state: Estimate, firth: bool) -> float:
    model = state.model
    value = model(state.z).value if firth else state.value - model.penalty(state.z)[0]
    return max(2 * (value - state.penalty), 0.0) + limit_deviance(state)


def df_resid(state: Estimate, inputs: Inputs) -> int:
    """A separated zero has no variance, and so says nothing of an estimated dispersion."""
    family = state.whole.family
    if state.separation and family.has_dispersion and family.name != "gaussian":
        return int(state.model.source.observations - state.free.sum())
    return inputs.nobs * math.prod(family.shape) - state.rank


def dispersion(state: Estimate, deviance: float, df: int) -> float:
    """Pearson's estimate."""
    family = state.whole.family
    if not family.has_dispersion:
        return 1.0
    if df <= 0:
        return math.nan
    return (deviance if family.name == "gaussian" else state.model.pearson(state.z)) / df


def null_deviance(model: Likelihood, half: float | None = None) -> float:
    """The deviance with only the intercept, if there is one, and the offset.

    A solver that started there already knows ``half`` of it.
    """
    if half is not None:
        return max(2 * half, 0.0)
    family, layout, tally = model.family, model.source.layout, model.tally
    flat = model.intercept and layout.offset is None
    if (
        flat and tally.complete and len(tally.y) < 50_000
    ):  # too few values to repay a pass on threads
        eta = np.repeat(tally.null_eta(family)[..., None], len(tally.y), axis=-1)
        loss = tally.total(family.terms(family.shifted(eta, None), tally.y, None).loss)
        if math.isfinite(loss):
            return max(2 * (loss + model.constant), 0.0)
    null = model.with_terms(np.arange(model.width) < model.intercept)
    if flat:
        value = null(tally.null_eta(family).reshape(-1)).value
        if math.isfinite(value):
            return max(2 * value, 0.0)
    try:
        state = estimate(null, Settings(), Log(200))
    except NotFinite, DataError:  # the offset alone gives some row an impossible mean
        return math.nan
    return math.nan if state.status == "not_converged" else deviance(state, False)


def loglik(model: Likelihood, nobs: int, deviance: float) -> float:
    """As R counts it: a weight is a precision, the trials of a proportion, or else a multiplier."""
    family, tally = model.family, model.tally
    trials = family.name == "binomial" and "trials" in model.source.layout.extras
    binary = tally.complete and len(tally.y) <= 2 and bool((tally.y % 1 == 0).all())
    if not (family.has_dispersion or trials) and (family.name != "binomial" or binary):
        return model.counts_loglik(deviance)

    def work(rows: Rows) -> float:
        weights = rows.extras.get("trials" if trials else "weights", 1.0)
        counts = rows.product("frequency", *["weights"] * trials)
        # Each block takes its share of the deviance, so that all see the same dispersion.
        share = deviance * rows.count() / nobs
        return family.loglik(rows.y, weights, Tally(rows.y, counts).total, share)

    return model.source.total(portable(work))
