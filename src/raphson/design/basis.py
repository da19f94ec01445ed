"""The change of coordinates between the user's columns and well-conditioned ones."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from raphson.arrays import Array


@dataclass(frozen=True, eq=False)
class Basis:
    """The working columns are X T, so the user's coefficients are T z.

    T subtracts ``centre`` times the intercept from each column, then applies ``mix``. It is
    unit upper triangular: a working column is the user's, less a blend of earlier ones.
    Every method acts on the last axis.
    """

    centre: Array
    mix: Array | None = None

    def to_user(self, z: Array) -> Array:
        beta = z.copy() if self.mix is None else z @ self.mix.T
        beta[..., :1] -= (beta @ self.centre)[..., None]
        return beta

    def from_user(self, beta: Array) -> Array:
        z = beta.copy()
        z[..., :1] += (beta @ self.centre)[..., None]
        return z if self.mix is None else np.linalg.solve(self.mix, z.T).T

    def pull_back(self, gradient: Array) -> Array:
        """T'g: a gradient in the user's coefficients as one in the working coefficients."""
        pulled: Array = gradient - gradient[..., :1] * self.centre
        return pulled if self.mix is None else pulled @ self.mix

    def replaced(self, at: Array, blends: Array) -> Basis:
        """The basis once the working columns ``at`` become the given blends of them all."""
        mix = np.eye(len(self.centre)) if self.mix is None else self.mix.copy()
        mix[:, at] = mix @ blends
        return Basis(self.centre, mix)
