"""The proximal Newton method on a fixed set of columns.

A Hessian can cost as much as dozens of gradients. It is then kept, from one penalty to the
next too, and corrected by BFGS until the passes that its age has wasted would pay for a new one.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.design.dense import NARROW
from raphson.linalg import cholesky
from raphson.objectives.elastic import AllClasses, ElasticNet, FromGram, Kinked
from raphson.objectives.likelihood import LARGEST_HESSIAN, Likelihood
from raphson.optimize.directions import Direction, Step
from raphson.optimize.loop import Run, descend
from raphson.optimize.objective import Objective, Point
from raphson.optimize.proximal import Matrix, Quadratic, proximal_step
from raphson.optimize.result import Log
from raphson.optimize.solvers import Solver
from raphson.sources import PerRow, Rows

_LARGEST_MATRIX = 2500  # coefficients
_WORTH_COMPILING = 160  # coefficients, or a quarter of that once Numba is loaded
_CHEAP = 2**20  # the work, in entries read, below which every step gets a new Hessian
_ROWS_PER_COLUMN = 8
_GOOD_GAIN = 2e-3  # the share of the gap that a step leaves when the Hessian is fresh


def is_wide(model: Likelihood, width: int) -> bool:
    """Whether so many of the model's columns are better swept one by one than as a Hessian."""
    source, classes = model.source, AllClasses(model).classes
    size, entries = classes * width, len(source) * source.entries_per_row * classes
    if not source.local:
        return size > LARGEST_HESSIAN
    sparse = source.entries_per_row < width / 10
    return size > _LARGEST_MATRIX or (sparse and size > 500 and size**2 > entries)


class ProximalNewton(Direction):
    """Minimises an unpenalised ``model`` plus any penalties that ``run`` is given."""

    def __init__(self, model: Likelihood, lone: bool) -> None:
        """``lone`` says that no path will go on to use the Hessians."""
        self.whole, self._lone = AllClasses(model), lone
        self.bare: Objective = self.whole
        source, classes = model.source, self.whole.classes
        size, entries = classes * model.width, len(source) * source.entries_per_row * classes
        self._wide = is_wide(model, model.width)
        self._compiled = size > _WORTH_COMPILING / (1 + 3 * source.layout.block.compiled)
        self._linear = model.linear
        # What a Hessian costs, in gradients.
        self._price = 1 + source.entries_per_row * max(classes * (classes - 1) / 8, 1) / 70
        if self._wide or model.barrier or entries * self._price < _CHEAP:
            self._price = 0.0
        self._quadratic: Quadratic | None = None
        self._wasted, self._rough = 0.0, 0
        self._decrement: float | None = None

    def run(self, start: Point, l1: Array, l2: Array, goal: float, share: float, log: Log) -> Run:
        """From an unpenalised point, until the decrement is ``goal`` or ``share`` of its first."""
        net = ElasticNet(lambda x, need=None: self.bare(x), l1, l2)
        self._net, self._decrement, self._rough = net, None, 3
        leeway = 1e-4 if self._lone else 1e-3
        began, rows = len(log.rows), len(self.whole.model.source)

        def balanced(point: Point, noise: float, gain: float = 1.0) -> bool:
            # The decrement trusts the curvature, which age or one wild cell can inflate. By
            # convexity, slopes that are small beside the penalties need no such trust.
            assert self._quadratic is not None
            spread = noise * math.sqrt(rows * point.scale) + self.whole.model.blur
            rounding = spread * np.sqrt(np.abs(self._quadratic.diagonal))
            return bool(
                (np.abs(point.gradient) * gain**0.5 <= leeway * l1 + rounding)[l1 > 0].all()
            )

        def done(point: Point, step: Step) -> bool:
            if step.decrement < share * 2 * log.rows[began].gap:
                return True
            # Where passes are dear, it is enough that the step ahead, gaining nearly what the
            # last did, lands within the goal.
            gaps = [row.gap for row in log.rows[began:][-2:]]
            gain = min(max(2 * gaps[-1] / gaps[0], 1e-3), 1) if self._price and gaps[0] else 1.0
            return step.decrement * gain <= goal * point.scale and balanced(point, 1e-11, gain)

        run = descend(net, net.priced(start), _Ready(self), log, done)
        settled = run.status == "stalled" and run.step.decrement <= 1e-8 * run.point.scale
        return replace(run, status="converged") if settled and balanced(run.point, 1e-8) else run

    def propose(self, objective: Objective, point: Point) -> Step:
        assert isinstance(point, Kinked)
        if self._quadratic is None or (self._wasted >= self._price and not self._linear):
            self._quadratic, self._wasted = self._curvature(point.x), 0.0
        net = self._net
        slope = point.bare.gradient + net.l2 * point.x
        ridge = net.l2 + np.abs(point.gradient) * self._damping
        vector, fall = proximal_step(self._quadratic, point.x, slope, net.l1, ridge)
        if self._decrement and fall > 0:
            gain = math.log(2 * fall / self._decrement)
            self._wasted += min(max(1 - gain / math.log(_GOOD_GAIN), 0), 1) + 3 * (gain > -0.5)
        self._decrement = 2 * max(fall, 0.0)
        return Step(vector, self._decrement)

    def learn(self, old: Point, new: Point) -> None:
        assert isinstance(old, Kinked)
        assert isinstance(new, Kinked)
        if isinstance(self._quadratic, Matrix) and self._price and not self._linear:
            self._quadratic.learn(new.x - old.x, new.bare.gradient - old.bare.gradient)

    def _curvature(self, x: Array) -> Quadratic:
        if self._wide:
            return self._by_columns(x)
        whole, model = self.whole, self.whole.model
        source, family = model.source, model.family
        tall = len(source) > 4 * model.width and len(source.layout.block.at) > NARROW
        if single := bool(tall and self._price and self._rough and not self._linear):
            whole = AllClasses(model.in_single())
            self._rough -= 1
            if self._lone and self._rough == 2 and (sampled := self._sampled(whole.model, x)):
                return sampled
        point = whole(x, "observed")
        assert point.hessian is not None
        cells = point.hessian
        cells[np.diag_indices(len(x))] *= 1 + 1e-6 * single  # lest rounding leave it indefinite
        if not family.canonical and cholesky(cells * (1 + 1e-9 * np.eye(len(x)))) is None:
            cells = model.gram(self._bends(x))
        if self._linear:
            self.bare = FromGram(whole, point)
        return Matrix(np.ascontiguousarray(cells), self._compiled)

    def _sampled(self, model: Likelihood, x: Array) -> Matrix | None:
        """A Hessian from some of the rows, which costs less than the few passes that it adds."""
        source, count = model.source, max(_ROWS_PER_COLUMN * model.width, 2500)
        plain = source.local and model.family.canonical and not source.layout.block.sparse
        if not plain or len(source) < 2 * count:
            return None
        cells = np.asarray(AllClasses(model.over(source.thinned(count)))(x, "expected").hessian)
        cells[np.diag_indices(len(x))] *= 1.001
        cells = np.ascontiguousarray(cells * (len(source) / count))
        seen = cells.diagonal().min() > 0
        return Matrix(cells, self._compiled) if seen else None

    @cached_property
    def _columns(self) -> Any:
        return self.whole.model.source.rows.block.to_scipy().tocsc()

    @cached_property
    def _damping(self) -> Array | float:
        """Times a slope, the curvature that keeps one coordinate from moving eta by much over 6.

        A rare column may have all its rows where the loss is straight, and none of its own.
        """
        if not self._wide or self.whole.model.family.function.exponent is not None:
            return 0.0
        logs = abs(self._columns)  # for a geometric mean, which one wild cell cannot move
        logs.data = np.log(np.where(logs.data > 0, logs.data, 1))
        typical = np.exp(logs.sum(axis=0) / np.maximum(np.diff(logs.indptr), 1))
        return np.asarray(np.tile(typical / 6, self.whole.classes))

    def _bends(self, x: Array) -> PerRow:
        """Each row's curvature, turned upwards where the loss is not convex."""
        model, z = self.whole.model, self.whole.differences(x)

        def work(rows: Rows) -> Array:
            return np.asarray(abs(np.asarray(model.terms(rows, z, "observed").curvature)))

        return model.source.memo(work)

    def _by_columns(self, x: Array) -> Quadratic:
        from raphson.optimize.coordinates import Columns

        model = self.whole.model
        curvature = model.source.rows.own(self._bends(x))
        own = np.atleast_2d(model.source.rows.weigh(curvature))
        return Columns(self._columns, own, curvature if model.family.shape else own[:0])


@dataclass(frozen=True)
class _Ready(Solver):
    """A solver whose direction carries its state from run to run."""

    state: Direction = field(repr=False)

    name = "proximal-newton"

    def direction(self) -> Direction:
        return self.state
