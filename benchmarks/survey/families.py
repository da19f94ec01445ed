"""GLMs from arrays: families, links, weights, kinds of error, solvers and the estimators."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import statsmodels.api as sm
from scipy import stats
from sklearn.neural_network import MLPClassifier

import raphson as rp
from benchmarks import data, glm, peers, stochastic
from benchmarks.race import Task
from benchmarks.survey import models as m
from benchmarks.survey.doors import scratch
from benchmarks.survey.models import COUNTS, LINEAR, LOGISTIC, Model, with_errors, with_ones
from benchmarks.survey.rows import (
    LARGE,
    MIDDLE,
    MODEST,
    SMALL,
    TARGET,
    Size,
    agreeing,
    by_epochs,
    rows,
)
from raphson.sklearn import GLMClassifier, GLMRegressor


def fitted(given, rivals, loss, **options):
    """raphson's fit with errors. Its tight one sets the mark, unless a peer does better."""
    return Task(
        lambda: with_errors(rp.glm(*given, **options)),
        rivals,
        loss,
        lambda: rp.glm(*given, **options, tol=1e-12).coef,
    )


def _glm(model, extra, rng, size, _):
    """``extra`` is one of raphson's keywords for a column of weights or offsets, or None."""
    offset = np.log(rng.uniform(0.3, 2, size.rows)) if extra == "offset" else None
    X, y = model.problem(rng, size, 0 if offset is None else offset)
    counts = rng.integers(1, 6, size.rows).astype(float)
    weights = {"weights": counts / 3, "frequency": counts, "trials": counts}.get(extra)
    response, A = y, with_ones(X)
    if extra == "trials":
        response = rng.binomial(counts.astype(int), 0.2 + 0.5 * y).astype(float)
        y = response / counts
    ours = {extra: offset if weights is None else weights} if extra else {}
    theirs = {"offset": offset} if extra == "offset" else {}
    theirs |= {} if weights is None else {"var_weights": weights}

    def by_glum(tol):
        columns = {"sample_weight": weights, "offset": offset}
        fit = model.glum(tol).fit(X, y, **columns, store_covariance_matrix=not size.large)
        return peers.stacked(fit)

    quick = size.large and offset is None and extra != "trials"
    rivals = model.estimators(X, y, weights=weights) if quick else {}
    rivals |= {"glum": by_glum} if m.LINKS[model.link][1] else {}
    if extra == "weights":
        rivals["statsmodels WLS"] = lambda: with_errors(sm.WLS(y, A, weights, hasconst=True).fit())
    else:
        rivals |= model.statsmodels(lambda kind, **s: kind(y, A, **theirs, **s), weights is None)
    loss = model.deviance(A, y, **theirs)
    return fitted((X, response), rivals, loss, **model.options, **ours)


def negative_binomial(given, A, y, make, names=None):
    """With theta estimated. An answer ends with statsmodels' alpha, which is 1 / theta."""

    def ours(tol=None):
        fit = rp.glm(*given, family="negative_binomial", tol=tol)
        return np.r_[with_errors(fit), 1 / fit.theta]

    def theirs(method, tol):
        model = make(sm.NegativeBinomial, check_rank=False)
        return with_errors(model.fit(method=method, tol=tol, gtol=tol, maxiter=500, disp=0))

    def loss(answer):
        *b, alpha = answer[[*names, "alpha"]] if hasattr(answer, "index") else answer
        return -2 * stats.nbinom.logpmf(y, 1 / alpha, 1 / (1 + alpha * np.exp(A @ b))).sum()

    rivals = {f"statsmodels {method}": partial(theirs, method) for method in ("bfgs", "newton")}
    return Task(ours, rivals, loss, lambda: ours(1e-12))


def _theta(rng, size, _):
    X, y = Model(m.negative_binomial(2), "log", 0.7).problem(rng, size)
    A = with_ones(X)
    return negative_binomial((X, y), A, y, lambda kind, **s: kind(y, A, **s))


def _multinomial(rng, size, _):
    X = data.correlated(rng, size.rows, size.columns)
    y = np.argmax(data.signal(rng, X, 1.0, (4,)) + rng.gumbel(size=(len(X), 4)), axis=1)
    A, deviance = with_ones(X), glm.multinomial_loss(X, y)
    rivals = peers.logistic(X, y) if size.large else {}
    rivals["statsmodels MNLogit"] = lambda tol: with_errors(
        sm.MNLogit(y, A, check_rank=False).fit(tol=tol, disp=0)
    )
    return fitted((X, y), rivals, lambda B: deviance(np.asarray(B)), family="multinomial")


def _sandwich(clustered, rng, size, _):
    """Here it is the errors that have to agree, after each library's factor for few rows."""
    X, y = LOGISTIC.problem(rng, size)
    A, n, count = with_ones(X), size.rows, size.rows // 20
    groups = rng.permutation(np.arange(n) % count) if clustered else None
    how = {"cov_type": "HC0"}
    if clustered:
        how = {"cov_type": "cluster", "cov_kwds": {"groups": groups, "use_correction": False}}
    scale = np.sqrt(count / (count - 1)) if clustered else 1

    def by_glum(tol):
        model = LOGISTIC.glum(tol, robust=True)
        model.fit(X, y, store_covariance_matrix=True, clusters=groups)
        return np.sqrt(np.diag(model.covariance_matrix_) * (n - A.shape[1]) / (n - clustered))

    rivals = {"glum": by_glum} | LOGISTIC.statsmodels(
        lambda kind, **s: kind(y, A, **s), read=lambda fit: fit.bse * scale, **how
    )
    options = {"cluster": groups} if clustered else {"covariance": "hc0"}
    return agreeing(lambda: rp.glm(X, y, family="binomial", **options).se, rivals)


def _estimator(model, l2, rng, size, interface):
    """No errors on either side: raphson's estimators, and a ridge from arrays."""
    X, y = model.problem(rng, size)
    deviance = model.deviance(with_ones(X), y)

    def ours(tol=None):
        if interface == "arrays":
            return rp.glm(X, y, **model.options, l2=l2, tol=tol).coef.to_numpy()
        kind = GLMClassifier if model is LOGISTIC else partial(GLMRegressor, model.family.ours)
        return peers.stacked(kind(l2=l2, tol=tol).fit(X, y))

    rivals = model.estimators(X, y, l2)
    rivals["glum"] = lambda tol: peers.stacked(model.glum(tol, alpha=l2 / len(y)).fit(X, y))
    return Task(ours, rivals, lambda b: deviance(b) + l2 * b[1:] @ b[1:], lambda: ours(1e-12))


def _same_method(solver, X, y):
    A, estimators = with_ones(X), peers.logistic(X, y)

    def by_statsmodels(method, *keywords):
        def fit(tol):
            model = sm.Logit(y, A, check_rank=False, hasconst=True)
            settings = dict.fromkeys(keywords, tol) | {"maxiter": 1000, "skip_hessian": True}
            return model.fit(method=method, disp=0, **settings).params

        return {f"statsmodels {method}": fit}

    def named(ending):
        return {name: fit for name, fit in estimators.items() if name.endswith(ending)}

    def by_adam(step, epochs):
        settings = {"batch_size": len(y) // 4, "n_iter_no_change": epochs, "random_state": 0}
        model = MLPClassifier((), alpha=0, learning_rate_init=step, max_iter=epochs, **settings)
        return np.r_[model.fit(X, y).intercepts_[0], model.coefs_[0][:, 0]]

    def by_sgd(epochs):
        steps = {"learning_rate": "invscaling", "eta0": 10, "power_t": 0.75}
        return stochastic.scikit_learn(steps | {"average": len(y) * epochs // 2}, X, y, 0, epochs)

    wabbit = partial(stochastic.vowpal_wabbit, Path(scratch(".cache")), 0.5, X, y, 0)
    return {
        "newton": named("cholesky") | by_statsmodels("newton", "tol"),
        "fisher": {
            "glum IRLS": lambda tol: peers.stacked(LOGISTIC.glum(tol).fit(X, y)),
            "statsmodels IRLS": lambda tol: sm.GLM(y, A, LOGISTIC.oracle).fit(tol=tol).params,
        },
        "newton-cg": named("newton-cg") | by_statsmodels("ncg", "avextol"),
        "bfgs": by_statsmodels("bfgs", "gtol"),
        "lbfgs": named("lbfgs") | by_statsmodels("lbfgs", "pgtol", "factr"),
        "sgd": {"scikit-learn SGD": by_epochs(by_sgd)},
        "adagrad": {"Vowpal Wabbit": by_epochs(wabbit)},
        "adam": {"scikit-learn Adam": by_epochs(partial(by_adam, 0.02))},
    }.get(solver, {})


def _solver(solver, rng, size, _):
    X, y = LOGISTIC.problem(rng, size)
    loss = LOGISTIC.deviance(with_ones(X), y)
    task = fitted((X, y), _same_method(solver, X, y), loss, family="binomial")
    # A stochastic solver promises a Newton decrement of 0.004 for each coefficient.
    slack = 0.005 * (size.columns + 1) if solver in STOCHASTIC else task.slack
    options = {"family": "binomial", "solver": solver, "covariance": None}
    return replace(task, ours=lambda: rp.glm(X, y, **options).coef, slack=slack)


STOCHASTIC = ("sgd", "adagrad", "adam")
BOTH, SLOW = (SMALL, LARGE), (SMALL, MODEST)
GLMS = {
    "least squares": (LINEAR, None, (SMALL, MIDDLE, LARGE)),
    "logistic": (LOGISTIC, None, (TARGET, SMALL, MIDDLE, LARGE)),
    "binomial, probit": (Model(m.BINOMIAL, "probit", -0.2, 0.8), None, SLOW),
    "binomial, cloglog": (Model(m.BINOMIAL, "cloglog", -0.7), None, SLOW),
    "binomial, cauchit": (Model(m.BINOMIAL, "cauchit", -0.3, 1), None, SLOW),
    "binomial, log": (Model(m.BINOMIAL, "log", -1.5, 0.2), None, SLOW),
    "Poisson": (COUNTS, None, (SMALL, MIDDLE, LARGE)),
    "Poisson, sqrt": (Model(m.POISSON, "sqrt", 2.5, 0.3), None, SLOW),
    "Poisson, identity": (Model(m.POISSON, "identity", 8, 1), None, SLOW),
    "gamma, inverse": (Model(m.GAMMA, "inverse", 1, 0.12), None, SLOW),
    "gamma, log": (m.AMOUNTS, None, (SMALL, MIDDLE, LARGE)),
    "inverse Gaussian": (Model(m.WALD, "inverse_squared", 1, 0.12), None, SLOW),
    "Tweedie": (Model(m.TWEEDIE, "log"), None, BOTH),
    "negative binomial, fixed theta": (Model(m.negative_binomial(2), "log", 0.7), None, SLOW),
    "exponential": (Model(m.EXPONENTIAL, "log"), None, SLOW),
    "geometric": (Model(m.negative_binomial(1, "geometric"), "log", 0.5), None, SLOW),
    "least squares, weights": (LINEAR, "weights", BOTH),
    "logistic, frequency": (LOGISTIC, "frequency", BOTH),
    "logistic, trials": (LOGISTIC, "trials", SLOW),
    "Poisson, offset": (COUNTS, "offset", BOTH),
}
ROWS = [
    *rows("negative binomial, estimated theta", _theta, (SMALL, Size(30_000, 14))),
    *rows("multinomial, 4 classes", _multinomial, SLOW),
    *rows("logistic, robust errors", partial(_sandwich, False)),
    *rows("logistic, clustered errors", partial(_sandwich, True)),
    *rows("ridge, least squares", partial(_estimator, LINEAR, 5.0)),
    *rows("ridge, logistic", partial(_estimator, LOGISTIC, 5.0)),
]
for feature, (model, extra, sizes) in GLMS.items():
    ROWS += rows(feature, partial(_glm, model, extra), sizes)
for feature in ("least squares", "logistic", "Poisson"):
    ROWS += rows(feature, partial(_estimator, GLMS[feature][0], 0.0), BOTH, ["estimator"])
for solver in ("gd", "momentum", "newton", "fisher", "newton-cg", "bfgs", "lbfgs", *STOCHASTIC):
    sizes = (SMALL, MIDDLE if solver in STOCHASTIC else MODEST)
    ROWS += rows(f"solver {solver}", partial(_solver, solver), sizes)
