"""The user's likelihood as an objective."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import autograd.numpy as anp
import numpy as np

from raphson.arrays import Array
from raphson.likelihoods.parameters import Parameters
from raphson.optimize.derivatives import differences
from raphson.optimize.function import UserFunction
from raphson.optimize.scales import Scales

Given = Callable[[dict[str, Any], Any], Any]


@dataclass(frozen=True, eq=False)
class Problem:
    """The user's functions, in unconstrained coordinates."""

    loglik: Given
    score: Given | None
    information: Given | None
    parameters: Parameters
    data: Any

    def rows(self, u: Any) -> Any:
        return self.loglik(self.parameters.values(u), self.data)

    def misfit(self, u: Any) -> Any:
        rows = self.rows(u)
        return -(rows.sum() if type(rows) is np.ndarray else anp.sum(rows))

    def objective(self, u0: Array, scoring: bool = False) -> UserFunction:
        gradient = self.gradient if self.score else None
        function = UserFunction.of(self.misfit, u0, gradient)
        if scoring or self.information:
            function.information = lambda u: self._expected(u, function.scales)
        return function

    def gradient(self, u: Array) -> Array:
        assert self.score is not None
        score = self.score(self.parameters.values(u), self.data)
        flat = self.parameters.flat(score) if isinstance(score, Mapping) else np.ravel(score)
        return np.asarray(-flat @ self.parameters.jacobian(u))

    def outer_product(self, u: Array, sizes: Array | Scales) -> Array:
        """Of the rows' scores. Near the top of a model that fits, it is nearly the Hessian."""
        scores = differences(self.rows, sizes)(u).reshape(-1, len(u))
        return np.asarray(scores.T @ scores)

    def _expected(self, u: Array, scales: Scales) -> Array:
        if self.information is None:
            return self.outer_product(u, scales)
        jacobian = self.parameters.jacobian(u)
        matrix = np.atleast_2d(self.information(self.parameters.values(u), self.data))
        if matrix.shape != (len(jacobian),) * 2:
            raise ValueError(
                f"information must be {len(jacobian)} by {len(jacobian)}, not {matrix.shape}"
            )
        return np.asarray(jacobian.T @ matrix @ jacobian)
