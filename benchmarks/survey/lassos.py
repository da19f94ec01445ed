"""The lasso: single fits, paths and cross-validation."""

from contextlib import suppress
from functools import partial

import numpy as np
from sklearn.linear_model import LassoCV
from sklearn.model_selection import PredefinedSplit

import raphson as rp
from benchmarks import data, peers, penalties
from benchmarks.race import Task
from benchmarks.survey import doors, rsession
from benchmarks.survey.rows import SMALL, Size, agreeing, rows
from raphson.sklearn import GLMClassifier

with suppress(ImportError):  # adelie is optional, and no timing may include its import
    import adelie  # noqa: F401

GLMNET = "library(glmnet); glmnet.control(fdev = 0, devmax = 1)"
SETTINGS = 'X, y, family = "{}", lambda = lambda, standardize = FALSE, thresh = tol, maxit = 1e8'


def problem(rng, size, family):
    """One column in four matters. Also gives a strength that zeroes many of the rest."""
    X = data.correlated(rng, size.rows, size.columns)
    eta = data.signal(rng, X[:, ::4])
    y = rng.normal(eta) if family == "gaussian" else data.coin(rng, eta)
    return X, y, 0.03 * np.abs((y - y.mean()) @ X).max()


def _rivals(strengths, family, X, y):
    F = np.asfortranarray(X)
    rivals = {}
    if family == "gaussian" and len(strengths) > 1:
        rivals["scikit-learn"] = penalties.sklearn_path(F, y, strengths)
    elif family == "gaussian":
        lasso = {"alpha": strengths[0] / len(y), "precompute": True}
        rivals["scikit-learn"] = peers.sklearn("Lasso", F, y, **lasso)
    rivals["adelie"] = penalties.adelie_path(F, y, strengths, family, threads=1)
    rivals["glum"] = penalties.glum_path(F, y, strengths, family)
    if len(y) > 5000:
        rivals["adelie, 2 threads"] = penalties.adelie_path(F, y, strengths, family)
    return rivals


def _task(ours, rivals, X, y, strengths, family, interface):
    if interface == "arrays":
        job = f"as.matrix(coef(glmnet({SETTINGS.format(family)})))"
        rivals["R glmnet"] = rsession.peer(job, GLMNET, X, y, **{"lambda": strengths / len(y)})
    losses = penalties.objectives(X, y, strengths, family)
    shape = len(strengths), -1
    return Task(ours, rivals, lambda b: losses(np.reshape(b, shape)), lambda: ours(1e-11))


def _single(family, rng, size, interface):
    X, y, l1 = problem(rng, size, family)
    strengths = np.array([l1])
    given, rivals = doors.through(interface, X, y, partial(_rivals, strengths, family))
    if interface == "estimator":
        rivals = {"glum": rivals["glum"]}
        for solver in ("liblinear", "saga"):
            settings = {"alpha": l1, "l1_ratio": 1, "solver": solver, "intercept_scaling": 1e3}
            rivals[f"scikit-learn {solver}"] = peers.sklearn("LogisticRegression", X, y, **settings)
    elif interface == "arrays" and family == "binomial" and not size.large:
        rivals["LIBLINEAR"] = peers.liblinear(X, y, f"-s 6 -c {1 / l1}")

    def ours(tol=None):
        if interface == "estimator":
            return peers.stacked(GLMClassifier(l1=l1, tol=tol).fit(X, y))
        return rp.glm(*given, family=family, l1=l1, tol=tol).coef.to_numpy()

    return _task(ours, rivals, X, y, strengths, family, interface)


def _path(family, rng, size, interface):
    X, y, _ = problem(rng, size, family)
    strengths = rp.path(X, y, family=family).table["l1"].to_numpy()

    def ours(tol=None):
        return rp.path(X, y, family=family, tol=tol).coef.to_numpy()

    return _task(ours, _rivals(strengths, family, X, y), X, y, strengths, family, interface)


def _validation(family, rng, size, _):
    """All get the same folds and strengths, and their curves of held-out loss have to agree."""
    X, y, _ = problem(rng, size, family)
    folds = np.arange(len(y)) % 10
    alphas = rp.path(X, y, family=family).table["l1"].to_numpy() / len(y)

    def by_sklearn(tol):
        model = LassoCV(alphas=alphas, cv=PredefinedSplit(folds), tol=tol, max_iter=10**5)
        return model.fit(X, y).mse_path_ @ np.bincount(folds) / len(y)

    job = f"cv.glmnet({SETTINGS.format(family)}, foldid = folds + 1)$cvm"
    rivals = {"scikit-learn": by_sklearn} if family == "gaussian" else {}
    rivals["R glmnet"] = rsession.peer(job, GLMNET, X, y, folds=folds, **{"lambda": alphas})
    return agreeing(lambda: rp.cv(X, y, family=family, folds=folds).table["loss"], rivals, 1e-5)


WIDE = Size(25_000, 60)
ROWS = [
    *rows("lasso, least squares", partial(_single, "gaussian"), (SMALL, WIDE)),
    *rows("lasso, logistic", partial(_single, "binomial"), (SMALL, WIDE), ("arrays", "estimator")),
    *rows("lasso, logistic", partial(_single, "binomial"), [SMALL], ("pandas", "CSV")),
    *rows("lasso, logistic", partial(_single, "binomial"), [WIDE], ("polars", "Parquet")),
    *rows("path, least squares", partial(_path, "gaussian"), (SMALL, WIDE)),
    *rows("path, logistic", partial(_path, "binomial"), (SMALL, Size(10_000, 16))),
    *rows("cv, least squares", partial(_validation, "gaussian"), (SMALL, Size(14_000, 30))),
    *rows("cv, logistic", partial(_validation, "binomial"), (SMALL, Size(6000, 14))),
]
