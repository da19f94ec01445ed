"""A logistic fit on two local worker processes, beside dask-glm at equal accuracy.

Each of its solvers runs at the loosest tolerance that comes within 1e-4 of the least deviance.
Both libraries start from the same chunks, already on the workers.
"""

import argparse
import time
import warnings
from functools import partial
from unittest import mock

import cloudpickle
import dask.array as da
import numpy as np
from dask_glm import algorithms
from distributed import Client, LocalCluster, wait

import raphson as rp
from benchmarks import data, peers
from raphson.cluster import Session

COLUMNS, CHUNKS, SLACK = 50, 8, 1e-4
# The tolerances bound the last step, and the largest entry of the gradient. dask-glm's other
# solvers are first-order methods without L-BFGS's memory, or ADMM, which is made for penalties.
LADDERS = {"newton": 10.0 ** -np.arange(1, 7), "lbfgs": 10.0 ** -np.arange(-2, 5, 0.5)}


def _features(block_info):
    place = block_info[None]
    rng = np.random.default_rng(place["chunk-location"])
    return data.correlated(rng, *place["chunk-shape"])


def _response(X, beta, block_id):
    return data.coin(np.random.default_rng([1, 1, *block_id]), X @ beta - 0.5)


def _problem(rows):
    chunks = da.core.normalize_chunks((-(-rows // CHUNKS), COLUMNS), (rows, COLUMNS))
    X = da.map_blocks(_features, chunks=chunks, meta=np.empty((0, 0))).persist()
    beta = np.random.default_rng(0).standard_normal(COLUMNS) * 1.5 / COLUMNS**0.5
    y = X.map_blocks(_response, beta, drop_axis=1, meta=np.empty(0)).persist()
    padded = X.map_blocks(
        lambda block: np.column_stack([np.ones(len(block)), block]),
        chunks=(chunks[0], COLUMNS + 1),
        meta=np.empty((0, 0)),
    ).persist()
    wait([X, y, padded])
    return X, y, padded


def _deviance(padded, y, beta):
    eta = padded @ beta
    return 2 * float((da.logaddexp(0, eta) - y * eta).sum())


def _timed(fit):
    start = time.perf_counter()
    return fit(), time.perf_counter() - start


def _traffic(fit):
    """For each round, the pickled bytes of what a partition is sent and of the answer."""
    sizes, reduce, encoded = [], Session.reduce, Session.encoded
    waiting = []  # an encoding travels with the round that follows it

    def encoding(self, encode, parts):
        waiting.append(len(cloudpickle.dumps(encode)))
        return encoded(self, encode, parts)

    def reducing(self, work, merge, parts):
        answer = reduce(self, work, merge, parts)
        sent = len(cloudpickle.dumps(work)) + (waiting.pop() if waiting else 0)
        sizes.append((sent, len(cloudpickle.dumps(answer))))
        return answer

    with mock.patch.multiple(Session, reduce=reducing, encoded=encoding):
        return fit(), sizes


def _peer(solver, padded, y, least, to_beat):
    """A solver that is already slower than the best has its tolerance tightened no further."""
    for tol in LADDERS[solver]:
        fit = partial(getattr(algorithms, solver), padded, y, tol=tol, max_iter=500)
        beta, seconds = _timed(fit)
        if (gap := _deviance(padded, y, beta) - least) <= SLACK or seconds > to_beat:
            break
    return (min(seconds, _timed(fit)[1]) if seconds < to_beat else seconds), tol, gap


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="?", type=int, default=2_000_000)
    rows = parser.parse_args().rows
    warnings.simplefilter("ignore", FutureWarning)  # of dask-glm's use of Dask
    peers.mend_lbfgs(algorithms)
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 40}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as local, Client(local):
        X, y, padded = _problem(rows)
        ours = partial(rp.glm, X, y, family="binomial", progress=False)
        fit, sizes = _traffic(ours)
        seconds, least = min(_timed(ours)[1] for _ in range(2)), _deviance(padded, y, fit.estimates)
        print(f"{rows:,} x {COLUMNS} in {CHUNKS} chunks\n\nround  bytes to a chunk  bytes back")
        for k, (sent, back) in enumerate(sizes, 1):
            print(f"{k:5}  {sent:16,}  {back:10,}")
        print(f"\nraphson          {seconds:7.2f} s  {len(sizes)} rounds, with standard errors")
        best = np.inf
        for solver in LADDERS:
            theirs, tol, gap = _peer(solver, padded, y, least, best)
            best = min(best, theirs) if gap <= SLACK else best
            ratio = f"{'over ' * (gap > SLACK)}{theirs / seconds:.1f}x"
            print(f"dask-glm {solver:7} {theirs:7.2f} s  {ratio}, tol {tol:.0e}, gap {gap:.0e}")


if __name__ == "__main__":
    main()
