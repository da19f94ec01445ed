"""Leverage and clustered errors against statsmodels: python -m benchmarks.inference [ROWS]

statsmodels has two ways to a logistic fit, and gets the faster of them for each job; name one after
ROWS to skip the other. It is handed its column of ones for nothing. A figure alone starts from a
finished fit.
"""

import sys
import timeit
from unittest import mock

import numpy as np
import statsmodels.api as sm
from statsmodels.stats.sandwich_covariance import cov_cluster

import raphson as rp
from benchmarks import data
from raphson.models import covariance
from raphson.runtime import serial_blas

COLUMNS, CLUSTERS, REPEATS = 50, 5000, 3
AGREEMENT = 1e-5


def best(job):
    """The least time of a few runs after a first, and the answer."""
    answer = job()
    return min(timeit.repeat(job, number=1, repeat=REPEATS)), np.asarray(answer)


def contest(title, ours, peers):
    seconds, answer = best(ours)
    times = {}
    for name, job in peers.items():
        times[name], theirs = best(job)
        np.testing.assert_allclose(answer, theirs, rtol=AGREEMENT, err_msg=f"{title}, {name}")
    fastest = min(times, key=times.get)
    print(
        f"{title}: raphson {seconds:.3f} s, statsmodels {times[fastest]:.3f} s ({fastest}), "
        f"{times[fastest] / seconds:.1f}x"
    )


def main(rows=1_000_000, only=None):
    rows = int(rows)
    rng = np.random.default_rng(0)
    X, y = data.logistic(rng, rows, COLUMNS)
    groups, ones = rng.integers(0, CLUSTERS, rows), sm.add_constant(X)
    count = len(np.unique(groups))
    # Logit's Newton steps avoid the least-squares solve that GLM's IRLS makes at every one.
    fitters = {
        "Logit": lambda: sm.Logit(y, ones, hasconst=True, check_rank=False).fit(disp=0, tol=1e-4),
        "GLM": lambda: sm.GLM(y, ones, sm.families.Binomial(), hasconst=True).fit(tol=1e-4),
    }
    hats = {
        "Logit": lambda result: result.get_influence().hat_matrix_diag,
        "GLM": lambda result: result.get_hat_matrix_diag(),
    }
    fitters = {only: fitters[only]} if only else fitters
    hats = {name: hats[name] for name in fitters}
    results = {name: fit() for name, fit in fitters.items()}

    def fit(cluster=None):
        return rp.glm(X, y, family="binomial", cluster=cluster)

    def clustered(result):
        return np.sqrt(np.diag(cov_cluster(result, groups, False)) * count / (count - 1))

    # raphson finds clustered errors within a fit, so that stage is caught and run again.
    with mock.patch(
        "raphson.models.assemble.covariance_root", wraps=covariance.covariance_root
    ) as spy:
        fit(groups)
    plain = fit()

    def sandwich():
        with serial_blas:
            return covariance.covariance_root(*spy.call_args.args).errors()

    jobs = {
        "leverage": (
            lambda: fit().influence()["hat"],
            lambda: plain.influence()["hat"],
            hats,
        ),
        "clustered errors": (
            lambda: fit(groups).se,
            sandwich,
            dict.fromkeys(fitters, clustered),
        ),
    }
    print(f"Logistic, {rows:,} x {COLUMNS}, {CLUSTERS:,} clusters; answers agree to {AGREEMENT}")
    for title, (whole, alone, figures) in jobs.items():
        peers = {k: lambda k=k, f=f: f(fitters[k]()) for k, f in figures.items()}
        contest(f"fit and {title}", whole, peers)
        contest(
            f"{title} alone", alone, {k: lambda k=k, f=f: f(results[k]) for k, f in figures.items()}
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
