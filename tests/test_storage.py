"""Saved and pickled fits are the same fits, hold no rows, and cannot be changed."""

import copy
import hashlib
import json
import os
import pickle
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from samples import DATA, FAMILIES, assert_same_figures, fitted, table

import raphson as rp

FIXTURES = Path(__file__).parent / "fixtures"
KNOWN = {
    "formula": ({"g": ["a", "b"], "x": [2, 4], "t": [1, 2]}, [4, 96]),
    "levels": ({"g": [1, 200]}, [1, 200]),
    "matrix": ([[0], [10]], [0.9, 14.9]),
    "multinomial": ({"g": ["a", "b"]}, [[0.5, 0.25, 0.25], [0.25, 0.5, 0.25]]),
    "packed": ({"g": [1, 10]}, [1, 10]),
    "selected": ({"x": [0, 10]}, [1.5, 21.5]),
    "selected-matrix": ([[7, 0], [7, 10]], [1.5, 21.5]),
    "separated": ({"g": ["a", "b"]}, [0.25, 1]),
    "svm": ({"x": [1.9, 2.1]}, [0, 1]),
    "svm-classes": ([[9, 0], [-9, -9]], [1, 3]),
}


def assert_round_trips(fit, path):
    fit.save(path)
    for again in (rp.load(path), pickle.loads(pickle.dumps(fit))):
        assert_same_figures(again, fit, rtol=1e-13)
        assert_array_equal(again.predict(DATA), fit.predict(DATA))
        assert again.summary() == fit.summary()
        assert (again.aliased, again.diverging) == (fit.aliased, fit.diverging)
        assert not again.estimates.flags.writeable


@pytest.mark.parametrize("l2", [0, 1])
@pytest.mark.parametrize("name", FAMILIES)
def test_every_family_survives_a_round_trip(name, l2, tmp_path):
    assert_round_trips(fitted(name, "poly(x, 2) + g", l2=l2), tmp_path / "m.json")


@pytest.mark.parametrize("name", ["binomial", "poisson", "multinomial"])
def test_separated_and_aliased_fits_survive_a_round_trip(name, tmp_path):
    data, response = DATA.copy(), FAMILIES[name][0]
    data.loc[data["g"] == "c", response] = data[response].min()
    with pytest.warns(rp.SeparationWarning), pytest.warns(rp.RankWarning):
        fit = fitted(name, "x + I(2 * x) + g", data)

    assert_round_trips(fit, tmp_path / "m.json")


def test_neither_a_file_nor_a_pickle_holds_rows(tmp_path):
    data, path = table(20_000), tmp_path / "m.json"
    fit = fitted("poisson", data=data, weights=data["years"], offset=data["z"] / 9)
    fit.save(path)

    assert path.stat().st_size < 8000
    assert len(pickle.dumps(fit)) < 8000
    assert repr(float(data["x"][0])) not in path.read_text()


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError("disk full")

    (path := tmp_path / "m.json").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="disk full"):
        fitted("gaussian").save(path)

    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("kind", KNOWN)
def test_version_1_files_still_predict(kind):
    new, expected = KNOWN[kind]

    assert_allclose(rp.load(FIXTURES / f"{kind}-v1.json").predict(new), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("kind", "count", "keys"),
    [("packed", 11, {"shape", "float64"}), ("levels", 201, {"dense", "own"})],
)
def test_a_version_1_root_gives_the_covariance_of_differences_in_means(kind, count, keys):
    # Of y ~ C(g), on ten copies of these rows: level k has y = k - 1, k + 1, and k % 3 of k.
    sizes = 10 * (2 + np.arange(count) % 3)
    variances = 20 * count / (sizes.sum() - count) / sizes
    contrasts = np.eye(count)
    contrasts[1:, 0] = -1
    fit = rp.load(path := FIXTURES / f"{kind}-v1.json")

    assert json.loads(path.read_text())["model"]["root"].keys() == keys
    assert_allclose(fit.cov, (contrasts * variances) @ contrasts.T, rtol=1e-10)
    assert_allclose(fit.se, np.sqrt(contrasts**2 @ variances), rtol=1e-10)
    assert_allclose(fit.predict_interval({"g": np.arange(count)})["se_link"] ** 2, variances)


def test_a_version_1_svm_keeps_its_widest_margin():
    fit = rp.load(FIXTURES / "svm-v1.json")  # of x = 0, 1 against x = 3, 5

    assert_allclose(fit.predict({"x": [1, 3]}, "link"), [-1, 1], rtol=1e-5)
    assert (fit.n_support, fit.objective) == (2, pytest.approx(0.5))


def test_a_version_1_selection_keeps_its_moves_and_its_rows():
    fit = rp.load(FIXTURES / "selected-v1.json")
    data = {
        "y": [1, 3, 5, 7, 2, 4, 6, 8, 9],
        "x": [0, 1, 2, 3, 0, 1, 2, 3, 9],
        "z": [1, 0, 0, 1, 1, 0, 0, 1, None],
    }

    assert fit.recipe["selection"]["term"] == ["", "z"]
    assert_allclose(fit.residuals(data=data), [-0.5] * 4 + [0.5] * 4)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[:-40], "cut short"),
        (lambda text: "", "cut short"),
        (lambda text: "[1]", "not a raphson model"),
        (lambda text: text.replace('"nobs": 4', '"nobs": 5'), "edited"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "Upgrade"),
    ],
)
def test_a_spoilt_file_is_refused(spoil, message, tmp_path):
    (tmp_path / "m.json").write_text(spoil((FIXTURES / "matrix-v1.json").read_text()))

    with pytest.raises(rp.DataError, match=message):
        rp.load(tmp_path / "m.json")


def places(node):
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(min(len(node), 2)):
            yield node, key
            yield from places(node[key])


ODD = [None, True, -1, 0, 7, 10**30, 10**400, -0.5, 1e308, "", "nan", "x", [], [[]], [1], {}, ...]


NEW_ROWS = {kind: new for kind, (new, _) in KNOWN.items()} | {
    "mlp": {"x": [-2, 1], "g": ["a", "b"]},
    "online": {"year": [2000, 2010], "age": [30, 50], "g": ["a", "b"]},
    "words": {"text": ["tea", "tea stranger"], "tag": ["", "hot"]},
}


def test_every_fixture_is_edited():
    assert {path.name for path in FIXTURES.iterdir()} == {f"{kind}-v1.json" for kind in NEW_ROWS}


def edited(kind, field, place, value, folder):
    """A fixture with one change, anywhere or within a field, and a fresh checksum."""
    document = json.loads((FIXTURES / f"{kind}-v1.json").read_text())
    found = list(places(document["model"][field] if field else document["model"]))
    node, key = found[place % len(found)]
    if value is ...:
        del node[key]
    else:
        node[key] = value
    text = json.dumps(document["model"], sort_keys=True)
    document["sha256"] = hashlib.sha256(text.encode()).hexdigest()
    (path := folder / "edited.json").write_text(json.dumps(document))

    return path


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(st.sampled_from(["packed", "levels"]), st.integers(0, 9), st.sampled_from(ODD))
def test_an_edited_root_is_refused_or_works(tmp_path_factory, kind, place, value):
    with suppress(rp.DataError):
        fit = rp.load(edited(kind, "root", place, value, tmp_path_factory.getbasetemp()))
        assert fit.cov.shape == (len(fit.se),) * 2
        assert len(fit.predict_interval(NEW_ROWS[kind])) == 2


@settings(derandomize=True, deadline=None, database=None, max_examples=600)
@given(st.sampled_from(list(NEW_ROWS)), st.integers(0, 999), st.sampled_from(ODD))
def test_an_edit_with_a_fresh_checksum_is_refused_or_works(tmp_path_factory, kind, place, value):
    path = edited(kind, None, place, value, tmp_path_factory.getbasetemp())

    with suppress(rp.DataError), warnings.catch_warnings():
        warnings.simplefilter("ignore", rp.PredictionWarning)
        fit = rp.load(path)
        fit.summary()
        assert len(fit.predict(NEW_ROWS[kind])) == 2


def test_no_edited_count_overflows(tmp_path):
    saved = json.loads((FIXTURES / "matrix-v1.json").read_text())["model"]
    counts = [k for k, (_, key) in enumerate(places(saved)) if key in ("nobs", "rank", "df_resid")]

    assert len(counts) == 3
    for place in counts:
        with pytest.raises(rp.DataError, match="impossible"):
            rp.load(edited("matrix", None, place, 10**400, tmp_path))


def test_nothing_that_a_fit_hands_out_can_change_it():
    fit = fitted("poisson")
    before = fit.summary(), fit.coef.index.name

    coef = fit.coef
    coef.iloc[0], coef.index.name = np.nan, "changed"
    fit.aliased.append("x")
    with pytest.raises(ValueError, match="read-only"):
        fit.convergence.x[0] = 9
    with pytest.raises(AttributeError):
        fit.status = "separated"

    assert (fit.summary(), fit.coef.index.name, fit.aliased) == (*before, [])
    assert copy.deepcopy(fit).drop1().equals(fit.drop1())
