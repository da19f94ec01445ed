"""One plain row, written straight into the kernel's arrays.

Anything unusual, such as a new level or a missing value, raises one of ``UNUSUAL`` or makes the
kernel decline, and the row then takes the way of a batch.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Mapping
from operator import itemgetter
from typing import Any

import numpy as np

from raphson.formula.bags import Bag
from raphson.formula.expressions import Node
from raphson.formula.functions import FUNCTIONS
from raphson.formula.layout import Variable
from raphson.online.run import Cells
from raphson.online.terms import Terms
from raphson.tables.columns import Texts

UNUSUAL = (ArithmeticError, LookupError, TypeError, ValueError, struct.error)
Row = Mapping[str, Any]
Reader = Callable[[Row], Any]

_LONGEST = 4000  # characters of a text
_NUMBERS = (float, int, np.floating, np.integer, np.bool_)


def number(value: Any) -> float:
    if not isinstance(value, _NUMBERS) or not math.isfinite(value):
        raise TypeError
    return float(value)


def reader(node: Node) -> Reader:
    """A row's value of an expression. KeyError for an expression that has no such reader."""
    if node.op == "column":
        return lambda row: number(row[node.value])
    if node.op == "number":
        return lambda _: node.value
    args = [reader(arg) for arg in node.args]
    if node.op == "offset":
        return args[0]
    function = np.errstate(all="ignore")(FUNCTIONS[node.op][0])
    return lambda row: function(*[arg(row) for arg in args])


def _product(variables: list[Variable]) -> Reader:
    first, *others = readers = [reader(variable.expression.root) for variable in variables]
    return (lambda row: math.prod([float(each(row)) for each in readers])) if others else first


def _cell(terms: Terms, k: int) -> Reader:
    roots = [terms.variables[name].expression.root for name in terms.crossed[k]]
    roots = [root.args[0] if root.op == "C" else root for root in roots]
    keys = [itemgetter(root.value) if root.op == "column" else reader(root) for root in roots]
    codes, cells = [terms.factors[name].codes for name in terms.crossed[k]], terms.cells
    if len(keys) == 1:
        key, code = keys[0], codes[0]
        return lambda row: cells[k, code[key(row)]]
    return lambda row: cells[k, *[own[key(row)] for key, own in zip(keys, codes, strict=True)]]


class Single:
    """Reads a dict into ``cells``. Building one raises KeyError if the formula is too rich."""

    def __init__(self, terms: Terms) -> None:
        if terms.dates:
            raise KeyError(terms.dates)
        plain: list[str] = []
        self._made: list[Reader] = []
        self._columns: list[Reader] = []
        self._scales: list[tuple[int, Reader]] = []
        self._words: list[tuple[int, Variable]] = []
        for k, term in enumerate(terms.structure):
            numbers = [terms.variables[name] for name in term if name not in terms.factors]
            if terms.crossed[k]:
                if numbers:
                    self._scales.append((len(self._columns), _product(numbers)))
                self._columns.append(_cell(terms, k))
            elif numbers[0].vocabulary:
                if numbers[0].vocabulary.options.tfidf:
                    raise KeyError(term)
                self._words.append((terms.starts[k], numbers[0]))
            elif len(term) == 1 and numbers[0].expression.root.op == "column" and not self._made:
                plain.append(numbers[0].expression.root.value)
            else:
                self._made.append(_product(numbers))
        self._offsets = [reader(variable.expression.root) for variable in terms.offsets]
        self._plain: Reader = (
            itemgetter(*plain) if plain[1:] else lambda row: [row[n] for n in plain]
        )
        count = len(self._columns)
        starts, columns = np.array([0, count]), np.zeros(count, np.int64)
        self._pack = struct.Struct(f"{terms.numeric}d").pack_into
        self._raw = bytearray(8 * terms.numeric)
        self._cells = Cells(np.frombuffer(self._raw)[None], starts, columns, np.ones(count))

    def read(self, row: Row) -> tuple[Cells, float]:
        """The row's cells and its offset."""
        cells = self._cells
        self._pack(self._raw, 0, *self._plain(row), *[made(row) for made in self._made])
        for place, column in enumerate(self._columns):
            cells.columns[place] = column(row)
        for place, scale in self._scales:
            cells.values[place] = scale(row)
        if self._words:
            cells = self._with_words(row)
        return cells, sum([float(each(row)) for each in self._offsets]) if self._offsets else 0.0

    def _with_words(self, row: Row) -> Cells:
        found = dict(zip(self._cells.columns.tolist(), self._cells.values.tolist(), strict=True))
        for start, variable in self._words:
            text, options = row[variable.expression.columns[0]], variable.expression.root.value
            if type(text) is not str or len(text) > _LONGEST:
                raise TypeError
            bag = Bag.of(Texts([text]), options.ngrams)
            for column in (start + bag.checksums() % options.buckets)[bag.ids].tolist():
                found[column] = 1 if options.binary else found.get(column, 0) + 1
        columns, values = np.array(list(found), np.int64), np.array(list(found.values()), float)
        return Cells(self._cells.x, np.array([0, len(found)]), columns, values)
