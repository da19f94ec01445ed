"""The negative binomial with theta estimated."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from raphson.arrays import Array
from raphson.estimation.start import default_start
from raphson.estimation.state import Estimate
from raphson.families import Family, NegativeBinomial, Poisson, special
from raphson.families.maths import typed
from raphson.objectives.likelihood import Likelihood
from raphson.optimize.loop import descend, within
from raphson.optimize.objective import Need, Point
from raphson.optimize.result import Log
from raphson.optimize.solvers import Newton
from raphson.sources import PerRow, Rows, Tally
from raphson.sources.base import portable

_LARGEST = 1e7  # times the mean count; past it the variance is Poisson's to seven digits


@dataclass(frozen=True, eq=False)
class _InTheta:
    """Minus the log-likelihood in log(theta), with the means held fixed."""

    model: Likelihood
    means: PerRow
    counts: Tally  # special functions are dear, so they are taken of each distinct count alone

    def __call__(self, x: Array, need: Need = None) -> Point:
        theta = float(np.exp(x[0]))

        def total(of: Callable[[Array], Array]) -> float:
            return (
                self.counts.total(of(self.counts.y))
                if self.counts.complete
                else self.model.total(of)
            )

        def work(rows: Rows) -> list[float]:
            mean = rows.own(self.means)
            log_ratio, gap = np.log1p(mean / theta), (rows.y - mean) / (theta + mean)
            return [
                rows.total((rows.y + theta) * log_ratio),
                rows.total(log_ratio + gap),
                rows.total(-(mean / theta + gap) / (theta + mean)),
            ]

        value, first, second = self.model.source.sum(portable(work))

        def rising(y: Array) -> Array:
            seen = np.where(y > 0, y, 1.0)
            return np.where(y > 0, special.gammaln(seen) - special.betaln(seen, theta), 0)

        sizes = value + total(lambda y: np.abs(rising(y)) + y * abs(x[0]))
        value -= total(lambda y: rising(y) - y * x[0])
        first -= total(lambda y: _digamma_step(theta, y))
        second -= total(lambda y: special.zeta(2, theta + y) - special.zeta(2, theta))
        slope, bend = theta * first, theta * theta * second + theta * first
        curvature = np.array([[max(abs(bend), abs(slope) / 2)]])
        return Point(x, value, np.array([slope]), "expected", curvature, noise=1e-13 * sizes)


def _digamma_step(theta: float, y: Array) -> Array:
    """digamma(theta + y) - digamma(theta), by its series where the two would cancel."""
    if theta < 1e3:
        return typed(special.digamma(theta + y) - special.digamma(theta))
    both = theta * (theta + y)
    return typed(np.log1p(y / theta) + y / (2 * both) + y * (2 * theta + y) / (12 * both**2))


def _means(state: Estimate) -> PerRow:
    model, z = state.model, state.z
    return model.source.memo(portable(lambda rows: model.family.mean(model.eta(rows, z))))


def lacks_theta(family: Family) -> bool:
    return isinstance(family, NegativeBinomial) and family.theta is None


Fitter = Callable[[Likelihood, Array | None], Estimate]


def with_theta(model: Likelihood, fit: Fitter) -> tuple[Estimate, float]:
    """The estimate and theta's standard error; the Poisson limit if there is no overdispersion."""
    limit = fit(model.with_family(Poisson(link=model.family.link)), None)
    if limit.status == "not_converged" or len(limit.model.source) == 0:
        return limit, math.nan
    found = [_alternate(model, fit, limit, limit)]
    if (model.lasso is not None or model.ridge) and limit.status == "converged":
        # Under a penalty, a small theta can stand in for the terms, and make a second optimum.
        null = replace(limit, z=default_start(limit.model, limit.free))
        found.append(_alternate(model, fit, limit, null))
    return min(found, key=lambda pair: _misfit(pair[0]))


def _misfit(state: Estimate) -> float:
    """Minus the penalised log-likelihood, which unlike a deviance compares across thetas."""
    if state.status == "not_converged":
        return math.inf
    return -state.model.counts_loglik(2 * state.value)


def _alternate(
    model: Likelihood, fit: Fitter, limit: Estimate, state: Estimate
) -> tuple[Estimate, float]:
    """Take turns at the coefficients and at theta, which are usually nearly independent."""
    means = _means(state)

    @portable
    def moments(rows: Rows) -> list[float]:
        mean = rows.own(means)
        return [rows.total((rows.y - mean) ** 2 - rows.y), rows.total(mean**2)]

    excess, squares = state.model.source.sum(moments)  # twice the score for 1 / theta at zero
    if not excess > 0:
        return limit, math.nan
    x, before, counts = np.log([squares / excess]), math.inf, state.model.tally
    counts = Tally.of(counts.y, counts.weights, 0) if counts.complete else counts
    for count in range(100):
        run = descend(_InTheta(state.model, means, counts), x, Newton(), Log(100), within(1e-16))
        assert run.point.hessian is not None
        information, move = float(run.point.hessian[0, 0]), float((run.point.x - x)[0])
        if np.exp(run.point.x[0]) > _LARGEST * state.model.tally.mean:
            return limit, math.nan
        if count and move**2 * information < 1e-12:
            return state, float(np.exp(run.point.x[0])) / math.sqrt(information)
        # Where they are not, the turns crawl, and Aitken's extrapolation sums those to come.
        ratio = move / before if count > 1 else 0.0
        ahead = move * ratio / max(1 - ratio, 1e-3) if ratio > 0.3 else 0.0
        x, before = run.point.x + np.clip(ahead, -0.2, 0.2), math.inf if ahead else move
        family = NegativeBinomial(float(np.exp(x[0])), link=model.family.link)
        state = fit(model.with_family(family), state.beta)
        if state.status == "not_converged":
            return state, math.nan
        means = _means(state)
    return replace(state, status="not_converged", reason="max_iter"), math.nan
