"""What a summary says."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from samples import DATA, FAMILIES, fitted

import raphson as rp


def test_a_linear_summary_has_statsmodels_figures():
    expected = smf.ols("size ~ x + g", DATA).fit()
    text = fitted("gaussian").summary()

    row = next(line.split()[1:] for line in text.splitlines() if line.startswith("x "))
    wanted = [expected.params["x"], expected.bse["x"], *expected.conf_int().loc["x"]]
    assert [float(cell) for cell in row[:2] + row[4:]] == pytest.approx(wanted, rel=1e-3)
    assert f"R-squared {expected.rsquared:.4f}, adjusted {expected.rsquared_adj:.4f}" in text
    assert f"F {expected.fvalue:#.4g} on 3 and 76 df; p-value {expected.f_pvalue:.4f}" in text


@pytest.mark.parametrize("l2", [0, 1])
@pytest.mark.parametrize("name", FAMILIES)
def test_every_family_has_a_tidy_summary(name, l2):
    text = fitted(name, l2=l2).summary()

    assert "nan" not in text
    assert max(map(len, text.splitlines())) <= 88
    assert ("p-value" in text, "l2 = 1" in text) == (not l2, bool(l2))
    assert (" df" in text) == (not l2)


def test_huge_and_tiny_numbers_keep_their_digits():
    y = 2e-15 * DATA["x"] * 1e15 + 3 * DATA["z"] + 1e-7 * DATA["years"]

    text = rp.glm(np.c_[DATA["x"] * 1e15, DATA["z"] * 1e-15], y).summary()

    assert "2.000e-15" in text
    assert "3.000e+15" in text


def test_names_cannot_inject_markup_or_steer_a_terminal():
    data = {"<b>": [1, 2, 4, 3, 7], "g": ["<a>", "<script>\x1b", "<a>", "<script>\x1b", "<a>"]}

    summary = rp.glm("`<b>` ~ g", data).summary()

    assert "&lt;script&gt;" in summary._repr_html_()
    assert not any(tag in summary._repr_html_() for tag in ("<script", "<b>"))
    assert "\x1b" not in summary
