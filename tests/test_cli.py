"""The command line: what it prints, what it writes and how it exits."""

import csv
import io
import json
import math
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from sklearn.linear_model import ElasticNet
from typer.testing import CliRunner

import raphson as rp
from raphson.cli.commands import DEMO_FORMULA, app
from raphson.datasets import anes96

# A two-by-two table, whose logistic fit is known in closed form.
TRIAL = "ill,arm\n" + "no,a\n" * 12 + "yes,a\n" * 8 + "no,b\n" * 5 + "yes,b\n" * 15
FIT = ("fit", "trial.csv", "ill ~ arm", "--family", "binomial")
SVM = (*FIT[:3], "--model", "svm")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("trial.csv").write_text(TRIAL)


def run(*arguments, code=0, stdin=None):
    result = CliRunner().invoke(app, arguments, input=stdin, catch_exceptions=False)
    assert result.exit_code == code, result.stderr
    return result


def report(result):
    return json.loads(result.stdout, parse_constant=pytest.fail)


def rows(result):
    return list(csv.reader(io.StringIO(result.stdout)))


def test_json_holds_the_log_odds_ratio_and_its_error():
    result = run(*FIT, "--json")
    fit = report(result)

    assert (fit["status"], fit["nobs"], fit["diverging"], result.stderr) == (
        "converged",
        40,
        [],
        "",
    )
    assert fit["coef"]["arm[T.b]"] == pytest.approx(math.log(12 * 15 / (8 * 5)))
    assert fit["se"]["arm[T.b]"] == pytest.approx(math.sqrt(1 / 12 + 1 / 8 + 1 / 5 + 1 / 15))


def test_the_demo_shows_the_fit_that_statsmodels_finds():
    survey = pd.read_csv(anes96()).assign(vote=lambda frame: (frame.vote == "Dole") * 1)
    expected = smf.logit(DEMO_FORMULA, survey).fit(disp=False).params

    fit = report(run("fit", str(anes96()), DEMO_FORMULA, "--family", "binomial", "--json"))
    shown = run("demo").stdout

    assert fit["coef"] == pytest.approx(expected.to_dict(), rel=1e-6)
    assert "party[T.Republican]" in shown
    assert "raphson fit your.csv" in shown


def test_reading_flags_and_columns_with_a_role_reach_the_fit():
    data = '3\t1,500\t"été\n5\t2,500\t\n?\t1\t\n'.encode("cp1252")
    flags = ["--encoding", "cp1252", "--separator", "tab", "--decimal", ",", "--exposure", "years"]
    flags += ["--names", "décès,years,note", "--no-quotes", "--missing", "?"]

    fit = report(run("fit", "-", "décès ~ 1", "--family", "poisson", "--json", *flags, stdin=data))

    assert fit["coef"]["Intercept"] == pytest.approx(math.log(8 / 4))


def test_a_separated_fit_warns_and_succeeds():
    result = run("fit", "-", *FIT[2:], "--json", stdin=TRIAL + "yes,c\n" * 4)
    fit = report(result)

    assert result.stderr.startswith("SeparationWarning: ")
    assert (fit["status"], fit["diverging"]) == ("separated", ["arm[T.c]"])
    assert fit["coef"]["arm[T.c]"] is None


def test_a_fit_that_does_not_converge_exits_1_and_is_not_saved():
    result = run(*FIT, "--solver", "lbfgs", "--max-iter", "1", "--json", "--save", "m.json", code=1)

    assert report(result)["status"] == "not_converged"
    assert not Path("m.json").exists()


def test_predictions_are_the_observed_rates_and_stay_aligned():
    run(*FIT, "--save", "m.json")
    new = "id,arm\n1,b\n2,\n3,c\n4,a\n"

    result = run("predict", "m.json", "-", stdin=new)
    run("predict", "m.json", "-", "-o", "out.csv", stdin=new)

    assert "PredictionWarning: " in result.stderr
    assert Path("out.csv").read_text() == result.stdout
    expected = [0.75, math.nan, math.nan, 0.4]
    assert pd.read_csv("out.csv").prediction.tolist() == pytest.approx(expected, nan_ok=True)
    classes = rows(run("predict", "m.json", "-", "--kind", "class", stdin=new))
    assert classes == [["prediction"], ["yes"], [""], [""], ["no"]]


def test_classes_get_a_column_each_and_stay_text_in_a_spreadsheet():
    Path("k.csv").write_text("y,x\n" + "=1+1,0\n" * 5 + "@b,0\n" * 3 + "c,0\n" * 2)
    command = ("fit", "k.csv", "y ~ 1", "--family", "multinomial", "--json", "--save", "m.json")
    fit = report(run(*command))

    header, first, *_ = rows(run("predict", "m.json", "k.csv"))

    assert fit["coef"]["Intercept"] == pytest.approx({"@b": math.log(0.6), "c": math.log(0.4)})
    assert header == ["'=1+1", "'@b", "c"]
    assert list(map(float, first)) == pytest.approx([0.5, 0.3, 0.2])
    assert rows(run("predict", "m.json", "k.csv", "--kind", "class"))[1] == ["'=1+1"]


def test_control_characters_are_shown_as_escapes():
    shown = run("fit", "-", *FIT[2:], stdin=TRIAL.replace(",b", ",b\x1b[31m")).stdout

    assert "\x1b" not in shown
    assert r"b\x1b[31m" in shown


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("fit", "absent.csv", "y ~ x"), "no file 'absent.csv'"),
        (("fit", ".", "y ~ x"), "cannot be read"),
        (("fit", "trial.csv", "ill ~ arms", "--family", "binomial"), "Did you mean 'arm'"),
        (("fit", "trial.csv", "ill ~ arm", "--family", "binomal"), "binomal"),
        (("fit", "trial.csv", "ill ~ arm", "--family", "tweedie"), "--power"),
        ((*FIT, "--theta", "2"), "negative_binomial"),
        ((*FIT, "--encoding", "morse"), "morse"),
        ((*FIT, "--save", "absent/m.json"), "no folder"),
        ((*FIT, "--save", "./trial.csv"), "Will not overwrite"),
        ((*FIT, "--report", "trial.csv"), "Will not overwrite"),
        ((*FIT, "--report", "a", "--save", "./a"), "the same file"),
        ((*FIT, "--criterion", "bic"), "--criterion needs --select"),
        ((*FIT, "--seed", "0"), "--seed needs --cv"),
        ((*FIT, "--cv", "5", "--seed", "-1"), "--seed must be"),
        ((*FIT, "--cv", "0"), "folds"),
        ((*FIT, "--cv", "5", "--l1", "1"), "--cv cannot go with --l1"),
        ((*FIT, "--cv", "5", "--covariance", "hc1"), "--cv cannot go with --covariance"),
        ((*FIT, "--select", "best", "--l2", "1"), "--select cannot go with --l2"),
        ((*FIT, "--profile", "--l1", "1"), "--profile cannot go with --l1"),
        ((*FIT, "--table", "csv", "--json"), "--table cannot go with --json"),
        ((*FIT, "--level", "95"), "such as 0.95"),
        ((*FIT, "--covariance", "hc9"), "hc9"),
        ((*SVM, "--family", "gaussian"), "--family is for --model glm or mlp, not svm"),
        ((*SVM, "--level", "0.95"), "--level is for --model glm, not svm"),
        ((*SVM, "--l2", "0"), "l2 must be a positive"),
        ((*SVM, "--class-weight", "2"), "such as spam=5"),
        ((*SVM, "--class-weight", "maybe=2"), "the classes are 'no', 'yes'"),
        ((*FIT, "--loss", "hinge"), "--loss is for --model svm, not glm"),
        ((*FIT, "--early-stopping"), "--early-stopping is for --model mlp"),
        ((*FIT, "--model", "mlp", "--cv", "3"), "--cv is for --model glm"),
        ((*FIT, "--model", "mlp", "--hidden", "6.5"), "such as 64,32"),
        ((*FIT, "--epochs", "3"), "--epochs needs --solver"),
        ((*FIT, "--solver", "sgd", "--batch", "some"), "batch must be"),
        (("learn", "trial.csv"), "needs a FORMULA"),
        (("learn", *FIT[1:], "--save", "trial.csv"), "Will not overwrite"),
        (("predict", "trial.csv", "trial.csv"), "trial.csv"),
    ],
)
def test_bad_input_exits_2_with_a_message(arguments, message):
    result = run(*arguments, code=2)

    assert message in result.stderr
    assert result.stdout == ""
    assert Path("trial.csv").read_text() == TRIAL


def test_an_output_file_survives_a_failure_and_is_never_an_input():
    run(*FIT, "--save", "m.json")
    Path("out.csv").write_text("earlier")

    run("predict", "m.json", "-", "-o", "out.csv", "--unseen", "error", stdin="arm\nc\n", code=2)
    run("predict", "m.json", "trial.csv", "-o", "m.json", code=2)
    run("predict", "m.json", "t*.csv", "-o", "trial.csv", code=2)

    assert Path("out.csv").read_text() == "earlier"
    assert sorted(os.listdir()) == ["m.json", "out.csv", "trial.csv"]


def test_a_closed_pipe_is_not_an_error():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "raphson", *FIT]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)

    assert (result.returncode, result.stderr) == (0, b"")


def imported(*arguments):
    command = [sys.executable, "-X", "importtime", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    return {line.split("|")[-1].strip() for line in result.stderr.splitlines()}


@pytest.mark.parametrize("arguments", [("-c", "import raphson"), ("-m", "raphson", "--help")])
def test_the_package_and_its_help_import_no_numerical_library(arguments):
    loaded = imported(*arguments)

    assert "raphson.errors" in loaded
    assert not loaded & {"matplotlib", "numba", "numpy", "pandas", "pyarrow", "scipy"}


def test_a_small_fit_and_its_predictions_load_only_what_they_need():
    heavy = {"autograd", "formulaic", "matplotlib", "narwhals", "numba", "polars", "rich"}
    heavy |= {"pyarrow.dataset", "pyarrow.parquet", "scipy.optimize", "scipy.stats"}
    gappy = (f"{i % 3},{'NA' if i == 5 else i / 7},{'ab'[i % 2]},{i % 5}\n" for i in range(99))
    Path("gappy.csv").write_text("y,x,g,k\n" + "".join(gappy))

    fitting = imported("-m", "raphson", "fit", "gappy.csv", "y ~ x + g + C(k)", "--save", "m.json")
    predicting = imported("-m", "raphson", "predict", "m.json", "gappy.csv")

    assert "pyarrow.csv" in fitting & predicting
    assert not (fitting | predicting) & {*heavy, "pandas"}


def test_start_progress_and_cluster_flags():
    result = run(*FIT, "--json", "--start", "50,0", "--progress", "--cluster", "ill")
    assert report(result)["coef"]["arm[T.b]"] == pytest.approx(math.log(12 * 15 / (8 * 5)))
    assert "newton iteration" in result.stderr
    assert "--start takes numbers" in run(*FIT, "--start", "a", code=2).stderr


@pytest.fixture
def study():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(60, 3)), columns=list("abc"))
    frame["y"] = 2 * frame.a - frame.c + random.normal(size=60)
    frame["site"] = np.arange(60) // 6
    frame.to_csv("study.csv", index=False)
    return frame


STUDY = ("fit", "study.csv", "y ~ a + b + c")


@pytest.mark.parametrize("how", ["backward", "forward", "both", "best"])
def test_selection_drops_the_noise_even_from_a_pipe(study, how):
    flags = ("--select", how, "--criterion", "bic", "--covariance", "hc3", "--json")
    expected = smf.ols("y ~ a + c", study).fit(cov_type="HC3")

    fit = report(run("fit", "-", STUDY[2], *flags, stdin=study.to_csv(index=False)))

    assert fit["coef"] == pytest.approx(expected.params.to_dict())
    assert fit["se"] == pytest.approx(expected.bse.to_dict())
    selection = fit["selection"]
    assert (selection["selected"], selection["dropped"]) == (["a", "c"], ["b"])
    if how != "best":
        assert selection["moves"][-1]["criterion"] == pytest.approx(expected.bic + math.log(60))


def test_the_elastic_net_is_that_of_scikit_learn(study):
    peer = ElasticNet(alpha=0.5, l1_ratio=0.6, tol=1e-12).fit(study[list("abc")], study.y)

    fit = report(run(*STUDY, "--l1", "18", "--l2", "12", "--json"))

    assert list(fit["coef"].values()) == pytest.approx([peer.intercept_, *peer.coef_])


def test_cross_validation_takes_its_flags_and_reports_its_choice(study):
    flags = ("--cv", "3", "--l1-ratio", "0.5", "--cv-rule", "1se", "--cv-groups", "site")
    options = {"folds": 3, "l1_ratio": 0.5, "rule": "1se", "groups": "site", "seed": 7}
    expected = rp.cv(STUDY[2], study, **options)

    fit = report(run("fit", "study.csv", "y ~ .", *flags, "--seed", "7", "--json"))

    assert [row["loss"] for row in fit["cv"]["path"]] == pytest.approx(list(expected.table.loss))
    assert fit["l1"] == fit["cv"]["chosen"] == fit["cv"]["one_se"] > fit["cv"]["best"]
    assert fit["l2"] == pytest.approx(fit["l1"])
    assert "site" not in fit["coef"]


def test_exponentiated_profile_limits_are_where_the_likelihood_falls():
    command = ("fit", "-", "ill ~ 1", *FIT[3:], "--exponentiate", "--profile", "--level", "0.9")

    fit = report(run(*command, "--json", stdin=TRIAL))
    header, row = rows(run(*command, "--table", "csv", stdin=TRIAL))
    odds = {key: value["Intercept"] for key, value in fit["exponentiated"].items()}
    loglik = {key: stats.binom.logpmf(23, 40, x / (1 + x)) for key, x in odds.items()}

    assert odds["coef"] == pytest.approx(23 / 17) == math.exp(fit["coef"]["Intercept"])
    for end in ("lower", "upper"):
        assert 2 * (loglik["coef"] - loglik[end]) == pytest.approx(stats.chi2.ppf(0.9, 1))
        assert float(row[header.index(end)]) == odds[end]
        assert f"{odds[end]:.4g}" in run(*command, stdin=TRIAL).stdout


def test_names_stay_text_in_every_table_and_in_the_terminal():
    data = TRIAL.replace("arm", "=A1|[red]_\x1b").replace("yes", "@yes")
    command = ("fit", "-", "ill ~ .", "--family", "multinomial")

    def shown(*flags):
        return run(*command, *flags, stdin=data).stdout

    table = list(csv.reader(io.StringIO(shown("--table", "csv"))))
    assert [row[:2] for row in table[1:]] == [
        ["no", "Intercept"],
        ["no", r"'=A1|[red]_\x1b[T.b]"],
    ]
    assert r"A1\|\[red\]\_" in shown("--table", "markdown")
    assert r"A1\textbar{}{[}red{]}\_" in shown("--table", "latex")
    assert shown("--select", "forward", "--profile").count(r"=A1|[red]_\x1b") >= 3


def test_a_report_is_made_from_a_pipe_and_each_warning_is_given_once():
    flags = ("--select", "backward", "--report", "page.html")

    result = run("fit", "-", *FIT[2:], *flags, stdin=TRIAL + "yes,c\n" * 4 + "no,\n")

    assert [line.split(":")[0] for line in result.stderr.splitlines()] == [
        "MissingDataWarning",
        "SeparationWarning",
    ]
    assert "<h1>Separated" in Path("page.html").read_text("utf-8")
    assert "<h2>Effects" in Path("page.html").read_text("utf-8")


def test_a_missing_matplotlib_is_reported_before_the_file_is_read(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)

    result = run("fit", "absent.csv", "y ~ x", "--report", "page.html", code=2)

    assert "--report needs matplotlib" in result.stderr


def test_an_svm_is_saved_and_predicts_classes_by_default():
    fit = report(run(*SVM, "--json", "--save", "m.json"))

    # The margin runs from one arm to the other, and 13 rows are 2 short of it.
    assert fit["coef"] == pytest.approx({"Intercept": -1, "arm[T.b]": 2}, abs=2e-3)
    assert (fit["objective"], fit["l2"]) == (pytest.approx(28, rel=1e-4), 1)
    assert fit["se"] == {"Intercept": None, "arm[T.b]": None}
    assert rows(run("predict", "m.json", "-", stdin="arm\nb\na\n"))[1:] == [["yes"], ["no"]]
    assert "no probabilities" in run("predict", "m.json", "trial.csv", "--kind=mean", code=2).stderr
    assert "support vectors" in run(*SVM).stdout
    assert rows(run(*SVM, "--table", "csv"))[0] == ["term", "coef"]


def test_an_svms_loss_and_class_weights_reach_the_fit():
    flags = "--loss", "squared-hinge", "--class-weight", "yes=3", "--l2", "1e-9", "--json"
    fit = report(run(*SVM, *flags))

    # Each arm's decision value is then its weighted mean of -1 and +1.
    assert fit["coef"]["Intercept"] == pytest.approx((24 - 12) / (24 + 12))


def test_an_svm_of_three_classes_has_a_decision_value_for_each():
    Path("three.csv").write_text("y,x,z\n" + "a,5,0\nb,0,5\nc,-5,-5\n" * 2)
    fit = report(run("fit", "three.csv", "y ~ .", "--model", "svm", "--json", "--save", "m.json"))
    header, *values = rows(run("predict", "m.json", "three.csv", "--kind", "link"))

    assert header == list(fit["coef"]["x"]) == ["a", "b", "c"]
    assert list(np.array(values, float).argmax(axis=1)) == [0, 1, 2] * 2


def test_stochastic_flags_make_one_textbook_step():
    flags = "--solver", "sgd", "--step", "0.5", "--batch", "all", "--epochs", "1", "--seed", "3"
    fit = report(run(*SVM, *flags, "--json", code=1))

    # From zero every row is inside the margin, so the step is half the mean of y x.
    assert fit["coef"] == pytest.approx({"Intercept": 6 / 80, "arm[T.b]": 10 / 80})
    assert fit["status"] == "not_converged"


def test_a_seed_fixes_a_stochastic_glm():
    fits = [report(run(*FIT, "--solver", "adam", "--seed", n, "--json"))["coef"] for n in "112"]

    assert fits[0] == fits[1] != fits[2]
    assert fits[0]["arm[T.b]"] == pytest.approx(math.log(4.5), abs=0.2)


def test_a_network_learns_exclusive_or_and_predicts_probabilities():
    Path("xor.csv").write_text("y,a,b\n" + "0,0,0\n1,0,1\n1,1,0\n0,1,1\n" * 25)
    flags = "--model mlp --family binomial --hidden 8,4 --activation tanh --seed 1 --save m.json"
    fit = report(run("fit", "xor.csv", "y ~ a + b", *flags.split(), "--json"))
    risks = np.array(rows(run("predict", "m.json", "xor.csv"))[1:5], float)

    assert (fit["hidden"], fit["activation"], fit["coef"]) == ([8, 4], "tanh", {})
    assert risks.ravel() == pytest.approx([0, 1, 1, 0], abs=0.2)


def test_a_network_with_no_hidden_layer_is_the_glm():
    fit = report(run(*FIT, "--model", "mlp", "--hidden", "none", "--json"))

    assert fit["coef"]["arm[T.b]"] == pytest.approx(math.log(4.5))


def stream(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(50, 10, 3000)
    return pd.DataFrame({"y": 3 + 2 * x + rng.normal(size=3000), "x": x}).to_csv(index=False)


def test_learning_from_a_pipe_resumes_and_finds_the_line():
    run("learn", "-", "y ~ x", "--save", "m.json", stdin=stream(0))
    again = "learn", "-", "y~x", "--family", "gaussian", "--resume", "m.json", "--save", "m.json"
    shown = run(*again, stdin=stream(1)).stdout
    predicted = rows(run("predict", "m.json", "-", stdin="x\n40\n60\n"))[1:]

    assert "6,000" in shown
    assert np.array(predicted, float).ravel() == pytest.approx([83, 123], abs=0.5)


def test_a_hinge_learner_predicts_classes_by_default():
    Path("two.csv").write_text("y,x\n" + "low,1\nhigh,9\n" * 200)
    run("learn", "two.csv", "y ~ x", "--family", "hinge", "--save", "m.json")

    assert rows(run("predict", "m.json", "-", stdin="x\n0\n10\n"))[1:] == [["low"], ["high"]]


def test_a_refused_resumption_keeps_the_saved_learner():
    run("learn", "-", "y ~ x", "--save", "m.json", stdin=stream(0))
    run(*FIT, "--save", "glm.json")
    before, resume = Path("m.json").read_text(), ("learn", "-", "--save", "m.json", "--resume")

    for arguments, text, message in [
        (("m.json", "y ~ 1"), stream(1), "has the formula"),
        (("m.json", "--family", "poisson"), stream(1), "another --family"),
        (("m.json", "--weights", "x"), stream(1), "remembers its columns"),
        (("glm.json",), stream(1), "a model that learn saved"),
        (("m.json",), stream(1) + "1,many\n", "many"),
    ]:
        assert message in run(*resume, *arguments, stdin=text, code=2).stderr
    assert Path("m.json").read_text() == before
