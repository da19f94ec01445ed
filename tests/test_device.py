"""Arrays on a device that NumPy cannot read, and those of PyTorch and CuPy where installed."""

import importlib.util
import subprocess
import sys
import warnings
from functools import partial

import array_api_strict as strict
import numpy as np
import pytest
import scipy.special
import statsmodels.api as sm
from gauntlet import KINDS, problems
from more_kinds import MORE_KINDS
from test_gauntlet import check

import raphson as rp
from raphson.device import Device, DeviceArray, block, library, source
from raphson.estimation import preview
from raphson.families import special
from raphson.inference import sandwich

CARD = strict.Device("device1")
PLACES = {"strict": partial(strict.asarray, device=CARD)}
if importlib.util.find_spec("torch"):
    import torch

    PLACES["torch"] = torch.tensor
    if torch.cuda.is_available():
        PLACES["cuda"] = partial(torch.tensor, device="cuda")
if importlib.util.find_spec("cupy"):
    import cupy

    if cupy.cuda.is_available():
        PLACES["cupy"] = cupy.asarray
N = 1500


@pytest.fixture(params=PLACES)
def put(request):
    return PLACES[request.param]


def get(array):
    return np.from_dlpack(array, device="cpu", copy=True)


@pytest.fixture
def fetched(monkeypatch):
    """The shape of all that comes to the host, with the rows in several blocks and strips."""
    shapes, download, own = [], library.download, Device.special

    def counted(raw):
        shapes.append(tuple(raw.shape))
        return download(raw)

    def as_a_gpu_would(device, name, *arguments):
        if device.xp is not strict:
            return own(device, name, *arguments)
        return device.upload(getattr(scipy.special, name)(*map(download, arguments)))

    monkeypatch.setattr(library, "download", counted)
    monkeypatch.setattr(Device, "special", as_a_gpu_would)
    monkeypatch.setattr(source, "_VALUES", 1000)
    monkeypatch.setattr(block, "_STRIP", 2400)
    monkeypatch.setattr(block, "_PANEL", 2)
    return shapes


def assert_only_sums(shapes):
    """Sums have a value for each coefficient or pair. One sample of rows gives the centres."""
    large = [shape for shape in shapes if max(shape, default=0) > 8]
    assert len(large) <= 1
    assert all(shape[0] < 122 for shape in large)


def sample(family, link, n=N):
    rng = np.random.default_rng(5)
    X = rng.uniform(-1, 1, (n, 3))
    mean = 0.45 + X @ [0.1, -0.08, 0.05]
    y = {
        "gaussian": lambda: rng.normal(mean, 0.1),
        "binomial": lambda: 1.0 * (rng.random(n) < mean),
        "poisson": lambda: 1.0 * rng.poisson(20 * mean),
        "negative_binomial": lambda: 1.0 * rng.negative_binomial(3, 3 / (3 + 20 * mean)),
        "geometric": lambda: 1.0 * rng.negative_binomial(1, 1 / (1 + 20 * mean)),
        "tweedie": lambda: rng.gamma(rng.poisson(6 * mean), 1.0),
        "multinomial": lambda: (X @ rng.normal(size=(3, 3)) + rng.gumbel(size=(n, 3))).argmax(1),
    }.get(family, lambda: rng.gamma(9, mean / 9))()
    return X, y


def assert_same(fit, other):
    assert fit.status == other.status
    np.testing.assert_allclose(fit.estimates, other.estimates, rtol=1e-6, atol=1e-6)
    if other.root is not None:
        np.testing.assert_allclose(fit.se, other.se, rtol=1e-5)
    for name in ("deviance", "null_deviance", "loglik", "dispersion", "nobs", "df_resid"):
        assert getattr(fit, name) == pytest.approx(getattr(other, name), rel=1e-7, nan_ok=True)
    assert fit.notes == other.notes


@pytest.mark.parametrize(
    ("family", "link"), [(k.name, link) for k in rp.families.BY_NAME.values() for link in k.links]
)
def test_every_family_and_link_is_fitted_from_sums_alone(put, fetched, family, link):
    X, y = sample(family, link)

    fit = rp.glm(put(X), put(y), family=family, link=link)

    assert fit.status == "converged"
    assert_only_sums(fetched)
    assert_same(fit, rp.glm(X, y, family=family, link=link))


@pytest.mark.parametrize(
    ("family", "link", "theirs"),
    [
        ("binomial", "logit", sm.families.Binomial()),
        ("binomial", "probit", sm.families.Binomial(sm.families.links.Probit())),
        ("poisson", "log", sm.families.Poisson()),
        ("gamma", "log", sm.families.Gamma(sm.families.links.Log())),
    ],
)
def test_weights_and_offsets_against_statsmodels(put, fetched, family, link, theirs):
    X, y = sample(family, link)
    rng = np.random.default_rng(1)
    counts, offset = rng.integers(1, 4, N), rng.normal(0, 0.1, N)

    fit = rp.glm(put(X), y, family=family, link=link, frequency=put(counts), offset=offset)

    true = sm.GLM(y, sm.add_constant(X), theirs, freq_weights=counts, offset=offset).fit(tol=1e-13)
    np.testing.assert_allclose(fit.coef, true.params, atol=1e-7)
    np.testing.assert_allclose(fit.se, true.bse, rtol=1e-6)
    assert fit.deviance == pytest.approx(true.deviance)
    assert_only_sums(fetched)


@pytest.mark.parametrize("clusters", [0, 30, N])
def test_robust_errors_against_statsmodels(put, fetched, monkeypatch, clusters):
    monkeypatch.setattr(sandwich, "_SUMS", 2000)
    X, y = sample("poisson", "log")
    groups = np.random.default_rng(1).permutation(N) % max(clusters, 1)
    ours = {"cluster": put(2**60 + groups)} if clusters else {}

    fit = rp.glm(put(X), put(y), family="poisson", covariance="hc1" if ours else "hc0", **ours)

    kind = {"cov_type": "cluster", "cov_kwds": {"groups": groups}} if ours else {"cov_type": "HC0"}
    true = sm.GLM(y, sm.add_constant(X), sm.families.Poisson()).fit(tol=1e-13, **kind)
    np.testing.assert_allclose(fit.se, true.bse, rtol=1e-6)
    assert_only_sums(fetched)


def test_classes_against_statsmodels(put, fetched):
    X, y = sample("multinomial", "logit")

    fit = rp.glm(put(X), put(10 * y - 5), family="multinomial")

    true = sm.MNLogit(y, sm.add_constant(X)).fit(disp=0)
    np.testing.assert_allclose(fit.coef, true.params, atol=1e-7)
    np.testing.assert_allclose(fit.se, true.bse, rtol=1e-6)
    assert_only_sums(fetched)
    chances = true.predict(sm.add_constant(X))
    np.testing.assert_allclose(get(fit.predict(put(X))), chances, atol=1e-7)
    np.testing.assert_array_equal(get(fit.predict(put(X), "class")), 10 * chances.argmax(1) - 5)


RNG = np.random.default_rng(2)
SOME_ZERO, EXPOSURE = RNG.integers(0, 3, N) * RNG.random(N), RNG.uniform(1, 2, N)


@pytest.mark.parametrize(
    ("family", "options"),
    [
        (
            "gaussian",
            {"weights": SOME_ZERO, "frequency": RNG.integers(1, 3, N), "covariance": "hc3"},
        ),
        ("binomial", {"trials": RNG.integers(1, 5, N), "weights": SOME_ZERO}),
        ("binomial", {"l2": 3, "standardize": True, "intercept": False}),
        ("binomial", {"solver": "lbfgs"}),
        ("binomial", {"solver": "newton-cg", "link": "cloglog", "covariance": "observed"}),
        ("poisson", {"exposure": EXPOSURE, "intercept": False, "covariance": "hc3"}),
        ("negative_binomial", {"exposure": EXPOSURE, "weights": SOME_ZERO}),
        ("gamma", {"offset": 8 * EXPOSURE, "weights": EXPOSURE}),
        ("multinomial", {"weights": SOME_ZERO, "cluster": np.arange(N) % 40}),
        ("multinomial", {"l2": 2, "solver": "newton-cg"}),
    ],
)
def test_options_change_nothing_but_where_the_rows_are(put, fetched, family, options):
    X, y = sample(family, None)
    moved = {k: put(v) if isinstance(v, np.ndarray) else v for k, v in options.items()}

    fit = rp.glm(put(X), put(y), family=family, **moved)

    assert_only_sums(fetched)
    assert_same(fit, rp.glm(X, y, family=family, **options))


@pytest.mark.parametrize("options", [{"firth": True}, {"l1": 5.0}])
def test_firth_and_the_lasso_work_on_copies(put, monkeypatch, options):
    monkeypatch.setattr(source, "_COPIED", 3000)
    X, y = sample("binomial", "logit")

    fit = rp.glm(put(X), put(y), family="binomial", **options)

    assert_same(fit, rp.glm(X, y, family="binomial", **options))


@pytest.mark.parametrize("family", ["binomial", "multinomial", "poisson"])
@pytest.mark.parametrize("wide", [0, 300])
def test_a_preview_leaves_one_hessian_of_all_the_rows(put, monkeypatch, family, wide):
    monkeypatch.setattr(preview, "_WIDE", wide)
    monkeypatch.setattr(preview, "_WORK", 0)
    X, y = sample(family, None, 150_000)
    sizes, half_gram = [], block.DeviceBlock.half_gram
    counted = lambda self, w: sizes.append(len(w)) or half_gram(self, w)  # noqa: E731
    monkeypatch.setattr(block.DeviceBlock, "half_gram", counted)

    fit = rp.glm(put(X), put(y), family=family)

    assert sizes.count(len(X)) == (3 if family == "multinomial" else 1)  # for each pair of classes
    with np.errstate(all="ignore"):
        true = sm.MNLogit(y, sm.add_constant(X)) if family == "multinomial" else None
        kind = sm.families.Poisson() if family == "poisson" else sm.families.Binomial()
        true = (true or sm.GLM(y, sm.add_constant(X), kind)).fit(disp=0)
    assert np.abs((fit.coef.to_numpy() - true.params) / true.bse).max() < 1e-3
    np.testing.assert_allclose(fit.se, true.bse, rtol=1e-3)


@pytest.mark.parametrize("kind", KINDS + MORE_KINDS, ids=lambda kind: kind[0].__name__)
def test_gauntlet(put, monkeypatch, kind):
    problem, glm = next(problems(0, [kind])), rp.glm
    monkeypatch.setattr(rp, "glm", lambda X, y, **options: glm(put(X), put(y), **options))

    check(problem, problem.X)


@pytest.mark.parametrize("dtype", [np.float32, np.int16, bool])
def test_other_types_are_added_up_in_float64(put, dtype):
    X, y = sample("binomial", "logit")
    X = (X > 0 if dtype is bool else 20 * X + 3000).astype(dtype)

    fit = rp.glm(put(X), put(y > 0), family="binomial")

    true = sm.Logit(y, sm.add_constant(X.astype(float))).fit(disp=0)
    np.testing.assert_allclose(fit.coef, true.params, rtol=1e-7)
    assert fit.predictor.classes == (False, True)


def test_tensors_may_need_gradients_or_be_of_half_precision():
    torch = pytest.importorskip("torch")
    X, y = sample("poisson", "log")
    for dtype in (torch.float16, torch.bfloat16):
        half = torch.tensor(X, dtype=dtype, requires_grad=True)

        fit = rp.glm(half, torch.tensor(y, requires_grad=True), family="poisson")

        assert_same(fit, rp.glm(half.detach().double().numpy(), y, family="poisson"))
        assert not fit.predict(half).requires_grad
        assert len(fit.residuals()) == N
    with pytest.raises(rp.DataError, match="sparse tensor"):
        rp.glm(torch.tensor(X).to_sparse(), y)


def spoilt(values, at, value):
    values = np.array(values, float)
    values[at] = value
    return values


X0, Y0 = sample("binomial", "logit")


@pytest.mark.parametrize(
    "change",
    [
        {"X": spoilt(X0, (1234, 2), np.nan)},
        {"X": spoilt(X0, (1400, 0), np.inf), "weights": spoilt(Y0 * 0 + 1, slice(9), 0)},
        {"y": spoilt(Y0, [700, 900], 2)},
        {"y": spoilt(Y0, 1100, np.nan), "weights": spoilt(Y0 * 0 + 1, slice(9), 0)},
        {"y": spoilt(Y0, [77, 78], 0.5), "family": "multinomial"},
        {"y": Y0[1:]},
        {"y": Y0 + 1},
        {"weights": spoilt(Y0, 31, -1)},
        {"weights": Y0 * 0},
        {"frequency": spoilt(Y0, 31, 0.5)},
        {"trials": Y0 * 0 + 0.5},
        {"offset": spoilt(Y0, 3, np.inf)},
        {"cluster": spoilt(Y0, 3, np.nan)},
        {"offset": Y0, "family": "multinomial"},
        {"X": X0[:0], "y": Y0[:0]},
        {"X": X0[:, :, None]},
    ],
)
def test_bad_input_gets_the_message_that_it_gets_in_memory(put, fetched, change):
    def message(place):
        given = {"X": X0, "y": Y0, "family": "binomial", **change}
        given = {k: v if isinstance(v, str) else place(v) for k, v in given.items()}
        with pytest.raises(rp.DataError) as caught:
            rp.glm(given.pop("X"), given.pop("y"), **given)
        return str(caught.value)

    assert message(put) == message(np.array)


def test_what_a_device_cannot_fit_is_refused(put):
    with pytest.raises(rp.DataError, match="real numbers"):
        rp.glm(put(X0 + 1j), Y0)
    with pytest.raises(rp.DataError, match="formula needs a table"):
        rp.glm("y ~ x", put(X0))
    with pytest.raises(rp.DataError, match="has no float64"):
        rp.glm(strict.asarray(X0.astype("f4"), device=strict.Device("no_float64")), Y0)


def test_a_missing_package_names_the_extra():
    script = """
import sys, array_api_strict as xp, raphson as rp
sys.modules["array_api_compat"] = None
rp.glm(xp.asarray([1.0, 2.0, 4.0]), [1, 2, 3])
"""
    assert (
        b"raphson[gpu]"
        in subprocess.run([sys.executable, "-c", script], capture_output=True).stderr
    )


def test_words_as_classes_and_vectors_in_either_place(put, fetched):
    words, weights = np.where(Y0 == 1, "yes", "no"), SOME_ZERO
    true = rp.glm(X0, words, family="binomial", weights=weights)

    fit = rp.glm(put(X0), words, family="binomial", weights=put(weights))

    assert_only_sums(fetched)
    assert_same(fit, true)
    assert_same(rp.glm(X0, put(Y0), family="binomial", weights=put(weights)), true)
    np.testing.assert_array_equal(fit.predict(put(X0), "class"), true.predict(X0, "class"))
    np.testing.assert_allclose(fit.residuals(), true.residuals(), atol=1e-7)


def test_predictions_stay_on_the_device(put, fetched):
    X, y = sample("poisson", "log")
    fit, new = rp.glm(X, y, family="poisson", exposure=EXPOSURE), put(X)

    means = fit.predict(new, exposure=put(EXPOSURE))

    assert (type(means), means.device) == (type(new), new.device)
    assert set(fetched) == {()}
    np.testing.assert_allclose(get(means), EXPOSURE * np.exp(sm.add_constant(X) @ fit.estimates))
    with pytest.raises(rp.DataError, match="pass exposure="):
        fit.predict(new)
    with pytest.raises(rp.DataError, match="fitted to 3 columns"):
        fit.predict(put(X[:, :2]), exposure=1)
    with pytest.raises(rp.DataError, match="inf at row 1400, column 1"):
        fit.predict(put(spoilt(X, (1400, 1), np.inf)), exposure=1)


@pytest.mark.parametrize("kind", ["mean", "link"])
@pytest.mark.parametrize("family", ["binomial", "multinomial"])
def test_predictions_at_infinity_and_with_no_estimate(put, family, kind):
    X, y = sample(family, None, 200)
    X = np.column_stack([X, (y == 1) & (X[:, 0] > 0.5), X[:, 0] + X[:, 1]])
    new = spoilt(X, ([3, 5], [1, 4]), [np.nan, 9])
    with warnings.catch_warnings(action="ignore"):
        fit = rp.glm(put(X), put(y), family=family)
    assert (fit.status, fit.aliased) == ("separated", ["x5"])

    with pytest.warns(rp.PredictionWarning, match="2 of 200 predictions are NaN"):
        found, true = get(fit.predict(put(new), kind)), fit.predict(new, kind)

    np.testing.assert_allclose(found, true)


@pytest.mark.parametrize("name", ["expit", "log_expit", "exprel", "ndtr", "erfcx", "betaln"])
def test_special_functions_hold_in_the_tails(put, name):
    x = np.r_[-np.geomspace(1e-9, 25, 40), 0, np.geomspace(1e-9, 600, 40)]
    arguments = (np.geomspace(0.1, 1e12, 81), abs(x) + 1) if name == "betaln" else (x,)
    device = Device.of(put(x))

    with np.errstate(all="ignore"):
        found = getattr(special, name)(*(DeviceArray.put(values, device) for values in arguments))

    rtol = 1e-7 if name == "betaln" else 1e-12  # SciPy's own cancels on the way to its series
    np.testing.assert_allclose(np.asarray(found), getattr(scipy.special, name)(*arguments), rtol)
