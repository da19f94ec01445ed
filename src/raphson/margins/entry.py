"""The entry point for linear support vector machines."""

from __future__ import annotations

import math
from contextlib import nullcontext
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from raphson.errors import ConvergenceError, ConvergenceWarning, DataError, MissingDataWarning, warn
from raphson.estimation.state import NotFinite
from raphson.families import Multinomial
from raphson.intake.extras import present
from raphson.intake.inputs import Inputs
from raphson.intake.opening import may_stream, opened, readable
from raphson.intake.progress import progress_line
from raphson.intake.request import DEFAULT_MEMORY, Request
from raphson.margins.classes import class_weights, ordered
from raphson.margins.fit import SVMFit, predictor_for
from raphson.margins.hinge import LOSSES
from raphson.margins.training import Method, train
from raphson.models import verdicts
from raphson.optimize.stochastic import SGD, AdaGrad, Adam, Stochastic
from raphson.runtime import serial_blas

_EXACT = ("auto", "cd", "newton")
_STOCHASTIC: dict[str, type[Stochastic]] = {kind.name: kind for kind in (SGD, AdaGrad, Adam)}


def svm(
    formula: Any,
    data: Any,
    *,
    l2: float = 1.0,
    loss: str = "hinge",
    intercept: bool = True,
    weights: Any = None,
    frequency: Any = None,
    offset: Any = None,
    class_weight: Any = None,
    solver: str | Stochastic = "auto",
    tol: float | None = None,
    max_iter: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: bool | None = None,
    memory: int | str = DEFAULT_MEMORY,
) -> SVMFit:
    """Fit a linear support vector machine, as ``svm(formula, data)`` or ``svm(X, y)``.

    It minimises ``sum(weights * max(0, 1 - y * eta)) + l2 / 2 * sum(w**2)`` for y of -1 or +1.
    The intercept is not penalised. Each of three or more classes is fitted against the rest.

    Args:
        formula: A formula such as ``"label ~ words(text)"``, or a dense or sparse matrix.
        data: With a formula, a table, a dict of columns or a path; with a matrix, the classes.
        l2: The penalty, which is scikit-learn's ``1 / C``.
        loss: ``"hinge"`` or ``"squared_hinge"``.
        intercept: With a matrix, whether to add an intercept as the first coefficient.
        weights: Each row's loss is multiplied by these. A column's name or an array.
        frequency: Counts of repeated rows, given likewise.
        offset: Added to the decision value of a two-class model, given likewise.
        class_weight: ``"balanced"``, or a dict of weights by class.
        solver: ``"auto"``; dual coordinate descent (``"cd"``) or ``"newton"`` alone; or
            ``"sgd"``, ``"adagrad"``, ``"adam"`` or one of their objects from ``raphson.solvers``.
        tol: The gap, as a share of the objective, at which to stop: by default a duality gap
            of 1e-4 or, for a stochastic solver, an estimated gap of 1e-2.
        max_iter: The most sweeps, Newton steps or epochs to take for each class.
        seed: Fixes the order in which rows are visited. A solver object has its own.
        threads: How many threads to use. The result does not depend on it.
        progress: Whether to show progress; by default on a terminal, after two seconds.
        memory: A stochastic solver streams files that need more than this. The others load them.

    Raises:
        DataError: The data or the formula cannot be used.
        ConvergenceError: The automatic solver could not close the gap.
    """
    extras = present(weights, frequency, None, offset, None)
    method = _method(loss, l2, solver, tol, max_iter, seed)
    request = Request(
        formula, data, Multinomial(), extras, intercept, tol=tol, max_iter=max_iter, threads=threads
    )
    request = replace(request, progress=progress, memory=memory)
    if isinstance(data, str) and not isinstance(formula, str):
        raise DataError('the formula comes first, as in svm("y ~ x", data); or write svm(X, y).')
    streams = isinstance(method.solver, Stochastic) and may_stream(
        data if isinstance(formula, str) else formula
    )
    with (
        serial_blas,
        np.errstate(all="ignore"),
        progress_line(progress) as watch,
        opened(request) if streams else nullcontext(readable(request).read()) as inputs,
    ):
        fit = _fitted(request, inputs, class_weight, replace(method, watch=watch))
    if inputs.missing:
        warn(MissingDataWarning, fit.notes[0])
    if not fit.convergence.success:
        said = f"the fit did not converge: {fit.convergence.message}."
        if solver == "auto" and max_iter is None:
            raise ConvergenceError(f"{said} Rescale the largest columns, or raise l2 or tol.", fit)
        warn(ConvergenceWarning, f'{said} Allow more iterations, or use solver="auto".')
    return fit


def _method(loss: str, l2: Any, solver: Any, tol: Any, max_iter: Any, seed: Any) -> Method:
    if loss not in LOSSES:
        raise ValueError(f'loss must be "hinge" or "squared_hinge", not {loss!r}')
    if not (isinstance(l2, Real) and 0 < float(l2) < math.inf):
        raise ValueError(f"l2 must be a positive number, not {l2!r}: it is what defines the margin")
    if not (isinstance(seed, Integral) and int(seed) >= 0):
        raise ValueError(f"seed must be a whole number from 0 up, not {seed!r}")
    if isinstance(solver, str) and solver in _STOCHASTIC:
        solver = _STOCHASTIC[solver](seed=int(seed))
    if not (isinstance(solver, Stochastic) or solver in _EXACT):
        choices = ", ".join((*_EXACT, *_STOCHASTIC))
        raise ValueError(f"an SVM's solver must be one of {choices}, not {solver!r}")
    usual = 1e-2 if isinstance(solver, Stochastic) else 1e-4
    return Method(loss != "hinge", float(l2), solver, tol or usual, max_iter, int(seed))


def _fitted(request: Request, inputs: Inputs, class_weight: Any, method: Method) -> SVMFit:
    every = np.arange(len(inputs.response.classes or ()))
    places, labels = ordered(replace(inputs, response=replace(inputs.response, y=every)))
    if inputs.offset is not None and len(labels) > 2:
        raise DataError(f"an offset needs two classes, but there are {len(labels)}.")
    source, basis = request.source(inputs)
    source, by_class = source.changed(lambda rows: replace(rows, y=places[rows.y])), None
    if class_weight is not None:
        by_class = scales = class_weights(
            class_weight, source.tally.y, labels, source.tally.weights
        )
        source = source.changed(lambda rows: replace(rows, weights=rows.weigh(scales[rows.y])))
    try:
        result, n_support = train(source, basis, inputs.design.intercept, len(labels), method)
    except NotFinite:
        inputs.blame()
        raise DataError(
            "the objective overflows: a column, a weight or 1 / l2 is too large. Rescale it."
        ) from None
    extras = {role: v if isinstance(v, str) else None for role, v in request.extras.items()}
    return SVMFit(
        predictor=predictor_for(inputs.spec, labels, result.x.T, extras),
        response=inputs.response.name,
        loss=LOSSES[method.squared],
        l2=method.l2,
        class_weight=None if by_class is None else tuple(by_class.tolist()),
        extras=tuple(extras.items()),
        nobs=inputs.nobs,
        n_support=n_support,
        notes=(verdicts.missing(inputs),) if inputs.missing else (),
        convergence=result,
    )
