"""The deviances and the log-likelihood of an estimate."""

from __future__ import annotations

import math
from dataclasses import replace

from raphson.design import Block, Design
from raphson.errors import DataError
from raphson.estimation import Estimate, NotFinite, Settings, estimate
from raphson.models.inputs import Inputs
from raphson.objectives.likelihood import Likelihood
from raphson.objectives.tally import Tally
from raphson.optimize.result import Log
from raphson.sources import Rows


def limit_deviance(state: Estimate) -> float:
    """What separated rows still add: nothing, unless a response lies beyond every mean."""
    family = state.whole.family
    if state.separation is None or family.name != "gaussian":
        return 0.0
    rows = state.whole.source.rows
    return rows.total(state.separation.perfect * rows.y**2)


def deviance(state: Estimate, firth: bool) -> float:
    value = state.model(state.z).value if firth else state.value - state.model.penalty(state.z)[0]
    return max(2 * value, 0.0) + limit_deviance(state)


def null_deviance(model: Likelihood) -> float:
    """The deviance with only the intercept, if there is one, and the offset."""
    family, rows, tally = model.family, model.source.rows, model.tally
    if rows.offset is None and len(tally.y) < len(rows):
        rows = Rows(rows.block, tally.y, tally.weights)
    block, basis = Block.from_design(Design(len(rows), (), (), model.intercept))
    block = replace(block, compiled=rows.block.compiled and len(rows) == len(model.source))
    null = replace(model.on(replace(rows, block=block)), basis=basis, ridge=None)
    if model.intercept and rows.offset is None:
        value = null(tally.null_eta(family).reshape(-1)).value
        if math.isfinite(value):
            return max(2 * value, 0.0)
    try:
        state = estimate(null, Settings(), Log(200))
    except (NotFinite, DataError):  # the offset alone gives some row an impossible mean
        return math.nan
    return math.nan if state.status == "not_converged" else deviance(state, False)


def loglik(model: Likelihood, inputs: Inputs, deviance: float) -> float:
    """As R counts it: a weight is a precision, the trials of a proportion, or else a multiplier."""
    family, y, tally = model.family, inputs.response.y, model.tally
    if family.name == "binomial" and "trials" in inputs.extras:
        weights, counts = inputs.extras["trials"], inputs.product("weights", "frequency")
    elif family.has_dispersion or (family.name == "binomial" and len(tally.y) == len(y)):
        weights, counts = inputs.extras.get("weights"), inputs.extras.get("frequency")  # type: ignore[assignment]
    else:
        return family.loglik(tally.y, 1.0, tally.total, deviance)
    return family.loglik(y, 1.0 if weights is None else weights, Tally(y, counts).total, deviance)
