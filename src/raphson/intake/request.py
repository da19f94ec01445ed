"""A call to ``glm``, checked and remembered, and the likelihood that it stands for."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.design import Basis, Block, Dense, Sparse
from raphson.errors import DataError
from raphson.estimation import Settings
from raphson.families import Family
from raphson.formula import mentioned
from raphson.intake.inputs import Inputs, from_arrays, from_table
from raphson.objectives.likelihood import LARGEST_HESSIAN, Likelihood
from raphson.optimize.solvers import Solver
from raphson.optimize.stochastic import Stochastic
from raphson.runtime import available_threads, in_bytes
from raphson.sources import InMemory, Source
from raphson.tables import File, open_table
from raphson.tables.table import LazyTable

DEFAULT_MEMORY = "512MB"
ROBUST = ("hc0", "hc1", "hc3")
COVARIANCES = ("auto", "expected", "observed", *ROBUST, None)


def without_blanks(inputs: Inputs, blank_rows: int) -> Inputs:
    """A file's blank rows are no observations, so they are not counted as incomplete ones."""
    missing = {name: n - blank_rows for name, n in inputs.missing.items() if n > blank_rows}
    return replace(inputs, missing=missing, blank_rows=blank_rows)


@dataclass(frozen=True, eq=False)
class Request:
    """It refers to the caller's data and never copies them."""

    model: Any  # a formula, or X
    data: Any  # a table, or y
    family: Family
    extras: Mapping[str, Any]
    intercept: bool = True
    l1: float = 0.0
    l2: float = 0.0
    standardize: bool = False
    firth: bool = False
    covariance: str | None = "auto"
    solver: Solver | None = None
    start: Any = None
    tol: float | None = None
    max_iter: int | None = None
    threads: int | None = None
    progress: bool | None = None
    memory: int | str = DEFAULT_MEMORY
    terms: tuple[str, ...] | None = None  # those selected; the rows are still the whole model's

    def __post_init__(self) -> None:
        family = self.family
        for name in ("l1", "l2"):
            if not (
                isinstance(value := getattr(self, name), Real) and 0 <= float(value) < math.inf
            ):
                raise ValueError(f"{name} must be a number that is zero or more, not {value!r}")
        if self.tol is not None and not (isinstance(self.tol, Real) and 0 < self.tol < math.inf):
            raise ValueError(f"tol must be a positive number, not {self.tol!r}")
        for name, least in (("max_iter", 0), ("threads", 1)):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Integral) and int(value) >= least):
                raise ValueError(f"{name} must be a whole number from {least} up, not {value!r}")
        if self.memory is not DEFAULT_MEMORY:
            in_bytes(self.memory)
        for name in ("intercept", "standardize", "firth"):
            if not isinstance(value := getattr(self, name), Integral | np.bool_):
                raise ValueError(f"{name} must be True or False, not {value!r}")
            object.__setattr__(self, name, bool(value))
        if self.covariance not in COVARIANCES:
            choices = ", ".join(map(repr, COVARIANCES))
            raise ValueError(f"covariance must be one of {choices}, not {self.covariance!r}")
        if "cluster" in self.extras:
            if self.covariance not in ("auto", "hc0", "hc1", None):
                raise ValueError(
                    f'cluster goes with covariance "hc0" or "hc1", not {self.covariance!r}'
                )
            object.__setattr__(
                self, "covariance", "hc0" if self.covariance == "auto" else self.covariance
            )
        if self.covariance in ROBUST and (self.firth or self.penalised):
            raise ValueError("robust and clustered errors are for unpenalised fits")
        if self.l1 and self.covariance not in ("auto", None):
            raise ValueError("a lasso has no standard errors: leave covariance at its default")
        if self.l1 and self.solver:
            raise ValueError(
                f"the {self.solver.name} solver needs a smooth objective, which l1 is not: "
                'use solver="auto"'
            )
        if self.covariance == "hc3" and family.name == "multinomial":
            raise ValueError('hc3 needs leverages, which a multinomial model lacks: use "hc1"')
        if "trials" in self.extras and family.name != "binomial":
            raise ValueError(f"trials are for the binomial family, not the {family.name}")
        if isinstance(self.model, str) and not self.intercept:
            raise ValueError('with a formula, leave the intercept out by writing "y ~ 0 + ..."')
        if self.firth:
            unbounded = not family.edges
            if family.name not in ("binomial", "multinomial", "poisson") or not unbounded:
                raise ValueError(
                    "firth=True is for binomial (logit, probit, cloglog, cauchit), multinomial "
                    f"and Poisson (log) models, not {family.name} with the {family.link} link"
                )
            if self.solver and self.solver.direction().need in ("observed", "operator"):
                raise ValueError(
                    f"the {self.solver.name} solver needs the exact Hessian, which Firth's penalty "
                    'does not supply: use "auto", "fisher" or a gradient method'
                )
            if isinstance(self.solver, Stochastic):
                raise ValueError(
                    f"the {self.solver.name} solver needs a sum over rows, which Firth's penalty "
                    'is not: use solver="auto"'
                )
            if self.penalised:
                raise ValueError("firth=True is a penalty of its own: leave out l1 and l2")

    @property
    def penalised(self) -> bool:
        return bool(self.l1 or self.l2)

    @property
    def columns(self) -> tuple[str, ...]:
        """The names that the formula and the options ask for."""
        named = (name for name in self.extras.values() if isinstance(name, str))
        return (*mentioned(self.model), *named)

    def check_order(self) -> None:
        if isinstance(self.data, str) and not isinstance(self.model, str):
            raise DataError(
                'the formula comes first and the data second, as in glm("y ~ x", data). '
                "After a matrix comes the response itself, as in glm(X, y)."
            )
        swapped = isinstance(self.data, str) and "~" in self.data[1:] and "~" not in self.model
        if swapped:
            raise DataError('the formula comes first, as in glm("y ~ x", "data.csv").')

    def read(self) -> Inputs:
        self.check_order()
        if isinstance(self.model, str):
            data = self.data
            if isinstance(data, str | os.PathLike | File):
                data = open_table(data, self.columns)
            inputs = from_table(self.model, data, self.family, self.extras)
            if inputs.missing and isinstance(data, LazyTable):
                inputs = without_blanks(inputs, data.blank_rows())
        else:
            inputs = from_arrays(self.model, self.data, self.family, self.extras, self.intercept)
        return inputs if self.terms is None else inputs.with_terms(self.terms)

    def source(self, inputs: Inputs) -> tuple[Source, Basis]:
        if inputs.distant:
            return inputs.distant
        block, basis = Block.from_design(inputs.design)
        outputs = math.prod(inputs.response.family.shape)
        few = len(block) * block.width < 2**15  # not worth asking how many cores there are
        threads = self.threads or (1 if few else available_threads())
        return InMemory(inputs.rows(block), threads, outputs), basis

    def likelihood(self, inputs: Inputs) -> Likelihood:
        inputs.refuse_idle_offset()
        source, basis = self.source(inputs)
        model = Likelihood(source, inputs.response.family, basis, inputs.design.intercept)
        if not self.penalised:
            return model
        return model.penalised(self.l1, self.l2, model.penalty_units(self.standardize))

    def _too_wide(self, model: Likelihood) -> bool:
        """Whether the Hessian is past its limit. One large factor may not count."""
        if model.size <= LARGEST_HESSIAN:
            return False
        if self.solver or self.firth or self.covariance in ROBUST:
            return True
        return not model.bordered(model.source.levels).has_hessian

    def information(self, model: Likelihood) -> str | None:
        """The kind of covariance to compute."""
        if self.covariance == "auto":
            return None if self.penalised or self._too_wide(model) else "expected"
        return self.covariance

    def settings(self, inputs: Inputs, model: Likelihood) -> Settings:
        dense_solver = self.solver and self.solver.direction().need in ("observed", "expected")
        errors = self.information(model) is not None
        whole_batch = isinstance(self.solver, Stochastic) and self.solver.batch == "all"
        if whole_batch and not model.source.local:
            raise ValueError('batch="all" needs the rows in memory: use solver="gd" or "momentum"')
        if (errors or self.firth or dense_solver) and self._too_wide(model):
            raise ValueError(
                f"standard errors, firth=True and the newton and fisher solvers need the full "
                f"Hessian, which is limited to {LARGEST_HESSIAN:,} coefficients; this model has "
                f"{model.size:,}. Leave covariance, firth and solver at their defaults, where the "
                "levels of one large factor do not count."
            )
        single = any(
            isinstance(part, Dense | Sparse) and part.values.dtype == np.float32
            for part in inputs.design.parts
        )
        start = None if self.start is None else self._start(inputs, model)
        precision = 1e-7 if single else 1e-12
        return Settings(self.solver, start, self.tol, errors, self.firth, precision)

    def _start(self, inputs: Inputs, model: Likelihood) -> Array:
        """``start`` is shaped like ``coef``, or maps some of the terms' names to values."""
        start = self.start
        if hasattr(start, "loc") and start.index.dtype.kind not in "iu":
            start = dict(zip(start.index, start.to_numpy(), strict=True))
        if isinstance(start, Mapping):
            places = {name: j for j, name in enumerate(inputs.spec.names)}
            if unknown := [name for name in start if name not in places]:
                raise ValueError(f"start names {unknown[0]!r}, which is not a term of the model")
            values, start = start, np.zeros(model.shape[::-1])
            for name, value in values.items():
                start[places[name]] = value
        start = np.asarray(start, float)
        if start.shape != model.shape[::-1]:
            raise ValueError(
                f"start must have the shape of coef, {model.shape[::-1]}, with the intercept "
                f"first; its shape is {start.shape}"
            )
        return np.where(np.isfinite(start), start, 0).T
