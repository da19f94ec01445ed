"""Decide whether a column of text holds numbers or dates, and refuse where that is in doubt."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raphson.arrays import Array
from raphson.errors import DataError
from raphson.tables import numerals
from raphson.tables.columns import Numbers
from raphson.tables.dates import DATE, read_dates
from raphson.tables.levels import MISSING_NUMBER
from raphson.tables.names import folded
from raphson.tables.numerals import NUMERAL, SAMPLE, matches
from raphson.tables.options import advice
from raphson.tables.stored import Text, recode

if TYPE_CHECKING:
    from raphson.tables.table import Origin

# With more distinct values than this, "12 kg", "15 kg"... are measurements, not doses or grades.
MOST_QUANTITY_LEVELS = 12
# Every number and date starts like this, and few levels do.
NOT_A_WORD = r"^([^a-zA-Z]|[a-zA-Z.]+ \d|(?i:inf))"


def read_numbers(text: Text, name: str, origin: Origin, *, required: bool) -> Numbers | None:
    """The column as numbers or dates. None if it is evidently neither, unless ``required``."""
    cells = text.cells if text.codes is None else pa.array(text.cells, pa.string())
    options = origin.options
    if options.decimal != ",":
        values = numerals.plain_numbers(cells, options.missing)
        if values is not None and not _point_in_doubt(cells, origin):
            return Numbers(values if text.codes is None else recode(text.codes, values, np.nan))
    codes, distinct = text.factorised
    cells = distinct if text.codes is None else cells
    missing = MISSING_NUMBER if options.missing is None else ("", *options.missing)
    cells = numerals.without(pc.utf8_trim(pc.utf8_trim_whitespace(cells), '"'), missing)
    if not required and cells.null_count < len(cells) and not matches(cells, NOT_A_WORD).any():
        return None
    counts = np.bincount(codes + 1, minlength=len(cells) + 1)[1:] * np.asarray(cells.is_valid())
    return _Cells(name, origin, cells, codes, counts).read(required)


def _point_in_doubt(cells: Any, origin: Origin) -> bool:
    """Whether 1.234 could be a thousand and more, as it is where commas mark decimals."""
    if origin.options.decimal or "." in numerals.decimal_marks([cells[:SAMPLE]]):
        return False
    return origin.commas_likely() and bool(pc.any(pc.match_substring(cells, ".")).as_py())


@dataclass(frozen=True)
class _Cells:
    """The distinct cells of a column, null where missing, and how many rows hold each."""

    name: str
    origin: Origin
    cells: Any
    codes: Array
    counts: Array

    def read(self, required: bool) -> Numbers | None:
        bare = numerals.undecorated(self.cells)
        fits = {mark: matches(bare, pattern) for mark, pattern in NUMERAL.items()}
        numeric = fits["."] | fits[","]
        if self._mostly(numeric):
            self._refuse_others(numeric, "a number")
            values = numerals.convert(bare, self._decimal_mark(bare, fits))
            return Numbers(recode(self.codes, values, np.nan))
        dated = matches(self.cells, DATE)
        if self._mostly(dated):
            self._refuse_others(dated, "a date")
            return Numbers(recode(self.codes, self._dates(), np.nan), "date")
        # Counted by distinct value, so that "ND" in most rows cannot hide the measurements.
        quantities = int((numeric | matches(self.cells, numerals.QUANTITY)).sum())
        if required or quantities > max(MOST_QUANTITY_LEVELS, np.count_nonzero(self.counts) / 2):
            self._refuse_others(numeric, "a number")
        return None

    def _mostly(self, chosen: Array) -> bool:
        return bool(2 * self.counts[chosen].sum() >= self.counts.sum())

    def _first(self, chosen: Array) -> tuple[int, str]:
        """The first row that holds a chosen cell, and that cell."""
        row = int(np.argmax(np.append(chosen & (self.counts > 0), False)[self.codes]))
        return row, self.cells[int(self.codes[row])].as_py()

    def _quote(self, chosen: Array) -> str:
        row, cell = self._first(chosen)
        return f"{cell[:60]!r} at {self.origin.locate(row)}"

    def _refuse_others(self, good: Array, expected: str) -> None:
        strays = int(self.counts[~good].sum())
        if not strays:
            return
        row, cell = self._first(~good)
        if folded(cell) == folded(self.name):
            remedy = "The header seems to be repeated there: delete that row."
        else:
            remedy = "Correct or empty such cells"
            if self.origin.options.path and np.count_nonzero(self.counts[~good]) == 1:
                remedy += f", mark them as missing with {advice('missing', cell[:60])}"
            term = self.name if self.name.isidentifier() else f"`{self.name}`"
            remedy += f", or write C({term}) if the column is a factor."
            if row == 0 and strays == 1 and len(self.codes) > 1:
                remedy += " If that is a units row or a second header row, delete it."
        raise DataError(
            f"Column {self.name!r} has {self._quote(~good)}, which is not {expected} "
            f"({strays:,} of its {int(self.counts.sum()):,} values "
            f"{'is' if strays == 1 else 'are'} not). {remedy}"
        )

    def _decimal_mark(self, bare: Any, fits: dict[str, Array]) -> str:
        if stated := self.origin.options.decimal:
            self._refuse_others(fits[stated], f"a number with {stated!r} as its decimal mark")
            return stated
        possible = [mark for mark, fit in fits.items() if not self.counts[~fit].any()]
        if not possible:
            raise DataError(
                f"Column {self.name!r} mixes decimal marks: it has {self._quote(~fits[','])} and "
                f"{self._quote(~fits['.'])}. Write all its numbers in one way."
            )
        commas, points = matches(bare, ","), matches(bare, r"\.")
        if len(possible) == 1 or not (commas | points).any():
            return possible[0]
        if not commas.any() and not self.origin.commas_likely():
            return "."
        used = "," * bool(commas.any()) + "." * bool(points.any())
        if self.origin.decimal_marks() == {used}:
            return used
        raise DataError(
            f"Column {self.name!r} has {self._quote(commas | points)}, which is ambiguous: the "
            f"{used[0]!r} could mark decimals or group thousands. Say which mark is the decimal "
            f"one, '.' or ',', as in {advice('decimal', '.')}."
        )

    def _dates(self) -> Array:
        stated = self.origin.options.date_order
        # Nobody who writes 03.04.2020 puts the month first.
        dotted = matches(self.cells, r"^\d\d?\.\d").any()
        orders = [stated] if stated else ["dmy"] if dotted else ["dmy", "mdy"]
        readings = [read_dates(self.cells, order) for order in orders]
        failures = [int(self.counts[np.isnan(reading)].sum()) for reading in readings]
        best = readings[int(np.argmin(failures))]
        self._refuse_others(~np.isnan(best), "a date written like the others")
        differ = (readings[0] != readings[-1]) & (self.counts > 0)
        if not any(failures) and differ.any():
            raise DataError(
                f"Column {self.name!r} has the date {self._quote(differ)}, which is ambiguous: "
                "the day or the month could come first. Say which, 'dmy' or 'mdy', as in "
                f"{advice('date_order', 'dmy')}, or write dates as 2020-04-03."
            )
        return best
