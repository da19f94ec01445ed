"""Estimates that do not exist, and the limiting models that stand in for them."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from more_kinds import ordinary_table
from scipy import optimize, special, stats

import raphson as rp
from raphson.inference.cone import shortest

TABLE = ordinary_table()


def separated(*model, match="does not exist", **options):
    with pytest.warns(rp.SeparationWarning, match=match):
        fit = rp.glm(*model, **options)
    assert fit.status == "separated"
    return fit


def zeroed(level, response="y"):
    return TABLE.assign(**{response: TABLE[response] * (TABLE.g != level)})


@pytest.mark.parametrize(
    ("response", "family", "link"),
    [
        *[("y", "binomial", link) for link in ("logit", "probit", "cloglog", "cauchit", "log")],
        ("count", "poisson", "log"),
        ("count", "negative_binomial", "log"),
        ("count", rp.families.NegativeBinomial(theta=2), "log"),
        ("count", rp.families.Tweedie(power=1.5), "log"),
    ],
)
def test_the_limiting_model_is_the_fit_to_the_other_rows(response, family, link, tmp_path):
    table, options = zeroed("c", response), {"family": family, "link": link}
    formula, gone = f"{response} ~ x + g + offset(x / 10)", table.g == "c"
    said = f'in the {gone.sum()} rows with g = "c", {response} is always 0'

    fit = separated(formula, table, match=said, **options)

    rest = rp.glm(formula, table[~gone], **options)
    assert fit.diverging == ["g[T.c]"]
    assert fit.coef["g[T.c]"] == -np.inf
    assert np.isnan(fit.p_value["g[T.c]"])
    np.testing.assert_allclose(fit.coef.drop("g[T.c]"), rest.coef, atol=1e-6)
    np.testing.assert_allclose(fit.se.drop("g[T.c]"), rest.se, rtol=1e-5)
    assert fit.deviance == pytest.approx(rest.deviance, rel=1e-6)
    fit.save(tmp_path / "fit.json")
    predicted = rp.load(tmp_path / "fit.json").predict(table)
    assert (predicted[gone] == 0).all()
    np.testing.assert_allclose(predicted[~gone], rest.predict(table[~gone]), rtol=1e-5)


def test_a_level_like_a_separated_reference_has_an_open_sign():
    table = TABLE.assign(y=TABLE.y * ~TABLE.g.isin(["a", "b"]))
    fit = separated("y ~ g", table, family="binomial")
    np.testing.assert_array_equal(fit.coef, [-np.inf, np.nan, np.inf, np.inf])
    np.testing.assert_allclose(fit.predict(table), table.groupby("g").y.transform("mean"))


def test_signs_agree_with_a_linear_program():
    rng = np.random.default_rng(3)
    X = rng.normal(size=(40, 8))
    y = X @ np.r_[3, -2, np.zeros(6)] > 0
    A = np.c_[np.ones(40), X] * np.where(y, 1, -1)[:, None]

    def can(row):
        program = optimize.linprog(0 * row, -np.vstack([A, row]), -np.ones(41), bounds=(None, None))
        return program.status == 0

    signs = np.array([1.0 * can(row) - can(-row) for row in np.eye(9)])
    fit = separated(X, y, family="binomial", match=r"\(complete separation")
    np.testing.assert_array_equal(np.sign(fit.coef), np.where(signs == 0, np.nan, signs))


def test_tied_constraints_are_not_mistaken_for_infeasible_ones():
    rng = np.random.default_rng(0)
    for _ in range(300):
        A = 1.0 * rng.integers(-1, 2, (30, 10))
        A = A[(side := A @ rng.normal(size=10)) != 0] * np.sign(side[side != 0])[:, None]
        assert (A @ shortest(A, np.ones(len(A)))[0]).min() > 0.999


@pytest.mark.parametrize("absent", ["p", "r"])
def test_a_class_that_one_level_never_shows(absent):
    table = TABLE.assign(choice=TABLE.choice.mask((TABLE.g == "b") & (TABLE.choice == absent), "q"))
    fit = separated("choice ~ g", table, family="multinomial", match=f'is never "{absent}"')
    shares = pd.crosstab(table.g, table.choice, normalize="index")
    assert fit.diverging == ["g[T.b]"]
    np.testing.assert_allclose(fit.predict(table), shares.loc[table.g], atol=1e-9)


def test_trials_that_all_succeed_without_an_intercept():
    table = {"g": list("aabb"), "wins": [2, 3, 6, 4], "games": [5, 7, 6, 4]}
    fit = separated("wins ~ 0 + g", table, family="binomial", trials="games", match="its maximum")
    np.testing.assert_allclose(fit.coef, [np.log(5 / 7), np.inf])


def test_the_warning_names_a_cell_or_an_indicator():
    cell = (TABLE.g == "b") & (TABLE.h == "v")
    table = TABLE.assign(y=TABLE.y * ~cell, flag=1.0 * cell)
    separated("y ~ g * h", table, family="binomial", match='with g = "b" and h = "v", y is')
    separated("y ~ x + flag", table, family="binomial", match=f"{cell.sum()} rows with flag = 1")


def test_more_columns_than_rows_are_aliased_and_separated():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 50)), rng.integers(0, 2, 30)
    with pytest.warns(rp.RankWarning, match="only 30 rows"):
        fit = separated(X, y, family="binomial")
    np.testing.assert_array_equal(fit.predict(X), y)


def test_a_penalty_gives_an_estimate_unless_there_are_no_events():
    assert rp.glm("y ~ x + g", zeroed("a"), family="binomial", l2=1e-8).status == "converged"
    fit = separated("y ~ x", TABLE.assign(y=0), family="binomial", l2=1, match="; y is always 0")
    np.testing.assert_allclose(fit.coef, [-np.inf, 0], atol=1e-12)


def test_near_separation_is_a_note_and_not_a_warning():
    y = np.repeat([0, 1, 0, 1], [99, 1, 1, 99])
    fit = rp.glm(np.arange(200.0)[:, None], y, family="binomial")
    assert (fit.status, fit.separation) == ("converged", "near")


def test_a_separated_term_has_a_one_sided_profile_interval():
    table = zeroed("a")
    fit = separated("y ~ 0 + g", table, family="binomial")
    upper = special.logit(-np.expm1(-stats.chi2.ppf(0.95, 1) / 2 / (table.g == "a").sum()))
    np.testing.assert_allclose(fit.conf_int(method="profile").iloc[0], [-np.inf, upper])


@pytest.mark.parametrize(("n", "levels", "rate"), [(6_000, 600, 0.1), (40_000, 6_500, 0.5)])
def test_hundreds_of_levels_without_events_include_the_reference(n, levels, rate):
    g = np.arange(n) % levels
    counts = np.random.default_rng(0).poisson(rate, n) * (g != 0)
    table = pd.DataFrame({"g": pd.Categorical(g), "y": counts})
    means = np.bincount(g, counts) / np.bincount(g)

    fit = separated("y ~ g", table, family="poisson")

    np.testing.assert_array_equal(fit.coef[1:], np.where(means[1:] > 0, np.inf, np.nan))
    np.testing.assert_allclose(fit.predict(table), means[g], rtol=1e-5)


def test_one_rare_level_among_a_million_rows():
    rng = np.random.default_rng(0)
    g, y = rng.integers(0, 5, 10**6), 1 * (rng.random(10**6) < 0.3)
    g[[17, 500_001, 999_983]], y[[17, 500_001, 999_983]] = 5, 1
    table = pd.DataFrame({"g": pd.Categorical(g), "y": y})
    fit = separated("y ~ 0 + g", table, family="binomial", match="3 rows with g = 5")
    np.testing.assert_allclose(fit.coef, special.logit(np.bincount(g, y) / np.bincount(g)), 1e-6)


def test_a_separated_column_that_a_sample_would_miss():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(110_000, 9)), rng.integers(0, 2, 110_000)
    X[:, 0] = np.isin(np.arange(len(y)), [5, 70_001])
    y[X[:, 0] == 1] = 0
    fit = separated(X, y, family="binomial", match="2 rows with x1 = 1")
    residuals = y - fit.predict(X)
    assert fit.diverging == ["x1"]
    assert np.abs(residuals @ X).max() < 1e-3 * np.sqrt(len(y) / 4)


@pytest.mark.parametrize("rows", [400, 100_000])
@pytest.mark.parametrize("l2", [0.0, 1.0])
def test_a_wild_cell_that_agrees_with_its_row_changes_nothing(rows, l2):
    from sklearn.linear_model import LogisticRegression

    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 6))
    y = 1.0 * (rng.logistic(size=rows) < X[:, 0] - X[:, 1])
    X[0, 0], y[0] = 999_999_999, 1
    peer = LogisticRegression(alpha=l2, solver="newton-cholesky", tol=1e-12)
    peer.fit(X[1:], y[1:])

    fit = rp.glm(X, y, family="binomial", l2=l2, covariance="expected")

    np.testing.assert_allclose(fit.coef, np.r_[peer.intercept_, peer.coef_[0]], atol=1e-6)
    A, p = np.c_[np.ones(rows), X][1:], peer.predict_proba(X[1:])[:, 1]
    information = A.T * (p * (1 - p)) @ A + np.diag([0] + [l2] * 6)
    np.testing.assert_allclose(fit.se, np.sqrt(np.diag(np.linalg.inv(information))), rtol=1e-3)


@pytest.mark.parametrize("seed", [125, 126, 231])
def test_a_wild_cell_in_separated_rows_is_never_mispredicted(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(6, 17)
    X = np.c_[rng.normal(size=(n, 2)).round(1), rng.integers(0, 2, n)]
    y = 1.0 * (rng.logistic(size=n) < 2 * X[:, 0])
    X[0, rng.integers(2)] = 999_999_999
    try:
        with pytest.warns(rp.SeparationWarning):
            fit = rp.glm(X, y, family="binomial")
    except rp.ConvergenceError, pytest.fail.Exception:
        with pytest.raises(rp.ConvergenceError, match="float64"):
            rp.glm(X, y, family="binomial")
    else:
        np.testing.assert_array_equal(fit.predict(X), y)


@pytest.mark.parametrize("within", [1e-4, 1e-5, 1e-7])
@pytest.mark.parametrize("seed", [0, 3])
def test_a_column_that_hardly_varies_within_levels_stays_finite(seed, within):
    rng, g = np.random.default_rng(seed), np.repeat(np.arange(30), 30)
    x, u = rng.normal(size=(2, len(g)))
    y = rng.poisson(np.exp(0.3 * u)) * (g != 0)
    rows = {"g": g, "x": x, "near": rng.normal(size=30)[g] + within * u, "y": y}
    with pytest.warns(rp.SeparationWarning):
        fit = rp.glm("y ~ x + near + C(g)", rows, family="poisson")
    columns = np.c_[x, u, np.eye(30)[g][:, 1:]]
    theirs = sm.GLM(y[g > 0], columns[g > 0], sm.families.Poisson()).fit()

    np.testing.assert_allclose(fit.coef[1:3] * [1, within], theirs.params[:2], rtol=1e-4)


def test_a_slight_but_real_part_in_a_separating_direction_counts():
    rng = np.random.default_rng(0)
    start, length = rng.integers(0, 10**8, 300) * 1.0, rng.integers(0, 60, 300) * 1.0
    late = np.arange(300) < 30
    y = rng.poisson(2, 300) * ~late
    X = np.c_[start, length, start + length + 1e7 * late]
    with pytest.warns(rp.SeparationWarning):
        fit = rp.glm(X, y, family="poisson")
    columns = sm.add_constant(X[~late, :2] / [1e8, 60])
    theirs = sm.GLM(y[~late], columns, sm.families.Poisson()).fit()

    assert fit.diverging == ["x1", "x2", "x3"]
    np.testing.assert_allclose(fit.predict(X), np.r_[np.zeros(30), theirs.fittedvalues], 1e-5)
