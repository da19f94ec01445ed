"""Learning from a stream beside River and scikit-learn: python -m benchmarks.online [ROWS]

Each learner makes one pass over the same raw columns at its defaults, and is then scored on rows
that it has not seen. Rates are per second of processor time, the best of three passes.
"""

import sys
import time

import numpy as np
from river import linear_model, preprocessing
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import raphson as rp

WIDTH, HELD_OUT = 10, 5000
NAMES = [f"x{j}" for j in range(WIDTH)]


def problem(n_rows, seed=0):
    """Correlated columns of very different sizes, far from zero."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(n_rows, WIDTH)) + rng.normal(size=(n_rows, 1))
    y = z @ rng.normal(0, 0.5, WIDTH) + rng.logistic(size=n_rows) > 0
    return (z + 20) * np.geomspace(0.01, 1e4, WIDTH), y


def records(X):
    return [dict(zip(NAMES, row, strict=True)) for row in X.tolist()]


def learners(X, y):
    """Each makes a pass, and returns a function from new rows to probabilities."""
    rows, labels, vectors = records(X), y.tolist(), list(X)
    whole = [{**row, "y": label} for row, label in zip(rows, labels, strict=True)]

    def from_dicts():
        model = rp.Online("y ~ .", "binomial")
        for row in whole:
            model.update(row)
        return lambda new: model.predict(records(new))

    def from_vectors():
        model = rp.Online(family="binomial")
        for vector, label in zip(vectors, labels, strict=True):
            model.update(vector, label)
        return model.predict

    def river(scaled):
        model = linear_model.LogisticRegression()
        model = preprocessing.StandardScaler() | model if scaled else model
        for row, label in zip(rows, labels, strict=True):
            model.learn_one(row, label)
        return lambda new: [model.predict_proba_one(row)[True] for row in records(new)]

    def scikit_learn():
        model = SGDClassifier("log_loss", max_iter=1, tol=None, random_state=0)
        return make_pipeline(StandardScaler(), model).fit(X, y).predict_proba

    def partial_fit():
        return SGDClassifier("log_loss", random_state=0).partial_fit(X, y, [0, 1]).predict_proba

    return {
        "raphson, one dict": from_dicts,
        "raphson, one vector": from_vectors,
        "River, scaler | logistic": lambda: river(scaled=True),
        "River, logistic alone": lambda: river(scaled=False),
        "raphson, one batch": lambda: rp.Online(family="binomial").update(X, y).predict,
        "scikit-learn, scaler and SGD": scikit_learn,
        "scikit-learn, SGD alone": partial_fit,
    }


def main(n_rows=50_000):
    X, y = problem(n_rows + HELD_OUT)
    new, truth = X[n_rows:], y[n_rows:]
    exact = rp.glm(X[:n_rows], y[:n_rows], family="binomial").predict(new)
    print(
        f"Logistic, {n_rows:,} x {WIDTH}; the exact fit's log loss is {log_loss(truth, exact):.4f}"
    )
    print(f"{'':30}{'rows a second':>14}{'log loss':>10}")
    for name, learn in learners(X[:n_rows], y[:n_rows]).items():
        best = np.inf
        for _ in range(3):
            began = time.process_time()
            predict = learn()
            best = min(best, time.process_time() - began)
        print(f"{name:30}{n_rows / best:14,.0f}{log_loss(truth, predict(new)):10.4f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
