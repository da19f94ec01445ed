"""A formula's variables as users think of them, and how the design changes with each."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from raphson.analysis.refit import Refit
from raphson.analysis.slopes import moves_with, slope
from raphson.arrays import Array
from raphson.design import Design
from raphson.formula import Spec, levels
from raphson.formula.evaluate import Evaluation
from raphson.formula.expressions import Node
from raphson.formula.layout import Layout, Variable
from raphson.formula.rows import Rows, reads
from raphson.tables import Level, open_table
from raphson.tables.stored import recode


@dataclass(frozen=True, eq=False)
class Columns:
    """The columns ``at`` of a design, or their derivatives, and the same of the offset."""

    design: Design
    at: Array
    offset: Array | float = 0.0


@dataclass(frozen=True, eq=False)
class Linear:
    """Variables that each enter as one column of their own, and in no other way."""

    names: list[str]
    at: Array


@dataclass(frozen=True, eq=False)
class Smooth:
    """A number. The design's derivative in it is the sum of ``slopes``."""

    name: str
    slopes: Callable[[], list[Columns]]


@dataclass(frozen=True, eq=False)
class Discrete:
    """A factor or a boolean: the reference's setting comes first, and has no name.

    If it is ``plain``, each other setting only switches on its own column.
    """

    names: list[str]
    observed: Callable[[], Columns]
    settings: list[Callable[[], Columns]]
    plain: bool


def _own_column(variable: Variable) -> str | None:
    """The column, if the variable is just that or C() of it."""
    root = variable.expression.root
    inner = root.args[0] if root.op == "C" else root
    return inner.value if inner.op == "column" else None


def _with_level(node: Node, column: str, level: Level) -> Node:
    if node.op == "is" and node.args[0].value == column:
        return Node("number", value=float(levels.match([level], [node.value]) == [0]))
    if node.op == "column" and node.value == column:
        return Node("number", value=float(levels.match([level], [False, True]) == [1] or level))
    return replace(node, args=tuple(_with_level(arg, column, level) for arg in node.args))


class Variables:
    """The fitted rows of a formula model."""

    def __init__(self, spec: Spec, refit: Refit) -> None:
        self._spec, self._factors = spec, refit.inputs.factors
        self._extras = {
            role: given for role, given in refit.request.extras.items() if isinstance(given, str)
        }
        self._rows = rows = Rows(open_table(refit.request.data, spec.variables))
        for variable in (*spec.predictors.values(), *spec.offsets):
            for name, kind in reads(variable.expression.root, variable.levels is not None):
                rows.read(name, kind)
        if refit.inputs.kept is not None:
            rows.keep(refit.inputs.kept)

    def __iter__(self) -> Iterator[Linear | Smooth | Discrete]:
        """Each column in the formula's order; a step such as I(x > 3) stands for itself."""
        predictors, done = self._spec.predictors, set()
        for key, variable in predictors.items():
            if variable.vocabulary:  # a text has neither a slope nor a reference to change from
                continue
            reached = False
            for column in variable.expression.columns:
                discrete = self._levels(column)
                if discrete or moves_with(variable.expression.root, column):
                    reached = True
                    if column not in done:
                        done.add(column)
                        yield (
                            self._discrete(column, *discrete) if discrete else self._number(column)
                        )
            if not reached:
                yield self._step(key)

    def _users(self, column: str) -> list[str]:
        variables = self._spec.predictors.items()
        return [k for k, v in variables if column in v.expression.columns and not v.vocabulary]

    def _alone(self, column: str) -> bool:
        """Whether the column is one term as it stands, and is in nothing else."""
        spec, (key, *others) = self._spec, self._users(column)
        offsets = [name for v in spec.offsets for name in v.expression.columns]
        offsets += [self._extras.get(role, "") for role in ("offset", "exposure")]
        terms = [tuple(term) for term in spec.structure if key in term]
        own = _own_column(spec.predictors[key]) == column
        return own and not others and column not in offsets and terms == [(key,)]

    def _levels(self, column: str) -> tuple[list[str], list[Level]] | None:
        """The names of a factor's or a boolean's changes, and its levels."""
        for key in self._users(column):
            variable = self._spec.predictors[key]
            if variable.levels is not None and _own_column(variable) == column:
                others = list(variable.levels)
                return variable.names(True), [others.pop(variable.reference), *others]
        if getattr(self._rows.columns.get((column, "numbers")), "kind", "") == "boolean":
            return [column], [False, True]
        return None

    def _value(self, variable: Variable, setting: tuple[str, Level] | None = None) -> Array:
        """A variable's numbers or codes, as observed or with one column set to a level."""
        expression = variable.expression
        if variable.levels is not None and setting is None:
            return self._factors[expression.name].codes
        if variable.levels is not None and setting and _own_column(variable):
            return self._constant(levels.match([setting[1]], variable.levels)[0])
        if setting:
            expression = replace(expression, root=_with_level(expression.root, *setting))
        evaluation = Evaluation(expression, self._rows, variable.states)
        if variable.levels is None:
            return evaluation.numbers()
        labels = evaluation.labels()
        return recode(labels.codes, levels.match(labels.levels, variable.levels))

    def _constant(self, value: float) -> Array:
        return np.full(self._rows.count, value)

    def _columns(self, keys: list[str], given: Mapping[str, Array]) -> Columns:
        """The terms that hold any of these predictors, with some predictors' values given."""
        spec = self._spec

        def numeric(term: Any) -> frozenset[str]:
            return frozenset(key for key in term if spec.predictors[key].levels is None)

        every = dict(zip(spec.terms, filter(None, spec.structure), strict=True))
        wanted = [name for name, term in every.items() if set(term) & set(keys)]
        # How a term codes its factors depends on the other terms with the same numbers.
        kinds = {numeric(every[name]) for name in wanted}
        terms = {name: term for name, term in every.items() if numeric(term) in kinds}
        values = {
            key: given[key] if key in given else self._value(spec.predictors[key])
            for key in {key for term in terms.values() for key in term}
        }
        layout = Layout(spec.predictors, list(terms.values()), spec.intercept)
        keep = np.zeros(len(layout.names), bool)
        keep[np.concatenate([layout.terms[name] for name in wanted])] = True
        design = layout.design(values, self._rows.count).select(keep)
        return Columns(design, np.concatenate([spec.terms[name] for name in wanted]))

    def _discrete(self, column: str, names: list[str], choices: list[Level]) -> Discrete:
        spec, keys = self._spec, self._users(column)
        offsets = [v for v in spec.offsets if column in v.expression.columns]

        def at(setting: tuple[str, Level] | None) -> Columns:
            given = {key: self._value(spec.predictors[key], setting) for key in keys}
            offset = sum((self._value(variable, setting) for variable in offsets), 0.0)
            return replace(self._columns(keys, given), offset=offset)

        settings: list[Callable[[], Columns]] = [partial(at, (column, c)) for c in choices]
        plain = self._alone(column) and len(spec.terms[keys[0]]) == len(names)
        return Discrete(names, partial(at, None), settings, plain)

    def _number(self, column: str) -> Linear | Smooth:
        spec = self._spec
        if self._alone(column):
            return Linear([column], spec.terms[self._users(column)[0]])

        def slopes() -> list[Columns]:
            found, offset = [], self._constant(self._extras.get("offset") == column) * 1.0
            if self._extras.get("exposure") == column:
                offset += 1 / self._rows.numbers(column).values
            for variable in spec.offsets:
                offset += slope(variable, self._rows, column)
            for key, variable in spec.predictors.items():
                if moves_with(variable.expression.root, column):
                    # An infinite slope, as of sqrt at 0, spoils the effect by way of the offset.
                    change = slope(variable, self._rows, column)
                    offset += 0 * np.atleast_2d(change).sum(axis=0)
                    finite = np.where(np.isfinite(change), change, 0)
                    found.append(self._columns([key], {key: finite}))
            return [replace(found[0], offset=offset), *found[1:]]

        return Smooth(column, slopes)

    def _step(self, key: str) -> Smooth | Discrete:
        variable = self._spec.predictors[key]

        def at(value: float) -> Columns:
            return self._columns([key], {key: self._constant(value)})

        if variable.levels is not None:
            names, codes = variable.names(True), list(range(len(variable.levels)))
            codes.insert(0, codes.pop(variable.reference))
        elif variable.expression.root.is_test:
            names, codes = [key], [0, 1]
        else:
            change = slope(variable, self._rows, None)
            return Smooth(key, lambda: [self._columns([key], {key: change})])
        settings: list[Callable[[], Columns]] = [partial(at, code) for code in codes]
        return Discrete(names, partial(self._columns, [key], {}), settings, False)
