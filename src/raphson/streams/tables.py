"""A table in parts on disk."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache, cached_property

from raphson.sources import Rows
from raphson.streams.columns import PartTable, WholeColumn
from raphson.streams.feeds import Batch, Feed, Watched, check
from raphson.streams.store import PartStore
from raphson.streams.workspace import Spilled, Workspace, folded
from raphson.tables import Table
from raphson.tables.files import located
from raphson.tables.stored import Stored, Text
from raphson.tables.table import LazyTable


class SpilledTables:
    """Reads the ``used`` columns once. Every part is then read as it would be in the whole.

    Text that holds only plain numbers is kept as numbers, unless it is named in ``as_text``.
    If its spelling turns out to matter, that column is read a second time.
    """

    def __init__(
        self,
        feed: Feed,
        used: Sequence[str],
        as_text: Collection[str],
        sources: Sequence[Watched],
        space: Workspace,
    ) -> None:
        self._feed, self._sources, self._space = feed, sources, space
        self._lock, self._columns = threading.Lock(), dict[str, WholeColumn]()
        self.names, self._used, self._as_text = tuple(feed.names), used, as_text
        self._origin = replace(feed.origin, locate=self._locate)
        self._again: dict[str, list[Batch]] = {}

    @cached_property
    def _batches(self) -> list[Batch]:
        """Read when first needed, so that a fault in the call itself is found at once."""
        batches = self._read(self._used, self._as_text)
        mixed = [name for name in self._used if len({b.kinds[name] for b in batches}) > 1]
        if mixed and self._origin.untyped:
            self._again = dict.fromkeys(mixed, self._read(mixed, mixed))
        return batches

    @property
    def blank_rows(self) -> int:
        return sum(batch.blank for batch in self._batches)

    def _read(self, names: Sequence[str], as_text: Collection[str]) -> list[Batch]:
        batches, count = [], 0
        with closing(self._feed.read(names, as_text)) as read:
            for batch in read:
                batches.append(batch)
                self._space.tell(f"reading row {(count := count + batch.n_rows):,}")
        check(self._sources)
        # A part with no rows may lack a type, and one is enough to show that there are none.
        return [batch for batch in batches if batch.n_rows] or batches[:1]

    def _locate(self, row: int) -> str:
        return located([(batch.n_rows, batch.locate) for batch in self._batches], row)

    def _whole(self, name: str) -> WholeColumn:
        with self._lock:
            if name not in self._columns:
                batches = self._again.get(name, self._batches)
                if self._origin.untyped and batches[0].kinds[name] is not Text:
                    batches = self._read([name], [name])
                parts, ordered = (
                    [batch.columns[name] for batch in batches],
                    name in self._feed.ordered,
                )
                self._columns[name] = WholeColumn(name, parts, ordered, self._origin, self._space)
            return self._columns[name]

    def _table(self, index: int) -> Table:
        batch = self._batches[index]
        pages = cache(batch.file.pages)

        def fetch(name: str) -> Stored:
            if name in self._again:
                return self._whole(name).part(index)
            return batch.columns[name].within(pages())

        origin = replace(self._origin, locate=batch.locate, blank_rows=lambda: batch.blank)
        return PartTable(self._feed.names, batch.n_rows, index, fetch, self._whole, origin)

    def __iter__(self) -> Iterator[Table]:
        return map(self._table, range(len(self._batches)))

    def _each[Answer](self, doing: str, work: Callable[[int], Answer]) -> Generator[Answer]:
        # The first part settles what the columns are, on this thread, where Ctrl-C can stop it.
        yield work(0)
        rest = self._space.counted(doing, range(1, len(self._batches)))
        with self._space.each(work, rest) as answers:
            yield from answers

    def reduce[Answer](
        self, work: Callable[[Table], Answer], merge: Callable[[Sequence[Answer]], Answer]
    ) -> Answer:
        return folded(merge, self._each("learning the terms", lambda k: work(self._table(k))))

    def encoded(self, encode: Callable[[Table], Rows]) -> PartStore:
        """This is the last pass: the rows take the place of the columns, which halves the disk."""

        def exchange(index: int) -> Spilled[Rows]:
            rows = self._space.spill(encode(self._table(index)))
            self._batches[index].file.discard()
            return rows

        return PartStore(list(self._each("encoding", exchange)), self._space)


def header_of(names: Sequence[str]) -> Table:
    """A table with no rows, which resolves names as the full one would."""
    return LazyTable(names, 0, lambda _: [])
