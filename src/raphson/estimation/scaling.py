"""Coordinates and a first step with which a stochastic method needs no tuning."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from raphson.arrays import Array
from raphson.objectives.likelihood import Likelihood
from raphson.optimize.stochastic import SGD, AdaGrad, Adam, Stochastic
from raphson.sources import Rows

_WHITENED = 300  # dense columns up to which their correlations are looked at
_SAMPLE = 8000  # rows
_FLATTEST = 1e-3  # the least that a row counts for, beside one of typical curvature


@dataclass(frozen=True, eq=False)
class Scaling:
    """The dense columns ``at`` are seen less ``centre``, times ``turn`` if there is one.

    ``units`` and ``ridges`` are by coefficient, as are the states in ``objectives.stepping``.
    ``gain`` multiplies the loss, and ``curvature`` is a typical row's.
    """

    at: Array
    centre: Array
    turn: Array | None
    units: Array
    ridges: Array
    gain: float = 1.0
    curvature: float = 0.0
    step: float = 0.0
    patience: float = 0.0
    inverse: Array | float = 0.0  # of the Hessian's diagonal, in the model's own coordinates


def _dense_columns(model: Likelihood) -> Array:
    """The coefficients of the dense columns, without an intercept that is stored as one."""
    return model.source.layout.block.at[model.source.layout.block.at >= model.intercept]


def _touches(model: Likelihood, at: Array) -> tuple[Array, Array]:
    """For each column, the rows that update it and, if it is sparse, its sum of squares."""
    counts, squares = np.zeros((2, model.width))
    if model.source.layout.block.sparse:
        from raphson.design.sifting import census

        def work(rows: Rows) -> list[Any]:
            sparse, out = rows.block.sparse, np.zeros((model.width, 2))
            assert sparse is not None
            census(*sparse.arrays, rows.weigh(rows.ones()), out[sparse.shift :])
            return [out]

        counts, squares = model.source.sum(work, model.width)[0].T
    counts[at] = counts[: int(model.intercept)] = len(model.source)
    return np.maximum(counts, 1), squares


def _strengths(model: Likelihood) -> Array:
    return model.ridge.strength if model.ridge else np.zeros(model.width)


def as_given(model: Likelihood) -> Scaling:
    """The user's own coordinates."""
    at = _dense_columns(model)
    ridges = _strengths(model) / _touches(model, at)[0]
    return Scaling(at, -model.basis.centre[at], None, np.ones(model.width), ridges)


def _whitening(hessian: Array, ridge: Array, free: Array) -> tuple[Array | None, Array, float]:
    """Axes along which both matrices are diagonal and sum to one, unless scaling will do.

    Also the ridge along them, and the least curvature that is left once all are scaled.
    """
    whole = (hessian + np.diag(ridge))[np.ix_(free, free)]
    unit = 1 / np.sqrt(whole.diagonal())
    sizes, axes = np.linalg.eigh(whole * unit * unit[:, None])
    if not len(sizes) or sizes[0] > 0.02 * sizes[-1]:
        return None, ridge, float(sizes.min(initial=1))
    root = unit[:, None] * axes / np.sqrt(np.maximum(sizes, 1e-13))
    shares, axes = np.linalg.eigh(root.T * ridge[free] @ root)
    turn, out = np.eye(len(free)), np.zeros(len(free))
    turn[np.ix_(free, free)], out[free] = root @ axes, np.clip(shares, 0, 1)
    return turn, out, 1.0


def _stiffest(cells: Array) -> float:
    """Roughly the largest eigenvalue of C'C."""
    v, size = np.cos(np.arange(cells.shape[1]) ** 2.0) + 0.5, 0.0
    for _ in range(4 if cells.size else 0):
        v = (cells @ (v / (np.linalg.norm(v) or 1))) @ cells
        size = float(np.linalg.norm(v))
    return size


class Bends(NamedTuple):
    """How a sample of the rows is curved at some coefficients.

    ``typical`` is a row's curvature, and ``reach`` how far in eta its response typically pulls.
    ``cells`` are the dense ones less ``centre``, weighted so that C'C is their Hessian in
    typical rows, a row.
    """

    typical: float
    reach: float
    centre: Array
    cells: Array
    second: Array  # the diagonal of C'C

    def flatter_than(self, other: Bends) -> bool:
        """Whether the whole has flattened by a third, or one dense column by a half."""
        some = 2 * self.typical * self.second < other.typical * other.second
        return 1.5 * self.typical < other.typical or bool(some.any())


class Survey:
    """What is read from the rows once, for every scaling of a run."""

    def __init__(self, model: Likelihood) -> None:
        self._model, self._at = model, _dense_columns(model)
        d, lot = len(self._at), next(model.source.lots(np.random.default_rng(0)))
        wanted = max(_SAMPLE * 50 // max(d, 50), min(8 * d, _SAMPLE), 1000)
        sample = model.on(lot).source.thinned(wanted).rows
        self._sample = sample[0 : len(sample)]
        block = self._sample.block
        self._cells = (block.dense - block.centre)[:, block.at >= model.intercept]
        self._counts, self._squares = _touches(model, self._at)

    @cached_property
    def _every_square(self) -> Array:
        source = self._model.source
        return np.asarray(source.sum(lambda rows: [rows.block.squares(rows.weigh(rows.ones()))])[0])

    def bends(self, z: Array) -> Bends:
        model, rows = self._model, self._sample
        _, slope, curvature = model.terms(rows, z, "expected")
        assert curvature is not None
        w = rows.weigh(rows.ones())
        w = w / w.sum()
        own = np.atleast_2d(model.family.own_curvature(curvature)).mean(axis=0)
        typical = float(w @ own) or 1.0
        pull = float(w @ np.atleast_2d(slope**2).mean(axis=0)) ** 0.5 / typical
        saturates = model.family.function.exponent is None
        reach = min(pull or 1.0, 2.0 if saturates else np.inf)
        # A column whose large values lie in rows that are fitted all but exactly is flatter than
        # its spread suggests. A row that is badly fitted is flat too, but it still pulls.
        own = np.maximum(own, saturates * np.atleast_2d(np.abs(slope)).mean(axis=0))
        w = w * (np.fmin(own / typical, 1e9) + _FLATTEST)
        w /= w.sum()
        centre = w @ self._cells * model.intercept
        cells = (self._cells - centre) * np.sqrt(w)[:, None]
        return Bends(typical, reach, centre, cells, np.einsum("ij,ij->j", cells, cells))

    def scaling(self, bends: Bends, free: Array, solver: Stochastic, batch: int) -> Scaling:
        """Centred columns of unit curvature, made orthogonal too if they are far from it.

        ``free`` marks the columns that every class may move.
        """
        model, at, counts = self._model, self._at, self._counts
        n, sparse = len(model.source), bool(model.source.layout.block.sparse)
        (curvature, reach, centre, cells, _), weight = bends, model.tally.weight / n
        second = self._squares / model.tally.weight
        second[: int(model.intercept)], second[at] = 1, bends.second
        if len(cells) < n and (unseen := at[second[at] < 1e-20 * (1 + centre**2)]).size:
            second[unseen] = self._every_square[unseen] / model.tally.weight

        # All is relative to a typical row, so that a column's curvature is its mean square.
        ridge, turn = _strengths(model) / (n * weight * curvature), None
        second[second + ridge == 0], least = 1, 1.0 if len(at) < 2 else 0.1
        inverse = 1 / (n * weight * curvature * (second + ridge))
        if 1 < len(at) <= _WHITENED and len(cells) >= min(8 * len(at), n):
            hessian = cells.T @ cells
            np.fill_diagonal(hessian, second[at])
            turn, ridge[at], least = _whitening(hessian, ridge[at], free[at])
            if turn is not None:
                second[at], cells = 1 - ridge[at], cells @ turn
        size = second + ridge
        spread = float((second / size)[free].sum()) or 1.0  # a row's mean squared length
        shared = max(_stiffest(cells / np.sqrt(size[at])), 1.0) + sparse
        # A batch's Hessian has eigenvalues up to this sum. Rare columns need the longest step.
        stable = (0.55 if sparse else 0.4) / (shared + spread / batch)
        step = stable if isinstance(solver, SGD) else 0.15 if isinstance(solver, AdaGrad) else 0.03
        if sparse and isinstance(solver, Adam):  # a rare column's second memory starts far too low
            step /= 4
        patience = 3 / (stable * min(least, 0.1 if sparse else 1))
        if isinstance(solver, SGD):  # a row's share of the ridge must not overshoot zero
            size = np.maximum(size, step * ridge * n / counts / batch)
        else:
            size = size * n / counts  # by the rows that have the column, since only they move it
            patience = max(patience, sparse * n / batch)
        gain = 1 / (weight * curvature * reach**2)
        ridges = ridge * n / counts / reach**2
        units = reach / np.sqrt(size)
        return Scaling(at, centre, turn, units, ridges, gain, curvature, step, patience, inverse)
