"""Choosing where a request's rows will live while it is fitted."""

from __future__ import annotations

import os
from contextlib import AbstractContextManager, nullcontext
from dataclasses import fields
from typing import Any

import numpy as np

from raphson.intake.inputs import Inputs
from raphson.intake.request import Request
from raphson.tables import File
from raphson.tables.stored import is_instance

_NUMPY = (np.ndarray, np.generic)


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__")


def is_on_device(data: Any) -> bool:
    """An array of another library than NumPy, such as CuPy or PyTorch."""
    if isinstance(data, _NUMPY):
        return False
    foreign = hasattr(type(data), "__array_namespace__")
    return foreign or is_instance(data, "torch", "Tensor") or is_instance(data, "cupy", "ndarray")


class _Fetching(Request):
    """Reads copies on the host, for what needs a value for each row there."""

    def read(self) -> Inputs:
        from raphson.intake.from_device import on_host

        return Request.read(on_host(self))


def readable(request: Request) -> Request:
    """The request, able to ``read`` its rows into memory even if they are on a device."""
    if not any(map(is_on_device, (request.model, request.data, *request.extras.values()))):
        return request
    return _Fetching(**{field.name: getattr(request, field.name) for field in fields(request)})


def may_stream(data: Any) -> bool:
    stored = isinstance(data, str | os.PathLike | File | np.memmap)
    return stored or is_instance(data, "polars", "LazyFrame")


def opened(request: Request) -> AbstractContextManager[Inputs]:
    """The rows, for as long as the context lasts. Any that were set down elsewhere then go."""
    rows = request.data if isinstance(request.model, str) else request.model
    if is_dask(rows):
        from raphson.intake.from_dask import on_cluster

        return on_cluster(request)
    if is_on_device(rows):
        from raphson.intake.from_device import on_device

        return on_device(request)
    if may_stream(rows):
        from raphson.intake.from_files import within_budget

        return within_budget(request)
    return nullcontext(readable(request).read())
