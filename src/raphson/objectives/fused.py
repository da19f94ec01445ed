"""One compiled sweep that takes rows from memory to loss, gradient and curvature."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.design import simd
from raphson.design.simd import LANES, four_back, four_products
from raphson.families import inline
from raphson.families.base import Information, Rowwise
from raphson.jit import compiled, frozen, register_loss
from raphson.sources import Rows

_STRIP = 3200  # cells: the second reading of a strip finds it in the nearest cache
_NONE, _NO_COLUMNS = np.empty(0), np.empty((0, 0))
_sweeps: dict[Any, Callable[..., float]] = {}
_lock = threading.Lock()


def _build(function: Any) -> Callable[..., float]:
    register_loss(function)

    def sweep(
        x: Array,
        v: Array,
        eta: Array,
        y: Array,
        w: Array,
        parameter: float,
        observed: bool,
        gradient: Array,
        curvature: Array,
    ) -> float:
        """``eta`` comes in lacking x v, and leaves as each row's weighted slope."""
        n, d = len(y), len(v)
        step, rest = max(_STRIP // max(d, 1) // 8 * 8, 8), np.uint64(d - d % LANES)
        losses, spare, total = np.empty(step), np.empty(step), 0.0
        for start in range(0, n, step):
            m = min(step, n - start)
            e, ys, rows = eta[start : start + m], y[start : start + m], x[start : start + m]
            # The next strip is fetched half during each product, so memory never sits idle.
            fours = m - m % 4 if d else 0
            for i in range(0, fours, 4):
                four_products(rows, v, e, i, (step + i // 2) * d)
            for j in range(rest, np.uint64(d)):
                for i in range(fours):
                    e[i] += rows[i, j] * v[j]
            for i in range(fours, m if d else 0):
                for j in range(d):
                    e[i] += rows[i, j] * v[j]
            bends = curvature[start : start + m] if len(curvature) else spare
            for i in range(m):
                losses[i], e[i], seen, expected = function(e[i], ys[i], parameter)
                bends[i] = seen if observed else expected
            if len(w):
                ws = w[start : start + m]
                for i in range(m):
                    losses[i] *= ws[i]
                    e[i] *= ws[i]
            part = 0.0
            for i in range(m):
                part += losses[i]
            total += part
            for i in range(0, fours, 4):
                four_back(rows, e, gradient, i, (step + (fours + i) // 2) * d)
            for j in range(rest, np.uint64(d)):
                part = 0.0
                for i in range(fours):
                    part += e[i] * rows[i, j]
                gradient[j] += part
            for i in range(fours, m if d else 0):
                for j in range(d):
                    gradient[j] += e[i] * rows[i, j]
        return total

    sweep.__qualname__ = f"sweep_{function.__name__}"
    return compiled(sweep, sys.modules[function.__module__], inline, simd)


def sweep_rows(
    rows: Rows, z: Array, loss: Rowwise, information: Information | None, products: bool = True
) -> tuple[float, Array, Array | None]:
    """The summed loss, its gradient, and each row's unweighted curvature.

    Without ``products``, z must be zero on the dense columns, which are then not read at
    all, and each row's weighted slope takes the gradient's place.
    """
    with _lock:
        if loss.function not in _sweeps:
            _sweeps[loss.function] = _build(loss.function)
    block = rows.block
    inside = products and block.dense.flags.c_contiguous  # else the block forms the products
    eta = block.times(z, dense=products and not inside)
    if rows.offset is not None:
        eta += rows.offset
    v = np.ascontiguousarray(z[block.span]) if inside else _NONE
    dense, curvature = np.zeros(len(v)), np.empty(len(rows) if information else 0)
    value = _sweeps[loss.function](
        frozen(block.dense if inside else _NO_COLUMNS),
        v,
        eta,
        frozen(np.ascontiguousarray(rows.y)),
        frozen(_NONE if rows.weights is None else np.ascontiguousarray(rows.weights)),
        loss.parameter,
        information == "observed",
        dense,
        curvature,
    )
    gradient = block.back(eta, dense if inside else None) if products else eta
    return value, gradient, curvature if information else None
