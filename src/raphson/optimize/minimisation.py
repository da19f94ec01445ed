"""Running a solver on the user's function, and checking the answer before calling it one."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.optimize import messages
from raphson.optimize.directions import Step
from raphson.optimize.function import UserFunction
from raphson.optimize.loop import Run, descend
from raphson.optimize.objective import Point
from raphson.optimize.result import Iteration, Log
from raphson.optimize.search import Fixed
from raphson.optimize.solution import Progress, Solution, Trail
from raphson.optimize.solvers import Solver
from raphson.optimize.trust import Spectrum

_FAR = 1e100


@dataclass(eq=False)
class Minimisation:
    """One run. ``curved`` says that the Hessian is at hand to judge the answer by."""

    function: UserFunction
    solver: Solver
    tol: float | None = None
    convexity: float | None = None
    curved: bool = False
    own_gradient: bool = False
    escape: Callable[[Array, float], Array | None] | None = None  # finds a point below a value
    gtol: float | None = None
    trifle: float = 0.0  # a fall in f that is not worth fifty Newton steps
    first: float = math.nan
    _doubt: int = 0
    _steps: int = 0
    _witnesses: list[Point] = field(default_factory=list)

    def run(
        self,
        x0: Array,
        max_iter: int | None,
        callback: Callable[[Progress], Any] | None = None,
        begun: tuple[Log, Trail] | None = None,
    ) -> Solution:
        """``begun`` is the record of another solver's steps, if they led to ``x0``."""
        log, trail = begun or (Log(0), Trail(x0.shape, callback))
        log.max_iter = self.solver.max_iter if max_iter is None else max_iter
        self.first = log.rows[0].fun if log.rows else self.first
        start, before = x0.ravel(), None

        def done(point: Point, step: Step) -> bool:
            nonlocal before
            self.first = point.value if math.isnan(self.first) else self.first
            if before is not None:
                self._check_convexity(before, point)
                self._audit(before, point)
            before, gap = point, self._gap(point, step)
            log.rows[-1] = log.rows[-1]._replace(gap=gap)
            trail.visit(log.nit, point.x, point.value, gap)
            if self.gtol is not None:
                return bool(np.abs(point.gradient).max() <= self.gtol)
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
                or (len(rows) % 50 == 0 and self._creeps(before, rows))
                or before.value > self.first + 1e8 * (1 + abs(self.first))
            )

        while True:
            run = descend(self.function, start, self.solver, log, done, stop)
            status = self._status(run, trail.stopped, log)
            lower = self._lower(run) if status == "converged" else None
            if lower is None and self.escape and status in ("converged", "stalled"):
                lower = self.escape(run.point.x, run.point.value)
            if lower is None:
                break
            if log.nit >= log.max_iter:
                status = "max_iter"
                break
            start, log.nit = lower, log.nit + 1
        status, gap = self._verified(run, status)
        log.nfev = self.function.calls
        bound = self.convexity is not None and status in ("converged", "max_iter", "stopped")
        if status == "wrong_gradient":
            message = messages.wrong_gradient(self.function, [*self._witnesses, run.point])
        else:
            message = messages.ending(
                status, self.solver, self.first, run.point, gap, bound, log.nit
            )
        return trail.solution(log, run.point.x, run.point.value, status, message, gap, bound)

    @cached_property
    def _sees_curvature(self) -> bool:
        return bool(self.solver.direction().need)

    def _gap(self, point: Point, step: Step) -> float:
        if self.convexity is not None:
            return float(point.gradient @ point.gradient) / (2 * self.convexity)
        if point.gradient.any() and not step.vector.any():  # the step was lost to overflow
            return math.inf
        return step.decrement / 2 if step.decrement >= 0 else math.inf

    def _check_convexity(self, old: Point, new: Point) -> None:
        """Withdraw a claim of strong convexity that a step has disproved."""
        if self.convexity is not None:
            s = new.x - old.x
            bend, square = s @ (new.gradient - old.gradient), s @ s
            if square > 1e-12 * (new.x @ new.x) and bend < 0.999 * self.convexity * square:
                self.convexity = None

    def _size(self, point: Point) -> float:
        """What the gap is measured against. Neither a constant added to f nor a minimum of
        zero may loosen or defeat the test."""
        drop = abs(self.first - point.value)
        floor = 1e-16 if self._sees_curvature else 1e-8
        return max(min(abs(point.value), drop, 1e3), floor * min(drop, 1), 1e-8 * abs(point.value))

    def _goal(self, point: Point) -> float:
        return self.tol or 1e-12 * self._size(point)

    def _level(self, point: Point, step: Step) -> bool:
        """Without a Hessian, a step can be tiny merely because some variable's scale is unknown."""
        return self._sees_curvature or self._slack(point)

    def _slack(self, point: Point) -> bool:
        """Whether the gradient is small beside the sizes of x and f."""
        pull = np.abs(point.gradient) * self.function.sizes(point.x)
        size = max(abs(point.value), min(abs(self.first - point.value), 1))
        return bool(pull.max() <= max(1e-4 * size, 100 * math.sqrt((self.tol or 0) * size)))

    def _far(self, point: Point) -> bool:
        return point.value < -_FAR * (1 + abs(self.first)) or point.x.dot(point.x) > _FAR**2

    def _creeps(self, point: Point, rows: list[Iteration]) -> bool:
        """Whether Newton's steps have long gained a trifle, or seen no minimum while they followed
        a valley that is minute beside x."""
        if point.hessian is None:
            return False
        steepest = (point.hessian.diagonal() * point.x**2).max()
        narrow = steepest > 1e13 * abs(self.first - point.value)
        lost = len(rows) >= 200 and not any(math.isfinite(row.gap) for row in rows[-200:])
        return bool(abs(rows[-50].fun - point.value) < self.trifle or (narrow and lost))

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
        still = (np.abs(run.step.first * run.step.vector) <= 1e-13 * np.abs(point.x)).all()
        if not self._level(point, run.step):
            # At a minimum of zero, rounding in x alone can leave a steep f a large gradient.
            return bool(still) and abs(point.value) + gap <= 1e-26 * abs(self.first)
        if math.isfinite(gap) and self.curved and still:
            return gap <= 1e-20 * abs(self.first)
        return gap <= self._rounding(point)

    def _lower(self, run: Run) -> Array | None:
        """A better point well beyond the last step, as on an inflection or a plateau."""
        point, step = run.point, run.step
        if self.convexity is not None or self.gtol is not None:
            return None
        moves = [30 * step.first * step.vector] if step.vector.any() else []
        sizes = self.function.sizes(point.x)
        if not self.curved and len(point.x) <= 30:
            moves += list(np.diag(1e-2 * np.copysign(sizes, step.vector)))
            if not step.vector.any():
                moves += [-move for move in moves]
        elif self.curved and not (spectrum := Spectrum.of(self.function.curvature(point))).saddle:
            if point.need != "observed":
                moves.append(spectrum.move(-spectrum.slopes(point.gradient) / spectrum.sizes))
            for flat in spectrum.vectors.T[spectrum.values < 1e-12][:30] / spectrum.unit:
                moves += [t * flat / np.abs(flat / sizes).max() for t in (1e-2, -1e-2)]
        if point.need and not self._slack(point):  # a kink or a wrong Hessian shortens the step
            downhill = -point.gradient * sizes / np.abs(point.gradient * sizes).max()
            moves += [t * sizes * downhill for t in (1e-2, 1e-5)]
        goal = point.value - max(10 * step.decrement, 100 * point.noise, self.tol or 0)
        return next((point.x + m for m in moves if self.function.value(point.x + m) < goal), None)

    def _began_there(self, point: Point) -> float:
        """The gap if the run began at the minimum, and otherwise infinity. At a minimum of zero,
        only the function's bend then shows that a differenced gradient is all error."""
        if not self.function.differenced:
            return math.inf
        gap = 0.0
        for move in np.diag(1e-4 * self.function.scales(point.x)):
            near, far = (
                sum(self.function.value(point.x + t * move) - point.value for t in (k, -k))
                for k in (1, 2)
            )
            slope = abs(float(point.gradient @ move))
            left = max(slope, 1e2 * abs(self.first - point.value), 1e2 * abs(point.value))
            if not (left < 1e-3 * near and 3.9 * near < far < 4.1 * near):
                return math.inf
            gap += slope**2 / near / 2
        return gap

    def _verified(self, run: Run, status: str) -> tuple[str, float]:
        point, gap = run.point, self._gap(run.point, run.step)
        if status in ("not_finite", "unbounded", "diverged", "stopped"):
            return status, gap if status == "stopped" else math.inf
        if self.own_gradient and self._gradient_is_wrong(point):
            return "wrong_gradient", math.inf
        if (
            status == "stalled"
            and self.convexity is None
            and (left := self._began_there(point)) < math.inf
        ):
            status, gap = "converged", left
        if self.curved:
            hessian = self.function.curvature(point)
            spectrum = Spectrum.of(hessian)
            if not np.isfinite(hessian).all():
                return "stalled" if status == "converged" else status, math.inf
            if spectrum.saddle and status != "max_iter":
                level = spectrum.decrement(point.gradient) < 1e6 * self._goal(point) + 1e-300
                return "saddle" if level else "stalled", math.inf
            if self.convexity is not None and np.linalg.eigvalsh(hessian)[0] < (
                0.999 * self.convexity - 1e-7 * np.abs(hessian).max()
            ):
                self.convexity = None
            if self.convexity is None and spectrum.values[0] > 1e-12:
                gap = spectrum.decrement(point.gradient) / 2
        return status, gap

    def _gradient_is_wrong(self, point: Point) -> bool:
        """A multiple of the gradient is right at the minimum, so if the last steps changed f
        by other than it foretold, earlier points are examined too."""
        floor = 1e-13 * min(abs(self.first - point.value), 1)
        points = [point, *self._witnesses] if self._doubt > 0 else [point]
        return any(self.function.contradicts(each, floor) for each in points)

    def _audit(self, old: Point, new: Point) -> None:
        """Compare a step's change in f with the trapezoid rule on its two gradients."""
        change = new.value - old.value
        self._steps += 1
        # After a long clean record, every tenth step is evidence enough.
        due = self._steps < 50 or self._steps % 10 == 0 or self._doubt > -2
        if self.own_gradient and due and abs(change) > 1e3 * old.noise:
            s = new.x - old.x
            foretold = float(old.gradient.dot(s) + new.gradient.dot(s)) / 2
            surprise = abs(foretold - change) > 0.02 * abs(change)
            self._doubt = min(max(self._doubt + (1 if surprise else -1), -2), 5)
            if surprise:
                self._witnesses = [*self._witnesses[:1], old]
