"""The GLM workloads. Losses are deviances, computed here without raphson."""

import numpy as np
from scipy import sparse, special

from benchmarks import data, peers
from benchmarks.race import Task


def _glm(*arguments, **options):
    def fit():
        import raphson as rp

        return rp.glm(*arguments, **options).coef.to_numpy()

    return fit


def _logistic_loss(X, y, l2=0.0):
    def loss(b):
        eta = X @ b[1:] + b[0]
        return 2 * np.sum(np.logaddexp(0, eta) - y * eta) + l2 * b[1:] @ b[1:]

    return loss


def multinomial_loss(X, y):
    def loss(B):
        eta = X @ B[1:] + B[0]
        eta = eta if eta.shape[1] > y.max() else np.c_[np.zeros(len(X)), eta]
        return -2 * special.log_softmax(eta, axis=1)[np.arange(len(X)), y].sum()

    return loss


def _dense_logistic(X, y, extra_peers=None, **options):
    rivals = (extra_peers or {}) | peers.logistic(X, y)
    rivals["glum"] = peers.glum(X, y, "binomial")
    rivals["statsmodels"] = peers.statsmodels("Logit", X, y)
    rivals["LIBLINEAR"] = peers.liblinear(X, y, "-s 0 -c 1e12")
    return Task(
        _glm(X, y, family="binomial", **options),
        rivals,
        _logistic_loss(X, y),
        lambda: rivals["scikit-learn newton-cholesky"](1e-11),
        nbytes=X.nbytes,
    )


def logistic(rng):
    """Logistic, 1M x 50, ours with errors"""
    return _dense_logistic(*data.logistic(rng, 1_000_000, 50))


def awkward(rng):
    """The same: sorted, rare events, raw units, Fortran order"""
    X, y = data.awkward_logistic(rng, 1_000_000, 50)
    scaled = {
        f"{name}, standardised": peers.standardized(lambda Z, n=name: peers.logistic(Z, y)[n], X)
        for name in ("intelex lbfgs", "intelex newton-cg", "scikit-learn lbfgs")
    }
    return _dense_logistic(X, y, scaled)


def wide(rng):
    """Logistic, 100k x 500, no errors"""
    return _dense_logistic(*data.logistic(rng, 100_000, 500), covariance=None)


def least_squares(rng):
    """Least squares, 2M x 50, ours with errors"""
    X = data.correlated(rng, 2_000_000, 50)
    y = data.signal(rng, X) + rng.standard_normal(len(X))
    rivals = {
        "intelex": peers.sklearn("LinearRegression", X, y, "sklearnex"),
        "scikit-learn Cholesky": peers.sklearn("Ridge", X, y, alpha=0, solver="cholesky"),
        "scikit-learn lstsq": peers.sklearn("LinearRegression", X, y),
        "glum": peers.glum(X, y, "normal"),
        "statsmodels": peers.statsmodels("OLS", X, y),
    }
    return Task(
        _glm(X, y),
        rivals,
        lambda b: np.sum((y - X @ b[1:] - b[0]) ** 2),
        lambda: rivals["scikit-learn lstsq"](0),
        nbytes=X.nbytes,
    )


def poisson(rng):
    """Poisson from a DataFrame: 1M rows, 8 numbers, 650 levels"""
    table = data.claims(rng, 1_000_000)
    columns, y = table.drop(columns="y"), table["y"].to_numpy()

    def one_hot():
        from sklearn.preprocessing import OneHotEncoder

        factors = columns.select_dtypes("category").apply(lambda column: column.cat.codes)
        dummies = OneHotEncoder(drop="first").fit_transform(factors)
        return sparse.hstack([columns.select_dtypes("number").to_numpy(), dummies], format="csr")

    def loss(b, made=[]):  # noqa: B006 - the matrix is built once
        made[:] = made or [one_hot()]
        mu = np.exp(made[0] @ b[1:] + b[0])
        return 2 * np.sum(special.xlogy(y, y / mu) - y + mu)

    rivals = {"glum": peers.glum(columns, y, "poisson", drop_first=True)}
    for solver in ("newton-cholesky", "lbfgs"):
        fitter = peers.sklearn("PoissonRegressor", one_hot, y, alpha=0, solver=solver)
        rivals[f"scikit-learn {solver}"] = fitter
    return Task(_glm("y ~ .", table, family="poisson"), rivals, loss, lambda: rivals["glum"](1e-10))


def multinomial(rng):
    """Multinomial, 200k x 40, 8 classes, no errors"""
    X = data.correlated(rng, 200_000, 40)
    y = np.argmax(data.signal(rng, X, 1.0, (8,)) + rng.gumbel(size=(len(X), 8)), axis=1)

    rivals = peers.logistic(X, y) | {"statsmodels": peers.statsmodels("MNLogit", X, y)}
    return Task(
        _glm(X, y, family="multinomial", covariance=None),
        rivals,
        multinomial_loss(X, y),
        lambda: rivals["scikit-learn newton-cholesky"](1e-11),
        nbytes=X.nbytes,
    )


def sparse_logistic(rng):
    """Sparse logistic with l2 = 1, 200k x 100k TF-IDF, 10M entries"""
    X = data.tfidf(rng, 200_000, 100_000, 10_000_000)
    y = data.coin(rng, data.signal(rng, X, 3.0))
    rivals = peers.logistic(X, y, 1.0, ("lbfgs", "newton-cg"))
    rivals["LIBLINEAR"] = peers.liblinear(X, y, "-s 0 -c 1")
    rivals["glum lbfgs"] = peers.glum(X, y, "binomial", alpha=1 / len(y), solver="lbfgs")
    return Task(
        _glm(X, y, family="binomial", l2=1.0),
        rivals,
        _logistic_loss(X, y, 1.0),
        lambda: rivals["scikit-learn newton-cg"](1e-11),
        slack=1e-2,
    )


WORKLOADS = [logistic, awkward, wide, least_squares, poisson, multinomial, sparse_logistic]
