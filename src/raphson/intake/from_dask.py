"""Rows in Dask collections, which stay on the workers while they are fitted."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pandas as pd

from raphson.cluster.partitions import Partitions, as_table, covering, edges, joined
from raphson.cluster.session import STOCHASTIC, Session
from raphson.errors import DataError
from raphson.formula.grammar import expand
from raphson.intake.arrays import is_partitioned
from raphson.intake.extras import require_length
from raphson.intake.inputs import NAMED_Y, Inputs
from raphson.intake.request import Request
from raphson.intake.scattered_arrays import Piece, scattered_arrays
from raphson.intake.scattered_tables import scattered_inputs
from raphson.optimize.stochastic import Stochastic
from raphson.tables.stored import is_instance


@contextmanager
def on_cluster(request: Request) -> Iterator[Inputs]:
    if isinstance(request.solver, Stochastic):
        raise ValueError(STOCHASTIC)
    formula = isinstance(request.model, str)
    session = Session(request.data if formula else request.model)
    try:
        yield _from_frame(request, session) if formula else _from_arrays(request, session)
    finally:
        session.release()


def require_frame(data: Any) -> None:
    if not is_instance(data, "dask.dataframe", "DataFrame"):
        raise DataError(f"a formula needs a Dask DataFrame, not a Dask {type(data).__name__}.")


def with_series(frame: Any, given: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Make a column of each Dask Series among weights and the like, and name it instead."""
    named = dict(given)
    for role, values in given.items():
        if is_instance(values, "dask.dataframe", "Series"):
            named[role] = f"<{role}>"
            frame = frame.assign(**{named[role]: values})
    return frame, named


def _from_frame(request: Request, session: Session) -> Inputs:
    require_frame(request.data)
    frame, extras = with_series(request.data, request.extras)
    header = as_table(frame._meta, 0)
    named = [header.resolve(name) for name in extras.values() if isinstance(name, str)]
    model = expand(request.model, header, named)
    used = {*named, *(header.resolve(n) for found in model.expressions for n in found.columns)}
    blocks = session.blocks(frame[[key for key in frame.columns if str(key) in used]])
    tables = Partitions(session, as_table, [*zip(blocks, range(len(blocks)), strict=True)])
    return scattered_inputs(replace(request, extras=extras), replace(tables, names=header.names))


def by_rows(data: Any) -> Any:
    """A collection whose blocks each have every column."""
    if not is_instance(data, "dask.array", "Array"):
        return data
    if data.ndim not in (1, 2):
        raise DataError(f"a Dask array must have one or two dimensions, not {data.ndim}.")
    return data.rechunk({1: -1}) if data.ndim == 2 and data.numblocks[1] > 1 else data


def _refuse_other_index(X: Any, role: str, values: Any) -> None:
    """Rows are paired by position. A partition that is numbered from 0 cannot belie that."""
    if not all(isinstance(part, pd.Series | pd.DataFrame) for part in (X, values)):
        return
    if not (X.index.equals(values.index) or X.index.equals(pd.RangeIndex(len(X)))):
        raise DataError(
            f"{role} and X have different index labels in the same places. Align them, or pass "
            f"the .values of {role} to pair the rows by position."
        )


def _piece(
    X: Any, first: int, plan: tuple[tuple[str, int, slice | None], ...], *blocks: Any
) -> Piece:
    """``plan`` says how many of the blocks each vector has, and which rows of them are X's."""
    vectors, rest = {}, list(blocks)
    for role, count, rows in plan:
        own, rest = rest[:count], rest[count:]
        vectors[role] = own[0] if rows is None else joined(own, rows)
        _refuse_other_index(X, role, vectors[role])
    return Piece(X, vectors.pop("y"), vectors, first)


def _from_arrays(request: Request, session: Session) -> Inputs:
    if not is_partitioned(request.model):
        kind = type(request.model).__name__
        raise DataError(f"X must be a Dask array or DataFrame, not a {kind}.")
    if isinstance(request.data, str):
        raise DataError(NAMED_Y)
    given = {"X": request.model, "y": request.data, **request.extras}
    lazy = {role: by_rows(values) for role, values in given.items() if is_partitioned(values)}
    blocks = {role: session.blocks(values) for role, values in lazy.items()}
    starts = {
        role: [0, *accumulate(values.chunks[0])]
        for role, values in lazy.items()
        if is_instance(values, "dask.array", "Array") and not math.isnan(values.shape[0])
    }
    if unknown := [role for role in lazy if role not in starts]:
        starts |= zip(unknown, edges(session, [blocks[role] for role in unknown]), strict=True)
    held = {role: len(v) for role, v in given.items() if role not in lazy and np.ndim(v)}
    lengths = held | {role: own[-1] for role, own in starts.items()}
    for role, length in lengths.items():
        require_length(role, length, lengths["X"])

    def share(role: str, start: int, stop: int) -> tuple[list[Any], slice | None]:
        if role in lazy:
            which, rows = covering(starts[role], start, stop)
            return blocks[role][which], rows
        values = given[role]
        placed = values.iloc if isinstance(values, pd.Series | pd.DataFrame) else values
        return [placed[start:stop] if role in held else values], None

    arguments = []
    for X, (start, stop) in zip(blocks["X"], pairwise(starts["X"]), strict=True):
        shares = {role: share(role, start, stop) for role in given if role != "X"}
        plan = tuple((role, len(own), rows) for role, (own, rows) in shares.items())
        arguments.append([X, start, plan, *(one for own, _ in shares.values() for one in own)])
    return scattered_arrays(request, Partitions(session, _piece, arguments))
