"""Rows in which one column varies and the others keep typical values."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from raphson.arrays import Array
from raphson.formula import Spec
from raphson.formula.rows import reads
from raphson.intake.arrays import MatrixSpec
from raphson.plots.rows import Observed
from raphson.tables import Labels, Numbers
from raphson.tables.days import moments
from raphson.tables.names import find

MOST_LEVELS = 30
_STEPS = 100


@dataclass(frozen=True, eq=False)
class Sweep:
    """``new`` can be predicted, and has ``values`` in the column ``name``.

    ``levels`` counts a factor's levels, shown or not, and is 0 for a number.
    """

    name: str
    values: Any
    levels: int
    new: Any


def median(values: Array, counts: Array) -> float:
    """The lower median, which is a value that occurs."""
    weights = None if (counts == 1).all() else counts
    return float(np.quantile(values, 0.5, method="inverted_cdf", weights=weights))


def _span(values: Array) -> Array:
    return np.linspace(values.min(), values.max(), _STEPS, dtype=float)


def _as_given(values: Array, column: Numbers) -> Array:
    if column.kind == "date":
        return moments(values)
    return values.astype(bool) if column.kind == "boolean" else values


def _columns(spec: Spec, rows: Observed) -> dict[str, Numbers | Labels]:
    """Each column that predictions need. One that serves as a factor anywhere is a factor."""
    columns: dict[str, Numbers | Labels] = {}
    for variable in (*spec.predictors.values(), *spec.offsets):
        for name, kind in reads(variable.expression.root, variable.levels is not None):
            if kind == "labels":
                columns[name] = rows.table.labels(name)
            elif name not in columns:
                columns[name] = rows.table.numbers(name)
    return columns


def _from_table(spec: Spec, rows: Observed, term: str, at: Mapping[str, Any]) -> Sweep:
    columns, counts = _columns(spec, rows), rows.ordinary
    if term in spec.predictors and len(used := set(spec.predictors[term].expression.columns)) == 1:
        (term,) = used
    texts = [spec.predictors[key].expression.columns[0] for key in spec.vocabularies]
    names = list(dict.fromkeys([*columns, *texts]))
    if (term := find(term, names)) not in columns:
        raise ValueError(
            f"{term!r} is free text, which has no range to draw. plots.forest(fit) shows the "
            "weights of its words."
        )
    held = {find(name, names): value for name, value in at.items()}
    if term in held:
        raise ValueError(f"at= cannot hold {term!r}, which is the column that varies")
    new: dict[str, Any] = dict.fromkeys(texts, "")
    for name, column in columns.items():
        if isinstance(column, Labels):
            sizes = np.bincount(rows.fitted(column.codes), counts)
            present = np.flatnonzero(np.bincount(rows.fitted(column.codes)))
            common = present[np.argsort(-sizes[present], kind="stable")]
            new[name] = column.levels[common[0]]
            if name == term:
                values: Any = [column.levels[k] for k in np.sort(common[:MOST_LEVELS])]
                levels = len(common)
        elif name == term:
            boolean = column.kind == "boolean"
            span = np.arange(2) if boolean else _span(rows.fitted(column.values))
            values, levels = _as_given(span, column), 2 * boolean
        else:
            new[name] = _as_given(np.array(median(rows.fitted(column.values), counts)), column)
    return Sweep(term, values, levels, {**new, **held, term: values})


def _from_matrix(spec: MatrixSpec, rows: Observed, term: str, at: Mapping[str, Any]) -> Sweep:
    names, counts = list(spec.names[spec.intercept :]), rows.ordinary
    matrix, term = rows.fitted(spec.read(rows.request.model)), find(term, names)
    new = np.tile(counts @ matrix / counts.sum(), (_STEPS, 1))
    for name, value in at.items():
        new[:, names.index(find(name, names))] = value
    column: Any = matrix[:, [names.index(term)]]
    values = _span(column.toarray() if sparse.issparse(column) else column)
    new[:, names.index(term)] = values
    return Sweep(term, values, 0, new)


def sweep(rows: Observed, term: str, at: Mapping[str, Any]) -> Sweep:
    """Other numbers are at their medians (a matrix's at their means), factors at their modes.

    A text is empty.
    """
    spec = rows.fit.predictor.spec
    if isinstance(spec, Spec):
        return _from_table(spec, rows, term, at)
    return _from_matrix(spec, rows, term, at)
