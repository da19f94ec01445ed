"""Learning a formula from a table in parts, by summaries that merge.

A pass summarises whatever the states known so far allow. One is enough, unless a transform is
inside another call or a spline's knots are quantiles of very many distinct values.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from raphson.arrays import Array
from raphson.design import Design
from raphson.formula import expressions, levels
from raphson.formula.evaluate import Evaluation, cannot_use, checked_state, no_such_level
from raphson.formula.expressions import Expression, Node
from raphson.formula.frame import checked_labels, settled
from raphson.formula.grammar import Expanded, parse, written
from raphson.formula.layout import Variable
from raphson.formula.ranks import Histogram, Search
from raphson.formula.rows import Rows
from raphson.formula.spec import Spec, total
from raphson.formula.summaries import Agreed, Findings, Quadrature, Total, Typical
from raphson.formula.transforms import Center, Poly, Spline, State
from raphson.formula.united import Lookup, Seen
from raphson.formula.words import Vocabulary, Words, hashed_counts, texts_with
from raphson.tables.columns import Column, Labels, Level, Numbers

BUCKETS = 2**18


def hashed(formula: str) -> str:
    """The formula with buckets for every ``words()``, since a vocabulary grows with the rows."""
    for found in parse(formula).operands.values():
        if found.root.op != "words" or found.root.value.buckets:
            continue
        if found.root.value.min_count > 1:
            raise cannot_use(
                found, "words are hashed when the rows come in parts, so leave out min_count."
            )
        options = replace(found.root.value, buckets=BUCKETS)
        given = [
            f"{option.name}={getattr(options, option.name)}"
            for option in fields(Words)
            if getattr(options, option.name) != option.default
        ]
        text = written(expressions.column(found.columns[0]))
        formula = formula.replace(written(found), f"words({text}, {', '.join(given)})")
    return formula


class _Part(Evaluation):
    """An evaluation that checks rows as learning does, with states that all parts agreed on."""

    def __init__(self, expression: Expression, rows: Rows, states: Mapping[Node, State]) -> None:
        super().__init__(expression, rows)
        self._states = states

    def argument(self, node: Node) -> Array:
        return self._checked(self._value(node.args[0]))

    def _value(self, node: Node) -> Array:
        if node.op == "transform":
            return np.asarray(node.value.apply(self.argument(node), self._states[node]))
        return super()._value(node)

    def _lacks(self, name: str, level: str, known: Sequence[Level]) -> None:
        """Another part may have it."""


@dataclass(frozen=True, eq=False)
class _Compared:
    """Whether some part has the level that a column is compared with, and a few that it has."""

    found: bool
    few: tuple[Level, ...]

    @classmethod
    def merged(cls, parts: Sequence[_Compared]) -> _Compared:
        few = sorted({level for part in parts for level in part.few}, key=str)
        return cls(any(part.found for part in parts), tuple(few[:6]))


@dataclass(eq=False)
class Draft:
    """A formula while it is learnt. ``described`` has the variables that need no further pass."""

    formula: str
    model: Expanded
    states: dict[Node, State] = field(default_factory=dict)
    searches: dict[Node, Search] = field(default_factory=dict)
    described: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        for _, node in self._nodes("transform"):
            if isinstance(node.value, Poly) and node.value.raw:
                self.states[node] = ()

    def _nodes(self, op: str) -> list[tuple[Expression, Node]]:
        every = self.model.expressions
        return [(found, node) for found in every for node in found.root.walk() if node.op == op]

    def _knows(self, root: Node) -> bool:
        return all(node in self.states for node in root.walk() if node.op == "transform")

    @property
    def done(self) -> bool:
        learnt = all(node in self.states for _, node in self._nodes("transform"))
        return learnt and len(self.described) == len(self.model.variables)

    def survey(self, rows: Rows, categorical: set[str]) -> Findings:
        """What some complete rows, at least one, can add to what is known."""
        found = self._kinds(rows, categorical)
        for _, node in self._nodes("is"):
            own = rows.labels(node.args[0].value).levels
            found[node] = _Compared(0 in levels.match(own, [node.value]), own[:6])
        for expression, node in self._nodes("transform"):
            if node not in self.states and node not in found and self._knows(node.args[0]):
                x = _Part(expression, rows, self.states).argument(node)
                found[node] = self._summary(node, x, rows.frequency)
        for name, expression in self.model.variables.items():
            root = expression.root
            ready = self._knows(root.args[0] if root.op == "transform" else root)
            if ready and name not in self.described:
                found["variable", name] = self._description(expression, rows, name in categorical)
        return found

    def _kinds(self, rows: Rows, categorical: set[str]) -> Findings:
        found: Findings = {}
        for expression in (self.model.response, *self.model.variables.values()):
            if expression.root.op == "column":
                name, advice = (
                    expression.name,
                    f"If it is a factor, write C({written(expression)}).",
                )
                holds = "labels" if name in categorical else "numbers"
                found["role", name] = Agreed(f'Column "{name}"', holds, rows.locate(0), advice)
        for (name, _), column in rows.columns.items():
            if isinstance(column, Numbers):
                holds = "dates" if column.kind == "date" else "numbers"
                found["kind", name] = Agreed(f'Column "{name}"', holds, rows.locate(0))
        return found

    def _summary(self, node: Node, x: Array, counts: Array | None) -> Any:
        if node in self.searches:
            return self.searches[node].histogram(x, counts)
        if isinstance(node.value, Spline):
            return Histogram.of(x, counts)
        size = 1 if isinstance(node.value, Center) else 1 + getattr(node.value, "degree", 1)
        return Quadrature.of(x, counts, size)

    def _description(self, expression: Expression, rows: Rows, categorical: bool) -> Any:
        root, part = expression.root, _Part(expression, rows, self.states)
        if categorical:
            checked_labels(expression, labels := part.labels(), rows)
            return Seen.of(labels, expression.name)
        if root.op != "words":
            x = part.argument(root) if root.op == "transform" else part.numbers()
            return Typical.of(x[:, None])
        if not root.value.tfidf:
            return Total(0)
        texts = rows.texts(expression.columns[0])
        counts = hashed_counts(texts, root.value.buckets, root.value.ngrams)
        return Total(texts_with(counts, rows.frequency))

    def absorb(self, found: Findings) -> None:
        """Take in the merged findings of a pass."""
        for expression, node in self._nodes("is"):
            if not found[node].found:
                raise no_such_level(expression, node.args[0].value, node.value, found[node].few)
        pending = {node: own for own, node in self._nodes("transform")[::-1] if node in found}
        for node, expression in reversed(pending.items()):
            summary, transform = found[node], node.value
            if isinstance(summary, Quadrature):
                learn = partial(transform.learn, summary.points, summary.weights)
            else:
                search = self.searches.get(node)
                search = (
                    search.narrowed(summary) if search else Search.begun(summary, transform.shares)
                )
                self.searches[node] = search
                if search.quantiles is None:
                    continue
                learn = partial(transform.placed, *search.ends, search.quantiles)
            self.states[node] = checked_state(expression, transform, learn)
        self.described |= {name for name in self.model.variables if ("variable", name) in found}

    def response(self, rows: Rows, categorical: set[str]) -> Column | None:
        """None while it awaits a state."""
        expression = self.model.response
        if not self._knows(expression.root):
            return None
        part = _Part(expression, rows, self.states)
        if expression.name not in categorical:
            return part.column()
        checked_labels(expression, labels := part.labels(), rows)
        return labels

    def finished(self, found: Findings, observations: int) -> Encoding:
        """The result, given the findings of every pass."""
        predictors, lookups, typical = {}, {}, {}
        for name, expression in self.model.variables.items():
            variable, summary = self._variable(expression), found["variable", name]
            root = expression.root
            if isinstance(summary, Seen):
                spellings, labels = summary.united()
                labels, reference = settled(expression, labels, observations, response=False)
                variable = replace(variable, levels=labels.levels, reference=reference)
                lookups[name] = Lookup(dict(zip(spellings, labels.codes.tolist(), strict=True)))
                typical[name] = np.zeros(1, np.int32)
            elif root.op == "words":
                options = root.value
                idf = options.weights_given(summary.value, observations) if options.tfidf else None
                variable = replace(variable, vocabulary=Vocabulary(options, (), idf))
                typical[name] = sparse.csr_array((1, options.buckets))
            elif root.op == "transform":
                typical[name] = np.nan_to_num(root.value.apply(summary.values, self.states[root]))
            else:
                typical[name] = summary.values
            predictors[name] = variable
        kinds = [(key, kind) for key, kind in found.items() if isinstance(kind, Agreed)]
        dates = tuple(key[1] for key, kind in kinds if kind.value == "dates")  # type: ignore[index]
        model, offsets = self.model, tuple(map(self._variable, self.model.offsets))
        spec = Spec(self.formula, model.intercept, tuple(model.terms), predictors, offsets, dates)
        return Encoding(spec, self.states, lookups, typical)

    def _variable(self, expression: Expression) -> Variable:
        nodes = (node for node in expression.root.walk() if node.op == "transform")
        return Variable(expression, tuple(self.states[node] for node in nodes))


@dataclass(frozen=True, eq=False)
class Encoding:
    """A learnt formula, for the parts that it was learnt from. ``typical`` is one made-up row."""

    spec: Spec
    states: Mapping[Node, State]
    lookups: Mapping[str, Lookup]
    typical: Mapping[str, Any]

    def example(self, n_rows: int) -> Design:
        """The design of the typical row, or of no row."""
        values = {
            name: row[:n_rows] if sparse.issparse(row) else row[..., :n_rows]
            for name, row in self.typical.items()
        }
        return self.spec.layout.design(values, n_rows)

    def factors(self) -> dict[str, Labels]:
        """The categorical predictors, with no rows."""
        predictors = self.spec.predictors.items()
        return {name: Labels(np.empty(0, int), v.levels) for name, v in predictors if v.levels}

    def encode(self, rows: Rows) -> tuple[Design, Array | None]:
        """The design and the offset of some complete rows."""
        values = {name: self._values(v, rows) for name, v in self.spec.predictors.items()}
        offset = total([self._values(variable, rows) for variable in self.spec.offsets])
        return self.spec.layout.design(values, rows.count), offset

    def _values(self, variable: Variable, rows: Rows) -> Any:
        expression = variable.expression
        if variable.vocabulary:
            return variable.vocabulary.columns(rows.texts(expression.columns[0]))
        part = _Part(expression, rows, self.states)
        return self.lookups[expression.name](part.labels()) if variable.levels else part.numbers()
