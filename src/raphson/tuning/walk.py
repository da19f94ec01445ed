"""Fitting a model at each of a grid's penalties, each from the one before."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from raphson.arrays import Array
from raphson.errors import ConvergenceError, DataError
from raphson.estimation import NotFinite, Settings, estimate_with_theta
from raphson.estimation.abreast import Abreast, goes_abreast
from raphson.estimation.lasso import Lasso
from raphson.estimation.start import default_start
from raphson.estimation.theta import lacks_theta
from raphson.families import Family
from raphson.inference.existence import can_separate
from raphson.intake.inputs import Inputs
from raphson.intake.opening import opened, readable
from raphson.intake.progress import progress_line
from raphson.intake.request import Request
from raphson.models import figures
from raphson.models.overflow import refusing_overflow
from raphson.objectives.likelihood import Likelihood
from raphson.optimize.result import Log
from raphson.runtime import serial_blas
from raphson.tuning.grid import Grid

_ABREAST = 100  # penalties


@contextmanager
def working(
    request: Request, *, in_memory: bool = False
) -> Iterator[tuple[Inputs, Callable[[], Log]]]:
    """The request's rows, and a maker of logs that share one line of progress."""
    first = Log(1000 if request.max_iter is None else request.max_iter)
    with (
        serial_blas,
        np.errstate(all="ignore"),
        progress_line(request.progress) as watch,
        nullcontext(readable(request).read()) if in_memory else opened(request) as inputs,
        refusing_overflow(inputs),
    ):
        yield inputs, lambda: replace(first, watch=watch, rows=[])


def require_optimum(model: Likelihood, units: Array) -> None:
    if not units.any():
        raise DataError("there is no path: the model has no term to penalise.")
    if can_separate(model.penalised(0, 1, units)):
        raise DataError("the response never varies, so the intercept has no finite estimate.")


class Stretch(NamedTuple):
    """Some consecutive fits. Each array has a row for each; ``counts`` include intercepts."""

    family: Family
    beta: Array
    deviances: Array
    counts: Array


def walk(
    model: Likelihood, units: Array, grid: Grid, settings: Settings, new_log: Callable[[], Log]
) -> Iterator[Stretch]:
    """The grid's fits, in its order."""
    one_by_one = _OneByOne(model, units, len(grid.l1), settings)
    if lacks_theta(model.family) or not goes_abreast(model):
        for l1, l2 in zip(grid.l1, grid.l2, strict=True):
            yield one_by_one.fit(l1, l2, new_log())
        return
    abreast, goal = Abreast(model), settings.tolerance(model)
    start = model(default_start(model, np.ones(model.size, bool)))
    if not start.finite:
        raise NotFinite
    for first in range(0, len(grid.l1), _ABREAST):
        l1, l2 = grid.l1[first : first + _ABREAST], grid.l2[first : first + _ABREAST]
        sizes = l1[:, None] * units
        z, values, solved = abreast.solve(start, sizes, l2[:, None] * units**2, goal, new_log())
        beta, deviances = model.basis.to_user(z), np.maximum(2 * values, 0)
        counts = np.count_nonzero((z != 0) | (sizes == 0), axis=1)
        begin = 0
        for end in [*np.flatnonzero(~solved), len(z)]:
            if begin < end:
                yield Stretch(model.family, *(v[begin:end] for v in (beta, deviances, counts)))
            if end < len(z):
                yield one_by_one.fit(l1[end], l2[end], new_log())
            begin = end + 1


class _OneByOne:
    """Fits that each start from the one before."""

    def __init__(self, model: Likelihood, units: Array, count: int, settings: Settings) -> None:
        self._model, self._units, self._settings = model, units, settings
        self._lasso = Lasso(model, settings, count)

    def fit(self, l1: float, l2: float, log: Log) -> Stretch:
        penalised = self._model.penalised(l1, l2, self._units)
        if l1 and not lacks_theta(penalised.family):
            state = self._lasso.estimate(penalised, log)
        else:
            state = estimate_with_theta(penalised, self._settings, log)[0]
            self._settings = replace(self._settings, start=state.beta)
        if state.status == "not_converged":
            raise ConvergenceError(
                f"the fit at l1 = {l1:g}, l2 = {l2:g} did not reach its optimum. "
                "Raise max_iter, or end the path at a stronger penalty."
            )
        deviance = np.array([figures.deviance(state, False)])
        return Stretch(state.whole.family, state.beta[None], deviance, np.array([state.rank]))
