"""Named, constrained parameters as one unconstrained vector."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import autograd.numpy as anp
import numpy as np
from scipy import linalg, special

from raphson.arrays import Array

_RULES: dict[str, tuple[str, Callable[[Array], Any]]] = {
    "positive": ("greater than zero", lambda v: (v > 0).all()),
    "unit": ("strictly between 0 and 1", lambda v: ((v > 0) & (v < 1)).all()),
    "simplex": (
        "a vector of two or more positive numbers that sum to 1",
        lambda v: v.ndim == 1 and len(v) > 1 and (v > 0).all() and abs(v.sum() - 1) < 1e-6,
    ),
}


def _expit(u: Any) -> Any:
    return anp.exp(-anp.logaddexp(0.0, -u))


@dataclass(frozen=True)
class Parameter:
    """A simplex is held as the logit of its entry ``lead``, then log ratios among the others.

    That entry is then a coordinate of its own, which a profile can hold fixed.
    """

    name: str
    shape: tuple[int, ...]
    constraint: str | None
    lead: int = 0

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def free(self) -> int:
        return self.size - (self.constraint == "simplex")

    @property
    def labels(self) -> list[str]:
        if not self.shape:
            return [self.name]
        return [f"{self.name}[{','.join(map(str, index))}]" for index in np.ndindex(self.shape)]

    def value(self, u: Any) -> Any:
        """Written for autograd to trace."""
        if self.constraint == "simplex":
            logs = anp.concatenate([anp.zeros(1), u[1:]])
            others = anp.exp(logs - anp.max(logs))
            others = _expit(-u[0]) * others / anp.sum(others)
            return anp.concatenate([others[: self.lead], _expit(u[:1]), others[self.lead :]])
        u = u if self.shape else u[0]
        u = anp.exp(u) if self.constraint == "positive" else _expit(u) if self.constraint else u
        return anp.reshape(u, self.shape) if len(self.shape) > 1 else u

    def coordinates(self, value: Array) -> Array:
        value = np.ravel(value)
        if self.constraint == "simplex":
            others = np.delete(value, self.lead)
            return np.asarray(
                np.log(np.r_[value[self.lead] / others.sum(), others[1:] / others[0]])
            )
        inverse = {"positive": np.log, "unit": special.logit, None: np.array}[self.constraint]
        return np.asarray(inverse(value))

    def jacobian(self, u: Array) -> Array:
        value = np.ravel(self.value(u))
        if self.constraint != "simplex":
            slopes = {"positive": value, "unit": value * special.expit(-u), None: np.ones(len(u))}
            return np.diag(slopes[self.constraint])
        others, rest = np.delete(value, self.lead), special.expit(-u[0])
        within = (np.diag(others) - np.outer(others, others) / rest)[:, 1:]
        own = np.r_[value[self.lead] * rest, np.zeros(len(u) - 1)]
        return np.asarray(
            np.insert(np.c_[-value[self.lead] * others, within], self.lead, own, axis=0)
        )


@dataclass(frozen=True)
class Parameters:
    each: tuple[Parameter, ...]

    @classmethod
    def of(cls, start: Mapping[str, Any], constraints: Mapping[str, str] | None) -> Parameters:
        constraints = constraints or {}
        if not isinstance(start, Mapping) or not start:
            raise ValueError('start must be a dict of named values, such as {"mu": 0, "sigma": 1}')
        for name, constraint in constraints.items():
            if name not in start:
                raise ValueError(f"constraints names {name!r}, which is not in start")
            if constraint not in _RULES:
                raise ValueError(
                    f"there is no constraint {constraint!r}; choose from {', '.join(_RULES)}"
                )
        for name, value in start.items():
            rule, holds = _RULES.get(constraints.get(name, ""), ("finite", lambda v: v.size))
            if not (
                np.isfinite(np.asarray(value, float)).all() and holds(np.asarray(value, float))
            ):
                raise ValueError(f"{name} must be {rule}, not {value!r}")
        return cls(tuple(Parameter(k, np.shape(v), constraints.get(k)) for k, v in start.items()))

    @property
    def labels(self) -> list[str]:
        return [label for parameter in self.each for label in parameter.labels]

    @cached_property
    def spans(self) -> list[tuple[Parameter, slice]]:
        edges = accumulate((parameter.free for parameter in self.each), initial=0)
        return [(p, slice(*pair)) for p, pair in zip(self.each, pairwise(edges), strict=True)]

    def values(self, u: Any) -> dict[str, Any]:
        return {parameter.name: parameter.value(u[span]) for parameter, span in self.spans}

    def flat(self, values: Mapping[str, Any]) -> Array:
        return np.concatenate([np.ravel(values[p.name]) for p in self.each]).astype(float)

    def coordinates(self, values: Mapping[str, Any]) -> Array:
        return np.concatenate([p.coordinates(np.asarray(values[p.name], float)) for p in self.each])

    def jacobian(self, u: Array) -> Array:
        """The derivatives of the user's values, flattened, in the coordinates."""
        return np.asarray(linalg.block_diag(*(p.jacobian(u[span]) for p, span in self.spans)))
