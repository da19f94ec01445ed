"""Agreement with R 4.2.2, to 1e-5 relative at the defaults."""

import numpy as np
import pandas as pd
import pytest
import reference
from reference import agree, cases

import raphson as rp

FIGURES = (
    "loglik",
    "deviance",
    "null_deviance",
    "aic",
    "bic",
    "dispersion",
    "df_resid",
    "nobs",
    "rank",
    "theta",
    "se_theta",
    "penalized_loglik",
)


def check(case):
    fit, want = reference.fit(case), case["expected"]
    assert fit.status == "converged"
    assert list(fit.coef.index) == want["terms"]
    agree(fit.coef.T, want["coef"], want["se"])
    agree(fit.se.T, want["se"])
    for name in FIGURES:
        if want.get(name) is not None:
            agree(getattr(fit, name), want[name])
    if want.get("p_value") is not None:
        agree(np.log(fit.p_value + 1e-300), np.log(np.array(want["p_value"], float) + 1e-300), 1)
    if "classes" in want:
        assert list(fit.classes) == want["classes"]


@cases()
def test_estimates_and_likelihood_figures(case):
    check(case)


@cases()
def test_the_same_with_factors_kept_as_codes(case, large_paths):
    check(case)


@cases("se_observed")
def test_observed_information(case):
    agree(reference.fit(case, covariance="observed").se, case["expected"]["se_observed"])


@cases("predict")
def test_predictions_before_and_after_saving(case, tmp_path):
    fit, want = reference.fit(case), case["expected"]["predict"]
    fit.save(tmp_path / "model.json")
    for model in (fit, rp.load(tmp_path / "model.json")):
        agree(model.predict(case["newdata"]), want.get("mean", want.get("prob")))
        if "eta" in want:
            agree(model.predict(case["newdata"], kind="link"), want["eta"])


@cases("ci_profile")
def test_profile_intervals(case):
    want = case["expected"]
    limits = reference.fit(case).conf_int(method="profile")
    agree(limits, want["ci_profile"], np.array(want["se"])[:, None])


@cases("drop1")
def test_dropping_each_term(case):
    got, want = reference.fit(case).drop1(), pd.DataFrame(case["expected"]["drop1"])
    assert list(got.index) == list(want["term"])
    for column in ("df", "deviance", "statistic", "p_value"):
        agree(got[column], want[column])


@cases("penalized")
def test_ridge(case):
    ridges = [fit for fit in case["expected"]["penalized"] if fit["l1"] == 0]
    if not ridges:
        pytest.skip("no ridge answer")
    for want in ridges:
        fit = reference.fit(case, l2=want["l2"] * case["expected"]["nobs"])
        agree(fit.coef, want["coef"], 1e-3)
