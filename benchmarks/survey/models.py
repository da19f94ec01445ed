"""The GLMs of the survey: how to draw each, its deviance by statsmodels, and its peers."""

from dataclasses import dataclass, field

import glum
import numpy as np
import pandas as pd
import sklearnex.linear_model  # noqa: F401 - imported here so that no timing includes it
import statsmodels.api as sm
from statsmodels.genmod import families as F
from statsmodels.genmod.families import links as L

import raphson as rp
from benchmarks import data, peers

LINKS = {  # statsmodels' and glum's
    "identity": (L.Identity, "identity"),
    "log": (L.Log, "log"),
    "logit": (L.Logit, "logit"),
    "probit": (L.Probit, None),
    "cloglog": (L.CLogLog, "cloglog"),
    "cauchit": (L.Cauchy, None),
    "sqrt": (L.Sqrt, None),
    "inverse": (L.InversePower, glum.TweedieLink(2)),
    "inverse_squared": (L.InverseSquared, glum.TweedieLink(3)),
}


def _compound(rng, mu):
    return rng.gamma(rng.poisson(2 * np.sqrt(mu)), np.sqrt(mu) / 2)


def _overdispersed(theta):
    return lambda rng, mu: rng.poisson(mu * rng.gamma(theta, 1 / theta, len(mu)))


@dataclass(frozen=True)
class Family:
    ours: object
    statsmodels: type
    glum: object
    draw: object
    settings: dict = field(default_factory=dict)  # of statsmodels' family
    power: float | None = None  # of the variance, where scikit-learn has the family


GAUSSIAN = Family("gaussian", F.Gaussian, "normal", lambda rng, mu: rng.normal(mu))
BINOMIAL = Family("binomial", F.Binomial, "binomial", lambda rng, mu: rng.binomial(1, mu))
POISSON = Family("poisson", F.Poisson, "poisson", lambda rng, mu: rng.poisson(mu), power=1)
GAMMA = Family("gamma", F.Gamma, "gamma", lambda rng, mu: rng.gamma(3, mu / 3), power=2)
EXPONENTIAL = Family("exponential", F.Gamma, "gamma", lambda rng, mu: rng.exponential(mu), power=2)
WALD = Family(
    "inverse_gaussian", F.InverseGaussian, "inverse.gaussian", lambda rng, mu: rng.wald(mu, 4)
)
TWEEDIE = Family(
    rp.families.Tweedie(1.5), F.Tweedie, "tweedie (1.5)", _compound, {"var_power": 1.5}, 1.5
)


def negative_binomial(theta, ours=None):
    ours = ours or rp.families.NegativeBinomial(theta=theta)
    theirs = glum.NegativeBinomialDistribution(1 / theta)
    return Family(ours, F.NegativeBinomial, theirs, _overdispersed(theta), {"alpha": 1 / theta})


def with_ones(X):
    return np.c_[np.ones(len(X)), X]


def with_errors(fit):
    """The coefficients of raphson's or statsmodels' fit, once its errors have been read."""
    ours = isinstance(fit, rp.Fit)
    getattr(fit, "se" if ours else "bse")
    return fit.coef if ours else fit.params


@dataclass(frozen=True)
class Model:
    family: Family
    link: str
    centre: float = 0.0  # of the linear predictor, which keeps within the link's domain
    spread: float = 0.5

    @property
    def options(self):
        return {"family": self.family.ours, "link": self.link}

    @property
    def oracle(self):
        return self.family.statsmodels(link=LINKS[self.link][0](), **self.family.settings)

    @property
    def bounded(self):
        return self.link.startswith(("sqrt", "inverse", "identity")) or (
            self.family is BINOMIAL and self.link == "log"
        )

    @property
    def special(self):
        """statsmodels' own class for this model, which is quicker than its GLM."""
        return {
            ("gaussian", "identity"): sm.OLS,
            ("binomial", "logit"): sm.Logit,
            ("binomial", "probit"): sm.Probit,
            ("poisson", "log"): sm.Poisson,
        }.get((self.family.ours, self.link))

    def problem(self, rng, size, offset=0.0):
        X = data.correlated(rng, size.rows, size.columns)
        mu = self.oracle.link.inverse(self.centre + data.signal(rng, X, self.spread) + offset)
        return X, self.family.draw(rng, mu).astype(float)

    def deviance(self, A, y, names=None, var_weights=1.0, offset=0.0):
        def loss(b):
            b = b[names] if names and isinstance(b, pd.Series) else b
            mu = self.oracle.link.inverse(A @ np.asarray(b) + offset)
            return self.oracle.deviance(y, mu, var_weights)

        return loss

    def statsmodels(self, make, plain=True, read=with_errors, **how):
        """``make(kind, **settings)`` builds a model. Only ``plain`` ones suit the special class."""
        kind, oracle = self.special, self.oracle
        # Newton's method starts from zero, or after a step of IRLS where zero is out of bounds.
        newton = {"method": "newton", "max_start_irls": int(self.bounded)}

        def general(tol, **method):
            return read(make(sm.GLM, family=oracle, hasconst=True).fit(tol=tol, **method, **how))

        def special(tol):
            return read(make(kind, check_rank=False, hasconst=True).fit(tol=tol, disp=0, **how))

        if plain and kind is sm.OLS:
            return {"statsmodels OLS": lambda: read(make(kind, hasconst=True).fit(**how))}
        if plain and kind:
            return {f"statsmodels {kind.__name__}": special}
        return {
            "statsmodels GLM Newton": lambda tol: general(tol, **newton),
            "statsmodels GLM": general,
        }

    def glum(self, tol, **settings):
        family, link = self.family.glum, LINKS[self.link][1]
        defaults = {"alpha": 0, "gradient_tol": tol, "robust": False, "drop_first": True}
        return glum.GeneralizedLinearRegressor(family=family, link=link, **defaults | settings)

    def estimators(self, X, y, l2=0.0, weights=None):
        """scikit-learn's and intelex's fitters, which give no errors."""
        if self.special is sm.Logit:
            return peers.logistic(X, y, l2, ("newton-cholesky", "lbfgs"), weights)
        if self.special is sm.OLS:
            ridge = {"alpha": l2, "solver": "cholesky", "weights": weights}
            plain = peers.sklearn("LinearRegression", X, y, "sklearnex", weights=weights)
            return {
                "intelex": peers.sklearn("Ridge", X, y, "sklearnex", alpha=l2) if l2 else plain,
                "scikit-learn Cholesky": peers.sklearn("Ridge", X, y, **ridge),
            }
        if self.link != "log" or self.family.power is None:
            return {}
        name = {1: "Poisson", 2: "Gamma"}.get(self.family.power, "Tweedie")
        settings = {"alpha": l2 / len(y), "weights": weights}
        settings |= {"power": self.family.power} if name == "Tweedie" else {}
        return {
            f"scikit-learn {s}": peers.sklearn(f"{name}Regressor", X, y, solver=s, **settings)
            for s in ("newton-cholesky", "lbfgs")
        }


LINEAR = Model(GAUSSIAN, "identity", 0, 1.5)
LOGISTIC = Model(BINOMIAL, "logit", -0.4, 1.3)
COUNTS = Model(POISSON, "log", 0.3)
AMOUNTS = Model(GAMMA, "log", 1)
