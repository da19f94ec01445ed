"""Residuals and influence. A row with a frequency is reported as one of its repeats."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from raphson.arrays import Array
from raphson.inference.sandwich import leverage
from raphson.models.covariance import remaining, working_root
from raphson.models.fit import Fit
from raphson.models.refit import Refit, refitted

_KINDS = ("deviance", "pearson", "response", "working")


def _one_predictor(fit: Fit, what: str) -> None:
    if fit.family.shape:
        raise ValueError(
            f"{what} are not defined for a multinomial model; compare predict with the classes"
        )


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
        return np.where(raw == 0, 0, raw * root / np.sqrt(family.variance(mean)))
    if kind == "deviance":
        half = raw**2 / 2
        half[rows] = family.terms(eta, y[rows], None).loss + family.constant(y[rows])
        return np.asarray(np.sign(raw) * root * np.sqrt(2 * np.maximum(half, 0)))
    if kind == "working":
        slope = np.full(len(y), np.nan)
        slope[rows] = family.function.slope(eta)
        return np.asarray(raw / slope)
    return np.asarray(raw)


def residuals(fit: Fit, kind: str, data: Any) -> pd.Series[float]:
    if kind not in _KINDS:
        raise ValueError(f"kind must be one of {', '.join(_KINDS)}, not {kind!r}")
    _one_predictor(fit, "residuals")
    with refitted(fit, data) as refit:
        return pd.Series(_residuals(refit, kind), _index(refit), name=kind)


def influence(fit: Fit, data: Any) -> pd.DataFrame:
    _one_predictor(fit, "leverages")
    with refitted(fit, data, errors=True) as refit:
        state, inputs = refit.state, refit.inputs
        if (root := working_root(state, "expected")) is None:
            raise ValueError(f"leverage needs the information, which this {fit.status} fit lacks")
        hat = np.zeros(inputs.design.n_rows)
        hat[remaining(state)] = leverage(state.model, state.z, root)
        hat = np.minimum(hat / inputs.extras.get("frequency", 1), 1)
        moved = (_residuals(refit, "pearson") / (1 - hat)) ** 2 * hat
        cooks = np.where(hat < 1 - 1e-10, moved / (fit.dispersion * root.shape[1]), np.nan)
        return pd.DataFrame({"hat": hat, "cooks_distance": cooks}, _index(refit))
