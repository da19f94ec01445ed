"""Running a stochastic method over a likelihood's rows, epoch by epoch."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.design.compressed import Compressed
from raphson.estimation import scaling
from raphson.jit import frozen
from raphson.objectives import row_losses, stepping
from raphson.objectives.elastic import AllClasses
from raphson.objectives.likelihood import Likelihood
from raphson.objectives.stepping import FIELDS, LAG, RIDGE, SECOND, UNIT, VALUE
from raphson.optimize.stochastic import SGD, Adam, Stochastic
from raphson.runtime import stop_if_abandoned
from raphson.sources import Rows

_CHUNK = 2**20  # cells copied at a time, where rows cannot be read in place
_WORK = 2**24  # updated cells between two returns to Python, which alone can hear a Ctrl-C
_RUN = 8  # rows
_NO_SPARSE = Compressed(np.empty(0, np.int32), np.empty(0, np.uint32), np.empty(0))


def _aligned(shape: tuple[int, ...]) -> Array:
    """Zeros that begin on a cache line, so that no coefficient's state straddles two."""
    memory = np.zeros(math.prod(shape) + 8)
    skip = -memory.ctypes.data % 64 // 8
    return memory[skip : skip + math.prod(shape)].reshape(shape)


class Epochs:
    """A run from ``z`` in which only the ``free`` coefficients move."""

    def __init__(self, model: Likelihood, z: Array, free: Array, solver: Stochastic) -> None:
        self._model, self._solver, self._whole = model, solver, AllClasses(model)
        family, block, n = model.family, model.source.layout.block, len(model.source)
        rowwise = family.rowwise
        self._loss = row_losses.softmax if family.shape else rowwise and rowwise.function
        # Batches cost less a row, but few rows need many updates, and sparse ones share little.
        singly = self._loss and (block.sparse or (n < 500 and not isinstance(solver, Adam)))
        usual = 1 if solver.step or singly else 16
        self._batch = solver.rows_in_batch(n, usual)
        self.per_epoch = math.ceil(n / self._batch)
        self._movable = free.reshape(-1, model.width)
        if family.shape:  # the first class moves too, unless a difference from it is held
            self._movable = np.vstack([self._movable.all(axis=0), self._movable])
        self._shift = block.sparse.shift if block.sparse else model.width
        self._rng = np.random.default_rng(solver.seed)
        self.done, self.steps, self.squares = 0, 0.0, 0.0
        if solver.step:
            self._begin(z, scaling.as_given(model))
        else:
            self._survey = scaling.Survey(model)
            self._begin_scaled(z, self._survey.bends(z))

    def adapt(self, z: Array) -> None:
        """As rows come to be fitted well they flatten. Go on from ``z`` with steps to match."""
        if not self._solver.step and (bends := self._survey.bends(z)).flatter_than(self._bends):
            # A gradient is of one size along every axis. With no memory of it, the rules leap.
            second = self._dense[:, SECOND, : len(bends.centre) + 1].mean()
            self._begin_scaled(z, bends)
            self._dense[:, SECOND] = second

    def _begin_scaled(self, z: Array, bends: scaling.Bends) -> None:
        self._bends, free = bends, np.asarray(self._movable.all(axis=0))
        self._begin(z, self._survey.scaling(bends, free, self._solver, self._batch))

    def _begin(self, z: Array, scaled: scaling.Scaling) -> None:
        model, solver, self._scaling = self._model, self._solver, scaled
        rowwise = model.family.rowwise
        guard = float(isinstance(solver, SGD) and not solver.step)
        parameter = rowwise.parameter if rowwise else scaled.curvature
        reach = float(model.family.function.exponent is None)
        self._constants = float(parameter), scaled.gain, float(solver.memory), guard, reach

        state = _aligned((model.width, self._whole.classes, FIELDS))
        state[..., VALUE] = self._turned(self._whole.lifted(z).reshape(-1, model.width)).T
        state[..., UNIT] = (scaled.units * self._movable).T
        state[..., RIDGE] = scaled.ridges[:, None]
        intercept = state[:1] * model.intercept if model.width else np.zeros((1, *state.shape[1:]))
        padding = np.zeros((-(len(scaled.at) + 1) % 4, *state.shape[1:]))
        self._dense = (
            np.concatenate([state[scaled.at], intercept, padding]).transpose(1, 2, 0).copy()
        )
        self._sparse = state[self._shift :]
        self._weight: float | None = None
        self._ready: Any = None  # a local source, as the kernel reads it

    def _turned(self, x: Array) -> Array:
        """From the model's coefficients to those of the centred and turned columns."""
        scaled, x = self._scaling, x.copy()
        x[:, :1] += (x[:, scaled.at] @ scaled.centre)[:, None]
        if scaled.turn is not None:
            x[:, scaled.at] = np.linalg.solve(scaled.turn, x[:, scaled.at].T).T
        return x

    @property
    def z(self) -> Array:
        """The mean of the iterates since averaging began, or else the last."""
        model, scaled, lagging = self._model, self._scaling, 1 / (self._weight or math.inf)
        dense = self._dense[:, VALUE] + lagging * self._dense[:, LAG]
        x, columns = np.zeros((len(dense), model.width)), dense[:, : len(scaled.at)]
        x[:, self._shift :] = (self._sparse[..., VALUE] + lagging * self._sparse[..., LAG]).T
        x[:, scaled.at] = columns if scaled.turn is None else columns @ scaled.turn.T
        if model.intercept:
            x[:, 0] = dense[:, len(scaled.at)] - x[:, scaled.at] @ scaled.centre
        return self._whole.differences(x.ravel())

    def roughly_left(self, gradient: Array) -> float:
        """The Newton decrement by the diagonal that scaled the steps, if one did."""
        return float(np.sum(gradient.reshape(-1, self._model.width) ** 2 * self._scaling.inverse))

    def start_averaging(self) -> None:
        self._dense[:, LAG], self._sparse[..., LAG], self._weight = 0, 0, 0.0

    def _arrays(self, rows: Rows) -> Any:
        block, scaled = rows.block, self._scaling
        x, centre = block.dense, block.centre
        if len(block.at) > len(scaled.at):
            x, centre = x[:, 1:], centre[1:]
        centre = centre + scaled.centre
        if scaled.turn is not None:
            x, centre = (x - centre) @ scaled.turn, 0 * centre
        none, offset = np.empty(0), np.empty((0, 0)) if rows.offset is None else rows.offset
        weights = none if rows.weights is None else rows.weights
        x, y, weights, offset = (
            np.ascontiguousarray(array, float)
            for array in (x, rows.y, weights, np.atleast_2d(offset))
        )
        arrays = x, centre, *(block.sparse or _NO_SPARSE).arrays, y, weights, offset
        return tuple(map(frozen, arrays))

    def _order(self, rows: int) -> Array:
        """Many rows are shuffled in short runs, which memory serves far faster than single ones."""
        if self._solver.step or rows < 50_000:
            return self._solver.order(rows, self._rng)
        runs = self._solver.order(-(-rows // _RUN), self._rng)
        order = (_RUN * runs[:, None] + np.arange(_RUN)).ravel()
        return np.asarray(order[order < rows])

    def _chunks(self) -> Iterator[tuple[Any, Array]]:
        """An epoch's rows as the kernel reads them: in place if it can, or else a few at a time."""
        source, batch, solver = self._model.source, self._batch, self._solver
        for lot in source.lots(self._rng if solver.shuffle else None):
            order, dense = self._order(len(lot)), lot.block.dense
            ready = self._ready
            plain = dense.flags.c_contiguous and dense.dtype == float and self._scaling.turn is None
            if not ready and (plain or dense.size <= 4 * _CHUNK):
                ready = self._arrays(lot)
                self._ready = ready if source.local else None
            most = int(_WORK / (lot.block.entries_per_row * self._whole.classes))
            step = max(min(most, 2**16 if ready else _CHUNK // dense.shape[1]) // batch, 1) * batch
            for start in range(0, len(order), step):
                some = order[start : start + step]
                if ready:
                    yield ready, some
                else:
                    yield self._arrays(lot.take(some, source.threads)), np.arange(len(some))

    def run(self, total: int, averaging_from: int) -> None:
        """One epoch of a run of ``total`` updates. Averaging starts afresh at its update given."""
        before = averaging_from * self._batch
        for rows, order in self._chunks():
            stop_if_abandoned()
            if 0 <= before < len(order):
                self._learn(rows, order[:before], total)
                self.start_averaging()
                order, before = order[before:], -1
            self._learn(rows, order, total)
            before -= len(order)

    def _learn(self, rows: Any, some: Array, total: int) -> None:
        solver, scaled, batch = self._solver, self._scaling, self._batch
        loss = self._loss or row_losses.given
        kernel = stepping.kernel(loss, type(solver).update, batch == 1, len(rows[2]) > 0)
        if not len(some):
            return
        count = math.ceil(len(some) / batch)
        plan = solver.plan(solver.step or scaled.step, self.done, count, total, scaled.patience)
        lags = np.zeros(count)
        if self._weight is not None:
            lags = self._weight + np.cumsum(plan.steps)
            self._weight = float(lags[-1])
        state, starts = (self._dense, self._sparse.reshape(-1)), rows[2]
        longest = int((starts[some + 1] - starts[some]).max()) if len(starts) else 0
        touches = min(longest * batch, max(longest, len(self._sparse))) * len(self._dense)
        scratch = stepping.scratch_for(self._dense, len(scaled.at), touches)
        if self._loss:
            kernel(rows, some, batch, *state, (*plan, lags), self._constants, scratch)
        else:
            slopes = np.empty(len(rows[5]))
            pulled = (*rows[:5], frozen(slopes), *rows[6:])
            for t in range(count):
                few, one = some[t * batch : (t + 1) * batch], slice(t, t + 1)
                slopes[few] = self._slopes(
                    stepping.predict(rows, few, *state, scratch), rows[5][few]
                )
                own = plan.steps[one], plan.corrected[one], plan.momenta[one], lags[one]
                kernel(pulled, few, batch, *state, own, self._constants, scratch)
        self.done += count
        self.steps += float(plan.steps.sum())
        self.squares += float(plan.steps @ plan.steps)

    def _slopes(self, eta: Array, y: Array) -> Array:
        """A row that has strayed from the link's domain is pulled on as if just inside it."""
        family = self._model.family
        low, high = family.domain
        if math.isfinite(low) or math.isfinite(high):
            margin = 0.01 * np.abs(np.clip(eta, low, high)).mean() or 1e-3
            eta = np.clip(eta, low + margin, high - margin)
        return family.terms(eta, y, None).slope
