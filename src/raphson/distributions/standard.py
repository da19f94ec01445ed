"""The standard distributions."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import special

import raphson.families as families
from raphson.arrays import Array
from raphson.distributions.base import Distribution, Values, require_each
from raphson.errors import DataError
from raphson.families.maths import typed


def _counts(x: Array, most: float = np.inf) -> Array:
    top = "up" if most == np.inf else f"to {most:g}"
    require_each((x >= 0) & (x <= most) & (x % 1 == 0), x, f"a whole number from 0 {top}")
    return x


class _OfFamily(Distribution):
    """One parameter, h(x) = x, and the variance and likelihood of a GLM family."""

    family: ClassVar[families.Family]
    trials: int = 1

    @abstractmethod
    def _mean(self, value: float) -> tuple[float, float]:
        """The mean of one trial, and its derivative in the parameter."""

    def _sample(self, x: Any) -> Array:
        return _counts(super()._sample(x).ravel())

    def statistic(self, x: Any) -> Array:
        return self._sample(x)[:, None]

    def _moments(self, params: Values) -> tuple[Array, Array, Array]:
        mean, slope = self._mean(*params.values())
        variance = self.family.variance(np.array([[mean]]))
        return np.array([self.trials * mean]), self.trials * variance, slope / variance

    def _loglik(self, params: Values, x: Array) -> float:
        family, y = self.family, x / self.trials
        eta = family.function.link(np.full(len(y), self._mean(*params.values())[0]))
        half = self.trials * float(np.sum(family.terms(eta, y, None).loss + family.constant(y)))
        return family.loglik(y, float(self.trials), lambda v: float(np.sum(v + 0 * y)), 2 * half)


@dataclass(frozen=True)
class Binomial(_OfFamily):
    """Successes in ``trials``, each with probability p."""

    trials: int = 1

    family = families.Binomial()

    def __post_init__(self) -> None:
        if self.trials < 1 or self.trials % 1:
            raise ValueError(f"trials must be a whole number from 1 up, not {self.trials!r}")

    @property
    def constraints(self) -> Mapping[str, str | None]:
        return {"p": "unit"}

    def natural(self, params: Any) -> Array:
        return typed(np.atleast_1d(special.logit(self._named(params)["p"])))

    def _sample(self, x: Any) -> Array:
        return _counts(super()._sample(x), self.trials)

    def _mean(self, value: float) -> tuple[float, float]:
        return value, 1.0

    def _start(self, x: Array) -> Values:
        return {"p": 0.5}


class Poisson(_OfFamily):
    """Counts with mean mu."""

    family: ClassVar[families.Family] = families.Poisson()

    @property
    def constraints(self) -> Mapping[str, str | None]:
        return {"mu": "positive"}

    def natural(self, params: Any) -> Array:
        return typed(np.atleast_1d(np.log(self._named(params)["mu"])))

    def _mean(self, value: float) -> tuple[float, float]:
        return value, 1.0

    def _start(self, x: Array) -> Values:
        return {"mu": x.max() or 1.0}


class Exponential(Poisson):
    """Waiting times with mean mu."""

    family = families.Exponential()

    def natural(self, params: Any) -> Array:
        return typed(np.atleast_1d(-1 / self._named(params)["mu"]))

    def _sample(self, x: Any) -> Array:
        x = Distribution._sample(self, x).ravel()
        require_each(self.family.allows(x), x, self.family.support)
        return np.asarray(x)


class Geometric(_OfFamily):
    """Failures before the first success, whose probability is p."""

    family = families.Geometric()

    @property
    def constraints(self) -> Mapping[str, str | None]:
        return {"p": "unit"}

    def natural(self, params: Any) -> Array:
        return typed(np.atleast_1d(np.log1p(-self._named(params)["p"])))

    def _mean(self, value: float) -> tuple[float, float]:
        return (1 - value) / value, -1 / value**2

    def _start(self, x: Array) -> Values:
        return {"p": 1 / (2 + x.max())}


class Normal(Distribution):
    """Mean mu and standard deviation sigma; h(x) = (x, x²)."""

    @property
    def constraints(self) -> Mapping[str, str | None]:
        return {"mu": None, "sigma": "positive"}

    def statistic(self, x: Any) -> Array:
        return np.asarray(self._sample(x).reshape(-1, 1) ** np.array([1, 2]))

    def natural(self, params: Any) -> Array:
        mu, sigma = self._named(params).values()
        return np.asarray(np.array([mu, -0.5]) / sigma**2)

    def _moments(self, params: Values) -> tuple[Array, Array, Array]:
        # Those of x - mu, with this mu held fixed: the information is the same, and a mean
        # that dwarfs the spread cancels nothing.
        s = params["sigma"]
        return np.array([0, s**2]), np.diag([s**2, 2 * s**4]), np.diag([s**-2, s**-3])

    def _score(self, params: Values, x: Array) -> Array:
        return super()._score(params, x.ravel() - params["mu"])

    def _count(self, x: Array) -> float:
        return x.size

    def _loglik(self, params: Values, x: Array) -> float:
        sigma = params["sigma"]
        loss = families.Gaussian().terms(params["mu"] / sigma, x / sigma, None).loss
        return float(-loss.sum() - x.size * np.log(sigma * np.sqrt(2 * np.pi)))

    def _start(self, x: Array) -> Values:
        return {"mu": float(np.median(x)), "sigma": float(np.ptp(x)) or 1.0}


class Multinomial(Distribution):
    """Counts of classes with probabilities p. Each trial is an observation."""

    @property
    def constraints(self) -> Mapping[str, str | None]:
        return {"p": "simplex"}

    def _sample(self, x: Any) -> Array:
        x = _counts(np.atleast_2d(super()._sample(x)))
        if not x.any():
            raise DataError("there are no observations: every count is zero.")
        return np.asarray(x)

    def statistic(self, x: Any) -> Array:
        return self._sample(x)

    def natural(self, params: Any) -> Array:
        return np.asarray(np.log(self._named(params)["p"]))

    def _count(self, x: Array) -> float:
        return float(x.sum())

    def _moments(self, params: Values) -> tuple[Array, Array, Array]:
        p = params["p"]
        return (
            p,
            families.Multinomial(len(p) + 1).curve(np.r_[0, p][:, None], np.eye(len(p))),
            np.diag(1 / p),
        )

    def _loglik(self, params: Values, x: Array) -> float:
        if x.shape[1] != len(params["p"]):
            raise DataError(
                f"there are {x.shape[1]} counts a row, but {len(params['p'])} probabilities."
            )
        ways = special.gammaln(x.sum(axis=1) + 1).sum() - special.gammaln(x + 1).sum()
        return float(ways + special.xlogy(x, params["p"]).sum())

    def _start(self, x: Array) -> Values:
        return {"p": np.full(x.shape[1], 1 / x.shape[1])}
