"""Derivatives by autograd, for functions that it traces at a fair price."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import autograd.numpy as anp
import numpy as np
from autograd.core import VJPNode, backward_pass
from autograd.tracer import isbox, trace

from raphson.arrays import Array


class Untraceable(Exception):
    pass


@contextmanager
def _collector_paused() -> Iterator[None]:
    """``np.dot`` on objects works on after an error, which a collection would print and drop."""
    was_running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_running:
            gc.enable()


def _rationed(operations: int) -> Any:
    """A kind of node of which only so many can be made.

    Tracing an operation costs as much as dozens of plain ones. A loop over the data makes
    several a row, and so does plain NumPy, which takes a traced vector apart into objects.
    """

    class Rationed(VJPNode):  # type: ignore[misc]
        def __init__(self, *parts: Any) -> None:
            nonlocal operations
            if (operations := operations - 1) < 0:
                raise Untraceable
            super().__init__(*parts)

    return Rationed


def jacobian(function: Callable[[Any], Any], x: Array, trial: bool = False) -> Any:
    """The derivative, with one last axis for the variables.

    A ``trial`` raises if the value loses track of x, or if differences would be far cheaper.
    """

    def joined(x: Any) -> Any:
        value = function(x)
        value = anp.array(value) if isinstance(value, list | tuple) else value
        if trial and not isbox(value):
            raise Untraceable
        return value if isbox(value) else 0 * x[0] + value

    node = _rationed(150 + 25 * len(x)) if trial else VJPNode
    with _collector_paused() if trial else nullcontext():
        value, end = trace(node.new_root(), joined, x)
    shape = np.shape(value)
    rows = [backward_pass(unit.reshape(shape), end) for unit in np.eye(np.size(value))]
    if isbox(x):  # a second derivative is being traced
        return anp.reshape(anp.array(rows), (*shape, len(x)))
    return np.array(rows, float).reshape(*shape, len(x))
