"""A stream's columns when they come as a matrix."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from raphson.arrays import Array
from raphson.intake.arrays import MatrixSpec
from raphson.online.axes import WHITENED
from raphson.online.run import Cells


class Matrix:
    """All the columns are ``dense``, or none is: the first batch decides."""

    def __init__(self, spec: MatrixSpec, dense: int) -> None:
        self._spec, self.dense, self.width = spec, dense, spec.count + 1
        self._row = self.encode(np.zeros((1, dense))) if dense else None

    @classmethod
    def begin(cls, X: Any, intercept: bool, one_row: bool) -> Matrix:
        spec, matrix = MatrixSpec.learn(X, intercept)
        if one_row and spec.count == 1:
            spec = MatrixSpec(matrix.shape[0], intercept, spec.labels)
        return cls(spec, 0 if sparse.issparse(matrix) and spec.count > WHITENED else spec.count)

    def spec(self) -> MatrixSpec:
        return self._spec

    def one(self, X: Any) -> Cells:
        """A single row of an array or a sparse matrix. TypeError for anything else."""
        if self._row and type(X) in (np.ndarray, list):
            X = np.asarray(X)
            if (
                X.size == self.dense
                and X.shape[-1] == X.size
                and X.ndim < 3
                and X.dtype.kind in "fiub"
            ):
                self._row.x[:] = X
                return self._row
        elif sparse.issparse(X) and X.shape == (1, self._spec.count):
            return self.encode(X)
        raise TypeError

    def encode(self, matrix: Any) -> Cells:
        n = matrix.shape[0]
        if self.dense and not sparse.issparse(matrix):
            none = np.zeros(n + 1, np.int64), np.empty(0, np.int64), np.empty(0)
            return Cells(np.require(matrix, float, ["C", "A", "W"]), *none)
        if getattr(matrix, "format", None) != "csr":
            matrix = sparse.csr_array(matrix)
        if matrix.dtype.kind not in "fiub":
            raise TypeError
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        if matrix.nnz and not 0 <= matrix.indices.min() <= matrix.indices.max() < self._spec.count:
            raise ValueError("the sparse matrix has an index outside its shape")
        return Cells.of(np.empty((n, 0)), matrix, int(not self.dense))

    def recoded(self, beta: Array) -> Array:
        """With the intercept first."""
        ordered = np.roll(beta[: self.width], 1, axis=0) if self.dense else beta[: self.width]
        return ordered[not self._spec.intercept :]
