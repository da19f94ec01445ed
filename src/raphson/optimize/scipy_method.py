"""Our solvers behind SciPy's ``minimize``."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult

from raphson.optimize.derivatives import differences, evaluate, typical_sizes
from raphson.optimize.minimize import minimize
from raphson.optimize.solution import Progress
from raphson.optimize.solvers import Solver


def run(
    solver: Solver,
    functions: tuple[Any, ...],
    x0: Any,
    args: tuple[Any, ...],
    callback: Callable[..., Any] | None,
    tol: float | None,
    gtol: float | None,
    max_iter: int | None,
) -> Any:
    """``functions`` are f and its derivatives; SciPy's names for differencing count as absent."""

    def bound(function: Any) -> Any:
        return (lambda *values: function(*values, *args)) if callable(function) else None

    def report(progress: Progress) -> None:
        assert callback is not None
        if list(inspect.signature(callback).parameters) == ["intermediate_result"]:
            callback(intermediate_result=OptimizeResult(progress._asdict()))
        else:
            callback(progress.x)

    f, grad, hess, hessp = map(bound, functions)
    watch = callback and report
    found = minimize(
        f, x0, grad, hess, hessp, solver, tol=tol, gtol=gtol, max_iter=max_iter, callback=watch
    )
    with np.errstate(all="ignore"):
        slope = evaluate(grad or differences(f, typical_sizes(x0)), found.x).ravel()
    shared = ("x", "fun", "success", "message", "nit", "nfev", "gap")
    status = {"converged": 0, "max_iter": 1, "stopped": 99}.get(found.status, 2)
    return OptimizeResult(
        {name: getattr(found, name) for name in shared}, jac=slope, status=status, result=found
    )
