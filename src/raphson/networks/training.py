"""How long a network is trained, and what can be said of where it stopped."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from raphson.arrays import Array
from raphson.errors import DataError
from raphson.networks.layers import ACTIVATIONS
from raphson.networks.learner import Learner
from raphson.networks.minibatches import Minibatches
from raphson.networks.problem import Problem
from raphson.objectives.likelihood import LARGEST_HESSIAN
from raphson.optimize.directions import Step
from raphson.optimize.loop import descend
from raphson.optimize.objective import Need, Point
from raphson.optimize.result import Log
from raphson.optimize.search import Fixed
from raphson.optimize.solvers import BFGS, Solver
from raphson.optimize.stochastic import Stochastic

_STEPS = {"adam": 0.015, "adagrad": 0.1, "sgd": 0.3}


class Outcome(NamedTuple):
    """Weights, why training ended, and the ``l2`` on the mean loss at the end."""

    x: Array
    reason: str
    ridge: float


@dataclass(eq=False)
class Holdout:
    """Rows that are not learnt from, and the weights that have done best on them."""

    problem: Problem
    x: Array | None = None
    loss: float = math.inf
    when: int = 0

    def tired(self, x: Array, when: int, patience: int) -> bool:
        if (loss := self.problem.loss(x)) < self.loss:
            self.x, self.loss, self.when = x.copy(), loss, when
        return when - self.when >= patience


def hold_out(
    problem: Problem, share: float, rng: np.random.Generator
) -> tuple[Problem, Holdout, Array]:
    """The rows to learn from, the others, and their places."""
    order = rng.permutation(len(problem.rows))
    if (count := math.ceil(share * len(order))) >= len(order):
        raise DataError(f"early stopping would hold out all {len(order):,} rows.")
    return problem.on(order[count:]), Holdout(problem.on(order[:count])), order[:count]


def _level(before: float, now: float, null: float, tol: float) -> bool:
    """Whether a fall in the loss is small beside both what is left and what has been gained."""
    return before - now <= tol * (max(min(now, null - now), 0) + 0.01 * null) + 1e-12


def usual_ridge(learner: Learner, n_rows: int, loss: float) -> float:
    """A normal prior on the weights, eased for few rows. ``loss`` gives any dispersion.

    With few inputs a network is slow to fit noise, and needs large weights to fit detail.
    """
    prior = math.pow(
        ACTIVATIONS[learner.layout.activation].gain, -1.5
    )  # sigmoids need larger weights
    if not learner.family.has_dispersion:
        few = min(max(16_000 / max(len(learner.at), 1) ** 2, 200), 1000)
        return 3 * prior / max(n_rows, few)
    prior *= min(len(learner.at) ** 2 / 8, 15)
    return 2 * min(loss, learner.null) * prior / max(n_rows, 200)


def usual_step(learner: Learner, solver: Stochastic) -> float:
    """Each weight of a neuron moves by about the step, so more of them need a shorter one."""
    step = _STEPS[solver.name] * math.sqrt(ACTIVATIONS[learner.layout.activation].gain)
    if learner.family.link not in ("identity", "logit", "probit"):
        step /= 4  # an output that overshoots meets a wall on one side and a plain on the other
    return step * math.sqrt(64 / max(64, *learner.layout.sizes[:-1]))


def usual_batch(solver: Stochastic, n_rows: int) -> int:
    return solver.rows_in_batch(n_rows, 128 if n_rows < 20_000 else 256)


def by_minibatches(
    learner: Learner,
    problem: Problem,
    solver: Stochastic,
    ridge: float | None,
    holdout: Holdout | None,
    tol: float | None,
    log: Log,
) -> Outcome:
    """If a step that was chosen for the user diverges, start again with a shorter one."""
    step = usual_step(learner, solver)
    for _ in range(1 if solver.step else 3):
        log.nit, log.rows = 0, []
        ended = _epochs(learner, problem, solver, step, ridge, holdout, tol, log)
        if ended.reason != "diverged":
            break
        step /= 5
    return ended


def _epochs(
    learner: Learner,
    problem: Problem,
    solver: Stochastic,
    step: float,
    ridge: float | None,
    holdout: Holdout | None,
    tol: float | None,
    log: Log,
) -> Outcome:
    """By default, a constant step until the loss is level, then one that falls to zero."""
    n, layout, x = len(problem.rows), learner.layout, learner.x.copy()
    batch = usual_batch(solver, n)
    per_epoch = math.ceil(n / batch)
    rng = np.random.default_rng([solver.seed, int(learner.rng.integers(2**32))])
    automatic = not (solver.step or solver.schedule)
    fixed = bool(solver.epochs) or solver.schedule == "linear"
    end = min(solver.epochs or log.max_iter, log.max_iter)
    history, kept, held = np.empty(0), x.copy(), ridge or 0.0

    def stage(schedule: str, epochs: int, last: bool) -> Minibatches:
        total, own = epochs * per_epoch, replace(solver, schedule=schedule) if automatic else solver
        share = float(solver.average or 0) if last else 0
        averaging = min(round((1 - share) * total), total - 1) if share else None
        return Minibatches(layout, x, own, step, total, averaging)

    def is_level() -> bool:
        t = len(history)
        if t < (128 if per_epoch >= 8 else 400):
            return False
        before, now = history[3 * t // 8 : t // 2].mean(), history[3 * t // 4 :].mean()
        return _level(before, now, learner.null, tol or 0.2)

    run, reason = stage("linear" if fixed else "constant", end, fixed), "max_iter"
    while log.nit < end:
        if ridge is None and reason == "max_iter":
            held = usual_ridge(learner, n, float(history[-per_epoch:].mean()) if log.nit else 0.0)
        losses = run.epoch(problem, solver.order(n, rng), batch, learner.gain, held)
        if not (np.isfinite(losses).all() and np.isfinite(x).all()):
            return Outcome(kept, "diverged", held)
        fall = abs(history[-per_epoch:].mean() - losses.mean()) if log.nit else math.inf
        history, kept = np.concatenate([history, losses]), run.answer
        log.nit, log.nfev = log.nit + 1, log.nfev + 1
        scale = n * learner.weight
        log.record(solver.name, scale * float(losses.mean()), scale * float(fall), math.nan, 1.0)
        if holdout and holdout.tired(kept, log.nit, max(5, 200 // per_epoch)):
            return Outcome(kept, "held_out", held)
        if fixed or reason != "max_iter":
            continue
        if is_level():
            reason, end = "level", min(2 * log.nit, end)
            if not (automatic or solver.average):
                break
            run = stage("linear", end - log.nit, True)
        elif automatic and log.nit == math.ceil(end / 2) < end:
            reason, run = "cooling", stage("linear", end - log.nit, True)
    if reason != "level":
        reason = "level" if is_level() else "max_iter"
    if reason == "level" and history[-per_epoch:].mean() > 1.2 * learner.null + 0.01 / learner.gain:
        reason = "diverged"  # level, but worse than a constant
    return Outcome(kept, reason, held)


def by_full_batches(
    learner: Learner,
    problem: Problem,
    solver: Solver,
    ridge: float | None,
    holdout: Holdout | None,
    tol: float | None,
    log: Log,
) -> Outcome:
    """The shared loop on the mean loss, until the latter half of the run has gained little."""
    n, layout, gain = len(problem.rows), learner.layout, learner.gain
    if isinstance(solver, BFGS) and layout.size > LARGEST_HESSIAN:
        raise ValueError(
            f"the bfgs solver is limited to {LARGEST_HESSIAN:,} weights, and this network has "
            f'{layout.size:,}: use "lbfgs"'
        )
    held = usual_ridge(learner, n, 0.05 * learner.null) if ridge is None else ridge
    values: list[float] = []
    reason = "level"

    def objective(x: Array, need: Need = None) -> Point:
        (loss, gradient), weights = problem.loss_and_gradient(x), x[layout.biases :]
        gradient *= gain / n
        gradient[layout.biases :] += gain * held * weights
        value = gain * (loss / n + held / 2 * float(weights @ weights))
        return Point(x, value, gradient, noise=1e-15 * abs(value))

    def done(point: Point, step: Step) -> bool:
        nonlocal reason
        values.append(point.value)
        row, scale = log.rows[-1], n * learner.weight / gain
        log.rows[-1] = row._replace(
            fun=scale * row.fun, gap=scale * row.gap, grad_norm=scale * row.grad_norm
        )
        if holdout and holdout.tired(point.x, log.nit, max(20, holdout.when // 2)):
            reason = "held_out"
            return True
        if np.abs(point.gradient).max() < 1e-9:
            reason = "stationary"
            return True
        before = values[len(values) // 2]
        return len(values) > 40 and _level(before, point.value, gain * learner.null, tol or 0.01)

    run = descend(objective, learner.x, solver, log, done)
    rising = isinstance(solver.rule, Fixed) and (run.status == "stalled" or values[-1] > values[0])
    if run.status == "not_finite" or rising:
        reason = "diverged"
    elif not run.converged:
        reason = run.status
    return Outcome(run.point.x, reason, held)
