"""What the stages of estimation hand to one another."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from raphson.arrays import Array
from raphson.inference.existence import Separation
from raphson.inference.null import NullSpace
from raphson.objectives.likelihood import Likelihood
from raphson.optimize.directions import Step
from raphson.optimize.loop import Run
from raphson.optimize.objective import Masked, Objective
from raphson.optimize.solvers import Solver

Status = Literal["converged", "separated", "boundary", "not_converged"]


class NotFinite(Exception):
    """The likelihood cannot be evaluated at a sensible start, so the design is at fault."""


@dataclass(frozen=True, eq=False)
class Settings:
    solver: Solver | None = None
    start: Array | None = None  # the user's coefficients
    tol: float | None = None
    errors: bool = False  # whether the exact Hessian will be wanted at the end
    firth: bool = False
    precision: float = 1e-12  # of the design's entries, for the rank

    @property
    def eliminates(self) -> bool:
        """Whether the levels of a large factor are eliminated apart from the other columns."""
        return self.solver is None and not self.firth

    def starts_at_null(self, model: Likelihood) -> bool:
        """Whether the start is the best model with the intercept alone, given that there is one."""
        family = model.family
        if self.start is not None or not model.intercept:
            return False
        if model.source.layout.offset is not None:
            return family.name == "poisson" and family.canonical
        low, high = family.domain
        return family.canonical or bool(low < model.tally.null_eta(family) < high)

    def tolerance(self, model: Likelihood) -> float:
        """For the decrement, before a last step that all but squares it."""
        cheap = len(model.source) * model.source.entries_per_row < 2**19
        return self.tol or (1e-13 if cheap else 1e-6)


@dataclass(frozen=True, eq=False)
class Estimate:
    """Coefficients ``z`` of ``model``, zero where not ``free``.

    Under separation ``model`` is the limiting model, and ``whole`` the one with every row,
    in whose coordinates ``separation`` is given. ``step`` is the last one proposed.
    """

    whole: Likelihood
    model: Likelihood
    z: Array
    free: Array
    aliasing: NullSpace
    separation: Separation | None = None
    status: Status = "not_converged"
    value: float = np.nan
    step: Step | None = None
    reason: str = ""  # why the last run ended
    on_edge: int | None = None  # observations whose mean is at its limit, if a wall was needed
    penalty: float = 0.0  # the part of ``value`` that a lasso's solver added to the model's
    bound: float | None = None  # a theorem's limit on how far ``value`` is above the minimum
    nonzero: int | None = None  # a lasso's count of coefficients
    null: float | None = None  # the value with the intercept alone, if that was met on the way

    @classmethod
    def at(cls, model: Likelihood, z: Array) -> Estimate:
        return cls(model, model, z, np.ones(model.size, bool), NullSpace.empty(model.width))

    @property
    def beta(self) -> Array:
        return self.model.basis.to_user(self.z.reshape(self.model.shape))

    @property
    def identified(self) -> Array:
        """The coefficients that are not aliased, whether or not they diverge."""
        mask = np.ones(self.whole.shape, bool)
        mask[..., self.aliasing.dependent] = False
        return mask.ravel()

    @property
    def rank(self) -> int:
        """The number of coefficients estimated. A lasso's zeros do not count."""
        if self.nonzero is not None:
            return self.nonzero
        return self.whole.size - len(self.aliasing.dependent) * self.whole.source.outputs

    def restrict(self, objective: Objective) -> Objective:
        """The objective as a function of the free coefficients."""
        return objective if self.free.all() else Masked(objective, self.free)

    def embed(self, x: Array) -> Array:
        return x if len(x) == len(self.free) else Masked(self.model, self.free).embed(x)

    def after(self, run: Run) -> Estimate:
        """The estimate where a run ended, not yet vouched for."""
        z, value = self.embed(run.point.x), run.point.value
        return replace(
            self, z=z, value=value, step=run.step, status="not_converged", reason=run.status
        )

    def accepted(self) -> Estimate:
        """Vouch for the estimate, and take the last step, whose gain needs no pass to know."""
        assert self.step is not None
        return replace(
            self,
            z=self.z + self.embed(self.step.vector),
            value=self.value - self.step.decrement / 2,
            status="separated" if self.separation else "converged",
        )
