"""Getting a fit's rows back, for what cannot be known from the fit alone."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.errors import ConvergenceError, DataError
from raphson.estimation import Estimate, NotFinite, Settings, estimate
from raphson.intake.arrays import MatrixSpec
from raphson.intake.inputs import Inputs
from raphson.intake.request import Request
from raphson.models import figures
from raphson.models.fit import Fit
from raphson.objectives.likelihood import LARGEST_HESSIAN
from raphson.optimize.result import Log
from raphson.runtime import serial_blas


@dataclass(frozen=True, eq=False)
class Refit:
    """A fit together with its rows."""

    request: Request
    inputs: Inputs
    state: Estimate

    def with_columns(self, keep: Array) -> Estimate:
        """The same model on the same rows, with only the columns that the mask keeps."""
        inputs = replace(self.inputs, design=self.inputs.design.select(keep))
        model = self.request.likelihood(inputs)
        state = estimate(model, self.request.settings(inputs, model), Log(1000))
        if state.status == "not_converged":
            raise ConvergenceError("a smaller model could not be fitted")
        return state


def request_of(fit: Fit, data: Any) -> Request:
    request, recipe = fit.request, dict(fit.recipe)
    if request is None and recipe["extras"].get("cluster", "") is None:
        recipe["extras"] = {k: v for k, v in recipe["extras"].items() if k != "cluster"}
    if request is None:
        if data is None:
            raise DataError(
                "this needs the rows, which a loaded or unpickled fit lacks: pass data=."
            )
        for role, column in recipe["extras"].items():
            if column is None:
                raise DataError(f"this needs the {role}, which came as an array and was not saved.")
        spec, scope = fit.predictor.spec, recipe.pop("scope", None)
        recipe.pop("selection", None)
        if scope or (isinstance(spec, MatrixSpec) and spec.columns is not None):
            recipe["terms"] = tuple(spec.terms)
        intercept = spec.intercept or fit.formula is not None
        request = Request(scope or fit.formula, data, fit.family, intercept=intercept, **recipe)
    if data is not None and fit.formula is None:
        if not (isinstance(data, tuple) and len(data) == 2):
            raise DataError("the model was fitted to arrays, so pass data=(X, y).")
        request = replace(request, model=data[0], data=data[1])
    elif data is not None:
        request = replace(request, data=data)
    return replace(request, family=fit.family, solver=None, start=None, tol=None, covariance=None)


@contextmanager
def refitted(fit: Fit, data: Any, errors: bool = False) -> Iterator[Refit]:
    """Read the rows again, and check that they still give this fit.

    With ``errors``, the estimate comes with its exact Hessian.
    """
    if fit.status == "not_converged":
        raise ValueError("this needs a fit that reached its optimum")
    request = request_of(fit, data)
    changed = "the data have changed since the fit, or are not the fitted rows"
    with serial_blas, np.errstate(all="ignore"):
        inputs = request.read()
        if inputs.spec.names != fit.terms or inputs.nobs != fit.nobs:
            raise DataError(f"{changed}: their terms or their number of rows differ.")
        model = request.likelihood(inputs)
        if errors and model.size > LARGEST_HESSIAN:
            raise ValueError(
                f"this needs the Hessian, and so at most {LARGEST_HESSIAN:,} coefficients"
            )
        settings: Settings = replace(
            request.settings(inputs, model), start=fit.predictor.beta, errors=errors
        )
        try:
            state = estimate(model, settings, Log(1000))
        except NotFinite:
            raise DataError(f"{changed}: they are no longer finite.") from None
        deviance = figures.deviance(state, request.firth)
        if not math.isclose(
            deviance, fit.deviance, rel_tol=1e-7, abs_tol=1e-7 * fit.null_deviance / fit.nobs
        ):
            raise DataError(f"{changed}: the deviance is {deviance:.10g}, not {fit.deviance:.10g}.")
        yield Refit(request, inputs, state)
