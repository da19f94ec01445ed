"""A start for rows on a device, so near the optimum that one Hessian of them all is enough."""

from __future__ import annotations

from dataclasses import replace

from raphson.arrays import Array
from raphson.estimation.floor import floored
from raphson.inference.rank import SUSPECT
from raphson.linalg import Cholesky
from raphson.objectives.likelihood import Likelihood
from raphson.optimize.loop import descend, within
from raphson.optimize.result import Log
from raphson.optimize.solvers import LBFGS, Newton
from raphson.sources.base import portable

_SHARE = 8  # at most one row in this many is sampled
_FEWEST, _MOST = 30, 2000  # sampled rows for each coefficient
_WORK = 2**27  # products in a Hessian, below which it costs no more than waiting for the device
_WIDE = 300  # coefficients, above which the host takes longer to factorise than a pass takes


def worth_previewing(model: Likelihood) -> bool:
    n = len(model.source)
    return n >= _SHARE * _FEWEST * model.size and n * model.size**2 >= _WORK


def previewed_start(model: Likelihood, z: Array) -> Array:
    """Fit a sample, then let its Hessian precondition L-BFGS on every row."""
    some = model.source.thinned(min(len(model.source) // _SHARE, _MOST * model.size))
    gain = model.tally.weight / some.tally.weight
    some = some.changed(
        portable(lambda rows: replace(rows, weights=gain * rows.weigh(rows.ones())))
    )
    if (rough := _rough(model.over(some), z)) is None:
        return z
    start, factor = rough
    run = descend(model, start, LBFGS(preconditioner=factor.solve), Log(12), within(0.1))
    return run.point.x + run.step.vector if run.converged else z


def _rough(sample: Likelihood, z: Array) -> tuple[Array, Cholesky] | None:
    """A point near the sample's optimum, and a sound factor of its Hessian there.

    That optimum is many times the parameter count from the whole's, so more care would be wasted.
    """
    first = sample(z, "observed")
    if sample.size > _WIDE and (factor := first.factor) and factor.pivot > SUSPECT:
        solver = LBFGS(preconditioner=factor.solve)
        first = descend(sample, first, solver, Log(12), within(0.1 * sample.size)).point
    run = descend(sample, first, floored(Newton()), Log(12), within(sample.size))
    if not run.converged or (factor := run.step.factor) is None or factor.pivot <= SUSPECT:
        return None
    return run.point.x + run.step.vector, factor
