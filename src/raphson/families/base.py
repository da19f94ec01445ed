"""What a family is: per-row mathematics in the linear predictor."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from raphson.arrays import Array
from raphson.families.links import LINKS, Link
from raphson.families.maths import typed
from raphson.families.rowwise import Four

type Information = Literal["observed", "expected"]
type Total = Callable[[Array | float], float]


class Terms(NamedTuple):
    """Each row's loss and its derivatives in the linear predictor, at unit weight.

    The loss plus ``Family.constant`` is half the unit deviance.
    """

    loss: Array
    slope: Array
    curvature: Array | None


class Rowwise(NamedTuple):
    """A function from ``rowwise`` with its parameter."""

    function: Callable[[Any, Any, float], Four]
    parameter: float = 0.0

    def terms(self, eta: Array, y: Array, information: Information | None) -> Terms:
        loss, slope, observed, expected = self.function(eta, y, self.parameter)
        if information is None:
            return Terms(loss, slope, None)
        return Terms(loss, slope, observed if information == "observed" else expected)


@dataclass(frozen=True)
class Family(ABC):
    """A response distribution with its link. The defaults suit one linear predictor a row."""

    link: str = field(default="", kw_only=True)

    name: ClassVar[str]
    links: ClassVar[tuple[str, ...]]  # the first is the default
    support: ClassVar[str]  # completes "the response must be ..."
    has_dispersion: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if not self.link:
            object.__setattr__(self, "link", self.links[0])
        if self.link not in self.links:
            raise ValueError(
                f"the {self.name} family has no link {self.link!r}; "
                f"choose from {', '.join(self.links)}"
            )

    @property
    def function(self) -> Link:
        return LINKS[self.link]

    @property
    def shape(self) -> tuple[int, ...]:
        """The leading axes of the coefficients and of the linear predictor."""
        return ()

    @property
    def canonical(self) -> bool:
        """Whether observed and expected information coincide."""
        return False

    @property
    def rowwise(self) -> Rowwise | None:
        """The terms in a form that compiles, where this family and link have one."""
        return None

    @property
    def domain(self) -> tuple[float, float]:
        """The open interval that the linear predictor has to stay in."""
        return -math.inf, math.inf

    @cached_property
    def edges(self) -> tuple[tuple[int, float], ...]:
        """The domain's finite ends, each after the sign of the way in from it."""
        ends = zip((1, -1), self.domain, strict=True)
        return tuple((side, edge) for side, edge in ends if math.isfinite(edge))

    @abstractmethod
    def allows(self, y: Array) -> Array:
        """Which finite responses are in the family's range."""

    @abstractmethod
    def terms(self, eta: Array, y: Array, information: Information | None) -> Terms: ...

    @abstractmethod
    def variance(self, mean: Array) -> Array: ...

    @abstractmethod
    def loglik(self, y: Array, weights: Array | float, total: Total, deviance: float) -> float:
        """The log-likelihood at a given deviance, where ``total`` sums over repeated rows."""

    def constant(self, y: Array) -> Array | float:
        return 0.0

    def mean(self, eta: Array) -> Array:
        return self.function.mean(eta)

    def pearson(self, eta: Array, y: Array) -> Array:
        """Each row's squared residual over its variance."""
        if rowwise := self.rowwise:  # the same ratio, in terms that outlast the mean's overflow
            _, residual, variance = rowwise.terms(eta, y, "expected")
        else:
            mean = self.mean(eta)
            residual, variance = y - mean, self.variance(mean)
        return np.where(residual != 0, residual * (residual / variance), 0)

    def log_information_slope(self, eta: Array) -> Array:
        """The derivative of the log of a row's expected information, for Firth's penalty."""
        raise NotImplementedError

    def shifted(self, eta: Array, offset: Array | None) -> Array:
        if offset is not None:
            eta += offset
        return eta

    # Curvature as an operator.

    def half_gram(self, of: Callable[[Array], Array], curvature: Array, w: Array | None) -> Array:
        """Half the Hessian (see ``Block.half_gram``), given that function of row weights."""
        return of(curvature if w is None else curvature * w)

    def curve(self, curvature: Array, delta: Array) -> Array:
        """The change in each row's slope for a small change in the linear predictor."""
        return typed(curvature * delta)

    def own_curvature(self, curvature: Array) -> Array:
        """The second derivative in each linear predictor alone."""
        return curvature

    # Separation. A constraint is a row; for several classes, a row and a class that it is not.

    def sides(self, y: Array) -> Array:
        """+1 or -1 where a row's fit is perfected as eta goes to that infinity, else 0."""
        return np.zeros_like(y, float)

    def separable(self, y: Array, offset: Array | None) -> Array:
        """Which constraints could be fitted perfectly."""
        return typed(self.sides(y) != 0)

    def margins(self, y: Array, delta: Array, absolute: bool = False) -> Array:
        """How far a change in the linear predictor moves each constraint towards perfection."""
        return delta if absolute else self.sides(y) * delta

    def misfit(self, terms: Terms) -> Array:
        """Each constraint's residual, which vanishes as its fit is perfected."""
        return typed(np.abs(terms.slope))

    def misfit_removed(self, y: Array, terms: Terms, delta: Array) -> Array:
        """The share of that residual which a linearised step removes."""
        assert terms.curvature is not None
        return typed(-terms.curvature * delta / terms.slope)


def xlogx(y: Array) -> Array:
    return typed(y * np.log(np.where(y > 0, y, 1.0)))
