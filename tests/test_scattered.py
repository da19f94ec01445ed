"""A model learnt from parts is the model learnt from the whole."""

import pickle
import re
import warnings
from functools import reduce
from itertools import pairwise

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import raphson as rp
from raphson import families
from raphson.formula import Spec, ranks
from raphson.intake.request import Request
from raphson.intake.scattered_arrays import Piece, scattered_arrays
from raphson.intake.scattered_tables import scattered_inputs
from raphson.models.assemble import fit_request
from raphson.tables import open_table

EDGES = [0, 0, 1, 150, 151, 151, 420, 600]


class Parts:
    """Pickles its work, as a cluster does, and merges one part at a time, as a stream does."""

    def __init__(self, parts, view=lambda part: part, names=()):
        self.parts, self.view, self.names, self.passes = parts, view, names, 0

    def reduce(self, work, merge, design=True):
        self.passes += 1
        work = pickle.loads(cloudpickle.dumps(work))
        return reduce(lambda a, b: merge([a, b]), (work(self.view(part)) for part in self.parts))

    def encoded(self, encode):
        return Parts([encode(self.view(part)) for part in self.parts])


def split(frame):
    return Parts([frame.iloc[a:b] for a, b in pairwise(EDGES)], open_table, tuple(frame.columns))


def in_parts(formula, tables, family="gaussian", l2=0.0, **extras):
    request = Request(formula, None, families.resolve(family, None), extras, l2=l2)
    with np.errstate(all="ignore"):
        return fit_request(request, scattered_inputs(request, tables))[0]


def in_pieces(X, y, family="gaussian", **extras):
    pieces = [
        Piece(X[a:b], y[a:b], {role: values[a:b] for role, values in extras.items()}, a)
        for a, b in pairwise(EDGES)
    ]
    request = Request(X, y, families.resolve(family, None), extras)
    with np.errstate(all="ignore"):
        return fit_request(request, scattered_arrays(request, Parts(pieces)))[0]


def in_memory(*args, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rp.MissingDataWarning)
        return rp.glm(*args, **options)


def assert_same(fit, whole):
    assert (fit.terms, fit.classes, fit.nobs) == (whole.terms, whole.classes, whole.nobs)
    assert fit.notes == whole.notes
    assert np.abs((fit.estimates - whole.estimates) / whole.errors).max() < 1e-3
    assert fit.errors == pytest.approx(whole.errors, rel=1e-3)
    assert (fit.deviance, fit.loglik) == pytest.approx((whole.deviance, whole.loglik), rel=1e-7)


@pytest.fixture
def data():
    rng, n = np.random.default_rng(7), 600
    frame = pd.DataFrame({"x": rng.normal(size=n), "t": 1e9 + rng.gamma(2, size=n)})
    frame["g"] = [*rng.choice(["m", "z"], 500), *rng.choice(["a", "m"], 100)]
    frame["size"] = pd.Categorical(rng.choice(["S", "L", "M"], n), ["S", "M", "XL", "L"])
    frame["k"] = np.sort(rng.choice([2, 10, 33], n))[::-1]
    frame["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 99, n), "D")
    frame["y"] = frame.x + rng.normal(size=n)
    frame["n"] = rng.poisson(2, n)
    frame["ill"] = ["Yes", *rng.choice(["Yes", "no"], 419), *rng.choice(["yes", "no"], 180)]
    frame["w"] = rng.integers(0, 4, n)
    frame["e"] = rng.uniform(1, 2, n)
    frame["firm"] = [f"f{k}" for k in rng.integers(0, 30, n) + np.arange(n) // 100]
    frame["text"] = [" ".join(rng.choice(list("abcdefg"), 3)) for _ in range(n)]
    frame.loc[[3, 150, 599], "x"] = np.nan
    frame.loc[[0, 3], "g"] = None
    return frame


@pytest.mark.parametrize(
    ("formula", "options", "passes"),
    [
        ("y ~ x * g + size + C(k, ref=10) + day + t", {}, 1),
        ("y ~ poly(t, 4) + scale(x):g + center(e) + bs(n, knots=[2])", {"frequency": "w"}, 1),
        ("y ~ bs(x, df=6) + I(g == 'a') + poly(e, 2, raw=True)", {"frequency": "w"}, 1),
        ("scale(y) ~ poly(scale(x) * center(e), 2) + C(center(t) > 0)", {}, 2),
        ("ill ~ x + g", {"family": "binomial", "weights": "w", "cluster": "firm"}, 1),
        ("C(ill, ref='yes') ~ x", {"family": "binomial"}, 1),
        ("I(y > 0) ~ 0 + g + x", {"family": "binomial", "offset": 0.5}, 1),
        ("n ~ x + offset(log(e))", {"family": "poisson", "exposure": "e", "cluster": "k"}, 1),
        ("n ~ x", {"family": "binomial", "trials": 20}, 1),
        ("g ~ x", {"family": "multinomial"}, 1),
        ("k ~ 1", {"family": "multinomial"}, 1),
    ],
)
def test_parts_give_the_fit_of_the_whole(data, formula, options, passes):
    tables = split(data)

    fit, whole = in_parts(formula, tables, **options), in_memory(formula, data, **options)

    assert_same(fit, whole)
    assert tables.passes == passes
    assert fit.predictor.spec.dates == whole.predictor.spec.dates
    for name, variable in whole.predictor.spec.predictors.items():
        own = fit.predictor.spec.predictors[name]
        assert (own.levels, own.reference) == (variable.levels, variable.reference)
        assert sum(own.states, ()) == pytest.approx(sum(variable.states, ()), rel=1e-6, abs=1e-12)


@pytest.mark.parametrize("frequency", [{}, {"frequency": "w"}])
def test_knots_are_exact_quantiles_though_histograms_are_coarse(data, monkeypatch, frequency):
    monkeypatch.setattr(ranks, "BINS", 32)
    data.loc[:99, "y"] = 0.0
    tables = split(data)

    fit = in_parts("e ~ bs(y, df=7)", tables, **frequency)

    repeated = np.repeat(data.y, data.w if frequency else 1)
    (knots,) = fit.predictor.spec.predictors["bs(y, df=7)"].states
    assert knots == pytest.approx(np.quantile(repeated, np.linspace(0, 1, 6)), rel=1e-14)
    assert 1 < tables.passes < 8


def test_words_are_hashed_and_their_counts_merge(data):
    formula = "y ~ words(text, tfidf=True, buckets=16)"
    fit, whole = in_parts(formula, split(data), l2=1), rp.glm(formula, data, l2=1)
    assert fit.estimates == pytest.approx(whole.estimates, abs=1e-6)

    request = Request("y ~ words(text, 2)", None, families.resolve("gaussian", None), {})
    spec = scattered_inputs(request, split(data)).spec
    assert spec.formula == "y ~ words(text, ngrams=2, buckets=262144)"
    assert len(Spec.from_json(spec.to_json()).names) == 1 + 2**18


def test_declared_orders_of_differing_parts_are_kept(data):
    tables = split(data.assign(size=data["size"].sort_values().array))
    tables.parts = [p.assign(size=p["size"].cat.remove_unused_categories()) for p in tables.parts]

    assert in_parts("y ~ size", tables).terms == ("Intercept", "size[T.M]", "size[T.L]")


@pytest.mark.parametrize(
    ("formula", "change", "options"),
    [
        ("y ~ x", {"x": np.inf}, {}),
        ("y ~ log(e)", {"e": -1}, {}),
        ("y ~ g", {"g": "M"}, {}),
        ("y ~ g", {"g": "#REF!"}, {}),
        ("y ~ x", {"w": -1}, {"weights": "w"}),
        ("n ~ x", {"n": -1}, {"family": "poisson"}),
        ("g ~ x", {}, {"family": "binomial"}),
        ("y ~ id", {}, {}),
        ("y ~ x + none", {}, {"weights": "w"}),
        ("y ~ x", {}, {"weights": 0}),
        ("y ~ poly(k, 3)", {}, {}),
        ("y ~ bs(k, df=9)", {}, {}),
        ("y ~ I(g == 'q')", {}, {}),
        ("y ~ C(g, ref='q')", {}, {}),
        ("g ~ x", {}, {"family": "multinomial", "offset": "e"}),
    ],
)
def test_bad_data_get_the_message_that_they_get_in_memory(data, formula, change, options):
    data = data.assign(id=[f"p{k}" for k in range(600)], none=np.nan)
    for name, value in change.items():
        data.loc[500, name] = value
    with pytest.raises(rp.DataError) as whole:
        rp.glm(formula, data, **options)

    with pytest.raises(rp.DataError, match=re.escape(str(whole.value).replace("501", "81"))):
        in_parts(formula, split(data), **options)


def test_what_parts_cannot_do_is_refused(data):
    with pytest.raises(rp.DataError, match="weights has to be the name of one of their columns"):
        in_parts("y ~ x", split(data), weights=np.ones(600))
    with pytest.raises(rp.DataError, match="leave out min_count"):
        in_parts("y ~ words(text, min_count=2)", split(data))
    data.loc[420:, "g"] = "NA"  # alone, it passes for Namibia
    with pytest.raises(rp.DataError, match="a level in some parts"):
        in_parts("y ~ C(g)", split(data))
    data.loc[420:, "g"] = "7"
    with pytest.raises(rp.DataError, match=r'"g" holds labels in .* but numbers in .*C\(g\)'):
        in_parts("y ~ g", split(data))


@pytest.mark.parametrize("form", [np.asarray, np.float32, sparse.csr_array])
def test_pieces_of_arrays_give_the_fit_of_the_whole(data, form):
    X, y = form(data[["y", "e"]].to_numpy()), data.ill.to_numpy()
    extras = {"weights": data.w.to_numpy(), "cluster": data.firm.to_numpy()}

    assert_same(in_pieces(X, y, "binomial", **extras), rp.glm(X, y, family="binomial", **extras))


def test_a_bad_cell_of_a_piece_is_cited_by_its_row_in_the_whole(data):
    X = data[["e", "y"]].to_numpy(copy=True)
    with pytest.raises(rp.DataError, match=r"weights must be .* in row 500 "):
        in_pieces(X, X[:, 0], weights=np.where(np.arange(600) == 500, -1, 1))
    X[500, 1] = np.nan
    with pytest.raises(rp.DataError, match="X has nan at row 500, column 1"):
        in_pieces(X, X[:, 0])
