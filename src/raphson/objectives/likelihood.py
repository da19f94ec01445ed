"""Half the deviance of a generalised linear model, plus its penalty."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.design import Basis
from raphson.families import Family
from raphson.families.base import Information, Terms
from raphson.objectives.penalty import Ridge
from raphson.objectives.tally import Tally
from raphson.optimize.objective import Need, Operator, Point
from raphson.sources import Rows, Source


@dataclass(frozen=True, eq=False)
class Likelihood:
    """An objective in the working coefficients, flattened class by class.

    ``barrier`` weighs a logarithmic wall at the edges of the link's domain.
    """

    source: Source
    family: Family
    basis: Basis
    intercept: bool
    ridge: Ridge | None = None
    barrier: float = 0.0

    @property
    def width(self) -> int:
        return self.source.rows.block.width

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.family.shape, self.width)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def tally(self) -> Tally:
        return Tally.of(self.source.rows.y, self.source.rows.weights)

    @cached_property
    def constant(self) -> float:
        return self.tally.total(self.family.constant(self.tally.y))

    def on(self, rows: Rows) -> Likelihood:
        return replace(self, source=self.source.with_rows(rows))

    def eta(self, rows: Rows, z: Array) -> Array:
        return self.family.shifted(rows.block.times(z.reshape(self.shape)), rows.offset)

    def terms(self, rows: Rows, z: Array, information: Information | None) -> Terms:
        eta = self.eta(rows, z)
        terms = self.family.terms(eta, rows.y, information)
        for edge, side in zip(self.family.domain, (1, -1), strict=True):
            if math.isinf(edge):
                continue
            room = side * (eta - edge)
            if not room.min(initial=1) > 0:
                return terms._replace(loss=np.full(len(rows), np.inf))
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

    def _sweep(
        self, rows: Rows, z: Array, information: Information | None, matrix: bool
    ) -> list[Any]:
        """The rows' loss and gradient, then half their Hessian or else each one's curvature."""
        block, rowwise = rows.block, self.family.rowwise
        if block.compiled and rowwise:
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
        family, matrix = self.family, need in ("observed", "expected")
        if need and family.canonical:
            information: Information | None = "expected"
        else:
            information = "observed" if need == "operator" else need
        kept: dict[int, Array] = {}

        def work(rows: Rows) -> list[Any]:
            sums = self._sweep(rows, x, information, matrix)
            if need == "operator" and rows.span:
                kept[rows.span.start] = sums[2]
            return sums if matrix else sums[:2]

        loss, gradient, *half = self.source.sum(work, self.size ** (1 + matrix))
        penalty, pull = self.penalty(x)
        value, magnitude = loss + self.constant + penalty, self.tally.size(family)
        scale = 1.0
        if family.has_dispersion:
            scale = max(2 * abs(value), 1e-13 * magnitude, 1e-300) / len(self.source)
        elif self.tally.weight < len(self.source):  # tiny weights must not loosen the test
            scale = self.tally.weight / len(self.source)
        noise = 1e-13 * (abs(loss) + abs(self.constant) + math.sqrt(abs(value) * magnitude))
        if family.name != "gaussian":
            noise += 1e-15 * magnitude
        return Point(
            x,
            value,
            gradient.ravel() + pull,
            "expected" if matrix and family.canonical else need,
            self._completed(half[0]) if half else None,
            self.operator(np.concatenate([kept[k] for k in sorted(kept)], -1)) if kept else None,
            scale,
            noise,
        )

    def _completed(self, half: Array) -> Array:
        whole: Array = half + half.T
        if self.ridge:
            whole += self.ridge.hessian(self.basis, self.family.shape)
        return whole

    def gram(self, curvature: Array) -> Array:
        """The Hessian that the given curvature of every row implies."""

        def work(rows: Rows) -> list[Array]:
            own = curvature[..., rows.span]
            return [self.family.half_gram(rows.block.half_gram, own, rows.weights)]

        return self._completed(self.source.sum(work, self.size**2)[0])

    def operator(self, curvature: Array) -> Operator:
        """The same matrix, never formed."""

        def squares(rows: Rows) -> list[Array]:
            own = rows.weigh(self.family.own_curvature(curvature[..., rows.span]))
            return [np.array([rows.block.squares(w) for w in np.atleast_2d(own)])]

        def times(v: Array) -> Array:
            def work(rows: Rows) -> list[Array]:
                if not self.family.shape:
                    return [rows.block.curve(v, rows.weigh(curvature[rows.span]))]
                delta = rows.block.times(v.reshape(self.shape))
                change = self.family.curve(curvature[..., rows.span], delta)
                return [rows.block.back(rows.weigh(change))]

            return np.asarray(self.source.sum(work, self.size)[0].ravel() + self.penalty(v)[1])

        diagonal = self.source.sum(squares, self.size)[0]
        if self.ridge:
            diagonal += self.ridge.diagonal(self.family.shape)
        return Operator(times, diagonal.ravel())

    def pearson(self, z: Array) -> float:
        """Pearson's statistic."""

        def work(rows: Rows) -> list[float]:
            mean = self.family.mean(self.eta(rows, z))
            square = (rows.y - mean) ** 2
            return [rows.total(np.where(square > 0, square / self.family.variance(mean), 0))]

        return float(self.source.sum(work)[0])
