"""Maximising a user's likelihood by a stochastic method, on minibatches of its rows."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from raphson.arrays import Array
from raphson.errors import DataError
from raphson.optimize import messages
from raphson.optimize.derivatives import differences, evaluate, traced
from raphson.optimize.function import UserFunction
from raphson.optimize.result import Log
from raphson.optimize.solution import Solution, Trail
from raphson.optimize.stochastic import SGD, Descent, Stochastic, doublings
from raphson.optimize.trust import Spectrum
from raphson.optimize.unaided import Unaided, averaging_from, begins_afresh

if TYPE_CHECKING:
    from raphson.likelihoods.problem import Problem

TOLERANCE = 0.005  # of the log-likelihood: a tenth of a standard error from the maximum
_EPOCHS = 256


def _take(data: Any, rows: Array, n: int) -> Any:
    """These rows of whatever in the data has n of them. Anything else is passed on whole."""
    if isinstance(data, Mapping):
        return {key: _take(value, rows, n) for key, value in data.items()}
    if isinstance(data, list) and len(data) == n:
        return [data[row] for row in rows]
    if isinstance(data, list | tuple):
        parts = [_take(part, rows, n) for part in data]
        return getattr(data, "_make", type(data))(parts)
    if tuple(getattr(data, "shape", ()))[:1] != (n,):
        return data
    return (
        data.take(rows)
        if hasattr(data, "columns") and hasattr(data, "take")
        else getattr(data, "iloc", data)[rows]
    )


class _Batches:
    """The mean gradient of some of the rows."""

    def __init__(self, problem: Problem, function: UserFunction, u: Array, n: int) -> None:
        self._whole, self._some, self._n = problem, problem, n
        self._require_separate_rows(u)
        self._gradient = (
            (lambda u: self._some.gradient(u))
            if problem.score
            else traced(self._loss, u) or differences(self._loss, function.sizes)
        )

    def _loss(self, u: Any) -> Any:
        return self._some.misfit(u)

    def _require_separate_rows(self, u: Array) -> None:
        """Away from the start too, where a parameter that links the rows is often zero."""
        rng = np.random.default_rng(0)
        rows = rng.permutation(self._n)[: (self._n + 1) // 2][:200]
        self._some = replace(self._whole, data=_take(self._whole.data, rows, self._n))
        for point in u, u + 0.01 * rng.random(len(u)) * np.where(u, np.abs(u), 1):
            every = evaluate(self._whole.rows, point).ravel()[rows]
            try:
                some = evaluate(self._some.rows, point).ravel()
            except LookupError, ValueError:
                some = np.empty(0)
            alike = some.shape == every.shape and np.allclose(some, every, 1e-9, 1e-12, True)
            if self._n < 2 or not alike:
                raise DataError(
                    "a stochastic solver needs data that can be split by rows, but loglik on some "
                    "rows of the data does not give those rows' values. Pass arrays, a table, or "
                    "a dict or tuple of them, and return one value for each independent row; or "
                    'use solver="auto".'
                )

    def gradient(self, u: Array, rows: Array) -> Array:
        self._some = replace(self._whole, data=_take(self._whole.data, rows, self._n))
        return np.asarray(evaluate(self._gradient, u).ravel() / len(rows))


def by_minibatches(
    problem: Problem,
    function: UserFunction,
    u: Array,
    n: int,
    solver: Stochastic,
    tol: float,
    max_iter: int | None,
) -> Solution:
    """The full likelihood judges the answer whenever the epochs have doubled.

    With an automatic step, its curvature there also gives the next stage its axes.
    """
    batches, rng = _Batches(problem, function, u, n), np.random.default_rng(solver.seed)
    size = solver.rows_in_batch(n, 1 if solver.step else max(min(n // 25, 32), n // 200, 1))
    most = min((e for e in (solver.epochs, max_iter) if e is not None), default=_EPOCHS)
    fixed = solver.epochs or solver.schedule == "linear" or solver.average not in (None, 0, 1)
    each, log, trail = math.ceil(n / size), Log(most), Trail(u.shape, None)

    def judge(u: Array) -> tuple[float, float, Array]:
        point = function(u, "observed")
        gap, axes = math.inf, np.eye(len(u))
        if point.hessian is not None and np.isfinite([*point.hessian, point.gradient]).all():
            spectrum = Spectrum.of(point.hessian)
            gap = math.inf if spectrum.saddle else spectrum.decrement(point.gradient) / 2
            axes = spectrum.vectors / np.sqrt(np.maximum(spectrum.sizes, 1e-10))
            axes = axes / spectrum.unit[:, None]
        log.nfev = function.calls
        log.record(solver.name, point.value, gap, float(np.linalg.norm(point.gradient)), math.nan)
        trail.visit(log.nit, u, point.value, gap)
        return point.value, gap, axes

    (fun, gap, axes), status = judge(u), "max_iter"
    descent = Descent(solver, u.copy(), 0, most * each, math.inf)
    origin, turn = np.zeros(len(u)), np.eye(len(u))
    for end in doublings(most):
        if begins_afresh(solver, log.nit):
            origin, turn = u, axes  # in standard errors
            descent = Unaided(solver, np.zeros(len(u)), most * each, 1.0)
        usual = (log.nit + (end - log.nit) // 4) * each if end > 1 else each // 2
        first = averaging_from(solver, most * each, usual)
        for epoch in range(log.nit, end):
            order = solver.order(n, rng)
            for k in range(each):
                if epoch * each + k == first:
                    descent.start_averaging()
                rows = order[k * size : (k + 1) * size]
                descent.advance(batches.gradient(origin + turn @ descent.x, rows) @ turn)
            log.nit += 1
            if not np.isfinite(descent.x).all():
                break
        reached = origin + turn @ descent.answer
        if not (np.isfinite(reached).all() and math.isfinite(function.value(reached))):
            status, gap = "diverged", math.inf
            break
        u, (fun, gap, axes) = reached, judge(reached)
        if gap <= tol and (end == most or not fixed):
            status = "converged"
            break
    bound = isinstance(solver, SGD) and solver.bounded and status != "diverged"
    if bound and isinstance(solver, SGD):
        gap = n * solver.bound(descent.steps, descent.squares)
    message = messages.noisy_ending(
        status, solver, log.rows[0].fun, fun, gap, bound, log.nit, "epoch"
    )
    return replace(trail.solution(log, u, fun, status, message, gap, bound), moves=())
