"""Errors and intervals for predictions."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from raphson.families import Gaussian
from raphson.models.fit import Fit

_CELLS = 2**22  # of the product of the new rows with the covariance's root, at a time


def predict_interval(
    fit: Fit, new: Any, level: float, kind: str, unseen: str, given: Mapping[str, Any]
) -> pd.DataFrame:
    family, predictor = fit.family, fit.predictor
    if kind not in ("confidence", "prediction"):
        raise ValueError(f'kind must be "confidence" or "prediction", not {kind!r}')
    if family.shape:
        raise ValueError("intervals for a multinomial model's probabilities are not available")
    if kind == "prediction" and family != Gaussian():
        raise ValueError('kind="prediction" is for least squares; other families have "confidence"')
    if fit.root is None:
        raise ValueError("intervals need the covariance, which this fit does not have")
    reach, scored = fit.quantile(level), predictor.score(new, unseen, given)
    eta = np.where(scored.invalid, np.nan, predictor.link_limit(scored, scored.eta))
    variance, step = np.zeros(len(eta)), max(_CELLS // max(len(eta), 1), 1)
    for start in range(0, fit.root.shape[1], step):
        variance += np.sum(scored.design.times(fit.root[:, start : start + step]) ** 2, axis=1)
    error = np.where(np.isfinite(eta), np.sqrt(variance), np.nan)
    half = reach * np.sqrt(error**2 + (fit.dispersion if kind == "prediction" else 0))
    low, high = family.domain
    ends = np.sort([family.mean(np.clip(eta + side * half, low, high)) for side in (-1, 1)], axis=0)
    return pd.DataFrame(
        {
            "link": eta,
            "se_link": error,
            "mean": family.mean(eta),
            "se_mean": error * np.abs(family.function.slope(eta)),
            "lower": ends[0],
            "upper": ends[1],
        }
    )
