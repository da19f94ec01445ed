"""Weights, trials, offsets, the ridge penalty and starting values."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from samples import DATA, FAMILIES, assert_same_figures, fitted
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge

import raphson as rp

REPEATED = DATA.loc[DATA.index.repeat(DATA["times"])]
X = DATA[["x", "z"]].to_numpy()
YEARS = DATA["years"].to_numpy()


@pytest.mark.parametrize("options", [{}, {"weights": "years"}, {"l2": 2, "standardize": True}])
@pytest.mark.parametrize("name", FAMILIES)
def test_frequencies_are_repeated_rows_in_every_figure(name, options):
    assert_same_figures(
        fitted(name, frequency="times", **options), fitted(name, data=REPEATED, **options)
    )


@pytest.mark.parametrize("term", ["center(x)", "scale(x)", "poly(x, 3)", "bs(x, df=7)"])
def test_transforms_learn_from_frequencies_as_from_repeated_rows(term):
    assert_same_figures(
        fitted("gaussian", term, frequency="times"), fitted("gaussian", term, REPEATED)
    )


def test_a_table_of_counts_with_one_row_a_level_has_no_identifier():
    data = {"y": np.arange(1, 41), "n": [9] * 40}
    data["state"] = ["state " + chr(97 + k // 7) + chr(97 + k % 7) for k in range(40)]

    fit = rp.glm("y ~ state", data, family="poisson", frequency="n")

    assert_allclose(fit.predict(data), data["y"], rtol=1e-6)


def test_trials_and_proportions_give_statsmodels_binomial():
    successes, trials = DATA["times"], DATA["times"] + DATA["count"] + 1
    counts = np.c_[successes, trials - successes]
    expected = sm.GLM(counts, sm.add_constant(X), sm.families.Binomial()).fit()

    for fit in (
        rp.glm(X, successes, family="binomial", trials=trials),
        rp.glm(X, successes / trials, family="binomial", weights=trials),
    ):
        assert_allclose(fit.coef, expected.params, rtol=1e-6)
        assert_allclose(fit.se, expected.bse, rtol=1e-5)
        assert_allclose([fit.loglik, fit.deviance], [expected.llf, expected.deviance])
        assert fit.classes is None


@pytest.mark.parametrize(
    ("right", "options"),
    [
        ("x + z", {"exposure": "years"}),
        ("x + z", {"offset": np.log(YEARS)}),
        ("x + z + offset(log(years))", {}),
        ("x + z + offset(log(years) / 2)", {"exposure": YEARS**0.25, "offset": np.log(YEARS) / 4}),
    ],
)
def test_offsets_add_up_however_they_are_given(right, options):
    model = sm.GLM(DATA["count"], sm.add_constant(X), sm.families.Poisson(), exposure=YEARS)
    expected = model.fit()

    fit = fitted("poisson", right, **options)

    assert_allclose(fit.coef, expected.params, rtol=1e-6)
    assert fit.null_deviance == pytest.approx(expected.null_deviance)


def test_a_row_of_weight_zero_may_have_no_exposure():
    data = {"claims": [3, 0, 5], "years": [1, 0, 3]}

    fit = rp.glm("claims ~ 1", data, family="poisson", exposure="years", weights=[1, 0, 1])

    assert (fit.nobs, fit.coef["Intercept"]) == (2, pytest.approx(np.log(2)))


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("name", ["gaussian", "binomial", "multinomial", "poisson"])
def test_l2_is_scikit_learns_penalty(name, intercept, standardize):
    y, exact = DATA[FAMILIES[name][0]], {"solver": "newton-cholesky", "tol": 1e-12}
    peer = {
        "gaussian": Ridge(alpha=5),
        "poisson": PoissonRegressor(alpha=5 / YEARS.sum(), **exact),
    }.get(name, LogisticRegression(alpha=5, **exact))
    centre = np.average(X, 0, YEARS) * intercept
    scale = np.sqrt(np.average((X - centre) ** 2, 0, YEARS)) if standardize else 1
    peer.set_params(fit_intercept=intercept).fit(X / scale, y, sample_weight=YEARS)

    fit = rp.glm(
        X, y, family=name, l2=5, weights=YEARS, intercept=intercept, standardize=standardize
    )

    slopes = peer.coef_[1:] - peer.coef_[0] if name == "multinomial" else peer.coef_.ravel()
    assert_allclose(fit.coef.iloc[-2:], (slopes / scale).T, rtol=1e-5)
    assert fit.cov is None


@pytest.mark.parametrize("name", ["binomial", "gamma", "multinomial", "negative_binomial"])
def test_the_start_does_not_change_the_answer(name):
    fit = fitted(name)

    for start in (fit.coef, fit.coef.to_numpy() + 3, {"x": -4}):
        assert_same_figures(fitted(name, start=start), fit, rtol=1e-4)
    with pytest.raises(ValueError, match="shape of coef"):
        fitted(name, start=[1, 2])
