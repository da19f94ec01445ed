"""From what the user passed to checked arrays."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.design import Basis, Block, Design
from raphson.errors import DataError
from raphson.families import Family
from raphson.formula import Spec, learn, mentioned
from raphson.intake.arrays import MatrixSpec, refuse_partitioned
from raphson.intake.extras import (
    WEIGHTS,
    as_vector,
    counted_from,
    kept_extras,
    read_extras,
    refuse_misaligned,
    refuse_offset,
    refuse_weightless,
    total_offset,
)
from raphson.intake.response import Locate, Response, read_response
from raphson.sources import Distant, Rows
from raphson.sources.rows import product
from raphson.tables import Column, Labels, Numbers, open_table

EMPTY_X = "there are no rows to fit: X is empty."
NAMED_Y = "after a matrix comes the response itself, as in glm(X, y)."


@dataclass(frozen=True, eq=False)
class Inputs:
    """The rows that count: complete, and of positive weight.

    ``kept`` has their places among the ``n_given`` rows, or is None for all of them. Where the
    rows are ``distant``, the arrays here have none of them, and that source has them all.
    """

    spec: Spec | MatrixSpec
    design: Design
    response: Response
    extras: Mapping[str, Array]  # weights, offsets, cluster codes and the like, where given
    offset: Array | None
    n_given: int
    kept: Array | None
    missing: Mapping[str, int] = field(default_factory=dict)
    factors: Mapping[str, Labels] = field(default_factory=dict)
    blame: Callable[[], None] = lambda: None  # raises DataError for a cell that is not finite
    values: Mapping[str, Array] = field(default_factory=dict)  # of a formula's variables
    distant: tuple[Distant, Basis] | None = None
    blank_rows: int = 0  # those of the given rows that are no observations

    def with_terms(self, names: Collection[str]) -> Inputs:
        """The same rows under a model that has only the named terms."""
        spec = self.spec.with_terms(names)
        if isinstance(spec, MatrixSpec):
            design = self.design.select(np.isin(self.spec.names, spec.names))
            return replace(self, spec=spec, design=design)
        factors = {name: own for name, own in self.factors.items() if name in spec.predictors}
        design = spec.layout.design(self.values, self.design.n_rows)
        return replace(self, spec=spec, design=design, factors=factors)

    def product(self, *roles: str) -> Array | None:
        return product(self.extras, roles)

    @property
    def weights(self) -> Array | None:
        return self.product(*WEIGHTS)

    def refuse_idle_offset(self) -> None:
        refuse_offset(self.response.family, self.offset is not None)

    def rows(self, block: Block) -> Rows:
        """These rows for the solvers, given their design as a block."""
        extras = {role: v for role, v in self.extras.items() if role in (*WEIGHTS, "cluster")}
        return Rows(block, self.response.y, self.weights, self.offset, extras=extras)

    @property
    def n_rows(self) -> int:
        return len(self.distant[0]) if self.distant else self.design.n_rows

    @cached_property
    def nobs(self) -> int:
        if self.distant:
            return self.distant[0].observations
        frequency = self.extras.get("frequency")
        return self.design.n_rows if frequency is None else int(frequency.sum())


def _among(kept: Array | None, locate: Locate) -> Locate:
    return locate if kept is None else lambda row: locate(int(kept[row]))


def from_table(formula: str, data: Any, family: Family, given: Mapping[str, Any]) -> Inputs:
    refuse_partitioned(data)
    named = {role: name for role, name in given.items() if isinstance(name, str)}
    table = open_table(data, (*mentioned(formula), *named.values()))
    named = {role: table.resolve(name) for role, name in named.items()}
    refuse_misaligned(data, given)
    extras, absent = read_extras(given, table, table.n_rows)
    refuse_weightless(0 if absent is None else int(absent.sum()), table.n_rows)
    gaps = {name: np.isnan(extras[role]) for role, name in named.items()}
    frame = learn(
        formula,
        table,
        reserved=named.values(),
        also_missing=gaps,
        absent=absent,
        frequency=extras.get("frequency"),
    )
    extras, locate = kept_extras(extras, frame.kept), _among(frame.kept, table.locate)
    response = read_response(
        frame.response,
        frame.response_name,
        family,
        extras.get("trials"),
        locate,
        frame.reference_chosen,
    )
    offset = total_offset(extras, frame.offset)
    return Inputs(
        frame.spec,
        frame.design,
        response,
        extras,
        offset,
        table.n_rows,
        frame.kept,
        frame.missing,
        frame.factors,
        values=frame.values,
    )


@dataclass(frozen=True, eq=False)
class Weighed:
    """The rows of some arrays that have a positive weight. ``kept`` has their places."""

    spec: MatrixSpec
    matrix: Any
    column: Column
    extras: dict[str, Array]
    n_given: int
    kept: Array | None
    first: int

    def locate(self, row: int) -> str:
        return _among(self.kept, counted_from(self.first))(row)

    def blame(self) -> None:
        places = np.arange(self.n_given) if self.kept is None else self.kept
        self.spec.refuse(self.matrix, self.first + places)


def refuse_wide_response(y: Any) -> None:
    shape = tuple(getattr(y, "shape", ()))
    if len(shape) == 2 and shape[1] != 1:
        raise DataError(
            f"y must have one value a row, but its shape is {shape}. X comes first and y second. "
            "Give classes as one column of labels, and successes with trials=."
        )


def weighed(
    X: Any, y: Any, given: Mapping[str, Any], intercept: bool, first: int = 0
) -> Weighed | None:
    """Arrays that begin at row ``first``, checked against each other; None if X is empty."""
    spec, matrix = MatrixSpec.learn(X, intercept)
    n_rows = matrix.shape[0]
    if n_rows == 0:
        return None
    refuse_wide_response(y)
    column = as_vector(y, "y", n_rows)
    refuse_misaligned(X, {"y": y, **given})
    extras, absent = read_extras(given, None, n_rows, first)
    kept = None if absent is None else np.flatnonzero(~absent)
    if kept is not None:
        matrix, extras = matrix[kept], kept_extras(extras, kept)
        if isinstance(column, Numbers):
            column = replace(column, values=column.values[kept])
        else:
            column = replace(column, codes=column.codes[kept])
    return Weighed(spec, matrix, column, extras, n_rows, kept, first)


def from_arrays(
    X: Any, y: Any, family: Family, given: Mapping[str, Any], intercept: bool
) -> Inputs:
    refuse_partitioned(X)
    if (rows := weighed(X, y, given, intercept)) is None:
        raise DataError(EMPTY_X)
    refuse_weightless(rows.n_given - rows.matrix.shape[0], rows.n_given)
    return Inputs(
        rows.spec,
        rows.spec.design(rows.matrix),
        read_response(rows.column, "y", family, rows.extras.get("trials"), rows.locate),
        rows.extras,
        total_offset(rows.extras, None),
        rows.n_given,
        rows.kept,
        blame=rows.blame,
    )
