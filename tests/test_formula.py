"""Formulas give formulaic's names and values, and repeat them on new rows."""

import json
import pickle

import formulaic
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raphson.errors import DataError
from raphson.formula import Spec, learn, mentioned
from raphson.tables import open_table

SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=80)

_rng = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "y": _rng.normal(size=60),
        "x": _rng.uniform(1, 5, size=60),
        "z": _rng.normal(size=60),
        "k": _rng.choice([4, 6, 8], size=60),
        "flag": _rng.random(60) < 0.5,
        "g": pd.Categorical(_rng.choice(list("abc"), size=60), categories=list("cab")),
        "h": pd.Categorical(_rng.choice(["no", "si"], size=60)),
    }
)


def fitted(formula, data=DATA, **options):
    return learn(formula, open_table(data), **options)


def matrix(formula, data=DATA):
    return fitted(formula, data).design.toarray()


def encoded(spec, data, **options):
    return spec.encode(open_table(data), **options)


def reloaded(spec):
    return Spec.from_json(json.loads(json.dumps(spec.to_json(), allow_nan=False)))


def assert_as_formulaic(formula):
    expected = formulaic.model_matrix(formula, DATA).rhs
    frame = fitted(formula)
    assert frame.spec.names == tuple(expected.columns)
    values = expected.to_numpy(dtype=float)
    np.testing.assert_allclose(frame.design.toarray(), values, atol=1e-10)
    again = encoded(reloaded(frame.spec), DATA.iloc[[7, 3]])
    np.testing.assert_allclose(again.design.toarray(), values[[7, 3]], atol=1e-10)


@pytest.mark.parametrize(
    "right",
    [
        "1",
        ".",
        ". - x + g:z",
        "0 + g + h",
        "g:h",
        "g:h:C(k) - 1",
        "g + g:h:C(k)",
        "-1 + x:g + h",
        "g / x",
        "(g + h) / x",
        "g * h * C(k)",
        "(x + z + g + h)**3 - x:z",
        "poly(x, 3) * g",
        "poly(x, degree=2, raw=True):poly(z, 2)",
        "bs(x) + bs(z, df=6) + bs(x, knots=[2, 3], degree=2)",
        "I(scale(x)**2) + center(np.log(x))",
        "flag + C(flag) + I(x>3) + C(z > 0)",
        'I((x > 2) & ~(z > 0) | (g == "a"))',
        "{x+1} + np.sqrt(x) + np.maximum(x, 2) + np.where(z > 0, x, -1)",
    ],
)
def test_names_and_values_are_formulaics(right):
    assert_as_formulaic(f"y ~ {right}")


_sums = st.recursive(
    st.sampled_from(["x", "z", "g", "h", "C(k)", "np.log(x)", "poly(z, 2)"]),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from("+*:/"), inner)
        | st.builds("({} + flag)**2".format, inner)
    ),
    max_leaves=6,
)


@SEEDED
@given(st.sampled_from(["", "0 + "]), _sums, st.sampled_from(["", " - g", " - x:h", " + h:g"]))
def test_random_formulas_agree_with_formulaic(start, middle, end):
    assert_as_formulaic(f"y ~ {start}{middle}{end} + scale(x)")


@SEEDED
@given(
    st.recursive(
        st.sampled_from(["x", "z", "2", "0.5"]),
        lambda inner: (
            st.builds("{} {} {}".format, inner, st.sampled_from("+-*"), inner)
            | st.builds(str.format, st.sampled_from(["-{}", "({})**2", "np.sin({})"]), inner)
        ),
        max_leaves=6,
    )
)
def test_random_arithmetic_agrees_with_formulaic_and_a_caret_is_a_power(text):
    formula = f"y ~ I(x + {text})"
    assert_as_formulaic(formula)
    np.testing.assert_array_equal(matrix(formula.replace("**", "^")), matrix(formula))


@pytest.mark.parametrize("k", [[1, 2, 2], [1.0, 2.0, 2.0], pd.Categorical([1.0, 2.0, 2.0])])
def test_whole_floats_name_their_levels_as_formulaic_does(k):
    data = {"y": [1.0, 2.0, 4.0], "k": k}
    expected = formulaic.model_matrix("C(k)", pd.DataFrame(data)).columns

    assert learn("y ~ C(k)", open_table(data)).spec.names == tuple(expected)


def test_operators_in_calls_have_rs_precedence():
    frame = fitted("y ~ 0 + I(x^2 + 1) + I(-x^2) + I(x^(1+1)) + I(x > 2 & z < 0) + I(2 < x < 3)")
    x, z = DATA.x, DATA.z
    expected = [x * x + 1, -x * x, x * x, (x > 2) & (z < 0), (x > 2) & (x < 3)]
    np.testing.assert_allclose(frame.design.toarray(), np.column_stack(expected))
    assert frame.spec.names[:3] == ("I(x ^ 2 + 1)", "I(-x ^ 2)", "I(x ^ (1 + 1))")


@pytest.mark.parametrize(
    "name", ["class", "lambda", "in", "Sepal.Width", "âge", "उम्र", "体重", "`a (kg)`", "`it's`"]
)
def test_any_name_works_alone_and_in_a_call(name):
    plain = name.strip("`")
    formula = f"y ~ {name} + log({name})"
    frame = fitted(formula, DATA.rename(columns={"x": plain}))
    assert mentioned(formula) == ("y", plain)
    assert reloaded(frame.spec).names == ("Intercept", plain, f"log({name})")
    np.testing.assert_allclose(frame.design.toarray()[:, 2], np.log(DATA.x))


def test_a_chosen_reference_level_has_no_column():
    frame = fitted('y ~ C(g, ref="a")')
    assert frame.spec.names[1:] == ("C(g, ref='a')[T.c]", "C(g, ref='a')[T.b]")
    expected = np.column_stack([DATA.g == "c", DATA.g == "b"])
    np.testing.assert_array_equal(frame.design.toarray()[:, 1:], expected)


def test_the_dot_leaves_out_columns_that_have_a_role():
    frame = fitted("log(x) ~ . - H + offset(z) + offset(2 * y)", reserved=["k"])
    assert {term: list(at) for term, at in frame.spec.terms.items()} == {"flag": [1], "g": [2, 3]}
    assert frame.spec.variables == ("flag", "g", "z", "y")
    np.testing.assert_allclose(frame.offset, DATA.z + 2 * DATA.y)
    np.testing.assert_allclose(encoded(reloaded(frame.spec), DATA).offset, DATA.z + 2 * DATA.y)
    np.testing.assert_allclose(frame.response.values, np.log(DATA.x))


def test_state_is_learnt_from_the_kept_rows_only():
    data = {
        "y": [1, np.nan, 3, 4, 5, 6, 7],
        "x": [1, 100, 2, 6, np.inf, np.nan, -50],
        "g": ["b", "a", "c", "b", "d", None, "e"],
    }
    rows = np.arange(7)
    frame = fitted(
        "y ~ center(x) + g", data, also_missing={"w": rows == 6}, absent=np.isin(rows, [4, 5])
    )
    assert frame.missing == {"y": 1, "w": 1}
    assert list(frame.kept) == [0, 2, 3]
    assert frame.factors["g"].levels == ("b", "c")
    np.testing.assert_allclose(frame.design.toarray(), [[1, -2, 0], [1, -1, 1], [1, 3, 0]])


def test_responses_that_are_factors():
    answers = fitted("y ~ 1", {"y": ["Yes", "no", "yes", "NO"]}).response
    assert [answers.levels[code] for code in answers.codes] == ["yes", "no", "yes", "no"]
    chosen = fitted("C(k, ref=6) ~ x").response
    assert chosen.levels == (6, 4, 8)
    np.testing.assert_array_equal(np.array(chosen.levels)[chosen.codes], DATA.k)
    assert fitted("I(y > 0) ~ x").response.kind == "boolean"


@pytest.mark.parametrize(
    "row",
    [
        {"k": [6], "flag": [True], "x": [2]},
        {"k": [6.0], "flag": ["true"], "x": ["2"]},
        {"k": ["6"], "flag": [1], "x": [2.0]},
        pd.DataFrame({"k": pd.Categorical([6], [9, 8, 6]), "flag": ["TRUE"], "x": [2]}),
    ],
)
def test_one_row_scores_the_same_whatever_its_types(row):
    spec = pickle.loads(pickle.dumps(fitted("y ~ C(k) + C(flag) + x + x:flag").spec))
    new = encoded(spec, row)
    assert new.invalid is None
    np.testing.assert_array_equal(new.design.toarray(), [[1, 1, 0, 1, 2, 2]])


def test_answers_match_in_any_case_but_padded_codes_do_not():
    data = {"y": [1, 2], "a": ["no", "yes"], "b": ["06", "07"]}
    new = encoded(fitted("y ~ a + C(b)", data).spec, {"a": ["YES", "No"], "b": ["07", "7"]})
    assert list(new.design.toarray()[0]) == [1, 1, 1]
    assert list(new.invalid) == [False, True]


def test_bad_new_rows_are_marked_and_counted():
    spec = fitted("y ~ g + I(log(x) > 0)").spec
    rows = {"g": ["a", "east", None, "b", "b"], "x": [2, 2, 2, -1, np.nan]}
    new = encoded(spec, rows)
    assert list(new.invalid) == [False, True, True, True, True]
    assert np.isfinite(new.design.toarray()).all()
    assert new.problems == [
        '1 with a missing "g"',
        '1 with a missing "x"',
        '1 with an unseen level of "g" ("east")',
        "1 with no finite value of I(log(x) > 0)",
    ]
    lenient = encoded(spec, rows, unseen="reference")
    assert lenient.problems[2] == new.problems[2] + ", scored as the reference"
    assert not lenient.invalid[1]
    assert list(lenient.design.toarray()[1]) == [1, 0, 0, 1]
    with pytest.raises(DataError, match="east"):
        encoded(spec, rows, unseen="error")


def test_a_spline_continues_its_end_pieces():
    # With no inner knots the basis is the Bernstein polynomials, here on [0, 1].
    spec = fitted("y ~ 0 + bs(x)", {"y": [1, 2, 3], "x": [0, 0.3, 1]}).spec
    t = np.array([-1.0, 2.0])
    expected = np.column_stack([3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
    np.testing.assert_allclose(encoded(spec, {"x": t}).design.toarray(), expected)


def test_numbers_are_not_taken_for_dates():
    spec = fitted("y ~ day", DATA.assign(day=pd.date_range("2020-01-01", periods=60))).spec
    with pytest.raises(DataError, match="held dates"):
        encoded(reloaded(spec), {"day": [20200101]})


def _places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])


@settings(SEEDED, max_examples=300)
@given(
    st.integers(0, 10_000),
    st.sampled_from(["delete", None, True, -1, 10**400, np.nan, "x", "exit()", [], [[]], {}]),
)
def test_an_edited_spec_is_refused_or_still_works(place, edit):
    saved = fitted("y ~ g * poly(x, 2) + bs(z, df=4) + offset(scale(k))").spec.to_json()
    places = list(_places(saved))
    holder, key = places[place % len(places)]
    if edit == "delete":
        del holder[key]
    else:
        holder[key] = edit
    try:
        spec = Spec.from_json(saved)
    except DataError:
        return
    assert encoded(spec, DATA).design.toarray().shape == (60, 13)


@pytest.mark.parametrize(
    "right",
    ["x - 0", "- - x + - z", "0 + x + 1", "(-x + z):g + x", "x + g/z*h:flag", "x + (0 + g)"],
)
def test_signs_and_the_ranks_of_operators_are_formulaics(right):
    assert_as_formulaic(f"y ~ {right}")


def test_a_formula_that_is_used_again_learns_from_its_new_table():
    first = {"y": [1, 2, 3], "x": [1, 2, 4], "g": ["a", "b", "a"]}
    second = {"Y": [1, 2, 3], "g": [5, 6, 8], "X": ["p", "q", "r"], "w": [0, 0, 1]}

    for _ in range(2):
        assert fitted("y ~ x + .", first).spec.names == ("Intercept", "x", "g[T.b]")
        assert fitted("y ~ x + .", second).spec.names == ("Intercept", "X[T.q]", "X[T.r]", "g", "w")
    assert fitted("y ~ x + .", first, reserved=["g"]).spec.names == ("Intercept", "x")
