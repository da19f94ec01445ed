"""An exponential family that the user defines."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import autograd.numpy as anp
import numpy as np

from raphson.arrays import Array
from raphson.distributions.base import Distribution, Values
from raphson.likelihoods.parameters import Parameters
from raphson.optimize.derivatives import derivative_of, differences, traced, typical_sizes


@dataclass(frozen=True)
class ExponentialFamily(Distribution):
    """Your own family, from ``h(x)``, ``v(params)`` and the log-partition function ``A(v)``.

    ``start`` names the scalar parameters, ``rules`` constrains them as in ``mle``, and
    ``log_base(x)`` completes the log-likelihood. The moments of h are A's derivatives.
    """

    h: Callable[[Array], Any]
    v: Callable[[Values], Any]
    A: Callable[[Any], Any]
    start: Mapping[str, float]
    rules: Mapping[str, str] = field(default_factory=dict)
    log_base: Callable[[Array], Any] = np.zeros_like

    def __post_init__(self) -> None:
        Parameters.of(self.start, self.rules)

    @property
    def constraints(self) -> Mapping[str, str | None]:
        return {name: self.rules.get(name) for name in self.start}

    def statistic(self, x: Any) -> Array:
        x = self._sample(x)
        values = self.h(x)
        return np.column_stack(values if isinstance(values, list | tuple) else [values])

    def _natural(self, flat: Any) -> Any:
        v = self.v({name: flat[j] for j, name in enumerate(self.start)})
        return anp.array(v) if isinstance(v, list | tuple) else anp.ravel(v)

    def natural(self, params: Any) -> Array:
        return np.asarray(self._natural(np.array(list(self._named(params).values()))), float)

    def _moments(self, params: Values) -> tuple[Array, Array, Array]:
        flat = np.array(list(params.values()), float)
        v = np.asarray(self._natural(flat), float)

        def partition(v: Any) -> Any:
            return anp.sum(self.A(v))

        if gradient := traced(partition, v):
            variance = derivative_of(gradient, v)(v)
        else:
            gradient, coarse = (differences(partition, typical_sizes(v), h) for h in (6e-6, 2e-4))
            variance = differences(coarse, typical_sizes(v), 2e-4)(v)
        return gradient(v), variance, derivative_of(self._natural, flat)(flat)

    def _loglik(self, params: Values, x: Array) -> float:
        v = self._natural(np.array(list(params.values()), float))
        return float(
            self.statistic(x).sum(axis=0) @ v
            - len(x) * np.sum(self.A(v))
            + np.sum(self.log_base(x))
        )

    def _start(self, x: Array) -> Values:
        return dict(self.start)
