"""Read a path, a glob or standard input as one table."""

from __future__ import annotations

import glob
import os
import sys
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache
from pathlib import PurePath
from typing import Any

import pyarrow as pa

from raphson.errors import DataError
from raphson.tables.delimited import read_delimited
from raphson.tables.numerals import decimal_marks
from raphson.tables.options import File, advice
from raphson.tables.table import LazyTable, Origin, row_number

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
FORMATS = {
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "xlsx"),
}


@dataclass(frozen=True)
class Part:
    """The rows of one file, as an Arrow table."""

    rows: Any
    locate: Callable[[int], str] = row_number
    untyped: bool = False
    separator: str | None = None


def expand(path: str | os.PathLike[str]) -> list[str]:
    """The files that a path or a glob stands for, in order of name."""
    name = os.path.expanduser(path)
    if name == "-" or os.path.exists(name):
        return [name]
    if found := sorted(glob.glob(name, recursive=True)):
        return found
    raise DataError(f"There is no file {name!r}.")


def read_file(file: File, wanted: Collection[str]) -> LazyTable:
    paths = expand(file.path)
    parts = [_read_part(path, file, wanted) for path in paths]
    rows = parts[0].rows if len(parts) == 1 else _stack(paths, parts)

    def locate(row: int) -> str:
        for path, part in zip(paths, parts, strict=True):
            if row < part.rows.num_rows:
                return part.locate(row) + (f" of {path}" if len(parts) > 1 else "")
            row -= part.rows.num_rows
        raise IndexError(row)

    @cache
    def marks() -> frozenset[str]:
        # The numbers of a sheet or a typed file say nothing of how its text is punctuated.
        return decimal_marks(rows.columns if parts[0].separator else ())

    origin = Origin(locate, file, parts[0].untyped, parts[0].separator, marks)
    return LazyTable(rows.column_names, rows.num_rows, rows.column, origin)


def _read_part(path: str, file: File, wanted: Collection[str]) -> Part:
    label = "standard input" if path == "-" else path
    name = PurePath(path.lower())
    compression = COMPRESSIONS.get(name.suffix)
    kind = file.format or FORMATS.get(PurePath(name.stem).suffix if compression else name.suffix)
    try:
        if file.sheet is not None and kind != "xlsx":
            raise DataError("A sheet was named, but this file is not a workbook.")
        if file.names and kind not in (None, "csv"):
            raise DataError("Only a text file without a header can be given names.")
        return _parse(_load(path, compression), kind, file, wanted)
    except DataError as error:
        raise DataError(f"{label}: {error}") from None
    except (OSError, pa.ArrowException) as error:
        reason = getattr(error, "strerror", None) or error
        raise DataError(f"{label} cannot be read: {reason}") from None


def _load(path: str, compression: str | None) -> bytes:
    if path == "-":
        return sys.stdin.buffer.read()
    with open(path, "rb") as stream:
        data: bytes = (
            pa.CompressedInputStream(stream, compression) if compression else stream
        ).read()
    return data


def _parse(data: bytes, kind: str | None, file: File, wanted: Collection[str]) -> Part:
    if not data:
        raise DataError("The file is empty.")
    if kind == "parquet":
        from pyarrow import parquet

        return Part(_as_pandas_saved(parquet.ParquetFile(pa.BufferReader(data)).read()))
    if kind == "xlsx":
        from raphson.tables.sheets import read_sheet

        return Part(*read_sheet(data, file.sheet, wanted), untyped=True)
    data = _as_utf8(data, file.encoding)
    if kind == "jsonl":
        from pyarrow import json

        try:
            return Part(
                json.read_json(
                    pa.BufferReader(data),
                    json.ReadOptions(use_threads=False, block_size=min(len(data) + 1, 2**30)),
                )
            )
        except pa.ArrowInvalid as error:
            raise DataError(
                "JSON Lines needs one object on each line and one type in each column. "
                f"{error} (counted from 0)."
            ) from None
    rows, lines = read_delimited(data, file, wanted)
    return Part(rows, lines.locate, untyped=True, separator=lines.separator)


def _as_utf8(data: bytes, encoding: str | None) -> bytes:
    if encoding is None and data.isascii():
        return data  # Saves two copies of a large file.
    try:
        return data.decode(encoding or "utf-8").removeprefix("\ufeff").encode()
    except LookupError:
        raise DataError(f"There is no text encoding called {encoding!r}.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise DataError(
            f"The file is not {encoding or 'UTF-8'} text: line {line} has the byte "
            f"{data[error.start]:#04x}. Name its encoding, as in {advice('encoding', 'cp1252')}; "
            "Excel's Unicode text is 'utf-16'."
        ) from None


def _as_pandas_saved(rows: Any) -> Any:
    """Leave out a nameless index, and keep the order of levels that pandas declared."""
    metadata = rows.schema.pandas_metadata or {}
    declared = {column["field_name"] for column in metadata.get("columns", ())}
    for place, field in enumerate(rows.schema):
        if field.name in declared and pa.types.is_dictionary(field.type):
            whole = rows.column(place).unify_dictionaries().combine_chunks()
            ordered = pa.DictionaryArray.from_arrays(whole.indices, whole.dictionary, ordered=True)
            rows = rows.set_column(place, field.name, ordered)
    return rows.drop_columns([n for n in rows.column_names if n.startswith("__index_level_")])


def _stack(paths: list[str], parts: list[Part]) -> Any:
    names = set(parts[0].rows.column_names)
    for path, part in zip(paths, parts, strict=True):
        if odd := names.symmetric_difference(part.rows.column_names):
            raise DataError(f"Only one of {paths[0]} and {path} has the column {min(odd)!r}.")
    try:
        return pa.concat_tables([part.rows for part in parts], promote_options="permissive")
    except pa.ArrowException as error:
        raise DataError(f"The files hold different types in one column: {error}") from None
