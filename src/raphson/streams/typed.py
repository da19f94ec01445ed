"""Feed Parquet, JSON Lines and polars queries, whose columns have types, to a stream."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from raphson.errors import DataError
from raphson.streams.cutting import runs
from raphson.streams.feeds import Batch, Watched, compact, kinds_of
from raphson.streams.workspace import Workspace
from raphson.tables.decoding import blamed
from raphson.tables.files import as_pandas_saved, cited, read_json, stack
from raphson.tables.options import File
from raphson.tables.table import Origin, row_number

type Run = tuple[Any, Callable[[int], str]]  # a table, and where its rows are


def expanded_size(metadata: Any, names: Collection[str] | None = None) -> int:
    """Roughly the bytes that a Parquet file's columns, or some of them, take once decoded."""
    size = 0
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for column in map(group.column, range(group.num_columns)):
            if names is not None and column.path_in_schema not in names:
                continue
            cell, known = 8, column.statistics
            if column.physical_type == "BYTE_ARRAY" and known and known.has_min_max:
                cell += (len(known.min_raw) + len(known.max_raw)) // 2
            size += max(column.total_uncompressed_size, cell * column.num_values)
    return size


def _from(first: int, path: str, paths: Sequence[str], row: int) -> str:
    return cited(row_number(first + row), path, paths)


def _numbered(tables: Iterable[Any], path: str = "", paths: Sequence[str] = ()) -> Iterator[Run]:
    first = 0
    for table in tables:
        yield table, partial(_from, first, path, paths)
        first += len(table)


def _set_down(runs: Iterable[Run], names: Sequence[str], space: Workspace) -> Generator[Batch]:
    def one(run: Run) -> Batch:
        columns = {name: compact(run[0][name], name) for name in names}
        return Batch(space.spill_each(columns), len(run[0]), run[1], kinds_of(columns))

    with space.each(one, runs) as batches:
        yield from batches


class _TypedFiles(ABC):
    """Each file's rows are cast to the types that all the files' would have together."""

    def __init__(self, sources: Sequence[Watched], options: File, space: Workspace) -> None:
        self._sources, self._space, self.origin = sources, space, Origin(options=options)
        self._paths, self._schemas = [source.path for source in sources], {}
        for source in sources:
            with blamed(source.path):
                self._schemas[source] = self._schema(source)
        self._empty = stack(self._paths, [own.empty_table() for own in self._schemas.values()])
        self.names: Sequence[str] = self._empty.column_names
        self.ordered: Collection[str] = {
            field.name for field in self._empty.schema if getattr(field.type, "ordered", False)
        }

    @abstractmethod
    def _schema(self, source: Watched) -> Any: ...

    @abstractmethod
    def _tables(self, source: Watched, names: Sequence[str]) -> Iterator[Any]: ...

    def _runs(self, names: Sequence[str]) -> Iterator[Run]:
        empty = self._empty.select(names)
        yield empty, row_number
        for source in self._sources:
            with blamed(source.path):
                tables = (t.select(names).cast(empty.schema) for t in self._tables(source, names))
                yield from _numbered(tables, source.path, self._paths)

    def read(self, names: Sequence[str], as_text: Collection[str]) -> Generator[Batch]:
        return _set_down(self._runs(names), names, self._space)


class ParquetFeed(_TypedFiles):
    def _schema(self, source: Watched) -> Any:
        from pyarrow import parquet

        return as_pandas_saved(parquet.read_schema(source.at).empty_table()).schema

    def _tables(self, source: Watched, names: Sequence[str]) -> Iterator[Any]:
        from pyarrow import parquet

        # Unbuffered, Arrow reads each column of a row group whole, and a file may be one group.
        buffer = min(max(self._space.part_size // len(names), 2**12), 2**20)
        with parquet.ParquetFile(source.at, buffer_size=buffer, pre_buffer=False) as file:
            size = max(expanded_size(file.metadata, names), 1)
            step = max(self._space.part_size * file.metadata.num_rows // size, 1)
            for batch in file.iter_batches(step, columns=list(names)):
                yield as_pandas_saved(pa.table(batch))


class JsonFeed(_TypedFiles):
    """A file is parsed twice: no line need have every column, so the first pass finds them."""

    def _parsed(self, source: Watched, schema: Any = None) -> Iterator[Any]:
        first = 0
        for data in runs(source.text(self._space.part_size, self.origin.options.encoding), None):
            if not data.isspace():
                yield (table := read_json(data, schema, first))
                first += len(table)

    def _schema(self, source: Watched) -> Any:
        known: dict[str, Any] = {}
        for table in self._parsed(source):
            for field in table.schema:
                known[field.name] = _widest(known.get(field.name, field), field)
        if not known:
            raise DataError("The file is empty.")
        return pa.schema(known.values())

    def _tables(self, source: Watched, names: Sequence[str]) -> Iterator[Any]:
        return self._parsed(source, self._schemas[source])


def _widest(first: Any, second: Any) -> Any:
    """Where no type holds both, the first stays, and the second pass names the row at fault."""
    if pa.types.is_timestamp(first.type) and pa.types.is_string(second.type):
        return second
    try:
        both = [pa.schema([first]), pa.schema([second])]
        return pa.unify_schemas(both, promote_options="permissive").field(0)
    except pa.ArrowException:
        return first


class FrameFeed:
    """The frames that a polars query yields, which have only the columns that are used."""

    ordered: Collection[str] = ()
    origin = Origin()

    def __init__(self, names: Sequence[str], frames: Iterable[Any], space: Workspace) -> None:
        self.names, self._frames, self._space = names, frames, space

    def read(self, names: Sequence[str], as_text: Collection[str]) -> Generator[Batch]:
        return _set_down(_numbered(self._frames), names, self._space)
