"""The stochastic methods: their settings, their schedules, and a run of one on a vector."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple

import numpy as np

from raphson.arrays import Array
from raphson.optimize import updates
from raphson.optimize.directions import Direction
from raphson.optimize.method import Solver
from raphson.optimize.search import Armijo

_SCHEDULES = ("constant", "sqrt", "inverse", "linear")


class Plan(NamedTuple):
    """For each of some updates: the step, its value in the rule, and the momentum."""

    steps: Array
    corrected: Array
    momenta: Array


@dataclass(frozen=True)
class Stochastic(Solver):
    """Steps against the mean gradient of ``batch`` rows, which may be ``"all"``.

    Args:
        step: The first step. Left out, it is chosen for you and the columns are rescaled.
            Given, the method runs as in the textbook: in your units, from zero, at a constant
            step, with no averaging unless you ask for it.
        schedule: Update t, counting from 1, multiplies the step by 1 (``"constant"``),
            1 / sqrt(t) (``"sqrt"``), 1 / t (``"inverse"``), a factor that falls to zero over
            the run (``"linear"``), or ``schedule(t)``.
        epochs: Passes over the rows. By default, until the fit is within its tolerance.
        average: Return the iterates' mean, weighted by their steps: of them all if true, or
            of this share of them at the end.
        radius: R, a bound on the distance from the start to an optimum.
        lipschitz: G, a bound on a gradient's root mean square length. With R, ``SGD`` draws
            rows with replacement and reports the subgradient bound as its gap.
    """

    step: float | None = None
    schedule: str | Callable[[Any], Any] | None = field(default=None, kw_only=True)
    batch: int | str | None = field(default=None, kw_only=True)
    epochs: int | None = field(default=None, kw_only=True)
    shuffle: bool = field(default=True, kw_only=True)
    seed: int = field(default=0, kw_only=True)
    average: bool | float | None = field(default=None, kw_only=True)

    max_iter = 1024  # epochs
    decay: ClassVar[float] = 0.75
    update: ClassVar[Callable[..., updates.Three]]

    def __post_init__(self) -> None:
        if self.search != Armijo():
            raise ValueError(f"the {self.name} solver makes no line search")
        _require_positive(self, "step")
        if not (self.schedule is None or callable(self.schedule) or self.schedule in _SCHEDULES):
            raise ValueError(
                f"schedule must be a function or one of {', '.join(_SCHEDULES)}, "
                f"not {self.schedule!r}"
            )
        for name, least in (("batch", 1), ("epochs", 1), ("seed", 0)):
            value = getattr(self, name)
            whole = isinstance(value, Integral) and int(value) >= least
            if not (whole or (value is None and least) or (name, value) == ("batch", "all")):
                raise ValueError(f"{name} must be a whole number from {least} up, not {value!r}")
        if self.average is not None:
            _require_share(self, "average", closed=True)

    def direction(self) -> Direction:
        return Direction()

    @property
    def memory(self) -> float:
        """The share of its second memory that the rule keeps."""
        return 0.0

    @property
    def bounded(self) -> bool:
        """Whether the subgradient bound is asked for."""
        return False

    def rows_in_batch(self, rows: int, default: int) -> int:
        return rows if self.batch == "all" else min(int(self.batch or default), rows)

    def plan(self, step: float, done: int, count: int, total: int, patience: float) -> Plan:
        """The ``count`` updates after the first ``done`` of ``total``.

        An automatic step holds for about ``patience`` updates, then falls as a power of t.
        """
        t = np.arange(done + 1.0, done + count + 1)
        if callable(self.schedule):
            factors = np.array([self.schedule(int(one)) for one in t], float)
            if not (np.isfinite(factors) & (factors >= 0)).all():
                raise ValueError("a schedule must return a number that is zero or more")
        elif self.schedule == "linear":
            factors = np.maximum(1 - (t - 1) / total, 0)
        elif self.schedule in ("sqrt", "inverse"):
            factors = 1 / (np.sqrt(t) if self.schedule == "sqrt" else t)
        elif self.schedule or self.step:
            factors = np.ones(count)
        else:
            factors = (1 + t / patience) ** -self.decay
        return self._planned(step * factors, t)

    def _planned(self, steps: Array, t: Array) -> Plan:
        return Plan(steps, steps, np.zeros(len(t)))

    def order(self, rows: int, rng: np.random.Generator) -> Array:
        """The rows of one epoch."""
        if self.bounded and self.batch != "all":
            return rng.integers(0, rows, rows)
        return rng.permutation(rows) if self.shuffle else np.arange(rows)


def doublings(most: int) -> list[int]:
    """1, 2, 4 and so on, ending at ``most``."""
    return sorted({min(2**k, most) for k in range(most.bit_length() + 1)})


def _require_positive(solver: Stochastic, name: str) -> None:
    value = getattr(solver, name)
    if value is not None and not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise ValueError(f"{name} must be a positive number, not {value!r}")


def _require_share(solver: Stochastic, name: str, closed: bool = False) -> None:
    value = getattr(solver, name)
    if not (isinstance(value, Real) and (0 <= float(value) < 1 or (closed and value == 1))):
        raise ValueError(f"{name} must be from 0 to {'1' if closed else 'below 1'}, not {value!r}")


@dataclass(frozen=True)
class SGD(Stochastic):
    """x - (1 - mu) t g + mu (x - previous x). ``momentum`` is mu, or ``"rising"`` for 0.5 to 0.9.

    The other settings are described under ``Stochastic``.
    """

    momentum: float | str = field(default=0.0, kw_only=True)
    radius: float | None = field(default=None, kw_only=True)
    lipschitz: float | None = field(default=None, kw_only=True)

    name = "sgd"
    update = staticmethod(updates.sgd)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.momentum != "rising":
            _require_share(self, "momentum")
        _require_positive(self, "radius")
        _require_positive(self, "lipschitz")
        if (self.radius is None) != (self.lipschitz is None):
            raise ValueError("the subgradient bound needs both radius and lipschitz")
        if self.radius and self.lipschitz:
            if self.momentum or self.average not in (None, True) or not self.shuffle:
                raise ValueError(
                    "the subgradient bound is for the mean of all the iterates, on rows drawn at "
                    "random, with no momentum"
                )
            object.__setattr__(self, "average", True)
            if self.step is None:
                object.__setattr__(self, "step", self.radius / self.lipschitz)
                object.__setattr__(self, "schedule", self.schedule or "sqrt")

    @property
    def bounded(self) -> bool:
        return self.radius is not None

    def bound(self, steps: float, squares: float) -> float:
        """The most by which the averaged iterate's expected value exceeds a convex minimum.

        It takes the sum of the steps, and the sum of their squares.
        """
        assert self.radius is not None
        assert self.lipschitz is not None
        return (self.radius**2 + self.lipschitz**2 * squares) / (2 * steps) if steps else math.inf

    def _planned(self, steps: Array, t: Array) -> Plan:
        if self.momentum == "rising":
            return Plan(steps, steps, np.minimum(0.5 + 0.4 * (t - 1) / 500, 0.9))
        return Plan(steps, steps, np.full(len(t), float(self.momentum)))


@dataclass(frozen=True)
class AdaGrad(Stochastic):
    """Each coordinate's step is divided by the root of its summed squared gradients."""

    name = "adagrad"
    update = staticmethod(updates.adagrad)
    decay = 0.25  # the rule itself supplies a further half


@dataclass(frozen=True)
class Adam(Stochastic):
    """A running mean of the gradient over the root of a running mean of its square."""

    beta1: float = field(default=0.9, kw_only=True)
    beta2: float = field(default=0.999, kw_only=True)

    name = "adam"
    update = staticmethod(updates.adam)

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_share(self, "beta1")
        _require_share(self, "beta2")

    @property
    def memory(self) -> float:
        return self.beta2

    def _planned(self, steps: Array, t: Array) -> Plan:
        corrected = steps * np.sqrt(1 - self.beta2**t) / (1 - self.beta1**t)
        return Plan(steps, corrected, np.full(len(t), self.beta1))


class Descent:
    """A run on a plain vector ``x``, which it changes in place, one gradient at a time.

    ``step``, ``total`` and ``patience`` are as for ``Stochastic.plan``; the solver's own step
    takes precedence.
    """

    def __init__(
        self, solver: Stochastic, x: Array, step: float, total: int, patience: float
    ) -> None:
        self.solver, self.x, self.done = solver, x, 0
        self.steps = self.squares = 0.0  # summed over the run, for the subgradient bound
        self._settings = solver.step or step, total, patience
        self._first, self._second = np.zeros_like(x), np.zeros_like(x)
        self._sum: Array | None = None
        self._weight = 0.0

    def advance(self, gradient: Array) -> None:
        step, total, patience = self._settings
        if (k := self.done % 256) == 0:
            self._plan = np.array(
                self.solver.plan(step, self.done, 256, total, patience)
            ).T.tolist()
        step, corrected, mu = self._plan[k]
        if self._sum is not None:
            self._sum += step * self.x
            self._weight += step
        move, self._first, self._second = type(self.solver).update(
            gradient, self._first, self._second, corrected, mu, self.solver.memory
        )
        self.x -= move
        self.done, self.steps, self.squares = (
            self.done + 1,
            self.steps + step,
            self.squares + step**2,
        )

    def start_averaging(self) -> None:
        self._sum, self._weight = np.zeros_like(self.x), 0.0

    @property
    def answer(self) -> Array:
        """The mean of the iterates since averaging began, or else a copy of the last."""
        return self._sum / self._weight if self._sum is not None and self._weight else self.x.copy()
