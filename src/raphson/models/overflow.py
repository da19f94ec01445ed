"""Blaming the data when a likelihood cannot be evaluated."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from raphson.errors import DataError
from raphson.estimation import NotFinite
from raphson.intake.inputs import Inputs


@contextmanager
def refusing_overflow(inputs: Inputs) -> Iterator[None]:
    try:
        yield
    except NotFinite:
        inputs.blame()
        raise DataError(
            "the likelihood overflows: some value of the columns, the response, the weights or "
            "the offset is too large (squares must stay below 1e308). Rescale it."
        ) from None
