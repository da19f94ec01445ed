"""Errors and intervals for predictions."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from raphson.arrays import Array
from raphson.families import Gaussian
from raphson.models.fit import Fit
from raphson.models.predictor import Scored

_CELLS = 2**22  # of the product of the new rows with the covariance's root, at a time


def _spreads(scored: Scored, root: Array) -> Iterator[Array]:
    """Rows by linear predictors by some of the root's columns: X R, a slice at a time."""
    design, count = scored.design, len(root) // max(scored.design.width, 1)
    step = max(_CELLS // max(design.n_rows * count, 1), 1)
    for start in range(0, root.shape[1], step):
        part = root[:, start : start + step].reshape(count, design.width, -1)
        yield np.stack([design.times(own) for own in part], axis=1)


def _of_classes(fit: Fit, root: Array, scored: Scored, reach: float) -> pd.DataFrame:
    """Limits are formed on the log-odds of each class against all the others."""
    p = np.where(scored.invalid, np.nan, fit.predictor.mean(scored)).T
    others = 1 - np.eye(p.shape[1])
    rest, variance = p @ others, np.zeros(p.shape)  # not 1 - p, which may round to zero
    for part in _spreads(scored, root):
        blend = others[:, 1:] @ (p[:, 1:, None] * part) / rest[..., None]
        blend[:, 1:] -= part
        variance += np.sum(blend**2, axis=2)
    link = np.log(p) - np.log(rest)
    error = np.where(np.isfinite(link), np.sqrt(variance), np.nan)
    columns = {"link": link, "se_link": error, "mean": p, "se_mean": error * p * rest}
    for name, side in ("lower", -1), ("upper", 1):
        columns[name] = special.expit(link + side * reach * error)
    levels: Any = [range(len(p)), list(fit.classes or ())]
    index = pd.MultiIndex.from_product(levels, names=["row", fit.response])
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index)


def predict_interval(
    fit: Fit, new: Any, level: float, kind: str, unseen: str, given: Mapping[str, Any]
) -> pd.DataFrame:
    family, predictor = fit.family, fit.predictor
    if kind not in ("confidence", "prediction"):
        raise ValueError(f'kind must be "confidence" or "prediction", not {kind!r}')
    if kind == "prediction" and family != Gaussian():
        raise ValueError('kind="prediction" is for least squares; other families have "confidence"')
    if fit.root is None:
        raise ValueError("intervals need the covariance, which this fit does not have")
    reach, scored = fit.quantile(level), predictor.score(new, unseen, given)
    if family.shape:
        return _of_classes(fit, fit.root.dense, scored, reach)
    eta = np.where(scored.invalid, np.nan, predictor.link_limit(scored, scored.eta))
    variance = 0 * eta if fit.root.own is None else scored.design.squares_times(fit.root.own**2)
    for part in _spreads(scored, fit.root.dense):
        variance += np.sum(part**2, axis=(1, 2))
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
