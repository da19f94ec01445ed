"""What a formula learnt from the fitted rows, and its use on new ones."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any, Literal

import numpy as np

from raphson.arrays import Array
from raphson.design import Design
from raphson.errors import DataError
from raphson.formula import levels, storage
from raphson.formula.evaluate import Evaluation
from raphson.formula.grammar import Term, parse, written
from raphson.formula.layout import Layout, Variable
from raphson.formula.rows import Kind, Rows, not_finite, reads, union
from raphson.formula.single import Single
from raphson.formula.words import Vocabulary
from raphson.tables.columns import Numbers, Table
from raphson.tables.stored import recode

Unseen = Literal["nan", "error", "reference"]


@dataclass(frozen=True, eq=False)
class Encoded:
    """New rows, all of them. Those marked ``invalid`` hold finite values that mean nothing.

    ``problems`` has a phrase for each cause, such as '2 with a missing "age"'.
    """

    design: Design
    offset: Array | None
    invalid: Array | None
    problems: list[str]


@dataclass(frozen=True, eq=False)
class Spec:
    """The recipe that turns a table into a design. It holds no rows.

    ``structure`` lists each term's keys of ``predictors``; ``dates`` are the columns that
    held dates.
    """

    formula: str
    intercept: bool
    structure: tuple[Term, ...] = field(repr=False)
    predictors: Mapping[str, Variable] = field(repr=False)
    offsets: tuple[Variable, ...] = field(repr=False)
    dates: tuple[str, ...] = field(repr=False)
    layout: Layout = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "layout", Layout(self.predictors, self.structure, self.intercept))

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the coefficients."""
        return self.layout.names

    @property
    def terms(self) -> dict[str, Array]:
        """The coefficient indices of each term. The intercept is not a term."""
        return self.layout.terms

    @property
    def _used(self) -> tuple[Variable, ...]:
        return (*self.predictors.values(), *self.offsets)

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """The columns that a prediction needs."""
        return tuple(dict.fromkeys(name for v in self._used for name in v.expression.columns))

    @cached_property
    def reads(self) -> tuple[tuple[str, Kind], ...]:
        """Those columns, but for free text, and the kind that each has to be."""
        each = (reads(v.expression.root, v.levels is not None) for v in self._used)
        return tuple(dict.fromkeys(chain.from_iterable(each)))

    @property
    def vocabularies(self) -> dict[str, Vocabulary]:
        """The vocabulary of each ``words()`` term."""
        return {name: v.vocabulary for name, v in self.predictors.items() if v.vocabulary}

    def _saved_names(self) -> list[str]:
        """The names, but for those of words, which would only repeat a vocabulary."""
        names, wordy = list(self.names), self.vocabularies
        for term, at in reversed(self.terms.items()):
            if term in wordy:
                del names[at[0] : at[-1] + 1]
        return names

    def with_terms(self, names: Collection[str]) -> Spec:
        """The spec of the formula that has only the named terms, and the same offsets."""
        structure = tuple(term for term in self.structure if ":".join(term) in names)
        predictors = {name: self.predictors[name] for term in structure for name in term}
        parts = ["0"] * (not self.intercept)
        parts += [":".join(written(predictors[name].expression) for name in t) for t in structure]
        parts += [written(variable.expression) for variable in self.offsets]
        formula = f"{written(parse(self.formula).response)} ~ {' + '.join(parts) or '1'}"
        return Spec(formula, self.intercept, structure, predictors, self.offsets, self.dates)

    def to_json(self) -> dict[str, Any]:
        return {
            "formula": self.formula,
            "intercept": self.intercept,
            "terms": [list(term) for term in self.structure],
            "predictors": [storage.write(variable) for variable in self.predictors.values()],
            "offsets": [storage.write(variable) for variable in self.offsets],
            "dates": list(self.dates),
            "names": self._saved_names(),
        }

    @classmethod
    def from_json(cls, saved: object) -> Spec:
        """Rebuild a spec, or raise DataError if ``to_json`` could not have written this."""
        try:
            fields, names = storage.read(saved)
            spec = cls(**fields)
            storage.require(spec._saved_names() == names, "the names do not match the terms")
        except DataError as error:
            raise DataError(f"The saved formula is damaged. {error}") from None
        return spec

    def encode(self, table: Table, unseen: Unseen = "nan") -> Encoded:
        """Turn new rows into a design with the fitted columns."""
        if unseen not in ("nan", "error", "reference"):
            raise DataError(f'unseen must be "nan", "error" or "reference", not {unseen!r}.')
        rows = Rows(table)
        for name, kind in self.reads:
            if isinstance(column := rows.read(name, kind), Numbers):
                self._check_dates(name, column)
        encoder = _Encoder(rows, unseen)
        values = {name: encoder.values(variable) for name, variable in self.predictors.items()}
        offset = total([encoder.values(variable) for variable in self.offsets])
        design = self.layout.design(values, rows.count)
        return Encoded(design, offset, encoder.invalid, encoder.problems)

    @cached_property
    def _single(self) -> Single | None:
        numbers = [name for name, kind in self.reads if kind == "numbers"]
        if self.vocabularies or not set(self.dates).isdisjoint(numbers):
            return None
        return Single(self.layout, self.offsets, numbers)

    def encode_row(self, row: dict[Any, Any]) -> tuple[Array, Array | None] | None:
        """If ``encode`` would find one row and no problem: its matrix, and its offset.

        The matrix has no column for the intercept.
        """
        return self._single.read(row) if self._single else None

    def _check_dates(self, name: str, column: Numbers) -> None:
        was_date = name in self.dates
        if (column.kind == "date") != was_date and not np.isnan(column.values).all():
            then, now = ("dates", "numbers") if was_date else ("numbers", "dates")
            raise DataError(f'Column "{name}" held {then} in the fit, but holds {now} here.')


def total(offsets: list[Array]) -> Array | None:
    return np.ascontiguousarray(sum(offsets[1:], offsets[0])) if offsets else None


class _Encoder:
    """Evaluates variables on new rows, and keeps account of the rows that cannot be used."""

    def __init__(self, rows: Rows, unseen: Unseen) -> None:
        self._rows, self._unseen = rows, unseen
        self._missing = rows.missing()
        self.invalid: Array | None = None
        self.problems: list[str] = []
        for name, mask in self._missing.items():
            self._report(mask, f'a missing "{name}"')

    def values(self, variable: Variable) -> Any:
        if variable.vocabulary:
            return variable.vocabulary.columns(self._rows.texts(variable.expression.columns[0]))
        evaluation = Evaluation(variable.expression, self._rows, variable.states)
        if variable.levels is None:
            values = evaluation.numbers()
            if variable.is_bare and variable.expression.name in self._rows.finite:
                return values
            bad = not_finite(values)
            return values if bad is None else self._blank(variable, values, bad)
        labels = evaluation.labels()
        codes = recode(labels.codes, variable.places(labels.levels))
        if codes.min(initial=0) >= 0:
            return codes
        new = (codes < 0) & (labels.codes >= 0)
        if new.any():
            name = variable.expression.name
            strangers = levels.show([labels.levels[k] for k in np.unique(labels.codes[new])])
            if self._unseen == "error":
                raise DataError(
                    f'"{name}" has levels that the fit never saw ({strangers}), first in '
                    f"{self._rows.locate(int(new.argmax()))}. It saw "
                    f"{levels.show(variable.levels)}."
                )
            cause = f'an unseen level of "{name}" ({strangers})'
            cause += ", scored as the reference" * (self._unseen == "reference")
            self._report(new, cause, invalid=self._unseen == "nan")
            codes[new] = variable.reference
        return self._blank(variable, codes, codes < 0)

    def _blank(self, variable: Variable, values: Array, bad: Array) -> Array:
        unexplained = bad
        for name in variable.expression.columns:
            if (missing := self._missing.get(self._rows.table.resolve(name))) is not None:
                unexplained = unexplained & ~missing
        if unexplained.any():
            self._report(unexplained, f"no finite value of {variable.expression.name}")
        return np.where(bad, 0, values)

    def _report(self, mask: Array, cause: str, invalid: bool = True) -> None:
        self.problems.append(f"{np.count_nonzero(mask):,} with {cause}")
        if invalid:
            self.invalid = union(self.invalid, mask)
