"""What the first large fit of each kind spends compiling, and a later process on loading.

python -m benchmarks.compiling
"""

import os
import subprocess
import sys
import tempfile
import time

import numpy as np

import raphson as rp
from benchmarks import data, words


def _dense(rng, **options):
    X, y = data.logistic(rng, 150_000, 30)
    return lambda: rp.glm(X, y, **{"family": "binomial", **options})


def _sparse(rng, fit, **options):
    X = data.tfidf(rng, 20_000, 10_000, 800_000)
    y = data.coin(rng, data.signal(rng, X, 3))
    return lambda: fit(X, y, **options)


def _factors(rng):
    table = data.claims(rng, 100_000, (500, 20))
    return lambda: rp.glm("y ~ .", table, family="poisson")


def _words(rng):
    texts = words.corpus(words.ALPHABETS["ASCII"], 60_000, 20, 0)
    table = {"y": data.coin(rng, np.zeros(len(texts))), "text": texts}
    return lambda: rp.svm("y ~ words(text)", table, l2=1000)


def _online(rng):
    X, y = data.logistic(rng, 150_000, 30)
    return lambda: rp.Online(family="binomial").update(X, y)


def _path(rng):
    X, y = data.logistic(rng, 500, 10_000)
    return lambda: rp.path(X, y, family="binomial", steps=10, smallest=0.3)


KINDS = {
    "logistic": _dense,
    "multinomial": lambda rng: _dense(rng, family="multinomial"),
    "Poisson with factors": _factors,
    "lasso": lambda rng: _dense(rng, l1=100),
    "wide path": _path,
    "SGD": lambda rng: _dense(rng, solver="sgd"),
    "Online": _online,
    "sparse ridge": lambda rng: _sparse(rng, rp.glm, family="binomial", l2=1),
    "sparse lasso": lambda rng: _sparse(rng, rp.glm, family="binomial", l1=3),
    "sparse SGD": lambda rng: _sparse(rng, rp.glm, family="binomial", l2=1, solver="sgd"),
    "sparse SVM": lambda rng: _sparse(rng, rp.svm),
    "SVM on words()": _words,
}


def _extra(kind):
    """The seconds by which a process's first fit exceeds its second."""
    fit, times = KINDS[kind](np.random.default_rng(0)), []
    assert rp.glm  # its imports are no part of it
    for _ in range(2):
        start = time.perf_counter()
        fit()
        times.append(time.perf_counter() - start)
    return times[0] - times[1]


def main():
    print("| first fit | empty cache | later process |\n|---|---|---|")
    for kind in KINDS:
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, "-m", "benchmarks.compiling", kind]
            how = {"env": {**os.environ, "NUMBA_CACHE_DIR": cache}, "check": True, "text": True}
            first, later = (subprocess.run(command, capture_output=True, **how) for _ in range(2))
        assert "compiling" in first.stderr
        assert "compiling" not in later.stderr
        print(f"| {kind} | {float(first.stdout):.1f} s | {float(later.stdout):.1f} s |", flush=True)


if __name__ == "__main__":
    print(_extra(sys.argv[1])) if sys.argv[1:] else main()
