"""Fits that are streamed under a tiny budget, against the same fits in memory."""

import os
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import raphson as rp
from raphson import families
from raphson.errors import DataError, MissingDataWarning
from raphson.intake.opening import opened
from raphson.intake.request import Request

N, TINY = 1500, "160kB"
RIGHT = "x + z + g"


def simulated():
    rng = np.random.default_rng(0)
    x, z, g = rng.normal(size=N), rng.uniform(1, 3, N), rng.integers(4, size=N)
    eta = 0.4 * x - 0.2 * z + 0.2 * g
    mean = np.exp(eta)
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "g": np.array(list("abcd"))[g],
            "twice": 2 * x,
            "site": [f"{k:03}" for k in rng.integers(40, size=N)],
            "w": rng.integers(3, size=N),
            "normal": eta + rng.normal(size=N),
            "ill": np.where(rng.logistic(size=N) < eta, "yes", "no"),
            "cured": (g == 3) | (rng.random(N) < 0.5),
            "kind": np.array(list("pqr"))[np.digitize(eta + rng.logistic(size=N), [-0.5, 0.5])],
            "count": rng.poisson(mean * rng.gamma(2, 0.5, N)),
            "size": rng.gamma(4, mean / 4),
        }
    )


FRAME = simulated()


@pytest.fixture(autouse=True)
def scratch(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("scratch")
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    assert os.listdir(folder) == []


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Sorted, so that each response class and each level is absent from most parts."""
    folder, rows = tmp_path_factory.mktemp("files"), FRAME.sort_values(["ill", "g", "x"])
    for k in range(3):
        rows[k * 500 : k * 500 + 500].to_csv(folder / f"{k}.csv", index=False)
    return folder / "*.csv"


def fitted(*arguments, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return rp.glm(*arguments, **options), [warning.category for warning in caught]


def assert_streams_alike(model, data, memory=TINY, **options):
    request = Request(model, data, families.resolve("gaussian", None), {}, memory=memory)
    if not isinstance(model, str) or model.startswith("normal"):
        with opened(request) as inputs:
            assert len(inputs.distant[0].store.parts) > 3
    whole, expected = fitted(model, data, **options)
    fit, found = fitted(model, data, memory=memory, **options)

    assert (fit.terms, fit.status, fit.nobs) == (whole.terms, whole.status, whole.nobs)
    assert (fit.aliased, fit.diverging, found) == (whole.aliased, whole.diverging, expected)
    assert fit.deviance == pytest.approx(whole.deviance, rel=1e-6)
    assert_allclose(fit.coef, whole.coef, rtol=0, atol=2e-5)  # no standard error is below 0.02
    if not {"l1", "l2"} & set(options):
        assert_allclose(fit.se, whole.se, rtol=1e-4)
    return fit


CASES = {
    "gaussian": ("normal", {}),
    "binomial": ("ill", {"family": "binomial"}),
    "probit": ("ill", {"family": "binomial", "link": "probit"}),
    "multinomial": ("kind", {"family": "multinomial"}),
    "poisson": ("count", {"family": "poisson", "exposure": "z"}),
    "gamma": ("size", {"family": "gamma", "link": "log"}),
    "exponential": ("size", {"family": "exponential"}),
    "geometric": ("count", {"family": "geometric"}),
    "inverse gaussian": ("size", {"family": "inverse_gaussian", "link": "log"}),
    "negative binomial": ("count", {"family": "negative_binomial"}),
    "tweedie": ("count", {"family": families.Tweedie(power=1.5)}),
    "weights": ("normal", {"weights": "w"}),
    "frequency": ("count", {"family": "poisson", "frequency": "w"}),
    "lasso": ("ill", {"family": "binomial", "l1": 15}),
    "ridge": ("ill", {"family": "binomial", "l2": 30, "standardize": True}),
    "hc1": ("count", {"family": "poisson", "covariance": "hc1"}),
    "hc3": ("normal", {"covariance": "hc3"}),
    "clustered": ("ill", {"family": "binomial", "cluster": "site"}),
    "firth": ("cured", {"family": "binomial", "firth": True}),
}


@pytest.mark.parametrize(("response", "options"), CASES.values(), ids=CASES)
def test_a_streamed_fit_is_the_fit_in_memory(files, response, options):
    assert_streams_alike(f"{response} ~ {RIGHT}", files, **options)


def test_separation_and_aliasing(files):
    assert assert_streams_alike(f"cured ~ {RIGHT}", files, family="binomial").diverging == [
        "g[T.d]"
    ]
    assert assert_streams_alike(f"normal ~ {RIGHT} + twice", files).aliased == ["twice"]


@pytest.mark.parametrize("memory", ["30kB", "160kB"])
def test_transforms_and_codes_for_any_size_of_part(files, memory):
    fit = assert_streams_alike("normal ~ poly(x, 2) + scale(z) * g + C(site)", files, memory)

    assert "C(site)[T.007]" in fit.terms


def test_threads_do_not_change_a_bit(files):
    one, three = (rp.glm(f"normal ~ {RIGHT}", files, memory=TINY, threads=k) for k in (1, 3))

    assert_array_equal(one.coef, three.coef)


def test_sgd_is_right_on_sorted_files(files):
    exact = rp.glm(f"ill ~ {RIGHT}", FRAME, family="binomial")
    fit, _ = fitted(f"ill ~ {RIGHT}", files, family="binomial", solver="sgd", memory="50kB")

    assert np.abs((fit.coef - exact.coef) / exact.se).max() < 0.3


def test_lots_have_every_row_once_and_are_each_typical(files):
    family = families.resolve("binomial", None)
    request = Request(f"ill ~ {RIGHT}", files, family, {}, memory="20kB")
    with opened(request) as inputs:
        lots = list(inputs.distant[0].lots(np.random.default_rng(1)))
        ordered = np.concatenate([lot.y for lot in inputs.distant[0].lots(None)])
        assert len(lots) > 3
        assert_allclose([lot.y.mean() for lot in lots], ordered.mean(), atol=0.1)
        x = np.concatenate([lot.block.dense[:, 0] for lot in lots])
        assert_array_equal(np.sort(x), np.sort(FRAME.x))
        assert_array_equal(ordered, np.sort(FRAME.ill == "yes"))


def test_parquet_and_a_polars_query(tmp_path):
    FRAME.assign(g=pd.Categorical(FRAME.g, list("dcab"))).to_parquet(tmp_path / "a.parquet")

    fit = assert_streams_alike(f"normal ~ {RIGHT}", tmp_path / "a.parquet", "50kB")
    assert fit.terms[3:] == ("g[T.c]", "g[T.a]", "g[T.b]")
    assert_streams_alike(f"normal ~ {RIGHT}", pl.from_pandas(FRAME).lazy(), "30kB")


@pytest.mark.parametrize("memory", ["1kB", "1MB"])
def test_blank_rows_are_not_incomplete_rows_but_keep_their_place(tmp_path, memory):
    rows = "".join(f"{k % 7},{k % 5},note\n,,\n" for k in range(150))
    (path := tmp_path / "a.csv").write_text("y,x,other\n" + rows)
    fit = rp.glm("y ~ x", path, memory=memory)
    with pytest.warns(rp.PredictionWarning):
        assert np.isnan(fit.predict(path)).tolist() == [False, True] * 150

    path.write_text("y,x,other\n" + rows + ",,note\n1,,\n")
    with pytest.warns(MissingDataWarning, match=r"\(y: 1, x: 2\)"):
        assert rp.glm("y ~ x", path, memory=memory).nobs == 150


@pytest.mark.parametrize("memory", ["1kB", "1MB"])
def test_a_text_that_says_total_is_not_a_row_of_totals(tmp_path, memory):
    (path := tmp_path / "a.csv").write_text("y,note\n" + "1,good buy\n0,bad\n" * 90 + "1,Total\n")

    assert rp.glm("y ~ words(note)", path, l2=1, memory=memory).nobs == 181
    with pytest.raises(DataError, match="row of totals at line 182"):
        rp.glm("y ~ note", path, memory=memory)


@pytest.mark.parametrize("last", ["1,<5,a", "1,inf,a", "-1,2,a", "1,2,A", "1,2,#REF!"])
def test_errors_are_those_of_the_fit_in_memory(tmp_path, last):
    rows = "".join(f"{k % 7},{k % 5},{'ab'[k % 2]}\n" for k in range(300))
    (path := tmp_path / "a.csv").write_text(f"y,x,g\n{rows}{last}\n")
    said = []
    for memory in ("1MB", "1kB"):
        with pytest.raises(DataError) as error:
            rp.glm("y ~ x + g", path, family="poisson", memory=memory)
        said.append(str(error.value))

    assert said[0] == said[1]


def test_an_interrupt_removes_the_folder(files, scratch, monkeypatch):
    def interrupted(*_):
        assert os.listdir(scratch)
        raise KeyboardInterrupt

    monkeypatch.setattr(sys.modules[rp.glm.__module__], "fit_request", interrupted)
    with pytest.raises(KeyboardInterrupt):
        rp.glm(f"normal ~ {RIGHT}", files, memory=TINY)


def test_reading_shows_progress(files, capsys):
    rp.glm(f"normal ~ {RIGHT}", files, memory=TINY, progress=True)

    assert "raphson: reading row" in capsys.readouterr().err


@pytest.mark.parametrize("layout", ["C", "F", "float32"])
def test_a_memmap(tmp_path, layout):
    X = FRAME[["x", "z"]].to_numpy()
    np.save(tmp_path / "X.npy", X.astype(layout) if len(layout) > 1 else np.array(X, order=layout))
    X = np.load(tmp_path / "X.npy", mmap_mode="r")

    assert_streams_alike(X, FRAME["count"], "10kB", family="poisson", cluster=FRAME.site)
    assert_streams_alike(X, FRAME.normal, "10kB", weights=FRAME.w.to_numpy(), offset=1.0)
    with pytest.raises(DataError, match="y has 1,499 values, but the data have 1,500"):
        rp.glm(X, FRAME.normal[1:], memory="10kB")


def test_changes_to_a_copy_on_write_map_are_fitted_and_kept(tmp_path):
    np.save(tmp_path / "X.npy", FRAME[["x", "z"]].to_numpy())
    X = np.load(tmp_path / "X.npy", mmap_mode="c")
    X[1400, 1] = np.nan

    with pytest.raises(DataError, match="nan at row 1400, column 1"):
        rp.glm(X, FRAME.normal, memory="10kB")
    assert np.isnan(X[1400, 1])


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_memmaps_pages_do_not_stay_resident(tmp_path):
    rng = np.random.default_rng(0)
    np.save(tmp_path / "big.npy", rng.normal(size=(100_000, 10)))
    X = np.load(tmp_path / "big.npy", mmap_mode="r")
    rp.glm(X, rng.normal(size=len(X)), memory="7MB")

    own = Path("/proc/self/smaps").read_text().split(str(tmp_path / "big.npy"))[1]
    assert int(own.split("Rss:")[1].split()[0]) == 0
