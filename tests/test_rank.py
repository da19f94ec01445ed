"""Dependent columns: which are set aside, and what is said of them."""

import numpy as np
import pandas as pd
import pytest
from more_kinds import ordinary_table
from scipy import sparse
from scipy.sparse.linalg import lsqr

import raphson as rp

TABLE = ordinary_table()


def aliased(*model, match, **options):
    with pytest.warns(rp.RankWarning, match=match):
        fit = rp.glm(*model, **options)
    assert fit.coef[fit.aliased].isna().all()
    return fit


@pytest.mark.parametrize(
    ("column", "said"),
    [
        (TABLE.x, "extra depends on x"),
        (1.7e9 + 0.1, "extra is constant"),
        (0.0, "extra is zero in every row"),
        (TABLE.x / 3 + 0.1 * TABLE.y + 7, "extra depends on Intercept, x, y"),
    ],
)
def test_a_redundant_column_changes_nothing_else(column, said):
    fit = aliased("count ~ x + y + extra", TABLE.assign(extra=column), match=said)
    coef = np.linalg.lstsq(np.c_[np.ones(200), TABLE.x, TABLE.y], TABLE["count"], rcond=None)[0]
    assert (fit.aliased, fit.rank, fit.df_resid) == (["extra"], 3, 197)
    np.testing.assert_allclose(fit.coef[:3], coef)


@pytest.mark.parametrize("stored", [np.float32, np.float64])
def test_a_total_rounded_to_float32_depends_on_its_parts(stored):
    parts = np.random.default_rng(0).normal(5, 1, (200, 3)).astype(np.float32)
    columns = pd.DataFrame(np.c_[parts, parts.sum(axis=1)].astype(stored), columns=list("abct"))
    table = TABLE.join(columns)
    fit = aliased("y ~ x + a + b + c + t", table, family="binomial", match="t depends on a, b, c")
    assert fit.predict(table).mean() == pytest.approx(table.y.mean())


def test_a_total_that_includes_a_missing_value_code_still_predicts():
    table = TABLE.assign(a=TABLE.x.mask(TABLE.index == 3, 999_999_999), b=np.sin(TABLE.index))
    table["t"] = table.a + table.b
    fit = aliased("count ~ a + b + t", table, match="t depends on a, b")
    assert fit.predict(table).mean() == pytest.approx(table["count"].mean())


def test_nested_factors():
    table = TABLE.assign(side=np.where(TABLE.g < "c", "left", "right"))
    fit = aliased("count ~ g + side", table, family="poisson", match=r"on g\[T.c\], g\[T.d\]")
    np.testing.assert_allclose(fit.predict(table), table.groupby("g")["count"].transform("mean"))


@pytest.mark.parametrize("level", ["a", "b"])
def test_an_empty_cell_is_called_that(level):
    table = TABLE[(TABLE.g != level) | (TABLE.h != "v")]
    said = f'g:h has an empty cell, with no rows: g = "{level}" and h = "v"'
    assert len(aliased("y ~ g * h", table, family="binomial", match=said).aliased) == 1


def test_empty_and_duplicate_columns_beyond_the_reach_of_a_hessian():
    rng = np.random.default_rng(0)
    n, p = 30_000, 6_100
    places = np.repeat(np.arange(n), 3), np.r_[np.arange(p), rng.integers(0, p, 3 * n - p)]
    X, y = sparse.csc_array((rng.normal(size=3 * n), places)), rng.normal(size=n)
    wide = sparse.hstack([X, X[:, [4]], sparse.csc_array((n, 1))], format="csr")

    fit = aliased(wide, y, intercept=False, match="x6101 depends on x5; x6102 is zero")

    np.testing.assert_allclose(fit.coef[:p], lsqr(X, y, atol=1e-12, btol=1e-12)[0], atol=1e-4)
