"""Rows from files, which are streamed if they exceed the memory budget."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from raphson.formula.grammar import expand
from raphson.formula.rows import reads
from raphson.intake.extras import LABELS, refuse_misaligned, require_length
from raphson.intake.inputs import Inputs
from raphson.intake.progress import reading_line
from raphson.intake.request import Request, without_blanks
from raphson.runtime import available_threads, in_bytes
from raphson.streams import MappedArrays, SpilledTables, Workspace, mapping_of, table_or_parts
from raphson.tables import Table


@contextmanager
def within_budget(request: Request) -> Iterator[Inputs]:
    request.check_order()
    with ExitStack() as stack:  # outlasts the line of progress, which the solver's then replaces
        with reading_line(request.progress) as tell:
            threads = request.threads or available_threads()
            space = stack.enter_context(Workspace(in_bytes(request.memory), threads, tell))
            read = _from_table if isinstance(request.model, str) else _from_matrix
            inputs = read(request, space)
        yield inputs


def _used(request: Request, header: Table) -> tuple[Sequence[str], Collection[str]]:
    """The columns that a formula reads, and those of them that it takes as labels or text."""
    named = {role: header.resolve(v) for role, v in request.extras.items() if isinstance(v, str)}
    model = expand(request.model, header, named.values())
    used: list[str] = []
    as_text = [name for role, name in named.items() if role in LABELS]
    for expression in model.expressions:
        numeric = {name for name, kind in reads(expression.root) if kind == "numbers"}
        used += expression.columns
        as_text += [name for name in expression.columns if name not in numeric]
    return [*map(header.resolve, used), *named.values()], set(map(header.resolve, as_text))


def _from_table(request: Request, space: Workspace) -> Inputs:
    opening = table_or_parts(request.data, request.columns, partial(_used, request), space)
    if not isinstance(found := space.enter_context(opening), SpilledTables):
        return replace(request, data=found).read()
    from raphson.intake.scattered_tables import scattered_inputs

    return without_blanks(scattered_inputs(request, found), found.blank_rows)


def _from_matrix(request: Request, space: Workspace) -> Inputs:
    X, given = request.model, {"y": request.data, **request.extras}
    if mapping_of(X) is None or X.nbytes <= space.memory:
        return request.read()
    from raphson.intake.scattered_arrays import Piece, scattered_arrays

    refuse_misaligned(X, given)
    for name, values in given.items():
        if _has_rows(values):
            require_length(name, len(values), len(X))

    def piece(span: slice) -> Piece:
        some = {k: getattr(v, "iloc", v)[span] if _has_rows(v) else v for k, v in given.items()}
        return Piece(X[span], some.pop("y"), some, span.start)

    arrays = MappedArrays(X, list(given.values()), piece, space)
    space.callback(arrays.check)
    return scattered_arrays(request, arrays)


def _has_rows(values: Any) -> bool:
    return hasattr(values, "__len__") and not np.isscalar(values) and getattr(values, "ndim", 1) > 0
