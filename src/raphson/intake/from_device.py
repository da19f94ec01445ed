"""Checking CuPy or PyTorch arrays, and making them a source, without moving them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.device import Device, DeviceArray, DeviceBlock, OnDevice
from raphson.errors import DataError
from raphson.families import Family, Multinomial
from raphson.intake.arrays import MatrixSpec
from raphson.intake.extras import (
    as_vector,
    checked_extras,
    kept_extras,
    position,
    read_extra,
    refuse_misaligned,
    refuse_weightless,
    require_length,
    total_offset,
)
from raphson.intake.inputs import EMPTY_X, NAMED_Y, Inputs, refuse_wide_response
from raphson.intake.opening import is_on_device
from raphson.intake.request import Request
from raphson.intake.response import Locate, Response, read_response, require
from raphson.tables import Column, Numbers


def adopted(values: Any, name: str) -> Any:
    """A user's array as a ``DeviceArray`` where it lies, or as a number if it has no axes."""
    device = Device.of(values)
    array = DeviceArray(device.checked(values, name), device)
    return array if array.ndim else float(array.reshape(1).astype(float)[0])


def fetched(values: Any, name: str) -> Any:
    """The values on the host, wherever they are now."""
    if not is_on_device(values):
        return values
    if not isinstance(array := adopted(values, name), DeviceArray):
        return array
    with array.device.current():
        if array.raw.dtype == array.xp.float32:
            return np.asarray(array)
        return np.asarray(array.astype({"b": bool, "i": int, "f": float}[array.kind]))


def on_host(request: Request) -> Request:
    """The same request with copies of any arrays that are on a device."""
    extras = {role: fetched(values, role) for role, values in request.extras.items()}
    X, y = fetched(request.model, "X"), fetched(request.data, "y")
    return replace(request, model=X, data=y, extras=extras)


def _beside(values: Any, name: str, X: DeviceArray) -> Any:
    """A vector with a value for each row, if it is on X's device; otherwise None."""
    if not (is_on_device(values) and values.ndim and Device.of(values) == X.device):
        return None
    vector = adopted(values, name)
    if vector.shape[1:] not in ((), (1,)):
        raise DataError(f"{name} must have one value a row, but its shape is {vector.shape}.")
    require_length(name, len(vector), len(X))
    return vector.reshape(len(X))


def read_extra_beside(X: DeviceArray, role: str, given: Any) -> tuple[Any, str, Locate]:
    """As ``read_extra``, in float64 on X's device. Clusters become codes."""
    if (vector := _beside(given, role, X)) is None:
        values = read_extra(role, fetched(given, role), None, len(X))[0]
        return DeviceArray.put(values, X.device), role, position
    if role == "cluster":
        require(np.isfinite(vector), vector, role, "a label", position)
        vector = _coded(vector)[1]
    return vector.astype(float), role, position


def _coded(values: Any) -> tuple[Any, Any]:
    """The distinct values in order, and each row's place among them."""
    values = values.astype(float if values.kind == "f" else int)
    distinct = np.unique(values)
    return distinct, np.searchsorted(distinct, values)


def _extras(given: Mapping[str, Any], X: DeviceArray) -> tuple[dict[str, Any], Any]:
    """Checked values by role for the rows of positive weight, and those rows if not all are."""
    extras, absent = checked_extras(given, partial(read_extra_beside, X))
    if absent is None:
        return extras, None
    kept = np.flatnonzero(~absent)
    refuse_weightless(len(X) - len(kept), len(X))
    return kept_extras(extras, kept), kept


def _column(y: Any, X: DeviceArray, kept: Any) -> Column:
    """The response of the rows that are kept, beside X."""
    rows = slice(None) if kept is None else kept
    refuse_wide_response(y)
    if (vector := _beside(y, "y", X)) is not None:
        return Numbers(vector[rows].astype(float), "boolean" if vector.kind == "b" else "number")
    column = as_vector(fetched(y, "y"), "y", len(X))
    if isinstance(column, Numbers):
        return replace(column, values=DeviceArray.put(column.values, X.device)[rows])
    return replace(column, codes=DeviceArray.put(column.codes, X.device)[rows])


def _response(column: Column, family: Family, trials: Any, locate: Locate) -> Response:
    """Classes are settled on the host, from the distinct values alone."""
    if isinstance(column, Numbers) and not isinstance(family, Multinomial):
        return read_response(column, "y", family, trials, locate)
    field = "values" if isinstance(column, Numbers) else "codes"
    values = getattr(column, field)

    def read(values: Any, trials: Any) -> Response:
        on_host: dict[str, Any] = {field: np.asarray(values)}
        return read_response(replace(column, **on_host), "y", family, trials, locate)

    if trials is not None:  # counts of successes that are stored as categories
        return read(values, trials)
    distinct, codes = _coded(values)
    try:
        response = read(distinct, None)
    except DataError:
        read(values, None)  # the same error, with the right row
        raise
    return replace(response, y=DeviceArray.put(response.y, values.device)[codes])


def refuse_cells(spec: MatrixSpec, block: DeviceBlock, allow_nan: bool = False) -> None:
    """Raise DataError for the first cell that is not finite. Only its row is fetched."""
    for rows, x in block.strips():
        if (bad := (np.isinf(x) if allow_nan else ~np.isfinite(x)).any(axis=1)).any():
            first = int(np.argmax(bad))
            row = rows.start + first if block.index is None else block.index[rows.start + first]
            spec.refuse(np.asarray(x[first : first + 1]), np.array([row]), allow_nan)


def _inputs(request: Request, X: DeviceArray) -> Inputs:
    if isinstance(request.data, str):
        raise DataError(NAMED_Y)
    if len(X) == 0:
        raise DataError(EMPTY_X)
    single = X.raw.dtype == X.xp.float32
    spec, none = MatrixSpec.learn(
        np.empty((0, X.shape[1]), "f4" if single else "f8"), request.intercept
    )
    refuse_misaligned(None, {"y": request.data, **request.extras})
    extras, kept = _extras(request.extras, X)
    response = _response(
        _column(request.data, X, kept),
        request.family,
        extras.get("trials"),
        lambda row: position(row if kept is None else int(kept[row])),
    )
    offset = total_offset(extras, None)
    block, basis = DeviceBlock.plain(X, request.intercept, kept).centred()
    inputs = Inputs(spec, spec.design(none), response, extras, offset, len(X), None)
    source = OnDevice.holding(inputs.rows(block), math.prod(response.family.shape))
    empty: Array = np.empty(0)
    return replace(
        inputs,
        response=replace(response, y=source.layout.y),
        extras=dict.fromkeys(extras, empty),
        offset=source.layout.offset,
        blame=partial(refuse_cells, spec, block),
        distant=(source, basis),
    )


def as_matrix(X: Any) -> DeviceArray:
    if X.ndim not in (1, 2):
        raise DataError(f"X must have rows and columns, but its shape is {tuple(X.shape)}.")
    matrix: DeviceArray = adopted(X, "X")
    return matrix


@contextmanager
def on_device(request: Request) -> Iterator[Inputs]:
    """The rows of ``glm(X, y)``, on X's device."""
    if isinstance(request.model, str):
        raise DataError("a formula needs a table. With an array on a device, call glm(X, y).")
    X = as_matrix(request.model)
    with X.device.current():
        yield _inputs(request, X.reshape(len(X), 1) if X.ndim == 1 else X)
