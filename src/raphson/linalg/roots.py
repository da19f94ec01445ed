"""A covariance held as a root, so that errors are norms in which nothing cancels."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from raphson.arrays import Array


@dataclass(frozen=True, eq=False)
class Root:
    """The covariance is ``dense`` times its transpose, plus the squares of ``own`` on the diagonal.

    ``own`` is the part of each level's error that no other coefficient shares. With it, a
    factor of many levels needs no more than a few columns.
    """

    dense: Array
    own: Array | None = None

    def scaled(self, factor: float) -> Root:
        return Root(self.dense * factor, None if self.own is None else self.own * factor)

    def errors(self) -> Array:
        variances = (self.dense * self.dense).sum(axis=1)
        return np.asarray(np.sqrt(variances if self.own is None else variances + self.own**2))

    def of(self, matrix: Array) -> Array:
        """A root of the covariance of the combinations in a matrix's rows."""
        shared = matrix @ self.dense
        if self.own is None:
            return shared
        used = (self.own != 0) & matrix.any(axis=0)
        return np.hstack([shared, matrix[:, used] * self.own[used]])

    def full(self) -> Array:
        """R with R R' equal to the covariance."""
        if self.own is None:
            return self.dense
        return np.hstack([self.dense, np.diag(self.own)[:, self.own != 0]])

    def square(self) -> Array:
        """The covariance itself."""
        matrix = self.dense @ self.dense.T
        if self.own is not None:
            np.einsum("ii->i", matrix)[:] += self.own**2
        return matrix
