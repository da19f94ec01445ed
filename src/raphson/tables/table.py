"""The one table class: it converts a column when first asked for it, and keeps the result."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from raphson.errors import DataError
from raphson.tables.columns import Column, Labels, Numbers, Texts
from raphson.tables.levels import as_booleans, has_few_words, number_levels, text_levels
from raphson.tables.names import ROW_NAMES, find, refuse_duplicates
from raphson.tables.options import File
from raphson.tables.stored import Integers, Stored, Text, as_text, recode, store, without_point
from raphson.tables.texts import as_texts

DIGIT = re.compile(r"\d")
FRACTION = re.compile(r"[.,]\d")
# Codes such as 007 and identifiers too long for a float are levels just as they are written.
NOT_A_QUANTITY = re.compile(r"0\d+|\d{16,}")


def row_number(row: int) -> str:
    return f"row {row + 1}"


@dataclass(frozen=True)
class Origin:
    """Where a table came from, as far as that bears on reading and reporting its cells.

    Attributes:
        untyped: every cell is text, as in a CSV file, so "1" is no sign of a label.
        decimal_marks: gives the decimal marks that the table's columns show beyond doubt.
        objections: by column, the error for reading it as anything but free text.
        blank_rows: counts the rows that have nothing in any cell.
    """

    locate: Callable[[int], str] = row_number
    options: File = File("")  # noqa: RUF009 (it is frozen)
    untyped: bool = False
    separator: str | None = None
    decimal_marks: Callable[[], frozenset[str]] = frozenset
    objections: Mapping[str, str] = field(default_factory=dict)
    blank_rows: Callable[[], int] = int

    def commas_likely(self) -> bool:
        """Whether the file may come from a place where 1,5 is one and a half."""
        marks = self.decimal_marks()
        return "," in marks or (self.separator == ";" and "." not in marks)


IN_MEMORY = Origin()


class LazyTable:
    """A Table over ``fetch``, which gives a column in its library's own type, by position."""

    def __init__(
        self,
        names: Sequence[str],
        n_rows: int,
        fetch: Callable[[int], Any],
        origin: Origin = IN_MEMORY,
    ) -> None:
        self._places = dict(zip(names, range(len(names)), strict=True))
        if len(self._places) < len(names):
            refuse_duplicates(names)
        self.names = tuple(names[1:] if names and names[0] in ROW_NAMES else names)
        self.n_rows = n_rows
        self._fetch = fetch
        self._origin = origin
        self._stored: dict[str, Stored] = {}
        self._columns: dict[str, Column] = {}
        self._numbers: dict[str, Numbers] = {}
        self._labels: dict[str, Labels] = {}

    def resolve(self, name: str) -> str:
        return name if name in self._places else find(name, list(self._places))

    def locate(self, row: int) -> str:
        return self._origin.locate(int(row))

    def blank_rows(self) -> int:
        return self._origin.blank_rows()

    def column(self, name: str) -> Column:
        return self._convert(name, self._columns, self._as_column)

    def numbers(self, name: str) -> Numbers:
        return self._convert(name, self._numbers, self._as_numbers)

    def labels(self, name: str) -> Labels:
        return self._convert(name, self._labels, self._as_labels)

    def texts(self, name: str) -> Texts:
        name = self.resolve(name)
        return as_texts(self._fetch(self._places[name]), name)

    def _convert[C: Column](
        self, name: str, done: dict[str, C], convert: Callable[[Stored, str], C]
    ) -> C:
        name = self.resolve(name)
        if (column := done.get(name)) is None:
            if (stored := self._stored.get(name)) is None:
                if name in self._origin.objections:
                    raise DataError(self._origin.objections[name])
                stored = self._stored[name] = store(self._fetch(self._places[name]), name)
            column = done[name] = convert(stored, name)
        return column

    def _as_column(self, stored: Stored, name: str) -> Column:
        if isinstance(stored, (Numbers, Labels)):
            return stored
        if not isinstance(stored, Text):
            return self.numbers(name)
        if (numbers := self._read(stored, name, required=False)) is not None:
            return self._numbers.setdefault(name, numbers)
        labels = self._levels(stored, name)
        return as_booleans(labels, yes_no=False) or labels

    def _as_numbers(self, stored: Stored, name: str) -> Numbers:
        if isinstance(stored, Numbers):
            return stored
        if isinstance(stored, Integers):
            return stored.numbers()
        if isinstance(stored, Labels):
            if not any(isinstance(level, str) for level in stored.levels):
                return Numbers(recode(stored.codes, np.array(stored.levels), np.nan))
            stored = as_text(stored)
        numbers = (
            self._read(stored, name, required=False)
            or as_booleans(self._levels(stored, name), yes_no=True)
            or self._read(stored, name, required=True)
        )
        assert numbers is not None
        return numbers

    def _as_labels(self, stored: Stored, name: str) -> Labels:
        if isinstance(stored, Labels):
            return stored
        if not isinstance(stored, Text):
            return number_levels(stored)
        labels = self._levels(stored, name)
        spellings = [str(level) for level in labels.levels]
        if (
            not self._origin.untyped
            or not any(map(DIGIT.search, spellings))
            or any(map(NOT_A_QUANTITY.fullmatch, spellings))
        ):
            return labels
        try:
            numbers = self._read(stored, name, required=False)
        except DataError:
            return labels  # A factor may mix "1", "2" and "3+".
        if numbers is None:
            return labels
        labels = number_levels(numbers)
        if any(map(FRACTION.search, spellings)):
            return labels
        return Labels(labels.codes, tuple(map(without_point, labels.levels)))

    def _levels(self, text: Text, name: str) -> Labels:
        return text_levels(text, self._origin.options.missing)

    def _read(self, text: Text, name: str, *, required: bool) -> Numbers | None:
        if not required and has_few_words(text, self._origin.options.missing):
            return None
        from raphson.tables.text import read_numbers

        return read_numbers(text, name, self._origin, required=required)
