"""SGD, AdaGrad and Adam on GLMs, against their recurrences and against exact fits."""

import numpy as np
import pandas as pd
import pytest
import reference
import statsmodels.api as sm
from scipy import sparse, special
from sklearn.linear_model import LogisticRegression

import raphson as rp
from raphson.datasets import anes96
from raphson.estimation import epochs
from raphson.solvers import SGD, AdaGrad, Adam

NAMES = ["sgd", "adagrad", "adam"]
RNG = np.random.default_rng(0)
X = RNG.normal(size=(23, 3)) + 1
Y = 1.0 * (RNG.logistic(size=23) < X[:, 0] - 1)
A = np.c_[np.ones(23), X]


def unfinished(solver, X=X, family="binomial", **options):
    with pytest.warns(rp.ConvergenceWarning):
        return rp.glm(X, Y, family=family, solver=solver, **options)


def batches(size, passes=2):
    return [slice(start, start + size) for _ in range(passes) for start in range(0, 23, size)]


def gradient(b, rows, mean=special.expit):
    return (mean(A[rows] @ b) - Y[rows]) @ A[rows] / len(Y[rows])


@pytest.mark.parametrize(
    ("family", "mean"), [("gaussian", lambda e: e), ("binomial", special.expit)]
)
@pytest.mark.parametrize("form", [np.array, np.asfortranarray, sparse.csr_array])
def test_one_row_at_a_time_is_the_lms_rule(family, mean, form, either_path):
    b = np.zeros(4)
    for x, y in zip(A, Y, strict=True):
        b -= 0.01 * (mean(x @ b) - y) * x

    fit = unfinished(SGD(0.01, epochs=1, shuffle=False), form(X), family)

    np.testing.assert_allclose(fit.coef, b, rtol=1e-10)


@pytest.mark.parametrize("size", [5, "all"])
@pytest.mark.parametrize("momentum", [0.0, 0.7, "rising"])
def test_batches_momentum_decay_averaging_and_the_ridge(size, momentum):
    b, before, iterates, steps = np.zeros(4), np.zeros(4), [], []
    for t, rows in enumerate(batches(23 if size == "all" else size), 1):
        mu, step = 0.5 + 0.4 * (t - 1) / 500 if momentum == "rising" else momentum, 0.1 / t**0.5
        iterates.append(b), steps.append(step)
        g = gradient(b, rows) + 2 / 23 * b * [0, 1, 1, 1]
        b, before = b - (1 - mu) * step * g + mu * (b - before), b
    settings = {"batch": size, "momentum": momentum, "schedule": "sqrt", "shuffle": False}

    last = unfinished(SGD(0.1, epochs=2, **settings), l2=2)
    mean = unfinished(SGD(0.1, epochs=2, average=True, **settings), l2=2)

    np.testing.assert_allclose(last.coef, b, rtol=1e-10)
    np.testing.assert_allclose(mean.coef, np.average(iterates, 0, steps), rtol=1e-10)


def test_adagrad_and_adam_follow_their_recurrences():
    a, b, squares, m, v = np.zeros((5, 4))
    for t, rows in enumerate(batches(4), 1):
        squares += gradient(a, rows) ** 2
        a = a - 0.05 * gradient(a, rows) / np.sqrt(squares)
        m, v = 0.9 * m + 0.1 * gradient(b, rows), 0.999 * v + 0.001 * gradient(b, rows) ** 2
        b = b - 0.05 * m / (1 - 0.9**t) / np.sqrt(v / (1 - 0.999**t))

    for kind, want in ((AdaGrad, a), (Adam, b)):
        fit = unfinished(kind(0.05, batch=4, epochs=2, shuffle=False))
        np.testing.assert_allclose(fit.coef, want, atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", [SGD, AdaGrad, Adam])
def test_the_defaults_need_no_tuning_on_the_raw_heart_data(kind, seed):
    table = pd.read_csv(reference.data_file("saheart.csv"))
    exact = sm.Logit.from_formula("chd ~ " + " + ".join(table.columns.drop("chd")), table).fit(
        disp=0
    )

    fit = rp.glm("chd ~ .", table, family="binomial", solver=kind(seed=seed))

    assert (abs(fit.coef - exact.params) / exact.bse).max() < 0.3


@pytest.mark.parametrize("name", NAMES)
def test_columns_whose_long_tails_are_fitted_all_but_exactly_do_not_stall_a_run(name):
    rng = np.random.default_rng(0)
    counts = rng.lognormal(0, 2, (600, 4)) * (rng.random((600, 4)) < 0.3)
    y = 1.0 * (rng.logistic(size=600) < counts @ [2, -3, 1, -1])
    exact = LogisticRegression(alpha=1e-12, tol=1e-12, solver="newton-cholesky").fit(counts, y)
    best = np.logaddexp(0, (1 - 2 * y) * exact.decision_function(counts)).sum()

    assert rp.glm(counts, y, family="binomial", solver=name).deviance < 2 * best + 0.1


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("kind", [SGD, AdaGrad, Adam])
def test_full_rows_take_the_same_steps_when_stored_as_sparse(kind, batch, large_paths):
    solver = kind(0.05, batch=batch, epochs=2)

    stored, plain = (unfinished(solver, form(X), l2=2) for form in (sparse.csr_array, np.array))

    np.testing.assert_allclose(stored.coef, plain.coef, rtol=1e-8)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("vote ~ party + age + I(age**2)", {"family": "binomial", "link": "probit"}),
        ("age ~ party + ideology", {"family": "gamma", "weights": "education"}),
        ("age ~ party * income", {"frequency": "education"}),
        ("party ~ age + ideology", {"family": "multinomial"}),
    ],
)
def test_other_models_on_rows_sorted_by_their_response(formula, options, either_path):
    table = pd.read_csv(anes96()).sort_values(formula.split()[0])
    exact = rp.glm(formula, table, **options)

    fit = rp.glm(formula, table, solver="sgd", **options)

    assert (np.abs(fit.estimates - exact.estimates) / exact.errors).max() < 0.3


@pytest.mark.parametrize("name", NAMES)
def test_a_sparse_ridge_reaches_scikit_learns_optimum(name):
    rng = np.random.default_rng(1)
    S = sparse.random_array((2000, 600), density=0.01, rng=rng, format="csr")
    y = rng.logistic(size=2000) < S @ rng.normal(0, 2, 600)
    peer = LogisticRegression(tol=1e-10, max_iter=1000).fit(S, y)
    best = (
        np.logaddexp(0, (1 - 2 * y) * peer.decision_function(S)).sum() + (peer.coef_**2).sum() / 2
    )

    fit = rp.glm(S, y, family="binomial", l2=1, solver=name)

    assert best < fit.convergence.fun < 1.002 * best


def test_rows_copied_in_chunks_give_the_same_run(monkeypatch, large_paths):
    solver = SGD(epochs=1, batch=2)
    whole = unfinished(solver, tol=1e-9)
    monkeypatch.setattr(epochs, "_CHUNK", 12)

    np.testing.assert_allclose(unfinished(solver, np.asfortranarray(X), tol=1e-9).coef, whole.coef)


def test_the_seed_fixes_the_run():
    one, same, other = (unfinished(SGD(0.01, epochs=1, seed=seed)).coef for seed in (1, 1, 2))

    assert one.equals(same)
    assert not one.equals(other)


def test_the_subgradient_bound_is_reported_and_holds():
    exact = sm.Logit(Y, A).fit(disp=0)
    R, G = np.linalg.norm(exact.params), np.linalg.norm(A, axis=1).max()
    steps = R / G / np.sqrt(np.arange(1, 47))

    result = unfinished(SGD(radius=R, lipschitz=G, epochs=2)).convergence

    assert result.gap_kind == "bound"
    assert result.gap == pytest.approx(23 * (R**2 + G**2 * steps @ steps) / (2 * steps.sum()))
    assert 0 < result.fun + exact.llf < result.gap


def test_separation_and_aliasing_get_their_verdicts():
    table = pd.read_csv(anes96()).assign(
        twice=lambda t: 2 * t.age, sure=lambda t: (t.vote == "Dole") & (t.age > 70)
    )

    with pytest.warns(rp.RankWarning), pytest.warns(rp.SeparationWarning):
        fit = rp.glm("vote ~ age + twice + sure", table, family="binomial", solver="sgd")

    assert (fit.status, fit.aliased, len(fit.diverging)) == ("separated", ["twice"], 1)


def test_a_step_that_is_too_long_is_reported():
    with pytest.warns(rp.ConvergenceWarning, match="overshoots"):
        assert rp.glm(X, Y, solver=SGD(50.0)).status == "not_converged"


@pytest.mark.parametrize(
    "settings",
    [
        {"step": -1},
        {"batch": 0},
        {"epochs": 1.5},
        {"schedule": "cosine"},
        {"momentum": 1},
        {"average": 2},
        {"radius": 1},
        {"search": "wolfe"},
    ],
)
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        SGD(**settings)


def test_firth_is_refused():
    with pytest.raises(ValueError, match="sum over rows"):
        rp.glm(X, Y, family="binomial", firth=True, solver="adam")
