"""A formula's columns in a stream, where every cell of factors gets its own when it appears."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse

from raphson.arrays import Array
from raphson.errors import DataError
from raphson.formula import Spec, limits
from raphson.formula.evaluate import Evaluation
from raphson.formula.expressions import Expression
from raphson.formula.frame import learn_numbers, learn_words, refuse_infinities
from raphson.formula.grammar import Expanded, Term
from raphson.formula.layout import Variable, multiply
from raphson.formula.levels import refuse_cell_errors
from raphson.formula.rows import Rows, not_finite, reads
from raphson.formula.spec import total
from raphson.online.levels import Levels
from raphson.online.run import Cells
from raphson.tables import Numbers

BUCKETS = 2**18
FIRST_BATCH = 30  # the fewest rows from which a transform is learnt
_SLOTS = 48


def hashed(expression: Expression) -> Expression:
    """A stream has no vocabulary in advance, so ``words()`` is hashed whether or not it says so."""
    root = expression.root
    if root.op != "words" or root.value.buckets:
        return expression
    if root.value.min_count > 1:
        raise DataError(f"Cannot use {expression.name}: a stream's words are hashed, and all kept.")
    return replace(expression, root=replace(root, value=replace(root.value, buckets=BUCKETS)))


def read(rows: Rows, expression: Expression, as_labels: bool) -> None:
    for name, kind in reads(expression.root, as_labels):
        rows.read(name, kind)


def _learnt(expression: Expression, rows: Rows) -> Variable:
    root = expression.root
    plain = all(getattr(transform, "raw", False) for transform in expression.transforms)
    if rows.count < FIRST_BATCH and (root.value.learns if root.op == "words" else not plain):
        raise DataError(
            f"{expression.name} is learnt from the first batch, which needs {FIRST_BATCH} complete "
            f"rows or more and has {rows.count}. Begin with a larger batch. Columns are rescaled "
            "for you, so x and poly(x, 2, raw=True) will do for scale(x) and poly(x, 2)."
        )
    return (learn_words if root.op == "words" else learn_numbers)(expression, rows)[0]


class Terms:
    """The columns are: numeric terms, ``dense`` less those for cells, the intercept, words, cells.

    Factors are coded with all their levels, so that a new first level changes only the report.
    A cell that multiplies a number is nearly collinear with the cell alone, so the first few such
    take dense columns, whose correlations are learnt.
    """

    def __init__(
        self,
        formula: str,
        intercept: bool,
        structure: Sequence[Term],
        variables: Mapping[str, Variable],
        factors: Mapping[str, Levels],
        offsets: Sequence[Variable],
        dates: Sequence[str],
    ) -> None:
        self.formula, self.intercept, self.structure = formula, intercept, tuple(structure)
        self.variables, self.factors = variables, factors
        self.offsets, self.dates = tuple(offsets), tuple(dates)
        self.cells: dict[tuple[int, ...], int] = {}  # by the term's place and its factors' codes
        self.crossed = [[name for name in term if name in factors] for term in structure]
        self.widths = [
            math.prod(variables[name].width(False) for name in term if name not in factors)
            for term in structure
        ]
        wordy = [any(variables[name].vocabulary for name in term) for term in structure]
        if any(words and len(term) > 1 for words, term in zip(wordy, structure, strict=True)):
            raise DataError("words() cannot be in an interaction. Add it as a term, with +.")
        mixed = [
            set(own)
            for own, t in zip(self.crossed, structure, strict=True)
            if 0 < len(own) < len(t)
        ]
        self._slotted = [
            bool(own) and (not intercept or any(set(own) <= other for other in mixed))
            for own in self.crossed
        ]
        self.starts: dict[int, int] = {}  # of the terms without factors
        self.numeric = self._place(
            [k for k, own in enumerate(self.crossed) if not (own or wordy[k])], 0
        )
        self.dense = self.numeric + _SLOTS * any(self._slotted)
        self.width = self._place([k for k, words in enumerate(wordy) if words], self.dense + 1)
        self._slot = self.numeric
        limits.check(self.numeric, limits.NUMERIC_COLUMNS, "numeric columns")
        limits.check(self.width - self.dense - 1, limits.WORDS, "words", "Use fewer buckets.")

    def _place(self, terms: list[int], start: int) -> int:
        for k in terms:
            self.starts[k], start = start, start + self.widths[k]
        return start

    @staticmethod
    def factors_among(model: Expanded, rows: Rows) -> set[str]:
        """Read the first rows' columns, letting the table say which are factors."""
        factors = set()
        for expression in (*model.variables.values(), *model.offsets):
            root = expression.root
            if root.op == "C" or (root.op == "column" and rows.is_factor(root.value)):
                factors.add(expression.name)
            read(rows, expression, expression.name in factors)
        return factors

    @classmethod
    def begin(cls, formula: str, model: Expanded, factors: Collection[str], rows: Rows) -> Terms:
        refuse_infinities(rows)
        variables = {
            name: Variable(expression) if name in factors else _learnt(hashed(expression), rows)
            for name, expression in model.variables.items()
        }
        for name in factors:  # a factor may be made of a transform
            if model.variables[name].transforms:
                variables[name] = _learnt(model.variables[name], rows)
        levels = {name: Levels() for name in variables if name in factors}
        offsets = [_learnt(expression, rows) for expression in model.offsets]
        dates = [name for (name, _), c in rows.columns.items() if _is_date(c)]
        return cls(formula, model.intercept, model.terms, variables, levels, offsets, dates)

    def read(self, rows: Rows) -> None:
        for variable in (*self.variables.values(), *self.offsets):
            read(rows, variable.expression, variable.expression.name in self.factors)

    def column(self, cell: tuple[int, ...]) -> int:
        """The first of a cell's columns, which a new one is given."""
        if cell not in self.cells:
            width = self.widths[cell[0]]
            if self._slotted[cell[0]] and self._slot + width <= self.dense:
                self.cells[cell], self._slot = self._slot, self._slot + width
            else:
                self.cells[cell], self.width = self.width, self.width + width
        return self.cells[cell]

    def bookmark(self) -> Callable[[], None]:
        """A function that forgets the levels and cells that arrive from now on."""
        count, ends = len(self.cells), (self._slot, self.width)
        factors = [levels.bookmark() for levels in self.factors.values()]

        def undo() -> None:
            self._slot, self.width = ends
            while len(self.cells) > count:
                self.cells.popitem()
            for forget in factors:
                forget()

        return undo

    def _values(self, variable: Variable, rows: Rows) -> Any:
        expression = variable.expression
        if variable.vocabulary:
            return variable.vocabulary.columns(rows.texts(expression.columns[0]))
        evaluation = Evaluation(expression, rows, variable.states)
        if expression.name in self.factors:
            labels = evaluation.labels()
            infinite = [level in (math.inf, -math.inf) for level in labels.levels]
            bad: Array | None = np.append(infinite, True)[labels.codes]
            if bad is not None and not bad.any():
                refuse_cell_errors(expression.name, labels, rows.locate)
                return self.factors[expression.name].encode(labels)
        elif (bad := not_finite(values := evaluation.numbers())) is None:
            return values
        assert bad is not None
        raise DataError(
            f"Cannot use {expression.name}: it is not finite in {rows.locate(int(bad.argmax()))}. "
            "Correct or leave out such rows, or change the term."
        )

    def encode(self, rows: Rows) -> tuple[Cells, Array | None]:
        """The cells and the offset of complete rows. New levels are taken in."""
        refuse_infinities(rows)
        for (name, kind), column in rows.columns.items():
            if kind == "numbers" and _is_date(column) != (name in self.dates):
                raise DataError(f'Column "{name}" has held both dates and numbers.')
        values = {name: self._values(variable, rows) for name, variable in self.variables.items()}
        n, counts = rows.count, [[len(self.factors[f].seen) for f in own] for own in self.crossed]
        size = sum(math.prod(c) * width for c, width in zip(counts, self.widths, strict=True) if c)
        limits.check(size, limits.COLUMNS, "columns", "Leave out the factor with most levels.")
        x, columns, scales, words = np.empty((n, self.numeric)), [], [], []
        for k, term in enumerate(self.structure):
            if self.variables[term[0]].vocabulary:
                own = values[term[0]]
                parts = own.data, own.indices.astype(np.int64) + self.starts[k], own.indptr
                words.append(sparse.csr_array(parts, (n, self.starts[k] + self.widths[k])))
                continue
            first = self._first_columns(k, values, counts[k]) if counts[k] else self.starts[k]
            numbers = [np.atleast_2d(values[name]) for name in term if name not in self.factors]
            for j, chosen in enumerate(product(*numbers)):
                vector = multiply(list(chosen), ":".join(term))
                if counts[k]:
                    columns.append(first + j)
                    scales.append(np.ones(n) if vector is None else vector)
                else:
                    x[:, first + j] = vector
        flat = np.array(columns, np.int64).T.ravel(), np.array(scales, float).T.ravel()
        cells = Cells(x, np.arange(n + 1) * len(columns), *flat)
        if words:
            whole = sparse.csr_array((flat[1], flat[0], cells.starts), (n, self.width))
            for part in words:
                part.resize(whole.shape)
                whole = whole + part
            cells = Cells.of(x, whole, 0)
        return cells, total([self._values(variable, rows) for variable in self.offsets])

    def _first_columns(self, k: int, values: Mapping[str, Array], counts: list[int]) -> Array:
        flat = np.ravel_multi_index([values[name] for name in self.crossed[k]], counts)
        distinct, inverse = np.unique(flat, return_inverse=True)
        codes = np.transpose(np.unravel_index(distinct, counts)).tolist()
        return np.array([self.column((k, *cell)) for cell in codes])[inverse]

    def spec(self) -> Spec:
        """The recipe that a fit to the rows so far would have had."""
        variables = dict(self.variables)
        for name, levels in self.factors.items():
            root, order = variables[name].expression.root, levels.order().tolist()
            wanted = levels.find(root.value) if root.op == "C" and root.value is not None else -1
            reference = order.index(wanted) if wanted >= 0 else 0
            variables[name] = replace(variables[name], levels=levels.ordered(), reference=reference)
        return Spec(
            self.formula, self.intercept, self.structure, variables, self.offsets, self.dates
        )


def _is_date(column: object) -> bool:
    return isinstance(column, Numbers) and column.kind == "date"
