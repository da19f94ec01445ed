"""From what the user passed to checked arrays."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.design import Design
from raphson.errors import DataError
from raphson.families import Family
from raphson.formula import Spec, learn, mentioned
from raphson.models.arrays import MatrixSpec
from raphson.models.response import Locate, Response, read_response, require
from raphson.tables import Column, Labels, Numbers, Table, as_column, open_table

_RULES: dict[str, tuple[str, Callable[[Array], Array]]] = {
    "weights": ("finite and not negative", lambda v: v >= 0),
    "frequency": (
        "a whole number of rows (for fractions, use weights)",
        lambda v: (v >= 0) & (v % 1 == 0),
    ),
    "trials": ("finite and not negative", lambda v: v >= 0),
    "offset": ("finite", np.isfinite),
    "exposure": ("finite and greater than zero", lambda v: v > 0),
}
_WEIGHTS = ("weights", "frequency", "trials")


@dataclass(frozen=True, eq=False)
class Inputs:
    """The rows that count: complete, and of positive weight.

    ``kept`` has their places among the ``n_given`` rows, or is None for all of them.
    """

    spec: Spec | MatrixSpec
    design: Design
    response: Response
    extras: Mapping[str, Array]  # weights, frequency and trials, where given
    offset: Array | None
    n_given: int
    kept: Array | None
    missing: Mapping[str, int] = field(default_factory=dict)
    factors: Mapping[str, Labels] = field(default_factory=dict)
    blame: Callable[[], None] = lambda: None  # raises DataError for a cell that is not finite

    def product(self, *roles: str) -> Array | None:
        given = [self.extras[role] for role in roles if role in self.extras]
        return np.asarray(np.prod(given, axis=0)) if len(given) > 1 else next(iter(given), None)

    @property
    def weights(self) -> Array | None:
        return self.product(*_WEIGHTS)

    @property
    def nobs(self) -> int:
        frequency = self.extras.get("frequency")
        return self.design.n_rows if frequency is None else int(frequency.sum())


def _position(row: int) -> str:
    return f"row {row} (counting from 0)"


def _vector(values: Any, name: str, n_rows: int) -> Column:
    if getattr(values, "ndim", 1) == 2 and values.shape[1] == 1:
        values = np.asarray(values)[:, 0]
    column = as_column(values, name)
    length = len(column.values if isinstance(column, Numbers) else column.codes)
    if length != n_rows:
        raise DataError(f"{name} has {length:,} values, but the data have {n_rows:,} rows.")
    return column


def read_extra(
    role: str, given: Any, table: Table | None, n_rows: int, allow_nan: bool = False
) -> Array:
    """Weights, an offset and the like, as a column's name or an array. Only a column may have gaps."""
    if isinstance(given, str):
        if table is None:
            raise DataError(f'{role}="{given}" names a column, which needs a formula and a table.')
        values, title = table.numbers(table.resolve(given)).values, f'{role} column "{given}"'
        locate, allow_nan = table.locate, True
    else:
        column = _vector(np.full(n_rows, given) if np.isscalar(given) else given, role, n_rows)
        if not isinstance(column, Numbers):
            raise DataError(f'{role} must be numbers, but it holds "{column.levels[0]}".')
        values, title, locate = column.values, role, _position
    rule, test = _RULES[role]
    good = np.isfinite(values) & test(values)
    require(good | np.isnan(values) if allow_nan else good, values, title, rule, locate)
    return values


def total_offset(extras: Mapping[str, Array], terms: Array | None) -> Array | None:
    parts = [
        terms,
        extras.get("offset"),
        np.log(extras["exposure"]) if "exposure" in extras else None,
    ]
    given = [part for part in parts if part is not None]
    return sum(given[1:], given[0]) if given else None


def _absent(extras: Mapping[str, Array]) -> Array | None:
    zeros = [extras[role] == 0 for role in _WEIGHTS if role in extras]
    absent = np.logical_or.reduce(zeros) if zeros else None
    if absent is not None and absent.all():
        raise DataError("there are no rows to fit: every row has a weight of zero.")
    return absent if absent is not None and absent.any() else None


def _among(kept: Array | None, locate: Locate) -> Locate:
    return locate if kept is None else lambda row: locate(int(kept[row]))


def _kept(extras: Mapping[str, Array], kept: Array | None) -> dict[str, Array]:
    return {role: values if kept is None else values[kept] for role, values in extras.items()}


def from_table(formula: str, data: Any, family: Family, given: Mapping[str, Any]) -> Inputs:
    named = {role: name for role, name in given.items() if isinstance(name, str)}
    table = open_table(data, (*mentioned(formula), *named.values()))
    named = {role: table.resolve(name) for role, name in named.items()}
    extras = {role: read_extra(role, value, table, table.n_rows) for role, value in given.items()}
    gaps = {name: np.isnan(extras[role]) for role, name in named.items()}
    absent = _absent(extras) if table.n_rows else None
    frame = learn(formula, table, reserved=named.values(), also_missing=gaps, absent=absent)
    extras, locate = _kept(extras, frame.kept), _among(frame.kept, table.locate)
    response = read_response(
        frame.response, frame.response_name, family, extras.get("trials"), locate
    )
    offset = total_offset(extras, frame.offset)
    return Inputs(
        frame.spec,
        frame.design,
        response,
        extras,
        offset,
        table.n_rows,
        frame.kept,
        frame.missing,
        frame.factors,
    )


def from_arrays(
    X: Any, y: Any, family: Family, given: Mapping[str, Any], intercept: bool
) -> Inputs:
    spec, matrix = MatrixSpec.learn(X, intercept)
    n_rows = matrix.shape[0]
    if n_rows == 0:
        raise DataError("there are no rows to fit: X is empty.")
    column = _vector(y, "y", n_rows)
    extras = {role: read_extra(role, value, None, n_rows) for role, value in given.items()}
    absent = _absent(extras)
    kept = None if absent is None else np.flatnonzero(~absent)
    if kept is not None:
        matrix, extras = matrix[kept], _kept(extras, kept)
        if isinstance(column, Numbers):
            column = replace(column, values=column.values[kept])
        else:
            column = replace(column, codes=column.codes[kept])
    response = read_response(column, "y", family, extras.get("trials"), _among(kept, _position))
    return Inputs(
        spec,
        spec.design(matrix),
        response,
        extras,
        total_offset(extras, None),
        n_rows,
        kept,
        blame=lambda: spec.refuse(matrix, kept),
    )
