"""Residuals and influence. A row with a frequency is reported as one of its repeats."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from raphson.analysis.refit import Refit
from raphson.analysis.revisit import refuse_lasso, revisited, with_information
from raphson.arrays import Array
from raphson.inference.sandwich import leverage
from raphson.models.covariance import remaining
from raphson.models.fit import Fit
from raphson.models.predictor import Scored

_KINDS = ("deviance", "pearson", "response", "working")


def _index(refit: Refit) -> pd.Index[Any]:
    """The fitted rows' pandas labels, or else their places in the input."""
    given, kept = refit.request.data, refit.inputs.kept
    index = (
        given.index
        if isinstance(given, pd.DataFrame | pd.Series)
        else pd.RangeIndex(refit.inputs.n_given)
    )
    return index if kept is None else index[kept]


def _residuals(refit: Refit, kind: str) -> Array:
    state, inputs = refit.state, refit.inputs
    family, rows, y = state.model.family, remaining(state), inputs.response.y
    eta = state.model.source.collect(lambda part: state.model.eta(part, state.z))
    # A separated row's mean is at its limit: its response, or zero if that is below zero.
    mean = np.maximum(y, 0)
    mean[rows] = family.mean(eta)
    weights, raw = inputs.product("weights", "trials"), y - mean
    root = 1.0 if weights is None else np.sqrt(weights)
    if kind == "pearson":
        squares = raw**2
        squares[rows] = family.pearson(eta, y[rows])
        return np.asarray(np.sign(raw) * root * np.sqrt(squares))
    if kind == "deviance":
        half = raw**2 / 2
        half[rows] = family.terms(eta, y[rows], None).loss + family.constant(y[rows])
        return np.asarray(np.sign(raw) * root * np.sqrt(2 * np.maximum(half, 0)))
    if kind == "working":
        slope = np.full(len(y), np.nan)
        slope[rows] = family.function.slope(eta)
        return np.asarray(raw / slope)
    return np.asarray(raw)


def _of_classes(fit: Fit, refit: Refit, kind: str) -> Any:
    """Each class's indicator against its probability; the deviance's has no sign."""
    design, y = refit.inputs.design, refit.inputs.response.y
    eta = fit.family.shifted(design.times(fit.predictor.beta.T).T, None)
    mean = fit.predictor.mean(Scored(design, eta, np.zeros(len(y), bool)))
    raw = (np.arange(len(mean))[:, None] == y) - mean
    weights = refit.inputs.extras.get("weights", 1)
    if kind == "deviance":
        squares = -2 * np.log(mean[y, np.arange(len(y))]) * weights
        return pd.Series(np.sqrt(np.abs(squares)), _index(refit), name=kind)
    if kind == "pearson":
        raw = np.where(raw == 0, 0, raw * np.sqrt(weights / mean))
    return pd.DataFrame(raw.T, _index(refit), pd.Index(list(fit.classes or ()), name=fit.response))


def residuals(fit: Fit, kind: str, data: Any) -> Any:
    kinds = _KINDS[:-1] if fit.family.shape else _KINDS
    if kind not in kinds:
        raise ValueError(f"kind must be one of {', '.join(kinds)}, not {kind!r}")
    with revisited(fit, data) as refit:
        if fit.family.shape:
            return _of_classes(fit, refit, kind)
        return pd.Series(_residuals(refit, kind), _index(refit), name=kind)


def influence(fit: Fit, data: Any) -> pd.DataFrame:
    if fit.family.shape:
        raise ValueError("leverages are not defined for a multinomial model; see its residuals")
    refuse_lasso(fit, "leverages")
    with with_information(fit, data, "leverages") as (refit, root):
        state, inputs = refit.state, refit.inputs
        hat, moved = found = np.zeros((2, inputs.design.n_rows))
        found[:, remaining(state)] = state.model.source.collect(
            leverage(state.model, state.z, root)
        )
        counts = inputs.extras.get("frequency", 1)
        hat = np.minimum(hat / counts, 1)
        moved /= (counts * (1 - hat)) ** 2
        cooks = np.where(hat < 1 - 1e-10, moved / (fit.dispersion * root.shape[1]), np.nan)
        return pd.DataFrame({"hat": hat, "cooks_distance": cooks}, _index(refit))
