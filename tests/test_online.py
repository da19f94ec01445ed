"""Learning from a stream."""

import gzip
import io
import json
import pickle
import sys
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import sparse, special
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss

import raphson as rp
from raphson.models.files import write_model
from raphson.online import feed as feeding
from raphson.online.feed import feed
from raphson.online.mixing import mixed

FORMULA = "event ~ year + log(income) + g + g:age"


def people(n, seed=0):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"year": rng.normal(2005, 10, n), "income": rng.lognormal(10.5, 0.7, n)})
    rows["age"] = 0.95 * rows.year - 1860 + rng.normal(0, 3, n)
    rows["g"] = rng.choice(list("cabd"), n, p=[0.5, 0.3, 0.15, 0.05])
    rows["h"] = rng.choice(["u", "v", "w"], n)
    eta = 0.1 * (rows.year - 2005) - 0.06 * (rows.age - 45) + 4e-6 * rows.income
    eta = (eta + rows.g.map({"a": 0, "b": 0.6, "c": -0.7, "d": 1}).astype(float)).to_numpy()
    return rows.assign(
        event=np.where(eta + rng.logistic(size=n) > 0, "yes", "no"),
        price=1e9 + 1e5 * (eta + rng.normal(0, 0.5, n)),
        visits=rng.poisson(np.exp(eta + 3)),
        cost=rng.gamma(2, np.exp(eta + 9)),
        pick=np.array(list("zyx"))[(np.outer(eta, [1, -1, 0]) + rng.gumbel(size=(n, 3))).argmax(1)],
    )


def one_by_one(learner, rows):
    for row in rows.to_dict("records"):
        learner.update(row)
    return learner


def everything(learner):
    return json.dumps(learner.__reduce__()[1])


@pytest.mark.parametrize(
    ("response", "family", "theirs"),
    [
        ("I(event == 'yes')", "binomial", sm.families.Binomial()),
        ("price", "gaussian", sm.families.Gaussian()),
        ("visits", "poisson", sm.families.Poisson()),
        ("cost", "gamma", sm.families.Gamma(sm.families.links.Log())),
    ],
)
def test_one_pass_over_raw_columns_predicts_almost_as_the_exact_fit(response, family, theirs):
    rows = people(16_000).assign(y=lambda t: t.get(response, t.event == "yes"))
    rows["y"] = rows.y.astype(float)
    train, test, terms = rows[:8000], rows[8000:], "year + income + age + g"
    exact = smf.glm(f"y ~ {terms}", train, family=theirs).fit().predict(test)

    learner = rp.Online(f"{response} ~ {terms}", family).update(train)

    best = theirs.deviance(test.y, exact)
    assert theirs.deviance(test.y, learner.predict(test)) < 1.005 * best
    assert learner.loss == pytest.approx(best / len(test) / 2, rel=0.15)


@pytest.mark.parametrize(
    "terms",
    ["g * h * age", "0 + g + h", "g:h", "age:g + h", "C(g, ref='c') * poly(age, 2) + age:income"],
)
def test_coefficients_are_those_of_glm_when_levels_arrive_late(terms):
    rows, rng = people(12_000), np.random.default_rng(1)
    effect = rows.g.map({"a": 1, "b": 3, "c": -2, "d": 0}) * rows.h.map({"u": 1, "v": 2, "w": -1})
    rows["y"] = effect * rows.age / 45
    rows["y"] = rp.glm(f"y ~ {terms}", rows).predict(rows) + rng.normal(0, 0.3, len(rows))
    early = rows[:60].query("g != 'a' and h != 'u'").sample(40, replace=True, random_state=0)
    exact = rp.glm(f"y ~ {terms}", rows)

    learner = rp.Online(f"y ~ {terms}").update(early).update(rows)

    assert list(learner.coef.index) == list(exact.coef.index)
    assert np.std(learner.predict(rows) - exact.predict(rows)) < 0.03
    if "poly" not in terms:
        assert (np.abs(learner.coef - exact.coef) < 4 * exact.se).all()


def test_a_given_step_is_textbook_sgd_and_each_row_is_scored_before_it_is_learnt():
    rng = np.random.default_rng(0)
    X, y, w, shift = rng.normal(size=(60, 3)), rng.integers(0, 2, 60), *rng.random((2, 60))
    solver = rp.solvers.SGD(0.3, schedule="sqrt")
    learner, beta, losses, right = rp.Online(family="binomial", solver=solver), np.zeros(4), [], []
    for t, x in enumerate(np.c_[np.ones(60), X]):
        p = special.expit(x @ beta + shift[t])
        losses.append(-np.log(p if y[t] else 1 - p))
        right.append((p > 0.5) == y[t])
        beta -= 0.3 / np.sqrt(t + 1) * w[t] * (p - y[t]) * x
        learner.update(X[t], y[t], weights=w[t], offset=shift[t])

    assert learner.coef.to_numpy() == pytest.approx(beta, rel=1e-9)
    assert learner.loss == pytest.approx(np.average(losses[1:], weights=w[1:]))
    assert learner.accuracy == pytest.approx(np.average(right[1:], weights=w[1:]))
    with pytest.raises(rp.DataError, match="pass offset="):
        learner.predict(X)


def test_rows_one_at_a_time_are_learnt_as_an_unshuffled_batch_is():
    rows = people(400).assign(note=lambda t: t.h + " Said " + t.event + " " + t.h, w=2.0)
    formula = f"{FORMULA} + h:g + words(note, ngrams=2, buckets=64) + offset(age / 99)"

    def make():
        solver = rp.solvers.AdaGrad(shuffle=False)
        return rp.Online(formula, "binomial", solver=solver, weights="w").update(rows[:100])

    single, batch = one_by_one(make(), rows[100:]), make().update(rows[100:])

    assert single.predict(rows) == pytest.approx(batch.predict(rows), rel=1e-6)
    assert single.loss == pytest.approx(batch.loss)


@pytest.mark.parametrize("kind", ["mean", "link"])
def test_one_row_is_predicted_as_it_is_among_others(kind):
    rows = people(300).assign(note=lambda t: t.h + " said " + t.event)
    formula = f"{FORMULA} + h + words(note, buckets=64) + offset(age / 99)"
    learner, new = rp.Online(formula, "binomial").update(rows), rows[:5].drop(columns="event")
    wide = np.random.default_rng(0).normal(3, 2, (300, 140))
    plain = rp.Online(family="poisson").update(wide, rows.visits)

    alone = [learner.predict(row, kind) for row in new.to_dict("records")]

    assert np.concatenate(alone) == pytest.approx(learner.predict(new, kind), rel=1e-9)
    assert plain.predict(wide[0], kind) == pytest.approx(plain.predict(wide, kind)[:1], rel=1e-9)


@pytest.mark.parametrize("width", [6, 130])
def test_large_batches_and_single_rows_take_turns(width):
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(24_000, width)) + rng.normal(size=(24_000, 1))
    y = Z @ rng.normal(0, width**-0.5, width) + rng.logistic(size=len(Z)) > 0
    X = np.c_[(Z + 20) * np.geomspace(0.01, 1e4, width), np.full(len(Z), 0.1)]
    best = log_loss(
        y[16_000:], LogisticRegression().fit(Z[:16_000], y[:16_000]).predict_proba(Z)[16_000:]
    )
    learner = rp.Online(family="binomial")

    for part in np.split(np.arange(16_000), [5, 6000, 6001, 6100]):
        learner = pickle.loads(pickle.dumps(learner.update(X[part], y[part])))

    assert (learner.nobs, learner.coef.iloc[-1]) == (16_000, 0)
    assert log_loss(y[16_000:], learner.predict(X[16_000:])) < 1.01 * best
    assert learner.loss == pytest.approx(best, rel=0.1)


@pytest.mark.parametrize(("value", "said"), [(np.nan, "nan at row 1500"), (1e200, "overflow")])
def test_a_large_batch_with_a_wild_cell_changes_nothing(value, said):
    X = np.random.default_rng(0).normal(size=(2000, 2))
    learner = rp.Online().update(X, X[:, 0])
    before, X[1500, 1] = everything(learner), value

    with pytest.raises(rp.DataError, match=said):
        learner.update(X, X[:, 0])

    assert everything(learner) == before


def test_a_large_batch_unlike_the_last_is_noticed():
    X = np.random.default_rng(0).normal(size=(2000, 2))
    learner = rp.Online().update(X, X[:, 0])

    with pytest.warns(rp.OrderWarning):
        learner.update(X, X[:, 0] + 3)


@pytest.mark.parametrize("size", [500, 20_000])
def test_a_far_flung_row_does_not_freeze_a_log_link(size):
    rng = np.random.default_rng(0)
    X = rng.lognormal(0, 1.5, (20_000, 8))
    y = rng.poisson(np.exp(np.clip(X @ rng.normal(0, 0.01, 8), -4, 4)))
    exact = sm.GLM(y, sm.add_constant(X), sm.families.Poisson()).fit()
    learner = rp.Online(family="poisson")

    for start in range(0, len(y), size):
        learner.update(X[start : start + size], y[start : start + size])

    assert np.median(np.abs(learner.predict(X) / exact.mu - 1)) < 0.02


def test_the_ridge_is_on_the_summed_loss_in_the_users_units():
    rng = np.random.default_rng(0)
    X = rng.normal(5, [1, 0.1, 10], (10_000, 3))
    y = X @ [2, 30, 0.1] + rng.normal(size=10_000)

    learner = rp.Online(l2=3000).update(X, y)

    assert learner.coef.to_numpy()[1:] == pytest.approx(Ridge(3000).fit(X, y).coef_, rel=0.06)


@pytest.mark.parametrize("width", [40, 2000])
def test_sparse_rows_come_close_to_scikit_learn(width):
    rng = np.random.default_rng(0)
    columns = rng.zipf(1.3, 120_000) % width
    X = sparse.csr_array((np.ones(120_000), columns, np.arange(12_001) * 10), (12_000, width))
    y = X @ rng.normal(0, 0.4, width) + rng.logistic(size=12_000) > 0
    exact = LogisticRegression(alpha=5).fit(X[:8000].copy(), y[:8000]).predict_proba(X[8000:])

    learner = rp.Online(family="binomial", l2=5).update(X[:7990], y[:7990])
    for i in range(7990, 8000):
        learner.update(X[[i]], y[i])

    assert learner.nobs == 8000
    assert log_loss(y[8000:], learner.predict(X[8000:])) < 1.03 * log_loss(y[8000:], exact)


def test_a_late_class_takes_its_sorted_place():
    rows = people(8000)
    X = (rows[["year", "age"]] - [2005, 45]).to_numpy()
    exact = LogisticRegression(alpha=1e-9).fit(X, rows.pick).predict_proba(X)
    learner = rp.Online("pick ~ year + age", "multinomial").update(rows.query("pick == 'z'")[:3])
    assert list(learner.predict(rows[:2], "class")) == ["z", "z"]

    learner.update(rows)

    assert learner.classes == ("x", "y", "z")
    assert list(learner.coef.columns) == ["y", "z"]
    assert np.abs(learner.predict(rows) - exact).mean() < 0.01
    assert "Reference class: x" in learner.summary()


@pytest.mark.parametrize("family", ["binomial", "hinge"])
@pytest.mark.parametrize("labels", [("ham", "spam"), ("No", "YES"), (False, True), (0, 1)])
@pytest.mark.parametrize("first", [0, 1])
def test_the_event_does_not_depend_on_which_label_comes_first(family, labels, first):
    learner = rp.Online("y ~ x", family)
    for k in [first] * 5 + [0, 1] * 20:
        learner.update({"x": 7.0 + k, "y": labels[k]})

    assert learner.classes == labels
    assert learner.coef["x"] > 0
    assert tuple(learner.predict({"x": [7, 8]}, "class")) == labels


def test_listed_classes_and_declared_orders_are_kept():
    rows = people(50).assign(h=lambda t: pd.Categorical(t.h, ["w", "u", "v"]))
    learner = rp.Online("event ~ h", "binomial", classes=["yes", "no"]).update(rows)

    assert "Event: no" in learner.summary()
    assert list(learner.coef.index) == ["Intercept", "h[T.u]", "h[T.v]"]
    with pytest.raises(rp.DataError, match='"maybe" in row 1, beyond the 2 classes'):
        learner.update({"event": "maybe", "h": "u"})
    with pytest.warns(rp.PredictionWarning, match="unseen level"):
        assert np.isnan(learner.predict({"h": "new"}))


def test_words_are_hashed_and_may_be_new():
    learner = rp.Online("label ~ words(text)", "binomial")
    for _ in range(20):
        learner.update({"label": "spam", "text": "WIN a prize"})
        learner.update({"label": "ham", "text": "a lunch today?"})
    again = pickle.loads(pickle.dumps(learner))

    assert list(again.predict({"text": ["win now", "late lunch"]}, "class")) == ["spam", "ham"]
    assert len(everything(learner)) < 5000


def test_named_weights_and_exposure_give_the_weighted_rate():
    rng = np.random.default_rng(0)
    years, w = rng.uniform(1, 900, 6000), rng.choice([1e3, 4e3], 6000)
    rows = pd.DataFrame({"n": rng.poisson(years * w / 1e5), "years": years, "w": w})

    learner = rp.Online("n ~ .", "poisson").update(rows[:5000], weights="w", exposure="years")
    one_by_one(learner, rows[5000:])

    assert learner.predict({"years": 1}) == pytest.approx(w @ rows.n / (w @ years), rel=0.02)


def test_large_claims_after_a_run_of_zeros_are_learnt():
    rng = np.random.default_rng(0)
    x = rng.normal(size=5000)
    learner = rp.Online(family=rp.families.Tweedie(power=1.5)).update(x[:5], np.zeros(5))

    learner.update(x, 5000 * rng.poisson(np.exp(x)))

    assert learner.coef.to_numpy() == pytest.approx([np.log(5000), 1], abs=0.05)


def test_missing_values_are_left_out_and_counted():
    learner = rp.Online("y ~ x + g")
    with pytest.warns(rp.MissingDataWarning, match=r"1 row was left out .*\(x: 1\)"):
        learner.update({"y": 1, "x": None, "g": "a"})
    learner.update({"y": [1, 2, np.nan], "x": [1, 2, 3], "g": ["a", "b", "c"]})
    learner.update({"y": 1, "x": np.nan, "g": "a"}).update({"y": 1, "x": 1, "g": "NA"})

    assert (learner.nobs, learner.left_out, learner.missing) == (2, 4, {"x": 2, "y": 1, "g": 1})
    assert list(learner.coef.index) == ["Intercept", "x", "g[T.b]"]
    assert "4 rows were left out" in learner.summary()


def test_a_transform_is_learnt_from_a_first_batch_or_refused():
    learner, rows = rp.Online("price ~ scale(year) + bs(age, df=4)"), people(3000)
    with pytest.raises(rp.DataError, match=r"scale\(year\) is learnt from the first batch"):
        learner.update(rows[:1])

    one_by_one(learner.update(rows[:2990]), rows[2990:])

    assert learner.coef["scale(year)"] == pytest.approx(1e5, rel=0.1)


@pytest.mark.parametrize(
    ("formula", "family", "solver"),
    [
        (FORMULA, "binomial", "auto"),
        ("pick ~ age + C(round(year)) + words(h, buckets=8)", "multinomial", "adam"),
        ("price ~ poly(year, 2) + h", "gaussian", "sgd"),
        (None, "hinge", "auto"),
    ],
)
@pytest.mark.parametrize("stop", [0, 1, 17])
def test_a_stopped_run_continues_bit_for_bit(tmp_path, formula, family, solver, stop):
    rows = people(400)
    parts = [rows[:40], *rows[40:70].to_dict("records"), rows[70:]]
    if formula is None:
        parts = [(np.array([part["year"], part["age"]]).T, part["event"]) for part in parts]
    whole, broken = (rp.Online(formula, family, solver=solver, l2=0.5) for _ in range(2))
    for k, part in enumerate(parts):
        if k == stop:
            broken.save(tmp_path / "model.json")
            broken = pickle.loads(pickle.dumps(rp.load(tmp_path / "model.json")))
        for learner in whole, broken:
            learner.update(*(part if formula is None else [part]))

    assert everything(broken) == everything(whole)
    assert broken.coef.equals(whole.coef)


def test_a_version_1_file_predicts_and_goes_on_learning():
    learner, rows = rp.load(Path(__file__).parent / "fixtures/online-v1.json"), people(4000)
    exact = smf.logit("I(1 * (event == 'yes')) ~ year + age + g", rows).fit(disp=0).predict(rows)

    assert learner.nobs == 4000
    assert np.abs(learner.predict(rows) - exact).mean() < 0.015
    assert learner.update({"event": "no", "year": 2000, "age": 30, "g": "e"}).nobs == 4001


@pytest.mark.parametrize(
    "damage",
    [
        lambda m: m["run"]["tally"].__setitem__(13, 1e9),
        lambda m: m["run"]["state"].pop(),
        lambda m: m["run"]["used"].__setitem__(0, 10**6),
        lambda m: m["run"]["frame"][0].__setitem__(0, "nan"),
        lambda m: m["columns"]["cells"].append([2, 9]),
        lambda m: m["response"]["levels"]["seen"].append("maybe"),
        lambda m: m.pop("solver"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, damage):
    model = json.loads((Path(__file__).parent / "fixtures/online-v1.json").read_text())["model"]
    damage(model)
    write_model(model, tmp_path / "bad.json")

    with pytest.raises(rp.DataError, match="edited or damaged"):
        rp.load(tmp_path / "bad.json")


@pytest.mark.parametrize("taught", [0, 50])
@pytest.mark.parametrize(
    ("column", "value", "said"),
    [
        ("income", -1.0, "not finite in row 30"),
        ("year", np.inf, "infinite value"),
        ("year", 1e200, "overflow at row 30"),
        ("event", "maybe", "beyond the 2 classes"),
    ],
)
def test_a_rejected_batch_changes_nothing(taught, column, value, said):
    learner, bad = rp.Online(FORMULA, "binomial").update(people(taught)), people(30, 1)
    bad.loc[3, "g"], bad.loc[4, "age"], bad.loc[29, column] = "new", np.nan, value
    before = everything(learner)

    with pytest.raises(rp.DataError, match=said):
        learner.update(bad)
    if taught:
        with pytest.raises(rp.DataError):
            learner.update(bad.to_dict("records")[-1])

    assert everything(learner) == before
    fresh = rp.Online(FORMULA, "binomial").update(people(taught))
    assert everything(learner.update(people(40, 2))) == everything(fresh.update(people(40, 2)))


@pytest.mark.parametrize(
    ("X", "y", "said"),
    [
        (np.ones(3), 1, "fitted to 2 columns"),
        (np.array([1, np.nan]), 1, "X has nan"),
        (np.ones(2), np.nan, "y is missing"),
        (np.ones((2, 2)), [1], "y has 1 values"),
        (np.full((500, 2), 30.0), np.ones(500), "lower the step"),
    ],
)
def test_rejected_arrays_change_nothing(X, y, said):
    learner = rp.Online(solver=rp.solvers.SGD(0.1)).update(np.eye(2), [1, 2])
    before = everything(learner)

    with pytest.raises(rp.DataError, match=said):
        learner.update(X, y)

    assert everything(learner) == before


def in_batches(learner, rows, size):
    for start in range(0, len(rows), size):
        learner.update(rows[start : start + size])
    return learner


def test_a_sorted_batch_is_shuffled_and_a_sorted_stream_warns_once():
    rows = people(3000).sort_values("event")
    assert rp.Online(FORMULA, "binomial").update(rows).disorder is None

    with pytest.warns(rp.OrderWarning, match="sorted or drifts") as caught:
        learner = one_by_one(rp.Online(FORMULA, "binomial"), rows)

    assert len(caught) == 1
    assert "sorted or drifts" in learner.summary()


def test_a_relation_that_reverses_is_noticed():
    rng = np.random.default_rng(0)
    x = rng.normal(size=4000)
    rows = pd.DataFrame(
        {"x": x, "y": np.repeat([x[0], -x[0]], 2000) * 9 * x + rng.normal(size=4000)}
    )

    with pytest.warns(rp.OrderWarning, match="the loss rose"):
        in_batches(rp.Online("y ~ x"), rows, 500)


def test_shuffled_streams_raise_no_alarm():
    for seed in range(15):
        rng = np.random.default_rng(seed)
        X = rng.lognormal(size=(20_000, 3))
        for family, y in [
            ("gaussian", X[:, 0] + rng.standard_cauchy(20_000)),
            ("binomial", rng.random(20_000) < 0.002),
            ("gamma", rng.lognormal(0, 2, 20_000)),
        ]:
            assert rp.Online(family=family).update(X, y).disorder is None


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"solver": "newton"}, "needs all the rows"),
        ({"solver": rp.solvers.SGD(batch=8)}, "leave out batch"),
        ({"family": "binomial", "link": "probit"}, "probit link"),
        ({"family": "negative_binomial"}, "theta in advance"),
        ({"classes": [0, 1]}, "has no classes"),
        ({"l2": -1}, "l2 must be"),
        ({"weights": "w"}, "needs a formula"),
    ],
)
def test_settings_that_cannot_work_are_refused_at_once(settings, said):
    with pytest.raises(ValueError, match=said):
        rp.Online(**settings)


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.jsonl", "a.parquet", "-"])
def test_feed_reads_every_row_in_pieces(tmp_path, monkeypatch, name):
    monkeypatch.setattr(feeding, "PIECE", 20_000)
    rows, path = people(900).assign(note='two "long"\nlines'), tmp_path / name
    text = b"\xef\xbb\xbfA title\n" + rows.to_csv(sep=";", decimal=",", index=False).encode()
    if name == "-":
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text)))
    elif "csv" in name:
        path.write_bytes(gzip.compress(text) if "gz" in name else text)
    elif name == "a.jsonl":
        rows.to_json(path, orient="records", lines=True, double_precision=15)
    else:
        rows.to_parquet(path)

    def make():
        return rp.Online("event ~ year + age", "binomial", solver=rp.solvers.AdaGrad(shuffle=False))

    feed(learner := make(), rp.File(name if name == "-" else path))

    assert learner.nobs == 900
    assert learner.predict(rows) == pytest.approx(make().update(rows).predict(rows), rel=1e-6)


@pytest.mark.parametrize(("row", "said"), [("1,oops", "at line 402"), ("1,2,3", "line 402 has 3")])
def test_feed_names_the_line_of_a_late_fault(tmp_path, monkeypatch, row, said):
    monkeypatch.setattr(feeding, "PIECE", 300)
    (tmp_path / "a.csv").write_text("y,x\n" + "1,2\n2,3\n" * 200 + f"{row}\n1,2\n")

    with pytest.raises(rp.DataError, match=said):
        feed(rp.Online("y ~ x"), tmp_path / "a.csv")


def write_sorted(path, rows):
    if path.suffix == ".parquet":
        rows.astype({"g": "category"}).to_parquet(path)
    elif path.suffix == ".jsonl":
        rows.to_json(path, orient="records", lines=True)
    elif "*" in path.name:
        for label, part in rows.groupby("event"):
            part.to_csv(str(path).replace("*", label), index=False)
    else:
        rows.to_csv(path, index=False)


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.jsonl", "a.parquet", "*.csv"])
def test_a_sorted_file_is_learnt_as_well_as_a_shuffled_one(tmp_path, monkeypatch, name):
    monkeypatch.setattr(feeding, "PIECE", 30_000)
    rows = people(4000).sort_values(["event", "year"])
    exact = smf.logit("I(1 * (event == 'yes')) ~ year + age + g", rows).fit(disp=0).predict(rows)
    write_sorted(tmp_path / name, rows)

    feed(learner := rp.Online("event ~ year + age + g", "binomial"), tmp_path / name)

    assert learner.nobs == 4000
    assert np.abs(learner.predict(rows) - exact).mean() < 0.02


def test_a_sorted_pipe_is_warned_of(monkeypatch):
    monkeypatch.setattr(feeding, "PIECE", 30_000)
    text = people(4000).sort_values("event").to_csv(index=False)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))

    with pytest.warns(rp.OrderWarning):
        feed(rp.Online("event ~ year + age", "binomial"), "-")


@pytest.mark.parametrize("lengths", [[1, 0, 700], [65] * 70])
def test_mixing_gives_each_row_once_and_says_where_it_was(lengths):
    starts = np.cumsum([0, *lengths])
    pieces = [pa.table({"n": np.arange(a, a + n)}) for a, n in zip(starts, lengths, strict=False)]

    batches = list(mixed(pieces, 0))

    found = np.concatenate([batch.rows["n"].to_numpy() for batch in batches])
    assert sorted(found) == list(range(starts[-1]))
    assert (found == np.concatenate([starts[b.pieces] + b.places for b in batches])).all()


def test_files_of_different_dialects_are_each_read_in_their_own(tmp_path):
    rows = people(2000)
    rows[:1000].to_csv(tmp_path / "a.csv", index=False)
    rows[1000:].to_csv(tmp_path / "b.csv", index=False, sep=";", decimal=",")

    feed(learner := rp.Online("event ~ year + age", "binomial"), tmp_path / "*.csv")

    whole = rp.Online("event ~ year + age", "binomial").update(rows[:1000]).update(rows[1000:])
    assert learner.predict(rows) == pytest.approx(whole.predict(rows), rel=1e-6)


def test_hashed_words_do_not_crowd_other_terms_out_of_the_summary():
    rows = people(600)
    rows["note"] = [f"{event} word{k % 200}" for k, event in enumerate(rows.event)]

    text = str(rp.Online("event ~ year + words(note)", "binomial").update(rows).summary())

    assert "\nyear " in text
    assert f"for yes: #{zlib.crc32(b'yes') % 2**18} " in text
