"""Many rows: fit a sample, and let its Hessian precondition L-BFGS on them all.

A gradient pass costs little more than reading the data, and a Hessian pass several times
that. The sample also supplies the proofs: if it has full rank and an estimate, so has the whole.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from raphson.arrays import Array
from raphson.estimation.state import Estimate, Settings
from raphson.inference.existence import can_separate, proves_existence
from raphson.inference.rank import SUSPECT
from raphson.linalg import Cholesky
from raphson.objectives.likelihood import Likelihood
from raphson.optimize.directions import Step
from raphson.optimize.loop import Run, descend, within
from raphson.optimize.objective import Point
from raphson.optimize.result import Log
from raphson.optimize.solvers import LBFGS, Newton

_SHARE = 8  # one row in this many is sampled
_RUN = 8  # neighbouring rows taken together, a cache line of a column
_ROWS_PER_COLUMN = 20


def _can_sample(model: Likelihood) -> bool:
    return len(model.source) >= _SHARE * max(_ROWS_PER_COLUMN * model.width, 1500)


def worth_sampling(model: Likelihood) -> bool:
    dense = len(model.source.rows.block.at) * model.size // max(model.width, 1)
    return dense >= 12 and _can_sample(model)


def _sample(model: Likelihood) -> Likelihood:
    """Runs of rows from all over the data, weighted to stand for the rest.

    Rare responses carry most of the information, so their rows are all kept.
    """
    rows, tally, stride = model.source.rows, model.tally, _SHARE * _RUN
    count = len(rows) // stride
    firsts = np.arange(count) * stride + _RUN * np.random.default_rng(0).integers(0, _SHARE, count)
    index, factor = (firsts[:, None] + np.arange(_RUN)).ravel(), len(rows) / (count * _RUN)
    weights = np.full(len(index), factor)
    if tally.weights is not None and len(tally.y) < 100 and rows.weights is None:
        order = np.argsort(tally.weights)
        rare = tally.y[order[np.cumsum(tally.weights[order]) < len(rows) / 25]]
        if len(rare) and tally.weights[np.isin(tally.y, rare)].sum() > 0:
            common, kept = (
                index[~np.isin(rows.y[index], rare)],
                np.flatnonzero(np.isin(rows.y, rare)),
            )
            index = np.r_[common, kept]
            weights = np.r_[np.full(len(common), factor), np.ones(len(kept))]
    some = model.source.take(index)
    return model.on(replace(some, weights=some.weigh(weights)))


def _quasi_newton(factor: Cholesky) -> LBFGS:
    return LBFGS(preconditioner=factor.solve)


def _rough(model: Likelihood, z: Array, spread: float) -> Run | None:
    """Come near a sample's optimum, and factorise its Hessian there.

    ``spread`` is the number of rows that each of the sample's stands for. Its optimum is
    about that many times the parameter count from the whole's, so more care would be wasted.
    """
    log, near = Log(40), within(0.1 * spread * model.size)
    if _can_sample(model):
        head = _rough(_sample(model), z, spread * _SHARE)
    else:
        head = None
    if head is None:
        head = descend(model, z, Newton(), Log(0), near)
    if head.step.factor is None or head.step.factor.pivot < SUSPECT:
        return None
    first = head.point if head.point.x is z else head.point.x + head.step.vector
    run = descend(model, first, _quasi_newton(head.step.factor), log, near)
    if run.converged:
        run = descend(model, run.point.x + run.step.vector, Newton(), log, near)
    sound = run.converged and run.step.factor is not None and run.step.factor.pivot > SUSPECT
    return run if sound else None


def _proven(sample: Likelihood, head: Run) -> Run | None:
    """The sample's run once it shows that an estimate exists."""
    for _ in range(3):
        step = head.step
        if step.factor is None or step.need not in ("observed", "expected"):
            return None
        if not can_separate(sample) or proves_existence(
            sample, head.point.x, step.vector, step.need
        ):
            return head
        head = descend(sample, head.point, Newton(), Log(1), within(0))
    return None


def _drift(sample: Likelihood, z: Array, step: Array) -> float:
    """Roughly the largest relative change in a row's information that a step makes."""
    family = sample.family
    relative = family.function.exponent is not None
    changes = sample.source.each(
        lambda rows: np.abs(
            rows.block.times(step.reshape(sample.shape)) / (sample.eta(rows, z) if relative else 1)
        ).max()
    )
    return float(max(changes))


def from_sample(state: Estimate, settings: Settings, log: Log) -> Estimate:
    """The optimum or, if the sample does not serve, the best start so far."""
    model = state.model
    sample = _sample(model)
    head = _rough(sample, state.z, _SHARE)
    head = head and _proven(sample, head)
    if head is None or head.step.factor is None:
        return state
    # Spread over the coefficients, this leaves each within about 3e-5 standard errors.
    final = settings.tol or 1e-10 * max(model.size, 10)
    goal = max(final, 2e-3) if settings.errors else final

    def close(point: Point, step: Step) -> bool:
        """Whether the step ahead, gaining what the last one did, lands within the goal."""
        gaps = [row.gap for row in log.rows[-2:]]
        gain = min(1.0, 2 * gaps[-1] / gaps[0]) if gaps[0] > 0 else 1.0
        return 0 <= step.decrement * max(gain, 0.01) <= goal * point.scale

    start, solver = head.point.x + head.step.vector, _quasi_newton(head.step.factor)
    run = descend(model, start, solver, log, close, stop=lambda rows: len(rows) > 25)
    if not run.converged:
        return state if run.status == "not_finite" else state.after(run)
    if not settings.errors:
        return state.after(run).accepted()

    def settled(point: Point, step: Step) -> bool:
        if within(settings.tolerance(model))(point, step):
            return True
        near = settings.tol is None and within(1e-2)(point, step)
        return near and _drift(sample, point.x, step.vector) < 5e-4

    run = descend(model, run.point.x + run.step.vector, Newton(), log, settled)
    sound = run.converged and run.step.factor is not None and run.step.factor.pivot > SUSPECT
    return state.after(run).accepted() if sound else state
