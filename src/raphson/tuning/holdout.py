"""Fitting a path without one fold, and scoring it on that fold."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from raphson.arrays import Array
from raphson.design import Block
from raphson.errors import DataError
from raphson.estimation import Settings
from raphson.estimation.abreast import Abreast, goes_abreast
from raphson.estimation.theta import lacks_theta
from raphson.formula import Spec
from raphson.formula.relearn import learns_from_rows, relearnt
from raphson.intake.extras import total_offset
from raphson.intake.inputs import Inputs
from raphson.intake.request import Request
from raphson.objectives.likelihood import Likelihood
from raphson.optimize.result import Log
from raphson.tuning.grid import Grid
from raphson.tuning.walk import Stretch, require_optimum, walk


def _as_learnt_from(
    request: Request, inputs: Inputs, model: Likelihood, share: Array
) -> Likelihood:
    """The model on all its rows, with whatever its formula learns taken from a share of each."""
    if not (isinstance(inputs.spec, Spec) and learns_from_rows(inputs.spec)):
        return model
    kept = np.arange(inputs.n_given) if inputs.kept is None else inputs.kept
    train = np.flatnonzero(share)
    counts = (
        (inputs.extras["frequency"] * share)[train].round()
        if "frequency" in inputs.extras
        else None
    )
    encoded = relearnt(inputs.spec, request.data, kept[train], counts).encode(request.data)
    block, basis = Block.from_design(encoded.design)
    offset = total_offset(inputs.extras, None if encoded.offset is None else encoded.offset[kept])
    block = block if inputs.kept is None else block.rows(kept)
    return replace(model.on(replace(model.source.rows, block=block, offset=offset)), basis=basis)


def _part(model: Likelihood, share: Array) -> Likelihood:
    rows, share = model.source.take(np.flatnonzero(share)), share[share > 0]
    return model.on(rows if (share == 1).all() else replace(rows, weights=rows.weigh(share)))


def _losses(held: Likelihood, stretch: Stretch) -> Array:
    """The held-out deviances or, as deviances change with theta, twice the log-losses."""
    model = held.with_family(stretch.family)
    z = model.basis.from_user(stretch.beta).reshape(len(stretch.beta), -1)
    values = Abreast(model).evaluate(z)[0] if goes_abreast(model) else [model(x).value for x in z]
    deviances = 2 * np.asarray(values)
    if lacks_theta(held.family):
        deviances -= 2 * model.counts_loglik(0.0)
    return np.where(np.isfinite(deviances), deviances / model.tally.weight, np.inf)


def fold_losses(
    request: Request,
    inputs: Inputs,
    whole: Likelihood,
    held: Array,
    grid: Grid,
    new_log: Callable[[], Log],
) -> Array:
    whole = _as_learnt_from(request, inputs, whole, 1 - held)
    model, test = _part(whole, 1 - held), _part(whole, held)
    if model.family.shape and not np.isfinite(model.tally.null_eta(model.family)).all():
        raise DataError("a class has no rows left. Merge rare classes, or choose other folds.")
    units = model.penalty_units(request.standardize)
    require_optimum(model, units)
    # A penalty is set against a sum over rows, so it shrinks with their weight.
    share = model.tally.weight / whole.tally.weight
    lighter = Grid(grid.penalty, grid.l1 * share, grid.l2 * share)
    stretches = walk(model, units, lighter, Settings(tol=request.tol), new_log)
    return np.concatenate([_losses(test, stretch) for stretch in stretches])
