"""One two-class problem, and the bracket that weak duality puts around its minimum.

Divided by l2, the problem is to minimise  sum(cost * max(0, short) ** k) + |w|² / 2,  where a
row falls  short = target - y (b + x'w)  of its margin, and k is 1 or 2. Its dual is to maximise

    target'alpha - |X'(y alpha)|² / 2 - (k - 1) sum(alpha² / (4 cost))

over alpha >= 0, with alpha <= cost if k is 1, and with y'alpha = 0 if there is an intercept b.
That equality is why the columns may be centred without changing either problem.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.design import Block
from raphson.estimation.state import NotFinite
from raphson.optimize.result import Log
from raphson.sources import Source

_FEW_CELLS = 2**17


def as_matrix(block: Block) -> Any:
    """Every column, the intercept's too, as a sparse or a dense array."""
    return block.to_scipy() if block.sparse else block.toarray()


@dataclass(frozen=True, eq=False)
class Problem:
    """The source's response is -1 or +1."""

    source: Source
    intercept: bool
    squared: bool
    l2: float

    @cached_property
    def y(self) -> Array:
        return self.source.rows.y

    @cached_property
    def width(self) -> int:
        return self.source.rows.block.width

    @cached_property
    def cost(self) -> Array:
        return self.source.rows.weigh(np.full(len(self.y), 1 / self.l2))

    @cached_property
    def ceiling(self) -> Array:
        return np.full(len(self.y), np.inf) if self.squared else self.cost

    @cached_property
    def target(self) -> Array:
        offset = self.source.rows.offset
        return np.ones(len(self.y)) if offset is None else 1 - self.y * offset

    @cached_property
    def penalised(self) -> Array:
        """One for each coefficient but the intercept."""
        return 1.0 * (np.arange(self.width) >= self.intercept)

    @cached_property
    def length(self) -> float:
        """Roughly a row's mean squared length, without the intercept."""
        n = len(self.y)
        if self.signed is not None:
            return float(np.square(self.signed[:, int(self.intercept) :]).sum()) / n or 1.0
        some = self.source.rows.block.rows(np.arange(0, n, n // 200 + 1))
        return float(some.squares(np.ones(len(some)), False) @ self.penalised) / len(some) or 1.0

    @cached_property
    def signed(self) -> Array | None:
        """The rows times their responses, if they are so few that a pass is mostly overhead."""
        block = self.source.rows.block
        if block.sparse or block.dense.size > _FEW_CELLS:
            return None
        return np.asfortranarray(as_matrix(block) * self.y[:, None])

    def limited(self, alpha: Array) -> Array:
        """The nearest multipliers within their limits."""
        within: Array = np.maximum(alpha, 0.0)
        return within if self.squared else np.minimum(within, self.cost, out=within)

    def margins(self, z: Array) -> Array:
        if self.signed is not None:
            return np.asarray(self.signed.dot(z))
        return self.source.collect(lambda rows: rows.y * rows.block.times(z))

    def blend(self, alpha: Array) -> Array:
        """X'(y alpha): the coefficients that alpha stands for, and y'alpha for the intercept."""
        if self.signed is not None:
            return np.asarray(alpha.dot(self.signed))
        sums = self.source.sum(lambda rows: [rows.block.back(rows.y * rows.own(alpha))], self.width)
        return np.asarray(sums[0])

    def penalty(self, z: Array) -> float:
        w = z[int(self.intercept) :]
        return float(w.dot(w)) / 2

    def loss(self, short: Array) -> float:
        short = np.maximum(short, 0.0)
        return float(self.cost.dot(short * short if self.squared else short))

    def conjugate(self, alpha: Array) -> float:
        return float(alpha @ (alpha / self.cost)) / 4 if self.squared else 0.0

    def balanced(self, alpha: Array) -> Array:
        """A point close by at which y'alpha = 0.

        The dual is flat in the multipliers that lie inside their limits, so those move if they can.
        """
        excess = float(self.y @ alpha) * self.intercept
        if not excess:
            return alpha
        heavy = self.y * excess > 0
        room = np.minimum(alpha, self.ceiling - alpha)
        if not room.sum() > abs(excess):
            room = alpha * heavy
        return self.limited(alpha - self.y * room * (excess / room.sum()))

    def dual(self, alpha: Array) -> float:
        """A lower bound on the minimum, from any multipliers within their limits."""
        alpha = self.balanced(alpha)
        return float(self.target @ alpha) - self.penalty(self.blend(alpha)) - self.conjugate(alpha)


class Bracket:
    """The best coefficients so far, ``z``, and the best multipliers, ``alpha``."""

    def __init__(self, problem: Problem, tol: float, log: Log) -> None:
        self.problem, self.tol, self.log = problem, tol, log
        self.z, self.alpha = np.zeros(problem.width), np.zeros(len(problem.y))
        self.upper, self.lower = problem.loss(problem.target), 0.0

    @property
    def gap(self) -> float:
        return max(self.upper - self.lower, 0.0)

    @property
    def closed(self) -> bool:
        return self.gap <= self.tol * self.lower

    def narrow(self, z: Array, alpha: Array, method: str) -> Array:
        """Try a pair, with sums taken afresh from the rows. Gives each row's shortfall at z."""
        problem = self.problem
        short = problem.target - problem.margins(z)
        upper, lower = problem.loss(short) + problem.penalty(z), problem.dual(alpha)
        if not math.isfinite(upper + lower):
            raise NotFinite
        if upper < self.upper:
            self.z, self.upper = z.copy(), upper
        if lower > self.lower:
            self.alpha, self.lower = alpha.copy(), lower
        self.log.nfev += 1
        self.log.record(method, problem.l2 * self.upper, problem.l2 * self.gap, math.nan, 1.0)
        return short
