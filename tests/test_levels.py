"""A factor of very many levels, against explicit dummy columns and closed forms."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import PoissonRegressor

import raphson as rp


def panel(levels, each, seed=0):
    rng = np.random.default_rng(seed)
    g = rng.permutation(np.repeat(np.arange(levels), each))
    effect = rng.normal(0, 0.3, levels)[g]
    x, h = rng.normal(size=len(g)) + effect, rng.integers(0, 3, len(g))
    eta = 1 + effect + 0.3 * x + 0.2 * h
    return pd.DataFrame(
        {
            "g": g,
            "h": h,
            "x": x,
            "w": rng.uniform(0.5, 2, len(g)),
            "size": rng.gamma(3, np.exp(eta) / 3),
            "count": rng.poisson(np.exp(eta)),
            "rare": rng.poisson(np.exp(eta) / each / 2),
        }
    )


ROWS = panel(210, 24)
X = np.c_[np.ones(len(ROWS)), ROWS.x, np.eye(210)[ROWS.g][:, 1:], np.eye(3)[ROWS.h][:, 1:]]
RIGHT = "x + C(g) + C(h)"
LOG = sm.families.links.Log()


@pytest.fixture(scope="module")
def counts():
    theirs = sm.GLM(ROWS["count"], X, sm.families.Poisson()).fit(tol=1e-12)
    return rp.glm(f"count ~ {RIGHT}", ROWS, family="poisson"), theirs


@pytest.mark.parametrize(
    ("options", "family"),
    [({}, sm.families.Gaussian()), ({"family": "gamma", "link": "log"}, sm.families.Gamma(LOG))],
)
def test_weighted_fits_agree_with_dummy_columns(options, family):
    fit = rp.glm(f"size ~ {RIGHT}", ROWS, weights="w", **options)
    theirs = sm.GLM(ROWS["size"], X, family, var_weights=ROWS.w).fit(tol=1e-12)

    assert fit.root.dense.shape[1] == 4
    assert_allclose(fit.coef, theirs.params, atol=1e-6)
    assert_allclose(fit.cov, theirs.cov_params(), rtol=1e-4, atol=1e-9)


def test_intervals_tests_and_leverage_use_the_whole_covariance(counts):
    fit, theirs = counts
    predicted = theirs.get_prediction(X[:50]).summary_frame()
    test = theirs.wald_test(np.eye(213)[2:211], scalar=True)

    assert_allclose(fit.se, theirs.bse, rtol=1e-6)
    assert_allclose(fit.predict_interval(ROWS[:50]).se_mean, predicted.mean_se, rtol=1e-6)
    assert fit.wald_test("C(g)").statistic == pytest.approx(test.statistic, rel=1e-6)
    assert_allclose(fit.influence().hat, theirs.get_hat_matrix_diag(observed=False), rtol=1e-5)


def test_marginal_effects_follow_the_delta_method(counts):
    fit, theirs = counts
    beta, cov = theirs.params.to_numpy(), theirs.cov_params().to_numpy()
    reference, fifth = X.copy(), X.copy()
    reference[:, 2:211], fifth[:, 2:211] = 0, np.arange(209) == 4
    slope = beta[1] * np.exp(X @ beta) @ X + np.exp(X @ beta).sum() * np.eye(213)[1]
    change = np.exp(fifth @ beta) @ fifth - np.exp(reference @ beta) @ reference
    want = [np.sqrt(g @ cov @ g) / len(X) for g in (slope, change)]

    assert_allclose(fit.marginal_effects().se.iloc[[0, 5]], want, rtol=1e-5)


def test_one_hot_columns_of_a_sparse_matrix_are_found(counts):
    fit = rp.glm(sparse.csr_array(X[:, 1:]), ROWS["count"], family="poisson")
    beta, mean = counts[1].params.to_numpy(), counts[1].fittedvalues.to_numpy()
    slopes = (np.outer(beta, mean @ X) + mean.sum() * np.eye(213))[1:] / len(X)
    errors = np.sqrt(np.diag(slopes @ counts[1].cov_params().to_numpy() @ slopes.T))

    assert fit.root.own is not None
    assert_allclose(fit.se, counts[1].bse, rtol=1e-6)
    assert_allclose(fit.marginal_effects().se, errors, rtol=1e-4)


def test_robust_errors(counts):
    fit = rp.glm(f"count ~ {RIGHT}", ROWS, family="poisson", covariance="hc0")
    theirs = counts[1].model.fit(counts[1].params, cov_type="HC0")

    assert_allclose(fit.se, theirs.bse, rtol=1e-5)


def test_ridge():
    fit = rp.glm(f"count ~ {RIGHT}", ROWS, family="poisson", l2=3)
    theirs = PoissonRegressor(alpha=3 / len(X), solver="newton-cholesky", tol=1e-12)
    theirs.fit(X[:, 1:], ROWS["count"])

    assert_allclose(fit.coef, np.r_[theirs.intercept_, theirs.coef_], atol=1e-6)


def test_a_saved_fit_keeps_its_errors(counts, tmp_path):
    counts[0].save(tmp_path / "m.json")

    assert_allclose(rp.load(tmp_path / "m.json").cov, counts[1].cov_params(), 1e-5, 1e-10)


def test_parts_that_return_only_sums(counts, distant):
    fit = rp.glm(f"count ~ {RIGHT}", ROWS, family="poisson")

    assert fit.root.own is not None
    assert_allclose(fit.se, counts[1].bse, rtol=1e-5)


@pytest.mark.parametrize(
    ("right", "aliased"),
    [
        ("C(g) + C(region) + x", ["C(region)[T.1]", "C(region)[T.2]"]),
        ("C(region) + C(g) + x", ["C(g)[T.139]", "C(g)[T.209]"]),
        ("area + x + C(g)", ["C(g)[T.209]"]),
    ],
)
def test_later_columns_are_the_aliased_ones(right, aliased):
    rows = ROWS.assign(region=ROWS.g // 70, area=np.sqrt(ROWS.g))
    with pytest.warns(rp.RankWarning):
        fit = rp.glm(f"size ~ {right}", rows)
    columns = rp.glm(f"size ~ {right}", rows, l2=1).predictor.score(rows, "nan", {}).design
    theirs = sm.OLS(rows["size"], columns.toarray()[:, ~np.isin(fit.terms, aliased)]).fit()

    assert fit.aliased == aliased
    assert_allclose(fit.coef.dropna(), theirs.params, atol=1e-7)
    assert_allclose(fit.se.dropna(), theirs.bse, rtol=1e-6)


def within(rows, columns, y):
    """Least squares on deviations from each level's means, and its errors."""
    centred = rows[[*columns, y]] - rows.groupby("g")[[*columns, y]].transform("mean")
    theirs = sm.OLS(centred[y], centred[columns]).fit()
    return theirs.params, theirs.bse * np.sqrt(
        theirs.df_resid / (theirs.df_resid - rows.g.nunique())
    )


def test_ten_thousand_levels_have_errors():
    rows = panel(10_000, 4)
    fit = rp.glm("size ~ x + C(g)", rows)
    slope, error = within(rows, ["x"], "size")
    gaps = rows.groupby("g").x.mean().pipe(lambda means: means[1:] - means[0])

    assert_allclose([fit.coef["x"], fit.se["x"]], [slope["x"], error["x"]], rtol=1e-8)
    assert_allclose(fit.se[2:], np.sqrt(fit.dispersion / 2 + (gaps * error["x"]) ** 2), rtol=1e-8)
    with pytest.raises(ValueError, match="too many levels"):
        fit.wald_test("C(g)")


def test_a_column_that_hardly_varies_within_levels():
    rows = panel(7_000, 4)
    rows["place"] = 50 + np.sin(rows.g) + 1e-6 * rows.w
    fit = rp.glm("size ~ place + x + C(g)", rows)
    slopes, errors = within(rows, ["place", "x"], "size")

    assert_allclose(fit.coef[1:3], slopes, rtol=1e-5)
    assert_allclose(fit.se[1:3], errors, rtol=1e-5)


def test_a_reference_level_of_next_to_no_weight():
    rows = ROWS.assign(w=np.where(ROWS.g == 0, 1e-9, 1))
    fit = rp.glm("size ~ C(g)", rows, weights="w")
    means = rows.groupby("g")["size"].mean()

    assert_allclose(fit.coef, np.r_[means[0], means[1:] - means[0]], rtol=1e-7)
    assert fit.se.iloc[0] == pytest.approx(np.sqrt(fit.dispersion / 24e-9), rel=1e-6)


@pytest.mark.parametrize("reference_has_events", [True, False])
def test_thousands_of_levels_without_events(reference_has_events):
    rows = panel(8_000, 4)
    rows.loc[rows.g == 0, "rare"] = int(reference_has_events)
    seen = rows.groupby("g").rare.sum() > 0
    with pytest.warns(rp.SeparationWarning):
        fit = rp.glm("rare ~ x + C(g)", rows, family="poisson")
    # With each level's total held fixed, the slope's score is that of a multinomial.
    mean = np.exp(fit.coef["x"] * rows.x)
    mean *= rows.groupby("g").rare.transform("sum") / mean.groupby(rows.g).transform("sum")
    with warnings.catch_warnings(action="ignore"):
        middle = ((mean * rows.x).groupby(rows.g).sum() / mean.groupby(rows.g).sum()).fillna(0)

    assert (rows.rare - mean) @ rows.x == pytest.approx(0, abs=1e-4)
    assert fit.se["x"] ** -2 == pytest.approx(mean @ (rows.x - middle[rows.g].values) ** 2, 1e-4)
    assert_allclose(fit.predict(rows), mean, rtol=1e-5)
    if reference_has_events:
        assert np.array_equal(fit.coef[2:] == -np.inf, ~seen[1:])
    else:
        assert fit.coef["Intercept"] == -np.inf
        assert np.array_equal(fit.coef[2:] == np.inf, seen[1:])
        assert fit.coef[2:][~seen[1:].values].isna().all()


def test_what_needs_the_dense_hessian_is_refused_past_its_limit():
    rows = panel(6_500, 3)
    with pytest.raises(ValueError, match="6,000 coefficients"):
        rp.glm("size ~ x + C(g)", rows, covariance="hc1")
    with pytest.raises(ValueError, match="6,000 coefficients"):
        rp.glm("size ~ x + C(g)", rows).conf_int(method="profile")


@pytest.mark.filterwarnings("ignore::raphson.RankWarning")
@pytest.mark.parametrize("right", ["time + C(g)", "time + I(g > 99) + C(g)"])
def test_times_within_sessions_beside_a_level_without_events(right):
    rng, rows = np.random.default_rng(0), ROWS.assign(seconds=60 * ROWS.w)
    rows["time"] = 1.6e9 + rng.uniform(0, 1e8, 210)[rows.g] + rows.seconds
    rows["count"] = rng.poisson(np.exp(0.02 * rows.seconds)) * (rows.g != 7)
    with pytest.warns(rp.SeparationWarning):
        fit = rp.glm(f"count ~ {right}", rows, family="poisson")
    kept = rows[rows.g != 7]
    columns = np.c_[kept.seconds, pd.get_dummies(kept.g)]
    theirs = sm.GLM(kept["count"], columns, sm.families.Poisson()).fit()

    assert fit.diverging == ["C(g)[T.7]"]
    assert fit.deviance == pytest.approx(theirs.deviance, rel=1e-7)
    assert_allclose([fit.coef["time"], fit.se["time"]], [theirs.params.x1, theirs.bse.x1], 1e-4)
