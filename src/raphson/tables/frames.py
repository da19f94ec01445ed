"""Open whatever the caller passes as data."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from raphson.errors import DataError
from raphson.tables.columns import Column, Table
from raphson.tables.options import File
from raphson.tables.stored import is_instance
from raphson.tables.table import LazyTable, Origin

PROTOCOL = ("locate", "resolve", "numbers", "labels", "column", "names", "n_rows")
PLAIN = frozenset({float, int, str, bool, type(None), np.float64, np.int64})


def open_table(data: Any, wanted: Collection[str] = ()) -> Table:
    """View ``data`` as a Table, without changing it. An open Table is returned as it is.

    ``wanted`` holds the names that will be asked for. They tell a file's header row from a
    title above it.
    """
    if isinstance(data, LazyTable):
        return data
    if isinstance(data, (dict, Mapping)):
        return _from_columns(data)
    if is_instance(data, "pandas", "DataFrame"):
        return _from_pandas(data)
    if isinstance(data, str | os.PathLike | File):
        from raphson.tables.files import read_file

        return read_file(data if isinstance(data, File) else File(data), wanted)
    if isinstance(data, list | tuple) and all(isinstance(row, Mapping) for row in data):
        keys = dict.fromkeys(key for row in data for key in row)
        return _from_columns({key: [row.get(key) for row in data] for key in keys})
    if is_instance(data, "pandas", "Series"):
        return _from_columns(data.to_dict())
    if is_instance(data, "pyarrow", "Table", "RecordBatch"):
        return LazyTable(data.schema.names, data.num_rows, data.column)
    if fields := getattr(getattr(data, "dtype", None), "names", None):
        return _from_columns({field: data[field] for field in fields})
    if all(hasattr(data, member) for member in PROTOCOL):
        table: Table = data
        return table
    return _from_other_frame(data)


def as_column(values: Any, name: str) -> Column:
    """A bare array, list or Series as a column. ``name`` is what errors call it."""
    if _is_scalar(values):
        raise DataError(f"{name!r} must have one value a row, but it is {values!r}.")
    return LazyTable([name], len(values), lambda _: values).column(name)


def _is_scalar(value: Any) -> bool:
    return (
        isinstance(value, (float, int, str, bytes))
        or not hasattr(value, "__len__")
        or getattr(value, "ndim", 1) == 0
    )


def _from_columns(data: Mapping[Any, Any]) -> Table:
    """Scalars alone are one row; beside columns, a scalar holds for every row."""
    names, columns = list(map(str, data)), list(data.values())
    if names and PLAIN.issuperset(map(type, columns)):
        return LazyTable(names, 1, lambda place: [columns[place]])
    lengths = {
        name: len(column)
        for name, column in zip(names, columns, strict=True)
        if not _is_scalar(column)
    }
    n_rows = next(iter(lengths.values()), 1 if names else 0)
    for name, length in lengths.items():
        if length != n_rows:
            raise DataError(
                f"The columns differ in length: {next(iter(lengths))!r} has {n_rows:,} values "
                f"and {name!r} has {length:,}."
            )

    def fetch(place: int) -> Any:
        column = columns[place]
        if names[place] in lengths:
            return list(column.values()) if isinstance(column, dict) else column
        return [column[()] if isinstance(column, np.ndarray) else column] * n_rows

    return LazyTable(names, n_rows, fetch)


def _from_pandas(frame: Any) -> Table:
    keys: Sequence[Any] = frame.columns.tolist()

    def locate(row: int) -> str:
        return f"row {row + 1} (index {frame.index[row : row + 1].tolist()[0]!r})"

    names = [str(key) for key in keys]
    return LazyTable(names, len(frame), lambda place: frame[keys[place]], Origin(locate))


def _from_other_frame(data: Any) -> Table:
    import narwhals as nw

    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        return open_table(frame.collect().to_native())
    if not isinstance(frame, nw.DataFrame):
        raise DataError(
            "The data must be a pandas, polars or Arrow table, a dict of columns or a path, "
            f"not {type(data).__name__}."
        )
    if not frame.implementation.is_polars():
        return open_table(frame.to_arrow())
    return LazyTable(data.columns, len(data), data.to_series)
