"""Formulas that cannot be used are refused quickly, with the reason."""

import contextlib
import re
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raphson.errors import DataError
from raphson.formula import learn
from raphson.tables import open_table

ROWS = np.arange(40)
TABLE = open_table(
    {
        "y": ROWS % 7,
        "x": ROWS - 2.0,
        "g": ["a", "b"] * 20,
        "one": ["a"] * 40,
        "id": [f"p{row}" for row in ROWS],
        "town": ["Ayr", "ayr", "Oban", "Wick"] * 10,
        "income": ["low", "low.", "high", "high"] * 10,
        "huge": np.where(ROWS == 5, np.inf, 1.0),
        "empty": np.full(40, np.nan),
        "Intercept": ROWS % 3,
        **{f"x{k}": ROWS % (k + 2) for k in range(30)},
    }
)


def total(count):
    return " + ".join(f"x{k}" for k in range(count))


@pytest.mark.parametrize(
    ("formula", "reason"),
    [
        ("", "one ~"),
        ("x + g", "one ~"),
        ("y ~ x ~ g", "one ~"),
        ("y + x ~ g", "response must be one"),
        ("y ~ y + x", "also on the right"),
        ("y ~ x +", "term is missing"),
        ("y ~ body mass", "backquotes"),
        ("y ~ (x + g", "do not match"),
        ("y ~ x | g", "no meaning"),
        ("y ~ x**2", "I(x**2)"),
        ("y ~ g + x^3", "I(x**3)"),
        ("y ~ 2 * x", "I(...)"),
        ("y ~ incme", "income"),
        ("y ~ factor(g)", "C()"),
        ("y ~ print(x)", "not a function"),
        ("y ~ I(x[0])", "not part of"),
        ("y ~ I((x).real)", "not a valid"),
        ("y ~ log(C(g))", "inside another"),
        ("y ~ g:offset(x)", "term of its own"),
        ("y ~ g - offset(x)", "term of its own"),
        ("y ~ poly(x, power=2)", "poly(x, degree, raw)"),
        ("y ~ poly(x0, 2)", "3 distinct"),
        ("y ~ bs(x, knots=[99])", "strictly inside"),
        ("y ~ C(g, ref='q')", 'level "q"'),
        ("y ~ I(g == 'q')", 'no level "q"'),
        ("y ~ one", "only the level"),
        ("y ~ id", "identifier"),
        ("y ~ town", '"Ayr" and "ayr"'),
        ("y ~ income", '"low" and "low."'),
        ("y ~ huge", f"inf in {TABLE.locate(5)}"),
        ("y ~ log(x)", f"{TABLE.locate(0)}, where x = -2"),
        ("y ~ scale(1 / x)", f"{TABLE.locate(2)}, where x = 0"),
        ("y ~ I(9**9**9**9)", "not finite"),
        ("y ~ empty", '40 are missing "empty"'),
        ("y ~ Intercept", "Two coefficients"),
    ],
)
def test_the_message_gives_the_reason(formula, reason):
    with pytest.raises(DataError, match=re.escape(reason)):
        learn(formula, TABLE)


def test_c_says_that_a_suspect_factor_is_meant():
    assert len(learn("y ~ C(id) + C(town)", TABLE).spec.names) == 1 + 39 + 3


@pytest.mark.parametrize(
    "right",
    [
        pytest.param("x + " * 100_000 + "x", id="length"),
        pytest.param("x+" * 15_000 + "x", id="written terms"),
        pytest.param("(" * 500 + "x" + ")" * 500, id="nesting"),
        pytest.param("I(" + "x + " * 400 + "x)", id="depth of a call"),
        pytest.param("I(" + "x & " * 400 + "x)", id="depth of a condition"),
        pytest.param("I(" + "x + " * 9000 + "x)", id="length of a call"),
        pytest.param(f"({total(30)})**9", id="power"),
        pytest.param(total(30).replace("+", "*"), id="product"),
        pytest.param("C(id):C(x):C(x29):C(x28)", id="columns"),
        pytest.param("bs(x, df=99):bs(x, df=98):poly(x, 9)", id="numeric columns"),
        pytest.param("poly(x, 1000000000)", id="degree"),
        pytest.param("bs(x, df=1000000000)", id="spline"),
    ],
)
def test_a_formula_past_a_limit_is_refused_within_a_second(right):
    learn("y ~ x", TABLE)  # So that importing the parser is not timed.
    start = time.process_time()
    with pytest.raises(DataError, match="limit of"):
        learn(f"y ~ {right}", TABLE)
    assert time.process_time() - start < 1


def test_large_formulas_within_the_limits_work():
    values = np.random.default_rng(0).normal(size=(3, 5000))
    table = open_table({"y": [1, 2, 3]} | {f"x{k}": values[:, k] for k in range(5000)})
    np.testing.assert_array_equal(learn("y ~ 0 + .", table).design.toarray(), values)
    assert len(learn(f"y ~ {total(2000)}", table).spec.names) == 2001
    assert len(learn(f"y ~ ({total(10)})**6", table).spec.names) == 848


_PIECES = [*"xg012.+-*/:^~()[]{},=<&!`'", "**", "==", "'a'", "I(", "C(", "poly(", "bs(", "x)"]


@settings(derandomize=True, deadline=None, database=None, max_examples=400)
@given(st.sampled_from(["{}", "x {}", "I({})", "poly(x{})"]), st.lists(st.sampled_from(_PIECES)))
def test_any_text_is_a_formula_or_a_data_error(template, pieces):
    with contextlib.suppress(DataError):
        learn("y ~ " + template.format("".join(pieces)), TABLE)
