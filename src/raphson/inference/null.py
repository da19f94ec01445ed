"""The directions that change no fitted value, on all the rows or on some."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse

from raphson.arrays import Array
from raphson.errors import DataError
from raphson.linalg import Bordered, dependencies, submatrix, without_dust
from raphson.objectives.likelihood import LARGEST_HESSIAN, Likelihood
from raphson.optimize.directions import conjugate_gradients
from raphson.optimize.objective import Operator
from raphson.sources import PerRow
from raphson.sources.base import portable


@dataclass(frozen=True, eq=False)
class NullSpace:
    """Sparse ``vectors`` that change no fitted value, each ending in a ``dependent`` column."""

    dependent: Array
    vectors: Any

    @classmethod
    @lru_cache(16)  # SciPy takes a twentieth of a small fit to build one
    def empty(cls, size: int) -> NullSpace:
        return cls(np.empty(0, int), sparse.csc_array((size, 0)))

    @classmethod
    def units(cls, at: Array, size: int) -> NullSpace:
        """That of columns which are zero."""
        return cls(at, sparse.eye_array(size, format="csc")[:, at])

    @classmethod
    def joined(cls, *spaces: NullSpace) -> NullSpace:
        dependent = np.concatenate([space.dependent for space in spaces])
        order = np.argsort(dependent)
        vectors = sparse.hstack([space.vectors for space in spaces], format="csc")
        return cls(dependent[order], vectors[:, order])


def _unweighted(model: Likelihood) -> Likelihood:
    return model.over(model.source.changed(portable(lambda rows: replace(rows, weights=None))))


def kept_gram(model: Likelihood, kept: PerRow) -> Array:
    """A matrix whose null space leaves the kept constraints alone."""
    return _unweighted(model).gram(portable(lambda rows: rows.own(kept).astype(float), kept))


def null_space(model: Likelihood, kept: Array, free: Array) -> NullSpace:
    """The directions among the free coefficients that leave the kept constraints alone."""
    if not model.has_hessian:
        share = kept / kept.sum(axis=0) if kept.ndim == 2 else kept.astype(float)
        return operator_null_space(_unweighted(model), share, free)
    return gram_null_space(model, kept_gram(model, kept), free)


def gram_null_space(model: Likelihood, gram: Array | Bordered, free: Array) -> NullSpace:
    """That of a ``kept_gram``, among the free coefficients."""
    gram, at = submatrix(gram, free), np.flatnonzero(free)
    if not isinstance(gram, Bordered):
        # A rebased column is the small difference between others. Without it they can be all
        # but dependent, so it goes first.
        order = np.argsort(~np.isin(at % model.width, model.basis.mixed), kind="stable")
        dependent, vectors = dependencies(gram[np.ix_(order, order)], 1e-11)
        dependent, vectors = order[dependent], vectors[np.argsort(order)]
        if (clean := _on_few_columns(model, gram, free, dependent, vectors)) is not None:
            return _placed(dependent, clean, gram.diagonal(), at, model.size, 1e-13)
        return _placed(dependent, vectors, gram.diagonal(), at, model.size)
    dependent, vectors = dependencies(gram, 1e-11)
    squares = gram.diagonal()
    if len(dependent) and len(gram.empty):
        # A level with no kept rows is free to be anything. Cancelling the other columns on
        # its rows too lets each such level's separation be settled on its own.
        every = submatrix(kept_gram(model, portable(lambda rows: rows.ones())), free)
        vectors[gram.empty] = every.extended(vectors[gram.outside])[gram.empty]
        squares = every.diagonal()
    found = _placed(dependent, vectors, squares, at, model.size)
    return NullSpace.joined(found, NullSpace.units(at[gram.empty], model.size))


def _on_few_columns(
    model: Likelihood, gram: Array, free: Array, dependent: Array, vectors: Array
) -> Array | None:
    """The same null vectors, if they can do without user's columns that they barely touch.

    A column that is nearly dependent magnifies rounding into what looks like a part in them.
    """
    if not len(dependent):
        return None
    basis = replace(model.basis, centre=0 * model.basis.centre)

    def changed(change: Callable[[Array], Array], columns: Array) -> Array:
        whole = np.zeros((columns.shape[1], model.size))
        whole[:, free] = columns.T
        return change(whole.reshape(-1, *model.shape)).reshape(whole.shape)[:, free].T

    user, sizes = changed(basis.to_user, vectors), np.sqrt(gram.diagonal())
    mixed = np.tile(np.isin(np.arange(model.width), basis.mixed), model.source.outputs)[free]
    used = without_dust(user, sizes, 1e-4).any(axis=1) | (mixed & user.any(axis=1))
    if not (mixed.any() or without_dust(user, sizes)[~used].any()):
        return None
    axes = changed(basis.from_user, 1.0 * (np.arange(len(used))[:, None] == np.flatnonzero(used)))
    few = axes.T @ gram @ axes
    found = axes @ without_dust(dependencies(few, 1e-11)[1], np.sqrt(few.diagonal()))
    if found.shape != vectors.shape or np.linalg.cond(found[dependent]) > 1e12:
        return None
    # A slight part that is real, such as a duration's beside two dates, leaves a trace.
    if (np.abs(gram @ found) > 1e-11 * np.outer(sizes, sizes @ np.abs(found))).any():
        return None
    return np.asarray(found @ np.linalg.inv(found[dependent]))


def _placed(
    dependent: Array, vectors: Array, squares: Array, at: Array, size: int, dust: float = 1e-9
) -> NullSpace:
    """Dependencies among the coefficients ``at``, as a null space of them all."""
    found = sparse.csc_array(without_dust(vectors, np.sqrt(squares), dust))
    shape = size, len(dependent)
    return NullSpace(
        at[dependent], sparse.csc_array((found.data, at[found.indices], found.indptr), shape)
    )


def operator_null_space(
    model: Likelihood, curvature: Array, free: Array | None = None
) -> NullSpace:
    """The null space of a Gram matrix that is too large to form.

    What conjugate gradients cannot recover of a random vector is a null vector, and it
    touches every column that is in any dependency.
    """
    gram, size = model.operator(curvature), model.size
    free = np.ones(size, bool) if free is None else free
    empty = np.flatnonzero(free & (gram.diagonal == 0))
    spaces = [NullSpace.units(empty, size)]
    left, rng = free & (gram.diagonal > 0), np.random.default_rng(0)
    for _ in range(12):
        if left.sum() > np.count_nonzero(curvature) and model.ridge is None:
            break
        vector = _unrecovered(gram, left, rng)
        touched = np.flatnonzero(vector)
        if len(touched) <= LARGEST_HESSIAN and not model.family.shape:
            columns = model.source.rows.block.to_scipy()[:, touched]
            small = (columns.T @ (columns * curvature[:, None])).toarray()
            spaces.append(_placed(*dependencies(small, 1e-11), small.diagonal(), touched, size))
        elif len(touched):
            spaces.append(
                NullSpace(touched[-1:], sparse.csc_array(vector[:, None] / vector[touched[-1]]))
            )
            left[touched[-1]] = False
            continue
        return NullSpace.joined(*spaces)
    raise DataError(
        f"the data do not determine these {size:,} coefficients: too many columns are "
        "combinations of others, or fit their rows perfectly. Add a penalty, such as l2=1, for a "
        "unique estimate."
    )


def _unrecovered(gram: Operator, among: Array, rng: np.random.Generator) -> Array:
    unit = np.sqrt(np.where(among, gram.diagonal, 1))
    vector = among * rng.uniform(1, 2, len(among)) * rng.choice([-1, 1], len(among)) / unit
    masked = Operator(lambda v: among * gram.times(v), unit**2)
    found, solved = conjugate_gradients(masked, masked.times(vector), 1e-12, 5000)
    if not solved:
        raise DataError(
            "the columns are so nearly dependent that, at this width, their rank cannot be "
            "established. Add a penalty, such as l2=1, for a unique estimate."
        )
    return np.where(np.abs(vector - found) * unit > 1e-7, vector - found, 0)
