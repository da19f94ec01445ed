"""Tables in memory: every library's columns come out as the same numbers and levels."""

import datetime as dt
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from raphson.errors import DataError
from raphson.tables import Labels, Numbers, as_column, open_table

NAN = np.nan
MAKERS = {
    "dict": dict,
    "rows": lambda d: [dict(zip(d, row, strict=True)) for row in zip(*d.values(), strict=True)],
    "pandas": pd.DataFrame,
    "pandas objects": lambda d: pd.DataFrame(d, dtype=object),
    "pandas nullable": lambda d: pd.DataFrame(d).convert_dtypes(),
    "pandas arrow": lambda d: pa.table(d).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "polars lazy": pl.LazyFrame,
    "arrow": pa.table,
    "arrow chunks": lambda d: pa.Table.from_batches(pa.table(d).to_batches(max_chunksize=2)),
}


@pytest.mark.parametrize("repeats", [1, 50])
@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_every_library_gives_the_same_columns(make, repeats):
    columns = {
        "x": [1.5, None, -2.0],
        "n": [10, 9, None],
        "g": ["b", None, "a"],
        "ok": [True, False, None],
        "money": [Decimal("0.1"), None, Decimal("2.7")],
        "day": [dt.date(1970, 1, 11), None, dt.date(1969, 12, 31)],
        "time": [dt.datetime(1970, 1, 2, 12, tzinfo=dt.UTC), None, None],
    }
    table = open_table(make({name: values * repeats for name, values in columns.items()}))

    assert (table.names, table.n_rows) == (tuple(columns), 3 * repeats)
    for name, kind, expected in [
        ("x", "number", [1.5, NAN, -2]),
        ("n", "number", [10, 9, NAN]),
        ("ok", "boolean", [1, 0, NAN]),
        ("money", "number", [0.1, NAN, 2.7]),
        ("day", "date", [10, NAN, -1]),
        ("time", "date", [1.5, NAN, NAN]),
    ]:
        assert table.column(name).kind == kind
        assert_array_equal(table.column(name).values, expected * repeats)
    assert table.column("g").levels == ("a", "b")
    assert_array_equal(table.column("g").codes, [1, -1, 0] * repeats)
    assert table.labels("n").levels == (9, 10)
    assert_array_equal(table.labels("n").codes, [1, 0, -1] * repeats)
    assert repr(table.labels("ok").levels) == "(False, True)"
    assert table.labels("day").levels == ("1969-12-31", "1970-01-11")


@pytest.mark.parametrize(
    ("values", "levels"),
    [
        (pd.Categorical(["low", None, "high"], ["low", "high"]), ("low", "high")),
        (pl.Series(["low", None, "high"], dtype=pl.Enum(["low", "high"])), ("low", "high")),
        (pl.Series(["low", None, "high"], dtype=pl.Categorical), ("high", "low")),
        (pa.array(["low", None, "high"]).dictionary_encode(), ("high", "low")),
        (
            pa.DictionaryArray.from_arrays([0, None, 1], ["low", "high"], ordered=True),
            ("low", "high"),
        ),
    ],
)
def test_levels_are_sorted_unless_the_type_declares_an_order(values, levels):
    column = as_column(values, "dose")

    assert column.levels == levels
    assert_array_equal(column.codes, [levels.index("low"), -1, levels.index("high")])


def test_floats_and_codes_are_not_copied():
    frame = pd.DataFrame({"x": [1.0, 2.0], "g": pd.Categorical(["a", "b"])})
    table = open_table(frame)

    assert np.shares_memory(table.numbers("x").values, frame["x"].to_numpy())
    assert np.shares_memory(table.labels("g").codes, frame["g"].array.codes)
    assert open_table(table) is table


def test_a_dict_of_scalars_is_one_row_and_needs_no_table_library():
    script = """
import sys
from raphson.tables import open_table
table = open_table({"x": 2.5, "n": 3, "g": "a"})
assert table.n_rows == 1 and table.numbers("x").values == 2.5 and table.numbers("n").values == 3
assert table.labels("g").levels == ("a",) and table.labels("n").levels == (3,)
assert not {"pandas", "pyarrow"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("make", [dict, pd.DataFrame, pa.table])
def test_long_identifiers_stay_distinct(make):
    labels = open_table(make({"id": [2**60 + 1, 2**60]})).labels("id")

    assert [int(level) for level in labels.levels] == [2**60, 2**60 + 1]


def test_a_stray_cell_among_numbers_is_refused_unless_a_factor_is_asked_for():
    table = open_table(pd.DataFrame({"dose": [1.5, 2, "<5", 4]}, index=list("abcd")))

    with pytest.raises(DataError, match=r"'dose' has '<5' at row 3 \(index 'c'\).*C\(dose\)"):
        table.column("dose")
    assert table.labels("dose").levels == ("1.5", "2", "4", "<5")


@pytest.mark.parametrize(
    "cells", [[f"{n} kg" for n in range(20)], ["ND"] * 30 + [str(n / 7) for n in range(20)]]
)
def test_measurements_written_as_text_never_become_a_factor(cells):
    with pytest.raises(DataError, match="at row 1, which is not a number"):
        as_column(cells, "x")


def test_a_few_doses_or_age_bands_are_a_factor():
    assert as_column(["5 mg", "10 mg"], "dose").levels == ("10 mg", "5 mg")
    assert isinstance(as_column([f"{n}-{n + 4}" for n in range(0, 90, 5)], "age"), Labels)


def test_a_column_whose_type_has_changed_gives_the_same_numbers():
    table = open_table(
        {"text": ["1", " 2.5"], "coded": pd.Categorical([1, 2.5]), "answer": ["YES", "no"]}
    )

    assert_array_equal(table.numbers("text").values, [1, 2.5])
    assert_array_equal(table.numbers("coded").values, [1, 2.5])
    assert_array_equal(table.numbers("answer").values, [1, 0])


def test_yes_and_no_in_any_case_are_two_levels_with_no_first():
    column = as_column(["Yes", "no", "YES"], "y")

    assert [level.lower() for level in column.levels] == ["no", "yes"]
    assert_array_equal(column.codes, [1, 0, 1])


def test_spellings_that_look_alike_are_one_level():
    column = as_column(["\u00e9", "e\u0301", "ab", " ab", "\uff41\uff42"], "g")

    assert column.levels == ("ab", "\u00e9")
    assert_array_equal(column.codes, [1, 1, 0, 0, 0])


def test_masked_and_none_values_stay_missing():
    for values in (np.ma.array([1, 2], mask=[False, True]), [1, None], np.array([[1], [NAN]])):
        column = as_column(values, "w")
        assert isinstance(column, Numbers)
        assert_array_equal(column.values, [1, NAN])


def test_names_match_across_case_padding_and_accent_encoding():
    table = open_table({" Age": [1], "re\u0301gion": [1], "bmi": [1], "BMI": [1]})

    assert table.resolve("age") == " Age"
    assert table.resolve("r\u00e9gion") == "re\u0301gion"
    assert table.resolve("BMI") == "BMI"
    with pytest.raises(DataError, match="any of the columns"):
        table.resolve("Bmi")
    with pytest.raises(DataError, match="Did you mean ' Age'"):
        table.resolve("agee")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"x": [1, 2], "y": [1]}, "differ in length"),
        ({"x": np.ones((2, 2))}, "one value a row"),
        ({"x": [[1], [2]]}, "holds values of type"),
        ({"x": np.array([1j])}, "complex"),
        ({"x": ["a", "b"]}, "'a' at row 1, which is not a number"),
        (pd.DataFrame([[1, 2]], columns=["x", "x"]), "Duplicate column name 'x'"),
        (np.ones((2, 2)), "not ndarray"),
        (None, "not NoneType"),
    ],
)
def test_unusable_data_are_refused(data, message):
    with pytest.raises(DataError, match=message):
        open_table(data).numbers("x")


@pytest.mark.parametrize("make", [list, pd.Series, pl.Series, pa.array])
def test_a_time_of_day_is_a_part_of_a_day(make):
    times = make([dt.time(6), None, dt.time(18, 45)])

    assert_array_equal(as_column(times, "t").values, [0.25, NAN, 18.75 / 24])


@pytest.mark.parametrize("kind", ["bool", "int8", "uint64", "float32", "float64"])
def test_slices_and_chunks_of_arrow_arrays_keep_their_values_and_gaps(kind):
    random = np.random.default_rng(0)
    values, gaps = random.integers(0, 100, 90).astype(kind), random.random(90) < 0.3
    whole = pa.array(values, mask=gaps)
    chunks = pa.chunked_array([whole[3:3], whole[3:21], whole[21:22], whole[22:77]])

    assert_array_equal(as_column(chunks, "x").values, np.where(gaps, NAN, values)[3:77])


def test_a_row_of_numbers_and_words_needs_no_table_library():
    script = """
import sys
from raphson.tables import open_table
row = open_table({"x": 1.5, "n": 2, "g": "north"})
assert [row.column(name).values.tolist() for name in "xn"] == [[1.5], [2]]
assert row.column("g").levels == ("north",)
assert not {"pandas", "pyarrow"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
