"""Find the header among the first rows of a text file or a sheet, and check the rows under it."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from raphson.errors import DataError
from raphson.tables.arrow import strings
from raphson.tables.levels import MISSING_NUMBER
from raphson.tables.names import folded, refuse_duplicates, spaced
from raphson.tables.numerals import NUMERAL

TOP = 100  # The header is looked for in this many rows.
HEAD, TAIL = 20, 10  # rows in which units and totals are looked for
NUMBER = re.compile("|".join(NUMERAL.values()))
TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


def find_header(rows: Sequence[Sequence[str]], wanted: Collection[str]) -> int:
    """The row with most of the wanted names. Without any, the first that is mostly filled."""
    keys = {folded(name) for name in wanted}
    filled = [list(filter(str.strip, row)) for row in rows]
    widths = sorted(len(cells) for cells in filled if cells)
    if not widths:
        raise DataError("The file is empty.")
    usual = widths[len(widths) // 2]
    scores = []
    for cells in filled:
        # A title may be the name of the response, but it is narrower than the table.
        scores.append((len(keys.intersection(map(folded, cells))), 2 * len(cells) > usual))
        if scores[-1] == (len(keys), True):
            break
    best = scores.index(max(scores))
    above = [cells for cells in filled[:best] if 2 * len(cells) > usual]
    if any(2 * sum(map(_is_number, cells)) > len(cells) for cells in above[1:]) and (
        len(filled[best]) == len(above[0]) and any(map(_is_number, filled[best]))
    ):
        # The name is only a value in a row of data: choosing that row would lose those above.
        return filled.index(above[0])
    return best


def under_header(header: Sequence[str], columns: Sequence[Any]) -> Any:
    """An Arrow table of these text columns, less those with neither a name nor a value."""
    places = named_places(header, lambda place: has_values(columns[place]))
    return pa.table([columns[place] for place in places.values()], names=list(places))


def named_places(header: Sequence[str], filled: Callable[[int], bool]) -> dict[str, int]:
    """Each column's field, by name. A nameless field is a column only if it is ``filled``."""
    names = [spaced(cell).strip('"') for cell in header]
    used = [place for place, name in enumerate(names) if name or filled(place)]
    # The first column may go without a name: that is how R and pandas save row names.
    names = [
        name or ("" if used[:1] == [place] else f"column {place + 1}")
        for place, name in enumerate(names)
    ]
    refuse_duplicates(names)
    return {names[place]: place for place in used}


def count_blank(columns: Iterable[Any]) -> int:
    """The rows in which each of these columns is empty: blank text, or null."""
    blank = None
    for column in columns:
        empty = _empty(column) if pa.types.is_string(column.type) else column.is_null()
        blank = empty if blank is None else pc.and_(blank, empty)
        if not pc.any(blank).as_py():
            return 0
    return 0 if blank is None else int(pc.sum(blank).as_py())


def _is_number(cell: str) -> bool:
    return NUMBER.match(spaced(cell)) is not None


def _empty(column: Any) -> Any:
    return pc.equal(pc.utf8_trim_whitespace(column), strings([""])[0])


def has_values(column: Any) -> bool:
    return pc.all(_empty(column)).as_py() is False


def refuse_units_row(table: Any, locate: Callable[[int], str]) -> None:
    """Refuse a first row that has words, and never a number, above columns of numbers."""
    worded = []
    for name, cells in table.slice(0, HEAD).to_pydict().items():
        rest = [cell for cell in cells[1:] if cell.strip() not in MISSING_NUMBER]
        if rest and all(map(_is_number, rest)):
            if _is_number(cells[0]):
                return
            if cells[0].strip() not in MISSING_NUMBER and not re.search(r"^[-?]*$", cells[0]):
                worded.append((name, cells[0]))
    if len(worded) > 1:
        name, cell = worded[0]
        raise DataError(
            f"There seems to be a units row or a second header row at {locate(0)}: column "
            f"{name!r} has {cell[:60]!r} above its numbers. Delete that row."
        )


def total_rows(
    tail: Any,
    n_rows: int,
    count: Callable[[str, str], int],
    locate: Callable[[int], str],
    wanted: Collection[str],
) -> dict[str, str]:
    """Refuse a row of totals in the ``tail`` of a table: it would be one huge observation.

    ``count`` tells how often a column has a cell. A wanted column may yet be read as free text,
    in which "Total" is only a word, so its error is returned and not raised.
    """
    tail, objections = tail.slice(max(tail.num_rows - TAIL, 0)), dict[str, str]()
    for name, cells in tail.to_pydict().items():
        for row, cell in enumerate(cells, n_rows - tail.num_rows):
            if row < 2 or not TOTAL.fullmatch(cell.strip()) or count(name, cell) > 1:
                continue
            message = (
                f"There seems to be a row of totals at {locate(row)}: column {name!r} has "
                f"{cell!r}. Delete that row, or rename the value if it is an observation."
            )
            if folded(name) not in map(folded, wanted):
                raise DataError(message)
            objections.setdefault(name, message)
    return objections


def count_equal(column: Any, cell: str) -> int:
    return int(pc.sum(pc.equal(column, cell)).as_py() or 0)
