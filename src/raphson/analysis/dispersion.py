"""The dispersion that maximises the likelihood, where a fit reports Pearson's."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

from raphson.analysis.revisit import revisited
from raphson.arrays import Array
from raphson.models.fit import Fit


def most_likely(fit: Fit, data: Any) -> tuple[float, float]:
    """The dispersion and the log-likelihood there. Only a weighted gamma fit needs its rows."""
    if not fit.family.has_dispersion:
        return 1.0, fit.loglik
    if fit.family.name == "tweedie":
        raise ValueError("the Tweedie density has no closed form to maximise: use dispersion")
    if fit.family.name != "gamma" or fit.deviance == 0:
        return fit.deviance / fit.nobs, fit.loglik
    if "weights" not in fit.recipe["extras"] and data is None:
        return _gamma(fit, np.ones(1), np.array([fit.nobs]))
    with revisited(fit, data) as refit:
        extras, ones = refit.inputs.extras, np.ones(refit.inputs.design.n_rows)
        return _gamma(fit, extras.get("weights", ones), extras.get("frequency", ones))


def _gamma(fit: Fit, weights: Array, counts: Array) -> tuple[float, float]:
    from scipy.optimize import brentq

    usual = fit.nobs / fit.deviance  # the shape at which fit.loglik was taken

    def score(ratio: float) -> float:
        shape = ratio * usual * weights
        return float(counts @ (weights * (np.log(shape) - special.psi(shape)))) - fit.deviance / 2

    def loglik(ratio: float) -> float:
        shape = ratio * usual * weights
        rows = shape * np.log(shape) - shape - special.gammaln(shape)
        return float(counts @ rows) - ratio * fit.nobs / 2

    # log(s) - psi(s) is between 1 / 2s and 1 / s, and at the former, to rounding, for huge s.
    if usual * weights.min() > 1e7 or not score(1) > 0 > score(2):
        return 1 / usual, fit.loglik
    ratio = brentq(score, 1, 2, xtol=1e-14)
    return 1 / (ratio * usual), math.fsum([fit.loglik, loglik(ratio), -loglik(1)])
