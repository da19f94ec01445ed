"""Networks: gradients against differences, and fits against closed forms and scikit-learn."""

import json
import pickle
import subprocess
import sys
import tracemalloc
from dataclasses import FrozenInstanceError
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import reference
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LinearRegression

import raphson as rp
from raphson.intake.request import Request
from raphson.models.files import write_model
from raphson.networks.learner import Learner
from raphson.networks.options import Options, output_family

FIXTURE = Path(__file__).parent / "fixtures" / "mlp-v1.json"
RNG = np.random.default_rng(0)
X = RNG.normal(size=(2400, 3))
CURVE = np.abs(X[:, 0]) + 0.5 * X[:, 1] * X[:, 2]
Y = CURVE + 0.2 * RNG.normal(size=2400)
ROWS = pd.DataFrame(
    {"y": Y, "x": X[:, 0], "g": RNG.choice(list("abc"), 2400), "t": 1 + X[:, 1] ** 2}
)
DRAWS = {
    "gaussian": lambda rng, eta: eta + 0.3 * rng.normal(size=len(eta)),
    "binomial": lambda rng, eta: rng.binomial(1, special.expit(eta)),
    "multinomial": lambda rng, eta: np.digitize(eta + rng.logistic(size=len(eta)), [0, 1]),
    "poisson": lambda rng, eta: rng.poisson(np.exp(eta)),
    "gamma": lambda rng, eta: rng.gamma(5, np.exp(eta) / 5),
    "inverse_gaussian": lambda rng, eta: rng.wald(np.exp(eta), 20),
    "geometric": lambda rng, eta: rng.geometric(1 / (1 + np.exp(eta))) - 1,
    "tweedie": lambda rng, eta: rng.gamma(rng.poisson(3 * np.exp(eta / 2)), np.exp(eta / 2) / 3),
}


def explained(predicted, truth):
    return 1 - np.mean((predicted - truth) ** 2) / np.var(truth)


@pytest.mark.parametrize("family", DRAWS)
@pytest.mark.parametrize(
    ("hidden", "activation"),
    [((), "tanh"), ((4,), "relu"), ((4, 3), "tanh"), ((3, 2, 3), "sigmoid")],
)
def test_backpropagation_matches_central_differences(family, hidden, activation):
    rng = np.random.default_rng(1)
    rows = {
        "x": X[:60, 0],
        "g": [f"g{k % 20}" for k in range(60)],
        "y": DRAWS[family](rng, X[:60, 1]),
    }
    extras = {"weights": rng.uniform(0.5, 2, 60)}
    if family != "multinomial":
        extras["offset"] = X[:60, 2] / 4
    inputs = Request("y ~ x + g", rows, output_family(family, None), extras).read()
    learner, problem = Learner.begin(inputs, Options(hidden, activation, 0, 0, 0, 1), np.float64)
    x = learner.x + 0.1 * rng.normal(size=len(learner.x))

    moves = 1e-6 * np.eye(len(x))
    differences = [(problem.loss(x + move) - problem.loss(x - move)) / 2e-6 for move in moves]

    assert learner.layout.sparse == 19
    assert_allclose(problem.loss_and_gradient(x)[1], differences, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("family", ["Gaussian", "Binomial", "Poisson"])
def test_a_single_neuron_is_the_glm_in_the_users_units(family):
    raw, y = (
        X * [1e-3, 1, 1e4] + [0, 50, 0],
        DRAWS[family.lower()](np.random.default_rng(2), X[:, 0]),
    )
    peer = sm.GLM(y, sm.add_constant(raw), getattr(sm.families, family)()).fit()

    fit = rp.mlp(raw, y, hidden=(), family=family.lower())

    assert_allclose(fit.coef, peer.params, rtol=1e-6)
    assert_allclose(np.r_[fit.layers[0].bias, fit.layers[0].weights[:, 0]], peer.params, rtol=1e-6)
    assert_allclose(fit.predict(raw), peer.fittedvalues, rtol=1e-6, atol=1e-9)


def test_a_single_neuron_that_stops_early_is_near_the_truth():
    fit = rp.mlp(
        X * 10 + 5, 2 + X @ [1, 2, 3] + 0.1 * Y, hidden=(), early_stopping=True, solver="lbfgs"
    )
    assert_allclose(fit.coef, [-0.92, 0.1, 0.2, 0.3], atol=0.01)


@pytest.mark.parametrize("activation", ["relu", "tanh", "sigmoid"])
def test_it_learns_exclusive_or(activation):
    corners, odd = [[0, 0], [0, 1], [1, 0], [1, 1]], ["no", "yes", "yes", "no"]
    fit = rp.mlp(corners, odd, family="binomial", hidden=(8,), activation=activation)
    assert list(fit.predict(corners, "class")) == odd


@pytest.mark.parametrize(
    "solver",
    [
        "auto",
        "sgd",
        "adagrad",
        "lbfgs",
        "bfgs",
        rp.solvers.SGD(momentum=0.9),
        rp.solvers.SGD(0.1, momentum="rising", average=0.5),
        rp.solvers.Adam(epochs=40, batch=64),
    ],
    ids=str,
)
def test_every_suitable_solver_learns_what_no_line_can(solver):
    fit = rp.mlp(X[:1800], Y[:1800], hidden=(16,), solver=solver)
    assert fit.status == "converged"
    assert explained(fit.predict(X[1800:]), CURVE[1800:]) > 0.9
    assert fit.deviance == pytest.approx(np.sum((fit.predict(X[:1800]) - Y[:1800]) ** 2), rel=1e-4)


@pytest.mark.parametrize("solver", ["gd", "momentum"])
def test_a_run_that_is_cut_short_says_so(solver):
    with pytest.warns(rp.ConvergenceWarning, match="had not levelled off"):
        fit = rp.mlp(X, Y, hidden=(8,), solver=solver, max_iter=10)
    assert (fit.status, fit.convergence.nit) == ("not_converged", 10)
    assert fit.deviance < np.sum((Y - Y.mean()) ** 2)


@pytest.mark.parametrize("solver", [rp.solvers.SGD(1e3), rp.solvers.GradientDescent(1e3)], ids=str)
def test_divergence_is_reported(solver):
    with pytest.warns(rp.ConvergenceWarning, match="diverged"):
        assert rp.mlp(X, Y, solver=solver).status == "not_converged"


@pytest.mark.parametrize("family", ["poisson", "gamma", "tweedie", "inverse_gaussian"])
def test_a_positive_mean_is_learnt_per_unit_of_exposure(family):
    years, log_rate = ROWS.t.to_numpy(), np.abs(X[:, 0])
    y = DRAWS[family](np.random.default_rng(3), log_rate + np.log(years))
    fit = rp.mlp("y ~ x", ROWS.assign(y=y), family=family, exposure="t")
    assert explained(fit.predict(ROWS.assign(t=1), "link"), log_rate) > 0.95


def test_theta_is_estimated():
    mean = np.exp(1 + np.abs(X[:, 0]))
    y = np.random.default_rng(4).negative_binomial(3, 3 / (3 + mean))
    assert rp.mlp(X, y, family="negative_binomial").family.theta == pytest.approx(3, rel=0.15)


def test_class_probabilities_approach_the_truth():
    truth = special.softmax(2 * np.c_[X[:, 0] ** 2, 1 + X[:, 1], 1 - X[:, 1]], axis=1)
    codes = (np.random.default_rng(5).random((2400, 1)) > truth.cumsum(axis=1)).sum(axis=1)
    fit = rp.mlp(X, np.array(list("abc"))[codes], family="multinomial", hidden=(32, 16))
    assert fit.classes == ("a", "b", "c")
    assert np.abs(fit.predict(X) - truth).mean() < 0.04
    assert fit.predict(X, "link").shape == (2400, 2)


@pytest.mark.parametrize("role", ["weights", "frequency"])
def test_weights_decide_between_rows_that_disagree(role):
    x, y = np.tile([0.0, 0, 1, 1], 50), np.tile([0.0, 10, 0, 10], 50)
    fit = rp.mlp(x, y, l2=0, **{role: np.tile([3, 1, 1, 4], 50)})
    assert_allclose(fit.predict([[0], [1]]), [2.5, 8], atol=0.1)


def test_trials_give_proportions():
    rows = {"x": [0, 1, 2], "y": [100, 900, 200], "n": [1000] * 3}
    fit = rp.mlp("y ~ x", rows, family="binomial", trials="n", l2=0)
    assert_allclose(fit.predict(rows), [0.1, 0.9, 0.2], atol=0.01)


def test_units_do_not_matter():
    plain, raw = rp.mlp(X, Y), rp.mlp(X * [2.0**-60, 2.0**80, 1] + [0, 0, 1e6], 1e9 + 1e4 * Y)
    predicted = raw.predict(X * [2.0**-60, 2.0**80, 1] + [0, 0, 1e6])
    assert explained((predicted - 1e9) / 1e4, plain.predict(X)) > 0.999


def test_a_wild_cell_and_a_heavy_tail_are_drawn_in_but_a_linear_one_is_kept():
    raw = np.c_[X[:, 0], np.exp(3 * X[:, 1]), np.exp(1.2 * X[:, 2])]
    y = X[:, 0] ** 2 + X[:, 1] + raw[:, 2] / 2
    raw[7, 0] = 999999999
    fit = rp.mlp(raw[:1800], y[:1800])
    assert list(fit.compressed) == ["x1", "x2"]
    assert explained(fit.predict(raw[1800:]), y[1800:]) > 0.97


def test_the_layers_are_the_whole_model():
    raw = np.c_[X[:, 0], np.exp(3 * X[:, 1])]
    fit = rp.mlp(raw, X[:, 1] > X[:, 0], family="binomial", hidden=(5, 4), activation="sigmoid")
    centre, knee = fit.compressed["x2"]
    a = np.c_[raw[:, 0], np.arcsinh((raw[:, 1] - centre) / knee)]
    for weights, bias in fit.layers:
        a = special.expit(a @ weights + bias)
    assert_allclose(fit.predict(raw), a[:, 0], rtol=1e-10)
    assert_allclose(fit.predict(sparse.csr_array(raw)), a[:, 0], rtol=1e-10)


def test_few_noisy_rows_are_not_memorised():
    x, y = load_diabetes(return_X_y=True)
    line = LinearRegression().fit(x[:330], y[:330]).score(x[330:], y[330:])
    assert explained(rp.mlp(x[:330], y[:330]).predict(x[330:]), y[330:]) > line - 0.05


@pytest.mark.parametrize("solver", ["auto", "lbfgs"])
def test_early_stopping_keeps_noise_out(solver):
    noise = np.random.default_rng(6).normal(size=(600, 21))
    fit = rp.mlp(noise[:300, 1:], noise[:300, 0], l2=0, early_stopping=0.2, solver=solver)
    assert "stopped early" in fit.convergence.message
    assert fit.nobs == 240
    assert explained(fit.predict(noise[300:, 1:]), noise[300:, 0]) > -0.15


@pytest.mark.parametrize("solver", ["auto", rp.solvers.AdaGrad(average=0.5)], ids=["auto", "mean"])
def test_wide_sparse_rows_stay_sparse(solver):
    rng, n, width = np.random.default_rng(7), 3000, 20_000
    columns = np.c_[rng.integers(0, 10, n), rng.integers(10, 20, n), rng.integers(20, width, n)]
    x = sparse.csr_array((np.ones(3 * n), columns.ravel(), np.arange(0, 3 * n + 1, 3)), (n, width))
    y = (columns[:, 0] + columns[:, 1]) % 2
    tracemalloc.start()
    fit = rp.mlp(x[:2500], y[:2500], family="binomial", hidden=(8,), solver=solver, tol=0.5)
    right = np.mean(fit.predict(x[2500:], "class") == y[2500:])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert right > 0.95
    assert peak < n * width / 2


def test_words_and_factors_interact():
    rng = np.random.default_rng(8)
    good, negated, g = rng.integers(0, 2, (3, 800))
    text = [
        f"{'not ' * b}{'good' if a else 'bad'} film" for a, b in zip(good, negated, strict=True)
    ]
    rows = {"text": text, "g": np.array(["u", "v"])[g], "y": good ^ negated ^ g}
    fit = rp.mlp("y ~ words(text) + g", rows, family="binomial")
    assert_array_equal(fit.predict(rows, "class"), rows["y"])


@pytest.fixture(scope="module")
def fit():
    return rp.mlp("y ~ x + g", ROWS, offset="t", hidden=(6, 5))


def test_missing_values_and_unseen_levels_are_treated_as_in_a_glm(fit):
    new = {"x": [0, np.nan, 0], "g": ["a", "a", "z"], "t": [0, 0, 0]}
    with pytest.warns(rp.PredictionWarning, match="2 of 3"):
        assert_array_equal(np.isnan(fit.predict(new)), [False, True, True])
    with pytest.raises(rp.DataError):
        fit.predict(new, unseen="error")
    with pytest.warns(rp.MissingDataWarning, match="x: 1"):
        assert rp.mlp("y ~ x", ROWS.assign(x=ROWS.x.shift())).nobs == 2399


def test_the_seed_alone_decides_the_fit():
    one, again, other = (rp.mlp(X, Y, seed=s, threads=t) for s, t in [(1, 1), (1, 2), (2, 1)])
    assert_array_equal(one.predict(X), again.predict(X))
    assert not np.array_equal(one.predict(X), other.predict(X))


def test_a_fit_is_immutable_and_claims_no_optimum(fit):
    with pytest.raises(FrozenInstanceError):
        fit.status = "optimal"
    with pytest.raises(ValueError, match="read-only"):
        pickle.loads(pickle.dumps(fit)).layers[0].weights[0, 0] = 1
    assert "not a global optimum" in " ".join(fit.summary().split())
    assert np.isnan(fit.convergence.gap)
    assert fit.table()["weights"].tolist() == [24, 35, 6]


def test_files_and_pickles_keep_the_model_and_no_rows(fit, tmp_path):
    fit.save(tmp_path / "net.json")
    for copy in (rp.load(tmp_path / "net.json"), pickle.loads(pickle.dumps(fit))):
        assert_array_equal(copy.predict(ROWS), fit.predict(ROWS))
        assert copy.summary() == fit.summary()
    assert len(pickle.dumps(fit)) < Y.nbytes / 2


def test_a_file_of_version_one_still_loads():
    """It was trained on |x| + 10 * (g == "b")."""
    predicted = rp.load(FIXTURE).predict({"x": [-2, 0.5, 1], "g": ["a", "a", "b"]})
    assert_allclose(predicted, [2, 0.5, 11], atol=0.05)


@pytest.mark.parametrize(
    "change", [{"activation": "eval"}, {"layers": []}, {"knee": [-1, 0]}, {"centre": [0]}]
)
def test_an_impossible_file_is_refused(change, tmp_path):
    write_model(json.loads(FIXTURE.read_text())["model"] | change, tmp_path / "net.json")
    with pytest.raises(rp.DataError, match="impossible"):
        rp.load(tmp_path / "net.json")


@pytest.mark.parametrize(
    ("options", "said"),
    [
        *(
            ({"solver": name}, "second derivatives")
            for name in ("newton", "irls", "newton-cg", "trust")
        ),
        ({"solver": rp.solvers.SGD(radius=1, lipschitz=1)}, "convex"),
        ({"hidden": (4, 0)}, "hidden must"),
        ({"activation": "swish"}, "activation must"),
        ({"early_stopping": 1.5}, "early_stopping must"),
        ({"seed": None}, "seed must"),
        ({"l2": -1}, "l2 must"),
        ({"family": "poisson", "link": "identity"}, "could leave the range"),
    ],
)
def test_bad_options_are_refused_before_the_data_are_read(options, said):
    with pytest.raises(ValueError, match=said):
        rp.mlp("y ~ x", "no such file.csv", **options)


def test_bad_data_are_refused():
    with pytest.raises(rp.DataError, match="nan at row 1, column 0"):
        rp.mlp([[0.0], [np.nan]], [1, 2])
    with pytest.raises(ValueError, match="200,000,000 weights"):
        rp.mlp(X, Y, hidden=(10**5, 10**5))


@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ c", "c ~ x"])
def test_with_nothing_to_learn_it_predicts_the_mean(formula):
    rows = ROWS.assign(c=7.0)
    assert_allclose(rp.mlp(formula, rows).predict(rows[:9]), rows[formula[0]].mean(), atol=0.03)


@pytest.mark.parametrize("seed", range(3))
def test_raw_spam_is_classified(seed):
    rows = pd.read_csv(reference.data_file("spam.csv")).sample(frac=1, random_state=seed)
    fit = rp.mlp("type ~ .", rows[1150:], family="binomial", seed=seed)
    assert np.mean(fit.predict(rows[:1150], "class") == rows.type[:1150]) >= 0.94


def test_a_network_never_loads_numba():
    script = "import sys, raphson; raphson.mlp([1, 2], [2, 1]); assert 'numba' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_small_noisy_table_is_predicted_better_than_by_chance():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(5250, 9))
    y = x[:, 0] + 0.5 * x[:, 1] + rng.logistic(size=len(x)) > 0

    p = rp.mlp(x[:250], y[:250], family="binomial").predict(x[250:])

    assert -np.log(np.where(y[250:], p, 1 - p)).mean() < 0.66  # chance is 0.69, the truth 0.59
