"""Paths and cross-validation, against scikit-learn and against loops written out here."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import ElasticNet, Ridge, enet_path

import raphson as rp
from raphson.design import block


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(240, 3)), columns=list("abc"))
    table["g"], table["id"] = rng.choice(list("pqr"), 240), np.arange(240) // 6
    table["w"], table["years"] = rng.integers(1, 4, 240), rng.uniform(1, 2, 240)
    eta = table.a - 0.5 * table.b**2 + (table.g == "q")
    table["y"], table["count"] = (
        eta + rng.normal(size=240),
        rng.poisson(table.years * np.exp(eta + table.c)),
    )
    table["event"] = 1 * (rng.logistic(size=240) < eta - 2.5)
    return table


@pytest.mark.parametrize("shape", [(200, 15), (40, 300), (900, 250)])
@pytest.mark.parametrize("ratio", [1.0, 0.4])
def test_a_path_equals_scikit_learns(shape, ratio):
    rng = np.random.default_rng(1)
    X = rng.normal(size=shape) + 0.5 * rng.normal(size=(shape[0], 1))
    y = X[:, :4].sum(axis=1) + rng.normal(size=shape[0])

    path = rp.path(X, y, l1_ratio=ratio, steps=20)

    alphas = path.table.index / ratio / shape[0]
    centred = X - X.mean(axis=0), y - y.mean()
    want = enet_path(*centred, l1_ratio=ratio, alphas=alphas, tol=1e-13, max_iter=10**5)[1]
    np.testing.assert_allclose(path.coef.iloc[:, 1:], want.T, atol=1e-6)
    assert list(path.table.nonzero[1:]) == list(np.count_nonzero(want, axis=0)[1:])
    assert path.table.index[0] == pytest.approx(np.abs(centred[0].T @ centred[1]).max())
    assert path.table.nonzero.iloc[0] == 0


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("count ~ a + b + g", {"family": "poisson", "exposure": "years", "weights": "w"}),
        ("count ~ years + w", {"family": "negative_binomial"}),
        ("event ~ a * g", {"family": "binomial", "link": "probit", "standardize": True}),
        ("g ~ a + y + c", {"family": "multinomial", "frequency": "w"}),
    ],
)
def test_a_path_starts_where_the_first_term_enters_and_equals_single_fits(
    rows, formula, options, either_path
):
    path = rp.path(formula, rows, steps=6, **options)

    top, nulls = path.table.index[0], 1 + (options["family"] == "multinomial")
    assert path.table.nonzero.iloc[0] == 0
    assert rp.glm(formula, rows, l1=0.999 * top, **options).rank > nulls
    for strength in path.table.index[1:]:
        single = rp.glm(formula, rows, l1=strength, **options)
        np.testing.assert_allclose(path.coef.loc[strength], single.table().coef, atol=1e-5)
        np.testing.assert_allclose(path.at(strength).coef, single.coef, atol=1e-5)
        assert path.table.deviance[strength] == pytest.approx(single.deviance, rel=1e-5)


def test_a_ridge_path(rows):
    X = rows[["a", "b", "c"]]

    path = rp.path(X, rows.y, l1=0, steps=5)

    assert path.penalty == "l2"
    assert path.table.explained.iloc[0] < 0.02
    for strength, coef in path.coef.iterrows():
        np.testing.assert_allclose(coef.iloc[1:], Ridge(strength).fit(X, rows.y).coef_)
    np.testing.assert_allclose(path.at(7.0).coef.iloc[1:], Ridge(7.0).fit(X, rows.y).coef_)


def test_cross_validation_equals_a_loop_over_scikit_learn(rows):
    X, y, w = rows[["a", "b", "c"]].to_numpy(), rows.y.to_numpy(), rows.w.to_numpy()
    strengths, fold = np.array([300, 100, 30, 10, 1.0]), np.arange(240) % 4
    losses = np.empty((4, 5))
    for k, j in np.ndindex(4, 5):
        peer = ElasticNet(strengths[j] / w.sum(), l1_ratio=1, tol=1e-13)
        peer.fit(X[fold != k], y[fold != k], w[fold != k])
        losses[k, j] = np.average((y - peer.predict(X))[fold == k] ** 2, weights=w[fold == k])
    mean = np.average(losses, 0, np.bincount(fold, w))
    se = np.sqrt(np.average((losses - mean) ** 2, 0, np.bincount(fold, w)) / 3)

    found = rp.cv(X, y, weights=w, l1=strengths[::-1], folds=fold, rule="1se")

    np.testing.assert_allclose(found.table[["loss", "se"]].T, [mean, se])
    assert found.best == strengths[mean.argmin()]
    assert found.one_se == strengths[mean <= mean.min() + se[mean.argmin()]].max() > found.best
    assert found.fit.recipe["l1"] == found.chosen == found.one_se
    assert "1se (chosen)" in found.summary()


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
def test_a_fold_learns_its_transforms_and_scales_without_the_held_out_rows(rows, family):
    rows.loc[3, "a"] = np.nan
    rows["fold"] = 1 * (rows.b > 0.8)  # so that leaking would change a great deal
    formula = "count ~ scale(a) + poly(b, 2) + g"
    options = {"family": family, "exposure": "years", "standardize": family == "poisson"}

    with pytest.warns(rp.MissingDataWarning) as warned:
        found = rp.cv(formula, rows, l1=[2.0], folds="fold", **options)

    assert len(warned) == 1
    rows = rows.dropna()
    train, held = rows[rows.fold == 0], rows[rows.fold == 1]
    fit = rp.glm(formula, train, l1=2 * len(train) / len(rows), **options)
    y, mean, theta = held["count"], fit.predict(held), fit.theta
    if family == "poisson" or np.isinf(theta):
        logs = stats.poisson.logpmf(y, mean) - (family == "poisson") * stats.poisson.logpmf(y, y)
    else:
        logs = stats.nbinom.logpmf(y, theta, theta / (theta + mean))
    assert found.losses[1, 0] == pytest.approx(-2 * logs.mean(), rel=1e-5)


def test_folds_are_seeded_stratified_and_keep_groups_whole(rows):
    def folds(**options):
        return rp.cv("event ~ a + b", rows, family="binomial", steps=2, folds=5, **options).folds

    assert np.array_equal(folds(), folds())
    assert not np.array_equal(folds(), folds(seed=1))
    assert np.ptp(np.bincount(folds(), rows.event)) <= 1
    assert np.ptp(np.bincount(folds())) == 0
    assert (pd.Series(folds(groups="id")).groupby(rows.id).nunique() == 1).all()
    assert np.array_equal(folds(groups="id"), folds(groups=rows.id.map("p{}".format)))


def test_the_column_of_groups_is_no_predictor(rows):
    found = rp.cv("y ~ .", rows[["y", "a", "id"]], groups="id", steps=3)

    assert found.fit.terms == ("Intercept", "a")


def test_a_level_of_one_row_does_not_stop_the_folds(rows):
    rows["rare"] = np.where(rows.index == 5, "odd", "usual")

    assert np.isfinite(rp.cv("y ~ a + rare", rows, steps=4).losses).all()


def test_a_pickle_holds_no_rows(rows):
    found = rp.cv("y ~ a + b", rows, steps=3, folds=2)

    again = pickle.loads(pickle.dumps(found))

    assert again.table.equals(found.table)
    assert rows.a.to_numpy()[:2].tobytes() not in pickle.dumps(found)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "from 2 up"),
        ({"folds": 500}, "as many rows"),
        ({"folds": 5, "groups": "g"}, "as many groups"),
        ({"folds": "g", "groups": "id"}, "leave out groups"),
        ({"groups": [1, 2]}, "groups has 2 values"),
        ({"rule": "best"}, "rule must be"),
        ({"l1": [1, 0]}, "needs a penalty"),
        ({"l1": [1, 1]}, "must differ"),
        ({"l1": "big"}, "l1 must be"),
        ({"l1": [1, 2], "l2": [1, 2, 3]}, "same length"),
        ({"l1_ratio": 0.5, "l2": 1}, "l1_ratio"),
        ({"steps": 10**9}, "steps must be"),
    ],
)
def test_refusals(rows, options, message):
    with pytest.raises(ValueError, match=message):
        rp.cv("y ~ a + b", rows, **options)


def test_a_fold_that_takes_every_event_is_named(rows):
    with pytest.raises(rp.DataError, match=r"fold 1 held out.*never varies"):
        rp.cv("event ~ a", rows, family="binomial", folds=rows.event, steps=2)


def test_a_path_without_an_intercept_starts_at_zero(rows):
    path = rp.path("y ~ 0 + a + b", rows, steps=3)

    assert not path.coef.iloc[0].any()
    assert path.table.index[0] == pytest.approx(np.abs(rows.y @ rows[["a", "b"]]).max())


def test_repeats_are_spread_over_the_folds():
    counts = [900, 100, 500, 500, 100, 900]
    table = {"g": np.repeat(list("pqr"), 2), "z": [0, 1] * 3, "n": counts}

    found = rp.cv("z ~ g", table, family="binomial", frequency="n", steps=20)

    np.testing.assert_allclose(found.fit.predict({"g": list("pqr")}), [0.1, 0.5, 0.9], atol=0.01)


@pytest.mark.parametrize("l1", [None, 0])
def test_the_automatic_grid_reaches_columns_of_every_scale_and_strength(l1):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(300, 3))
    y = X @ [100, 2, 1] + 0.3 * rng.normal(size=300)

    found = rp.cv(X * [2e4, 1, 1], y, l1=l1, folds=3, steps=30)

    np.testing.assert_allclose(found.fit.coef.iloc[2:], [2, 1], atol=0.1)


def test_a_fit_chosen_with_groups_finds_its_rows_after_loading(rows, tmp_path):
    fit = rp.cv("y ~ .", rows[["y", "a", "id"]], groups="id", l1=0.01, l2=[0, 1e4]).fit
    fit.save(tmp_path / "m.json")

    residuals = rp.load(tmp_path / "m.json").residuals(data=rows[["y", "a", "id"]])

    assert residuals @ residuals == pytest.approx(fit.deviance)


def test_a_streamed_path_equals_the_one_in_memory(rows, tmp_path):
    rows.to_csv(tmp_path / "rows.csv", index=False)
    options = {"family": "poisson", "exposure": "years", "steps": 5, "standardize": True}

    streamed = rp.path("count ~ a + b * g", tmp_path / "rows.csv", memory="5KB", **options)

    whole = rp.path("count ~ a + b * g", rows, **options)
    np.testing.assert_allclose(streamed.coef, whole.coef, atol=1e-5)


def test_a_scale_that_is_constant_without_one_fold_adds_nothing_to_that_folds_fit():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.standard_normal(60), "u": 0.3, "fold": np.arange(60) % 3})
    data.loc[[0, 3], "u"] = 5.0, 7.0
    data["y"] = data.x + data.u + rng.standard_normal(60)

    with_it, without = (
        rp.cv(formula, data, l1=[5, 1, 0.1], folds="fold").losses
        for formula in ("y ~ x * scale(u)", "y ~ x")
    )

    np.testing.assert_allclose(with_it[0], without[0])


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
@pytest.mark.parametrize("rows", [25, 200])
def test_a_long_path_of_a_small_model_is_optimal_at_every_strength(rows, l1_ratio):
    rng = np.random.default_rng(rows)
    X = rng.standard_normal((rows, 40)) + 2 * rng.standard_normal((rows, 1))
    X[:, 7] = X[:, 0]
    y, w = rng.poisson(np.exp(0.2 * X[:, 0])), rng.uniform(0.5, 2, rows)

    found = rp.path(X, y, family="poisson", weights=w, l1_ratio=l1_ratio, steps=130)

    b, table = found.coef.to_numpy(), found.table
    mean = np.exp(b[:, :1] + b[:, 1:] @ X.T)
    assert_on_the_path(w * (mean - y), X, b, table)
    deviances = 2 * (stats.poisson.logpmf(y, y) - stats.poisson.logpmf(y, mean)) @ w
    np.testing.assert_allclose(table.deviance, deviances, rtol=1e-8)


def test_a_wide_path_is_optimal_in_the_columns_that_it_only_bounds(monkeypatch):
    monkeypatch.setattr(block, "_SMALL", 0)
    monkeypatch.setattr("raphson.runtime.loading.AT_ONCE", 0)
    rng = np.random.default_rng(1)
    X = rng.standard_normal((61, 1500)) + 3
    X[:, 300:450] = X[:, :1]
    y = X[:, :4].sum(axis=1) + rng.standard_normal(61)

    found = rp.path(X, y, steps=30)

    b = found.coef.to_numpy()
    assert_on_the_path(b[:, :1] + b[:, 1:] @ X.T - y, X, b, found.table)


def assert_on_the_path(slopes, X, b, table):
    """``slopes`` has a row for each strength, with the loss's slope in each linear predictor."""
    l1, l2 = table[["l1", "l2"]].to_numpy().T[..., None]
    pulls, moving = (slopes @ X + l2 * b[:, 1:]) / l1, b[:, 1:] != 0
    np.testing.assert_allclose(slopes.sum(axis=1, keepdims=True) / l1, 0, atol=1e-6)
    np.testing.assert_allclose(pulls[moving], -np.sign(b[:, 1:])[moving], atol=1e-6)
    assert np.abs(pulls).max() <= 1 + 1e-6


def test_a_path_does_not_depend_on_a_large_mean_of_the_response():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 60)) * np.logspace(-4, 4, 60)
    y = (X / X.std(axis=0))[:, ::5].sum(axis=1) + 0.01 * rng.normal(size=300)

    found = rp.path(X, y + 1e5)
    slopes = (y - y.mean() - (X - X.mean(axis=0)) @ found.coef.iloc[-1, 1:]) @ X
    pull = found.table["l1"].iloc[-1] * np.sign(found.coef.iloc[-1, 1:])

    assert np.abs((slopes - pull) / X.std(axis=0))[pull != 0].max() < 1e-8
