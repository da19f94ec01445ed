"""How the predictors depend on one another."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from raphson.analysis.revisit import information_root, refuse_lasso, revisited
from raphson.arrays import Array
from raphson.design import Block
from raphson.models.fit import Fit
from raphson.objectives.likelihood import LARGEST_HESSIAN
from raphson.sources import InMemory, Rows


def correlation(fit: Fit, data: Any) -> pd.DataFrame:
    names = pd.Index(fit.terms[fit.predictor.spec.intercept :], name="term")
    if len(names) > LARGEST_HESSIAN:
        raise ValueError(
            f"a correlation matrix is for at most {LARGEST_HESSIAN:,} columns, not {len(names):,}"
        )

    def work(rows: Rows) -> list[Array]:
        return [rows.block.half_gram(rows.weigh(rows.ones()))]

    with revisited(fit, data) as refit:
        design, source = refit.inputs.design, refit.state.whole.source
        positions = tuple(at + (not design.intercept) for at in design.positions)
        block, _ = Block.from_design(replace(design, positions=positions, intercept=True))
        half = InMemory(refit.inputs.rows(block), source.threads).sum(work, block.width**2)[0]
        moments = (half + half.T) / (2 * half[0, 0])
        spread = moments[1:, 1:] - np.outer(moments[0, 1:], moments[0, 1:])
        varies = np.diag(spread) > 1e-12 * np.diag(moments)[1:]
        sizes = np.where(varies, np.sqrt(np.diag(spread)), np.nan)
        matrix = np.clip(spread / np.outer(sizes, sizes), -1, 1)
    np.fill_diagonal(matrix, np.where(varies, 1, np.nan))
    return pd.DataFrame(matrix, names, names)


def _log_volume(rows: Array) -> float:
    """The log-determinant of the rows' products with one another."""
    return 2 * float(np.log(np.abs(np.diag(np.linalg.qr(rows.T, mode="r")))).sum())


def vif(fit: Fit, data: Any) -> pd.DataFrame:
    """Fox and Monette's det(V_tt) det((V⁻¹)_tt), for V the covariance less the intercept.

    It is formed from a root of V, which keeps its digits just where the inflation is large.
    """
    refuse_lasso(fit, "variance inflation factors")
    if fit.estimates.size > LARGEST_HESSIAN:
        raise ValueError(
            f"variance inflation factors are for at most {LARGEST_HESSIAN:,} coefficients, "
            f"not {fit.estimates.size:,}"
        )
    root = information_root(fit, data, "variance inflation factors")
    spec, sizes = fit.predictor.spec, np.linalg.norm(root, axis=1)
    column = np.arange(len(root)) % max(len(fit.terms), 1)
    used = (sizes > 0) & (column >= spec.intercept)
    square = np.transpose(np.linalg.qr((root[used] / sizes[used, None]).T, mode="r"))
    inverse = np.linalg.inv(square).T
    masks = [np.isin(column[used], at) for at in spec.terms.values()]
    df = np.array([mask.sum() for mask in masks], int)
    logs = np.array(
        [_log_volume(square[m]) + _log_volume(inverse[m]) if m.any() else math.nan for m in masks]
    ).clip(0)
    with np.errstate(all="ignore"):
        columns = {"gvif": np.exp(logs), "df": df, "adjusted": np.exp(logs / (2 * df))}
    return pd.DataFrame(columns, pd.Index(list(spec.terms), name="term"))
