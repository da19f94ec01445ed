"""Linear SVMs. The loss is the log of the objective, so the slack is a share of 1e-4.

As a program, it prints a spam filter's held-out accuracy beside scikit-learn's.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks import data, peers
from benchmarks.race import Task

SMS = Path(__file__).parents[2] / "shared" / "reference" / "data" / "sms_spam.tsv"
# LIBLINEAR's dual solvers refuse -R, and penalise (intercept / BIAS) ** 2. On these data that
# moves the optimum by far less than the slack, and a larger bias would only slow them.
BIAS = 1


def _liblinear(X, y):
    made = []

    def fit(tol):
        from liblinear import liblinearutil

        if not made:  # the conversion is not timed
            made.append(liblinearutil.problem(y, sparse.csr_matrix(X), bias=BIAS))
        model = liblinearutil.train(made[0], f"-s 3 -c 1 -B {BIAS} -e {tol:.17f} -q")
        w = np.ctypeslib.as_array(model.w, (X.shape[1] + 1,))
        return np.r_[w[-1] * BIAS, w[:-1]] * (1 if model.get_labels()[0] == 1 else -1)

    return fit


def _linear_svc(X, y):
    def fit(tol):
        from sklearn.svm import LinearSVC

        settings = {"tol": tol, "intercept_scaling": BIAS, "max_iter": 10**6, "random_state": 0}
        return peers.stacked(LinearSVC(loss="hinge", **settings).fit(X, y))

    return fit


def task(X, y):
    def ours(tol=None):
        import raphson as rp

        return rp.svm(X, y, tol=tol).estimates

    def loss(coef):
        short = 1 - (2 * y - 1) * (X @ coef[1:] + coef[0])
        return np.log(np.maximum(short, 0).sum() + coef[1:] @ coef[1:] / 2)

    rivals = {"LIBLINEAR": _liblinear(X, y), "scikit-learn LinearSVC": _linear_svc(X, y)}
    # A duality gap vouches for the mark. A peer that beat it would show a negative excess.
    return Task(ours, rivals, loss, lambda: ours(1e-7))


def svm_sparse(rng):
    """Hinge SVM, sparse 200k x 100k"""
    X = data.tfidf(rng, 200_000, 100_000, 1e7)
    return task(X, data.coin(rng, data.signal(rng, X, 3)))


def svm_dense(rng):
    """Hinge SVM, 100k x 50"""
    return task(*data.logistic(rng, 100_000, 50))


def svm_wide(rng):
    """Hinge SVM, 20k x 300"""
    return task(*data.logistic(rng, 20_000, 300))


WORKLOADS = [svm_sparse, svm_dense, svm_wide]


def main():
    from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    import raphson as rp

    parser = argparse.ArgumentParser(prog="python -m benchmarks.svm", description=__doc__)
    parser.add_argument("file", nargs="?", default=SMS, help="lines of label, tab, message")
    parser.add_argument("--splits", type=int, default=5, help="seeded quarters to hold out")
    arguments = parser.parse_args()
    messages = pd.read_csv(
        arguments.file, sep="\t", quoting=3, names=["label", "text"], keep_default_na=False
    )
    scores = []
    for seed in range(arguments.splits):
        new = messages.sample(frac=0.25, random_state=seed)
        known = messages.drop(new.index)
        guesses = {"raphson": rp.svm("label ~ words(text)", known).predict(new)}
        for name, words in {"counts": CountVectorizer(), "TF-IDF": TfidfVectorizer()}.items():
            peer = make_pipeline(words, LinearSVC(random_state=0)).fit(known.text, known.label)
            guesses[f"LinearSVC on {name}"] = peer.predict(new.text)
        scores.append({name: np.mean(guess == new.label) for name, guess in guesses.items()})
    table = pd.DataFrame(scores).rename_axis("seed")
    table.loc["mean"] = table.mean()
    print(table.round(4))


if __name__ == "__main__":
    main()
