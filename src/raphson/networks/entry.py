"""The entry point for neural networks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

import raphson.families as families
from raphson.errors import ConvergenceError, warn
from raphson.families import Family
from raphson.intake.extras import present
from raphson.intake.opening import readable
from raphson.intake.progress import progress_line
from raphson.intake.request import Request
from raphson.models.glm import fit_and_warn
from raphson.networks.assemble import train
from raphson.networks.fit import NetworkFit
from raphson.networks.learner import Learner
from raphson.networks.options import Options, output_family, refuse_unsuited
from raphson.optimize import solvers
from raphson.optimize.solvers import Solver
from raphson.optimize.stochastic import Stochastic
from raphson.runtime import serial_blas


def mlp(
    formula: Any,
    data: Any,
    *,
    hidden: Sequence[int] | int = (64,),
    activation: str = "relu",
    family: str | Family = "gaussian",
    link: str | None = None,
    weights: Any = None,
    frequency: Any = None,
    trials: Any = None,
    offset: Any = None,
    exposure: Any = None,
    l2: float | None = None,
    solver: str | Solver = "auto",
    early_stopping: bool | float = False,
    seed: int = 0,
    tol: float | None = None,
    max_iter: int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> NetworkFit:
    """Train a feed-forward network, as ``mlp(formula, data)`` or ``mlp(X, y)``.

    The columns are scaled for you. With hidden layers the result is where training stopped,
    not a global optimum. Arguments not listed below are those of ``glm``.

    Args:
        hidden: The neurons in each hidden layer. With none, ``()``, the model is the GLM.
        activation: ``"relu"``, ``"tanh"`` or ``"sigmoid"``.
        link: By default the family's own, or log where that could give an invalid mean.
        l2: Add ``l2 / 2 * sum(w**2)`` to half the deviance, for the weights on the scaled
            columns and response. By default a mild one is chosen, or none for a single neuron.
        solver: A stochastic or gradient method; ``"auto"`` is Adam.
        early_stopping: Hold out a tenth of the rows, or this share of them, and keep the
            weights that predict them best.
        seed: It sets the first weights, the order of the rows and those held out.
        tol: The share of the loss that doubling the run must gain for training to go on.
        max_iter: The most epochs or iterations to take.

    Raises:
        DataError: The data or the formula cannot be used.
        ConvergenceError: The automatic solver could not finish.
    """
    options = Options.checked(hidden, activation, seed, l2, early_stopping, threads)
    request = Request(
        formula,
        data,
        families.resolve(family, link) if options.is_glm else output_family(family, link),
        present(weights, frequency, trials, offset, exposure),
        l2=0.0 if l2 is None else l2,
        solver=solvers.resolve(solver),
        tol=tol,
        max_iter=max_iter,
        threads=threads,
    )
    return train_and_warn(request, options, progress)[0]


def train_and_warn(
    request: Request, options: Options, progress: bool | None
) -> tuple[NetworkFit, Learner | None]:
    refuse_unsuited(request.solver)
    if options.is_glm:
        if isinstance(solver := request.solver, Stochastic):
            request = replace(request, solver=replace(solver, seed=solver.seed + options.seed))
        return NetworkFit.of_glm(fit_and_warn(replace(request, progress=progress))), None
    with serial_blas, np.errstate(all="ignore"), progress_line(progress) as watch:
        (inputs := readable(request).read()).refuse_idle_offset()
        fit, alerts, learner = train(request, inputs, options, watch)
    if not (fit.convergence.success or request.solver or request.max_iter is not None):
        raise ConvergenceError(fit.convergence.message, fit)
    for category, message in alerts:
        if category:
            warn(category, message)
    return fit, learner
