"""The named methods: immutable settings, each a direction with a step rule."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar

from raphson.arrays import Array
from raphson.optimize.directions import (
    Direction,
    LimitedMemoryDirection,
    NewtonDirection,
    TruncatedDirection,
)
from raphson.optimize.search import Armijo, Search, Wolfe


@dataclass(frozen=True)
class Solver(ABC):
    search: Search = field(default=Armijo(), kw_only=True)

    name: ClassVar[str]
    max_iter: ClassVar[int] = 500

    @abstractmethod
    def direction(self) -> Direction:
        """Fresh state for one run."""


@dataclass(frozen=True)
class Newton(Solver):
    """Damped Newton, safe where the Hessian is not positive definite."""

    name = "newton"

    def direction(self) -> Direction:
        return NewtonDirection("observed")


@dataclass(frozen=True)
class FisherScoring(Solver):
    """Newton with the expected information; for a GLM this is IRLS."""

    name = "fisher"

    def direction(self) -> Direction:
        return NewtonDirection("expected")


@dataclass(frozen=True)
class NewtonCG(Solver):
    """Truncated Newton: at most ``max_products`` Hessian products for each step.

    A step is not refined once it would leave a decrement below ``enough``.
    """

    max_products: int = 1000
    enough: float = 0.0

    name = "newton-cg"

    def direction(self) -> Direction:
        return TruncatedDirection(self.max_products, self.enough)


@dataclass(frozen=True)
class LBFGS(Solver):
    """Limited-memory BFGS. ``preconditioner`` applies an approximate inverse Hessian."""

    memory: int = 20
    preconditioner: Callable[[Array], Array] | None = None
    search: Search = field(default=Wolfe(), kw_only=True)

    name = "lbfgs"
    max_iter = 10_000

    def direction(self) -> Direction:
        return LimitedMemoryDirection(self.memory, self.preconditioner)


BY_NAME: dict[str, Callable[[], Solver]] = {
    "newton": Newton,
    "fisher": FisherScoring,
    "irls": FisherScoring,
    "newton-cg": NewtonCG,
    "lbfgs": LBFGS,
}


def resolve(solver: str | Solver) -> Solver | None:
    """The solver that a name or an object stands for; None for ``"auto"``."""
    if isinstance(solver, Solver):
        return solver
    if solver == "auto":
        return None
    if not isinstance(solver, str) or solver not in BY_NAME:
        raise ValueError(f"there is no solver {solver!r}; choose from auto, {', '.join(BY_NAME)}")
    return BY_NAME[solver]()
