"""Seeded synthetic data for the benchmarks."""

import numpy as np
import pandas as pd
from scipy import sparse


def correlated(rng, rows, columns, rho=0.7):
    """Standard normal columns, with correlation rho ** |i - j|."""
    X = rng.standard_normal((rows, columns))
    lag = np.abs(np.subtract.outer(np.arange(columns), np.arange(columns)))
    root = np.linalg.cholesky(rho**lag).T
    for start in range(0, rows, 8192):
        X[start : start + 8192] = X[start : start + 8192] @ root
    return X


def signal(rng, X, spread=1.5, outputs=()):
    """A random linear predictor with the given standard deviation."""
    eta = X @ rng.standard_normal((X.shape[1], *outputs))
    return spread * (eta - eta.mean(axis=0)) / eta.std(axis=0)


def coin(rng, eta):
    return (rng.logistic(size=len(eta)) < eta).astype(float)


def logistic(rng, rows, columns):
    X = correlated(rng, rows, columns)
    return X, coin(rng, signal(rng, X) - 0.5)


def awkward_logistic(rng, rows, columns):
    """About 1% events, sorted by response, in raw units and Fortran order."""
    X = correlated(rng, rows, columns)
    y = coin(rng, signal(rng, X) - 5.6)
    order = np.argsort(y, kind="stable")
    X = (X[order] + rng.uniform(-3, 3, columns)) * 10 ** rng.uniform(-2, 3, columns)
    return np.asfortranarray(X), y[order]


def claims(rng, rows, levels=(500, 100, 40, 10), numbers=8):
    """A table of counts, numbers x0... and factors f0... whose levels differ in size."""
    X = correlated(rng, rows, numbers)
    eta = signal(rng, X, 0.4) - 1
    table = {f"x{j}": X[:, j] for j in range(numbers)}
    for j, count in enumerate(levels):
        share = 1 / (np.arange(count) + 5)
        codes = rng.choice(count, rows, p=share / share.sum())
        eta += rng.normal(0, 0.25, count)[codes]
        table[f"f{j}"] = pd.Categorical.from_codes(codes, [f"L{k:04}" for k in range(count)])
    return pd.DataFrame({"y": rng.poisson(np.exp(eta)), **table})


def tfidf(rng, rows, columns, entries):
    """Unit-length TF-IDF rows. Words follow Zipf's law, and co-occur within 20 topics."""
    per_row = int(1.17 * entries / rows)  # repeats within a row merge
    share = 1 / (np.arange(columns) + 2.7)
    words = rng.choice(columns, (rows, per_row), p=share / share.sum())
    topical = rng.random(words.shape) < 0.3
    words = (words + topical * rng.integers(0, 20, (rows, 1)) * 97) % columns
    starts = np.arange(rows + 1, dtype=np.int32) * per_row
    X = sparse.csr_matrix(
        (np.ones(words.size), words.ravel().astype(np.int32), starts), (rows, columns)
    )
    X.sum_duplicates()
    X.data *= 1 + np.log((1 + rows) / (1 + np.bincount(X.indices, minlength=columns)))[X.indices]
    X.data /= np.repeat(np.sqrt(np.add.reduceat(X.data**2, X.indptr[:-1])), np.diff(X.indptr))
    return X
