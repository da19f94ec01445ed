"""Fits on Dask's local scheduler, and on a cluster of worker processes."""

import gzip
import json
import os
import signal
import time
from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from distributed import LocalCluster
from test_cli import run
from test_scattered import assert_same
from threadpoolctl import threadpool_info

import raphson as rp
from raphson import cluster
from raphson.cluster import Session, files

N, FORMULA = 6000, "y ~ x + z + g"


@pytest.fixture(scope="module")
def workers():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as running:
        yield running


@pytest.fixture
def client(workers):
    with cluster.connected(workers.scheduler_address) as connection:
        yield connection


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(3)
    frame = pd.DataFrame({"x": rng.normal(size=N), "z": rng.normal(50, 1, N)}, np.arange(N) * 2)
    frame["g"] = [*rng.choice(["m", "z"], N - 300), *rng.choice(["a", "m"], 300)]
    frame["y"] = (rng.logistic(size=N) < frame.x + (frame.g == "a")) * 1
    frame["w"], frame["k"] = rng.uniform(1, 2, N), rng.choice([2, 10, 33], N)
    return frame


def partitioned(frame, edges=(0, 0, 2500, 2500, 4000, 5700, N)):
    parts = [frame.iloc[a:b] for a, b in pairwise(edges)]
    return dd.from_map(lambda k: parts[k], range(len(parts)), meta=frame.iloc[:0])


@pytest.fixture
def rounds(monkeypatch):
    """A list that grows at each round, and whose ``before`` is called first."""

    class Rounds(list):
        def before(self, parts):
            pass

    seen, reduce = Rounds(), Session.reduce

    def counted(self, work, merge, parts):
        seen.before(parts)
        seen.append(work)
        return reduce(self, work, merge, parts)

    monkeypatch.setattr(Session, "reduce", counted)
    return seen


def assert_nothing_is_kept(client):
    deadline = time.monotonic() + 20
    while (kept := client.who_has()) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert not kept


def test_a_cluster_gives_the_fit_of_statsmodels_in_at_most_eight_rounds(client, data, rounds):
    fit = rp.glm(FORMULA, partitioned(data), family="binomial")

    peer = smf.glm(FORMULA, data, family=sm.families.Binomial()).fit(tol=1e-12)
    assert ((fit.coef - peer.params) / peer.bse).abs().max(skipna=False) < 1e-3
    assert fit.se.to_dict() == pytest.approx(peer.bse.to_dict(), rel=1e-3)
    assert len(rounds) <= 8
    assert_nothing_is_kept(client)


def test_a_data_error_on_a_worker_reaches_the_user_and_nothing_stays(client, data):
    bad = data.assign(x=data.x.where(~data.index.isin([8002, 11500]), np.inf))

    with pytest.raises(rp.DataError, match=r"inf in row 2 \(index 8002\) of partition 4"):
        rp.glm(FORMULA, partitioned(bad), family="binomial")

    assert_nothing_is_kept(client)


def test_persisted_arrays_outlive_a_fit_on_the_cluster(client, data):
    X, y = data[["x", "z"]].to_numpy(), data.y.to_numpy()
    chunks = da.from_array(X, (1000, 2)).persist(), da.from_array(y, 1700).persist()

    fit = rp.glm(*chunks, family="binomial")

    assert_same(fit, rp.glm(X, y, family="binomial"))
    assert fit.predict(chunks[0]).compute() == pytest.approx(fit.predict(X))


def test_workers_hold_blas_to_one_thread(client):
    def threads(_):
        return max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")

    def raise_limit():
        from threadpoolctl import threadpool_limits

        threadpool_limits(2, "blas")

    client.run(raise_limit)
    assert Session(da.ones(1)).reduce(threads, max, [[0], [1]]) == 1


def test_a_worker_killed_in_mid_fit_changes_nothing(client, data, rounds):
    frame, killed = partitioned(data), []
    healthy = rp.glm(FORMULA, frame, family="binomial")
    rounds.clear()

    def kill(parts):
        if len(rounds) == 4:
            (holder, *_), *_ = client.who_has([parts[1][0]]).values()
            killed.append(client.run(os.getpid, workers=[holder])[holder])
            os.kill(killed[0], signal.SIGKILL)

    rounds.before = kill
    fit = rp.glm(FORMULA, frame, family="binomial")

    assert killed
    assert np.array_equal(fit.estimates, healthy.estimates)
    assert np.array_equal(fit.errors, healthy.errors)


def test_a_wide_healthy_fit_of_unknown_chunks_takes_at_most_eight_rounds(rounds):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100_000, 30))
    y = rng.logistic(size=len(X)) < X @ rng.normal(0, 0.3, 30)
    rows = da.from_array(X, (25_000, 30))
    kept = rows[:, 0] > -9

    fit = rp.glm(rows[kept], da.from_array(y, 25_000)[kept], family="binomial")

    assert_same(fit, rp.glm(X, y, family="binomial"))
    assert len(rounds) <= 8


def test_rare_events_in_rare_levels_take_no_more_rounds(rounds):
    rng, n = np.random.default_rng(0), 200_000
    shares = np.arange(1, 31) ** -1.3
    frame = pd.DataFrame({"g": rng.choice(30, n, p=shares / shares.sum()), "x": rng.normal(size=n)})
    frame["y"] = rng.logistic(size=n) < frame.x + rng.normal(0, 0.7, 30)[frame.g] - 4

    fit = rp.glm("y ~ x + C(g)", dd.from_pandas(frame, 2), family="binomial")

    assert_same(fit, rp.glm("y ~ x + C(g)", frame, family="binomial"))
    assert len(rounds) <= 8


def test_vectors_are_paired_with_x_whatever_their_chunks(data):
    X, y, w = data[["x", "z"]].to_numpy(), data.y.to_numpy(), data.w.to_numpy()
    frame, groups = partitioned(data), np.arange(N) % 37
    whole = rp.glm(X, y, family="binomial", weights=w, cluster=groups, offset=0.1)

    for rows, response, weights in [
        (da.from_array(X, ((0, 10, 5990, 0), 1)), da.from_array(y, 700), w),
        (frame[["x", "z"]].values, data.y, partitioned(data, (0, 1, 1, N)).w),
    ]:
        extras = {"weights": weights, "cluster": da.from_array(groups, 999), "offset": 0.1}
        assert_same(rp.glm(rows, response, family="binomial", **extras), whole)
    assert rp.glm(frame[["x", "z"]], frame.y).terms == ("Intercept", "x", "z")
    with pytest.raises(rp.DataError, match="y and X have different index labels"):
        rp.glm(frame[["x", "z"]], data.y[::-1])
    with pytest.raises(rp.DataError, match="y has 5,999 values, but the data have 6,000 rows"):
        rp.glm(da.from_array(X, 1000), y[1:])


def test_a_series_serves_as_weights_and_an_array_is_refused(data):
    frame = partitioned(data)

    assert_same(rp.glm("z ~ .", frame, weights=frame.w), rp.glm("z ~ .", data, weights=data.w))
    with pytest.raises(rp.DataError, match="name of one of their columns"):
        rp.glm(FORMULA, frame, weights=data.w)


def test_separation_and_aliasing_are_found(data):
    data = data.assign(y=data.y * (data.g != "a"), twice=2 * data.x)
    with pytest.warns(rp.RaphsonWarning):
        fit, whole = (
            rp.glm("y ~ x + twice + C(g, ref='m')", rows, family="binomial")
            for rows in (partitioned(data), data)
        )

    assert (fit.status, fit.aliased) == ("separated", ["twice"])
    assert fit.estimates == pytest.approx(whole.estimates, abs=1e-5, nan_ok=True)


def test_a_path_is_the_one_in_memory(data):
    options = {"family": "binomial", "steps": 4, "standardize": True}

    found, whole = (rp.path(FORMULA, rows, **options) for rows in (partitioned(data), data))

    assert found.estimates.toarray() == pytest.approx(whole.estimates.toarray(), abs=1e-4)


def never(*_, **__):
    raise AssertionError("nothing should have been computed")


@pytest.mark.parametrize("kind", ["mean", "link", "class"])
@pytest.mark.parametrize("response", ["y", "g"])
def test_predictions_are_lazy_and_aligned(data, kind, response):
    family = {"y": "binomial", "g": "multinomial"}[response]
    X, frame = data[["x", "z"]], partitioned(data)
    fit = rp.glm(f"{response} ~ x + z", data, family=family)
    plain = rp.glm(X.to_numpy(), data[response], family=family)

    with dask.config.set(scheduler=never):
        labelled, array = fit.predict(frame, kind), plain.predict(frame[["x", "z"]].values, kind)

    expected = fit.predict(data, kind)
    assert labelled.compute().index.equals(data.index)
    for found in labelled.compute().to_numpy(), array.compute():
        assert found.ravel().tolist() == pytest.approx(expected.ravel().tolist(), abs=1e-6)


def test_predictions_take_offsets_of_their_own_kind(data):
    X, frame = data[["x"]].to_numpy(), partitioned(data)
    fit, plain = rp.glm("z ~ x", data, offset="w"), rp.glm(X, data.z, offset=data.w)
    expected = pytest.approx(fit.predict(data))

    assert fit.predict(frame).compute().to_numpy() == expected
    assert fit.predict(frame[["x"]], offset=frame.w).compute().to_numpy() == expected
    offset = da.from_array(data.w.to_numpy(), 777)
    assert plain.predict(da.from_array(X, 1000), offset=offset).compute() == expected
    with pytest.raises(rp.DataError, match="offset must be a number, a column's name or a Dask"):
        fit.predict(frame, offset=data.w)
    with pytest.raises(rp.DataError, match="no column 'x'"):
        fit.predict(frame[["w"]])


def test_what_needs_every_row_is_refused_before_any_work(data):
    frame = partitioned(data)
    fit = rp.glm(FORMULA, frame, family="binomial")

    with dask.config.set(scheduler=never):
        for member in (
            fit.residuals,
            fit.drop1,
            fit.influence,
            fit.marginal_effects,
            lambda: fit.conf_int(method="profile"),
            lambda: fit.predict_interval(frame),
            lambda: rp.step(fit),
        ):
            with pytest.raises(rp.DataError, match=r"Dask collection.*\.compute\(\)"):
                member()
        with pytest.raises(ValueError, match="stochastic solver"):
            rp.glm(FORMULA, frame, family="binomial", solver="sgd")
    assert (fit.residuals(data=data) ** 2).sum() == pytest.approx(fit.deviance)


def test_files_are_read_as_they_are_in_memory(data, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "BLOCK", 50_000)
    data[:4000].to_csv(tmp_path / "a.csv", index=False)
    last = data[4000:].iloc[:, ::-1].to_csv(index=False, sep=";")
    (tmp_path / "b.csv.gz").write_bytes(gzip.compress(last.encode()))
    data[:4000].to_parquet(tmp_path / "a.parquet")
    data[4000:].to_parquet(tmp_path / "b.parquet")
    whole = rp.glm("z ~ x + g + C(k)", data)

    for pattern in "*.csv*", "*.parquet":
        frame = cluster.read(tmp_path / pattern, ["Z", "x", "g", "k"])
        assert list(frame.columns) == ["x", "z", "g", "k"]
        assert_same(rp.glm("z ~ x + g + C(k)", frame), whole)
    assert cluster.read(tmp_path / "a.csv").npartitions > 3


@pytest.mark.parametrize("block", [300, 2**20])
@pytest.mark.parametrize(
    ("last", "reason"),
    [("4950,300,Total", "row of totals"), ('1,2,"open\n3,4,p\n5,6,q', "quot")],
)
def test_rows_that_would_falsify_a_fit_are_refused(tmp_path, monkeypatch, block, last, reason):
    monkeypatch.setattr(files, "BLOCK", block)
    rows = "".join(f"{k},{k % 7},{'pq'[k % 2]}\n" for k in range(100))
    (path := tmp_path / "a.csv").write_text(f"\ufeffx,y,g\n{rows},\n", encoding="utf-8")
    assert_same(rp.glm("y ~ x + g", cluster.read(path)), rp.glm("y ~ x + g", path))

    path.write_text(f"x,y,g\n{rows}{last}\n")
    for formula in "y ~ x", "y ~ x + g":
        with pytest.raises(rp.DataError, match=reason):
            rp.glm(formula, cluster.read(path))


def test_bad_files_are_named(tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n1,2\n3,4,5\n")
    (tmp_path / "b.csv").write_text("x,z\n1,2\n")

    with pytest.raises(rp.DataError, match=r"a\.csv: The rows are ragged: line 3 has 3"):
        rp.glm("y ~ x", cluster.read(tmp_path / "a.csv"))
    (tmp_path / "a.csv").write_text("x,y\n1,2\n")
    with pytest.raises(rp.DataError, match=r"b\.csv has no column 'y'"):
        cluster.read(tmp_path / "*.csv")
    with pytest.raises(FileNotFoundError, match="No file matches"):
        cluster.read(tmp_path / "*.parquet")


@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ ."])
def test_the_command_line_takes_a_scheduler(workers, data, tmp_path, formula):
    data[["y", "x", "g"]].to_csv(path := tmp_path / "rows.csv", index=False)
    options = "--family", "binomial", "--json", "--scheduler", workers.scheduler_address

    fitted = json.loads(run("fit", str(path), formula, *options).stdout)

    exact = rp.glm("y ~ x + g", data, family="binomial")
    assert fitted["coef"] == pytest.approx(exact.coef.to_dict(), abs=1e-5)


def test_cross_validation_does_not_collect_a_dask_frame(data):
    with pytest.raises(rp.DataError, match="compute"):
        rp.cv("y ~ x", partitioned(data))
