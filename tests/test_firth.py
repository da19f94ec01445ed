"""Firth's estimate, against a direct search of the penalised likelihood."""

import numpy as np
import pytest
from scipy import optimize, special, stats

import raphson as rp

X = np.c_[np.linspace(-2, 2, 18), np.tile([0, 0, 1], 6)]
A = np.c_[np.ones(18), X]
MODELS = {
    "logit": ("binomial", 1 * (X[:, 0] > 0.3)),
    "probit": ("binomial", np.tile([0, 1, 0, 1, 1, 0], 3)),
    "log": ("poisson", np.tile([1, 4, 0, 2, 0, 0], 3)),
    None: ("multinomial", np.tile([0, 2, 0, 1, 2, 1], 3)),
}


def penalised(beta, link):
    """Minus the log-likelihood, less half the log-determinant of the information."""
    y, eta = MODELS[link][1], A @ beta.reshape(-1, 3).T
    if link is None:
        p = special.softmax(np.c_[np.zeros(18), eta], axis=1)
        loglik = np.log(p[np.arange(18), y]).sum()
        spread = [np.diag(row) - np.outer(row, row) for row in p[:, 1:]]
    elif link == "log":
        loglik, spread = stats.poisson.logpmf(y, np.exp(eta[:, 0])).sum(), np.exp(eta)
    else:
        law = stats.logistic if link == "logit" else stats.norm
        loglik = law.logcdf((2 * y - 1) * eta[:, 0]).sum()
        spread = np.exp(2 * law.logpdf(eta) - law.logcdf(eta) - law.logsf(eta))
    information = sum(np.kron(w, np.outer(a, a)) for w, a in zip(spread, A, strict=True))
    return -loglik - np.linalg.slogdet(information)[1] / 2


def search(link, held=(), values=0.0):
    beta = np.zeros(3 if link else 6)
    beta[list(held)], free = values, ~np.isin(np.arange(len(beta)), held)

    def objective(x):
        beta[free] = x
        return penalised(beta, link)

    found = optimize.minimize(objective, beta[free], method="BFGS", options={"gtol": 1e-6})
    return found.x, found.fun


@pytest.mark.parametrize("link", MODELS)
def test_estimates_intervals_and_tests(link):
    family, y = MODELS[link]
    coef, least = search(link)

    fit = rp.glm(X, y, family=family, link=link, firth=True)

    np.testing.assert_allclose(fit.coef.to_numpy().T.ravel(), coef, atol=1e-4)
    assert fit.penalized_loglik == pytest.approx(-least)
    for limit in fit.conf_int(method="profile").iloc[2]:
        rise = search(link, [2], limit)[1] - least
        assert 2 * rise == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-5)
    without = search(link, range(2, len(coef), 3))[1]
    assert fit.drop1().statistic["x2"] == pytest.approx(2 * (without - least), abs=1e-6)


def test_an_aliased_term_has_nothing_to_test():
    with pytest.warns(rp.RankWarning):
        fit = rp.glm(np.c_[X, X[:, 0]], MODELS["logit"][1], family="binomial", firth=True)
    assert fit.drop1().df.tolist() == [1, 1, 0]
