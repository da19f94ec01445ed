"""Many rows: fit a sample, and let its Hessian precondition L-BFGS on them all.

A gradient pass costs little more than reading the data, and a Hessian pass several times
that. The sample also supplies the proofs: if it has full rank and an estimate, so has the whole.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import numpy as np

from raphson.arrays import Array
from raphson.design.dense import NARROW
from raphson.estimation.boundary import is_bounded
from raphson.estimation.state import Estimate, Settings
from raphson.inference.covariance import user_root
from raphson.inference.existence import can_separate, proves_existence
from raphson.inference.rank import SUSPECT, plainly_independent
from raphson.linalg import Cholesky
from raphson.objectives.likelihood import Likelihood
from raphson.optimize.directions import Step
from raphson.optimize.loop import Run, descend, within
from raphson.optimize.objective import Point
from raphson.optimize.result import Iteration, Log
from raphson.optimize.solvers import LBFGS, Newton

_SHARE = 8  # one row in this many is sampled
_RUN = 8  # neighbouring rows taken together, a cache line of a column
_ROWS_PER_COLUMN = 20
_POOR_GAIN = 0.4  # a step that leaves this share of the gap shows the sample to be untypical

Test = Callable[[Point, Step], bool]


def _can_sample(model: Likelihood, rows_per_column: int = _ROWS_PER_COLUMN) -> bool:
    return len(model.source) >= _SHARE * max(rows_per_column * model.width, 1500)


def worth_sampling(model: Likelihood) -> bool:
    """A sample knows too little of rare levels, and their Hessian is cheap in any case."""
    block = model.source.layout.block
    dense = len(block.at) * math.prod(model.family.shape)
    return model.source.local and dense >= (40 if block.sparse else 8) and _can_sample(model)


def _scarce(model: Likelihood) -> Array:
    """Rows that a sample cannot do without: those of a rare event or class."""
    rows, tally, n = model.source.rows, model.tally, len(model.source)
    scarce = np.zeros(n, bool)
    if tally.weights is not None and len(tally.y) < n and (model.family.shape or tally.mean < 1):
        order = np.argsort(tally.weights)
        for value in tally.y[order[np.cumsum(tally.weights[order]) < tally.weight / 25]][-10:]:
            scarce |= rows.y == value
    return scarce


def _sample(model: Likelihood) -> Likelihood:
    """Runs of rows from all over the data, weighted to stand for the rest, and the scarce rows."""
    count, scarce = len(model.source) // (_SHARE * _RUN), _scarce(model)
    runs = np.arange(count) * _SHARE + np.random.default_rng(0).integers(0, _SHARE, count)
    chosen = scarce.copy()
    chosen[: count * _SHARE * _RUN].reshape(-1, _RUN)[runs] = True
    index = np.flatnonzero(chosen)
    some = model.source.take(index)
    weights = np.where(scarce[index], 1.0, len(model.source) / (count * _RUN))
    return model.on(replace(some, weights=some.weigh(weights)))


def _newton(model: Likelihood, z: Array, log: Log, near: Test) -> Run:
    """Newton's method, on float32 Hessians if they are wide and well enough conditioned."""
    if len(model.source.rows.block.at) > NARROW:
        run = descend(model.in_single(), z, Newton(), log, near)
        if _pivot(run) >= 1e-3:
            return run
    return descend(model, z, Newton(), log, near)


def _pivot(run: Run) -> float:
    return run.step.factor.pivot if run.step.factor else 0.0


def _quasi_newton(factor: Cholesky) -> LBFGS:
    return LBFGS(preconditioner=factor.solve)


def _rough(model: Likelihood, z: Array, spread: float) -> Run | None:
    """Come near a sample's optimum, and factorise its Hessian there.

    ``spread`` is the number of rows that each of the sample's stands for. Its optimum is
    about that many times the parameter count from the whole's, so more care would be wasted.
    """
    log, near = Log(40), within(0.1 * spread * model.size)
    head, first = None, z
    if _can_sample(model):
        if head := _rough(_sample(model), z, spread * _SHARE):
            first = head.point.x + head.step.vector
    elif _can_sample(model, 3):
        head = _newton(_sample(model), z, Log(0), near)  # too few rows to fit, not to precondition
    if head is None or _pivot(head) < SUSPECT:
        head, first = _newton(model, z, Log(0), near), z
    if head.step.factor is None or _pivot(head) < SUSPECT:
        return None
    run = descend(model, first, _quasi_newton(head.step.factor), log, near)
    if run.converged:
        run = _newton(model, run.point.x + run.step.vector, log, near)
    return run if run.converged and _pivot(run) > SUSPECT else None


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


def _gains(rows: list[Iteration]) -> list[float]:
    """The share of the gap that each step left."""
    return [new.gap / old.gap if old.gap > 0 else 1.0 for old, new in pairwise(rows)]


def _typical(rows: list[Iteration]) -> bool:
    """Whether the sample's curvature held for the whole: every step full, and a good gain.

    An outlier that it missed can leave L-BFGS on a plateau, with a gap that only looks small.
    """
    searched = rows[-1].nfev - rows[0].nfev >= len(rows)
    return not searched and max(_gains(rows), default=0) < _POOR_GAIN


def _landing(state: Estimate, settings: Settings, log: Log, factor: Cholesky) -> Test:
    """L-BFGS's test: the step ahead, gaining what the last two did, lands within the goal."""
    model, began = state.model, len(log.rows)
    errors = np.linalg.norm(user_root(model, factor.inverse_root()), axis=1)

    def test(point: Point, step: Step) -> bool:
        rows = log.rows[began:]
        if not _typical(rows):  # Newton's method will finish
            return within(1e-3)(point, step)
        gain = max(1.5 * max(_gains(rows[-3:]), default=1 / 1.5), 0.01) / point.scale
        left = step.decrement * gain
        if settings.errors or settings.tol:
            return 0 <= left <= max(settings.tol or 0, 2e-3 * settings.errors)
        # What is left will be spread over the coefficients about as this step is.
        moves = np.abs(model.basis.to_user(step.vector.reshape(model.shape)).ravel()) / errors
        return 0 <= left <= 1e-6 and float(moves.max()) * math.sqrt(gain) < 6e-5

    return test


def _settled(model: Likelihood, sample: Likelihood, rough: Cholesky, tol: float | None) -> Test:
    """Newton's test: the step leaves the Hessian as it is, so that the errors are right.

    The sample's rows can vouch for that unless others dominate some column's information.
    """

    def test(point: Point, step: Step) -> bool:
        if within(tol or 1e-12)(point, step):
            return True
        if tol or step.factor is None or not within(1e-2)(point, step):
            return False
        ratio = (step.factor.lower.diagonal() / rough.lower.diagonal()) ** 2
        witness = sample if ratio.max() < 1.02 * np.median(ratio) else model
        return witness.drift(point.x, step.vector) < 1e-3

    return test


def _first(state: Estimate, head: Run, log: Log) -> Point:
    """The whole at the sample's optimum, unless a row that it missed makes that the worse start."""
    log.nfev += 1
    point = state.model(head.point.x + head.step.vector)
    if point.finite and point.value < 2 * head.point.value:
        return point
    log.nfev += 1
    plain = state.model(state.z)
    return point if point.finite and point.value < plain.value else plain


def from_sample(state: Estimate, settings: Settings, log: Log) -> Estimate:
    """The optimum or, if the sample does not serve, the best start so far."""
    model, began = state.model, len(log.rows)
    sample = _sample(model)
    head = _rough(sample, state.z, _SHARE)
    head = head and _proven(sample, head)
    rough = head.step.factor if head else None
    if head is None or rough is None or not plainly_independent(model, rough, settings.precision):
        return state

    first, landing = _first(state, head, log), _landing(state, settings, log, rough)
    run = descend(model, first, _quasi_newton(rough), log, landing, lambda rows: len(rows) > 25)
    if run.status == "not_finite":
        return state
    if run.converged and not settings.errors and _typical(log.rows[began:]):
        return state.after(run).accepted()
    if not run.converged and is_bounded(model):
        return state.after(run)  # perhaps jammed against the edge

    start = run.point.x + run.step.vector if run.converged else run.point.x
    run = descend(model, start, Newton(), log, _settled(model, sample, rough, settings.tol))
    if run.status == "not_finite" or _pivot(run) <= SUSPECT:
        return state
    return state.after(run).accepted() if run.converged else state.after(run)
