"""The loops over rows that BLAS cannot do.

Sparse rows come as ``starts``, ``columns`` and ``values``. If every row has as many entries, as
with factors, the ``coded`` loops run down the rows instead of along them: a loop of three or four
turns costs more to set up than to run. Indices are unsigned, which spares a test for
negative ones at every access.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.design import simd
from raphson.design.simd import add_row
from raphson.jit import compiled

_STRIP = 256  # rows


@compiled
def scale_rows(x: Array, centre: Array, root: Array, out: Array) -> None:
    for i in range(x.shape[0]):
        r = root[i]
        for j in range(x.shape[1]):
            out[i, j] = r * (x[i, j] - centre[j])


@compiled
def coded_times(starts: Array, columns: Array, values: Array, v: Array, out: Array) -> None:
    k = np.uint64(starts[1] - starts[0]) if len(out) else np.uint64(0)
    for top in range(0, len(out), _STRIP):
        part = out[top : top + _STRIP]
        for f in range(k):
            a: Any = np.uint64(starts[top]) + f
            for i in range(len(part)):
                part[i] += values[a] * v[columns[a]]
                a += k


@compiled
def sparse_times(starts: Array, columns: Array, values: Array, v: Array, out: Array) -> None:
    for i in range(len(out)):
        summed = 0.0
        for a in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            summed += values[a] * v[columns[a]]
        out[i] += summed


@compiled
def coded_back(starts: Array, columns: Array, values: Array, r: Array, out: Array) -> None:
    k = np.uint64(starts[1] - starts[0]) if len(r) else np.uint64(0)
    for top in range(0, len(r), _STRIP):
        for f in range(k):
            a: Any = np.uint64(starts[top]) + f
            for weight in r[top : top + _STRIP]:
                out[columns[a]] += weight * values[a]
                a += k


@compiled
def sparse_back(starts: Array, columns: Array, values: Array, r: Array, out: Array) -> None:
    for i in range(len(r)):
        weight = r[i]
        for a in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            out[columns[a]] += weight * values[a]


@compiled
def sparse_curve(
    starts: Array, columns: Array, values: Array, v: Array, w: Array, rest: Array, out: Array
) -> None:
    """rest = w * (rest + S v), and out += S' rest, reading each row once."""
    for i in range(len(w)):
        first, stop, summed = np.uint64(starts[i]), np.uint64(starts[i + 1]), rest[i]
        for a in range(first, stop):
            summed += values[a] * v[columns[a]]
        rest[i] = weight = w[i] * summed
        for a in range(first, stop):
            out[columns[a]] += weight * values[a]


@compiled
def sparse_squares(starts: Array, columns: Array, values: Array, w: Array, out: Array) -> None:
    for i in range(len(w)):
        weight = w[i]
        for a in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            out[columns[a]] += weight * values[a] * values[a]


@compiled
def coded_pairs(
    starts: Array, columns: Array, values: Array, w: Array, places: Array, half: Array
) -> None:
    k, last = starts[1] - starts[0] if len(w) else 0, half.shape[1] - 1
    for top in range(0, len(w), 8 * _STRIP):
        for f in range(k):
            for gap in range(np.uint64(1), np.uint64(k - f)):
                a: Any = np.uint64(starts[top] + f)
                for weight in w[top : top + 8 * _STRIP]:
                    one, other = columns[a], columns[a + gap]
                    one, other = (other, one) if places[other] == last else (one, other)
                    half[one, places[other]] += weight * values[a] * values[a + gap]
                    a += np.uint64(k)


@compiled
def sparse_pairs(
    starts: Array, columns: Array, values: Array, w: Array, places: Array, half: Array
) -> None:
    """Add the product of each two entries of a row to one's row of ``half``, at the other's place.

    A level's place is the last column, and it is always the one to give the row.
    """
    last = half.shape[1] - 1
    for i in range(len(w)):
        stop = np.uint64(starts[i + 1])
        for a in range(np.uint64(starts[i]), stop):
            weight = w[i] * values[a]
            for b in range(a + np.uint64(1), stop):
                one, other = columns[a], columns[b]
                one, other = (other, one) if places[other] == last else (one, other)
                half[one, places[other]] += weight * values[b]


@compiled
def sparse_partners(starts: Array, columns: Array, values: Array, shift: int, out: Array) -> None:
    """Lower each column's cell to the least column, from it onwards, that shares a row with it."""
    for i in range(len(starts) - 1):
        stop = np.uint64(starts[i + 1])
        for a in range(np.uint64(starts[i]), stop):
            for b in range(a + np.uint64(1), stop):
                if values[a] != 0 and values[b] != 0:
                    one, other = np.intp(columns[a]) + shift, np.intp(columns[b]) + shift
                    out[min(one, other)] = min(out[min(one, other)], max(one, other))


def _cross(
    starts: Array, columns: Array, values: Array, w: Array, dense: Array, centre: Array, out: Array
) -> None:
    """Add S'W [dense - centre, 1] to ``out``, whose width is padded to a multiple of four."""
    d = len(centre)
    strip = np.zeros((_STRIP, out.shape[1]))
    for top in range(0, len(w), _STRIP):
        ws, edges = w[top : top + _STRIP], starts[top : top + _STRIP + 1]
        for j in range(d):
            middle, column = centre[j], dense[top : top + _STRIP, j]
            for i in range(len(ws)):
                strip[i, j] = ws[i] * (column[i] - middle)
        for i in range(len(ws)):
            strip[i, d] = ws[i]
        for i in range(len(ws)):
            for a in range(np.uint64(edges[i]), np.uint64(edges[i + 1])):
                add_row(out, columns[a], np.float64(values[a]), strip, i)


sparse_cross = compiled(_cross, simd)


@compiled
def sparse_quadratic(
    starts: Array, columns: Array, values: Array, matrix: Array, out: Array
) -> None:
    for i in range(len(out)):
        first, stop = np.uint64(starts[i]), np.uint64(starts[i + 1])
        for a in range(first, stop):
            for b in range(first, stop):
                out[i] += matrix[columns[a], columns[b]] * values[a] * values[b]


@compiled
def dense_grouped(x: Array, centre: Array, at: Array, r: Array, codes: Array, out: Array) -> None:
    """Add r * (x - centre) to the columns ``at`` of each row's group."""
    d = len(at)
    run = d > 0 and (at[1:] - at[:-1] == 1).all()
    for i in range(len(r)):
        weight, sums = r[i], out[codes[i]]
        if run:  # a loop over neighbours vectorises
            part = sums[at[0] : at[0] + d]
            for j in range(d):
                part[j] += weight * (x[i, j] - centre[j])
        else:
            for j in range(d):
                sums[at[j]] += weight * (x[i, j] - centre[j])


@compiled
def sparse_grouped(
    starts: Array, columns: Array, values: Array, r: Array, codes: Array, out: Array
) -> None:
    for i in range(len(r)):
        for a in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            out[codes[i], columns[a]] += r[i] * values[a]


@compiled
def place_codes(codes: Array, at: Array, k: int, columns: Array, values: Array) -> None:
    for i, code in enumerate(codes):
        columns[i, k], values[i, k] = at[np.uint32(max(code, 0))], code >= 0
