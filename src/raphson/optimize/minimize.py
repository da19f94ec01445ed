"""Minimising any smooth function, and checking the answer before calling it one."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.optimize import solvers
from raphson.optimize.derivatives import check_gradient
from raphson.optimize.directions import Step
from raphson.optimize.function import UserFunction
from raphson.optimize.loop import Run, descend
from raphson.optimize.objective import Point
from raphson.optimize.result import Iteration, Log
from raphson.optimize.search import Fixed
from raphson.optimize.solution import Progress, Solution, Trail, starting_point
from raphson.optimize.solvers import Solver
from raphson.optimize.trust import Spectrum

_FAR = 1e100


def minimize(
    f: Callable[[Any], Any],
    x0: Any,
    grad: Callable[[Any], Any] | None = None,
    hess: Callable[[Any], Any] | None = None,
    hessp: Callable[[Any, Any], Any] | None = None,
    solver: str | Solver = "auto",
    strong_convexity: float | None = None,
    *,
    tol: float | None = None,
    max_iter: int | None = None,
    callback: Callable[[Progress], Any] | None = None,
) -> Solution:
    """Find a local minimum of ``f``. Failure gives ``success=False`` and a warning.

    Args:
        f: A function of a number or of an array shaped like ``x0``.
        x0: Where to start.
        grad: The gradient; by default from autograd or, failing that, central differences.
        hess: The Hessian matrix.
        hessp: ``hessp(x, v)``, the Hessian's product with a vector.
        solver: A name, or an object from ``raphson.solvers``. ``"auto"`` is a trust-region
            Newton method given ``hess`` or up to 30 variables, Newton-CG given ``hessp``, and
            otherwise L-BFGS.
        strong_convexity: A lower bound m on the Hessian's eigenvalues. The gap is then the
            guaranteed |grad|² / (2m).
        tol: The gap, f(x) - min f, at which to stop. By default about 1e-12 of f's size.
        max_iter: The most iterations to take.
        callback: Called with ``nit``, ``x``, ``fun`` and ``gap`` after each iteration. It stops
            the run by returning True.
    """
    x, chosen = starting_point(x0, tol, max_iter), solvers.resolve(solver)
    if strong_convexity is not None and not 0 < strong_convexity < math.inf:
        raise ValueError(f"strong_convexity must be a positive number, not {strong_convexity!r}")
    if isinstance(chosen, solvers.FisherScoring):
        raise ValueError('Fisher scoring needs a likelihood: use mle or glm, or solver="newton"')

    def shaped(function: Callable[..., Any] | None) -> Any:
        if function is None or x.ndim == 1:
            return function
        return lambda *flat: function(*(v.reshape(x.shape) if x.ndim else v[0] for v in flat))

    def dense(flat: Array) -> Any:
        matrix = shaped(hess)(flat)
        return matrix.toarray() if hasattr(matrix, "toarray") else matrix

    if chosen is None and (hess or (x.size <= 30 and not hessp)):
        chosen = solvers.TrustRegion()
    chosen = chosen or (solvers.NewtonCG() if hessp else solvers.LBFGS())
    with np.errstate(all="ignore"):
        function = UserFunction.of(
            shaped(f), x.ravel(), shaped(grad), hess and dense, shaped(hessp)
        )
        curved = bool(hess or (hessp and x.size <= 500)) or chosen.direction().need == "observed"
        job = Minimisation(function, chosen, tol, strong_convexity, curved, grad is not None)
        solution = job.run(x, max_iter, callback)
    return solution.announced()


@dataclass(eq=False)
class Minimisation:
    """One run. ``curved`` says that the Hessian is at hand to judge the answer by."""

    function: UserFunction
    solver: Solver
    tol: float | None = None
    convexity: float | None = None
    curved: bool = False
    own_gradient: bool = False
    first: float = math.nan

    def run(
        self, x0: Array, max_iter: int | None, callback: Callable[[Progress], Any] | None = None
    ) -> Solution:
        log, trail = (
            Log(self.solver.max_iter if max_iter is None else max_iter),
            Trail(x0.shape, callback),
        )
        start, before = x0.ravel(), None

        def done(point: Point, step: Step) -> bool:
            nonlocal before
            self.first = point.value if math.isnan(self.first) else self.first
            if before is not None:
                self._check_convexity(before, point)
            before, gap = point, self._gap(point, step)
            log.rows[-1] = log.rows[-1]._replace(gap=gap)
            trail.visit(log.nit, point.x, point.value, gap)
            return gap <= self._goal(point) and (
                self.convexity is not None or self._level(point, step)
            )

        def stop(rows: list[Iteration]) -> bool:
            assert before is not None
            if len(rows) % 50 == 0 and len(rows) > 50 and rows[-1].gap <= self._rounding(before):
                # A differenced gradient, or a noisy f, lets a solver wander on the floor.
                return (
                    min(row.gap for row in rows[-50:]) > min(row.gap for row in rows[-100:-50]) / 2
                )
            return (
                trail.stopped
                or self._far(before)
                or before.value > self.first + 1e8 * (1 + abs(self.first))
            )

        while True:
            run = descend(self.function, start, self.solver, log, done, stop)
            status = self._status(run, trail.stopped, log)
            if status != "converged" or (lower := self._lower(run)) is None:
                break
            if log.nit >= log.max_iter:
                status = "max_iter"
                break
            start, log.nit = lower, log.nit + 1
        status, gap = self._verified(run, status)
        log.nfev, message = self.function.calls, self._message(run, status, gap, log)
        bound = self.convexity is not None and status in ("converged", "max_iter", "stopped")
        return trail.solution(log, run.point.x, run.point.value, status, message, gap, bound)

    def _gap(self, point: Point, step: Step) -> float:
        if self.convexity is not None:
            return float(point.gradient @ point.gradient) / (2 * self.convexity)
        return step.decrement / 2 if step.decrement >= 0 else math.inf

    def _check_convexity(self, old: Point, new: Point) -> None:
        """Withdraw a claim of strong convexity that a step has disproved."""
        if self.convexity is not None:
            s = new.x - old.x
            if s @ s > 1e-12 * (new.x @ new.x) and s @ (
                new.gradient - old.gradient
            ) < 0.99 * self.convexity * (s @ s):
                self.convexity = None

    def _size(self, point: Point) -> float:
        """What the gap is measured against. Neither a constant added to f nor a minimum of
        zero may loosen or defeat the test."""
        drop = abs(self.first - point.value)
        floor = 1e-16 if self.solver.direction().need else 1e-8
        return max(min(abs(point.value), drop, 1e3), floor * min(drop, 1), 1e-8 * abs(point.value))

    def _goal(self, point: Point) -> float:
        return self.tol or 1e-12 * self._size(point)

    def _level(self, point: Point, step: Step) -> bool:
        """Without a Hessian, a step can be tiny merely because some variable's scale is unknown."""
        if self.solver.direction().need:
            return True
        pull = np.abs(point.gradient) * np.maximum(np.abs(point.x), self.function.typical)
        size = max(abs(point.value), min(abs(self.first - point.value), 1))
        return bool(pull.max() <= max(1e-4 * size, 100 * math.sqrt((self.tol or 0) * size)))

    def _far(self, point: Point) -> bool:
        return point.value < -_FAR * (1 + abs(self.first)) or np.abs(point.x).max() > _FAR

    def _status(self, run: Run, stopped: bool, log: Log) -> str:
        point = run.point
        if run.status == "not_finite":
            return run.status
        if point.value < self.first - 1e15 * (1 + abs(self.first)) and not run.converged:
            return "unbounded"
        if run.converged or stopped:
            return run.status if run.converged else "stopped"
        ended = "max_iter" if run.status == "max_iter" else "stalled"
        if ended == "stalled" and self._at_rounding(run):
            return "converged"
        best = min(row.fun for row in log.rows[:-1] or log.rows)
        worse = log.nit > 0 and point.value > best - point.noise and not self._at_rounding(run)
        if isinstance(self.solver.rule, Fixed) and (worse or run.status == "stalled"):
            return "diverged"
        return "unbounded" if self._far(point) else ended

    def _rounding(self, point: Point) -> float:
        return max(100 * point.noise, 1e-13 * min(abs(self.first - point.value), 1))

    def _at_rounding(self, run: Run) -> bool:
        """Whether what is left to gain is too little for f, or x, to register."""
        point, gap = run.point, self._gap(run.point, run.step)
        if not self._level(point, run.step):
            return False
        move = np.abs(run.step.first * run.step.vector)
        if math.isfinite(gap) and self.curved and (move <= 1e-13 * np.abs(point.x)).all():
            return gap <= 1e-20 * abs(self.first)
        return gap <= self._rounding(point)

    def _lower(self, run: Run) -> Array | None:
        """A better point well beyond the last step, as on an inflection or a plateau."""
        point, step = run.point, run.step
        if self.convexity is not None or not step.vector.any():
            return None
        moves = [30 * step.first * step.vector]
        if not self.curved and len(point.x) <= 30:
            sizes = np.maximum(np.abs(point.x), self.function.typical)
            moves += list(np.diag(1e-2 * np.copysign(sizes, step.vector)))
        goal = point.value - max(10 * step.decrement, 100 * point.noise)
        return next((point.x + m for m in moves if self.function.value(point.x + m) < goal), None)

    def _verified(self, run: Run, status: str) -> tuple[str, float]:
        point, gap = run.point, self._gap(run.point, run.step)
        if status in ("not_finite", "unbounded", "diverged", "stopped"):
            return status, gap if status == "stopped" else math.inf
        if self.own_gradient and self._gradient_is_wrong(point):
            return "wrong_gradient", math.inf
        if self.curved:
            hessian = point.hessian if point.need == "observed" else None
            hessian = (
                self.function.matrix(self.function.hess, point.x) if hessian is None else hessian
            )
            spectrum = Spectrum.of(hessian)
            if not np.isfinite(hessian).all():
                return "stalled" if status == "converged" else status, math.inf
            if spectrum.saddle and status != "max_iter":
                return "saddle" if spectrum.decrement(point.gradient) < 1e6 * self._goal(
                    point
                ) + 1e-300 else "stalled", math.inf
            if self.convexity is None and spectrum.values[0] > 1e-12:
                gap = spectrum.decrement(point.gradient) / 2
        return status, gap

    def _gradient_is_wrong(self, point: Point) -> bool:
        """Whether f falls, in a random direction, by more than its gradient allows."""
        sizes = np.maximum(np.abs(point.x), self.function.typical)
        move = 1e-6 * sizes * np.random.default_rng(0).standard_normal(len(sizes))
        slope = float(point.gradient @ move)
        up, down = (self.function.value(point.x + side * move) - point.value for side in (1, -1))
        slack = 0.01 * abs(slope) + abs(up + down) + 1e3 * point.noise
        return abs((up - down) / 2 - slope) > slack + 1e-13 * min(abs(self.first - point.value), 1)

    def _message(self, run: Run, status: str, gap: float, log: Log) -> str:
        point, after = run.point, f"after {log.nit:,} iteration{'' if log.nit == 1 else 's'}"
        if status == "converged":
            how = "at most" if self.convexity is not None else "about"
            return f"{self.solver.name} converged {after}: f is {how} {gap:.2g} above its least"
        if status == "wrong_gradient":
            advice = "compare it with check_gradient, or leave grad out"
            if len(point.x) <= 1000 and not (
                check := check_gradient(self.function.f, self.function.grad, point.x)
            ):
                advice = str(check)
            return f"grad is not the gradient of f: {advice}"
        if status == "diverged":
            step = getattr(self.solver, "step", math.nan)
            return (
                f"the iterates diverge: a fixed step of {step:g} overshoots, and f went from "
                f"{self.first:.6g} to {point.value:.6g} {after}. Use a step below 2 / L, where L "
                "is the largest curvature, or leave the step out to have it searched for"
            )
        return {
            "not_finite": f"f or its gradient is not finite at the start (f is {point.value})",
            "unbounded": f"f seems to have no minimum: it has fallen to {point.value:.3g} {after}",
            "stopped": f"the callback stopped the run {after}",
            "max_iter": f"no minimum was reached {after}; f may be about {gap:.2g} above it",
            "saddle": "the gradient vanishes, but at a saddle or a maximum: the Hessian has a "
            'negative eigenvalue. Start elsewhere, or use solver="trust"',
            "stalled": f"no step lowers f {after}, though the gradient has norm "
            f"{np.linalg.norm(point.gradient):.2g}. f may not be smooth here, or its domain may end",
        }[status]
