"""Dual coordinate descent with shrinking, after Hsieh and others (ICML 2008).

No single multiplier can move under the constraint y'alpha = 0, so the constraint enters as an
augmented Lagrangian. Its multiplier is the intercept, which is updated after every sweep.
"""

from __future__ import annotations

import math

import numpy as np

from raphson.arrays import Array
from raphson.jit import frozen
from raphson.margins.duality import Bracket, Problem
from raphson.margins.sweep import ALPHA, RUN, sweep
from raphson.runtime import stop_if_abandoned

_BETWEEN_CHECKS = 12  # passes' worth of rows
_WORTHWHILE = 250  # passes; if more look needed, Newton's method is quicker
_LEAST_IF_WIDE = 400  # passes, which is less than one of its steps can then cost
_NO_SPARSE = np.empty(0, np.int32), np.empty(0, np.uint32), np.empty(0)


class _Descent:
    def __init__(self, problem: Problem, seed: int) -> None:
        block, n = problem.source.rows.block, len(problem.y)
        ones = int(problem.intercept and not block.intercept)  # a small block stores its ones
        self._at, self._problem = block.at[ones:], problem
        self._shift = block.sparse.shift if block.sparse else block.width
        x = np.ascontiguousarray(block.dense[:, ones:], float)
        cells = x, block.centre[ones:], *(block.sparse.arrays if block.sparse else _NO_SPARSE)
        self._cells = tuple(map(frozen, cells))
        self._state = np.column_stack([np.zeros(n), problem.y, problem.target, problem.cost])
        self._dense, self._sparse = np.zeros(len(self._at)), np.zeros(block.width - self._shift)
        self._bias = np.array([0.0, 0.1 * problem.length * problem.intercept])
        self._rng, self._keep = np.random.default_rng(seed), np.ones(n, bool)
        self._patience, self._excess = math.inf, 0.0
        self.active = np.arange(n, dtype=np.uint32)

    @property
    def alpha(self) -> Array:
        return self._state[:, ALPHA].copy()

    @property
    def z(self) -> Array:
        z = np.zeros(self._problem.width)
        z[self._shift :], z[self._at] = self._sparse, self._dense
        z[: int(self._problem.intercept)] = self._bias[0]
        return z

    def advance(self) -> tuple[float, float]:
        """Sweep, and shrink. Gives an estimate of the gap, and the dual's rise."""
        runs, bias = self._rng.permutation(-(-len(self.active) // RUN)), self._bias
        bias[0] += self._excess
        before = bias[0]
        gap, rise, slopes, moved = sweep(
            self._cells,
            self._state,
            self.active,
            runs,
            self._dense,
            self._sparse,
            bias,
            self._problem.squared,
            self._patience,
            self._keep,
        )
        self._excess += bias[0] - before
        self._patience = 2 * math.sqrt(slopes / max(moved, 1))
        self.active = self.active[self._keep[self.active]]
        return gap, rise

    def review(self, short: Array) -> None:
        """Choose the active rows afresh, given every row's shortfall."""
        alpha, near = self._state[:, ALPHA], self._patience
        idle = ((alpha == 0) & (short < -near)) | (
            (alpha == self._problem.ceiling) & (short > near)
        )
        self._keep = ~idle
        self.active = np.flatnonzero(self._keep).astype(np.uint32)


def _crawls(before: float, bracket: Bracket, passes: float) -> bool:
    """Whether the gap, falling as it did over these passes, would take too long to close."""
    wanted = math.log(bracket.gap / (bracket.tol * bracket.upper))
    return wanted * passes > _WORTHWHILE * math.log(before / bracket.gap)


def descend_dual(bracket: Bracket, seed: int, most: int, persist: bool) -> None:
    """Narrow the bracket by up to ``most`` sweeps. Unless it must ``persist``, stop at a crawl."""
    run, n = _Descent(bracket.problem, seed), len(bracket.alpha)
    dual, passes, spent, before = 0.0, 0.0, 0.0, math.inf
    owed = _LEAST_IF_WIDE if min(n, bracket.problem.width) > 2000 else 0.0
    for left in reversed(range(most)):
        stop_if_abandoned()
        passes += len(run.active) / n + 0.002
        gap, rise = run.advance()
        dual, bracket.log.nit = dual + rise, bracket.log.nit + 1
        # The idle rows are unseen, so a first look at them all comes well before the end.
        goal = max(bracket.tol, 0.01 * min(bracket.gap / (dual or 1), 1)) * dual
        if left and gap > goal and passes < spent + _BETWEEN_CHECKS:
            continue
        run.review(bracket.narrow(run.z, run.alpha, "cd"))
        if bracket.closed:
            return
        dual, passes = bracket.lower, passes + 1
        spent = passes
        if passes >= _BETWEEN_CHECKS:
            owed -= passes
            if not persist and owed < 0 and _crawls(min(before, bracket.upper), bracket, passes):
                return
            before, passes, spent = bracket.gap, 0.0, 0.0
