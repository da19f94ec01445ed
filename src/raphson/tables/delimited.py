"""Read CSV and its relatives into columns of text."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise
from typing import Any

import pyarrow as pa
import pyarrow.csv

from raphson.errors import DataError
from raphson.tables.decoding import occurrences
from raphson.tables.header import TOP, find_header, under_header
from raphson.tables.names import folded
from raphson.tables.options import File, advice

SEPARATORS = ",;\t|"
QUOTING: dict[bool, Any] = {True: csv.QUOTE_MINIMAL, False: csv.QUOTE_NONE}
BLOCK = 2**20


def read_delimited(data: bytes, file: File, wanted: Collection[str]) -> tuple[Any, Lines]:
    """Parse UTF-8 text. Gives an Arrow table of strings and where its rows are in the file."""
    header, lines = split_header(data, file, wanted)
    return under_header(header, lines.parse(threads=len(data) > lines.block)), lines


def split_header(data: bytes, file: File, wanted: Collection[str]) -> tuple[list[str], Lines]:
    """The header's fields and the text under them, from all of a file or its first lines."""
    top = list(islice(_text(data), TOP))
    if not top:
        raise DataError("The file is empty.")
    if any("\0" in line for line in top):
        raise DataError(
            "The file is not UTF-8 text. Name its encoding, as in "
            f"{advice('encoding', 'utf-16-le')}, or its kind with --format."
        )
    separator = file.separator or _sniff(top, wanted, bool(file.names))
    if file.names:
        header, skipped = list(file.names), 0
    else:
        header, skipped = _header(top, separator, file.quotes, wanted)
    start = len("".join(top[:skipped]).encode())
    # Each block costs something for every column, so a wide file needs large ones.
    block = min(max(BLOCK, 4096 * len(header)) + 4 * max(map(len, top)), 2**31 - 1)
    return header, Lines(data, start, skipped, separator, file.quotes, len(header), block)


def _header(
    top: list[str], separator: str, quotes: bool, wanted: Collection[str]
) -> tuple[list[str], int]:
    """The header's fields, and the number of lines up to its end."""
    reader = csv.reader(
        top, delimiter=separator, quoting=QUOTING[quotes], skipinitialspace=separator != " "
    )
    records = [(fields, reader.line_num) for fields in reader]
    place = find_header([fields for fields, _ in records], wanted)
    header, skipped = records[place]
    below = [fields for fields, _ in records[place + 1 :] if "".join(fields).strip()]
    may_be_from_r = separator != "," or top[skipped - 1].startswith('"')
    return _fit_header(header, below, may_be_from_r), skipped


def _text(data: bytes, start: int = 0) -> io.TextIOWrapper:
    if len(data) > csv.field_size_limit():  # One cell may hold a whole document.
        csv.field_size_limit(2**31 - 1)
    stream = io.BytesIO(data)
    stream.seek(start)
    return io.TextIOWrapper(stream, encoding="utf-8", newline="")


def _sniff(top: list[str], wanted: Collection[str], headless: bool) -> str:
    """The separator, judged from the header down so that a title has no say."""
    fields = re.compile(f"[{SEPARATORS}]").split
    split = [[cell.strip('"\r\n ') for cell in fields(line)] for line in top]
    place = 0 if headless else find_header(split, wanted)
    header = top[place]
    candidates = [mark for mark in SEPARATORS if mark in header]
    if not candidates:
        if re.fullmatch(r'("[^"]*" )+"[^"]*"\s*', header):  # as R's write.table has it
            return " "
        words = {folded(word.strip('"')) for word in header.split()}
        names = set(map(folded, wanted))
        return (
            " "
            if len(words) > 1 and words & names and folded(header.strip('"\r\n ')) not in names
            else ","
        )
    if len(candidates) == 1:
        return candidates[0]
    # The sniffer's patterns take quadratic time on quotes, and what they enclose is no evidence.
    sample = re.sub(r'"[^"]*"', "x", "".join(top[place : place + 20]))
    try:
        return csv.Sniffer().sniff("\n".join(sample.splitlines()), "".join(candidates)).delimiter
    except csv.Error:
        raise DataError(
            f"The separator could be any of {candidates}, and the rows from line {place + 1} on "
            f"are ragged with each. Name it, as in {advice('separator', candidates[-1])}."
        ) from None


def _fit_header(header: list[str], rows: list[list[str]], may_be_from_r: bool) -> list[str]:
    """Allow for a trailing separator on one side only, and for R's nameless row names."""
    widths = {len(row) for row in rows}
    if len(widths) != 1:
        return header
    width = widths.pop()
    if width <= len(header):
        return header if "".join(header[width:]).strip() else header[:width]
    if not any("".join(row[len(header) :]).strip() for row in rows):
        return header + [""] * (width - len(header))
    # Between bare commas, the extra field may as well be the fraction of a number such as 1,5.
    counted = len(rows) > 2 and all(row[0] == str(k) for k, row in enumerate(rows, 1))
    points = any(re.fullmatch(r"-?\d+\.\d+", cell) for row in rows for cell in row)
    distinct = len({row[0] for row in rows}) == len(rows)
    named = not any(re.search(r"\d$", a) and b.isdigit() for r in rows for a, b in pairwise(r))
    if width == len(header) + 1 and distinct and (may_be_from_r or named or (counted and points)):
        return ["", *header]
    return header


@dataclass
class Lines:
    """The text under the header: ``data`` from byte ``start``, after ``skipped`` lines."""

    data: bytes
    start: int
    skipped: int
    separator: str
    quotes: bool
    width: int
    block: int
    n_rows: int = -1

    def parse(
        self,
        places: Sequence[int] | None = None,
        numeric: Collection[int] = (),
        missing: Collection[str] = (),
        threads: bool = False,
    ) -> list[Any]:
        """The fields at some ``places``, or all, as strings.

        Those that are ``numeric`` come as floats, null where ``missing``, if they all can.
        """
        places = range(self.width) if places is None else places
        types = {str(place): pa.float64() if place in numeric else pa.string() for place in places}
        if self.start == len(self.data):
            self.n_rows = 0
            return [pa.chunked_array([], kind) for kind in types.values()]
        names = [str(place) for place in range(self.width)]
        quoted = self.quotes and self.data.find(b'"', self.start) >= 0
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(pa.py_buffer(self.data)[self.start :]),
                pyarrow.csv.ReadOptions(
                    column_names=names, block_size=self.block, use_threads=threads
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator,
                    quote_char='"' if self.quotes else False,
                    newlines_in_values=quoted,
                    ignore_empty_lines=self.width > 1,
                    invalid_row_handler=lambda row: "skip" if self._blank(row.text) else "error",
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=types,
                    include_columns=list(types),
                    null_values=list(missing),
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid as error:
            if numeric:
                return self.parse(places)
            self._check()
            raise DataError(f"The file cannot be read as CSV: {error}") from None
        self.n_rows = table.num_rows
        if quoted and not self.one_line_each:
            self._check()  # Arrow lets a quote that is never closed swallow the rows after it.
        return list(table.columns)

    def locate(self, row: int) -> str:
        if self.one_line_each:
            return f"line {self.skipped + row + 1}"
        return f"line {next(islice(self._records(), row, None))[0]}"

    @cached_property
    def one_line_each(self) -> bool:
        return self.line_feeds + (not self.data.endswith(b"\n")) == self.n_rows

    @cached_property
    def line_feeds(self) -> int:
        return occurrences(self.data, b"\n", self.start)

    @property
    def line_count(self) -> int:
        return self.line_feeds or self.data.count(b"\r")

    def _blank(self, line: str) -> bool:
        return not line.replace(self.separator, "").strip(" \t\r\n\x1a")

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """Each row with its first line. This is slow, and serves only to explain and to check."""
        text, quoting = _text(self.data, self.start), QUOTING[self.quotes]
        reader = csv.reader(text, delimiter=self.separator, quoting=quoting, strict=True)
        line = self.skipped + 1
        try:
            for fields in reader:
                if self.width in (1, len(fields)) or not self._blank("".join(fields)):
                    yield line, fields
                line = self.skipped + reader.line_num + 1
        except csv.Error:
            raise DataError(
                f"The row at line {line} has a quotation mark that is not closed where its field "
                "ends. Close it or, if the file does not use quotation marks to enclose fields, "
                "pass --no-quotes (in Python, rp.File(path, quotes=False))."
            ) from None

    def _check(self) -> None:
        for line, fields in self._records():
            if len(fields) != self.width and not self._blank("".join(fields)):
                raise DataError(
                    f"The rows are ragged: line {line} has {len(fields)} "
                    f"field{'s' * (len(fields) > 1)} where the header has {self.width}. It reads "
                    f"{self.separator.join(fields)[:60]!r}. Complete or delete that row, or put "
                    f"quotes around a value that contains {self.separator!r}."
                )
