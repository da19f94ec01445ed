"""Estimating theta, up to and including the Poisson limit."""

import numpy as np
import pytest
from scipy import optimize, stats

import raphson as rp


def best_theta(y):
    """With an intercept alone the mean is the sample's, so theta solves one equation."""
    below = np.concatenate([np.arange(count) for count in y])

    def score(theta):
        return np.sum(1 / (theta + below)) - len(y) * np.log1p(y.mean() / theta)

    return optimize.brentq(score, 1e-3, 1e5)


@pytest.mark.parametrize(
    "rows_with_each_count",
    [[90, 3, 0, 2, 0, 0, 1, 0, 0, 0, 0, 4], [30, 25, 20, 10, 8, 7], [1001, 0, 1000]],
    ids=["very", "fairly", "barely"],
)
def test_overdispersed_counts(rows_with_each_count):
    y = np.repeat(np.arange(len(rows_with_each_count)), rows_with_each_count)
    theta = best_theta(y)

    fit = rp.glm("y ~ 1", {"y": y}, family="negative_binomial")

    assert fit.status == "converged"
    assert fit.theta == pytest.approx(theta, rel=1e-4)
    assert fit.loglik == pytest.approx(
        stats.nbinom.logpmf(y, theta, theta / (theta + y.mean())).sum()
    )


def test_counts_that_are_not_overdispersed_give_the_poisson_fit():
    y = np.tile([2, 3, 4, 3], 10)
    with pytest.warns(rp.BoundaryWarning, match="not overdispersed"):
        fit = rp.glm("y ~ 1", {"y": y}, family="negative_binomial")
    assert fit.theta == np.inf
    assert fit.coef.iloc[0] == pytest.approx(np.log(3))
    assert fit.se.iloc[0] == pytest.approx(y.sum() ** -0.5)


def test_counts_that_are_all_zero_say_nothing_of_theta():
    with pytest.warns(rp.SeparationWarning, match="y is always 0") as caught:
        rp.glm("y ~ 1", {"y": np.zeros(9)}, family="negative_binomial")
    assert len(caught) == 1
    assert "firth" not in str(caught[0].message)
