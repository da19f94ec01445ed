"""What the cells in one run of a text column look like. No verdict on the column is made here."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow.compute as pc

from raphson.arrays import Array
from raphson.tables import numerals
from raphson.tables.arrow import as_numpy, strings
from raphson.tables.dates import DATE, read_dates
from raphson.tables.levels import MISSING_NUMBER, spellings_of_missing
from raphson.tables.numerals import NUMERAL, matches
from raphson.tables.options import File
from raphson.tables.stored import Text, recode


def missing_numbers(options: File) -> Collection[str]:
    return spellings_of_missing(options.missing, MISSING_NUMBER)


@dataclass(frozen=True)
class Found:
    """How many rows hold cells of some sort, the first of them, and whether the cells differ."""

    count: int = 0
    row: int = 0
    cell: str = ""
    various: bool = False

    def __bool__(self) -> bool:
        return self.count > 0

    def then(self, later: Found, start: int) -> Found:
        """Joined with what was found in the rows from ``start`` on."""
        if not later:
            return self
        if not self:
            return Found(later.count, start + later.row, later.cell, later.various)
        various = self.various or later.various or self.cell != later.cell
        return Found(self.count + later.count, self.row, self.cell, various)


class Cells:
    """Masks have an entry for each of the ``distinct`` cells, which are null where missing."""

    def __init__(self, text: Text, options: File) -> None:
        self._text, self._options = text, options
        self._known: dict[tuple[str, ...], Any] = {}

    def __len__(self) -> int:
        return len(self._text.cells if self._text.codes is None else self._text.codes)

    def _once(self, key: tuple[str, ...], work: Callable[[], Any]) -> Any:
        if key not in self._known:
            self._known[key] = work()
        return self._known[key]

    @cached_property
    def raw(self) -> Any:
        cells = self._text.cells
        return strings(cells) if isinstance(cells, list) else cells

    def head(self, count: int) -> Any:
        codes = self._text.codes
        return self.raw[:count] if codes is None else self._text.spelt(self.raw, codes[:count])

    @cached_property
    def plain(self) -> Array | None:
        """Each row's value, if every cell is missing or a number as a program writes it."""
        options, codes = self._options, self._text.codes
        values = numerals.plain_numbers(self.raw, missing_numbers(options), bool(options.missing))
        return values if values is None or codes is None else recode(codes, values, np.nan)

    @cached_property
    def distinct(self) -> Any:
        cells = self._text.factorised[1] if self._text.codes is None else self.raw
        trimmed = pc.utf8_trim(pc.utf8_trim_whitespace(cells), '"')
        return numerals.without(trimmed, missing_numbers(self._options))

    @cached_property
    def counts(self) -> Array:
        counts = np.bincount(self._text.factorised[0] + 1, minlength=len(self.distinct) + 1)[1:]
        return np.asarray(counts * as_numpy(self.distinct.is_valid(), bool))

    def by_row(self, values: Array) -> Array:
        return recode(self._text.factorised[0], values, np.nan)

    def like(self, pattern: str) -> Array:
        found: Array = self._once(("like", pattern), lambda: matches(self.distinct, pattern))
        return found

    def dated(self) -> Array:
        return self.like(DATE)

    def days(self, order: str) -> Array:
        found: Array = self._once(("days", order), lambda: read_dates(self.distinct, order))
        return found

    def bare(self, sign: str) -> Any:
        return self._once(("bare", sign), lambda: numerals.undecorated(self.distinct, sign))

    def fits(self, sign: str, mark: str) -> Array:
        """Which are numbers, given the column's currency sign and decimal mark."""
        found: Array = self._once(
            ("fits", sign, mark), lambda: matches(self.bare(sign), NUMERAL[mark])
        )
        return found

    def numeric(self, sign: str) -> Array:
        return np.asarray(self.fits(sign, ".") | self.fits(sign, ","))

    def find(self, chosen: Array) -> Found:
        chosen = chosen & (self.counts > 0)
        if not chosen.any():
            return Found()
        codes = self._text.factorised[0]
        row = int(np.argmax(np.append(chosen, False)[codes]))
        cell = self.distinct[int(codes[row])].as_py()
        various = pc.any(pc.not_equal(self.distinct.filter(chosen), cell)).as_py()
        return Found(int(self.counts[chosen].sum()), row, cell, various)
