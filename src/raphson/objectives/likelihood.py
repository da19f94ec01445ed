"""Half the deviance of a generalised linear model, plus its penalty."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.design import Basis
from raphson.families import Family
from raphson.families.base import Information, Terms
from raphson.families.maths import typed
from raphson.linalg import Bordered
from raphson.objectives.penalty import Ridge
from raphson.optimize.objective import Need, Operator, Point
from raphson.sources import InMemory, PerRow, Rows, Source, Tally
from raphson.sources.base import portable

LARGEST_HESSIAN = 6000  # coefficients


@dataclass(frozen=True, eq=False)
class Likelihood:
    """An objective in the working coefficients, flattened class by class.

    ``barrier`` weighs a logarithmic wall at the edges of the link's domain. ``lasso`` is
    each column's l1 strength. That penalty has no derivatives, so only its own solver adds it.
    """

    source: Source
    family: Family
    basis: Basis
    intercept: bool
    ridge: Ridge | None = None
    barrier: float = 0.0
    lasso: Array | None = None
    width: int = field(init=False)
    shape: tuple[int, ...] = field(init=False)
    size: int = field(init=False)

    def __post_init__(self) -> None:
        width = self.source.layout.block.width
        shape = (*self.family.shape, width)
        vars(self).update(width=width, shape=shape, size=math.prod(shape))

    @property
    def linear(self) -> bool:
        """Whether this is least squares."""
        return self.family.name == "gaussian" and self.family.canonical

    @property
    def tally(self) -> Tally:
        return self.source.tally

    def total(self, of: Callable[[Array], Array | float]) -> float:
        """The weighted sum of a function of the response."""
        if self.tally.complete:
            return self.tally.total(of(self.tally.y))
        return self.source.total(
            portable(lambda rows: Tally(rows.y, rows.weights).total(of(rows.y)))
        )

    @cached_property
    def constant(self) -> float:
        return self.total(self.family.constant)

    def counts_loglik(self, deviance: float) -> float:
        """The log-likelihood at a deviance, where weights multiply and there is no dispersion."""

        def saturated(tally: Tally) -> float:
            return self.family.loglik(tally.y, 1.0, tally.total, 0.0)

        if self.tally.complete:
            return saturated(self.tally) - deviance / 2
        work = portable(lambda rows: saturated(Tally(rows.y, rows.weights)))
        return self.source.total(work) - deviance / 2

    def on(self, rows: Rows) -> Likelihood:
        return self.over(InMemory(rows, self.source.threads, self.source.outputs))

    def over(self, source: Source) -> Likelihood:
        return replace(self, source=source)

    def penalty_units(self, standardize: bool) -> Array:
        """What each coefficient is multiplied by in a penalty: zero for the intercept.

        Standardised, that is its column's weighted standard deviation or, if there is no
        intercept, its root mean square.
        """
        units = 1.0 * (np.arange(self.width) >= self.intercept)
        if not standardize:
            return units

        def work(rows: Rows) -> list[Any]:
            w = rows.weigh(rows.ones())
            return [w.sum(), rows.block.back(w), rows.block.squares(w)]

        weight, first, second = self.source.sum(portable(work), self.width)
        variance = second / weight - self.intercept * (first / weight) ** 2
        varies = variance > 1e-14 * second / weight + 1e-26 * self.basis.centre**2
        return np.asarray(units * np.sqrt(np.where(varies, variance, 1.0)))

    def penalised(self, l1: float, l2: float, units: Array) -> Likelihood:
        ridge, lasso = Ridge(l2 * units**2) if l2 else None, l1 * units if l1 else None
        return replace(self, ridge=ridge, lasso=lasso)

    def with_family(self, family: Family) -> Likelihood:
        return replace(self, family=family)

    def with_terms(self, keep: Array) -> Likelihood:
        """The columns that a mask keeps, among which is any intercept, with no penalty."""
        threads, basis = self.source.threads, Basis(self.basis.centre[keep])
        source = self.source.with_columns(portable(lambda rows: rows.block.only(keep, threads)))
        return replace(self, source=source, basis=basis, ridge=None, lasso=None)

    def in_single(self) -> Likelihood:
        """The same, with wide Hessians formed in float32."""
        return self.over(self.source.with_columns(lambda rows: replace(rows.block, single=True)))

    def bordered(self, levels: slice | None) -> Likelihood:
        """The same, with Hessians that are ``Bordered`` around these levels or else dense."""
        if levels == self.source.layout.block.levels:
            return self
        return self.over(self.source.with_columns(lambda rows: replace(rows.block, levels=levels)))

    @property
    def order(self) -> int:
        """The size of the dense matrix that factorising a Hessian comes down to."""
        levels = self.source.layout.block.levels
        return self.size - (levels.stop - levels.start if levels else 0)

    @property
    def has_hessian(self) -> bool:
        """Whether the Hessian is small enough to be formed."""
        return self.size * self.order <= LARGEST_HESSIAN**2

    def information(self, wanted: Information) -> Information:
        """Under a canonical link the two kinds are one, which counts as expected."""
        return "expected" if self.family.canonical else wanted

    def eta(self, rows: Rows, z: Array) -> Array:
        return self.family.shifted(rows.block.times(z.reshape(self.shape)), rows.offset)

    def terms(self, rows: Rows, z: Array, information: Information | None) -> Terms:
        eta = self.eta(rows, z)
        terms = self.family.terms(eta, rows.y, information)
        for side, edge in self.family.edges:
            room = side * (eta - edge)
            if not room.min(initial=1) > 0:
                return terms._replace(loss=np.full_like(eta, np.inf))
            if self.barrier:
                push = self.barrier / room
                terms = Terms(
                    terms.loss - self.barrier * np.log(room),
                    terms.slope - side * push,
                    None if terms.curvature is None else terms.curvature + push / room,
                )
        return terms

    def penalty(self, z: Array) -> tuple[float, Array]:
        """The penalty's value and gradient."""
        if self.ridge is None:
            return 0.0, np.zeros(self.size)
        gradient = self.ridge.gradient(self.basis, z.reshape(self.shape)).ravel()
        return float(gradient @ z) / 2, gradient

    def sweep(
        self, rows: Rows, z: Array, information: Information | None, matrix: bool = False
    ) -> list[Any]:
        """The rows' loss and gradient, then half their Hessian or else each one's curvature."""
        block = rows.block
        if block.compiled and (rowwise := self.family.rowwise):
            from raphson.objectives.fused import sweep_rows

            if matrix and not block.single and not z[block.at].any():
                # At the usual start the dense columns are not in eta, so one reading serves.
                value, slope, curvature = sweep_rows(rows, z, rowwise, information, False)
                if curvature is not None and (w := rows.weigh(curvature)).min() > 0:
                    return [value, *block.back_and_half_gram(slope, w)]
            value, gradient, curvature = sweep_rows(rows, z, rowwise, information)
        else:
            loss, slope, curvature = self.terms(rows, z, information)
            value, gradient = rows.total(loss), block.back(rows.weigh(slope))
        if matrix and curvature is not None:
            curvature = self.family.half_gram(block.half_gram, curvature, rows.weights)
        return [value, gradient, curvature]

    def __call__(self, x: Array, need: Need = None) -> Point:
        if need is None:
            work = portable(lambda rows: self.sweep(rows, x, None, False)[:2])
            return self._point(x, *self.source.sum(work, self.size))
        if need == "operator":
            return self._with_operator(x)
        information = self.information(need)
        work = portable(lambda rows: self.sweep(rows, x, information, True))
        loss, gradient, half = self.source.sum(work, self.size * self.order)
        return self._point(x, loss, gradient, information, self._completed(half))

    def _with_operator(self, x: Array) -> Point:
        information = self.information("observed")
        if not self.source.local:  # there is nowhere to keep each row's curvature
            curvature = portable(lambda rows: typed(self.terms(rows, x, information)[2]))
            return replace(self(x), need="operator", operator=self.operator(curvature))

        def work(rows: Rows) -> list[Any]:
            loss, gradient, curvature = self.sweep(rows, x, information, False)
            return [loss, gradient, [curvature]]  # lists add up by joining, in the rows' order

        loss, gradient, parts = self.source.sum(portable(work), self.size)
        operator = self.operator(np.concatenate(parts, -1))
        return replace(self._point(x, loss, gradient, "operator"), operator=operator)

    def _point(
        self, x: Array, loss: float, gradient: Array, need: Need = None, hessian: Any = None
    ) -> Point:
        """The point that the rows' sums make, with the penalty added."""
        value, gradient = loss + self.constant, gradient.ravel()
        if self.ridge:
            penalty, pull = self.penalty(x)
            value, gradient = value + penalty, gradient + pull
        magnitude = self._magnitude
        noise = 1e-13 * (abs(loss) + abs(self.constant) + math.sqrt(abs(value) * magnitude))
        if self.family.name != "gaussian":
            noise += 1e-15 * magnitude
        return Point(x, value, gradient, need, hessian, None, self.scale(value), noise)

    def scale(self, value: float) -> float:
        """Roughly the dispersion, in which decrements are judged."""
        if self.family.has_dispersion:
            return max(2 * abs(value), 1e-13 * self._magnitude, 1e-300) / len(self.source)
        return min(self.tally.weight / len(self.source), 1.0)  # tiny weights must not loosen it

    @property
    def blur(self) -> float:
        """How far rounding the fitted means can move the slope along a column of unit curvature."""
        return 1e-15 * math.sqrt(self._magnitude)

    @cached_property
    def _magnitude(self) -> float:
        return self.tally.size(self.family)

    def _completed(self, half: Array) -> Any:
        if levels := self.source.layout.block.levels:
            bordered = Bordered.from_half(half, levels)
            return bordered + self.ridge.sparse_hessian(self.basis) if self.ridge else bordered
        whole: Array = half + half.T
        if self.ridge:
            whole += self.ridge.hessian(self.basis, self.family.shape)
        return whole

    def gram(self, curvature: PerRow) -> Array:
        """The Hessian that the given curvature of every row implies."""

        def work(rows: Rows) -> list[Array]:
            own = rows.own(curvature)
            return [self.family.half_gram(rows.block.half_gram, own, rows.weights)]

        (half,) = self.source.sum(portable(work, curvature), self.size * self.order)
        return typed(self._completed(half))

    def operator(self, curvature: PerRow) -> Operator:
        """The same matrix, never formed."""

        def squares(rows: Rows) -> list[Array]:
            own = rows.weigh(self.family.own_curvature(rows.own(curvature)))
            sums = [np.array([rows.block.squares(w, exact=False) for w in np.atleast_2d(own)])]
            return [*sums, rows.block.back(own)] if self.intercept and own.ndim == 1 else sums

        def times(v: Array) -> Array:
            def work(rows: Rows) -> list[Array]:
                if not self.family.shape:
                    return [rows.block.curve(v, rows.weigh(rows.own(curvature)))]
                delta = rows.block.times(v.reshape(self.shape))
                change = self.family.curve(rows.own(curvature), delta)
                return [rows.block.back(rows.weigh(change))]

            (product,) = self.source.sum(portable(work, curvature), self.size)
            return np.asarray(product.ravel() + self.penalty(v)[1])

        diagonal, *first_row = self.source.sum(portable(squares, curvature), self.size)
        if self.ridge:
            diagonal += self.ridge.diagonal(self.family.shape)
        return Operator(times, diagonal.ravel(), *first_row)

    @cached_property
    def _measured(self) -> dict[bytes, float]:
        """The reach of the last step whose drift took a pass."""
        return {}

    def reach(self, step: Array) -> float:
        """A bound on the change that a step makes in any linear predictor, known without a pass."""
        return self._measured.get(step.tobytes()) or self.source.reach(step)

    def drift(self, z: Array, step: Array) -> float:
        """Roughly the largest relative change in a row's information that a step makes."""
        relative = self.family.function.exponent is not None
        if not relative and (bound := self.source.reach(step)) < math.inf:
            return bound  # where one is known, a pass would cost as much as another step

        def work(rows: Rows) -> float:
            change = rows.block.times(step.reshape(self.shape))
            return float(np.abs(change / self.eta(rows, z) if relative else change).max())

        largest = max(self.source.each(portable(work)))
        if not relative:
            vars(self)["_measured"] = {step.tobytes(): largest}
        return largest

    def pearson(self, z: Array) -> float:
        """Pearson's statistic."""

        def work(rows: Rows) -> list[float]:
            return [rows.total(self.family.pearson(self.eta(rows, z), rows.y))]

        return float(self.source.sum(portable(work))[0])
