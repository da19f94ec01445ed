"""The covariance that a fit reports."""

from __future__ import annotations

import math

from raphson.arrays import Array
from raphson.errors import DataError
from raphson.estimation import Estimate
from raphson.families.base import Information
from raphson.inference import sandwich
from raphson.inference.covariance import embedded_root, information_factor, user_root
from raphson.intake.request import ROBUST
from raphson.linalg import Root


def working_root(state: Estimate, kind: Information) -> Root | None:
    """A root of the inverse information, from the solver's last factorisation if it serves."""
    model, step = state.model, state.step
    if step is None or state.status in ("boundary", "not_converged"):
        return None
    factor = step.factor if step.need == kind or model.family.canonical else None
    if (factor := factor or information_factor(model, state.z, state.free, kind)) is None:
        return None
    return embedded_root(factor, state.free)


def remaining(state: Estimate) -> Array | slice:
    """Which of the fitted rows are in the limiting model."""
    if state.separation is None or state.whole.family.shape:
        return slice(None)
    return ~state.whole.source.rows.own(state.separation.perfect)


def covariance_root(state: Estimate, kind: str | None, dispersion: float) -> Root | None:
    """A root of the covariance of the user's coefficients, or None if they have none."""
    root = (
        None
        if kind is None
        else working_root(state, "observed" if kind == "observed" else "expected")
    )
    if root is None:
        return None
    if kind in ROBUST:
        bread = root.full()
        return Root(
            user_root(state.model, sandwich.sandwich_root(bread, _meat(state, kind, bread)))
        )
    # The basis leaves a large factor's levels as they are, and with them their own errors.
    return Root(user_root(state.model, root.dense), root.own).scaled(math.sqrt(dispersion))


def _meat(state: Estimate, kind: str | None, root: Array) -> Array:
    model, n = state.model, state.model.source.observations
    spare = n - root.shape[1] / model.source.outputs
    if spare <= 0:
        raise DataError("robust errors need more rows than coefficients.")
    if "cluster" in model.source.layout.extras:
        meat, groups = sandwich.by_cluster(model, state.z)
        if groups < 2:
            raise DataError("clustered errors need at least two clusters, and there is one.")
        return meat * (groups / (groups - 1) * ((n - 1) / spare if kind == "hc1" else 1))
    hat = sandwich.leverage(model, state.z, root) if kind == "hc3" else None
    meat, exact = sandwich.by_row(model, state.z, hat)
    if exact:
        raise DataError(
            f"hc3 is not defined: a leverage of 1 leaves {exact:,} of the rows fitted exactly, "
            'as when a level has one row. Use covariance="hc1".'
        )
    return meat * (n / spare if kind == "hc1" else 1)
