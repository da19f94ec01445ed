import pickle

import numpy as np
import pytest
from scipy import optimize, special, stats

import raphson as rp
from raphson import distributions as d

RNG = np.random.default_rng(1)
X = RNG.normal(3, 2, 200)
COUNTS = np.array([20, 9, 1, 26])
SOLVERS = ["auto", "newton", "fisher", "bfgs", "lbfgs"]


def normal(p, x):
    return stats.norm.logpdf(x, p["mu"], p["sigma"])


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(("shift", "scale"), [(0, 1), (1e4, 100), (0, 1e-4)])
def test_normal_estimates_and_errors(solver, shift, scale):
    x = shift + scale * X
    start = {"mu": shift + scale, "sigma": scale}
    fit = rp.mle(normal, start, x, {"sigma": "positive"}, solver=solver)
    np.testing.assert_allclose(fit.coef, [x.mean(), x.std()], rtol=1e-6)
    np.testing.assert_allclose(fit.se, x.std() / np.sqrt([200, 400]), rtol=1e-6)
    assert fit.loglik == pytest.approx(stats.norm.logpdf(x, x.mean(), x.std()).sum())


def test_profile_interval_of_a_normal_mean():
    fit = rp.mle(normal, {"mu": 0, "sigma": 1}, X, {"sigma": "positive"})
    reach = X.std() * np.sqrt(np.expm1(stats.chi2.ppf(0.9, 1) / 200))
    limits = fit.conf_int(0.9, "profile").loc["mu"]
    np.testing.assert_allclose(limits, X.mean() + reach * np.array([-1, 1]), rtol=1e-7)
    assert "sigma" in fit.summary()
    assert len(pickle.dumps(fit.parameters)) < 1000


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("start", [[0.25] * 4, [0.001, 0.001, 0.997, 0.001], [0.7, 0.1, 0.1, 0.1]])
def test_multinomial_counts_from_any_interior_start(solver, start):
    fit = rp.mle(
        lambda p, x: x * np.log(p["p"]), {"p": start}, COUNTS, {"p": "simplex"}, solver=solver
    )
    np.testing.assert_allclose(fit.params["p"], COUNTS / 56, atol=1e-6)
    np.testing.assert_allclose(fit.se, [0.0640, 0.0491, 0.0177, 0.0666], atol=5e-5)
    assert fit.coef.sum() == pytest.approx(1, abs=1e-14)


def test_a_simplex_entry_has_the_binomial_profile():
    def excess(p, k):
        fall = stats.binom.logpmf(k, 56, k / 56) - stats.binom.logpmf(k, 56, p)
        return 2 * fall - stats.chi2.ppf(0.95, 1)

    want = [[optimize.brentq(excess, k / 56, end, (k,)) for end in (1e-9, 0.999)] for k in COUNTS]
    np.testing.assert_allclose(
        d.Multinomial().fit(COUNTS).conf_int(method="profile"), want, rtol=1e-6
    )


def logistic(p, data):
    eta = data[0] @ p["b"]
    return data[1] * eta - np.logaddexp(0, eta)


def test_a_hand_written_regression_matches_statsmodels():
    from statsmodels.discrete.discrete_model import Logit

    A = np.c_[np.ones(200), 1000 * X]
    y = 1.0 * (np.random.default_rng(2).logistic(size=200) < X - 3)
    fit, want = rp.mle(logistic, {"b": np.zeros(2)}, (A, y)), Logit(y, A).fit(disp=False)
    np.testing.assert_allclose([fit.coef, fit.se], [want.params, want.bse], rtol=1e-6)
    assert list(fit.coef.index) == ["b[0]", "b[1]"]


@pytest.mark.parametrize("origin", [2000, 1e5])
def test_errors_of_a_regression_on_years_are_exact(origin):
    year = np.arange(200) % 20
    y = np.random.default_rng(3).poisson(np.exp(0.05 * year))
    fit = rp.mle(
        lambda p, t: stats.poisson.logpmf(y, np.exp(p["a"] + p["b"] * t)),
        {"a": 0, "b": 0},
        origin + year,
    )
    mu = np.exp(fit.params["a"] + fit.params["b"] * (origin + year))
    spread = mu @ (year - np.average(year, weights=mu)) ** 2
    assert (y - mu) @ year == pytest.approx(0, abs=1e-2)
    assert fit.se["b"] == pytest.approx(spread**-0.5, rel=1e-5)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_gamma_from_a_start_where_the_hessian_is_indefinite(solver):
    x = stats.gamma(3, scale=2000).rvs(300, random_state=0)
    fit = rp.mle(
        lambda p, x: stats.gamma.logpdf(x, p["a"], scale=p["s"]),
        {"a": 1, "s": 1},
        x,
        {"a": "positive", "s": "positive"},
        solver=solver,
    )
    np.testing.assert_allclose(fit.coef, stats.gamma.fit(x, floc=0)[::2], rtol=1e-6)


def test_a_tiny_rate_needs_no_constraint():
    x = 1e6 * np.abs(X)
    fit = rp.mle(lambda p, x: stats.expon.logpdf(x, scale=1 / p["r"]), {"r": 1}, x)
    np.testing.assert_allclose([fit.coef, fit.se * 200**0.5], 1 / x.mean(), rtol=1e-6)


def student(p, x):
    return stats.t.logpdf(x, p["df"], p["mu"], p["sigma"])


def test_a_flat_end_of_a_range_is_not_taken_for_the_maximum():
    x = stats.t(4).rvs(300, random_state=0)
    rules = {"df": "positive", "sigma": "positive"}
    fit = rp.mle(student, {"df": 1e30, "mu": 0, "sigma": 1}, x, rules, solver="bfgs")
    np.testing.assert_allclose(fit.coef, stats.t.fit(x), atol=1e-3)


def test_a_kinked_likelihood_has_no_errors_from_its_hessian():
    with pytest.warns(rp.ConvergenceWarning, match="not smooth"):
        fit = rp.mle(lambda p, x: -np.abs(x - p["mu"]), {"mu": 0}, X[1:], solver="bfgs")
    assert fit.coef["mu"] == pytest.approx(np.median(X[1:]))
    assert fit.se.isna().all()


def test_a_likelihood_with_no_maximum_is_an_error():
    with pytest.raises(rp.ConvergenceError):
        rp.mle(logistic, {"b": np.zeros(2)}, (np.c_[np.ones(200), X], 1.0 * (X > 3)))
    with pytest.raises(rp.ConvergenceError) as spike:
        rp.mle(normal, {"mu": 2, "sigma": 1}, np.full(5, 2.0), {"sigma": "positive"})
    assert spike.value.result.convergence.nit < 300


@pytest.mark.parametrize("seed", range(3))
def test_separation_in_many_columns_is_found_in_few_iterations(seed):
    A = np.c_[np.ones(200), np.random.default_rng(seed).normal(size=(200, 5))]
    with pytest.raises(rp.ConvergenceError) as error:
        rp.mle(logistic, {"b": np.zeros(6)}, (A, 1.0 * (A[:, 1] > 0)))
    assert error.value.result.convergence.nit < 200


@pytest.mark.parametrize("scales", [1, [1, 1e4, 1e-3, 1, 100, 1, 1, 1]])
def test_a_plain_peak_is_reached_by_cheap_steps_with_exact_errors(scales):
    rng = np.random.default_rng(0)
    A = np.c_[np.ones(500), rng.normal(size=(500, 7))]
    y, A = 1.0 * (rng.logistic(size=500) < A[:, 1]), A * scales
    fit = rp.mle(logistic, {"b": np.zeros(8)}, (A, y))
    mu = special.expit(A @ fit.params["b"])
    se = np.sqrt(np.diag(np.linalg.inv(A.T * (mu * (1 - mu)) @ A)))
    np.testing.assert_allclose(fit.se, se, rtol=2e-7)
    np.testing.assert_allclose((y - mu) @ A * se, 0, atol=1e-6)
    run = fit.convergence
    assert (run.iterations[0].method, run.iterations[-1].method) == ("lbfgs", "trust")
    assert [row.nit for row in run.iterations] == list(range(len(run.path)))


def test_a_maximum_on_the_edge_is_called_that():
    with pytest.warns(rp.BoundaryWarning, match="edge of the range of p"):
        fit = d.Binomial().fit(np.zeros(10))
    assert (fit.status, fit.se.isna().all()) == ("boundary", True)
    upper = 1 - np.exp(-stats.chi2.ppf(0.95, 1) / 20)
    np.testing.assert_allclose(fit.conf_int(method="profile").iloc[0], [0, upper], atol=1e-7)


def test_parameters_that_the_data_cannot_tell_apart():
    with pytest.warns(rp.RankWarning, match="a, b"):
        fit = rp.mle(lambda p, x: -((x - p["a"] - p["b"]) ** 2) / 2, {"a": 0, "b": 0}, X)
    assert fit.coef.sum() == pytest.approx(X.mean())
    assert fit.se.isna().all()


def test_bad_starts_and_rows_are_named():
    with pytest.raises(ValueError, match="sigma must be greater than zero"):
        rp.mle(normal, {"mu": 0, "sigma": 0}, X, {"sigma": "positive"})
    with pytest.raises(rp.DataError, match="row 1"):
        rp.mle(normal, {"mu": 0, "sigma": 1}, np.array([1, np.nan]))
    with pytest.raises(rp.DataError, match="whole number from 0 to 3"):
        d.Binomial(3).fit([1, 4])


STANDARD = [
    (d.Binomial(10), lambda p: stats.binom(10, p), 0.3, 10 / (0.3 * 0.7), lambda m: m / 10),
    (d.Poisson(), stats.poisson, 4.0, 1 / 4, lambda m: m),
    (d.Exponential(), lambda mu: stats.expon(scale=mu), 4.0, 1 / 16, lambda m: m),
    (d.Geometric(), lambda p: stats.geom(p, loc=-1), 0.4, 1 / (0.16 * 0.6), lambda m: 1 / (1 + m)),
]


@pytest.mark.parametrize(("ours", "theirs", "value", "information", "estimate"), STANDARD)
def test_standard_distributions(ours, theirs, value, information, estimate):
    x = theirs(value).rvs(50, random_state=0)

    def loglik(v):
        return (
            theirs(v).logpmf(x) if hasattr(theirs(v).dist, "pmf") else theirs(v).logpdf(x)
        ).sum()

    assert ours.loglik(value, x) == pytest.approx(loglik(value))
    assert ours.score(value, x) == pytest.approx(
        (loglik(value + 1e-6) - loglik(value - 1e-6)) / 2e-6, abs=1e-5
    )
    assert ours.information(value, n=7) == pytest.approx(7 * information)
    assert ours.cramer_rao(value) == pytest.approx(1 / information)
    # In exponential-family form, a ratio of densities is linear in h with slope v - v'.
    ratios = [ours.loglik(value, [k]) - ours.loglik(value / 2, [k]) for k in (1, 2)]
    assert ratios[1] - ratios[0] == pytest.approx(
        (ours.natural(value) - ours.natural(value / 2))[0]
    )
    fit = ours.fit(x)
    assert fit.coef.iloc[0] == pytest.approx(estimate(x.mean()))
    assert fit.se.iloc[0] == pytest.approx(ours.information(estimate(x.mean()), 50) ** -0.5)


def test_geometric_information_is_least_at_two_thirds():
    assert rp.minimize(
        lambda u: d.Geometric().information(special.expit(u)), 0.0
    ).x == pytest.approx(np.log(2))


def test_normal_distribution_far_from_zero():
    x = X + 1e7
    fit = d.Normal().fit(x)
    np.testing.assert_allclose(fit.coef - [1e7, 0], [X.mean(), X.std()], rtol=1e-6)
    np.testing.assert_allclose(fit.se, X.std() / np.sqrt([200, 400]), rtol=1e-6)
    np.testing.assert_allclose(d.Normal().information((5, 2)), np.diag([1 / 4, 2 / 4]))


def test_multinomial_distribution():
    p = np.array([0.2, 0.3, 0.1, 0.4])
    assert d.Multinomial().loglik(p, COUNTS) == pytest.approx(
        stats.multinomial.logpmf(COUNTS, 56, p)
    )
    np.testing.assert_allclose(
        d.Multinomial().cramer_rao(p, 56), (np.diag(p) - np.outer(p, p)) / 56
    )


def test_a_users_own_family():
    gamma = d.ExponentialFamily(
        h=lambda x: [np.log(x), x],
        v=lambda p: [p["shape"] - 1, -p["rate"]],
        A=lambda v: special.gammaln(v[0] + 1) - (v[0] + 1) * np.log(-v[1]),
        start={"shape": 1, "rate": 1},
        rules={"shape": "positive", "rate": "positive"},
    )
    want = [[special.polygamma(1, 3), -1 / 2], [-1 / 2, 3 / 4]]
    np.testing.assert_allclose(gamma.information((3, 2)), want, rtol=1e-6)
    np.testing.assert_allclose(gamma.cramer_rao((3, 2), 10), np.linalg.inv(want) / 10, rtol=1e-5)
    x = stats.gamma(3, scale=0.5).rvs(300, random_state=0)
    shape, _, scale = stats.gamma.fit(x, floc=0)
    np.testing.assert_allclose(gamma.fit(x).coef, [shape, 1 / scale], rtol=1e-6)
