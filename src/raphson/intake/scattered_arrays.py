"""The inputs of a matrix model, from arrays in parts."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from raphson.errors import DataError
from raphson.families import Family
from raphson.formula.summaries import Agreed, Findings, Typical, merged
from raphson.intake.arrays import MatrixSpec
from raphson.intake.extras import refuse_weightless
from raphson.intake.inputs import EMPTY_X, Inputs, Weighed, weighed
from raphson.intake.outcomes import Observed, Outcomes
from raphson.intake.request import Request
from raphson.intake.scattered import PartLayout, counted
from raphson.sources import Rows
from raphson.sources.distant import Store
from raphson.tables import Labels


@dataclass(frozen=True, eq=False)
class Piece:
    """The same rows of X, y and any weights and the like, from row ``first`` of the whole."""

    X: Any
    y: Any
    extras: Mapping[str, Any]
    first: int


class Arrays(Protocol):
    """As ``Tables``, for a matrix model. A piece has every one of the request's extras."""

    def reduce[Answer](
        self, work: Callable[[Piece], Answer], merge: Callable[[Sequence[Answer]], Answer]
    ) -> Answer: ...

    def encoded(self, encode: Callable[[Piece], Rows]) -> Store: ...


@dataclass(frozen=True, eq=False)
class _Shape:
    """The columns of X, as a matrix with no rows. The least precise part sets its type."""

    spec: MatrixSpec
    empty: Any

    @classmethod
    def merged(cls, parts: Sequence[_Shape]) -> _Shape:
        return min(parts, key=lambda part: part.empty.dtype.itemsize)


def _observed(piece: Piece, rows: Weighed) -> Observed:
    clusters = None
    if "cluster" in rows.extras:
        import pandas as pd

        levels: tuple[Any, ...] = tuple(pd.Series(piece.extras["cluster"]).factorize()[1].tolist())
        clusters = Labels(rows.extras["cluster"].astype(np.intp), levels)
    return Observed("y", rows.column, rows.extras, clusters, rows.locate)


def _survey_piece(intercept: bool, family: Family, piece: Piece) -> Findings:
    if (rows := weighed(piece.X, piece.y, piece.extras, intercept, piece.first)) is None:
        return counted(0, 0, 0)
    matrix, kept = rows.matrix, rows.matrix.shape[0]
    found = counted(rows.n_given, rows.n_given - kept, kept)
    if kept == 0:
        return found
    holds = f"{matrix.shape[1]:,} {'sparse' if sparse.issparse(matrix) else 'dense'} columns"
    found["columns"] = Agreed("X", holds, rows.locate(0))
    found["shape"] = _Shape(rows.spec, matrix[:0].copy())
    if not sparse.issparse(matrix):
        found["typical"] = Typical.of(matrix)
    return found | _observed(piece, rows).survey(family)


def _encode_piece(layout: PartLayout, piece: Piece) -> Rows:
    spec = layout.empty.spec
    assert isinstance(spec, MatrixSpec)
    rows = weighed(piece.X, piece.y, piece.extras, spec.intercept, piece.first)
    if rows is None or rows.matrix.shape[0] == 0:
        return layout.nothing()
    if not np.isfinite(rows.matrix.sum()):
        rows.blame()
    matrix = rows.matrix if spec.columns is None else spec.read(rows.matrix)
    return layout.rows(spec.design(matrix), None, _observed(piece, rows))


def scattered_arrays(request: Request, arrays: Arrays) -> Inputs:
    """The inputs of a matrix model."""
    found = arrays.reduce(partial(_survey_piece, request.intercept, request.family), merged)
    if found["given"].value == 0:
        raise DataError(EMPTY_X)
    refuse_weightless(found["weightless"].value, found["given"].value)
    spec, empty = found["shape"].spec, found["shape"].empty
    typical = found["typical"].values if "typical" in found else None
    if request.terms is not None:
        spec = spec.with_terms(request.terms)
        empty, typical = spec.read(empty), None if typical is None else spec.read(typical[None])[0]
    outcomes = Outcomes.learn(found, "y", request.family)
    layout = PartLayout.of(spec, spec.design(empty), typical, outcomes, [*request.extras])
    return layout.inputs(arrays.encoded(partial(_encode_piece, layout)), found)
