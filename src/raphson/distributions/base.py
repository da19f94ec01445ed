"""What follows from the exponential-family form alone."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.errors import DataError
from raphson.intake.response import require
from raphson.likelihoods.entry import mle
from raphson.likelihoods.fit import LikelihoodFit
from raphson.likelihoods.parameters import Parameters

Values = dict[str, Any]


class Distribution(ABC):
    """Score, information and fitting follow from h, its moments, and the slope of v."""

    @property
    @abstractmethod
    def constraints(self) -> Mapping[str, str | None]:
        """The parameters in order, each with its constraint."""

    @abstractmethod
    def statistic(self, x: Any) -> Array:
        """The sufficient statistic h(x), one row an observation."""

    @abstractmethod
    def natural(self, params: Any) -> Array:
        """The natural parameter v."""

    @abstractmethod
    def _moments(self, params: Values) -> tuple[Array, Array, Array]:
        """The mean and variance of h, and the Jacobian of v."""

    @abstractmethod
    def _loglik(self, params: Values, x: Array) -> float: ...

    @abstractmethod
    def _start(self, x: Array) -> Values: ...

    def _sample(self, x: Any) -> Array:
        x = np.atleast_1d(np.asarray(x, float))
        if not x.size:
            raise DataError("there are no observations.")
        require_each(np.isfinite(x), x, "finite")
        return np.asarray(x)

    def _count(self, x: Array) -> float:
        return len(x)

    def _named(self, params: Any) -> Values:
        names = list(self.constraints)
        if not isinstance(params, Mapping):
            params = dict(zip(names, [params] if len(names) == 1 else params, strict=True))
        if set(params) != set(names):
            raise ValueError(f"the parameters are {', '.join(names)}, not {', '.join(params)}")
        values = {name: np.asarray(params[name], float)[()] for name in names}
        self._parameters(values)
        return values

    def _parameters(self, values: Values) -> Parameters:
        return Parameters.of(values, {k: rule for k, rule in self.constraints.items() if rule})

    def _score(self, params: Values, x: Array) -> Array:
        mean, _, slope = self._moments(params)
        return np.asarray((self.statistic(x).sum(axis=0) - self._count(x) * mean) @ slope)

    def _information(self, params: Values, n: float) -> Array:
        _, variance, slope = self._moments(params)
        return np.asarray(n * slope.T @ variance @ slope)

    def loglik(self, params: Any, x: Any) -> float:
        """The log-likelihood of a sample."""
        return self._loglik(self._named(params), self._sample(x))

    def score(self, params: Any, x: Any) -> Any:
        """Its gradient, (grad v)' sum(h(x) - E h); a number if there is one parameter."""
        return np.squeeze(self._score(self._named(params), self._sample(x)))[()]

    def information(self, params: Any, n: float = 1) -> Any:
        """The Fisher information of n observations, n (grad v)' Var[h(x)] (grad v)."""
        return np.squeeze(self._information(self._named(params), n))[()]

    def cramer_rao(self, params: Any, n: float = 1) -> Any:
        """The least covariance of an unbiased estimate, within the constraints."""
        values = self._named(params)
        parameters = self._parameters(values)
        along = parameters.jacobian(parameters.coordinates(values))
        inverse = np.linalg.inv(along.T @ self._information(values, n) @ along)
        return np.squeeze(along @ inverse @ along.T)[()]

    def fit(self, x: Any, start: Any = None) -> LikelihoodFit:
        """Maximum likelihood by Fisher scoring, with errors from the information."""
        x = self._sample(x)
        fit = mle(
            self._loglik,
            self._named(self._start(x) if start is None else start),
            x,
            {name: rule for name, rule in self.constraints.items() if rule},
            solver="fisher",
            score=self._score,
            information=lambda params, x: self._information(params, self._count(x)),
        )
        return replace(fit, nobs=round(self._count(x)))


def require_each(good: Array, x: Array, rule: str) -> None:
    require(
        good.ravel(), x.ravel(), "each observation", rule, lambda i: f"place {i} (counting from 0)"
    )
