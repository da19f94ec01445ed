"""Learning a formula's transforms again from some of its rows."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from raphson.arrays import Array
from raphson.formula.evaluate import Evaluation
from raphson.formula.layout import Variable
from raphson.formula.rows import Rows, reads
from raphson.formula.spec import Spec
from raphson.formula.transforms import Scale
from raphson.tables.columns import Table


def learns_from_rows(spec: Spec) -> bool:
    return any(map(_learns, (*spec.predictors.values(), *spec.offsets)))


def _learns(variable: Variable) -> bool:
    return variable.vocabulary.options.learns if variable.vocabulary else bool(variable.states)


def _rows(variable: Variable, table: Table, chosen: Array) -> Rows:
    rows = Rows(table)
    for name, kind in reads(variable.expression.root):
        rows.read(name, kind)
    rows.keep(chosen)
    return rows


def _flattened(variable: Variable, table: Table, chosen: Array) -> Variable | None:
    """If this is a ``scale`` that is constant in the chosen rows, the same centred there.

    They then see a column of zeros, as they do for a level that they lack.
    """
    if not (variable.states and isinstance(variable.expression.root.value, Scale)):
        return None
    rows = _rows(variable, table, chosen)
    values = Evaluation(variable.expression, rows, variable.states).numbers()
    *inner, (centre, spread) = variable.states
    flat = replace(variable, states=(*inner, (centre + spread * float(values[0]), spread)))
    return None if np.ptp(values) else flat


def relearnt(spec: Spec, table: Table, chosen: Array, frequency: Array | None) -> Spec:
    """The spec with the centres, scales, knots and so on of the indexed rows alone.

    Levels are kept. One that these rows lack has a column of zeros among them. A word that they
    would not have taught keeps its column too, which is zero in every row.
    """

    def again(variable: Variable) -> Variable:
        if not _learns(variable):
            return variable
        rows = _rows(variable, table, chosen)
        rows.frequency = frequency
        if variable.vocabulary:
            texts = rows.texts(variable.expression.columns[0])
            return replace(variable, vocabulary=variable.vocabulary.relearnt(texts, frequency))
        evaluation = Evaluation(variable.expression, rows)
        evaluation.numbers()
        return replace(variable, states=tuple(evaluation.learnt))

    predictors = {
        name: _flattened(each, table, chosen) or again(each)
        for name, each in spec.predictors.items()
    }
    return replace(spec, predictors=predictors, offsets=tuple(map(again, spec.offsets)))
