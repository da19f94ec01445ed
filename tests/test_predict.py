"""Predictions keep their rows, and say when they have no answer."""

import warnings
from datetime import date

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import DATA, FAMILIES, fitted

import raphson as rp
from raphson.tables import open_table

MEANS = DATA.groupby("g")["size"].mean()


def warned(message, fit, *arguments, **options):
    with pytest.warns(rp.PredictionWarning, match=message) as caught:
        predictions = fit.predict(*arguments, **options)
    assert len(caught) == 1
    return predictions


@pytest.mark.parametrize("name", FAMILIES)
def test_a_row_scores_the_same_alone_and_no_rows_give_nothing(name):
    fit = fitted(name, "scale(x) + poly(z, 2) + g")
    whole = fit.predict(DATA)

    for row in (DATA[7:8], DATA.iloc[7], DATA.iloc[7].to_dict()):
        assert_allclose(fit.predict(row), whole[7:8])
    assert fit.predict(DATA[:0]).shape == whole[:0].shape


def test_levels_match_by_value_whatever_their_order_or_type():
    new = {"g": pd.Categorical(["c", "a"], categories=["c", "unused", "a"])}
    assert_allclose(fitted("gaussian", "g").predict(new), MEANS[["c", "a"]])

    fit, mean = fitted("gaussian", "C(times)"), DATA["size"][DATA["times"] == 2].mean()
    for two in (2, 2.0, "2"):
        assert_allclose(fit.predict({"times": [two]}), [mean])


def test_unseen_and_missing_levels_are_nan_unless_chosen_otherwise():
    fit, new = fitted("gaussian", "g"), {"g": ["b", "q", None]}

    assert_allclose(warned('2 of 3.*"q"', fit, new), [MEANS["b"], np.nan, np.nan])
    assert_allclose(
        warned("as the reference", fit, new, unseen="reference"), [*MEANS[["b", "a"]], np.nan]
    )
    with pytest.raises(rp.DataError, match=r'"q".*row 2'):
        fit.predict(new, unseen="error")
    with pytest.raises(rp.DataError, match='missing "g"'):
        fit.predict({"g": ["b", None]}, unseen="error")


@pytest.mark.parametrize("empty", [("a", "u"), ("a", "v"), ("c", "v")])
@pytest.mark.parametrize("right", ["g * h", "g:h"])
def test_only_the_empty_cell_has_no_prediction(right, empty):
    cells = DATA.groupby(["g", "h"])["size"].mean()
    with pytest.warns(rp.RankWarning):
        fit = fitted("gaussian", right, DATA[(DATA["g"] != empty[0]) | (DATA["h"] != empty[1])])
    cells[empty] = np.nan

    assert_allclose(warned("1 in an empty cell", fit, cells.index.to_frame()), cells)
    with pytest.raises(rp.DataError, match="empty cell"):
        fit.predict(cells.index.to_frame(), unseen="error")


def test_a_named_exposure_is_remembered_and_an_array_is_asked_for():
    rate = DATA["count"].sum() / DATA["years"].sum()
    named = fitted("poisson", "1", exposure="years")
    bare = fitted("poisson", "1", exposure=DATA["years"])

    assert_allclose(named.predict({"years": [0, 2]}), [0, 2 * rate])
    assert_allclose(named.predict(DATA[:1], exposure=1), [rate])
    assert_allclose(warned("missing", named, {"years": [None, 1]}), [np.nan, rate])
    assert_allclose(bare.predict(DATA[:2], exposure=[1, 3]), [rate, 3 * rate])
    with pytest.raises(rp.DataError, match="pass exposure="):
        bare.predict(DATA)
    with pytest.raises(rp.DataError, match="-1 in row 1"):
        named.predict({"years": [-1]})


@pytest.mark.parametrize("name", ["gamma", "inverse_gaussian"])
def test_a_mean_outside_the_familys_range_is_not_given_in_silence(name):
    warned(f"1 where .* no valid {name} mean", fitted(name, "x"), {"x": [0, 1e3]})


def test_classes_are_the_likeliest_and_none_where_unknown():
    fit = rp.glm(
        "y ~ g", {"y": list("ppqrpqqrpqrr"), "g": list("aaaabbbbcccc")}, family="multinomial"
    )

    assert_array_equal(warned("1 of 3", fit, {"g": ["c", "b", None]}, "class"), ["r", "q", None])
    assert_allclose(fit.predict({"g": "a"}), [[0.5, 0.25, 0.25]], rtol=1e-6)
    assert_allclose(fit.predict({"g": "a"}, "link"), np.log([[0.5, 0.5]]), rtol=1e-6)


def test_a_matrix_with_names_matches_new_columns_by_name(tmp_path):
    fit = rp.glm(DATA[["x", "z"]], 1 + 2 * DATA["x"] - DATA["z"])
    (tmp_path / "new.csv").write_text("z,id,x\n1,first,3\n")

    for new in ([3, 1], [{"z": 1, "x": 3}], pd.Series({"z": 1, "x": 3}), tmp_path / "new.csv"):
        assert_allclose(fit.predict(new), [6])
    assert fit.predict([]).shape == (0,)
    assert_allclose(warned("missing", fit, [[np.nan, 1], [3, 1]]), [np.nan, 6])
    with pytest.raises(rp.DataError, match="2 columns"):
        fit.predict(np.ones((4, 3)))


def outcome(call, new, options):
    """The answer or the error, and the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            answer = np.asarray(call(new, **options))
        except ValueError as error:
            answer = f"{type(error).__name__}: {error}"
    return answer, [(warning.category, str(warning.message)) for warning in caught]


def assert_same_outcome(call, new, other, **options):
    (answer, said), (expected, also_said) = (outcome(call, x, options) for x in (new, other))
    assert said == also_said
    if isinstance(expected, str) or expected.dtype.kind != "f":
        assert_array_equal(answer, expected, strict=True)
    else:
        assert_allclose(answer, expected, rtol=1e-10, atol=1e-13, strict=True)


RICH = "x * C(g, ref='b') + h:z + np.log(years) + poly(z, 2):I(h == 'v') + offset(x / 9)"
ODD_CELLS = [
    *(2, 2.0, True, np.float32(0.1), np.int64(1), np.int8(1), 0, -1.5, 1e3, 1e200, 2**60, 10**400),
    *(np.nan, np.inf, None, "2", "b", " b ", "v", "NA", "", "yes", "new", date(2020, 1, 2), [1, 2]),
]


@pytest.mark.parametrize(
    "model",
    [
        lambda: fitted("gaussian", "1"),
        lambda: fitted("gaussian", "0 + x + z + x:z:years"),
        lambda: fitted("binomial", "g * h + bs(x, df=4) + C(z > 0)"),
        lambda: fitted("gaussian", "C(times):scale(x) + where(x > 9, g == 'a', 1 + z)"),
        lambda: fitted("gaussian", RICH.replace("h:z + ", "")),
        lambda: fitted("gaussian", RICH),  # with an aliased column
        lambda: fitted("gamma", "x + g"),
        lambda: fitted("poisson", "x + g", exposure="years", offset="z"),
        lambda: rp.glm("g ~ x * h", DATA, family="multinomial"),
        lambda: rp.glm("I(g == 'a') ~ g + x", DATA, family="binomial"),  # separated
        lambda: rp.mlp("size ~ x + g * h", DATA, hidden=(3,), seed=0),
    ],
)
def test_a_dict_of_one_row_fares_just_as_a_table_of_it_does(model):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        fit = model()
    rows = DATA[["x", "z", "years", "times", "g", "h"]][:12].to_dict("records")
    for row in rows:
        assert_same_outcome(fit.predict, row, open_table(row))
        for options in {"kind": "link"}, {"kind": "class"}, {"unseen": "?"}, {"offset": 1.0}:
            assert_same_outcome(fit.predict, row, open_table(row), **options)
        if isinstance(fit, rp.Fit):
            assert_same_outcome(fit.predict_interval, row, open_table(row))
    for name in rows[0]:
        lacking = {key: cell for key, cell in rows[0].items() if key != name}
        changed = [{**lacking, name: cell} for cell in ODD_CELLS]
        for row in lacking, {**lacking, name.upper(): rows[0][name]}, *changed:
            assert_same_outcome(fit.predict, row, open_table(row))
    for unseen in "error", "reference":
        row = {**rows[0], "g": "new"}
        assert_same_outcome(fit.predict, row, open_table(row), unseen=unseen)


@pytest.mark.parametrize("family", ["gaussian", "gamma", "multinomial"])
@pytest.mark.parametrize("intercept", [True, False])
def test_an_array_fares_just_as_its_lists_do(family, intercept):
    X, y = (
        DATA[["years", "times"]].to_numpy(float),
        DATA["g" if family == "multinomial" else "size"],
    )
    fit = rp.glm(X, y, family=family, intercept=intercept)

    odd = [np.array([[1, 2], [cell, 1]]) for cell in (np.nan, np.inf, -1e3, 1e200)]
    for new in X, X[0], X[:1], X[:, 0], X[:, :1], X[None], X[0, 0, ...], *odd:
        assert_same_outcome(fit.predict, new, new.tolist())
