"""Every kind of input gives the same fit, and bad input is refused by name."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from samples import DATA
from scipy import sparse

import raphson as rp

X = np.random.default_rng(2).poisson(1.0, (80, 3)).astype(float)
Y = DATA["ill"].to_numpy()
LOGISTIC = sm.Logit(Y, sm.add_constant(X)).fit(disp=0)


def read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


def untidy(kind, dtype):
    """X with its entries in reverse order, each split into two that are stored apart."""
    tidy = kind(X.astype(dtype))
    data, indices = [], []
    for start, stop in zip(tidy.indptr, tidy.indptr[1:], strict=False):
        data += [*(tidy.data[start:stop][::-1] + 2), *[-2] * (stop - start)]
        indices += [*tidy.indices[start:stop][::-1]] * 2
    return kind((np.array(data, dtype), np.array(indices), 2 * tidy.indptr), X.shape)


MATRICES = {
    "fortran": np.asfortranarray(X),
    "strided": np.repeat(np.repeat(X, 2, 0), 2, 1)[::2, ::2],
    "reversed": X[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": read_only(X),
    "list": X.tolist(),
    "pandas": pd.DataFrame(X),
    "polars": pl.DataFrame(X),
    **{kind: X.astype(kind) for kind in ("f2", "f4", ">f8", "i8", "u1", "O")},
    **{
        kind: sparse.coo_array(X).asformat(kind)
        for kind in ("csr", "csc", "coo", "bsr", "dia", "dok", "lil")
    },
    "csr_matrix": sparse.csr_matrix(X.astype("f4")),
    "untidy csr": untidy(sparse.csr_array, float),
    "untidy csr of ints": untidy(sparse.csr_array, int),
    "untidy csc": untidy(sparse.csc_array, float),
}


def contents(matrix):
    compressed = getattr(matrix, "format", "") in ("csr", "csc")
    return pickle.dumps((matrix.data, matrix.indices, matrix.indptr) if compressed else matrix)


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("kind", MATRICES)
def test_any_matrix_gives_statsmodels_fit_and_is_left_alone(kind, large, request):
    if large:
        request.getfixturevalue("large_paths")
    matrix = MATRICES[kind]
    before = contents(matrix)

    fit = rp.glm(matrix, read_only(Y), family="binomial")

    assert_allclose(fit.coef, LOGISTIC.params, rtol=1e-5)
    assert_allclose(fit.se, LOGISTIC.bse, rtol=1e-5)
    assert_allclose(fit.predict(matrix), LOGISTIC.predict(), rtol=1e-5)
    assert contents(matrix) == before


def test_repeated_sparse_entries_are_summed_before_standardising(large_paths):
    ridge = {"l2": 30, "standardize": True}
    fit = rp.glm(MATRICES["untidy csr"], Y, **ridge)

    centred = X - X.mean(axis=0)
    expected = np.linalg.solve(centred.T @ centred + 30 * np.diag(X.var(axis=0)), centred.T @ Y)
    assert_allclose(fit.coef[1:], expected, rtol=1e-6)


def test_a_boolean_column_gives_the_difference_of_means():
    flag = X[:, 0] > 0

    assert rp.glm(flag, Y).coef["x1"] == pytest.approx(Y[flag].mean() - Y[~flag].mean())


@pytest.mark.parametrize("kind", ["pandas", "polars", "arrow", "dict", "csv", "parquet"])
def test_any_table_gives_statsmodels_fit(kind, tmp_path):
    frame = DATA.copy()
    frame.to_csv(tmp_path / "t.csv")
    frame.to_parquet(tmp_path / "t.parquet")
    columns = frame.to_dict("list")
    tables = {"pandas": frame, "polars": pl.DataFrame(columns), "arrow": pa.table(columns)}
    data = (tables | {"dict": columns}).get(kind, tmp_path / f"t.{kind}")
    expected = smf.ols("size ~ x + g + C(times)", DATA).fit()

    fit = rp.glm("size ~ x + g + C(times)", data)

    assert_allclose(fit.coef[expected.params.index], expected.params)
    assert_allclose(fit.predict(data), expected.fittedvalues)
    assert frame.equals(DATA)


@pytest.mark.parametrize(
    ("no", "yes"),
    [(0, 1), (False, True), ("no", "YES"), ("No", "yes"), ("false", "True"), ("alive", "dead")],
)
def test_the_event_of_a_binary_response_is_stated(no, yes):
    y = [yes if ill else no for ill in Y]

    for fit in (
        rp.glm(X, y, family="binomial"),
        rp.glm("y ~ .", {"y": y, **dict(zip("abc", X.T, strict=True))}, family="binomial"),
    ):
        assert_allclose(fit.coef, LOGISTIC.params, rtol=1e-5)
        assert f"event: y = {yes}" in fit.summary()


def test_a_chosen_reference_is_never_the_event():
    fit = rp.glm("C(y, ref='yes') ~ 1", {"y": ["yes", "no", "no", "no"]}, family="binomial")

    assert fit.classes == ("yes", "no")
    assert fit.coef["Intercept"] == pytest.approx(np.log(3))


def test_counts_stored_as_categories_are_counts():
    fit = rp.glm("y ~ 1", {"y": pd.Categorical([5, 1, 9])}, family="poisson")

    assert fit.coef["Intercept"] == pytest.approx(np.log(5))


def changed(values, place, value):
    values = np.array(values, float)
    values[place] = value
    return values


def spoilt(name, value):
    return DATA.assign(**{name: changed(DATA[name], 3, value)})


SHUFFLED = DATA.sample(frac=1, random_state=0)


@pytest.mark.parametrize(
    ("first", "second", "options", "message"),
    [
        (changed(X, (3, 1), np.nan), Y, {}, "nan at row 3, column 1"),
        (sparse.csc_array(changed(X, (3, 1), np.inf)), Y, {}, "inf at row 3, column 1"),
        (X, changed(Y, 3, np.nan), {}, '"y" .* nan in row 3'),
        (X, Y[1:], {}, "79 values, but the data have 80 rows"),
        (X[:0], Y[:0], {}, "no rows"),
        (X, Y, {"weights": changed(Y, 3, -1)}, "weights .* -1 in row 3"),
        (X, Y, {"weights": 0 * Y}, "no rows"),
        (X, Y, {"frequency": changed(Y, 3, 1.5)}, "frequency .* 1.5 in row 3"),
        (X, Y + 1, {"family": "binomial"}, r"0 or 1 .*C\(y, ref"),
        (Y, X, {}, "X comes first"),
        (DATA, "size ~ x", {}, "formula comes first"),
        ("data.csv", "size ~ x", {}, "formula comes first"),
        (DATA[["x", "g"]], Y, {}, "'g' .* a formula can have factors"),
        (DATA[["x"]].assign(Intercept=1), Y, {}, "intercept=False"),
        (DATA[["x"]], SHUFFLED["ill"], {}, "y and the data .* different orders"),
        ("size ~ x", DATA, {"weights": SHUFFLED["years"]}, "weights and .* different orders"),
        ("size ~ x", DATA[:0], {}, "no rows"),
        ("size ~ yeers", DATA, {}, "Did you mean 'years'"),
        ("size ~ x", spoilt("x", np.inf), {}, r'"x" .* inf in row 4 \(index 3\)'),
        ("size ~ x", spoilt("size", 0), {"family": "gamma"}, '"size" .* 0 in row 4'),
        ("count ~ x", spoilt("count", -2), {"family": "poisson"}, '"count" .* -2 in row 4'),
        ("size ~ x", spoilt("years", 0), {"exposure": "years"}, '"years" .* 0 in row 4'),
        ("count ~ x", DATA, {"family": "binomial", "trials": 2}, "between 0 and the row's trials"),
        ("kind ~ x", DATA, {"family": "binomial"}, "two levels"),
        ("kind ~ x", DATA, {}, "needs numbers"),
    ],
)
def test_bad_input_is_refused_by_name(first, second, options, message):
    with pytest.raises(rp.DataError, match=message):
        rp.glm(first, second, **options)


def test_missing_values_are_counted_in_one_warning_and_in_the_summary():
    data = spoilt("x", np.nan).assign(years=changed(DATA["years"], [5, 6], np.nan))

    with pytest.warns(rp.MissingDataWarning, match="x: 1, years: 2.* 77 of 80") as caught:
        fit = rp.glm("size ~ x", data, weights="years")

    complete = data.dropna()
    assert [warning.filename for warning in caught] == [__file__]
    assert_allclose(fit.coef, smf.wls("size ~ x", complete, weights=complete["years"]).fit().params)
    assert "x: 1, years: 2" in fit.summary()


def test_a_model_with_no_terms_is_its_offset(tmp_path):
    rp.glm("count ~ 0", DATA, family="poisson", exposure="years").save(tmp_path / "m.json")
    fit = rp.load(tmp_path / "m.json")

    assert_allclose(fit.predict(DATA), DATA["years"])
    assert fit.deviance == pytest.approx(
        sm.families.Poisson().deviance(DATA["count"], DATA["years"])
    )
    assert "on 80 df" in fit.summary()


def test_one_row_has_an_estimate_and_no_error():
    fit = rp.glm("y ~ 1", {"y": [2.5]})

    assert fit.coef["Intercept"] == pytest.approx(2.5)
    assert fit.se.isna().all()
    assert "1 observation\n" in fit.summary()
