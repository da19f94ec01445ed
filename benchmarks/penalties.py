"""Lasso fits and paths. The loss is twice the objective: a deviance plus its penalty."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import data, peers
from benchmarks.race import Reported, Task

GLMNET = """
suppressMessages(library(glmnet))
given <- commandArgs(TRUE)
setwd(given[1])
read <- function(name) readBin(name, "double", file.size(name) / 8)
y <- read("y"); X <- matrix(read("X"), length(y)); lambda <- read("lambda")
glmnet.control(fdev = 0, devmax = 1)
seconds <- system.time(fit <- glmnet(X, y, family = given[3], lambda = lambda, standardize = FALSE,
                                     thresh = as.numeric(given[2]), maxit = 1e8))[["elapsed"]]
writeBin(c(seconds, as.vector(as.matrix(coef(fit)))), "answer")
"""


def objectives(X, y, strengths, family):
    def losses(coef):
        coef = np.atleast_2d(coef)
        eta = coef[:, 1:] @ X.T + coef[:, :1]
        rows = (eta - y) ** 2 / 2 if family == "gaussian" else np.logaddexp(0, eta) - y * eta
        return 2 * (rows.sum(axis=1) + strengths * np.abs(coef[:, 1:]).sum(axis=1))

    return losses


def _skglm(X, y, strengths, family, solver):
    def fit(tol):
        from skglm import GeneralizedLinearEstimator, datafits, penalties, solvers

        method = getattr(solvers, solver)(tol=tol, max_iter=1000, warm_start=True)
        loss = datafits.Quadratic() if family == "gaussian" else datafits.Logistic()
        model, path = GeneralizedLinearEstimator(loss, penalties.L1(1.0), method), []
        for strength in strengths:
            model.penalty = penalties.L1(strength / len(y))
            path.append(peers.stacked(model.fit(X, y)))
        return np.array(path)

    return fit


def glum_path(X, y, strengths, family):
    def fit(tol):
        from glum import GeneralizedLinearRegressor

        model = GeneralizedLinearRegressor(
            family=family,
            alpha=list(strengths / len(y)),
            alpha_search=True,
            l1_ratio=1,
            gradient_tol=tol,
            max_iter=1000,
        ).fit(X, y)
        return np.c_[model.intercept_path_, model.coef_path_]

    return fit


def adelie_path(X, y, strengths, family, threads=2):
    def fit(tol):
        import adelie

        state = adelie.grpnet(
            X,
            getattr(adelie.glm, family)(y),
            lmda_path=strengths / len(y),
            tol=tol,
            irls_tol=tol,
            early_exit=False,
            progress_bar=False,
            n_threads=threads,
            max_iters=10**8,
        )
        return np.c_[state.intercepts, state.betas.toarray()]

    return fit


def sklearn_path(X, y, strengths):
    def fit(tol):
        from sklearn.linear_model import lasso_path

        mean, alphas = X.mean(axis=0), strengths / len(y)
        coef = lasso_path(X - mean, y - y.mean(), alphas=alphas, tol=tol, max_iter=10**5)[1].T
        return np.c_[y.mean() - coef @ mean, coef]

    return fit


def _glmnet(X, y, strengths, family):
    def fit(tol):
        if not shutil.which("Rscript"):
            raise ModuleNotFoundError(name="R")
        with tempfile.TemporaryDirectory() as folder:
            for name, values in {"X": X.T, "y": y, "lambda": strengths / len(y)}.items():
                values.tofile(Path(folder, name))
            command = ["Rscript", "-e", GLMNET, folder, f"{tol:g}", family]
            if subprocess.run(command, check=False).returncode:
                raise ModuleNotFoundError(name="glmnet")
            answer = np.fromfile(Path(folder, "answer"))
        return Reported(answer[0], answer[1:].reshape(len(strengths), -1))

    return fit


def _problem(rng, rows, columns, family):
    """One column in twenty matters. Also gives the least strength that zeroes them all."""
    X = data.correlated(rng, rows, columns)
    eta = data.signal(rng, X[:, ::20])
    y = eta + rng.standard_normal(rows) if family == "gaussian" else data.coin(rng, eta)
    return X, y, np.abs((y - y.mean()) @ X).max()


def _task(X, y, strengths, family, more=None, patience=40.0):
    def ours(tol=None):
        import raphson as rp

        if len(strengths) == 1:
            return rp.glm(X, y, family=family, l1=strengths[0], tol=tol).coef.to_numpy()
        return rp.path(X, y, family=family, l1=strengths, tol=tol).coef.to_numpy()

    rivals = dict(more or {})
    if isinstance(X, np.ndarray):
        F = np.asfortranarray(X)  # as the peers like it, and not timed
        rivals["adelie"] = adelie_path(F, y, strengths, family)
        rivals["glum"] = glum_path(F, y, strengths, family)
        rivals["R glmnet"] = _glmnet(F, y, strengths, family)
    else:
        F = X.tocsc()
    solver = "AndersonCD" if family == "gaussian" else "ProxNewton"
    rivals["skglm"] = _skglm(F, y, strengths, family, solver)
    # Ours at a tight tolerance sets the mark. A peer that beat it would show a negative excess.
    losses = objectives(X, y, strengths, family)
    return Task(ours, rivals, losses, lambda: ours(1e-11), patience=patience)


def _single(X, y, strength):
    liblinear = peers.liblinear(X, y, f"-s 6 -c {1 / strength}")
    return _task(X, y, np.array([strength]), "binomial", {"LIBLINEAR": liblinear})


def lasso(rng):
    """Lasso logistic, 20k x 1,000, at 0.02 of the zeroing strength"""
    X, y, top = _problem(rng, 20_000, 1000, "binomial")
    return _single(X, y, 0.02 * top)


def lasso_strong(rng):
    """The same at 0.1"""
    X, y, top = _problem(rng, 20_000, 1000, "binomial")
    return _single(X, y, 0.1 * top)


def lasso_sparse(rng):
    """Lasso logistic, sparse 100k x 100k, at 0.01"""
    X = data.tfidf(rng, 100_000, 100_000, 5e6)
    y = data.coin(rng, data.signal(rng, X, 3))
    return _single(X, y, 0.01 * np.abs((y - y.mean()) @ X).max())


def path(rng):
    """Logistic path of 100, 20k x 1,000, down to 0.01"""
    X, y, top = _problem(rng, 20_000, 1000, "binomial")
    return _task(X, y, top * np.geomspace(1, 0.01, 100), "binomial", patience=120.0)


def path_wide(rng):
    """Logistic path of 100, 500 x 20,000, down to 0.01"""
    X = rng.standard_normal((500, 20_000)) + 0.5 * rng.standard_normal((500, 1))
    y = data.coin(rng, data.signal(rng, X[:, :20]))
    top = np.abs((y - y.mean()) @ X).max()
    return _task(X, y, top * np.geomspace(1, 0.01, 100), "binomial")


def path_linear(rng):
    """Least-squares path of 100, 100k x 200, down to 0.0001"""
    X, y, top = _problem(rng, 100_000, 200, "gaussian")
    strengths = top * np.geomspace(1, 1e-4, 100)
    return _task(X, y, strengths, "gaussian", {"scikit-learn": sklearn_path(X, y, strengths)})


WORKLOADS = [lasso, lasso_strong, lasso_sparse, path, path_wide, path_linear]
