"""The working sets of a lasso.

Most coefficients stay at zero, so the solver works on a copy of the columns most likely to
matter. A gradient over all the columns then shows whether any other should move.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from raphson.arrays import Array
from raphson.estimation.proximal import ProximalNewton, is_wide
from raphson.objectives.elastic import AllClasses, ElasticNet, Kinked
from raphson.objectives.likelihood import Likelihood
from raphson.optimize.directions import Step
from raphson.optimize.loop import Run
from raphson.optimize.objective import Point
from raphson.optimize.proximal import MARGIN
from raphson.optimize.result import Log

if TYPE_CHECKING:
    from raphson.design.sketch import Sketch

_FEWEST = 96  # columns in a working set


class WorkingSets:
    """Solves one unpenalised model under penalty after penalty, each from the last answer."""

    def __init__(self, model: Likelihood, x: Array, count: int = 1) -> None:
        self.whole = AllClasses(model)
        self.point = self.whole(x)
        # Least squares on all the columns needs no pass after its Hessian, for ``count`` fits.
        narrow = model.width < min(30 * count, len(model.source))
        repaid = narrow and not is_wide(model, model.width)
        self._fewest = model.width if repaid and model.linear else _FEWEST
        self._lone = count == 1
        self._keep = np.zeros(model.width, bool)
        self._solver: ProximalNewton | None = None
        self._last = x
        self._before: Array | None = None
        source, block = model.source, model.source.layout.block
        plain = source.local and block.compiled and not (block.sparse or model.family.shape)
        bulky = plain and block.dense.itemsize >= 4 and model.width > 2 * len(source)
        self._may_sketch = bulky and count >= 10

    @cached_property
    def _sketch(self) -> Sketch:
        from raphson.design.sketch import Sketch

        source = self.whole.model.source
        return Sketch(source.rows.block, source.threads)

    def _check(self, x: Array, l1: Array) -> Point:
        """All the columns at x, which is zero outside the working set.

        Out there a slope need only be shown to be small, so a bound may stand in for it.
        """
        assert self._solver is not None
        if not self._may_sketch or 4 * self._keep.sum() > len(x):
            return self.whole(x)
        model, z = self._solver.whole.model, x[self._keep]
        point = model(z)
        r = model.source.collect(lambda rows: rows.weigh(model.terms(rows, z, None).slope))
        gradient = self._sketch.ceilings(r)
        if (doubtful := ~(self._keep | (gradient <= l1))).any():
            doubtful[0] = True  # any intercept has to come along
            few = self.whole.model.source.rows.block.only(doubtful)
            gradient[doubtful] = few.ready().back(r)
        gradient[self._keep] = point.gradient
        return replace(point, x=x, gradient=gradient)

    def _choose(self, l1: Array) -> bool:
        """Renew the working set if a column outside may move. True if an eager one is left out."""
        model, by_class = self.whole.model, (self.whole.classes, -1)
        slopes = np.abs(self.point.gradient).reshape(by_class).max(axis=0)
        active = (l1 == 0) | self.point.x.reshape(by_class).any(axis=0)
        urge = np.where(active, np.inf, slopes / l1)
        # The strong rule (Tibshirani et al., 2012): a slope seldom moves faster than the penalty.
        likely = urge > MARGIN if self._before is None else slopes > 2 * l1 - self._before
        if self._solver is None or ((active | likely) & ~self._keep).any():
            wanted = int(np.count_nonzero(active | likely))
            spare = 1.4 if self._lone or self._may_sketch else 1.7  # a path will soon want more
            size = max(min(int(spare * wanted), 3 * int(active.sum())), self._fewest)
            if is_wide(model, size):  # there is then no Hessian to keep small
                size = max(size, 2 * wanted)
            self._keep = np.ones(model.width, bool)
            if size < 0.65 * model.width:
                self._keep[np.argpartition(-urge, size)[size:]] = False
                model = model.with_terms(self._keep)
            self._solver = ProximalNewton(model, self._lone)
            if self._may_sketch:  # the newcomers' slopes may have been only bounds
                self.point.gradient[self._keep] = model(self.point.x[self._keep]).gradient
        return bool((urge[~self._keep] > 1.01).any())

    def _led_on(self, start: Point, trend: Array, net: ElasticNet) -> Point:
        """The start moved as the last penalty moved it, if that is better."""
        assert self._solver is not None
        x, keep = start.x + trend, self._keep
        inner = ElasticNet(self._solver.whole, net.l1[keep], net.l2[keep])
        ahead = self._solver.whole(x * (x * start.x > 0))
        better = ahead.finite and inner.priced(ahead).value < inner.priced(start).value
        return ahead if better else start

    def solve(self, l1: Array, l2: Array, goal: float, log: Log) -> Run:
        """The strengths are by column. The run is in all the columns, its last step not taken."""
        classes = self.whole.classes
        net = ElasticNet(self.whole, np.tile(l1, classes), np.tile(l2, classes))
        trend, self._last = self.point.x - self._last, self.point.x
        while True:
            partial, point = self._choose(l1), self.point
            assert self._solver is not None
            keep, self._before = np.tile(self._keep, classes), None
            start = replace(point, x=point.x[keep], gradient=point.gradient[keep])
            if self._may_sketch and trend.any():
                start, trend = self._led_on(start, trend[keep], net), 0 * trend
            run = self._solver.run(start, net.l1[keep], net.l2[keep], goal, 0.01 * partial, log)
            assert isinstance(run.point, Kinked)
            if keep.all():
                self.point, self._before = run.point.bare, l1
                return run
            x, log.nfev, log.nit = np.zeros(len(keep)), log.nfev + 1, log.nit + run.converged
            x[keep] = run.point.x + run.converged * run.step.vector
            ahead = self._check(x, l1)
            if not (ahead.finite and net.priced(ahead).value <= run.point.value + ahead.noise):
                x[keep] = run.point.x
                ahead = self._check(x, l1)
            self.point, priced = ahead, net.priced(ahead)
            # A copy of a column inside is as far off balance as that one, and need not enter.
            off = np.where(net.l1 > 0, np.abs(priced.gradient) / net.l1, 0)
            settled = not partial and off[~keep].max() <= MARGIN - 1 + 2 * off[keep].max()
            if settled or not run.converged or log.nit > log.max_iter:
                self._before = l1
                status = "max_iter" if run.converged and not settled else run.status
                left = 0.0 if status == "converged" else run.step.decrement
                return Run(priced, Step(0 * x, left), status)
