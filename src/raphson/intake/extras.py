"""The values that go beside each row: weights, offsets and labels, by role."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.errors import DataError
from raphson.families import Family
from raphson.formula.rows import union
from raphson.intake.response import Locate, require
from raphson.tables import Column, Numbers, Table, as_column
from raphson.tables.stored import is_instance

# From a role and what was given for it: the values, their title, and where a row is.
type ReadExtra = Callable[[str, Any], tuple[Array, str, Locate]]

LABELS = ("cluster", "folds", "groups")
RULES: dict[str, tuple[str, Callable[[Array], Array]]] = {
    "weights": ("finite and not negative", lambda v: v >= 0),
    "frequency": (
        "a whole number of rows (for fractions, use weights)",
        lambda v: (v >= 0) & (v % 1 == 0),
    ),
    "trials": ("finite and not negative", lambda v: v >= 0),
    "offset": ("finite", np.isfinite),
    "exposure": ("finite and greater than zero", lambda v: v > 0),
    **dict.fromkeys(LABELS, ("a label", np.isfinite)),
}
WEIGHTS = ("weights", "frequency", "trials")


def present(
    weights: Any, frequency: Any, trials: Any, offset: Any, exposure: Any, cluster: Any = None
) -> dict[str, Any]:
    """The values for each row that were given, by role."""
    given = {
        "weights": weights,
        "frequency": frequency,
        "trials": trials,
        "offset": offset,
        "exposure": exposure,
        "cluster": cluster,
    }
    return {role: value for role, value in given.items() if value is not None}


def position(row: int) -> str:
    return f"row {row} (counting from 0)"


def counted_from(first: int) -> Locate:
    return lambda row: position(first + row)


def require_length(name: str, length: int, n_rows: int) -> None:
    if length != n_rows:
        raise DataError(f"{name} has {length:,} values, but the data have {n_rows:,} rows.")


def as_vector(values: Any, name: str, n_rows: int) -> Column:
    if getattr(values, "ndim", 1) == 2 and values.shape[1] == 1:
        values = np.asarray(values)[:, 0]
    column = as_column(values, name)
    require_length(
        name, len(column.values if isinstance(column, Numbers) else column.codes), n_rows
    )
    return column


def _values(column: Column) -> Array:
    if isinstance(column, Numbers):
        return column.values
    return np.where(column.codes < 0, np.nan, column.codes)


def _factorized(labels: Any, role: str) -> Array:
    """Any hashable labels as numbers; 64-bit identifiers stay distinct, as floats would not."""
    import pandas as pd

    if np.ndim(labels) == 0 or getattr(labels, "ndim", 1) != 1:
        raise DataError(f"{role} must be a column's name or have one label a row.")
    codes = pd.Series(labels).factorize()[0]
    return np.where(codes < 0, np.nan, codes)


def read_extra(
    role: str, given: Any, table: Table | None, n_rows: int
) -> tuple[Array, str, Locate]:
    """Weights, an offset or the like, from a column's name or an array, and how to cite them."""
    if isinstance(given, str):
        if table is None:
            raise DataError(f'{role}="{given}" names a column, which needs a formula and a table.')
        read = table.labels if role in LABELS else table.numbers
        return _values(read(table.resolve(given))), f'{role} column "{given}"', table.locate
    if role in LABELS:
        return _values(as_vector(_factorized(given, role), role, n_rows)), role, position
    column = as_vector(np.full(n_rows, given) if np.isscalar(given) else given, role, n_rows)
    if not isinstance(column, Numbers):
        raise DataError(f'{role} must be numbers, but it holds "{column.levels[0]}".')
    return column.values, role, position


def read_extras(
    given: Mapping[str, Any], table: Table | None, n_rows: int, first: int = 0
) -> tuple[dict[str, Array], Array | None]:
    """``checked_extras`` of columns in a table, or of arrays on the host."""
    return checked_extras(given, lambda role, own: read_extra(role, own, table, n_rows), first)


def checked_extras(
    given: Mapping[str, Any], read: ReadExtra, first: int = 0
) -> tuple[dict[str, Array], Array | None]:
    """Checked values by role, and a mask of any rows of weight zero. A column may have gaps.

    Arrays are cited as if they began at row ``first``.
    """
    extras: dict[str, Array] = {}
    absent = None
    for role, (rule, test) in RULES.items():
        if role not in given:
            continue
        values, title, locate = read(role, given[role])
        good = np.isfinite(values) & test(values)
        if isinstance(given[role], str):
            good |= np.isnan(values)
        else:
            locate = counted_from(first)
        require(good if absent is None else good | absent, values, title, rule, locate)
        if role in WEIGHTS and not values.all():
            absent = union(absent, values == 0)
        extras[role] = values
    return extras, absent


def refuse_weightless(weightless: int, given: int) -> None:
    if 0 < weightless == given:
        raise DataError("there are no rows to fit: every row has a weight of zero.")


def refuse_misaligned(rows: Any, others: Mapping[str, Any]) -> None:
    """Rows are paired by position, which pandas objects in different orders would belie."""
    indexed = [
        (name, values.index)
        for name, values in {"the data": rows, **others}.items()
        if is_instance(values, "pandas", "Series", "DataFrame")
    ]
    for (first, order), (name, index) in pairwise(indexed):
        if len(index) == len(order) and not index.equals(order) and index.isin(order).all():
            raise DataError(
                f"{name} and {first} have the same index labels in different orders. Align them "
                "with .loc or .reindex, or pass .to_numpy() to pair the rows by position."
            )


def refuse_offset(family: Family, given: bool) -> None:
    if given and family.shape:
        raise DataError("a multinomial model takes no offset: it would cancel between classes.")


def total_offset(extras: Mapping[str, Array], terms: Array | None) -> Array | None:
    parts = [
        terms,
        extras.get("offset"),
        np.log(extras["exposure"]) if "exposure" in extras else None,
    ]
    given = [part for part in parts if part is not None]
    return sum(given[1:], given[0]) if given else None


def kept_extras(extras: Mapping[str, Array], kept: Array | None) -> dict[str, Array]:
    return {role: values if kept is None else values[kept] for role, values in extras.items()}
