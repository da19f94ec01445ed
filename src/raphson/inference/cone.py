"""Linear inequalities: which rows of A some d can make positive, with none negative.

The tool is least-distance programming (Lawson and Hanson): one non-negative least squares
problem gives either the shortest d with A d >= h, or rows that a positive blend cancels.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import linalg, sparse

from raphson.arrays import Array
from raphson.linalg import without_dust


def _nonnegative_fit(A: Array, b: Array) -> tuple[Array, float]:
    """Non-negative least squares for unit-sized columns, and the norm of its residual.

    SciPy's fast routine can stop short when columns tie, so its answer is checked.
    """
    from scipy.optimize import lsq_linear, nnls

    try:
        x = nnls(A, b, maxiter=30 * A.shape[1])[0]
    except RuntimeError:
        x = np.zeros(A.shape[1])
    slopes = (A @ x - b) @ A
    if max(-slopes.min(), np.abs(slopes[x > 0]).max(initial=0)) > 1e-11 * (1 + x.sum()):
        x = lsq_linear(A, b, (0, np.inf), "bvls", tol=1e-14, max_iter=30 * A.shape[1]).x
    return x, float(np.linalg.norm(A @ x - b))


def shortest(A: Array, h: Array, likely: Array | None = None) -> tuple[Array | None, Array]:
    """The shortest d with A d >= h, or None, and the rows that decide the matter.

    Works on a growing set of the ``likely`` and the most violated rows. A solution is
    checked on them all.
    """
    width, norms = A.shape[1], np.sqrt(np.einsum("ij,ij->i", A, A))
    norms[norms == 0] = 1
    target, d = np.r_[np.zeros(width), 1], np.zeros(width)
    working = deciding = np.empty(0, int)
    while True:
        slack = (A @ d - h) / norms
        short = np.flatnonzero(slack < -1e-7 * np.abs(h) / norms - 1e-13 * np.linalg.norm(d))
        if len(short) == 0:
            return d, deciding
        fresh = np.setdiff1d(short, working, assume_unique=True)
        if len(fresh) == 0:
            return None, deciding
        distinct = np.unique(slack[fresh], return_index=True)[1]
        working = np.r_[working, fresh[distinct[: 2 * width + 20]]]
        if likely is not None:
            working = np.union1d(working, likely)
        stacked = np.vstack([A[working].T, h[working]]) / norms[working]
        # Scaling h by the length that d is likely to have keeps the problem balanced.
        reach = max(float(np.linalg.norm(d)), float(stacked[-1].max()))
        stacked[-1] /= reach
        shares, distance = _nonnegative_fit(stacked, target)
        deciding = working[shares > 1e-9 * shares.max()]
        if distance < 1e-11:
            return None, deciding
        # The dual's residual gives d with half its digits; the tight rows give them all.
        tight = working[shares > 0]
        d = np.linalg.lstsq(A[tight] / norms[tight, None], h[tight] / norms[tight], 1e-15)[0]


def _inverse(A: Array) -> Array | None:
    """The inverse of a square and well conditioned matrix, whose columns are the cone's edges."""
    if A.shape[0] != A.shape[1]:
        return None
    try:
        inverse = np.linalg.inv(A)
    except np.linalg.LinAlgError:
        return None
    return inverse if np.linalg.norm(A, 1) * np.linalg.norm(inverse, 1) < 1e9 else None


def widest_margin(A: Array) -> tuple[Array, Array]:
    """The most rows that can be positive together, and the direction that best does it.

    With hundreds of independent rows, as for levels of a factor, all get the same margin.
    """
    if len(A) > 200 and (edges := _inverse(A)) is not None:
        return np.arange(len(A)), edges.sum(axis=1)
    axes, reduced = np.eye(A.shape[1]), A
    sizes, rows = np.abs(A).max(axis=1), np.arange(len(A))
    while len(rows):
        d, blocking = shortest(reduced, np.ones(len(rows)))
        if d is not None:
            return rows, axes @ d
        # A positive blend of these rows is zero, so every direction leaves each at zero.
        flat = linalg.null_space(reduced[blocking] / sizes[rows[blocking], None], 1e-10)
        axes, reduced = axes @ flat, reduced @ flat
        alive = np.abs(reduced).max(axis=1, initial=0) > 1e-9 * sizes[rows]
        alive[blocking] = False
        rows, reduced = rows[alive], reduced[alive]
    return rows, np.zeros(A.shape[1])


def possible_signs(A: Array, d: Array, functions: Any) -> tuple[Array, Array]:
    """Whether each row of ``functions`` can be positive, and negative, where A d > 0."""
    if (edges := _inverse(A)) is not None:
        values = functions @ without_dust(edges, np.ones(len(edges)), 1e-12)
        dust = 1e-9 * (abs(functions) @ np.abs(edges))
        return (values > dust).any(axis=1), (-values > dust).any(axis=1)
    signed = sparse.vstack([functions, -functions], format="csr")

    def positive(d: Array) -> Array:
        return np.asarray(signed @ d > 1e-9 * (abs(signed) @ np.abs(d)))

    able, lengths = positive(d), np.sqrt((signed * signed).sum(axis=1))
    likely = np.argsort(A @ d)[: 3 * A.shape[1]]
    # If a sum of functions can be positive then so can some, and usually many, of them.
    groups = [np.arange(len(able))] if A.shape[1] > 1 else []
    while groups:
        group = groups.pop()
        if len(group := group[~able[group]]) == 0:
            continue
        total = signed[group].T @ (1 / lengths[group])
        wanted = np.vstack([A, total / (np.abs(total).max() or 1)])
        if (other := shortest(wanted, np.ones(len(wanted)), likely)[0]) is not None:
            able |= positive(other)
        if able[group].any():
            groups.append(group)
        elif len(group) > 1:
            groups += np.array_split(group, 2)
    return able[: functions.shape[0]], able[functions.shape[0] :]


def distinct_rows(A: Any) -> tuple[Any, Array]:
    """A sparse matrix without its repeated rows, and where each of its rows is in the result."""
    prints = A @ np.random.default_rng(0).uniform(1, 2, (A.shape[1], 2))
    _, first, place = np.unique(prints @ [1, 1j], return_index=True, return_inverse=True)
    if (A[first[place]] != A).nnz:  # a tiny entry was lost beside a large one
        return A, np.arange(A.shape[0])
    return A[first], place


def lone_columns(A: Any) -> tuple[Array, Array]:
    """The columns that share no row with another, and the least move along each that takes all
    its rows to 1 or more: zero if they pull both ways. Most separated levels are such."""
    A = sparse.csr_array(A)
    counts = np.diff(A.indptr)
    lone = np.bincount(A.indices, np.repeat(counts > 1, counts), A.shape[1]) == 0
    least, most = np.full(A.shape[1], np.inf), np.full(A.shape[1], -np.inf)
    np.minimum.at(least, A.indices, A.data)
    np.maximum.at(most, A.indices, A.data)
    return lone, np.where(lone & (least > 0), 1 / least, np.where(lone & (most < 0), 1 / most, 0))


def independent_parts(A: Any) -> Iterator[tuple[Array, Array, Array, Array]]:
    """Split a sparse matrix into blocks that share no row or column, and skip empty ones.

    Yields each one's rows, its columns, the block with its columns at unit size, and their sizes.
    """
    from scipy.sparse.csgraph import connected_components

    A = sparse.csr_array(A)
    filled = np.flatnonzero(np.diff(A.indptr))
    leader = A.indices[A.indptr[filled]]
    links = np.repeat(leader, np.diff(A.indptr)[filled]), A.indices
    graph = sparse.coo_array((np.ones(A.nnz, bool), links), shape=(A.shape[1],) * 2)
    part = connected_components(graph, directed=False)[1]
    rows, columns = filled[np.argsort(part[leader], kind="stable")], np.argsort(part, kind="stable")
    row_edges = np.r_[0, np.cumsum(np.bincount(part[leader], minlength=part.max() + 1))]
    column_edges = np.r_[0, np.cumsum(np.bincount(part))]
    A = A[rows][:, columns]
    for k in np.flatnonzero(np.diff(row_edges)):
        down, across = slice(*row_edges[k : k + 2]), slice(*column_edges[k : k + 2])
        block = A[down, across].toarray()
        sizes = np.array([np.median(np.abs(c[c != 0])) for c in block.T])
        yield rows[down], columns[across], block / sizes, sizes
