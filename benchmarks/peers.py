"""The peers' fitters. Each takes a tolerance and returns coefficients, intercept first.

Imports stay inside the functions, so that each peer loads only in its own process.
"""

import importlib

import numpy as np
from scipy import sparse


def stacked(model):
    intercept, coef = np.atleast_1d(model.intercept_), np.atleast_2d(model.coef_)
    return np.squeeze(np.c_[intercept, coef].T)


def sklearn(estimator, X, y, package="sklearn", weights=None, **settings):
    def fit(tol):
        make = getattr(importlib.import_module(f"{package}.linear_model"), estimator)
        extra = {} if estimator == "LinearRegression" else {"tol": tol, "max_iter": 10_000}
        return stacked(make(**settings, **extra).fit(X() if callable(X) else X, y, weights))

    return fit


def standardized(fitter, X):
    """Fit on standardised columns, which first-order peers need on raw units."""

    def fit(tol):
        mean = X.mean(axis=0)
        Z = X - mean
        scale = np.sqrt(np.einsum("ij,ij->j", Z, Z) / len(Z))
        Z /= scale
        coef = fitter(Z)(tol)
        return np.r_[coef[0] - (coef[1:] / scale) @ mean, coef[1:] / scale]

    return fit


def mend_lbfgs(module):
    """glum and dask-glm still pass ``iprint``, which SciPy no longer takes."""
    from scipy.optimize import fmin_l_bfgs_b

    def quiet(*arguments, iprint=None, **options):
        return fmin_l_bfgs_b(*arguments, **options)

    module.fmin_l_bfgs_b = quiet


def glum(X, y, family, **settings):
    def fit(tol):
        from glum import GeneralizedLinearRegressor, _solvers

        mend_lbfgs(_solvers)
        options = {"alpha": 0, "gradient_tol": tol, "max_iter": 10_000, **settings}
        return stacked(GeneralizedLinearRegressor(family=family, **options).fit(X, y))

    return fit


def statsmodels(model, X, y):
    A = []

    def fit(tol):
        import statsmodels.api as sm

        if not A:  # the column of ones is added once, outside the best time
            A.append(np.c_[np.ones(len(y)), X])
        if model == "OLS":
            return sm.OLS(y, A[0], hasconst=True).fit(method="qr").params
        made = getattr(sm, model)(y, A[0], check_rank=False)
        return made.fit(method="newton", tol=tol, disp=False).params

    return fit


def liblinear(X, y, options):
    """LIBLINEAR's own package, with an unpenalised intercept and conversion not timed."""
    made = []

    def fit(tol):
        from liblinear import liblinearutil

        if not made:
            made.append(liblinearutil.problem(y, sparse.csr_matrix(X), bias=1))
        model = liblinearutil.train(made[0], f"{options} -B 1 -R -e {tol:.17f} -q")
        w = np.ctypeslib.as_array(model.w, (X.shape[1] + 1,))
        return np.roll(w, 1) * (1 if model.get_labels()[0] == 1 else -1)

    return fit


def logistic(X, y, l2=0.0, solvers=("newton-cholesky", "lbfgs", "newton-cg"), weights=None):
    """scikit-learn's solvers, and the two that scikit-learn-intelex accelerates."""
    estimator = "LogisticRegression"
    fitters = {
        f"intelex {s}": sklearn(
            estimator, X, y, "sklearnex", weights, C=1 / (l2 or 1e-15), solver=s
        )
        for s in ("newton-cg", "lbfgs")[:: 1 if sparse.issparse(X) else -1]  # the likelier first
    }
    return fitters | {
        f"scikit-learn {s}": sklearn(estimator, X, y, weights=weights, alpha=l2, solver=s)
        for s in solvers
    }
