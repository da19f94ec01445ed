"""Load what fits in the memory budget, and stream the rest."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any

from raphson.errors import DataError
from raphson.runtime import available_threads, in_bytes
from raphson.streams.delimited import TextFeed
from raphson.streams.feeds import Feed, Watched, check
from raphson.streams.tables import SpilledTables, header_of
from raphson.streams.typed import FrameFeed, JsonFeed, ParquetFeed, expanded_size
from raphson.streams.workspace import Workspace
from raphson.tables import File, Table, open_table
from raphson.tables.decoding import blamed, compression, opened
from raphson.tables.files import expand, kind_of, read_file
from raphson.tables.stored import is_instance
from raphson.tables.table import LazyTable

# From a table's names: the columns that will be read, and those of them needed as written.
type Choice = Callable[[Table], tuple[Sequence[str], Collection[str]]]

_BLOCK = 2**24


def pieces(file: Any, wanted: Collection[str], memory: int | str) -> Generator[Table]:
    """A file's rows in order, in at least one Table. Only the ``wanted`` columns may be read.

    Each is read as it would be in the whole file. Close the iterator if it is left unfinished,
    so that its temporary folder goes at once.
    """

    def choose(header: Table) -> tuple[Sequence[str], Collection[str]]:
        return [header.resolve(name) for name in wanted] or header.names, ()

    with (
        Workspace(in_bytes(memory), available_threads()) as space,
        table_or_parts(file, wanted, choose, space) as found,
    ):
        yield from found if isinstance(found, SpilledTables) else [found]


@contextmanager
def table_or_parts(
    data: Any, wanted: Collection[str], choose: Choice, space: Workspace
) -> Iterator[Table | SpilledTables]:
    """``data`` as ``open_table`` takes it. It is an error if a streamed file changes meanwhile."""
    if is_instance(data, "polars", "LazyFrame"):
        yield _from_query(data, choose, space)
        return
    if not isinstance(data, str | os.PathLike | File):
        yield open_table(data, wanted)
        return
    file = data if isinstance(data, File) else File(data)
    paths = expand(file.path)
    kinds = {kind_of(path, file) for path in paths}
    loaded: dict[str, bytes] = {}
    sources = None if "xlsx" in kinds else _beyond_budget(paths, file, loaded, space)
    if sources is None:
        yield read_file(file, wanted, loaded)
        return
    try:
        feed = _feed(sources, kinds, file, wanted, space)
        used, as_text = choose(header_of(feed.names))
        yield SpilledTables(feed, list(dict.fromkeys(used)), as_text, sources, space)
    except Exception:
        check(sources)  # A file that is being written gives errors that it does not deserve.
        raise
    check(sources)


def _feed(
    sources: list[Watched], kinds: set[str], file: File, wanted: Collection[str], space: Workspace
) -> Feed:
    if len(kinds) > 1:
        raise DataError(
            f"Files that exceed the memory budget must be of one format, but {file.path} has "
            f"{' and '.join(sorted(kinds))}."
        )
    if "csv" in kinds:
        return TextFeed(sources, file, wanted, space)
    return (ParquetFeed if "parquet" in kinds else JsonFeed)(sources, file, space)


def _beyond_budget(
    paths: list[str], file: File, loaded: dict[str, bytes], space: Workspace
) -> list[Watched] | None:
    """The files, if they are too large. If not, ``loaded`` has any that were read to tell."""
    room, copies = space.memory, {}
    for path in paths:
        is_parquet = kind_of(path, file) == "parquet"
        # A pipe cannot be read twice, and Parquet is read from its end.
        needs_copy = path == "-" or not os.path.isfile(path) or (is_parquet and compression(path))
        if needs_copy or (compression(path) and room >= 0):
            blocks, held = _blocks(path), deque[bytes]()
            while room >= 0 and (block := next(blocks, b"")):
                held.append(block)
                room -= len(block)
            if room >= 0:
                loaded[path] = b"".join(held)
            elif needs_copy:
                copies[path] = _copied(chain(_emptying(held), blocks), space)
        elif room >= 0:
            with blamed(path):
                size = os.path.getsize(path)
                room -= _parquet_size(path) if is_parquet and size else size
    if room >= 0:
        return None
    for path in list(loaded):
        copies[path] = _copied(iter([loaded.pop(path)]), space)
    return [Watched(path, copies.get(path)) for path in paths]


def _blocks(path: str) -> Iterator[bytes]:
    with blamed(path), opened(path) as stream:
        while block := stream.read(_BLOCK):
            yield block


def _emptying(held: deque[Any]) -> Iterator[Any]:
    while held:
        yield held.popleft()


def _copied(blocks: Iterator[bytes], space: Workspace) -> str:
    with space.new_file() as copy:
        copy.writelines(blocks)
    return copy.name


def _parquet_size(path: str) -> int:
    from pyarrow import parquet

    return expanded_size(parquet.read_metadata(path))


def _from_query(query: Any, choose: Choice, space: Workspace) -> Table | SpilledTables:
    """A query's size is known only by running it. What it has yielded by then is not lost."""
    import polars as pl

    names = query.collect_schema().names()
    used = list(dict.fromkeys(choose(header_of(names))[0]))
    query = query.select(pl.nth([names.index(name) for name in used]))
    step = max(space.part_size // (8 * max(len(used), 1)), 1)
    frames, held, room = iter(query.collect_batches(chunk_size=step)), deque[Any](), space.memory
    for frame in frames:
        held.append(frame)
        if (room := room - frame.estimated_size()) < 0:
            feed = FrameFeed(names, chain(_emptying(held), frames), space)
            return SpilledTables(feed, used, (), (), space)
    whole = pl.concat(held) if held else query.clear().collect()
    return LazyTable(names, len(whole), lambda place: whole[names[place]])
