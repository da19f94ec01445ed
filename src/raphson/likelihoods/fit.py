"""The result of ``mle``."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from raphson.analysis.confidence import critical_value
from raphson.arrays import Array
from raphson.errors import Alert, DataError
from raphson.likelihoods.parameters import Parameters
from raphson.models.layout import Summary, laid_out, number, total
from raphson.optimize.solution import Solution

if TYPE_CHECKING:
    from raphson.likelihoods.problem import Problem


@dataclass(frozen=True, eq=False, repr=False)
class LikelihoodFit:
    """``params`` is shaped like the start. ``root`` times its transpose is the covariance."""

    params: dict[str, Any]
    root: Array | None
    loglik: float
    nobs: int
    status: str
    convergence: Solution
    alerts: tuple[Alert, ...]
    parameters: Parameters
    problem: Problem | None

    @property
    def coef(self) -> pd.Series[float]:
        return pd.Series(self.parameters.flat(self.params), self.parameters.labels, name="coef")

    @property
    def cov(self) -> pd.DataFrame:
        labels = self.parameters.labels
        return pd.DataFrame(
            np.nan if self.root is None else self.root @ self.root.T, labels, labels
        )

    @property
    def se(self) -> pd.Series[float]:
        return pd.Series(np.sqrt(np.diag(self.cov)), self.parameters.labels, name="se")

    @property
    def rank(self) -> int:
        """The number of free parameters."""
        return len(self.convergence.x)

    @property
    def aic(self) -> float:
        return 2 * self.rank - 2 * self.loglik

    @property
    def bic(self) -> float:
        return math.log(self.nobs) * self.rank - 2 * self.loglik

    def conf_int(self, level: float = 0.95, method: str = "wald") -> pd.DataFrame:
        """Limits for each parameter. Profile limits respect the constraints; Wald's may not."""
        z = critical_value(level)
        if method == "wald":
            limits = self.coef.to_numpy()[:, None] + np.outer(self.se, [-z, z])
        elif method == "profile":
            from raphson.likelihoods.profile import intervals

            if self.problem is None:
                raise DataError("profile intervals need the data, which an unpickled fit lacks.")
            limits = intervals(self, self.problem, z * z / 2)
        else:
            raise ValueError(f'method must be "wald" or "profile", not {method!r}')
        return pd.DataFrame(limits, self.parameters.labels, ["lower", "upper"])

    def table(self, level: float = 0.95) -> pd.DataFrame:
        return pd.concat([self.coef, self.se, self.conf_int(level)], axis=1)

    def summary(self) -> Summary:
        run, status = self.convergence, self.status.replace("_", " ")
        heading = [
            "Maximum likelihood",
            f"{self.nobs:,} observations",
            f"Status: {status} ({run.iterations[-1].method}, {run.nit} iterations)",
        ]
        rows = [["", "estimate", "std. error", "2.5%", "97.5%"]]
        rows += [[str(name), *map(number, values)] for name, *values in self.table().itertuples()]
        figures = [
            f"Log-likelihood {total(self.loglik)}; AIC {total(self.aic)}; BIC {total(self.bic)}"
        ]
        return laid_out(heading, [message for _, message in self.alerts], rows, figures)

    def __getstate__(self) -> dict[str, Any]:
        return vars(replace(self, problem=None))

    def __repr__(self) -> str:
        return f"<LikelihoodFit {', '.join(self.params)}: {self.nobs:,} rows, {self.status}>"
