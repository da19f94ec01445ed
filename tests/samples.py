"""A small table with a response for every family."""

import numpy as np
import pandas as pd

import raphson as rp


def table(n=80):
    rng = np.random.default_rng(1)
    x = rng.normal(size=n)
    return pd.DataFrame(
        {
            "x": x,
            "z": rng.normal(3, 2, size=n),
            "g": rng.choice(list("abc"), n),
            "h": rng.choice(list("uv"), n),
            "size": rng.gamma(4, np.exp(0.2 * x)),
            "count": rng.negative_binomial(2, 0.3, n),
            "ill": rng.binomial(1, 1 / (1 + np.exp(-x))),
            "kind": rng.choice(["cat", "dog", "eel"], n),
            "years": rng.uniform(1, 2, n),
            "times": rng.integers(0, 4, n),
        }
    )


DATA = table()
FAMILIES = {
    "gaussian": ("size", "gaussian"),
    "binomial": ("ill", "binomial"),
    "multinomial": ("kind", "multinomial"),
    "poisson": ("count", "poisson"),
    "gamma": ("size", "gamma"),
    "exponential": ("size", "exponential"),
    "geometric": ("count", "geometric"),
    "inverse_gaussian": ("size", "inverse_gaussian"),
    "negative_binomial": ("count", "negative_binomial"),
    "fixed_theta": ("count", rp.families.NegativeBinomial(theta=np.int64(2))),
    "tweedie": ("count", rp.families.Tweedie(power=1.5)),
}
FIGURES = (
    *("coef", "se", "p_value", "cov", "loglik", "deviance", "null_deviance", "aic", "bic"),
    *("dispersion", "df_resid", "nobs", "rank"),
)


def fitted(name, right="x + g", data=DATA, **options):
    response, family = FAMILIES[name]
    return rp.glm(f"{response} ~ {right}", data, family=family, **options)


def assert_same_figures(one, other, rtol=1e-5):
    for name in FIGURES:
        first, second = (np.array(getattr(fit, name), float) for fit in (one, other))
        np.testing.assert_allclose(first, second, rtol=rtol, atol=rtol * 1e-3, err_msg=name)
