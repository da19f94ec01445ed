"""Tests between nested fits, and of linear contrasts within one."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special
from scipy.linalg import solve_triangular

from raphson.analysis.profile import compare
from raphson.arrays import Array
from raphson.errors import DataError
from raphson.formula import Spec
from raphson.models.fit import Fit
from raphson.objectives.likelihood import LARGEST_HESSIAN


class WaldTest(NamedTuple):
    """``statistic`` is F where the dispersion is estimated, and chi-squared otherwise."""

    estimate: Array
    se: Array
    statistic: float
    df: int
    p_value: float


def _contrasts(fit: Fit, contrasts: Any) -> Array:
    labels = {label: j for j, label in enumerate(fit.flat_index)}
    if isinstance(contrasts, str):
        if (columns := fit.predictor.spec.terms.get(contrasts)) is not None:
            classes = np.arange(math.prod(fit.family.shape))[:, None] * len(fit.terms)
            at = (classes + columns).ravel()
            at = at[~np.isin(fit.terms, fit.aliased)[at % len(fit.terms)]]
            if len(at) * len(labels) > LARGEST_HESSIAN**2:
                raise ValueError(f"{contrasts} has too many levels for a Wald test: use drop1")
            return np.asarray(at[:, None] == np.arange(len(labels)), float)
        contrasts = {contrasts: 1}
    rows = [contrasts] if isinstance(contrasts, Mapping) else contrasts
    if not (isinstance(rows, Sequence) and rows and isinstance(rows[0], Mapping)):
        return np.atleast_2d(np.asarray(rows, float))
    matrix = np.zeros((len(rows), len(labels)))
    for row, weights in zip(matrix, rows, strict=True):
        for label, weight in weights.items():
            if label not in labels:
                raise ValueError(f"{label!r} is not a coefficient; they are named as in table()")
            row[labels[label]] = weight
    return matrix


def wald_test(fit: Fit, contrasts: Any, value: Any) -> WaldTest:
    if fit.root is None:
        raise ValueError("a Wald test needs the covariance, which this fit does not have")
    matrix, estimates = _contrasts(fit, contrasts), fit.estimates.ravel()
    if matrix.ndim != 2 or matrix.shape[1] != len(estimates) or not np.isfinite(matrix).all():
        raise ValueError(
            f"a contrast needs a finite weight for each of {len(estimates)} coefficients"
        )
    used = matrix.any(axis=0)
    if (lacking := used & ~np.isfinite(estimates)).any():
        raise ValueError(
            f"{fit.flat_index[np.argmax(lacking)]} has no finite estimate; use drop1 or anova"
        )
    estimate, spread = matrix[:, used] @ estimates[used], fit.root.of(matrix)
    se = np.linalg.norm(spread, axis=1)
    sound = 0 < len(se) <= spread.shape[1] and (se > 0).all()
    upper = np.asarray(np.linalg.qr((spread / se[:, None]).T, "r")) if sound else np.zeros((1, 1))
    if not np.abs(upper.diagonal()).min() > 1e-7:
        raise ValueError("the contrasts must be independent, and each must have a positive error")
    whitened = solve_triangular(upper, (estimate - value) / se, trans="T", check_finite=False)
    square, df = float(whitened @ whitened), len(se)
    if fit.family.has_dispersion:
        return WaldTest(
            estimate, se, square / df, df, float(special.fdtrc(df, fit.df_resid, square / df))
        )
    return WaldTest(estimate, se, square, df, float(special.chdtrc(df, square)))


def _check_nested(small: Fit, large: Fit) -> None:
    estimated = small.se_theta is not None and large.se_theta is not None
    same_family = (
        small.family.link == large.family.link if estimated else small.family == large.family
    )
    if not same_family or small.response != large.response:
        raise ValueError("anova needs fits of the same response, family and link")
    if small.nobs != large.nobs:
        raise DataError(
            f"the fits use different rows: {small.nobs:,} and {large.nobs:,}. "
            "Remove the rows with missing values first, so that both see the same ones."
        )
    specs = small.predictor.spec, large.predictor.spec
    needed = [set(spec.variables) for spec in specs if isinstance(spec, Spec)]
    if len(needed) == 2 and (extra := ", ".join(sorted(needed[0] - needed[1]))):
        raise ValueError(f"the fits are not nested: only the smaller has {extra}")
    alike = (
        small.recipe["extras"] == large.recipe["extras"]
        and specs[0].intercept == specs[1].intercept
    )
    shifted = any("offset(" in (fit.formula or "") for fit in (small, large))
    if (
        alike
        and not (estimated or shifted)
        and not math.isclose(small.null_deviance, large.null_deviance, rel_tol=1e-6, abs_tol=1e-9)
    ):
        raise DataError("the fits are of different data: their null deviances differ.")


def anova(*fits: Fit) -> pd.DataFrame:
    """Test each fit against the next larger: by likelihood ratio, or F if φ is estimated.

    The fits must be nested and of the same rows. F uses the largest one's dispersion.
    """
    if len(fits) < 2:
        raise ValueError("anova compares two or more fits; for one fit's terms, use drop1")
    for fit in fits:
        if fit.penalised or fit.recipe["firth"] or fit.status == "not_converged":
            raise ValueError("anova needs unpenalised, converged fits; after firth=True, use drop1")
    ordered = sorted(fits, key=lambda fit: fit.rank)
    for small, large in pairwise(ordered):
        _check_nested(small, large)
    # Deviances under different estimates of theta are not comparable, but likelihoods are.
    misfit = np.array(
        [fit.deviance if fit.se_theta is None else -2 * fit.loglik for fit in ordered]
    )
    df, fall = np.diff([fit.rank for fit in ordered]), -np.diff(misfit)
    if (fall < -1e-6 * (np.abs(misfit[1:]) + 1e-6 * ordered[0].null_deviance)).any():
        raise ValueError("the fits are not nested: a larger one fits worse")
    statistic, p_value = compare(fall, df, ordered[-1])
    columns = {
        "df_resid": [fit.df_resid for fit in ordered],
        "deviance": [fit.deviance for fit in ordered],
        "df": np.r_[np.nan, df],
        "statistic": np.r_[np.nan, statistic],
        "p_value": np.r_[np.nan, p_value],
    }
    names = [fit.formula or f"{fit.rank} coefficients" for fit in ordered]
    return pd.DataFrame(columns, pd.Index(names, name="model"))
