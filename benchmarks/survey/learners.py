"""SVMs, networks, text and online learning."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from sklearn import neural_network
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import raphson as rp
from benchmarks import data, online, peers, svm, words
from benchmarks.survey import doors
from benchmarks.survey.models import LOGISTIC
from benchmarks.survey.rows import MIDDLE, SMALL, Peer, Size, as_good, by_epochs, rows
from raphson.sklearn import MLPClassifier, SVMClassifier

HELD_OUT = 5000


def _svm_rivals(X, y):
    """LIBLINEAR's tolerance bounds a projected gradient, and only coarse ones are of use."""
    ladder = (3, 1, 0.3, 0.1, 0.03, 0.01, 0.001)
    return {name: Peer(fit, ladder) for name, fit in svm.task(X, y).peers.items()}


def _svm_task(X, y, ours, rivals):
    """The peers penalise the intercept, which with few rows costs them more than 1e-4."""
    return replace(svm.task(X, y), ours=ours, peers=rivals, slack=max(1e-4, 0.5 / len(y)))


def _svm(rng, size, interface):
    if interface == "sparse":
        X = data.tfidf(rng, size.rows, size.columns, 40 * size.rows)
        y = data.coin(rng, data.signal(rng, X, 3))
    else:
        X, y = LOGISTIC.problem(rng, size)
    given, rivals = doors.through(interface, X, y, _svm_rivals)

    def ours():
        if interface == "estimator":
            return peers.stacked(SVMClassifier().fit(X, y))
        return rp.svm(*given).estimates

    if interface == "estimator":
        del rivals["LIBLINEAR"]
    return _svm_task(X, y, ours, rivals)


def _text(rng, size, _):
    """From raw texts to an SVM, whose size counts texts, and words in each."""
    texts = words.corpus(words.ALPHABETS["ASCII"], size.rows, size.columns, rng.integers(2**30))
    count = CountVectorizer(token_pattern=r"\w+").fit_transform
    X = count(texts).astype(float)
    table = pd.DataFrame({"y": data.coin(rng, data.signal(rng, X, 3)), "text": texts})
    y = table["y"].to_numpy()
    rivals = doors.deferred(_svm_rivals, lambda: (count(table["text"]), y))
    rivals = {"CountVectorizer and LinearSVC": rivals["scikit-learn LinearSVC"]}
    return _svm_task(X, y, lambda: rp.svm("y ~ words(text)", table).estimates, rivals)


def _curved(rng, count, columns):
    X = data.correlated(rng, count, columns)
    return X, data.coin(rng, 2 * np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 4] + np.abs(X[:, 5]) - 1)


def _network(rng, size, interface):
    """As in benchmarks.networks, the peer's epochs are chosen with hindsight."""
    X, y = _curved(rng, size.rows + HELD_OUT, size.columns)
    (new, X), (truth, y) = (np.split(values, [HELD_OUT]) for values in (X, y))

    def theirs(X, y, step, alpha, epochs):
        settings = {"max_iter": epochs, "n_iter_no_change": epochs, "random_state": 0}
        model = neural_network.MLPClassifier(
            (64,), alpha=alpha, learning_rate_init=step, **settings
        )
        return model.fit(X.astype(np.float32), y)

    def rivals(X, y):
        return {
            f"scikit-learn, step {step}": by_epochs(partial(theirs, X, y, step, alpha))
            for step, alpha in (
                ((0.03, 0.1), (0.01, 0.1)) if size.large else ((0.02, 0.5), (0.01, 1))
            )
        }

    def held_out(model):
        if hasattr(model, "predict_proba"):
            return log_loss(truth, model.predict_proba(new))
        return log_loss(truth, model.predict(new if given[0] is X else doors.as_table(new, truth)))

    def ours():
        if interface == "estimator":
            return MLPClassifier().fit(X, y)
        return rp.mlp(*given, family="binomial")

    given, made = doors.through(interface, X, y, rivals)
    return as_good(ours, made, held_out, 0.01)


def _online(rng, size, interface):
    """One pass each. Predicting a row makes a learner finish any work that it has put off."""
    X, y = online.problem(size.rows + HELD_OUT, rng)
    (new, X), (truth, y) = (np.split(values, [HELD_OUT]) for values in (X, y))

    def finished(learn):
        def run():
            predict = learn()
            predict(new[:1])
            return predict

        return run

    def by_sklearn():
        steps = {"learning_rate": "constant", "eta0": 0.03, "average": True}
        model = SGDClassifier("log_loss", max_iter=1, tol=None, random_state=0, **steps)
        return make_pipeline(StandardScaler(), model).fit(X, y).predict_proba

    passes = online.learners(X, y)
    if interface == "dicts":
        ours, rivals = passes["raphson, one dict"], {"River": passes["River, scaler | logistic"]}
    else:
        ours, rivals = passes["raphson, one batch"], {"scikit-learn SGD": by_sklearn}
    rivals = {name: finished(learn) for name, learn in rivals.items()}
    # One pass has no setting for accuracy, so the peers are let off with a loss a third higher.
    return as_good(finished(ours), rivals, lambda predict: log_loss(truth, predict(new)), 1 / 3)


def _stream(count):
    return Size(count, online.WIDTH, exact=True)


ROWS = [
    *rows("SVM", _svm, (SMALL, Size(25_000, 16)), ("arrays", "estimator")),
    *rows("SVM", _svm, (Size(900, 3000), Size(35_000, 20_000)), ["sparse"]),
    *rows("SVM", _svm, [SMALL], ("polars", "Parquet")),
    *rows("SVM", _svm, [MIDDLE], ("pandas", "CSV")),
    *rows("SVM on words()", _text, (Size(800, 14), Size(12_000, 22)), ["pandas"]),
    *rows("network", _network, (SMALL, MIDDLE), ("arrays", "estimator")),
    *rows("network", _network, [SMALL], ("pandas", "polars", "CSV")),
    *rows("network", _network, [MIDDLE], ["Parquet"]),
    *rows("Online", _online, (_stream(700), _stream(20_000)), ["dicts"]),
    *rows("Online", _online, (_stream(700), _stream(100_000))),
]
