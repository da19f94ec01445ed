"""The loops that BLAS cannot do. Importing this module loads Numba.

Kernels call nothing in other files, so Numba's disk cache cannot go stale. Indices are
unsigned, which spares a test for negative ones at every access.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar, cast

import numba
import numpy as np

from raphson.arrays import Array

Kernel = TypeVar("Kernel", bound=Callable[..., None])


def _compiled(loop: Kernel) -> Kernel:
    # Sums may be reordered, but NaN and infinity must flow through: input checks rely on it.
    options = {"nogil": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
    try:
        return cast(Kernel, numba.njit(cache=True, **options)(loop))
    except RuntimeError:  # nowhere to write a cache
        return cast(Kernel, numba.njit(**options)(loop))


@_compiled
def scale_rows(x: Array, centre: Array, root: Array, out: Array, total: Array) -> None:
    """out = root * (x - centre) and total += root' out, for x stored by rows."""
    for i in range(x.shape[0]):
        r = root[i]
        for j in range(x.shape[1]):
            value = r * (x[i, j] - centre[j])
            out[i, j] = value
            total[j] += r * value


@_compiled
def scale_column(x: Array, centre: float, root: Array, out: Array, total: Array) -> None:
    """The same for one contiguous column."""
    summed = 0.0
    for i in range(len(x)):
        value = root[i] * (x[i] - centre)
        out[i] = value
        summed += root[i] * value
    total[0] += summed


@_compiled
def sparse_times(starts: Array, columns: Array, values: Array, v: Array, out: Array) -> None:
    for i in range(len(out)):
        summed = 0.0
        for a in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            summed += values[a] * v[columns[a]]
        out[i] += summed


@_compiled
def sparse_back(starts: Array, columns: Array, values: Array, r: Array, out: Array) -> None:
    for i in range(len(r)):
        weight = r[i]
        for a in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            out[columns[a]] += weight * values[a]


@_compiled
def sparse_squares(starts: Array, columns: Array, values: Array, w: Array, out: Array) -> None:
    for i in range(len(w)):
        weight = w[i]
        for a in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            out[columns[a]] += weight * values[a] * values[a]


@_compiled
def sparse_gram(
    starts: Array,
    columns: Array,
    values: Array,
    w: Array,
    dense: Array,
    centre: Array,
    half: Array,
    cross: Array,
) -> None:
    """Add S'WS to half + half', and S'W [dense - centre, 1] to cross."""
    width = dense.shape[1]
    row = np.ones(width + 1)
    for i in range(len(w)):
        for j in range(width):
            row[j] = dense[i, j] - centre[j]
        stop = np.uint64(starts[i + 1])
        for a in range(np.uint64(starts[i]), stop):
            column, weight = columns[a], w[i] * values[a]
            for j in range(width + 1):
                cross[column, j] += weight * row[j]
            half[column, column] += 0.5 * weight * values[a]
            for b in range(a + np.uint64(1), stop):
                half[column, columns[b]] += weight * values[b]


@_compiled
def sparse_quadratic(
    starts: Array, columns: Array, values: Array, matrix: Array, out: Array
) -> None:
    for i in range(len(out)):
        first, stop = np.uint64(starts[i]), np.uint64(starts[i + 1])
        for a in range(first, stop):
            for b in range(first, stop):
                out[i] += matrix[columns[a], columns[b]] * values[a] * values[b]
