"""The change of coordinates between the user's columns and well-conditioned ones."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from raphson.arrays import Array


@dataclass(frozen=True, eq=False)
class Basis:
    """The working columns are X T, so the user's coefficients are T z.

    T subtracts ``centre`` times the intercept from each column. Then the columns ``mixed``
    become the blends in ``mix``: each is itself less its regression on some of the others.
    Every method acts on the last axis.
    """

    centre: Array
    mixed: Array = field(default_factory=lambda: np.empty(0, int))
    mix: Array | None = None

    def _blended(self, z: Array) -> Array:
        out = z.copy()
        if self.mix is not None:
            out[..., self.mixed] = 0
            out += z[..., self.mixed] @ self.mix.T
        return out

    def to_user(self, z: Array) -> Array:
        beta = self._blended(z)
        if len(self.centre):
            beta[..., 0] -= beta.dot(self.centre)
        return beta

    def from_user(self, beta: Array) -> Array:
        z = beta.copy()
        z[..., :1] += (beta @ self.centre)[..., None]
        if self.mix is not None:
            own = np.linalg.solve(self.mix[self.mixed], z[..., self.mixed].T).T
            z -= own @ self.mix.T
            z[..., self.mixed] = own
        return z

    def pull_back(self, gradient: Array) -> Array:
        """T'g: a gradient in the user's coefficients as one in the working coefficients."""
        pulled: Array = gradient - gradient[..., :1] * self.centre
        if self.mix is not None:
            pulled[..., self.mixed] = pulled @ self.mix
        return pulled

    def rounding(self, user: Array) -> Array:
        """|T|'r: how far rounding can move each working column, given that of the user's."""
        bounds: Array = user + np.abs(self.centre) * user[:1]
        if self.mix is not None:
            bounds[self.mixed] = np.abs(Basis(self.centre).to_user(self.mix.T)) @ user
        return bounds

    def matrix(self) -> Any:
        """T, as a sparse matrix."""
        width, shifted = len(self.centre), np.flatnonzero(self.centre)
        unit = sparse.eye_array(width, format="csr")
        change = unit - sparse.coo_array((self.centre[shifted], (0 * shifted, shifted)), unit.shape)
        if self.mix is None:
            return change
        chosen = unit[self.mixed]
        return change @ (unit - chosen.T @ chosen + sparse.csr_array(self.mix) @ chosen)

    def replaced(self, at: Array, blends: Array) -> Basis:
        """The basis once the working columns ``at`` become the given blends of them all."""
        mixed = np.union1d(self.mixed, at)
        mix = np.empty((len(self.centre), len(mixed)))
        if self.mix is not None:
            mix[:, np.searchsorted(mixed, self.mixed)] = self.mix
        mix[:, np.searchsorted(mixed, at)] = self._blended(blends.T).T
        return Basis(self.centre, mixed, mix)
