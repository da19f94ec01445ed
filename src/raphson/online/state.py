"""The numbers of an online learner: its coefficients, their coordinates and its running sums."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.errors import DataError
from raphson.families import Family, Multinomial, rowwise
from raphson.objectives import row_losses
from raphson.online import kernel as k
from raphson.online import tally as t
from raphson.online.axes import WHITENED, Axes, turned
from raphson.optimize.stochastic import Stochastic
from raphson.runtime import serial_blas

# For each rule, in the learnt coordinates: the first step, and the rows for which it holds.
STEPS = {"adagrad": (0.2, math.inf), "sgd": (0.07, 1000.0), "adam": (0.03, 300.0)}
LONGEST = 16_384  # rows between two looks at the coordinates
_MOST = 2**26  # coefficients
ARRAYS = ("state", "frame", "turn", "moments", "tally")


class State:
    """``dense`` columns come first, then the intercept, then any number of sparse ones."""

    def __init__(
        self, family: Family, solver: Stochastic, l2: float, intercept: bool, dense: int
    ) -> None:
        self._solver, self._intercept, self.dense = solver, intercept, dense
        own = None if isinstance(family, Multinomial) else family.rowwise
        automatic = not solver.step
        self._loss = own.function if own else row_losses.softmax
        whitened = dense * (automatic and dense <= WHITENED)
        self.state = np.zeros((dense + 1, 1, k.FIELDS))
        self.state[:dense, 0, k.RIDGE] = self.state[:dense, 0, k.FREE] = not automatic
        self.state[dense, 0, k.FREE] = intercept
        self.frame, self.turn = np.zeros((4, dense)), np.eye(whitened)
        self.frame[k.SCALE] = 1
        self.moments = np.zeros((whitened, whitened) if whitened else (1, dense * automatic))
        self.tally = tally = np.zeros(t.SIZE)
        tally[t.AUTOMATIC], tally[t.REACH], tally[t.NU] = automatic, 1, solver.memory
        tally[t.AVERAGING] = automatic if solver.average is None else solver.average
        tally[t.LINEAR] = automatic and own is not None and own.function is rowwise.squares
        tally[t.IN_LOGS] = automatic and intercept and family.link == "log"
        tally[t.PARAMETER] = own.parameter if own else 0
        # Row n bears 1 / n of the penalty. A mean that weighs it by n would count that twice.
        tally[t.L2] = l2 / 2 if automatic and tally[t.AVERAGING] else l2
        self.replan()

    def replan(self) -> None:
        """Plan the steps up to the next look at the coordinates."""
        since, due = int(self.tally[t.SINCE]), int(self.tally[t.DUE])
        step, patience = STEPS[self._solver.name]
        plan = self._solver.plan(self._solver.step or step, since - 1, due - since, 0, patience)
        self.plan = np.column_stack(plan)

    def widen(self, columns: int, outputs: int) -> None:
        """Make room, with some to spare for further levels."""
        old = self.state
        if columns > len(old) or outputs > old.shape[1]:
            if columns * outputs > _MOST:
                raise DataError(
                    f"the model would have {columns * outputs:,} coefficients, and the limit is "
                    f"{_MOST:,}. Use fewer columns, buckets or classes."
                )
            columns = max(columns, len(old) * 3 // 2) if columns > len(old) else len(old)
            self.state = np.zeros((columns, outputs, k.FIELDS))
            self.state[: len(old), : old.shape[1]] = old

    def swap_classes(self, total: float) -> None:
        """Make the other of two classes the event. Their numbers add up to ``total``."""
        self.state = self.state.copy()
        self.state[..., [k.VALUE, k.LAG, k.FIRST]] *= -1
        tally = self.tally
        tally[t.MEAN], tally[t.Y_BEFORE] = total - tally[t.MEAN], total - tally[t.Y_BEFORE]
        tally[t.Y_SUM] *= -1

    def bookmark(self, columns: Array) -> Callable[[], None]:
        """A function that undoes whatever rows with these sparse columns go on to do."""
        before, state = dict(vars(self)), self.state
        before.update({name: before[name].copy() for name in ARRAYS[1:]})
        at: Any = np.arange(len(state))
        if len(columns) < len(state):
            at = np.concatenate([at[: self.dense + 1], columns[columns < len(state)]])
        cells = state[at]

        def undo() -> None:
            state[at] = cells
            vars(self).update(before)

        return undo

    def _schedule(self, n: float) -> None:
        self.tally[t.SINCE], self.tally[t.DUE] = n, n + min(n // 2 + 1, LONGEST)
        self.replan()

    def _starts_afresh(self, y: float) -> bool:
        tally = self.tally
        first = not tally[t.ROWS] and (tally[t.IN_LOGS] or (tally[t.LINEAR] and self._intercept))
        return bool(first or k.misjudged(tally, y))

    def _restart(self, y: float, mean: float, offset: float) -> None:
        self.state[..., : k.SECOND + 1] = 0
        level = y if self.tally[t.LINEAR] else math.log(mean or 0.5)
        self.state[self.dense, 0, k.VALUE] = level - offset

    def _rescale(self, n: float, weight: float, y: float, mean: float, spread: float) -> None:
        """For ``n`` rows of that ``weight``, whose responses have that ``mean`` and ``spread``."""
        tally = self.tally
        if tally[t.LINEAR]:
            about_zero = 0 if self._intercept else mean**2
            reach = math.sqrt(spread / n + about_zero) or abs(y) * 1e-3 or 1e-100
            if n > 1:
                self.state[..., k.SECOND] *= min(tally[t.REACH] / reach, 1) ** 2
            tally[t.REACH] = reach
        if self.dense:
            with serial_blas:
                self._turn(n, tally[t.L2] / weight)

    def _turn(self, n: float, ridge: float) -> None:
        frame, own, whitened = self.frame, self.state[: self.dense], len(self.turn) > 0
        centre = frame[k.MEAN] * self._intercept
        left = frame[k.MEAN] - centre
        second = (
            self.moments / n + np.outer(left, left) if whitened else self.moments[0] / n + left**2
        )
        axes = Axes.learn(second, n, ridge)
        both = np.concatenate([own[..., k.VALUE], own[..., k.LAG]], axis=1)
        both = axes.carried(self._axes, own[:, 0, k.FREE], both)
        shift = (centre - frame[k.CENTRE]) @ turned(axes.turn, both)
        for field, half in (k.VALUE, slice(own.shape[1])), (k.LAG, slice(own.shape[1], None)):
            own[..., field] = both[:, half]
            self.state[self.dense, :, field] += shift[half]
        if whitened:  # the gradient is of one size along every axis
            own[..., k.SECOND] = (
                own[..., k.SECOND].T @ own[:, 0, k.FREE] / max(own[:, 0, k.FREE].sum(), 1)
            )
            own[..., k.FIRST], self.turn = 0, np.ascontiguousarray(axes.turn)
        else:
            frame[k.SCALE] = axes.turn
        frame[k.CENTRE], own[:, 0, k.FREE], own[:, 0, k.RIDGE] = centre, axes.free, axes.ridge
        if self.tally[t.AVERAGING]:  # where the ridge outweighs the rows, it counts 3 / 2 times
            own[:, 0, k.RIDGE] *= 1 + axes.ridge * ridge / 3

    @property
    def _axes(self) -> Array:
        return self.turn if len(self.turn) else self.frame[k.SCALE]

    def coefficients(self) -> Array:
        """Columns by outputs, on the user's scale."""
        beta = self.state[..., k.VALUE] + self.state[..., k.LAG] / (self.tally[t.AVERAGED] or 1)
        beta[: self.dense] = turned(self._axes, beta[: self.dense])
        beta[self.dense] -= self.frame[k.CENTRE] @ beta[: self.dense]
        return np.asarray(beta)
