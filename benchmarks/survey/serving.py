"""Using a finished fit: predicting, saving and loading."""

import os
import pickle
from functools import partial
from pathlib import Path

import numpy as np
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.linear_model import LogisticRegression

import raphson as rp
from benchmarks import data
from benchmarks.survey import doors
from benchmarks.survey.formulas import CLAIMS, claims
from benchmarks.survey.models import COUNTS, LOGISTIC, with_ones
from benchmarks.survey.rows import LARGE, SMALL, TARGET, Size, agreeing, rows
from raphson.sklearn import GLMClassifier


def _one_row(rng, _size, _):
    table = doors.as_table(*LOGISTIC.problem(rng, TARGET))
    formula, row = doors.formula_of(table), table.iloc[0, 1:].to_dict()
    ours, theirs = rp.glm(formula, table, family="binomial"), smf.logit(formula, table).fit(disp=0)
    return agreeing(lambda: ours.predict(row), {"statsmodels": lambda: theirs.predict(row)})


def _matrix(rng, size, interface):
    X, y = LOGISTIC.problem(rng, size)
    known = X[:2000], y[:2000]
    model = LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-10).fit(*known)
    rivals = {"scikit-learn": lambda: model.predict_proba(X)[:, 1]}
    if interface == "estimator":
        estimator = GLMClassifier().fit(*known)
        return agreeing(lambda: estimator.predict_proba(X)[:, 1], rivals)
    ours, A = rp.glm(*known, family="binomial"), with_ones(X)
    theirs = sm.Logit(known[1], A[:2000]).fit(disp=0)
    return agreeing(lambda: ours.predict(X), rivals | {"statsmodels": lambda: theirs.predict(A)})


def _fits(table):
    """One Poisson model by raphson, statsmodels and glum."""
    formula = doors.formula_of(table)
    return (
        rp.glm(formula, table, family="poisson"),
        smf.glm(formula, table, family=COUNTS.oracle).fit(),
        COUNTS.glum(1e-9).fit(table.iloc[:, 1:], table["y"], store_covariance_matrix=True),
    )


def _table(rng, size, interface):
    table = claims(rng, size)
    ours, theirs, by_glum = _fits(table[:8000])
    given, read = doors.offer(table.iloc[:, 1:], interface)
    kinds = table.select_dtypes("category").dtypes.to_dict()

    def for_glum():  # it fails on polars' factors
        return read().astype(kinds) if interface == "CSV" else doors.in_pandas(read())

    rivals = {
        "glum": lambda: by_glum.predict(for_glum()),
        "statsmodels": lambda: theirs.predict(doors.in_pandas(read())),
    }
    return agreeing(lambda: ours.predict(given), rivals)


def _dump(model, path):
    """As durable as raphson's save, which also waits for the disk."""
    with open(path, "wb") as file:
        pickle.dump(model, file)
        file.flush()
        os.fsync(file.fileno())
    return path


def _unpickle(path):
    return pickle.loads(Path(path).read_bytes())


def _files(saving, rng, size, _):
    """Each file holds a covariance matrix, and has to predict the same once it is loaded."""
    table = data.claims(rng, size.rows, (size.columns // 2,), size.columns // 2)
    ours, theirs, by_glum = _fits(table)
    theirs.remove_data()
    new, path = table.iloc[:50, 1:], doors.scratch(".json")
    models = {"pickled glum": by_glum, "pickled statsmodels": theirs}
    saves = {name: partial(_dump, model, doors.scratch()) for name, model in models.items()}

    def predictions(answer):
        if saving:
            answer = _unpickle(answer) if answer else rp.load(path)
        return np.asarray(answer.predict(new))

    if saving:
        return agreeing(lambda: ours.save(path), saves, read=predictions)
    ours.save(path)
    loads = {name: partial(_unpickle, save()) for name, save in saves.items()}
    return agreeing(lambda: rp.load(path), loads, read=predictions)


MANY_TERMS = Size(6000, 200)
ROWS = [
    *rows("predict one row", _one_row, [Size(1, TARGET.columns, exact=True)], ["dict"]),
    *rows("predict", _matrix, (SMALL, LARGE), ("arrays", "estimator")),
    *rows("predict with factors", _table, (SMALL, CLAIMS), doors.TABLES),
    *rows("save", partial(_files, True), (SMALL, MANY_TERMS), ["model file"]),
    *rows("load", partial(_files, False), (SMALL, MANY_TERMS), ["model file"]),
]
