"""Feed CSV files and their relatives to a stream."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, groupby, islice
from typing import Any

import numpy as np
import pyarrow as pa

from raphson.streams.cutting import row_end, runs
from raphson.streams.feeds import Batch, Watched, compact, kinds_of
from raphson.streams.workspace import Workspace
from raphson.tables import header
from raphson.tables.cells import Cells, missing_numbers
from raphson.tables.columns import Numbers
from raphson.tables.decoding import blamed
from raphson.tables.delimited import Lines, split_header
from raphson.tables.files import cited, located, objections_to, origin_of, stack
from raphson.tables.numerals import SAMPLE
from raphson.tables.options import File
from raphson.tables.stored import Stored, Text
from raphson.tables.text import point_is_decimal

_GLANCE = 2**15  # the fewest bytes at a time, where only a few rows are needed


class TextFile:
    """One file: the byte at which its rows ``start``, and which field each column is in."""

    def __init__(self, source: Watched, options: File, wanted: Collection[str], size: int) -> None:
        self.source, self._encoding, self._size = source, options.encoding, size
        with blamed(source.path):
            top, ends = [], 0
            for run in runs(source.text(_GLANCE, self._encoding), None):
                top.append(run)
                if (ends := ends + (run.count(b"\n") or run.count(b"\r"))) >= header.TOP:
                    break
            fields, lines = split_header(b"".join(top), options, wanted)
            self._row_size = len(lines.data) // max(ends, 1)
            self.start, self.layout = lines.start, replace(lines, data=b"", start=0)
            self.places = header.named_places(fields, self._is_filled)
            header.refuse_units_row(*self.head(header.HEAD))

    @property
    def _quoted_by(self) -> str | None:
        return self.layout.separator if self.layout.quotes else None

    def _body(self, size: int) -> Iterator[bytes]:
        skip = self.start
        for block in self.source.text(size, self._encoding):
            yield block[skip:]
            skip = max(skip - len(block), 0)

    def lines(self, size: int | None = None) -> Iterator[Lines]:
        """The text under the header, in at least one run."""
        texts = runs(self._body(size or self._size), self._quoted_by)
        skipped = self.layout.skipped
        for data in chain([next(texts, b"")], texts):
            lines = replace(self.layout, data=data, skipped=skipped)
            skipped += lines.line_count
            yield lines

    def _is_filled(self, place: int) -> bool:
        return any(header.has_values(lines.parse([place])[0]) for lines in self.lines())

    def table(self, lines: Lines) -> Any:
        return pa.table(lines.parse(list(self.places.values())), names=list(self.places))

    def head(self, count: int) -> tuple[Any, Callable[[int], str]]:
        """So many rows, or all that there are, as an Arrow table of strings."""
        tables, places = [], []
        for lines in self.lines(_GLANCE + count * self._row_size):
            tables.append(self.table(lines))
            places.append((lines.n_rows, lines.locate))
            if sum(map(len, tables)) >= count:
                break
        return pa.concat_tables(tables), partial(located, places)

    def _tail(self, last: Sequence[Lines]) -> Any:
        """The last rows of these runs, with every column."""
        data = last[-1].data
        start = row_end(
            data, len(data) - _GLANCE - 2 * header.TAIL * self._row_size, self._quoted_by
        )
        few = self.table(replace(last[-1], data=data[max(start, last[-1].start) :], start=0))
        return few if len(few) >= header.TAIL else pa.concat_tables(map(self.table, last))

    def _count(self, name: str, cell: str) -> int:
        columns = (lines.parse([self.places[name]])[0] for lines in self.lines())
        return sum(header.count_equal(column, cell) for column in columns)

    def totals(
        self,
        last: Sequence[Lines],
        n_rows: int,
        locate: Callable[[int], str],
        wanted: Collection[str],
    ) -> dict[str, str]:
        """Refuse a row of totals at the end of the file, as ``header.total_rows`` does."""
        return objections_to(
            self.source.path,
            lambda: header.total_rows(self._tail(last), n_rows, self._count, locate, wanted),
        )

    def locator(self, index: int, lines: Lines) -> Callable[[int], str]:
        """It does not keep the text. If the rows are not one to a line, it reads that again."""
        if lines.one_line_each:
            first = lines.skipped + 1
            return lambda row: f"line {first + row}"
        return lambda row: next(islice(self.lines(), index, None)).locate(row)


class TextFeed:
    ordered: Collection[str] = ()

    def __init__(
        self, sources: Sequence[Watched], options: File, wanted: Collection[str], space: Workspace
    ) -> None:
        self._wanted, self._space = wanted, space
        self._paths = [source.path for source in sources]
        self._files = [TextFile(source, options, wanted, space.part_size) for source in sources]
        heads, needed = [], SAMPLE
        for file in self._files:
            with blamed(file.source.path):
                heads.append(file.head(needed)[0] if needed > 0 else file.table(file.layout))
            needed -= len(heads[-1])
        self._head = stack(self._paths, heads)[:SAMPLE]
        self.names: Sequence[str] = self._head.column_names
        self._objections: dict[str, str] = {}
        origin = origin_of(options, self._head, True, self._files[0].layout.separator)
        self.origin = replace(origin, objections=self._objections)

    def _plain(self, cells: Any) -> Numbers | None:
        values = Cells(Text(cells), self.origin.options).plain
        return None if values is None else Numbers(values)

    def _starts_plain(self, name: str) -> bool:
        cells = self._head[name]
        return self._plain(cells) is not None and point_is_decimal(cells, self.origin)

    def _runs(self) -> Iterator[tuple[TextFile, int, Lines]]:
        for file in self._files:
            with blamed(file.source.path):
                for index, lines in enumerate(file.lines()):
                    yield file, index, lines

    def _parse(
        self, names: Sequence[str], plain: set[str], run: tuple[TextFile, int, Lines]
    ) -> tuple[TextFile, Lines, Batch]:
        """A column leaves ``plain`` once it has had anything but plain numbers."""
        (file, index, lines), options = run, self.origin.options
        hoped = set(plain)
        # Arrow looks for a spelling of missing before it trims a cell, and -999 may be padded.
        numeric = () if options.missing else {file.places[name] for name in hoped}
        with blamed(file.source.path):
            places = [file.places[name] for name in names]
            fields = lines.parse(places, numeric, missing_numbers(options))
            blank = header.count_blank(fields) and header.count_blank(lines.parse())
        columns: dict[str, Stored] = {}
        for name, field in zip(names, fields, strict=True):
            if field.type == pa.float64():
                columns[name] = Numbers(np.asarray(field))
            elif name in hoped and (numbers := self._plain(field)) is not None:
                columns[name] = numbers
            else:
                columns[name] = compact(field, name)
                plain.discard(name)
        within = file.locator(index, lines)
        batch = Batch(
            self._space.spill_each(columns),
            lines.n_rows,
            lambda row: cited(within(row), file.source.path, self._paths),
            kinds_of(columns),
            blank,
        )
        return file, lines, batch

    def read(self, names: Sequence[str], as_text: Collection[str]) -> Generator[Batch]:
        plain = {name for name in names if name not in as_text and self._starts_plain(name)}
        with self._space.each(partial(self._parse, names, plain), self._runs()) as parsed:
            for file, own in groupby(parsed, lambda answer: answer[0]):
                last, places = deque[Lines](), []
                for index, (_, lines, batch) in enumerate(own):
                    last.append(lines)
                    while sum(lines.n_rows for lines in last) - last[0].n_rows >= header.TAIL:
                        last.popleft()
                    places.append((lines.n_rows, file.locator(index, lines)))
                    yield batch
                n_rows = sum(n_rows for n_rows, _ in places)
                found = file.totals(last, n_rows, partial(located, places), self._wanted)
                self._objections.update({**found, **self._objections})
