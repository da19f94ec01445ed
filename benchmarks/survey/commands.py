"""The command line as a whole process, beside the script that a user would write instead."""

import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import statsmodels.formula.api as smf

import raphson as rp
from benchmarks.survey import doors, lassos
from benchmarks.survey.formulas import claims
from benchmarks.survey.models import LINEAR, LOGISTIC
from benchmarks.survey.rows import MODEST, SMALL, TARGET, Size, agreeing, rows

READ = "import sys, pandas; rows = pandas.read_csv(sys.argv[1]); "
FORMULA = (
    "import statsmodels.formula.api as smf; print(smf.{}(sys.argv[2], rows).fit(disp=0).summary())"
)
ESTIMATOR = (
    "from sklearn.{} import {} as Model; y = rows.pop('y'); "
    "print(pandas.Series(Model({}, max_iter=10**6).fit(rows, y).coef_.ravel(), rows.columns))"
)
PREDICT = (
    "import statsmodels.iolib.smpickle as files; "
    "files.load_pickle(sys.argv[2]).predict(rows).to_csv(sys.stdout, index=False)"
)


def _process(*arguments):
    return lambda: subprocess.check_output([sys.executable, *arguments], text=True)


def _slopes(printed):
    found = dict(re.findall(r"^\s*(x\d+)\s+(-?\d\S*)", printed, re.MULTILINE))
    return np.array([float(found.get(f"x{j}", 0)) for j in range(4)])


def _fit(table, flags, name, script, slack=2e-3):
    """The first slopes have to agree, to the digits that are printed."""
    path, formula = doors.offer(table, "CSV")[0], doors.formula_of(table)
    ours = _process("-m", "raphson", "fit", path, formula, *flags.split())
    theirs = _process("-Wignore", "-c", READ + script, path, formula)
    return agreeing(ours, {f"pandas and {name}": theirs}, slack, _slopes)


def _logistic(rng, size, _):
    table = doors.as_table(*LOGISTIC.problem(rng, size))
    return _fit(table, "--family binomial", "statsmodels", FORMULA.format("logit"))


def _linear(rng, size, _):
    return _fit(
        doors.as_table(*LINEAR.problem(rng, size)), "", "statsmodels", FORMULA.format("ols")
    )


def _network(rng, size, _):
    """Nothing that these print can be compared. The peer runs about as many epochs as it needs."""
    script = (
        "from sklearn.neural_network import MLPClassifier as Model; y = rows.pop('y'); "
        "print(Model((64,), learning_rate_init=0.02, max_iter=32).fit(rows, y).loss_)"
    )
    table = doors.as_table(*LOGISTIC.problem(rng, size))
    task = _fit(table, "--model mlp --family binomial", "scikit-learn", script)
    return replace(task, loss=lambda _: 0.0)


def _factors(rng, size, _):
    return _fit(claims(rng, size), "--family poisson", "statsmodels", FORMULA.format("poisson"))


def _lasso(rng, size, _):
    X, y, l1 = lassos.problem(rng, size, "gaussian")
    script = ESTIMATOR.format("linear_model", "Lasso", f"{l1 / len(y)}, tol=1e-6")
    return _fit(doors.as_table(X, y), f"--l1 {l1}", "scikit-learn", script)


def _svm(rng, size, _):
    script = ESTIMATOR.format("svm", "LinearSVC", "loss='hinge'")
    table = doors.as_table(*LOGISTIC.problem(rng, size))
    return _fit(table, "--model svm", "scikit-learn", script, 0.05)


def _predict(rng, size, _):
    table = doors.as_table(*LOGISTIC.problem(rng, size))
    path, formula = doors.offer(table, "CSV")[0], doors.formula_of(table)
    rp.glm(formula, table[:2000], family="binomial").save(model := doors.scratch(".json"))
    smf.logit(formula, table[:2000]).fit(disp=0).save(pickled := doors.scratch())
    return agreeing(
        _process("-m", "raphson", "predict", model, path),
        {"pandas and statsmodels": _process("-c", READ + PREDICT, path, pickled)},
        read=lambda printed: np.array(printed.split()[1:], float),
    )


ROWS = [
    *rows("logistic", _logistic, (TARGET, MODEST), ["command"]),
    *rows("Poisson with factors", _factors, [Size(40_000, 8)], ["command"]),
    *rows("least squares", _linear, [SMALL], ["command"]),
    *rows("network", _network, [SMALL], ["command"]),
    *rows("lasso, least squares", _lasso, [SMALL], ["command"]),
    *rows("SVM", _svm, [SMALL], ["command"]),
    *rows("predict", _predict, (SMALL, MODEST), ["command"]),
]
