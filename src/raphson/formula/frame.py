"""Learning a formula from a table: which rows count, and what each variable is."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import reduce

import numpy as np

from raphson.arrays import Array
from raphson.design import Design
from raphson.errors import DataError
from raphson.formula import levels
from raphson.formula.evaluate import Evaluation
from raphson.formula.expressions import Expression
from raphson.formula.grammar import Expanded, expand
from raphson.formula.layout import Variable
from raphson.formula.rows import Rows, reads, union
from raphson.formula.spec import Spec, total
from raphson.tables.columns import Column, Labels, Numbers, Table


@dataclass(frozen=True, eq=False)
class Frame:
    """The rows that a model is fitted to.

    ``kept`` has their indices in the table, or is None for all rows. ``missing`` counts the
    rows left out by column, and ``factors`` has the categorical predictors. ``reference_chosen``
    says that the formula put one of the response's levels first. ``values`` has each
    predictor's numbers, codes or sparse columns, from which a layout makes a design.
    """

    spec: Spec
    design: Design
    response: Column
    response_name: str
    offset: Array | None
    kept: Array | None
    missing: dict[str, int]
    factors: dict[str, Labels]
    reference_chosen: bool
    values: dict[str, Array]


def learn(
    formula: str,
    table: Table,
    *,
    reserved: Collection[str] = (),
    also_missing: Mapping[str, Array] = {},
    absent: Array | None = None,
    frequency: Array | None = None,
) -> Frame:
    """Evaluate a formula on a table's complete rows, learning levels and transforms from them.

    ``.`` leaves out the ``reserved`` columns. ``also_missing`` has masks of the rows that lack
    something outside the formula, such as a weight. Rows in the mask ``absent`` are left out
    without being counted. What is learnt is as if each row were there ``frequency`` times.
    """
    model = expand(formula, table, reserved)
    rows, categorical = read_rows(model, table, frequency)
    missing = keep_complete(rows, also_missing, absent)
    if rows.count == 0:
        raise no_rows(table.n_rows, missing, 0 if absent is None else int(absent.sum()))

    response = _response(model.response, rows, model.response.name in categorical)
    predictors, values, factors = {}, {}, {}
    for name, expression in model.variables.items():
        if name in categorical:
            predictors[name], factors[name] = _factor(expression, rows)
            values[name] = factors[name].codes
        elif expression.root.op == "words":
            predictors[name], values[name] = learn_words(expression, rows)
        else:
            predictors[name], values[name] = learn_numbers(expression, rows)
    offsets = [learn_numbers(expression, rows) for expression in model.offsets]
    spec = Spec(
        formula,
        model.intercept,
        tuple(model.terms),
        predictors,
        tuple(variable for variable, _ in offsets),
        tuple(
            name
            for (name, _), column in rows.columns.items()
            if isinstance(column, Numbers) and column.kind == "date"
        ),
    )
    design = spec.layout.design(values, rows.count)
    offset = total([vector for _, vector in offsets])
    name, chosen = model.response.name, model.response.chooses_reference
    return Frame(spec, design, response, name, offset, rows.kept, missing, factors, chosen, values)


def read_rows(model: Expanded, table: Table, frequency: Array | None) -> tuple[Rows, set[str]]:
    """The columns that a model reads, and the names of its variables that are factors."""
    rows, categorical = Rows(table, frequency), set()
    for expression in model.expressions:
        root = expression.root
        if root.op == "C" or (root.op == "column" and rows.is_factor(root.value)):
            categorical.add(expression.name)
        for name, kind in reads(root, expression.name in categorical):
            rows.read(name, kind)
    return rows, categorical


def keep_complete(
    rows: Rows, also_missing: Mapping[str, Array], absent: Array | None
) -> dict[str, int]:
    """Narrow the rows to those that count, and say how many each column cost."""
    masks = rows.missing()
    for name, mask in also_missing.items():
        masks[name] = mask | masks.get(name, False)
    counts = {
        name: count
        for name, mask in masks.items()
        if (count := int(np.count_nonzero(mask if absent is None else mask & ~absent)))
    }
    dropped = reduce(union, masks.values(), absent)
    if dropped is not None and dropped.any():
        rows.keep(np.flatnonzero(~dropped))
    refuse_infinities(rows)
    return counts


def no_rows(given: int, missing: Mapping[str, int], weightless: int) -> DataError:
    if given == 0:
        return DataError("The table has no rows.")
    worst = sorted(missing, key=missing.__getitem__, reverse=True)[:5]
    causes = [f'{missing[name]:,} are missing "{name}"' for name in worst]
    causes += [f"{weightless:,} have a weight of zero"] * (weightless > 0)
    return DataError(f"No rows are left to fit: of {given:,}, {', '.join(causes)}.")


def refuse_infinities(rows: Rows) -> None:
    for (name, _), column in rows.columns.items():
        if isinstance(column, Numbers) and name not in rows.finite:
            if (infinite := np.isinf(column.values)).any():
                row = int(infinite.argmax())
                raise _infinite(name, column.values[row], rows.locate(row))
            rows.finite.add(name)


def _infinite(name: str, value: object, place: str) -> DataError:
    return DataError(
        f'Column "{name}" has the infinite value {value} in {place}. '
        "Correct it, or mark it as missing."
    )


def learn_numbers(expression: Expression, rows: Rows) -> tuple[Variable, Array]:
    evaluation = Evaluation(expression, rows)
    values = evaluation.numbers()
    return Variable(expression, tuple(evaluation.learnt)), values


def learn_words(expression: Expression, rows: Rows) -> tuple[Variable, Array]:
    texts = rows.texts(expression.columns[0])
    try:
        vocabulary, columns = expression.root.value.learn(texts, rows.frequency)
    except DataError as error:
        raise DataError(f"Cannot use {expression.name}: {error}") from None
    return Variable(expression, vocabulary=vocabulary), columns


def _factor(expression: Expression, rows: Rows, response: bool = False) -> tuple[Variable, Labels]:
    evaluation = Evaluation(expression, rows)
    labels = checked_labels(expression, evaluation.labels(), rows)
    labels, reference = settled(expression, labels, rows.observations, response)
    return Variable(expression, tuple(evaluation.learnt), labels.levels, reference), labels


def checked_labels(expression: Expression, labels: Labels, rows: Rows) -> Labels:
    """A factor's levels in use, once no row is found to hold one that cannot be meant."""
    labels = levels.drop_unused(labels)
    for code, level in enumerate(labels.levels):
        if isinstance(level, float) and math.isinf(level):
            row = int(np.argmax(labels.codes == code))
            raise _infinite(expression.columns[0], level, rows.locate(row))
    if expression.root.op != "C":
        levels.refuse_cell_errors(expression.root.value, labels, rows.locate)
    return labels


def settled(
    expression: Expression, labels: Labels, observations: int, response: bool
) -> tuple[Labels, int]:
    """A factor and its reference, judged by the levels of all the rows. A response's is first."""
    name, reference = expression.name, 0
    if expression.root.op != "C":
        labels = levels.merge_answers(labels) if response else labels
        levels.refuse_accidents(expression.root.value, labels, observations)
    elif (wanted := expression.root.value) is not None:
        (reference,) = levels.match([wanted], labels.levels)
        if reference < 0:
            raise DataError(
                f"Cannot use {name}: no fitted row has the level {levels.show([wanted])}. "
                f"The levels are {levels.show(labels.levels, 10)}."
            )
    if len(labels.levels) == 1 and not response:
        raise DataError(
            f'The factor "{name}" has only the level {levels.show(labels.levels)} in the rows '
            "that are fitted, so there is nothing to compare. Leave it out of the formula."
        )
    if response and reference:
        others = list(labels.levels)
        return levels.reorder(labels, [others.pop(reference), *others]), 0
    return labels, reference


def _response(expression: Expression, rows: Rows, categorical: bool) -> Column:
    if categorical:
        return _factor(expression, rows, response=True)[1]
    return Evaluation(expression, rows).column()
