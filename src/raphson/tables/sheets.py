"""Read one sheet of a workbook into columns of text."""

from __future__ import annotations

import io
from collections.abc import Callable, Collection
from datetime import time, timedelta
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, CellError

from raphson.errors import DataError
from raphson.tables.arrow import strings
from raphson.tables.days import DAY, part_of_day
from raphson.tables.header import TOP, find_header, under_header
from raphson.tables.names import folded
from raphson.tables.options import advice
from raphson.tables.stored import without_point


def read_sheet(
    data: bytes, sheet: str | int | None, wanted: Collection[str]
) -> tuple[Any, Callable[[int], str]]:
    """Gives an Arrow table of strings, and a function from its rows to the sheet's."""
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        names = book.sheet_names if sheet is None else [_named(sheet, book.sheet_names)]
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
        grids = {
            page.name: page.to_python(skip_empty_area=False, preserve_errors=True)
            for page in sheets
        }
    except CalamineError as error:
        raise DataError(f"The file cannot be read as a workbook: {error}") from None
    name = _choose({name: grid for name, grid in grids.items() if grid}, wanted)
    rows = [[_text(cell) for cell in row] for row in grids[name]]
    place = find_header(rows[:TOP], wanted)
    header, body = rows[place], rows[place + 1 :]

    def locate(row: int) -> str:
        return f"row {place + row + 2} of sheet {name!r}"

    columns = [strings([row[j] for row in body]) for j in range(len(header))]
    return under_header(header, columns), locate


def _text(cell: Any) -> str:
    if isinstance(cell, timedelta):
        cell /= DAY
    elif isinstance(cell, time):
        cell = part_of_day(cell)
    return cell.value if isinstance(cell, CellError) else str(without_point(cell))


def _named(sheet: str | int, names: list[str]) -> str:
    for name in names:
        if isinstance(sheet, str) and folded(name) == folded(sheet):
            return name
    if str(sheet).isdecimal() and 1 <= int(sheet) <= len(names):
        return names[int(sheet) - 1]
    raise DataError(f"There is no sheet {sheet!r}. The sheets are {names}.")


def _choose(grids: dict[str, list[list[Any]]], wanted: Collection[str]) -> str:
    """The one sheet that has most of the wanted names in a row."""
    if not grids:
        raise DataError("The sheet is empty.")
    keys = {folded(name) for name in wanted}
    hits = {
        name: max(len(keys.intersection(folded(str(c)) for c in row)) for row in grid[:TOP])
        for name, grid in grids.items()
    }
    best = [name for name, count in hits.items() if count == max(hits.values())]
    if len(best) > 1:
        raise DataError(
            f"The data could be on any of the sheets {best}. "
            f"Choose one, as in {advice('sheet', best[0])}."
        )
    return best[0]
