"""Noticing counts that vary more than a Poisson or binomial model allows."""

from __future__ import annotations

import math

import numpy as np
from scipy import special

from raphson.arrays import Array
from raphson.estimation import Estimate
from raphson.intake.inputs import Inputs
from raphson.sources import Rows
from raphson.sources.base import portable

_MATERIAL = 1.25  # Pearson's statistic over its df; errors are then a tenth too small
_SIGNIFICANT = 1e-3
_SAMPLE = 10_000  # rows, which are ample to see so large an excess


def _moments(
    residual: Array, mean: Array, inverse: Array, counts: Array, used: float
) -> list[float]:
    """A measure of the counts' spread, and its moments; ``inverse`` is one over their trials.

    Pearson's statistic is far from chi-squared where means are small: one event against a
    mean of 0.001 adds 1,000. So each term loses its part that is linear in the residual,
    rows of variance under 1 count for less, and the sum is referred to the chi-squared that
    has its first three moments. Fitting took up the share ``used`` of the variance.
    """
    share = mean * inverse
    variance, skew = mean * (1 - share), 1 - 2 * share
    scale, pairs = 1 / (1 + variance), counts * np.maximum(1 - inverse, 0)
    excess = residual**2 - skew * residual - variance * (1 - used * (inverse < 1))
    second = 2 * pairs @ (scale * variance) ** 2
    third = 4 * pairs @ (scale**3 * variance**2 * (skew**2 + 2 * variance * (1 - 2 * inverse)))
    return [counts @ (scale * excess), second, third]


def _tail(excess: float, second: float, third: float) -> float:
    """The chance of so large a spread."""
    if not (second > 0 and math.isfinite(excess)):
        return 1.0
    df = 8 * second**3 / max(third, 1e-3 * second**1.5) ** 2
    return float(special.chdtrc(df, df + excess * math.sqrt(2 * df / second)))


def overdispersion(state: Estimate, inputs: Inputs, robust: bool) -> str | None:
    """What to say of an unpenalised fit whose excess is both material and significant."""
    model, extras = state.model, inputs.extras
    binomial, n = model.family.name == "binomial", len(model.source)
    role = "trials" if "trials" in extras else "weights"
    grouped = binomial and role in extras and inputs.response.classes is None
    if not (grouped or model.family.name == "poisson"):
        return None
    if state.status not in ("converged", "separated") or n == 0:
        return None
    if (used := float(state.free.sum()) / model.source.observations) >= 1:
        return None
    z, sampled = state.z, n > 2 * _SAMPLE

    @portable
    def work(rows: Rows) -> list[float]:
        size, counts = (rows.extras.get(name, rows.ones()) for name in (role, "frequency"))
        eta = model.eta(rows, z)
        mean = size * model.family.mean(eta)
        moments = _moments(size * rows.y - mean, mean, binomial / size, counts, used)
        return [counts @ (size * model.family.pearson(eta, rows.y)), counts.sum(), *moments]

    pearson, seen, *moments = model.source.thinned(_SAMPLE if sampled else n).sum(work)
    ratio = pearson / (seen * (1 - used))
    if not (_MATERIAL < ratio < math.inf and _tail(*moments) < _SIGNIFICANT):
        return None
    said = (
        f"the counts are overdispersed: Pearson's statistic is {ratio:,.2f} times its degrees of "
        f"freedom{f' in a sample of {_SAMPLE:,} rows' * sampled}, where the model expects 1."
    )
    if robust:
        return f"{said} The robust errors allow for that; AIC, profiles, drop1 and anova do not."
    other = "" if binomial else ' or family="negative_binomial"'
    return (
        f"{said} Standard errors are too small by a factor of about {math.sqrt(ratio):,.1f}. "
        f'Use covariance="hc1"{other}, or look for a missing term.'
    )
