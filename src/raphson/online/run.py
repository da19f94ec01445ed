"""Taking a learner's state through rows: one, a batch row by row, or a large batch by strips."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

from raphson.arrays import Array
from raphson.errors import DataError
from raphson.families import Family
from raphson.online import kernel as k
from raphson.online import strips
from raphson.online import tally as t
from raphson.online.axes import pooled, turned
from raphson.online.state import LONGEST, STEPS, State
from raphson.optimize.stochastic import AdaGrad, Stochastic
from raphson.runtime import serial_blas

_LARGE = 1000  # rows of a batch that is learnt a strip at a time
_WORK = 2**22  # updated cells between two returns to Python, which alone can hear a Ctrl-C


class Cells(NamedTuple):
    """Rows as the kernel reads them: dense cells, and the three arrays of sparse ones."""

    x: Array
    starts: Array
    columns: Array
    values: Array

    @classmethod
    def of(cls, x: Array, matrix: Any, shift: int) -> Cells:
        starts, columns = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64)
        return cls(x, starts, columns + shift, np.require(matrix.data, float, ["C", "A", "W"]))


class Run(State):
    def __init__(
        self, family: Family, solver: Stochastic, l2: float, intercept: bool, dense: int
    ) -> None:
        super().__init__(family, solver, l2, intercept, dense)
        self.loop = k.kernel(self._loss, type(solver).update)
        self._room = -1, 0  # the sparse entries and the outputs that the scratch holds
        self._known, self._first = np.zeros((4, 1)), np.zeros(1, np.int64)

    def _arrays(self, entries: int) -> tuple[Array, ...]:
        """What the loop works on, with room for a row of so many sparse ``entries``."""
        if entries > self._room[0] or self.state.shape[1] != self._room[1]:
            self._room = 2 * entries, self.state.shape[1]
            self._scratch = k.scratch_for(self.dense, *self._room)
        at, work = self._scratch
        return self.state, self.frame, self.turn, self.moments, self.tally, self.plan, at, work

    def learn_one(
        self, cells: Cells, y: float, constant: float, weight: float, offset: float
    ) -> bool | None:
        """Whether this row showed the stream's disorder; None, with nothing changed, if it cannot
        be learnt, which a batch will explain."""
        known = self._known
        known[0, 0], known[1, 0], known[2, 0], known[3, 0] = y, weight, offset, constant
        ending, done = self.loop(*cells, known, self._first, *self._arrays(len(cells[2])), False)
        if ending == k.DUE:
            with ExitStack() as undo:
                undo.callback(self.bookmark(cells.columns))
                self._look(y, weight, offset)
                arrays = self._arrays(len(cells.columns))
                ending, done = self.loop(*cells, known, self._first, *arrays, True)
                if done:
                    undo.pop_all()
        return ending == k.UNORDERED if done else None

    def predict_one(self, cells: Cells) -> float:
        arrays = cells.x, cells.columns, cells.values, self.state, self.frame, self.turn
        return k.predictor(*arrays, self.tally[t.AVERAGED])

    def learn(self, cells: Cells, known: Array, order: Array, locate: Callable[[int], str]) -> None:
        entries = self.dense + 1 + len(cells.columns) // len(order)
        most = min(_WORK // (entries * self.state.shape[1]) + 1, LONGEST)
        if self._suits_strips(cells) and self._take_in(cells.x, known):
            done = self._by_strips(cells.x, known, order, 8 * most)
        else:
            done = self._by_rows(cells, known, order, most)
        if done < len(order):
            advice = "check it for a wild value" if not self._solver.step else "lower the step"
            raise DataError(
                f"the numbers overflow at {locate(int(order[done]))}: {advice}. "
                "Nothing was learnt from this batch."
            )

    def _by_rows(self, cells: Cells, known: Array, order: Array, most: int) -> int:
        """Learn ``most`` rows at a time. Gives how many were learnt before any overflowed."""
        done, ending, entries = 0, k.DONE, int(np.diff(cells.starts).max())
        while done < len(order) and ending != k.OVERFLOW:
            arrays = self._arrays(entries)
            ending, more = self.loop(*cells, known, order[done:][:most], *arrays, ending == k.DUE)
            done += more
            if ending == k.DUE:
                self._look(*known[:3, order[done]])
        return done

    def _suits_strips(self, cells: Cells) -> bool:
        solver, (n, d) = self._solver, cells.x.shape
        usual = isinstance(solver, AdaGrad) and solver.shuffle and not solver.step
        plain = d == self.dense and not len(cells.columns)
        return usual and not solver.schedule and plain and n >= _LARGE

    def _take_in(self, x: Array, known: Array) -> bool:
        """Learn the coordinates from a whole batch. False, with nothing changed, if it is wild."""
        tally, frame, (y, weights, offset, _) = self.tally, self.frame, known
        before = tally[t.ROWS]
        with serial_blas, np.errstate(all="ignore"):
            mean, moments = pooled(before, frame[k.MEAN], self.moments, x, len(self.turn) > 0)
            (level,), spread = pooled(before, tally[[t.MEAN]], tally[t.SPREAD], y[:, None], False)
            sizes = np.abs(mean).sum() + np.sqrt(np.abs(moments).sum()), known[:3].max()
        if not sum(sizes) - known[:3].min() < k.LARGEST:
            return False
        if self._starts_afresh(float(y.mean())):
            self._restart(float(y.mean()), level, float(offset.mean()))
        frame[k.MEAN], self.moments = mean, moments
        self._rescale(before + len(y), tally[t.WEIGHT] + weights.sum(), y[0], level, spread.item())
        return True

    def _by_strips(self, x: Array, known: Array, order: Array, most: int) -> int:
        """As ``_by_rows``, for a batch that has been taken in."""
        d, tally, outputs = self.dense, self.tally, self.state.shape[1]
        beta = self.state[: d + 1, :, [k.VALUE, k.LAG]].T.copy()
        for own in beta:
            own[:, :d] = turned(self._axes, own[:, :d].T).T
        weight = (tally[t.WEIGHT] + known[1].sum()) / (tally[t.ROWS] + len(order))
        arrays = self.state, self.frame, self.turn, tally, beta, (STEPS["adagrad"][0], weight)
        loop, scratch = strips.kernel(self._loss), strips.scratch_for(d, outputs)
        for start in range(0, len(order), most):
            some = order[start : start + most]
            if (done := loop(x, known, some, *arrays, scratch)) < len(some):
                return start + done
        self._schedule(tally[t.ROWS])
        return len(order)

    def _look(self, y: float, weight: float, offset: float) -> None:
        """Take in the row at which the loop stopped, and learn the coordinates again."""
        tally, afresh = self.tally, self._starts_afresh(y)
        k.absorb(self.frame, self.moments, tally, y, weight)
        self._schedule(n := tally[t.ROWS] + 1)
        if afresh:
            self._restart(y, tally[t.MEAN], offset)
        if tally[t.AUTOMATIC]:
            self._rescale(n, tally[t.WEIGHT], y, tally[t.MEAN], tally[t.SPREAD])
