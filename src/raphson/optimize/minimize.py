"""Minimising any smooth function."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.optimize import solvers
from raphson.optimize.function import UserFunction
from raphson.optimize.minimisation import Minimisation
from raphson.optimize.noisy import NoisyRun
from raphson.optimize.secant import LONG
from raphson.optimize.solution import Progress, Solution, starting_point
from raphson.optimize.solvers import Solver
from raphson.optimize.stochastic import Stochastic

_SHORT_MEMORY = 5  # steps: for long vectors, more take longer to read than most functions do to run


def minimize(
    f: Callable[[Any], Any],
    x0: Any,
    grad: Callable[[Any], Any] | None = None,
    hess: Callable[[Any], Any] | None = None,
    hessp: Callable[[Any, Any], Any] | None = None,
    solver: str | Solver = "auto",
    strong_convexity: float | None = None,
    *,
    tol: float | None = None,
    gtol: float | None = None,
    max_iter: int | None = None,
    callback: Callable[[Progress], Any] | None = None,
) -> Solution:
    """Find a local minimum of ``f``. Failure gives ``success=False`` and a warning.

    Args:
        f: A function of a number or of an array shaped like ``x0``.
        x0: Where to start.
        grad: The gradient; by default from autograd or, failing that, central differences.
        hess: The Hessian matrix.
        hessp: ``hessp(x, v)``, the Hessian's product with a vector.
        solver: A name, or an object from ``raphson.solvers``. ``"auto"`` is a trust-region
            Newton method given ``hess`` or up to 30 variables, Newton-CG given ``hessp``, and
            otherwise L-BFGS, whose memory is 20 steps, or 5 beyond 20,000 variables.
            For ``"sgd"``, ``"adagrad"`` and ``"adam"``, ``grad`` and ``f`` may
            be noisy; without ``tol`` they make all ``max_iter`` updates, 10,000 by default.
        strong_convexity: A lower bound m on the Hessian's eigenvalues. The gap is then the
            guaranteed |grad|² / (2m).
        tol: The gap, f(x) - min f, at which to stop. By default about 1e-12 of f's size.
        gtol: Stop instead, as SciPy does, once no entry of the gradient is larger than this.
        max_iter: The most iterations to take.
        callback: Called with ``nit``, ``x``, ``fun`` and ``gap`` after each iteration. It stops
            the run by returning True.
    """
    x, chosen = starting_point(x0, tol, max_iter), solvers.resolve(solver)
    if strong_convexity is not None and not 0 < strong_convexity < math.inf:
        raise ValueError(f"strong_convexity must be a positive number, not {strong_convexity!r}")
    if gtol is not None and (not 0 <= gtol < math.inf or isinstance(chosen, Stochastic)):
        raise ValueError("gtol must be a number from 0 up, and a stochastic solver takes only tol")
    if isinstance(chosen, solvers.FisherScoring):
        raise ValueError('Fisher scoring needs a likelihood: use mle or glm, or solver="newton"')

    def shaped(function: Callable[..., Any] | None) -> Any:
        if function is None or x.ndim == 1:
            return function
        return lambda *flat: function(*(v.reshape(x.shape) if x.ndim else v[0] for v in flat))

    def dense(flat: Array) -> Any:
        matrix = shaped(hess)(flat)
        return matrix.toarray() if hasattr(matrix, "toarray") else matrix

    if chosen is None and (hess or (x.size <= 30 and not hessp)):
        chosen = solvers.TrustRegion()
    chosen = chosen or (solvers.NewtonCG() if hessp else solvers.LBFGS())
    if x.size > LONG and isinstance(solver, str) and isinstance(chosen, solvers.LBFGS):
        chosen = solvers.LBFGS(_SHORT_MEMORY)
    with np.errstate(all="ignore"):
        function = UserFunction.of(
            shaped(f), x.ravel(), shaped(grad), hess and dense, shaped(hessp)
        )
        if isinstance(chosen, Stochastic):
            if grad is None and abs(function.value(x.ravel()) - function.value(x.ravel())) > 0:
                raise ValueError("f is noisy, so its gradient cannot be found for you: pass grad")
            noisy = NoisyRun(function, chosen, tol, strong_convexity)
            return noisy.run(x, max_iter, callback).announced()
        need = chosen.direction().need
        curved = bool(hess or (hessp and x.size <= 500)) or need == "observed"
        curved = curved or (need == "operator" and x.size <= 30)
        job = Minimisation(function, chosen, tol, strong_convexity, curved, grad is not None)
        job.gtol = gtol
        solution = job.run(x, max_iter, callback)
    return solution.announced()
