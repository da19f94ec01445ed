"""More problems for the gauntlet's judge, and fits whose truth SciPy supplies."""

import numpy as np
import pandas as pd
from gauntlet import Problem, base, dummies, kind, logistic, multinomial, poisson
from scipy import optimize, special

MORE_KINDS: list = []


def ordinary_table(seed=0, n=200):
    """Two factors, a covariate, and responses of three types that depend on none of them."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "x": rng.normal(size=n),
            "g": rng.choice(list("abcd"), n),
            "h": rng.choice(list("uv"), n),
            "y": 1 * (rng.random(n) < 0.4),
            "count": rng.poisson(rng.gamma(2, 1.5, n)),
            "choice": rng.choice(list("pqr"), n),
        }
    )


def constrained_optimum(X, y, family, link, offset=0.0, held=None):
    """Coefficients and deviance by SLSQP, with every mean in range; ``held`` fixes some."""
    A = np.c_[np.ones(len(y)), X]
    low, high = {"log": (-np.inf, 0)}.get(link, (0, 1 if family == "binomial" else np.inf))

    def deviance(beta):
        eta = np.clip(A @ beta + offset, low + 1e-13, high - 1e-13)
        mean = {"log": np.exp, "identity": np.array, "sqrt": np.square}[link](eta)
        if family == "poisson":
            return 2 * np.sum(special.xlogy(y, y / mean) - y + mean)
        return -2 * np.sum(special.xlogy(y, mean) + special.xlog1py(1 - y, -mean))

    start = np.r_[-1.0 if link == "log" else 0.4, np.zeros(X.shape[1])]
    bounds = [((held or {}).get(j),) * 2 for j in range(len(start))]
    found = optimize.minimize(
        lambda beta: deviance(beta) / len(y),
        start,
        method="SLSQP",
        bounds=bounds,
        constraints=optimize.LinearConstraint(A, low - offset, high - offset),
        options={"ftol": 1e-14, "maxiter": 500},
    )
    return found.x, deviance(found.x)


@kind("optimum", MORE_KINDS)
def chain_of_near_dependencies(rng):
    """No column is nearly a blend of earlier ones, yet together they lose twelve digits."""
    X, eta = base(rng, 500, 4)
    return poisson(rng, X @ (np.eye(4) - 100 * np.eye(4, k=1)), eta)


@kind("optimum", MORE_KINDS)
def rare_indicators(rng):
    X = 1.0 * (rng.random((600, 12)) < 0.04)
    return poisson(rng, X, 0.5 + X @ rng.normal(0, 0.4, 12))


@kind("no_mle", MORE_KINDS)
def separated_reference_level(rng):
    X, eta = base(rng)
    level = rng.choice(4, 400, p=[0.05, 0.3, 0.25, 0.4])
    return logistic(rng, np.c_[X, dummies(level)[:, 1:]], eta - 99 * (level == 0))


@kind("no_mle", MORE_KINDS)
def separated_after_a_timestamp(rng):
    """Events start on one day, and that day has both outcomes."""
    X, eta = base(rng, 300, 2)
    day = rng.integers(0, 9, 300)
    return logistic(rng, np.c_[1.7e9 + 86400 * day, X], eta + 99 * (day - 4))


def _small_design(rng, n):
    """A factor, ties and an interaction, on so few rows that separation is common."""
    level, flag = dummies(rng.integers(0, 3, n))[:, 1:], rng.integers(0, 2, (n, 1))
    X = np.c_[level, flag, rng.integers(-2, 3, n), level[:, :1] * flag, rng.normal(size=n)]
    return X if np.linalg.matrix_rank(np.c_[np.ones(n), X]) > X.shape[1] else None


@kind("no_mle", MORE_KINDS)
def small_weighted_cloglog(rng):
    if (X := _small_design(rng, 14)) is None:
        return None
    y = 1.0 * (rng.logistic(size=14) < X @ rng.normal(size=X.shape[1]))
    return Problem(X, y, "binomial", "cloglog", weights=10 ** rng.uniform(-2, 2, 14))


@kind("no_mle", MORE_KINDS)
def small_poisson(rng):
    X = _small_design(rng, 10)
    return None if X is None else poisson(rng, X, X @ rng.normal(size=X.shape[1]) - 1)


@kind("no_mle", MORE_KINDS)
def small_multinomial(rng):
    if (X := _small_design(rng, 16)) is None:
        return None
    problem = multinomial(rng, X, X @ rng.normal(size=(X.shape[1], 3)))
    return problem if len(np.unique(problem.y)) == 3 else None
