"""Racing the solvers on one model."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from raphson.errors import DataError
from raphson.models.assemble import fit_request
from raphson.models.fit import Fit
from raphson.optimize import solvers as methods
from raphson.optimize.result import Result
from raphson.optimize.solvers import Solver
from raphson.runtime import serial_blas

EVERY = ("auto", "newton", "fisher", "trust", "newton-cg", "bfgs", "lbfgs", "momentum", "gd")


@dataclass(frozen=True, eq=False, repr=False)
class Race:
    """``table`` has a row for each solver, and ``results`` their histories, for plotting."""

    table: pd.DataFrame
    results: Mapping[str, Result]

    def __repr__(self) -> str:
        formats = {"seconds": "{:.4f}".format, "gap": "{:.1e}".format}
        return self.table.reset_index().to_string(index=False, formatters=formats)


def compare(
    fit: Fit, solvers: Sequence[str | Solver] = EVERY, *, max_iter: int | None = None
) -> Race:
    """Fit the same model again with each solver, from the same start.

    ``passes`` counts evaluations and Hessian products, each one reading of the rows. ``gap``
    is how far the objective, half the penalised deviance, ends above the best that any found.
    """
    if fit.request is None:
        raise DataError("comparing solvers needs the rows, which a loaded or unpickled fit lacks.")
    rows: dict[str, tuple[int, int, float, float, str]] = {}
    results = {}
    with serial_blas, np.errstate(all="ignore"):
        inputs = fit.request.read()
        for solver in solvers:
            request = replace(
                fit.request,
                family=fit.family,
                solver=methods.resolve(solver),
                max_iter=max_iter,
                covariance=None,
            )
            name = solver if isinstance(solver, str) else solver.name
            name += f" ({len(rows) + 1})" * (name in rows)
            try:
                request.settings(inputs, request.likelihood(inputs))
            except ValueError:
                if solvers is not EVERY:
                    raise
                continue  # of the default field, those that cannot fit this model stay out
            began = time.perf_counter()
            run = results[name] = fit_request(request, inputs)[0].convergence
            seconds = time.perf_counter() - began
            rows[name] = run.nit, run.nfev + run.nhev, seconds, run.fun, run.status
    columns = ["iterations", "passes", "seconds", "gap", "status"]
    table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="solver"), columns)
    table["gap"] -= table["gap"].min()
    return Race(table, results)
