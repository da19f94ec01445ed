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


def shortest(A: Array, h: Array) -> tuple[Array | None, Array]:
    """The shortest d with A d >= h, or None, and the rows that decide the matter.

    Works on a growing set of the most violated rows. A solution is checked on them all.
    """
    from scipy.optimize import nnls

    width, norms = A.shape[1], np.sqrt(np.einsum("ij,ij->i", A, A))
    norms[norms == 0] = 1
    target, working = np.r_[np.zeros(width), 1], np.empty(0, int)
    d, deciding = np.zeros(width), working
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
        stacked = np.vstack([A[working].T, h[working]]) / norms[working]
        # Scaling h by the length that d is likely to have keeps the problem balanced.
        reach = max(float(np.linalg.norm(d)), float(stacked[-1].max()))
        stacked[-1] /= reach
        shares, distance = nnls(stacked, target, maxiter=30 * len(working))
        deciding = working[shares > 1e-9 * shares.max()]
        if distance < 1e-11:
            return None, deciding
        # The dual's residual gives d with half its digits; the tight rows give them all.
        tight = working[shares > 0]
        d = np.linalg.lstsq(A[tight] / norms[tight, None], h[tight] / norms[tight], 1e-15)[0]


def widest_margin(A: Array) -> tuple[Array, Array]:
    """The largest set of rows that can be positive together, and the direction that best does it."""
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
    functions = functions.toarray()
    sizes = np.abs(functions).max(axis=1)
    able = np.zeros((2, len(functions)), bool)

    def note(d: Array) -> None:
        values = functions @ d
        able[:] |= np.array([values, -values]) > 1e-9 * (np.abs(functions) @ np.abs(d))

    note(d)
    if A.shape[1] > 1:
        for side, j in np.argwhere(~able):
            if not able[side, j]:
                wanted = np.vstack([A, (1 - 2 * side) * functions[j] / sizes[j]])
                if (other := shortest(wanted, np.ones(len(wanted)))[0]) is not None:
                    note(other)
    return able[0], able[1]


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
