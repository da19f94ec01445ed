"""The examples run and print the worked values."""

import re
import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
import reference
import statsmodels.api as sm
import statsmodels.formula.api as smf

import raphson as rp

ROOT = Path(__file__).parents[1]
PRINTS = {
    "fixed_point": ["2.121827", "L = 0.8478; x = -0.3678794412", "linear, ratio 0.6817"],
    "square_root": ["1.414213562373095", "order 2, constant 0.353"],
    "multinomial_counts": ["0.3571", "0.06403", "0.04908", "0.01770", "0.06664"],
    "information": ["62.5000", "0.2500", "0.0625", "p = 0.6667", "at least 0.0900"],
}


@pytest.fixture(autouse=True)
def _no_windows():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture
def example(capsys, monkeypatch, tmp_path):
    """Run an example as a program, and return what it printed and the names that it made."""

    def run(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        names = runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
        return capsys.readouterr().out, names

    return run


def answers(case):
    return next(c["expected"] for c in reference.CASES if c["id"] == case)


def last_row(printed, label):
    """The numbers on the last line that starts with a label."""
    line = [line for line in printed.splitlines() if line.startswith(f"{label} ")][-1]
    return [float(cell.lstrip("<")) for cell in line.removeprefix(label).split()]


def test_every_example_has_a_test():
    studies = ("prostate", "heart_disease", "polynomial", "insurance", "spam_filter", "separation")
    tested = {*PRINTS, *studies}
    assert {path.stem for path in (ROOT / "examples").glob("*.py")} == tested


@pytest.mark.parametrize("name", PRINTS)
def test_example(name, example):
    printed, _ = example(name)
    assert [text for text in PRINTS[name] if text not in printed] == []


def test_prostate_prints_the_fit_the_selections_and_the_lasso_of_r(example):
    printed, names = example("prostate", reference.data_file("prostate.csv"))
    r = answers("prostate_esl_3_2")
    lasso = next(fit["coef"] for fit in r["penalized"] if (fit["l1"], fit["l2"]) == (0.2, 0))
    best = min(r["best_subset"], key=lambda subset: subset["bic"])

    for term, coef, shrunk in zip(r["terms"], r["coef"], lasso, strict=True):
        row = last_row(printed, term)
        assert (row[0], row[-2]) == pytest.approx((coef, shrunk), abs=6e-5)
    assert f"AIC {r['aic']:.2f}" in printed
    assert list(names["fits"]["backward AIC"].terms[1:]) == r["step"][0]["selected"]
    assert list(names["fits"]["best BIC"].terms[1:]) == best["selected"]


def test_heart_disease_prints_both_tables_of_r_and_draws_its_picture(example):
    printed, _ = example("heart_disease", reference.data_file("saheart.csv"))
    full, chosen = printed.split("Logistic regression")[1:]

    for shown, r in ((full, answers("saheart_esl_4_2")), (chosen, answers("saheart_esl_4_3"))):
        for term, coef, se in zip(r["terms"], r["coef"], r["se"], strict=True):
            assert last_row(shown, term)[:2] == pytest.approx([coef, se], rel=6e-4)
        assert f"AIC {r['aic']:.2f}" in shown
    dropped = [f"- {term}" for term in re.findall(r"drop +(\w+)", printed)]
    assert dropped == answers("saheart_esl_4_2")["step"][0]["moves"]
    assert plt.imread("heart_disease.png").std() > 0


def test_polynomial_finds_the_cubic_that_numpy_fits(example):
    printed, names = example("polynomial")
    cubic = np.polynomial.polynomial.polyfit(names["x"], names["data"]["y"], 3)

    assert "BIC chooses degree 3." in printed
    assert [value for value in cubic if f"{value:.4f}" not in printed] == []


def test_insurance_prints_the_rates_of_statsmodels_and_covers_the_truth(example):
    printed, names = example("insurance")
    policies, formula = names["policies"], "claims ~ area + decades + bonus"
    peer = smf.glm(formula, policies, family=sm.families.Poisson(), exposure=policies.years).fit()

    for term, coef in peer.params.items():
        ratio, lower, upper, truth = last_row(printed, term)
        assert ratio == pytest.approx(np.exp(coef), abs=6e-5)
        assert lower < truth < upper


def test_the_spam_filter_learns_from_any_file_of_labelled_lines(example, tmp_path):
    lines = [f'spam\t"Win {n} free prizes\nham\tsee you at {n}, "ok"?\n' for n in range(20)]
    (tmp_path / "few.tsv").write_text("".join(lines))
    printed, _ = example("spam_filter", "few.tsv")

    assert "Right on 10 of 10 held-out messages, out of 40 in all" in printed
    assert list(rp.load("spam.json").predict({"text": ["free prizes!"]})) == ["spam"]


def test_the_spam_filter_reads_every_sms_and_is_right_on_98_in_100(example):
    printed, names = example("spam_filter", reference.data_file("sms_spam.tsv"))

    assert "4,181 observations" in printed
    assert "of 1,393 held-out messages, out of 5,574 in all" in printed
    assert names["right"] >= 0.98 * 1393


def test_the_readmes_picture_shows_the_levels_in_which_nobody_chose_dole(example):
    with pytest.warns(rp.SeparationWarning):
        _, names = example("separation")
    votes = names["democrats"].groupby("ideology")["vote"].nunique()
    plain, firth = names["fits"].values()

    assert plain.diverging == [f"C(ideology, ref=4)[T.{k}]" for k in votes.index[votes == 1]]
    assert np.isfinite(firth.coef).all()
    assert plt.imread("separation.png").shape == plt.imread(ROOT / "docs/separation.png").shape
