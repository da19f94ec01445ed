"""Designs given as a matrix, with no formula."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
from scipy import sparse

from raphson.arrays import Array
from raphson.design import Dense, Design, Sparse
from raphson.errors import DataError
from raphson.tables import File, Table, open_table
from raphson.tables.stored import is_instance
from raphson.tables.table import LazyTable


def is_partitioned(data: Any) -> bool:
    frame = is_instance(data, "dask.dataframe", "DataFrame", "Series")
    return frame or is_instance(data, "dask.array", "Array")


def refuse_partitioned(data: Any) -> None:
    if is_partitioned(data):
        raise DataError(
            "this needs every row in one process, and these rows are in a Dask collection, on "
            "which only glm, path and predict run. If they fit in memory, call .compute() and "
            "pass the result (to a fit's method, as data=)."
        )


def _is_table(data: Any) -> bool:
    if sparse.issparse(data):  # one of the formats is a dict
        return False
    records = isinstance(data, list) and bool(data) and isinstance(data[0], Mapping)
    stored = isinstance(data, str | PathLike | File | LazyTable)
    return records or stored or isinstance(data, Mapping) or hasattr(data, "columns")


@dataclass(frozen=True)
class MatrixSpec:
    """The counterpart of a formula's ``Spec``. ``labels`` are a table's column names.

    A selected model uses only the ``columns`` at those places among X's ``count``.
    """

    count: int
    intercept: bool
    labels: tuple[str, ...] | None = None
    columns: tuple[int, ...] | None = None

    @property
    def _used(self) -> Sequence[int]:
        return range(self.count) if self.columns is None else self.columns

    @cached_property
    def names(self) -> tuple[str, ...]:
        columns = [self.labels[j] if self.labels else f"x{j + 1}" for j in self._used]
        return ("Intercept",) * self.intercept + tuple(columns)

    @property
    def variables(self) -> tuple[str, ...]:
        """The columns to look for in a new table; none if they go by position."""
        return self.names[self.intercept :] if self.labels else ()

    @property
    def terms(self) -> dict[str, Array]:
        return {name: np.array([j]) for j, name in enumerate(self.names) if j >= self.intercept}

    def with_terms(self, names: Collection[str]) -> MatrixSpec:
        used = zip(self._used, self.names[self.intercept :], strict=True)
        return replace(self, columns=tuple(j for j, name in used if name in names))

    @classmethod
    def learn(cls, X: Any, intercept: bool) -> tuple[MatrixSpec, Any]:
        table = open_table(X) if _is_table(X) else None
        labels = None if table is None else table.names
        if intercept and "Intercept" in (labels or ()):
            raise DataError('X has a column called "Intercept": drop it, or pass intercept=False.')
        matrix = _matrix(X) if table is None else _columns(table, table.names)
        matrix = matrix.reshape(-1, 1) if matrix.ndim == 1 else matrix
        return cls(matrix.shape[1], intercept, labels), matrix

    def read(self, X: Any) -> Any:
        """New rows as a matrix with the fitted columns; a vector is one row, if it can be."""
        named_row = is_instance(X, "pandas", "Series") and set(self.labels or ()) & set(X.index)
        if _is_table(X) or named_row:
            table = open_table(X, self.variables)
            matrix = _columns(table, self.variables if self.labels else table.names)
        else:
            matrix = _matrix(X)
        if matrix.ndim == 1:
            one_row = self.count > 1 and matrix.shape[0] > 0
            matrix = matrix.reshape((1, -1) if one_row else (matrix.shape[0], self.count))
        if matrix.shape[1] == len(self._used):
            return matrix
        if matrix.shape[1] != self.count:
            raise DataError(
                f"the model was fitted to {self.count} columns, but the new rows have "
                f"{matrix.shape[1]}."
                + " Leave out any column of ones: the intercept is added for you."
                * (self.intercept and matrix.shape[1] == self.count + 1)
            )
        return matrix[:, np.array(self._used, int)]

    def design(self, matrix: Any) -> Design:
        part = Sparse(sparse.csr_array(matrix)) if sparse.issparse(matrix) else Dense(matrix)
        at = np.arange(len(self._used)) + self.intercept
        return Design(matrix.shape[0], (part,), (at,), self.intercept)

    def refuse(self, matrix: Any, rows: Array | None = None, allow_nan: bool = False) -> None:
        """Raise DataError for the first cell that is not finite, if there is one."""
        for start in range(0, matrix.shape[0], 65536):
            some = matrix[start : start + 65536]
            values = some.data if sparse.issparse(some) else some
            bad = np.isinf(values) if allow_nan else ~np.isfinite(values)
            if not bad.any():
                continue
            first = int(np.argmax(bad))
            if sparse.issparse(some):
                i, j = int(np.searchsorted(some.indptr, first, "right")) - 1, some.indices[first]
            else:
                i, j = divmod(first, matrix.shape[1])
            row = start + i if rows is None else rows[start + i]
            raise DataError(
                f"X has {values.flat[first]} at row {row}, column {self._used[j]} "
                f"({self.names[j + self.intercept]}), counting from 0. Remove or replace it; "
                "with a formula and a table, rows with missing values are left out for you."
            )


def _columns(table: Table, names: tuple[str, ...]) -> Array:
    matrix = np.empty((table.n_rows, len(names)), order="F")
    for j, name in enumerate(names):
        try:
            matrix[:, j] = table.numbers(table.resolve(name)).values
        except DataError as error:
            raise DataError(f"{error} X is numbers only; a formula can have factors.") from None
    return matrix


def _matrix(X: Any) -> Any:
    """X as floats, copied only if it is of another type."""
    try:
        matrix = sparse.csr_array(X) if sparse.issparse(X) else np.asarray(X)
        if matrix.dtype.kind in "cmMV":
            raise TypeError(f"its type is {matrix.dtype}")
        if matrix.dtype not in (np.float32, np.float64):
            # A sparse astype may sum repeated entries in place, in the caller's arrays.
            matrix = (matrix.copy() if sparse.issparse(matrix) else matrix).astype(float)
    except (TypeError, ValueError) as error:
        raise DataError(
            f"X must be a matrix of real numbers ({error}). For text columns, use a formula."
        ) from None
    if isinstance(X, np.ma.MaskedArray):
        matrix = np.where(np.ma.getmaskarray(X), np.nan, matrix)
    if matrix.ndim not in (1, 2):
        raise DataError(f"X must have rows and columns, but its shape is {matrix.shape}.")
    return matrix
