"""A fit's rows at its own coefficients, for figures that need no further optimising."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from raphson.analysis.refit import Refit, refitted, request_of
from raphson.arrays import Array
from raphson.errors import DataError
from raphson.estimation import Estimate
from raphson.inference.covariance import embedded_root, user_root
from raphson.inference.rank import SUSPECT
from raphson.linalg import cholesky, submatrix
from raphson.models.covariance import working_root
from raphson.models.fit import Fit
from raphson.objectives.likelihood import LARGEST_HESSIAN
from raphson.optimize.objective import Need, Point
from raphson.runtime import serial_blas


def refuse_lasso(fit: Fit, what: str) -> None:
    if fit.recipe["l1"]:
        raise ValueError(
            f"{what} do not hold for a lasso fit (l1 > 0), which chose its own terms and has "
            "no covariance. Fit without l1 for them."
        )


def _in_place(fit: Fit, data: Any, need: Need = None) -> tuple[Refit, Point] | None:
    """The rows, if one pass at the coefficients gives the deviance again."""
    if fit.status != "converged":
        return None
    request = request_of(fit, data)
    inputs = request.read()
    if inputs.spec.names != fit.terms or inputs.nobs != fit.nobs:
        return None
    model = request.likelihood(inputs)
    if model.shape != fit.predictor.beta.shape:
        return None
    z = model.basis.from_user(fit.predictor.beta).ravel()
    point = model(z, need)
    deviance = 2 * (point.value - model.penalty(z)[0])
    floor = np.nan_to_num(fit.null_deviance) / fit.nobs
    if math.isclose(deviance, fit.deviance, rel_tol=1e-7, abs_tol=1e-7 * floor):
        return Refit(request, inputs, replace(Estimate.at(model, z), status="converged")), point
    # Nearly dependent columns may explain a small difference, which a refit then settles.
    if math.isclose(deviance, fit.deviance, rel_tol=1e-3, abs_tol=1e-3 * floor):
        return None
    raise DataError(
        "the data have changed since the fit, or are not the fitted rows: the deviance is "
        f"{deviance:.10g}, not {fit.deviance:.10g}."
    )


@contextmanager
def revisited(fit: Fit, data: Any) -> Iterator[Refit]:
    """As ``refitted``, but the estimate may lack its last step and its aliasing."""
    with serial_blas, np.errstate(all="ignore"):
        if (found := _in_place(fit, data)) is not None:
            yield found[0]
        else:
            with refitted(fit, data) as refit:
                yield refit


def _stored_root(fit: Fit) -> Array | None:
    """A root of the inverse expected information, if the fit's covariance is a multiple of it."""
    expected = fit.covariance == "expected" or (
        fit.covariance == "observed" and fit.family.canonical
    )
    if fit.root is None or not expected or not fit.dispersion > 0:
        return None
    return fit.root.scaled(fit.dispersion**-0.5).full()


def _quick_root(fit: Fit, hessian: Array | None) -> Array | None:
    """None where columns are so nearly dependent that they need a refit's better basis.

    The fit's own covariance may date from before its last step, which a single row's
    leverage would feel more than a standard error does.
    """
    free = np.isfinite(fit.estimates).ravel()
    assert hessian is not None
    factor = cholesky(submatrix(hessian, free))
    return embedded_root(factor, free).full() if factor and factor.pivot > SUSPECT else None


@contextmanager
def with_information(fit: Fit, data: Any, what: str) -> Iterator[tuple[Refit, Array]]:
    """The rows, and a root of the inverse expected information in their working coordinates."""
    with serial_blas, np.errstate(all="ignore"):
        found = (
            _in_place(fit, data, "expected") if 0 < fit.estimates.size <= LARGEST_HESSIAN else None
        )
        if found and (root := _quick_root(fit, found[1].hessian)) is not None:
            yield found[0], root
            return
    with refitted(fit, data, errors=True) as refit:
        if (exact := working_root(refit.state, "expected")) is None:
            raise ValueError(f"{what} need the information, which this {fit.status} fit lacks")
        yield refit, exact.full()


def information_root(fit: Fit, data: Any, what: str) -> Array:
    """The same root for the user's coefficients. It reads the rows only if given or needed."""
    if data is None and (root := _stored_root(fit)) is not None:
        return root
    with with_information(fit, data, what) as (refit, root):
        return user_root(refit.state.model, root)
