"""Firth's estimate, profiles, selection, influence and a user's own likelihood."""

from functools import partial

import autograd.numpy as anp
import numpy as np
import statsmodels.api as sm
from firthmodels import FirthLogisticRegression
from statsmodels.base.model import GenericLikelihoodModel

import raphson as rp
from benchmarks import data, peers
from benchmarks.race import Task
from benchmarks.survey import doors, rsession
from benchmarks.survey.families import fitted
from benchmarks.survey.models import LINEAR, LOGISTIC, with_errors, with_ones
from benchmarks.survey.rows import MIDDLE, MODEST, SMALL, Peer, Size, agreeing, rows


def _firth(rng, size, _):
    X, y = LOGISTIC.problem(rng, size)
    A = with_ones(X)
    deviance = LOGISTIC.deviance(A, y)

    def loss(b):
        mu = LOGISTIC.oracle.link.inverse(A @ np.asarray(b))
        return deviance(b) - np.linalg.slogdet(A.T * (mu * (1 - mu)) @ A)[1]

    def theirs(backend, tol):
        model = FirthLogisticRegression(backend, gtol=tol * len(y), xtol=tol)
        return peers.stacked(model.fit(X, y))

    compiled = partial(theirs, "numba")
    rivals = {
        "firthmodels numba": Peer(compiled, prepare=partial(compiled, 1)),
        "firthmodels numpy": partial(theirs, "numpy"),
    }
    return fitted((X, y), rivals, loss, family="binomial", firth=True)


def _beside_r(family, ours, name, job, rng, size, _):
    """Both sides start from the largest model's fit, in which half the terms matter."""
    X = data.correlated(rng, size.rows, size.columns)
    eta = data.signal(rng, X[:, ::2], 1.0)
    y = rng.normal(eta) if family == "gaussian" else data.coin(rng, eta)
    fit = rp.glm("y ~ .", doors.as_table(X, y), family=family)
    largest = "lm(y ~ ., rows)" if family == "gaussian" else "glm(y ~ ., binomial, rows)"
    peer = rsession.peer(job, f"library(MASS); fit <- {largest}", X, y)
    # MASS interpolates its profiles, which limits the agreement.
    return agreeing(lambda: ours(fit), {name: peer}, 1e-3 if "MASS" in name else 1e-6)


def _influence(rng, size, _):
    X, y = LOGISTIC.problem(rng, size)
    fit = rp.glm(X, y, family="binomial")
    theirs = sm.GLM(y, with_ones(X), LOGISTIC.oracle).fit()

    def by_statsmodels():
        found = theirs.get_influence(observed=False)
        return np.r_[found.hat_matrix_diag, found.cooks_distance[0]]

    job = "found <- influence(fit, do.coef = FALSE); c(found$hat, cooks.distance(fit, found))"
    in_r = rsession.peer(job, "fit <- glm(y ~ ., binomial, rows, epsilon = 1e-12)", X, y)
    rivals = {"statsmodels": by_statsmodels, "R": in_r}
    return agreeing(lambda: fit.influence()[["hat", "cooks_distance"]].to_numpy().T.ravel(), rivals)


def _likelihood(rng, size, _):
    """A Weibull regression. Both sides get the log-likelihood alone, and give errors."""
    X, _ = LINEAR.problem(rng, size)
    A, log_y = with_ones(X), data.signal(rng, X, 0.5) + np.log(rng.weibull(1.5, len(X)))

    def terms(maths, b, log_shape):
        z = maths.exp(log_shape) * (log_y - maths.dot(A, b))
        return log_shape + z - maths.exp(z) - log_y

    class Weibull(GenericLikelihoodModel):
        def loglikeobs(self, params):
            return terms(np, params[:-1], params[-1])

    def ours(tol=None):
        start = {"b": np.zeros(A.shape[1]), "log_shape": 0.0}
        fit = rp.mle(lambda p, _: terms(anp, p["b"], p["log_shape"]), start, log_y, tol=tol)
        return np.asarray(fit.coef), fit.se

    def theirs(method, tol):
        model = Weibull(log_y, A, extra_params_names=["log_shape"], hasconst=True)
        settings = {"gtol": tol} if method == "bfgs" else {"pgtol": tol, "factr": 1}
        return (with_errors(model.fit(np.zeros(A.shape[1] + 1), method, disp=0, **settings)),)

    def loss(answer):
        return -2 * terms(np, answer[0][:-1], answer[0][-1]).sum()

    rivals = {f"statsmodels {method}": partial(theirs, method) for method in ("lbfgs", "bfgs")}
    return Task(ours, rivals, loss, lambda: ours(1e-12))


def _profile(fit):
    return fit.conf_int(method="profile").to_numpy().T.ravel()


def _subsets(fit):
    return rp.best_subset(fit).table["deviance"].to_numpy()[1:]


STEP = (lambda fit: rp.step(fit).deviance, "R step", "deviance(step(fit, trace = 0))")
LEAPS = "summary(leaps::regsubsets(X, y, nvmax = ncol(X)))$rss"
BESIDE_R = {
    "profile intervals": ("binomial", _profile, "R MASS", "confint(fit)", Size(8000, 9)),
    "drop1": (
        "binomial",
        lambda fit: fit.drop1()["deviance"],
        "R drop1",
        "drop1(fit)$Deviance[-1]",
        MIDDLE,
    ),
    "step, least squares": ("gaussian", *STEP, Size(25_000, 18)),
    "step, logistic": ("binomial", *STEP, Size(10_000, 12)),
    "best_subset": ("gaussian", _subsets, "R leaps", LEAPS, MODEST),
}
ROWS = [
    *rows("Firth", _firth, (SMALL, MODEST)),
    *rows("influence", _influence, (SMALL, MODEST)),
    *rows("mle, Weibull regression", _likelihood, (SMALL, Size(20_000, 8))),
]
for feature, (*job, large) in BESIDE_R.items():
    ROWS += rows(feature, partial(_beside_r, *job), (SMALL, large), ["pandas"])
