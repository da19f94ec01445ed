"""The loops that count and drop columns."""

from __future__ import annotations

import numpy as np

from raphson.arrays import Array
from raphson.jit import compiled


@compiled
def pick(x: Array, columns: Array, out: Array) -> None:
    for i in range(len(x)):
        row, into = x[i], out[i]
        for j in range(len(columns)):
            into[j] = row[columns[j]]


def sift(starts: Array, columns: Array, values: Array, places: Array) -> tuple[Array, Array, Array]:
    """The non-zeros whose column has a place, renumbered. A place of -1 is none."""
    most, edges = int(starts[-1] - starts[0]) + 1, np.zeros(len(starts), starts.dtype)
    kept_columns, kept_values = np.empty(most, columns.dtype), np.empty(most, values.dtype)
    _sift(starts, columns, values, places, (edges, kept_columns, kept_values))
    return edges, kept_columns[: edges[-1]], kept_values[: edges[-1]]


@compiled
def _sift(
    starts: Array, columns: Array, values: Array, places: Array, out: tuple[Array, Array, Array]
) -> None:
    (edges, kept_columns, kept_values), at = out, np.uint64(0)
    for i in range(len(starts) - 1):
        for a in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            place = places[columns[a]]
            kept_columns[at], kept_values[at] = place, values[a]  # overwritten unless kept
            at += np.uint64((place >= 0) & (values[a] != 0))
        edges[i + 1] = at


@compiled
def census(starts: Array, columns: Array, values: Array, w: Array, out: Array) -> None:
    """Add up each column's count of non-zeros, and its weighted squares."""
    for i in range(len(w)):
        for a in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            out[columns[a], 0] += values[a] != 0
            out[columns[a], 1] += w[i] * values[a] * values[a]
