"""Decide whether a column of text holds numbers or dates, and refuse where that is in doubt.

The column may lie in many runs of rows. The verdict rests on all of them, and is the same
wherever they are cut.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raphson.arrays import Array
from raphson.errors import DataError
from raphson.tables import numerals
from raphson.tables.cells import Cells, Found
from raphson.tables.columns import Numbers
from raphson.tables.levels import NOT_A_WORD
from raphson.tables.names import folded
from raphson.tables.numerals import SAMPLE, matches
from raphson.tables.options import advice
from raphson.tables.stored import Text

if TYPE_CHECKING:
    from raphson.tables.table import Origin

# With more distinct values than this, "12 kg", "15 kg"... are measurements, not doses or grades.
MOST_QUANTITY_LEVELS = 12

type Scan = Callable[[Callable[[Cells], Any]], Iterable[Any]]  # maps over the runs, in order
type Reading = Callable[[Cells], Numbers]
type Test = Callable[[Cells], Array]


def read_numbers(text: Text, name: str, origin: Origin, *, required: bool) -> Numbers | None:
    """The column as numbers or dates. None if it is evidently neither, unless ``required``."""
    cells = Cells(text, origin.options)
    reading = Judge(lambda work: [work(cells)], name, origin).reading(required)
    return reading(cells) if reading else None


def point_is_decimal(head: Any, origin: Origin) -> bool:
    """Whether 1.234 is surely not a thousand and more, in a column with these first cells."""
    if stated := origin.options.decimal:
        return stated == "."
    return not origin.commas_likely() or "." in numerals.decimal_marks([head])


def _plain(cells: Cells) -> Numbers:
    assert cells.plain is not None
    return Numbers(cells.plain)


@dataclass(frozen=True)
class Judge:
    """Weighs the whole of one column. ``origin`` locates rows counted over all its runs."""

    scan: Scan
    name: str
    origin: Origin

    def reading(self, required: bool) -> Reading | None:
        """How to turn any run into numbers. None as for ``read_numbers``."""
        if self._is_plain():
            return _plain
        if not required:
            seen = self.scan(lambda c: (c.counts.any(), c.like(NOT_A_WORD.pattern).any()))
            filled, promising = np.any(list(seen), axis=0)
            if filled and not promising:
                return None
        signs = set().union(*self.scan(lambda cells: numerals.currencies(cells.distinct)))
        sign = signs.pop() if len(signs) == 1 else ""
        numeric, others, *marks = self._find(
            lambda cells: cells.numeric(sign),
            lambda cells: ~cells.numeric(sign),
            lambda cells: ~cells.fits(sign, "."),
            lambda cells: ~cells.fits(sign, ","),
        )
        total = numeric.count + others.count
        if numeric.count >= others.count:
            self._refuse(others, total, "a number")
            mark = self._decimal_mark(dict(zip(".,", marks, strict=True)), total)
            return lambda cells: Numbers(cells.by_row(numerals.convert(cells.bare(sign), mark)))
        undated, dotted = self._find(lambda c: ~c.dated(), lambda c: c.like(r"^\d\d?\.\d"))
        if 2 * undated.count <= total:
            self._refuse(undated, total, "a date")
            order = self._date_order(bool(dotted), total)
            return lambda cells: Numbers(cells.by_row(cells.days(order)), "date")
        if required or self._has_quantities(sign):
            self._refuse(others, total, "a number")
        return None

    def _is_plain(self) -> bool:
        if self.origin.options.decimal == ",":
            return False
        if not all(self.scan(lambda cells: cells.plain is not None)):
            return False
        if not self.origin.commas_likely():
            return True
        head: list[Any] = []
        for cells in self.scan(lambda cells: cells.head(SAMPLE)):
            head += getattr(cells, "chunks", [cells])
            if sum(map(len, head)) >= SAMPLE:
                break
        return point_is_decimal(pa.chunked_array(head or [[""]]), self.origin) or not any(
            self.scan(lambda cells: pc.any(pc.match_substring(cells.raw, ".")).as_py())
        )

    def _find(self, *tests: Test) -> list[Found]:
        """What each test picks out, from one pass."""
        totals, start = [Found()] * len(tests), 0
        for length, found in self.scan(lambda c: (len(c), [c.find(test(c)) for test in tests])):
            totals = [sofar.then(more, start) for sofar, more in zip(totals, found, strict=True)]
            start += length
        return totals

    def _has_quantities(self, sign: str) -> bool:
        """Counted by distinct value, so that "ND" in most rows cannot hide the measurements."""

        def split(cells: Cells) -> tuple[list[str], list[str]]:
            measured = cells.numeric(sign) | matches(cells.distinct, numerals.QUANTITY)
            chosen = measured, cells.counts > 0
            quantities, every = (cells.distinct.filter(mask).to_pylist() for mask in chosen)
            return quantities, every

        quantities, every = set[str](), set[str]()
        for some, present in self.scan(split):
            quantities.update(some)
            every.update(present)
        return len(quantities) > max(MOST_QUANTITY_LEVELS, len(every) / 2)

    def _quote(self, found: Found) -> str:
        return f"{found.cell[:60]!r} at {self.origin.locate(found.row)}"

    def _refuse(self, strays: Found, total: int, expected: str) -> None:
        if not strays:
            return
        if folded(strays.cell) == folded(self.name):
            remedy = "The header seems to be repeated there: delete that row."
        else:
            remedy = "Correct or empty such cells"
            if self.origin.options.path and not strays.various:
                remedy += f", mark them as missing with {advice('missing', strays.cell[:60])}"
            term = self.name if self.name.isidentifier() else f"`{self.name}`"
            remedy += f", or write C({term}) if the column is a factor."
            if strays.row == 0 and strays.count == 1 and total > 1:
                remedy += " If that is a units row or a second header row, delete it."
        raise DataError(
            f"Column {self.name!r} has {self._quote(strays)}, which is not {expected} "
            f"({strays.count:,} of its {total:,} values "
            f"{'is' if strays.count == 1 else 'are'} not). {remedy}"
        )

    def _decimal_mark(self, misfits: dict[str, Found], total: int) -> str:
        if stated := self.origin.options.decimal:
            self._refuse(misfits[stated], total, f"a number with {stated!r} as its decimal mark")
            return stated
        possible = [mark for mark, found in misfits.items() if not found]
        if not possible:
            raise DataError(
                f"Column {self.name!r} mixes decimal marks: it has {self._quote(misfits[','])} "
                f"and {self._quote(misfits['.'])}. Write all its numbers in one way."
            )
        if len(possible) == 1:
            return possible[0]
        commas, points, either = self._find(
            lambda c: c.like(","), lambda c: c.like(r"\."), lambda c: c.like("[.,]")
        )
        if not either or (not commas and not self.origin.commas_likely()):
            return "."
        used = "," * bool(commas) + "." * bool(points)
        if self.origin.decimal_marks() == {used}:
            return used
        raise DataError(
            f"Column {self.name!r} has {self._quote(either)}, which is ambiguous: the "
            f"{used[0]!r} could mark decimals or group thousands. Say which mark is the decimal "
            f"one, '.' or ',', as in {advice('decimal', '.')}."
        )

    def _date_order(self, dotted: bool, total: int) -> str:
        # Nobody who writes 03.04.2020 puts the month first.
        first = self.origin.options.date_order or "dmy"
        last = first if dotted or self.origin.options.date_order else "mdy"
        early, late, differ = self._find(
            lambda cells: np.isnan(cells.days(first)),
            lambda cells: np.isnan(cells.days(last)),
            lambda cells: cells.days(first) != cells.days(last),
        )
        best, failures = (last, late) if late.count < early.count else (first, early)
        self._refuse(failures, total, "a date written like the others")
        if differ and not early and not late:
            raise DataError(
                f"Column {self.name!r} has the date {self._quote(differ)}, which is ambiguous: "
                "the day or the month could come first. Say which, 'dmy' or 'mdy', as in "
                f"{advice('date_order', 'dmy')}, or write dates as 2020-04-03."
            )
        return best
