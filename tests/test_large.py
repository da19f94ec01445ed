"""Fits large enough to take the sampled, compiled and Hessian-free routes."""

from dataclasses import dataclass, field, replace

import numpy as np
import pytest
from scipy import sparse, special, stats
from scipy.sparse.linalg import LinearOperator, cg

import raphson as rp
from raphson.errors import DataError, RankWarning, SeparationWarning

N, P = 60_000, 10
FAMILIES = {
    "logistic": {"family": "binomial"},
    "probit": {"family": "binomial", "link": "probit"},
    "poisson": {"family": "poisson"},
    "gamma": {"family": "gamma", "link": "log"},
    "tweedie": {"family": rp.families.Tweedie(power=1.5)},
    "negative_binomial": {"family": rp.families.NegativeBinomial(theta=2)},
    "gaussian": {},
}


@pytest.fixture(params=["numpy", "compiled"])
def route(request, monkeypatch):
    monkeypatch.setattr("raphson.design.block._SMALL", -1)
    if request.param == "compiled":
        monkeypatch.setattr("raphson.runtime.loading.AT_ONCE", 0)


@pytest.fixture
def compiled(monkeypatch):
    monkeypatch.setattr("raphson.design.block._SMALL", -1)
    monkeypatch.setattr("raphson.runtime.loading.AT_ONCE", 0)


def textbook(kind, eta, y):
    """Each row's deviance, score, observed and expected information, and Pearson term."""
    if kind == "logistic":
        sign, spread = 2 * y - 1, special.expit(eta) * special.expit(-eta)
        score = sign * special.expit(-sign * eta)
        return -2 * special.log_expit(sign * eta), score, spread, spread, None
    if kind == "probit":
        t, log_density = (2 * y - 1) * eta, -(eta**2 + np.log(2 * np.pi)) / 2
        own, other = special.log_ndtr(t), special.log_ndtr(-t)
        hazard, expected = np.exp(log_density - own), np.exp(2 * log_density - own - other)
        return -2 * own, (2 * y - 1) * hazard, hazard * (hazard + t), expected, None
    if kind == "gaussian":
        return (y - eta) ** 2, y - eta, np.ones_like(y), np.ones_like(y), (y - eta) ** 2
    mu = np.exp(eta)
    if kind == "poisson":
        return 2 * (special.xlogy(y, y) - y * eta - y + mu), y - mu, mu, mu, None
    if kind == "negative_binomial":
        half = special.xlogy(y, y) - y * eta - (y + 2) * np.log((y + 2) / (mu + 2))
        share = 2 / (2 + mu)
        return 2 * half, (y - mu) * share, mu * share**2 * (1 + y / 2), mu * share, None
    if kind == "gamma":
        r = y / mu
        return 2 * (r - 1 - np.log(r)), r - 1, r, np.ones_like(y), (r - 1) ** 2
    root = np.sqrt(mu)
    deviance = 4 * (np.sqrt(y) - root) ** 2 / root
    return deviance, (y - mu) / root, (root + y / root) / 2, root, (y - mu) ** 2 / root**3


@dataclass
class Problem:
    kind: str
    X: np.ndarray
    y: np.ndarray
    extras: dict = field(default_factory=dict)

    def fit(self, **options):
        return rp.glm(self.X, self.y, **FAMILIES[self.kind], **self.extras, **options)

    def optimum(self, near):
        """Coefficients, errors and deviance by plain Newton steps; the loss is convex."""
        centre = np.median(self.X, axis=0).astype(float)
        X = np.column_stack([np.ones(len(self.y)), self.X - centre])
        back = np.eye(X.shape[1])
        back[0, 1:] = -centre
        w, offset = self.extras.get("weights", 1.0), self.extras.get("offset", 0.0)
        ridge = np.diag(np.r_[0, np.full(len(centre), self.extras.get("l2", 0.0))])
        z = np.r_[near[0] + centre @ near[1:], near[1:]]
        for _ in range(50):
            deviance, score, observed, expected, pearson = textbook(
                self.kind, X @ z + offset, self.y
            )
            gradient = X.T @ (w * score) - ridge @ z
            step = inverse(X.T * (w * observed) @ X + ridge) @ gradient
            z += step
            if np.abs(X @ step).max() < 1e-5:
                break
        else:
            raise AssertionError("the estimate is not even near an optimum")
        dispersion = 1 if pearson is None else np.sum(w * pearson) / (len(X) - len(z))
        covariance = back @ inverse(X.T * (w * expected) @ X + ridge) @ back.T * dispersion
        return back @ z, np.sqrt(covariance.diagonal()), np.sum(w * deviance)

    def check(self, covariance):
        fit = self.fit(covariance=covariance)
        assert fit.status == "converged"
        coef, se, deviance = self.optimum(fit.coef.to_numpy())
        assert np.abs((fit.coef - coef) / se).max() < 1e-4
        assert fit.deviance == pytest.approx(deviance, rel=1e-8)
        if covariance and "l2" not in self.extras:
            np.testing.assert_allclose(fit.se, se, rtol=1e-3)


def inverse(matrix):
    unit = np.outer(*[np.sqrt(matrix.diagonal())] * 2)
    return np.linalg.inv(matrix / unit) / unit


def respond(kind, eta, rng):
    if kind in ("logistic", "probit"):
        chance = special.expit(eta) if kind == "logistic" else special.ndtr(eta)
        return 1.0 * (rng.random(len(eta)) < chance)
    if kind == "gaussian":
        return eta + rng.normal(size=len(eta))
    mu = np.exp(np.minimum(eta, 8))
    if kind == "gamma":
        return rng.gamma(2, mu / 2)
    if kind == "tweedie":
        return rng.gamma(rng.poisson(2 * np.sqrt(mu)), np.sqrt(mu) / 2)
    return 1.0 * rng.poisson(mu if kind == "poisson" else rng.gamma(2, mu / 2))


def problem(kind, shape="plain", seed=0, n=N, p=P):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + 0.7 * rng.normal(size=(n, 1))
    beta, level, extras = rng.normal(size=p) * 0.6 / np.sqrt(p), 0.2, {}
    if shape == "rare events":
        level = -3.2 if kind == "probit" else -7
    elif shape == "rare dummies":
        X[:, :3] = rng.random((n, 3)) < np.array([40, 80, 400]) / n
    elif shape == "heavy tails":
        X[:, :3] = rng.standard_t(1.5, (n, 3))
        beta[:3] /= 300
    elif shape == "correlated":
        X[:, 1:4] = X[:, :1] + X[:, 1:4] * [1e-1, 1e-2, 2e-3]
    elif shape == "weights":
        extras = {"weights": rng.lognormal(0, 1.5, n), "offset": rng.normal(0, 0.5, n)}
    elif shape == "ridge":
        extras = {"l2": 300.0}
    y = respond(kind, level + X @ beta + extras.get("offset", 0), rng)
    if shape.startswith("sorted"):
        order = np.argsort(y if shape == "sorted by response" else X[:, 0], kind="stable")
        X, y = X[order], y[order]
    elif shape == "raw units":
        X = X * np.logspace(-6, 6, p)
        X[:, -1] += 1.7e9
        X[:, 4] += 2000
    elif shape == "outliers":
        X[rng.integers(0, n, 3), [0, 1, 2]] = 300, -3000, 1e5
    elif shape == "sentinel":
        X[rng.integers(0, n, 2), [0, 1]] = 999_999_999
    return Problem(kind, X, y, extras)


SHAPES = [
    "sorted by response",
    "sorted by column",
    "rare events",
    "rare dummies",
    "heavy tails",
    "outliers",
    "sentinel",
    "raw units",
    "correlated",
    "weights",
    "ridge",
]


@pytest.mark.parametrize("covariance", ["auto", None])
@pytest.mark.parametrize("kind", FAMILIES)
def test_every_family_reaches_its_optimum(route, kind, covariance):
    problem(kind, "weights").check(covariance)


@pytest.mark.parametrize("covariance", ["auto", None])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kind", ["logistic", "probit", "poisson", "gaussian"])
def test_awkward_data_reach_their_optimum(compiled, kind, shape, covariance):
    problem(kind, shape).check(covariance)


@pytest.mark.parametrize("covariance", ["auto", None])
@pytest.mark.parametrize(
    ("kind", "shape", "seed"),
    [
        ("probit", "sentinel", 1),
        ("logistic", "outliers", 4),
        ("tweedie", "heavy tails", 1),
        ("gamma", "heavy tails", 10),
    ],
)
def test_rows_that_the_sample_misses_still_count(compiled, kind, shape, seed, covariance):
    problem(kind, shape, seed).check(covariance)


@pytest.mark.parametrize("covariance", ["auto", None])
@pytest.mark.parametrize(("n", "p"), [(20_000, 300), (40_000, 120)])
def test_wide_fits_reach_their_optimum(n, p, covariance):
    problem("logistic", n=n, p=p).check(covariance)


@pytest.mark.parametrize("layout", [np.float32, np.asfortranarray, lambda X: X[:, ::-1]])
def test_any_layout_reaches_the_optimum_of_its_own_numbers(route, layout):
    case = problem("logistic")
    replace(case, X=layout(case.X)).check("auto")


def test_an_estimated_theta_maximises_the_likelihood(compiled):
    case = problem("negative_binomial")
    fit = rp.glm(case.X, case.y, family="negative_binomial")
    X, theta, mu = np.c_[np.ones(N), case.X], fit.family.theta, fit.predict(case.X)

    def loglik(theta):
        return stats.nbinom.logpmf(case.y, theta, theta / (theta + mu)).sum()

    share = theta / (theta + mu)
    score = X.T @ ((case.y - mu) * share)
    assert score @ inverse(X.T * (mu * share) @ X) @ score < 1e-8
    assert loglik(theta) > max(loglik(theta * 0.9999), loglik(theta * 1.0001))
    assert fit.loglik == pytest.approx(loglik(theta), rel=1e-9)


def classes(eta, rng):
    return np.argmax(eta + rng.gumbel(size=eta.shape), axis=1)


@pytest.mark.parametrize("covariance", ["auto", None])
@pytest.mark.parametrize("level", [0, -6])
def test_multinomial_reaches_its_optimum_even_with_a_rare_class(route, level, covariance):
    rng, x = np.random.default_rng(0), problem("gaussian").X
    y = classes(x @ rng.normal(0, 0.2, (P, 4)) + [0, 0, 0, level], rng)
    fit = rp.glm(x, y, family="multinomial", covariance=covariance)
    X = np.c_[np.ones(N), x]
    log_p = special.log_softmax(np.c_[np.zeros(N), X @ fit.coef.to_numpy()], axis=1)
    p = np.exp(log_p[:, 1:]).T
    hessian = np.block([[X.T * (p[k] * ((k == m) - p[m])) @ X for m in range(3)] for k in range(3)])
    cov = inverse(hessian)
    se = np.sqrt(cov.diagonal())
    assert np.abs(cov @ (((np.c_[1:4] == y) - p) @ X).ravel() / se).max() < 1e-4
    assert fit.deviance == pytest.approx(-2 * log_p[np.arange(N), y].sum(), rel=1e-8)
    if covariance:
        np.testing.assert_allclose(fit.se.to_numpy().T.ravel(), se, rtol=1e-3)


@pytest.mark.parametrize("kind", ["logistic", "gamma", "gaussian"])
def test_the_number_of_threads_changes_no_bit(route, kind):
    case = problem(kind, "weights", n=120_000)
    one, *others = (case.fit(threads=threads) for threads in (1, 2, 3, 7))
    for fit in others:
        assert fit.coef.equals(one.coef)
        assert fit.se.equals(one.se)
        assert fit.deviance == one.deviance


@pytest.mark.parametrize("covariance", ["auto", None])
@pytest.mark.parametrize("kind", ["logistic", "probit", "poisson", "gaussian"])
def test_one_bad_cell_is_named_whether_or_not_it_is_sampled(compiled, kind, covariance):
    case = problem(kind, n=16_001)
    # One of any eight runs of eight rows is sampled; row 0 also helps to choose the centre.
    for row, bad in zip([*range(0, 64, 8), 16_000], [np.nan, np.inf, -np.inf] * 3, strict=True):
        X = case.X.copy()
        X[row, 9] = bad
        with pytest.raises(DataError, match=f"{bad} at row {row}, column 9"):
            replace(case, X=X).fit(covariance=covariance)


@pytest.mark.parametrize("covariance", ["auto", None])
@pytest.mark.parametrize("kind", ["logistic", "probit", "poisson"])
@pytest.mark.parametrize("rows", [2, 500])
def test_a_column_with_no_events_is_found_to_diverge(route, kind, rows, covariance):
    case = problem(kind, n=20_000)
    case.X[:, 3] = 0
    case.X[np.random.default_rng(0).choice(np.flatnonzero(case.y == 0), rows), 3] = 1
    with pytest.warns(SeparationWarning):
        fit = case.fit(covariance=covariance)
    assert (fit.status, fit.diverging) == ("separated", ["x4"])


def test_complete_separation_is_not_called_converged(compiled):
    X = problem("gaussian", n=20_000).X
    with pytest.warns(SeparationWarning):
        assert rp.glm(X, X[:, 0] > X[:, 1], family="binomial").status == "separated"


@pytest.mark.parametrize("covariance", ["auto", None])
@pytest.mark.parametrize("p", [P, 110])
@pytest.mark.parametrize("flaw", ["sum", "constant but for rounding"])
def test_a_dependent_column_is_set_aside(route, flaw, p, covariance):
    case = problem("logistic", n=20_000, p=p)
    rounded = np.where(case.X[:, 5] > 0, 0.1 + 0.2, 0.3)
    case.X[:, 5] = case.X[:, :5].sum(axis=1) if flaw == "sum" else rounded
    with pytest.warns(RankWarning):
        assert case.fit(covariance=covariance).aliased == ["x6"]


def text_like(n, width, rng):
    """Rows of 20 words, some common and most rare; a word may be stored twice."""
    columns = (width ** rng.random(n * 20)).astype(np.int32) - 1
    values = rng.uniform(0.1, 0.4, n * 20)
    return sparse.csr_array((values, columns, np.arange(0, n * 20 + 1, 20)), (n, width))


def newton_step(times, gradient):
    operator = LinearOperator((gradient.size,) * 2, times, dtype=float)
    step, failed = cg(operator, gradient.ravel(), rtol=1e-6)
    assert not failed
    return step


@pytest.mark.parametrize("family", ["binomial", "gaussian", "multinomial"])
def test_a_million_sparse_columns_with_a_penalty(family):
    rng, n, width = np.random.default_rng(0), 10_000, 10**6
    x = text_like(n, width, rng)
    eta = x @ rng.normal(size=(width, 3 if family == "multinomial" else 2))
    y = eta[:, 0] + rng.normal(size=n) if family == "gaussian" else classes(eta, rng)
    fit = rp.glm(x, y, family=family, l2=1)

    used = np.r_[0, 1 + np.unique(x.indices)]
    beta = fit.coef.to_numpy().reshape(width + 1, -1)
    assert not np.delete(beta, used, axis=0).any()
    X, beta = sparse.hstack([np.ones((n, 1)), x], format="csr")[:, used], beta[used]
    eta, k = X @ beta, beta.shape[1]
    if family == "gaussian":
        loss, slope = np.sum((eta[:, 0] - y) ** 2) / 2, eta - y[:, None]
    else:
        log_p = special.log_softmax(np.c_[np.zeros(n), eta], axis=1)
        p = np.exp(log_p[:, 1:])
        loss, slope = -log_p[np.arange(n), y].sum(), p - np.equal.outer(y, np.arange(1, k + 1))

    def penalty(b):
        return (used > 0)[:, None] * (b - b.sum(axis=1, keepdims=True) / 3 if k > 1 else b)

    def times(v):
        change = X @ v.reshape(beta.shape)
        if family != "gaussian":
            change = p * (change - (p * change).sum(axis=1, keepdims=True))
        return (X.T @ change + penalty(v.reshape(beta.shape))).ravel()

    gradient, value = X.T @ slope + penalty(beta), loss + np.sum(beta * penalty(beta)) / 2
    assert gradient.ravel() @ newton_step(times, gradient) < min(1e-2, 1e-7 * value)
    assert fit.deviance == pytest.approx(2 * loss, rel=1e-6)


def test_wide_sparse_least_squares_needs_no_penalty():
    rng, n = np.random.default_rng(0), 60_000
    x = sparse.random_array((n, 7000), density=1e-3, format="csr", rng=rng)
    y = x @ rng.normal(size=7000) + rng.normal(size=n)
    X = sparse.hstack([np.ones((n, 1)), x], format="csr")
    residual = y - X @ rp.glm(x, y).coef.to_numpy()
    # The decrement over the variance bounds every coefficient's squared error in its own units.
    gradient = X.T @ residual
    assert gradient @ newton_step(lambda v: X.T @ (X @ v), gradient) < 1e-8 * residual.var()


@pytest.mark.parametrize("covariance", ["auto", None])
@pytest.mark.parametrize("width", [3, 42])
def test_factors_as_codes_reach_the_optimum_of_their_indicators(width, covariance):
    case, rng = problem("poisson", n=30_000, p=width), np.random.default_rng(1)
    codes = np.minimum(rng.geometric(0.4, 30_000) - 1, 12)
    table = {f"x{j}": column for j, column in enumerate(case.X.T)}
    table |= {"g": np.array(list("abcdefghijklm"))[codes], "y": case.y}
    fit = rp.glm("y ~ .", table, family="poisson", covariance=covariance)
    expanded = replace(case, X=np.c_[case.X, np.equal.outer(codes, range(1, 13))])
    coef, se, deviance = expanded.optimum(fit.coef.to_numpy())
    assert np.abs((fit.coef - coef) / se).max() < 1e-4
    assert fit.deviance == pytest.approx(deviance, rel=1e-8)
