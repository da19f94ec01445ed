"""Intervals and tests from the likelihood itself."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from raphson.analysis.refit import Refit, refitted
from raphson.analysis.revisit import refuse_lasso
from raphson.arrays import Array
from raphson.errors import ConvergenceError
from raphson.estimation.profile import Restriction, Unprofilable, limit
from raphson.formula import Spec
from raphson.models import figures
from raphson.models.fit import Fit
from raphson.objectives.likelihood import LARGEST_HESSIAN


def _unpenalised(fit: Fit, what: str) -> None:
    refuse_lasso(fit, what)
    if fit.penalised:
        raise ValueError(f"{what} do not hold for a fit with the l2 penalty")


def intervals(fit: Fit, level: float, data: Any) -> Array:
    _unpenalised(fit, "profile intervals")
    if fit.estimates.size > LARGEST_HESSIAN:
        raise ValueError(f"profile intervals are for at most {LARGEST_HESSIAN:,} coefficients")
    rise = special.chdtri(1, 1 - level) * fit.dispersion / 2
    estimates = fit.estimates.ravel()
    limits = np.full((len(estimates), 2), np.nan)
    with refitted(fit, data) as refit:
        state = refit.state
        for j in np.flatnonzero(state.identified & math.isfinite(rise)):
            restriction = Restriction.of(state, np.array([j]), refit.request.firth)
            for k, side in enumerate((-1, 1)):
                if math.isnan(estimates[j]) or estimates[j] == side * math.inf:
                    limits[j, k] = side * math.inf
                    continue
                try:
                    best = state.value
                    if state.status == "boundary" and not restriction.runaways:
                        # Judge the optimum as the profile is judged, without the last wall's cost.
                        own = restriction.minimum(restriction.fixed @ state.z, state.z)[0]
                        best = min(best, own)
                    limits[j, k] = limit(restriction, best, rise, side)
                except Unprofilable:
                    raise ConvergenceError(f"the profile of {fit.flat_index[j]} was lost") from None
    return limits


def droppable(fit: Fit) -> dict[str, Array]:
    """The terms that no interaction contains, with their coefficient indices."""
    spec = fit.predictor.spec
    if not isinstance(spec, Spec):
        return spec.terms
    sets = [frozenset(term) for term in spec.structure if term]
    named = zip(spec.terms.items(), sets, strict=True)
    return {name: at for (name, at), own in named if not any(own < other for other in sets)}


def _without(refit: Refit, at: Array) -> tuple[int, float, float]:
    """The rank lost by dropping some columns, the deviance left, and the objective's rise."""
    state = refit.state
    keep = ~np.isin(np.arange(state.whole.width), at)
    if not refit.request.firth:
        smaller = refit.with_columns(keep)
        lost = int(state.identified.sum() - smaller.identified.sum())
        return lost, figures.deviance(smaller, False), smaller.value - state.value
    # Firth's test keeps the full model's penalty, so the columns stay and are held at zero.
    held = np.flatnonzero((state.identified.reshape(state.whole.shape) & ~keep).ravel())
    if len(held) == 0:
        return 0, figures.deviance(state, True), 0.0
    try:
        value, z = Restriction.of(state, held, True).minimum(np.zeros(len(held)), state.z)
    except Unprofilable:
        raise ConvergenceError("a smaller model could not be fitted") from None
    return len(held), 2 * state.model(z).value, value - state.value


def compare(rise: Array, df: Array, larger: Fit) -> tuple[Array, Array]:
    """Statistics and p-values for rises in deviance: F if the dispersion is estimated."""
    rise, df = np.maximum(rise, 0), np.where(df > 0, df, np.nan)
    if not larger.family.has_dispersion:
        return rise, special.chdtrc(df, rise)
    statistic = rise / df / larger.dispersion
    return statistic, special.fdtrc(df, larger.df_resid, statistic)


def drop1(fit: Fit, data: Any) -> pd.DataFrame:
    _unpenalised(fit, "likelihood-ratio tests")
    terms = droppable(fit)
    with refitted(fit, data) as refit:
        df, deviance, rise = (
            np.array([_without(refit, at) for at in terms.values()]).reshape(-1, 3).T
        )
        statistic, p_value = compare(2 * rise, df, fit)
    columns = {
        "df": df.astype(int),
        "deviance": deviance,
        "statistic": statistic,
        "p_value": p_value,
    }
    return pd.DataFrame(columns, pd.Index(list(terms), name="term"))
