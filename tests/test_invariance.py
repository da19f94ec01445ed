"""Changes to the data or the start that must not change the answer."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from more_kinds import ordinary_table

import raphson as rp

pytestmark = pytest.mark.filterwarnings("ignore::raphson.SeparationWarning")

quick = settings(max_examples=25, derandomize=True, deadline=None, database=None)
seeds = st.integers(0, 10**6)
models = st.sampled_from(
    [
        ("x2", {}),
        ("size", {"family": "gamma"}),
        ("y", {"family": "binomial", "link": "probit"}),
        ("sparse", {"family": "binomial"}),
        ("sparse", {"family": "binomial", "firth": True}),
        ("count", {"family": "poisson"}),
        ("count", {"family": "negative_binomial"}),
        ("choice", {"family": "multinomial"}),
    ]
)


def table_of(seed):
    """With a response, ``sparse``, that one level separates."""
    table = ordinary_table(seed)
    return table.assign(x2=table.x**2, size=table["count"] + 0.5, sparse=table.y * (table.g != "c"))


def fit_of(model, table, **more):
    return rp.glm(f"{model[0]} ~ x + g", table, **model[1], **more)


def assert_same(one, other, units=1.0, first=0):
    assert (one.status, one.diverging, one.nobs) == (other.status, other.diverging, other.nobs)
    assert one.deviance == pytest.approx(other.deviance, rel=1e-6)
    assert one.aic == pytest.approx(other.aic, rel=1e-6)
    for name in ("coef", "se"):
        got, wanted = getattr(one, name).mul(units, axis=0), getattr(other, name)
        np.testing.assert_allclose(got.iloc[first:], wanted.iloc[first:], rtol=1e-5, atol=1e-6)


@quick
@given(seeds, models, st.integers(-8, 9), st.sampled_from([0, 3, 2e3, 1e7]))
def test_rescaling_and_shifting_a_column(seed, model, power, shift):
    table, scale = table_of(seed), 10.0**power
    moved = fit_of(model, table.assign(x=scale * (table.x + shift)))
    assert_same(moved, fit_of(model, table), np.r_[1, scale, 1, 1, 1], first=int(shift != 0))


@quick
@given(seeds, models)
def test_permuting_rows(seed, model):
    table = table_of(seed)
    assert_same(fit_of(model, table.sample(frac=1, random_state=seed)), fit_of(model, table))


@quick
@given(seeds, models)
def test_frequencies_are_repeated_rows(seed, model):
    table, counts = table_of(seed), np.random.default_rng(seed).integers(0, 4, 200)
    repeated = table.loc[table.index.repeat(counts)]
    assert_same(fit_of(model, table, frequency=counts), fit_of(model, repeated))


@pytest.mark.parametrize("start", [50, -50])
@pytest.mark.parametrize("solver", ["auto", "newton", "fisher", "newton-cg", "lbfgs"])
@pytest.mark.parametrize(
    ("response", "family", "link"),
    [
        ("y", "binomial", "logit"),
        ("y", "binomial", "probit"),
        ("count", "poisson", "log"),
        ("size", "gamma", "log"),
    ],
)
def test_a_bad_start_reaches_the_same_optimum(response, family, link, solver, start):
    table = table_of(0)
    fit = rp.glm(
        f"{response} ~ h", table, family=family, link=link, solver=solver, start=[start, 0]
    )
    np.testing.assert_allclose(
        fit.predict(table), table.groupby("h")[response].transform("mean"), 1e-5
    )


@pytest.mark.parametrize(
    "options",
    [
        {"family": "poisson"},
        {"family": "poisson", "link": "sqrt"},
        {"family": "negative_binomial"},
        {"family": "poisson", "firth": True},
        {"family": "poisson", "solver": "lbfgs"},
    ],
)
def test_running_out_of_iterations_is_reported(options):
    with pytest.warns(rp.ConvergenceWarning, match="limit of 1 iteration"):
        fit = rp.glm("count ~ x + g", table_of(0), max_iter=1, **options)
    assert fit.status == "not_converged"
    assert fit.se.isna().all()
