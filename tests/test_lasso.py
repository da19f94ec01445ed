"""The lasso and elastic net, against glmnet and against conditions worked out here."""

import warnings

import numpy as np
import pandas as pd
import pytest
import reference
from scipy import optimize, sparse, special, stats
from sklearn.linear_model import ElasticNet, LogisticRegression

import raphson as rp
from raphson.estimation import abreast, proximal, working_sets

MEANS = {
    "identity": lambda eta: eta,
    "log": np.exp,
    "logit": special.expit,
    "probit": special.ndtr,
    "cloglog": lambda eta: -np.expm1(-np.exp(eta)),
    "cauchit": lambda eta: 0.5 + np.arctan(eta) / np.pi,
    "sqrt": np.square,
    "inverse": np.reciprocal,
    "inverse_squared": lambda eta: eta**-0.5,
}
VARIANCES = {
    "gaussian": np.ones_like,
    "binomial": lambda mean: mean * (1 - mean),
    "poisson": lambda mean: mean,
    "gamma": np.square,
    "exponential": np.square,
    "geometric": lambda mean: mean + mean**2,
    "inverse_gaussian": lambda mean: mean**3,
    "tweedie": lambda mean: mean**1.5,
}
PAIRS = [(name, link) for name in VARIANCES for link in rp.families.BY_NAME[name].links]


def draw(family, rows=300, columns=12, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (rows, columns)) + 0.3 * rng.uniform(-1, 1, (rows, 1))
    eta = 0.4 * X[:, 0] - 0.3 * X[:, 1] + 0.2 * X[:, 2]
    if family == "binomial":
        return X, 1.0 * (rng.random(rows) < special.expit(eta - 0.5))
    if family in ("poisson", "geometric", "tweedie"):
        return X, 1.0 * rng.poisson(np.exp(1 + eta))
    return X, rng.gamma(8, np.exp(1 + eta) / 8)


def slopes(X, y, b, family, link, weights=1.0, offset=0.0):
    """Of half the deviance, in the intercept and then each column."""
    eta, mean = X @ b[1:] + b[0] + offset, MEANS[link]
    h = 1e-6 * (np.abs(eta) if link.startswith("inverse") else 1)
    rate = (mean(eta + h) - mean(eta - h)) / (2 * h)
    r = weights * (mean(eta) - y) * rate / VARIANCES[family](mean(eta))
    return np.r_[r.sum(), r @ X]


def assert_optimal(slope, b, l1, l2=0.0, tolerance=1e-6):
    penalised = np.arange(len(b)) > 0
    slope, moving = (slope + l2 * b * penalised) / l1, b != 0
    np.testing.assert_allclose(slope[moving], -(np.sign(b) * penalised)[moving], atol=tolerance)
    assert np.abs(slope[~moving]).max(initial=0) <= 1 + tolerance


@pytest.fixture(params=["abreast", "whole", "working sets", "swept", "by columns"])
def route(request, monkeypatch):
    if request.param != "abreast":
        monkeypatch.setattr(abreast, "_WIDEST", 0)
    if request.param not in ("abreast", "whole"):
        monkeypatch.setattr(working_sets, "_FEWEST", 3)
    if request.param in ("swept", "by columns"):
        request.getfixturevalue("large_paths")
        monkeypatch.setattr(proximal, "_WORTH_COMPILING", 0)
        monkeypatch.setattr(proximal, "_CHEAP", 0)
    if request.param == "by columns":
        monkeypatch.setattr(proximal, "_LARGEST_MATRIX", 0)


@reference.cases("penalized")
def test_agrees_with_glmnet(case, route):
    n = case["expected"]["nobs"]
    for want in case["expected"]["penalized"]:
        fit = reference.fit(case, l1=want["l1"] * n, l2=want["l2"] * n)

        reference.agree(fit.coef, want["coef"], case["expected"]["se"])
        assert list(fit.coef == 0) == [value == 0 for value in want["coef"]]


@pytest.mark.parametrize(("family", "link"), PAIRS)
def test_every_family_and_link_meets_the_optimality_conditions(family, link, route):
    X, y = draw(family)
    weights = np.random.default_rng(1).uniform(0.5, 2, len(y))
    null = rp.glm(X[:, :0], y, family=family, link=link, weights=weights).coef.iloc[0]
    l1 = np.abs(slopes(X, y, np.r_[null, np.zeros(12)], family, link, weights)).max() / 4

    fit = rp.glm(X, y, family=family, link=link, weights=weights, l1=l1, l2=l1 / 10)

    b = fit.coef.to_numpy()
    assert 1 < fit.rank == np.count_nonzero(b) < 13
    assert_optimal(slopes(X, y, b, family, link, weights), b, l1, l1 / 10, 1e-5)


@pytest.mark.parametrize("l2", [0.0, 3.0])
@pytest.mark.parametrize("classes", [3, 4])
def test_multinomial_penalises_every_class_as_scikit_learn_does(classes, l2, route):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(300, 8))
    y = (X[:, :classes] + rng.gumbel(size=(300, classes))).argmax(axis=1)
    peer = LogisticRegression(
        alpha=6 + l2, l1_ratio=6 / (6 + l2), solver="saga", tol=1e-12, max_iter=10**5
    ).fit(X, y)
    every = np.c_[peer.intercept_, peer.coef_]

    fit = rp.glm(X, y, family="multinomial", l1=6, l2=l2)

    np.testing.assert_allclose(fit.coef.T, every[1:] - every[0], atol=1e-6)
    assert np.array_equal(fit.coef.T == 0, every[1:] == every[0])
    own = peer.predict_proba(X)[np.arange(300), y]
    assert fit.deviance == pytest.approx(-2 * np.log(own).sum())


@pytest.mark.parametrize("intercept", [True, False])
def test_more_columns_than_rows(intercept, route):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(30, 200))
    y = X[:, :3].sum(axis=1) + rng.normal(size=30)
    peer = ElasticNet(0.5 / 30, l1_ratio=1, fit_intercept=intercept, tol=1e-14, max_iter=10**6)

    fit = rp.glm(X, y, l1=0.5, intercept=intercept)

    np.testing.assert_allclose(fit.coef.iloc[int(intercept) :], peer.fit(X, y).coef_, atol=1e-5)


def test_factors_sparse_matrices_and_their_expansion_agree(route):
    rng = np.random.default_rng(4)
    g, x, years = rng.integers(0, 20, 500), rng.normal(size=500), rng.uniform(1, 3, 500)
    y = rng.poisson(years * np.exp(0.3 * x + 0.5 * (g % 5 == 1)))
    X, table = np.c_[x, np.eye(20)[g, 1:]], {"y": y, "x": x, "g": g, "years": years}

    fits = [
        rp.glm("y ~ x + C(g)", table, family="poisson", exposure="years", l1=8),
        rp.glm(sparse.csr_array(X), y, family="poisson", exposure=years, l1=8),
        rp.glm(np.asfortranarray(X, np.float32), y, family="poisson", exposure=years, l1=8),
    ]

    for b in (fit.coef.to_numpy() for fit in fits):
        assert_optimal(slopes(X, y, b, "poisson", "log", 1, np.log(years)), b, 8, 0, 1e-4)


def test_standardising_equals_scaling_the_columns_by_hand():
    X, y = draw("binomial")
    X *= 10.0 ** np.arange(-5, 7)

    fit = rp.glm(X, y, family="binomial", l1=5, l2=2, standardize=True)

    b = fit.coef.to_numpy() * np.r_[1, X.std(axis=0)]
    assert_optimal(slopes(X / X.std(axis=0), y, b, "binomial", "logit"), b, 5, 2)


def test_nearly_collinear_and_duplicated_columns(either_path):
    rng = np.random.default_rng(5)
    year = rng.uniform(1990, 2020, 400)
    X = np.c_[year, year**2 / 4000, year, np.ones(400), np.zeros(400)]
    y = (year - 2005) ** 2 / 50 + rng.normal(size=400)

    fit = rp.glm(X, y, l1=1e-3)

    b = fit.coef.to_numpy()
    # With the signs known, the lasso is least squares against a shifted gradient.
    Z = X[:, :2] - X[:, :2].mean(axis=0)
    want = np.linalg.solve(Z.T @ Z, Z.T @ y - 1e-3 * np.array([-1, 1]))
    np.testing.assert_allclose([b[1] + b[3], b[2]], want, rtol=1e-6)
    assert b[4] == b[5] == 0


def test_one_wild_cell_does_not_end_the_fit_early(route):
    X, y = draw("binomial")
    X[np.argmax(y), 0] = 1e9
    others = np.arange(300) != np.argmax(y)

    fit = rp.glm(X, y, family="binomial", l1=2)

    b = fit.coef.to_numpy()
    assert_optimal(slopes(X[others], y[others], b, "binomial", "logit"), b, 2, 0, 3e-3)


def test_separated_data_have_a_finite_lasso_estimate():
    fit = rp.glm([-1, -1, 1, 1], [0, 0, 1, 1], family="binomial", l1=0.01)

    assert fit.coef["x1"] == pytest.approx(special.logit(1 - 0.01 / 4))


def test_a_response_that_never_varies_sends_the_intercept_to_infinity():
    with pytest.warns(rp.SeparationWarning):
        fit = rp.glm([1, 2, 4], [0, 0, 0], family="poisson", l1=1)

    assert list(fit.coef) == [-np.inf, 0]


def test_an_optimum_on_the_edge_is_found_and_named(route):
    x, y = np.arange(8.0), np.array([0, 0, 0, 1, 2, 4, 5, 8])

    with pytest.warns(rp.BoundaryWarning):
        fit = rp.glm(x, y, family="poisson", link="identity", l1=2)

    assert fit.status == "boundary"
    np.testing.assert_allclose(fit.coef, [0, y.sum() / (x.sum() + 2)], atol=1e-6)


def test_theta_is_estimated_with_the_coefficients():
    rng = np.random.default_rng(6)
    x = rng.normal(size=400)
    y = rng.negative_binomial(2, 2 / (2 + np.exp(1 + 0.5 * x)))

    def objective(p):
        mean, theta = np.exp(p[0] + p[1] * x), np.exp(p[2])
        return 30 * abs(p[1]) - stats.nbinom.logpmf(y, theta, theta / (theta + mean)).sum()

    want = optimize.minimize(objective, [1, 0.4, 0], method="Nelder-Mead", tol=1e-10).x

    fit = rp.glm(x, y, family="negative_binomial", l1=30)

    np.testing.assert_allclose([*fit.coef, np.log(fit.theta)], want, atol=1e-5)


def test_a_large_fit_on_a_kept_hessian_is_optimal_and_the_same_on_any_threads():
    rng = np.random.default_rng(7)
    X = rng.normal(size=(6000, 400)) + rng.normal(size=(6000, 1))
    y = 1.0 * (rng.logistic(size=6000) < X[:, :10] @ rng.normal(size=10))

    one, two = (rp.glm(X, y, family="binomial", l1=15, threads=k).coef.to_numpy() for k in (1, 2))

    assert np.array_equal(one, two)
    assert_optimal(slopes(X, y, one, "binomial", "logit"), one, 15, 0, 1e-4)


def test_a_lasso_saves_and_finds_its_rows_again(tmp_path):
    X, y = draw("poisson")
    table = pd.DataFrame(X).add_prefix("x").assign(y=y)
    fit = rp.glm("y ~ .", table, family="poisson", l1=30)
    fit.save(tmp_path / "m.json")

    loaded = rp.load(tmp_path / "m.json")

    assert (loaded.residuals(data=table) ** 2).sum() == pytest.approx(fit.deviance)
    assert "l1 = 30" in loaded.summary()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"l1": -1}, "zero or more"),
        ({"l1": 1, "solver": "lbfgs"}, "smooth objective"),
        ({"l1": 1, "covariance": "expected"}, "no standard errors"),
        ({"l1": 1, "firth": True}, "penalty of its own"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        rp.glm(*draw("binomial"), family="binomial", **options)


def test_a_nan_is_named():
    X, y = draw("binomial")
    X[7, 3] = np.nan

    for call in (rp.glm, rp.path, rp.cv):
        with pytest.raises(rp.DataError, match="row 7, column 3"):
            call(X, y, family="binomial", l1=1 if call is rp.glm else None)


@pytest.mark.parametrize("l1", [50, 70, 100])
def test_of_two_optima_in_theta_the_better_is_returned(l1):
    rng = np.random.default_rng(8)
    x = rng.normal(size=100)
    y = rng.poisson(np.exp(1 + x))
    grid = np.meshgrid(
        np.arange(0.8, 1.7, 0.03), np.arange(0, 1.1, 0.03), np.geomspace(0.3, 1e4, 30)
    )

    def objective(a, b, theta):
        mean, size = np.exp(a + b * x), np.minimum(theta, 1e8)
        return l1 * np.abs(b).sum(axis=-1) - stats.nbinom.logpmf(y, size, size / (size + mean)).sum(
            -1
        )

    with warnings.catch_warnings(action="ignore", category=rp.BoundaryWarning):
        fit = rp.glm(x, y, family="negative_binomial", l1=l1)

    ours = objective(*np.array([*fit.coef, fit.theta])[:, None])
    assert ours <= objective(*(axis.reshape(-1, 1) for axis in grid)).min() + 1e-4
