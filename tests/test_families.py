"""Every family and link against SciPy's distributions and against differences."""

import numpy as np
import pytest
from scipy import special, stats

from raphson import families as f

COUNTS, AMOUNTS = [0.0, 1, 4, 30], [0.01, 1, 7.5]
LAWS = {  # responses, and their distribution at a mean with unit dispersion
    f.Gaussian(): ([-2.0, 0.3, 9], lambda m: stats.norm(m)),
    f.Binomial(): ([0.0, 1], stats.bernoulli),
    f.Poisson(): (COUNTS, stats.poisson),
    f.NegativeBinomial(theta=2.5): (COUNTS, lambda m: stats.nbinom(2.5, 2.5 / (2.5 + m))),
    f.Geometric(): (COUNTS, lambda m: stats.geom(1 / (1 + m), loc=-1)),
    f.Gamma(): (AMOUNTS, lambda m: stats.gamma(1, scale=m)),
    f.Exponential(): (AMOUNTS, lambda m: stats.expon(scale=m)),
    f.InverseGaussian(): (AMOUNTS, stats.invgauss),
    f.Tweedie(power=1): (COUNTS, stats.poisson),
    f.Tweedie(power=2): (AMOUNTS, lambda m: stats.expon(scale=m)),
    f.Tweedie(power=3): (AMOUNTS, stats.invgauss),
    f.Tweedie(power=1.3): (COUNTS, None),
}
CASES = [(family, link) for family in LAWS for link in family.links]
every_link = pytest.mark.parametrize(("plain", "link"), CASES, ids=lambda v: getattr(v, "name", v))


def log_density(law, y):
    return law.logpmf(y) if hasattr(law, "logpmf") else law.logpdf(y)


def grid(plain, link):
    family = f.resolve(plain, link)
    means = [0.03, 0.4, 0.9] + [6.0, 200] * (plain.name != "binomial")
    mean, y = (axis.ravel() for axis in np.meshgrid(means, LAWS[plain][0]))
    return family, family.function.link(mean), mean, y


def difference(function, eta):
    h = 1e-6 * np.abs(eta)
    return (function(eta + h) - function(eta - h)) / (2 * h)


@every_link
def test_slope_and_curvature_are_the_derivatives_of_the_loss(plain, link):
    family, eta, mean, y = grid(plain, link)
    _, slope, observed = family.terms(eta, y, "observed")
    rate = difference(family.mean, eta)
    assert family.mean(eta) == pytest.approx(mean, rel=1e-13)
    assert family.function.slope(eta) == pytest.approx(rate, rel=1e-6)
    assert slope == pytest.approx((mean - y) * rate / family.variance(mean), rel=1e-6)
    near = {"rel": 1e-5, "abs": 1e-6}
    assert slope == pytest.approx(difference(lambda e: family.terms(e, y, None).loss, eta), **near)
    bend = difference(lambda e: family.terms(e, y, None).slope, eta)
    assert observed == pytest.approx(bend, **near)
    expected = family.terms(eta, y, "expected").curvature
    assert expected == pytest.approx(rate**2 / family.variance(mean), rel=1e-6)
    assert family.pearson(eta, y) == pytest.approx((y - mean) ** 2 / family.variance(mean))
    if family.canonical:
        assert observed == pytest.approx(expected, rel=1e-8)


@every_link
def test_the_loss_is_half_the_deviance_of_the_distribution(plain, link):
    (family, eta, mean, y), law = grid(plain, link), LAWS[plain][1]
    half = family.terms(eta, y, None).loss + family.constant(y)
    if law is None:
        expected = y**0.7 / (-0.3 * 0.7) + y * mean**-0.3 / 0.3 + mean**0.7 / 0.7
    else:
        expected = log_density(law(np.where(y == 0, 1e-15, y)), y) - log_density(law(mean), y)
        assert family.variance(mean) == pytest.approx(law(mean).var())
    assert half == pytest.approx(expected, rel=1e-10, abs=1e-10)


@pytest.mark.parametrize("family", [one for one in LAWS if not one.has_dispersion], ids=str)
def test_the_log_likelihood_is_that_of_the_distribution(family):
    _, eta, mean, y = grid(family, None)
    deviance = 2 * np.sum(family.terms(eta, y, None).loss + family.constant(y))
    expected = log_density(LAWS[family][1](mean), y).sum()
    assert family.loglik(y, 1.0, np.sum, deviance) == pytest.approx(expected, rel=1e-11)


@pytest.mark.parametrize("y", [0.0, 1.0])
@pytest.mark.parametrize(
    ("link", "law", "reach"),
    [
        ("logit", stats.logistic, 600),
        ("probit", stats.norm, 1000),
        ("cauchit", stats.cauchy, 1e6),
        ("cloglog", stats.gumbel_l, 200),
    ],
)
def test_binary_links_far_into_the_tails(link, law, reach, y):
    family, size = f.Binomial(link=link), np.geomspace(0.5, reach, 30)
    eta = np.r_[-size, size]
    y = np.full(len(eta), y)
    with np.errstate(all="ignore"):
        loss, slope, observed = family.terms(eta, y, "observed")
        bend = difference(lambda e: family.terms(e, y, None).slope, eta)
        own = law.logcdf(eta) if y[0] else law.logsf(eta)
        hazard = np.exp(eta if link == "cloglog" and not y[0] else law.logpdf(eta) - own)
    assert loss == pytest.approx(-own, rel=1e-9, abs=1e-15)
    assert slope == pytest.approx((1 - 2 * y) * hazard, rel=1e-8, abs=1e-300)
    assert observed == pytest.approx(bend, rel=1e-5, abs=1e-9)


def test_a_mean_that_overflows_leaves_a_finite_loss_finite():
    eta, y = np.array([1000.0]), np.array([3.0])
    gamma, counts = f.Gamma(link="log"), f.NegativeBinomial(theta=2)
    assert gamma.terms(eta, y, None).loss == pytest.approx(999 - np.log(3))
    assert gamma.pearson(eta, y) == 1
    loss, slope, curvature = counts.terms(eta, y, "expected")
    assert [*loss, *slope, *curvature] == pytest.approx([2000 - 5 * np.log(2), 2, 2])


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("spread", [1, 300])
def test_multinomial_terms_are_those_of_the_softmax(spread, order):
    rng, family = np.random.default_rng(0), f.Multinomial(classes=4)
    eta = np.asarray(family.shifted(spread * rng.normal(size=(3, 50)), None), order=order)
    y, delta = rng.integers(0, 4, 50), rng.normal(size=(3, 50))
    loss, slope, curvature = family.terms(eta, y, "expected")
    p = special.softmax(eta, axis=0)[1:]
    hessians = np.einsum("km,ki->ikm", np.eye(3), p) - np.einsum("ki,mi->ikm", p, p)
    assert loss == pytest.approx(-special.log_softmax(eta, axis=0)[y, range(50)])
    assert slope == pytest.approx(p - (np.c_[1:4] == y))
    assert family.curve(curvature, delta) == pytest.approx(np.einsum("ikm,mi->ki", hessians, delta))
    half = family.half_gram(lambda w: np.array([[w.sum() / 2]]), curvature, None)
    assert half + half.T == pytest.approx(hessians.sum(axis=0))
