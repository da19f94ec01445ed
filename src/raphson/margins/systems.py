"""Newton's equations (P + X'SX) d = g, where P is the identity but for the intercept."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import linalg, sparse

from raphson.arrays import Array
from raphson.design import Block
from raphson.linalg import Cholesky, cholesky
from raphson.margins.duality import Problem, as_matrix
from raphson.sources import Rows

_FEW = 200  # columns, up to which their own matrix is always the one factorised
_LARGEST = 2000  # the order of a matrix that is factorised
_HEAVY = 40  # the longest columns, which are treated exactly however many others there are


def solve(problem: Problem, rows: Array, stiffness: Array, gradient: Array) -> Array:
    """X is the listed rows, and S their ``stiffness``."""
    ridge, width = problem.penalised, problem.width
    if not len(rows):
        return gradient / np.where(ridge, 1, problem.cost.min())
    source = problem.source
    if width <= min(_LARGEST, max(2 * len(rows), _FEW)):
        return _by_columns(problem, rows, stiffness).solve(gradient)
    block = source.take(rows).block.ready()
    squares = block.squares(stiffness, exact=False)
    heavy = np.argsort(np.where(ridge, -squares, -np.inf), kind="stable")[:_HEAVY]
    if len(rows) <= _LARGEST:
        return _by_rows(as_matrix(block), stiffness, ridge, heavy, gradient)
    few = _dense(as_matrix(block)[:, heavy]) * np.sqrt(stiffness)[:, None]
    corner = _factor(few.T @ few, ridge[heavy], lambda: few)
    return _iterated(block, stiffness, ridge, squares + ridge, heavy, corner, gradient)


def _dense(matrix: Any) -> Array:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix)


def _factor(gram: Array, ridge: Array, root: Callable[[], Array]) -> Cholesky:
    """Add a diagonal to the gram, and factorise it. If the sum loses it, work from a root."""
    gram.flat[:: len(gram) + 1] += ridge
    factor = cholesky(gram)
    if factor is not None and factor.pivot > 1e-11:
        return factor
    upper = np.linalg.qr(np.vstack([root(), np.diag(np.sqrt(ridge))]), "r")
    return Cholesky(np.asarray(upper).T, np.sqrt(gram.diagonal()))


def _by_columns(problem: Problem, listed: Array, stiffness: Array) -> Cholesky:
    if problem.signed is not None:
        root = problem.signed[listed] * np.sqrt(stiffness)[:, None]
        return _factor(root.T.dot(root), problem.penalised, lambda: root)
    source, every = problem.source, np.zeros(len(problem.y))
    every[listed] = stiffness

    def bent(rows: Rows) -> tuple[Block, Array]:
        own = rows.own(every)
        at = np.flatnonzero(own)
        return (rows.block, own) if 2 * len(at) > len(own) else (rows.block.rows(at), own[at])

    def gram(rows: Rows) -> list[Array]:
        block, own = bent(rows)
        return [block.half_gram(own) if len(own) else np.zeros((block.width, block.width))]

    def triangle(rows: Rows) -> Array:
        block, own = bent(rows)
        return np.asarray(np.linalg.qr(_dense(as_matrix(block)) * np.sqrt(own)[:, None], "r"))

    half = source.sum(gram, problem.width**2)[0]
    return _factor(half + half.T, problem.penalised, lambda: np.vstack(list(source.each(triangle))))


def _by_rows(x: Any, stiffness: Array, ridge: Array, heavy: Array, gradient: Array) -> Array:
    """Eliminate the light columns by Woodbury's identity, in a matrix of rows by rows."""
    light = np.setdiff1d(np.arange(len(ridge)), heavy, assume_unique=True)
    few, rest = _dense(x[:, heavy]), x[:, light]
    kernel = _dense(rest @ rest.T)
    np.einsum("ii->i", kernel)[:] += np.maximum(1 / stiffness, 1e-13 * kernel.diagonal())
    lower = linalg.cholesky(kernel, lower=True, check_finite=False)
    whitened = linalg.solve_triangular(lower, np.c_[few, rest @ gradient[light]], lower=True)
    few, seen = whitened[:, :-1], whitened[:, -1]
    step = np.empty(len(ridge))
    corner = _factor(few.T @ few, ridge[heavy], lambda: few)
    step[heavy] = corner.solve(gradient[heavy] - seen @ few)
    shares = linalg.solve_triangular(lower, seen + few @ step[heavy], lower=True, trans="T")
    step[light] = gradient[light] - shares @ rest
    return step


def _iterated(
    block: Block,
    stiffness: Array,
    ridge: Array,
    diagonal: Array,
    heavy: Array,
    corner: Cholesky,
    gradient: Array,
) -> Array:
    """Conjugate gradients, preconditioned by the heavy columns' corner and a diagonal."""
    from scipy.sparse.linalg import LinearOperator, cg

    unit = np.sqrt(diagonal)

    def times(v: Array) -> Array:
        v = v / unit
        return np.asarray((block.curve(v, stiffness) + ridge * v) / unit)

    def precondition(v: Array) -> Array:
        out = v.copy()
        out[heavy] = unit[heavy] * corner.solve(unit[heavy] * v[heavy])
        return out

    matrix, inverse = (
        LinearOperator((len(unit), len(unit)), product, dtype=float)
        for product in (times, precondition)
    )
    return np.asarray(cg(matrix, gradient / unit, rtol=1e-2, maxiter=1000, M=inverse)[0] / unit)
