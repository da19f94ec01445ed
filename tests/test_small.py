"""Small and middling fits, which have routes of their own."""

import subprocess
import sys

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import raphson as rp

F, L = sm.families, sm.families.links
MODELS = {
    ("binomial", "logit"): (F.Binomial(), lambda rng, eta: rng.logistic(size=len(eta)) < 2 * eta),
    ("binomial", "probit"): (F.Binomial(L.Probit()), lambda rng, eta: rng.normal(eta) > 0),
    # From the null model, Newton's first step overshoots these counts by far.
    ("poisson", "log"): (F.Poisson(), lambda rng, eta: rng.poisson(np.exp(2.5 * eta))),
    ("gamma", "inverse"): (F.Gamma(), lambda rng, eta: rng.gamma(3, 1 / (9 + eta))),
}


@pytest.mark.filterwarnings("ignore:The InversePower link")
@pytest.mark.parametrize("solver", ["auto", "newton"])
@pytest.mark.parametrize(("family", "link"), MODELS)
def test_weighted_fits_and_their_null_deviances(family, link, solver):
    rng = np.random.default_rng(3)
    X, w = rng.normal(size=(150, 3)), rng.integers(1, 4, 150)
    oracle, draw = MODELS[family, link]
    y = 1.0 * draw(rng, X @ [0.8, -0.5, 0.3])

    fit = rp.glm(X, y, family=family, link=link, frequency=w, solver=solver)
    theirs = sm.GLM(y, sm.add_constant(X), oracle, freq_weights=w).fit(tol=1e-13)

    assert_allclose(fit.coef, theirs.params, rtol=1e-6)
    assert_allclose(fit.se, theirs.bse, rtol=2e-6)
    assert_allclose([fit.deviance, fit.null_deviance], [theirs.deviance, theirs.null_deviance])


def test_a_hard_problem_leaves_no_trace_of_the_quick_attempt():
    x = np.arange(20.0)
    with pytest.warns(rp.SeparationWarning):
        history = rp.glm(x, x > 9, family="binomial").convergence.history

    assert history.nit.is_monotonic_increasing
    assert (history.nit == 0).sum() == 1


def test_numba_loads_for_a_series_of_middling_fits_but_not_for_one_or_for_small_ones():
    script = """
import sys, numpy as np, raphson as rp
from raphson.runtime import loading
loading.IN_ALL = 700_000
X = np.random.default_rng(0).normal(size=(20_000, 10))
y, loaded = X.sum(axis=1) + np.cos(np.arange(20_000)), []
exact = np.linalg.lstsq(np.c_[np.ones(len(y)), X], y)[0]
for _ in range(200):
    rp.glm(X[:500], y[:500])
for _ in range(4):
    assert np.abs(rp.glm(X, y).estimates - exact).max() < 1e-12
    loaded.append("numba" in sys.modules)
print(loaded)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)

    assert done.stdout.strip() == "[False, False, False, True]", done.stderr


def test_quasi_families_point_to_their_equivalents():
    with pytest.raises(ValueError, match=r"Tweedie\(power=1\)"):
        rp.glm([[1], [2], [3]], [1, 0, 4], family="quasipoisson")
