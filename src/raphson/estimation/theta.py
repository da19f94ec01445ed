"""The negative binomial with theta estimated."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from raphson.arrays import Array
from raphson.estimation.state import Estimate
from raphson.families import Family, NegativeBinomial, Poisson
from raphson.objectives.likelihood import Likelihood
from raphson.optimize.loop import descend, within
from raphson.optimize.objective import Need, Point
from raphson.optimize.result import Log
from raphson.optimize.solvers import Newton
from raphson.sources import Rows

_LARGEST = 1e7  # times the mean count; past it the variance is Poisson's to seven digits


@dataclass(frozen=True, eq=False)
class _InTheta:
    """Minus the log-likelihood in log(theta), with the means held fixed."""

    model: Likelihood
    means: Array

    def __call__(self, x: Array, need: Need = None) -> Point:
        theta, tally = float(np.exp(x[0])), self.model.tally

        def work(rows: Rows) -> list[float]:
            mean = self.means[rows.span]
            log_ratio, gap = np.log1p(mean / theta), (rows.y - mean) / (theta + mean)
            return [
                rows.total((rows.y + theta) * log_ratio),
                rows.total(log_ratio + gap),
                rows.total(-(mean / theta + gap) / (theta + mean)),
            ]

        value, first, second = self.model.source.sum(work)
        y, seen = tally.y, np.where(tally.y > 0, tally.y, 1.0)
        rising = np.where(y > 0, special.gammaln(seen) - special.betaln(seen, theta), 0)
        sizes = value + tally.total(np.abs(rising) + y * abs(x[0]))
        value -= tally.total(rising - y * x[0])
        first -= tally.total(_digamma_step(theta, y))
        second -= tally.total(special.zeta(2, theta + y) - special.zeta(2, theta))
        slope, bend = theta * first, theta * theta * second + theta * first
        curvature = np.array([[max(abs(bend), abs(slope) / 2)]])
        return Point(x, value, np.array([slope]), "expected", curvature, noise=1e-13 * sizes)


def _digamma_step(theta: float, y: Array) -> Array:
    """digamma(theta + y) - digamma(theta), by its series where the two would cancel."""
    if theta < 1e3:
        return np.asarray(special.digamma(theta + y) - special.digamma(theta))
    both = theta * (theta + y)
    return np.asarray(np.log1p(y / theta) + y / (2 * both) + y * (2 * theta + y) / (12 * both**2))


def _means(state: Estimate) -> Array:
    model = state.model
    return model.source.collect(lambda rows: model.family.mean(model.eta(rows, state.z)))


def with_theta(
    model: Likelihood, fit: Callable[[Likelihood, Array | None], Estimate]
) -> tuple[Estimate, float]:
    """Alternate between the coefficients and theta, which are nearly independent.

    Returns the estimate and theta's standard error. If the counts are not overdispersed,
    the estimate is the Poisson limit.
    """

    def refit(family: Family, start: Array | None) -> Estimate:
        return fit(replace(model, family=family), start)

    link = model.family.link
    state = limit = refit(Poisson(link=link), None)
    if state.status == "not_converged" or len(state.model.source) == 0:
        return state, math.nan
    rows, means = state.model.source.rows, _means(state)
    excess = rows.total((rows.y - means) ** 2 - rows.y)  # twice the score for 1 / theta at zero
    if not excess > 0:
        return limit, math.nan
    x = np.log([rows.total(means**2) / excess])
    for count in range(100):
        run = descend(_InTheta(state.model, means), x, Newton(), Log(100), within(1e-16))
        assert run.point.hessian is not None
        information = float(run.point.hessian[0, 0])
        moved = float((run.point.x - x)[0]) ** 2 * information
        x, theta = run.point.x, float(np.exp(run.point.x[0]))
        if theta > _LARGEST * state.model.tally.mean:
            return limit, math.nan
        if count and moved < 1e-12:
            return state, theta / math.sqrt(information)
        state = refit(NegativeBinomial(theta, link=link), state.beta)
        if state.status == "not_converged":
            return state, math.nan
        means = _means(state)
    return replace(state, status="not_converged", reason="max_iter"), math.nan
