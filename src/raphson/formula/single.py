"""One new row, given as a dict, as a row of the design, without the cost of opening a table.

Only a row that needs no remark is read here. For any other the answer is None, and the row takes
the way of a table, which has all the warnings and errors.
"""

from __future__ import annotations

import datetime as dt
import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.errors import DataError
from raphson.formula.evaluate import Evaluation
from raphson.formula.layout import Layout, Variable
from raphson.formula.rows import Rows
from raphson.tables import Labels, Numbers, open_table

_NUMBERS = frozenset({float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_})
_CELLS = _NUMBERS | {str, np.str_, type(None), dt.date, dt.datetime}
_NAMES = frozenset({str})
_EXACT = 2.0**53  # a table takes larger whole numbers for identifiers


def ordinary(cells: Sequence[Any]) -> bool:
    """Whether these are all numbers that a table would take just as they are."""
    try:
        return _NUMBERS.issuperset(map(type, cells)) and math.hypot(*cells) < _EXACT
    except OverflowError:
        return False


@lru_cache(maxsize=2**14, typed=True)
def _labels(cell: Any) -> Labels:
    """A table is asked, so that its rules on spaces and spellings of missing hold here too."""
    return open_table({"cell": cell}).labels("cell")


class _Row(Rows):
    count = 1

    def __init__(self, cells: dict[str, Any]) -> None:
        self.cells, self.finite = cells, set()

    def numbers(self, name: str) -> Numbers:
        return Numbers(np.array([self.cells[name]], float))

    def labels(self, name: str) -> Labels:
        if (labels := _labels(self.cells.get(name))).codes[0] < 0:
            raise DataError(f'"{name}" is missing.')
        return labels


def _value(variable: Variable, row: _Row) -> Any:
    """A factor's code, or a list with a number for each column. None if there is no such thing."""
    if variable.is_bare:
        return [float(row.cells[variable.expression.name])]
    evaluation = Evaluation(variable.expression, row, variable.states)
    if variable.levels is None:
        numbers = evaluation.numbers().ravel().tolist()
        return numbers if math.isfinite(sum(numbers)) else None
    known = variable.places(evaluation.labels().levels)
    return known[0] if known and known[0] >= 0 else None


class Single:
    """Reads rows for a layout and its offsets. ``numbers`` names the columns that hold those."""

    def __init__(self, layout: Layout, offsets: Sequence[Variable], numbers: Sequence[str]) -> None:
        self._layout, self._offsets, self._numbers = layout, offsets, numbers
        self._blocks, places = [], {}
        for block in layout.blocks:
            name = block.coding[0][0]
            if len(block.coding) == 1 and layout.variables[name].is_bare:
                places[name] = block.products[0].positions[0]
            else:
                self._blocks.append(block)
        # Numbers that are terms as they stand go straight to their places, and others to the end.
        self._places = np.array([places.get(name, -1) for name in numbers], int)
        needed = dict.fromkeys(name for block in self._blocks for name, _ in block.coding)
        self._needed = {name: layout.variables[name] for name in needed}

    def read(self, cells: dict[Any, Any]) -> tuple[Array, Array | None] | None:
        """A matrix of one row, with no column for the intercept, and the offset."""
        if not (cells and _NAMES.issuperset(map(type, cells))):
            return None
        numbers = [*map(cells.get, self._numbers)]
        if not (_CELLS.issuperset(map(type, cells.values())) and ordinary(numbers)):
            return None
        x, offset = np.zeros(len(self._layout.names) + 1), None
        x[self._places] = numbers
        if self._needed or self._offsets:
            row = _Row(cells)
            try:
                values = {name: _value(variable, row) for name, variable in self._needed.items()}
                offsets = [_value(variable, row) for variable in self._offsets]
            except DataError:
                return None
            if None in offsets or None in values.values() or not self._fill(x, values):
                return None
            offset = np.array([sum(own[0] for own in offsets)]) if offsets else None
        return x[None, int(self._layout.intercept) : -1], offset

    def _fill(self, x: Array, values: Mapping[str, Any]) -> bool:
        """Write each block's entries that are not zero. False if a product is too large."""
        for _, factors, products in self._blocks:
            cell = self._cell(factors, values)
            for columns, at in products:
                entry = 1.0
                for name, k in columns:
                    entry *= values[name][k]
                if not math.isfinite(entry):
                    return False
                if cell >= 0:
                    x[at[cell]] = entry
        return True

    def _cell(self, factors: Sequence[tuple[str, bool, int]], values: Mapping[str, Any]) -> int:
        cell = 0
        for name, reduced, before in factors:
            code, reference = values[name], self._needed[name].reference
            if reduced and code == reference:
                return -1
            cell += before * (code - (reduced and code > reference))
        return cell
