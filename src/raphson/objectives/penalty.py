"""The ridge penalty."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.design import Basis


@dataclass(frozen=True, eq=False)
class Ridge:
    """Half the sum of ``strength`` times the squares of the user's coefficients.

    Coefficients of several classes are differences from the first. The penalty is that of
    all the classes, shifted together to where it is least, so no class is special.
    """

    strength: Array

    def gradient(self, basis: Basis, z: Array) -> Array:
        """Also the Hessian's product with z, and twice the value once multiplied by z."""
        beta = basis.to_user(z)
        if beta.ndim == 2:
            beta = beta - beta.sum(axis=0) / (len(beta) + 1)
        return basis.pull_back(self.strength * beta)

    def hessian(self, basis: Basis, shape: tuple[int, ...]) -> Array:
        # Centring moves only the intercept, which is not penalised.
        one = np.diag(self.strength) if basis.mix is None else self.sparse_hessian(basis).toarray()
        return np.kron(np.eye(shape[0]) - 1 / (shape[0] + 1), one) if shape else one

    def sparse_hessian(self, basis: Basis) -> Any:
        """The same for one linear predictor."""
        change = basis.matrix()
        return change.T @ (change * self.strength[:, None])

    def diagonal(self, shape: tuple[int, ...]) -> Array:
        return self.strength * (shape[0] / (shape[0] + 1) if shape else 1)
