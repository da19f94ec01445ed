"""Marginal effects, against statsmodels and against differences of predictions."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import sparse

import raphson as rp

N = 300


@pytest.fixture
def rows():
    rng = np.random.default_rng(1)
    x, z = rng.normal(size=N), rng.uniform(0.5, 3, N)
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "g": rng.choice(list("abc"), N),
            "h": rng.choice(list("uv"), N),
            "flag": rng.random(N) < 0.4,
            "k": rng.integers(0, 3, N),
            "n": rng.integers(1, 4, N),
            "many": [f"L{k % 40:02}" for k in range(N)],
            "ill": 1 * (rng.logistic(size=N) < 0.5 * x + z - 2),
            "count": rng.poisson(2 * z * np.exp(0.3 * x)),
            "size": rng.gamma(8, (2 + z) / 8),
        }
    )


def by_hand(fit, rows, changes, weights=None):
    """Effects and errors from predictions alone. A change is a column, or it and two levels."""

    def effects(beta):
        predictor, found = replace(fit.predictor, beta=beta.reshape(fit.estimates.shape)), []
        for name, *ends in changes:
            pair = ends or (rows[name] - 1e-5, rows[name] + 1e-5)
            low, high = (
                predictor.predict(rows.assign(**{name: v}), "mean", "nan", {}) for v in pair
            )
            found.append(np.average(high - low, axis=0, weights=weights) / (1 if ends else 2e-5))
        return np.array(found).T.ravel()

    beta = fit.predictor.beta.ravel()
    moved = [effects(beta + 1e-3 * v) - effects(beta - 1e-3 * v) for v in fit.root.full().T]
    return np.c_[effects(beta), np.linalg.norm(moved, axis=0) / 2e-3]


X, Z, G, FLAG = [("x",)], [("z",)], [("g", "a", "b"), ("g", "a", "c")], [("flag", False, True)]


@pytest.mark.parametrize(
    ("formula", "options", "changes"),
    [
        ("ill ~ x * g + log(z)", {"family": "binomial"}, X + G + Z),
        (
            "ill ~ poly(x, 2) + bs(z, df=4) + flag:x",
            {"family": "binomial", "link": "probit"},
            X + Z + FLAG,
        ),
        (
            "ill ~ flag + g * h",
            {"family": "binomial", "link": "cloglog"},
            [*FLAG, *G, ("h", "u", "v")],
        ),
        (
            "ill ~ x + I(x^2):z",
            {"family": "binomial", "link": "cauchit", "covariance": "hc1"},
            X + Z,
        ),
        ("count ~ x + z", {"family": "poisson", "exposure": "z"}, X + Z),
        ("count ~ 0 + g + sqrt(z) + offset(log(z) + flag)", {"family": "poisson"}, G + Z),
        ("size ~ abs(x) + pmax(z, 1) + I(sin(x) / z)", {"family": "gamma"}, X + Z),
        ("size ~ where(x > 0, x, 0) + I(z % 1) + scale(exp(z))", {}, X + Z),
        ("size ~ C(k, ref=1) + k:x", {"link": "log"}, [("k", 1, 0), ("k", 1, 2), *X]),
        ('count ~ g + I(g == "b"):x', {"family": "poisson", "link": "sqrt"}, G + X),
        ("k ~ x + g + log(z):flag", {"family": "multinomial"}, X + G + Z + FLAG),
    ],
)
def test_effects_are_average_changes_in_the_prediction(rows, formula, options, changes):
    fit = rp.glm(formula, rows, **options)
    got = fit.marginal_effects()[["effect", "se"]]
    np.testing.assert_allclose(got, by_hand(fit, rows, changes), rtol=2e-5)


def test_a_factor_of_many_levels(rows):
    fit = rp.glm("count ~ many + x", rows, family="poisson")
    got = fit.marginal_effects().loc[["many[T.L01]", "many[T.L39]"], ["effect", "se"]]
    want = by_hand(fit, rows, [("many", "L00", "L01"), ("many", "L00", "L39")])
    np.testing.assert_allclose(got, want, rtol=1e-6)


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("peer", "family", "y"),
    [
        (sm.Logit, "binomial", "ill"),
        (sm.Poisson, "poisson", "count"),
        (sm.MNLogit, "multinomial", "k"),
    ],
)
def test_matrix_models_match_statsmodels(rows, peer, family, y, kind):
    matrix = rows[["x", "z"]].to_numpy()
    want = peer(rows[y].to_numpy(), sm.add_constant(matrix)).fit(disp=False).get_margeff()
    got = rp.glm(kind(matrix), rows[y], family=family).marginal_effects(level=0.9)
    theirs = want.summary_frame(alpha=0.1).to_numpy()
    np.testing.assert_allclose(got, theirs, rtol=1e-5, atol=1e-9)


def test_a_binary_factor_matches_statsmodels_dummy(rows):
    want = smf.logit("ill ~ h + x", rows).fit(disp=False).get_margeff(dummy=True).summary_frame()
    got = rp.glm("ill ~ h + x", rows, family="binomial").marginal_effects()
    assert list(got.index) == list(want.index)
    np.testing.assert_allclose(got, want, rtol=1e-5)


def test_frequencies_and_missing_rows(rows, tmp_path):
    gappy = rows.assign(x=rows["x"].where(rows["k"] > 0))
    with pytest.warns(rp.MissingDataWarning):
        rp.glm("ill ~ x * g", gappy, family="binomial", frequency="n").save(tmp_path / "m.json")
    every = rp.glm(
        "ill ~ x * g", gappy.loc[rows.index.repeat(rows["n"])].dropna(), family="binomial"
    )
    got = rp.load(tmp_path / "m.json").marginal_effects(data=gappy)
    pd.testing.assert_frame_equal(got, every.marginal_effects())


def test_a_step_is_a_variable_of_its_own(rows):
    fit = rp.glm("size ~ k + I(k >= 1) + floor(z)", rows)  # a third of the rows are at the jump
    np.testing.assert_allclose(fit.marginal_effects(), fit.table()[1:])


def test_what_has_no_estimate_has_no_effect(rows):
    rows = rows.assign(twice=2 * rows["x"], count=rows["count"] * (rows["g"] != "c"))
    with pytest.warns(rp.RankWarning), pytest.warns(rp.SeparationWarning):
        fit = rp.glm("count ~ x + twice + g + z", rows, family="poisson")
    got = fit.marginal_effects()[["effect", "se"]]
    assert got.loc[["x", "twice"]].isna().all(axis=None)
    assert np.isnan(got.loc["g[T.c]", "se"])
    want = by_hand(fit, rows, G + Z)
    np.testing.assert_allclose(got["effect"][2:], want[:, 0], rtol=1e-6)
    np.testing.assert_allclose(got["se"].dropna(), want[[0, 2], 1], rtol=1e-5)


def test_a_penalised_fit_has_effects_without_errors(rows):
    fit = rp.glm("size ~ x + g", rows, l2=5)
    got = fit.marginal_effects()
    np.testing.assert_allclose(got["effect"], fit.coef[1:])
    assert got["se"].isna().all()


def test_rescaled_data_are_refused(rows):
    fit = rp.glm("ill ~ x", rows, family="binomial")
    with pytest.raises(rp.DataError, match="changed"):
        fit.marginal_effects(data=rows.assign(x=2 * rows["x"]))


def test_complete_separation_by_a_number_leaves_a_factor_open(rows):
    with pytest.warns(rp.SeparationWarning):
        fit = rp.glm("I(x > 0) ~ x + g", rows, family="binomial")
    assert fit.marginal_effects().isna().all(axis=None)
