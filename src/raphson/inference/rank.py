"""Dependent and nearly dependent columns.

A Gram matrix squares the condition number, so it can only point at suspects. Each suspect
is replaced by its residual on the earlier columns, computed from the rows, and the Gram
matrix is formed again. This is Gram-Schmidt by sums over blocks: it is as accurate as QR,
and it leaves factors as codes.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse

from raphson.arrays import Array
from raphson.errors import DataError
from raphson.families import Gaussian
from raphson.linalg import Bordered, Cholesky, blanked, dependencies, submatrix, without_dust
from raphson.objectives.likelihood import Likelihood
from raphson.optimize.directions import conjugate_gradients
from raphson.optimize.objective import Operator
from raphson.sources import PerRow, Rows
from raphson.sources.base import portable

SUSPECT = 1e-7  # a pivot below this leaves too few digits for standard errors
LARGEST_HESSIAN = 6000  # coefficients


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


def has_hessian(model: Likelihood) -> bool:
    """Whether the Hessian is small enough to be formed."""
    return model.size * model.order <= LARGEST_HESSIAN**2


def _single(model: Likelihood) -> Likelihood:
    """The same design with one linear predictor and no prior weights."""
    plain = model.source.changed(portable(lambda rows: replace(rows, weights=None, offset=None)))
    return replace(model, source=plain, family=Gaussian())


def _rebased(model: Likelihood, at: Array, blends: Array) -> Likelihood:
    columns = model.source.memo(lambda rows: rows.block.times(blends.T))
    source = model.source.with_columns(lambda rows: rows.block.replaced(at, rows.own(columns)))
    return replace(model, source=source, basis=model.basis.replaced(at, blends))


def _length(model: Likelihood, z: Array) -> float:
    """The norm of X z, from the rows; a penalty counts as further rows."""
    square = model.source.sum(portable(lambda rows: [float(np.sum(rows.block.times(z) ** 2))]))[0]
    return float(np.sqrt(square + 2 * _single(model).penalty(z)[0]))


def _precisions(model: Likelihood, least: float) -> Array:
    """Each column's relative rounding. One that was ever float32 shows it in its last bits."""

    def work(rows: Rows) -> list[Array]:
        block = rows.block
        some = block.dense[:: len(block) // 200 + 1] + (model.basis.centre[block.at] - block.centre)
        bits = np.frexp(some)[0]
        longer = (bits * 2.0**24 % 1 != 0).sum(axis=0)
        return [longer, ((bits * 2.0**21 % 1 != 0) & (some % 1 != 0)).sum(axis=0)]

    source, precisions = model.source, np.full(model.width, least)
    longer, filling = work(source.rows) if source.local else source.sum(work)
    precisions[source.layout.block.at[(longer == 0) & (filling > 0)]] = max(least, 1e-7)
    return precisions


def _wide_aliasing(model: Likelihood) -> NullSpace:
    found = operator_null_space(_single(model), model.source.rows.ones())
    shift = sparse.coo_array(-(found.vectors.T @ model.basis.centre)[None])
    shift.resize(found.vectors.shape)
    return replace(found, vectors=sparse.csc_array(found.vectors + shift))


def _negligible(model: Likelihood, blends: Array, lengths: Array, allowed: Array) -> Array:
    """Which blends are known to leave no more than allowed of columns of these lengths."""
    lost: Array = lengths <= allowed
    if lost.all():
        return lost
    # One random mixture of the residuals shows, in one pass, whether all are nothing.
    shares = np.random.default_rng(0).uniform(1, 2, len(lost)) / np.where(lost, np.inf, allowed)
    return lost | (_length(model, blends @ shares) <= 1)


def plainly_independent(model: Likelihood, factor: Cholesky | None, precision: float) -> bool:
    """Whether a Hessian shows that what earlier columns leave of each is far above the rounding
    of its entries, which centring magnifies."""
    if factor is None or factor.pivot <= SUSPECT:
        return False
    own = factor.residues()[: model.width]
    return bool((own > 1e3 * precision * np.abs(model.basis.centre)).all())


def _ending_apart(null: Array, sizes: Array, dust: float) -> NullSpace:
    """The same space, by vectors that each end in a column which none of the others has.

    Those columns are the ones that earlier ones reproduce, in whatever order they were found.
    """
    null, left, dependent = null.copy(), np.ones(null.shape[1], bool), np.zeros(null.shape[1], int)
    units = np.where(sizes > 0, sizes, 1.0)[:, None]
    while left.any():
        last = np.flatnonzero(null[:, left].any(axis=1))[-1]
        k = int(np.argmax(left * np.abs(null[last]) / np.abs(null * units).max(axis=0)))
        dependent[k], left[k], pivot = last, False, null[:, k] / null[last, k]
        touched = np.flatnonzero(null[last])
        taken = np.outer(pivot, null[last, touched])
        rest = null[:, touched] - taken
        null[:, touched] = np.where(np.abs(rest) > dust * np.abs(taken), rest, 0)
        null[:, k] = pivot
    return NullSpace(dependent, sparse.csc_array(null))


def find_rank(model: Likelihood, precision: float) -> tuple[Likelihood, NullSpace]:
    """Make the columns well conditioned, and find those that earlier ones reproduce.

    A column is dependent if what is left of it is within the rounding of the terms that
    cancelled, which is ``precision`` at best. The null space is in the user's coefficients,
    for one class.
    """
    if not has_hessian(model):
        return model, _wide_aliasing(model)
    given, width, ones = model, model.width, portable(lambda rows: rows.ones())
    gram, precisions = _single(model).gram(ones), _precisions(model, precision)
    sizes = np.sqrt(
        gram.diagonal() + len(model.source) * model.basis.centre**2
    )  # of the user's columns
    rounding, aliased, null = precisions * sizes, np.zeros(width, bool), np.zeros((width, 0))
    for _ in range(6):
        gram = blanked(gram, ~aliased & (np.sqrt(gram.diagonal()) > model.basis.rounding(rounding)))
        at, blends = dependencies(gram, SUSPECT)
        at, blends = at[~aliased[at]], blends[:, ~aliased[at]]
        user = model.basis.to_user(blends.T).T
        lost = _negligible(model, blends, np.sqrt(gram.diagonal()[at]), rounding @ np.abs(user))
        aliased[at[lost]], null = True, np.column_stack([null, user[:, lost]])
        if lost.all():
            break
        model = _rebased(model, at[~lost], blends[:, ~lost])
        gram = _single(model).gram(ones)
    precision = float(precisions[without_dust(null, sizes).any(axis=1)].max(initial=precision))
    dust = max(1e-9, 10 * precision)
    null = without_dust(null, sizes, dust)
    if isinstance(gram, Bordered):
        # Its better columns are blends of levels, which may now be the ones to go.
        empty = NullSpace.units(gram.empty, width)
        return given, NullSpace.joined(_ending_apart(null, sizes, dust), empty)
    last = width - 1 - np.argmax(null[::-1] != 0, axis=0)
    vectors = sparse.csc_array(null[:, np.argsort(last)])
    return model, NullSpace(np.flatnonzero(aliased), vectors)


def recondition(model: Likelihood, hessian: Array, free: Array) -> Likelihood | None:
    """Better coordinates for a Hessian that the fitted weights have made ill conditioned."""
    at, blends = dependencies(blanked(hessian, free), SUSPECT)
    useful = free[at] & (hessian.diagonal()[at] > 0)
    return _rebased(model, at[useful], blends[:, useful]) if useful.any() else None


def _unweighted(model: Likelihood) -> Likelihood:
    return model.over(model.source.changed(portable(lambda rows: replace(rows, weights=None))))


def kept_gram(model: Likelihood, kept: PerRow) -> Array:
    """A matrix whose null space leaves the kept constraints alone."""
    return _unweighted(model).gram(portable(lambda rows: rows.own(kept).astype(float), kept))


def null_space(model: Likelihood, kept: Array, free: Array) -> NullSpace:
    """The directions among the free coefficients that leave the kept constraints alone."""
    if not has_hessian(model):
        share = kept / kept.sum(axis=0) if kept.ndim == 2 else kept.astype(float)
        return operator_null_space(_unweighted(model), share, free)
    return gram_null_space(model, kept_gram(model, kept), free)


def gram_null_space(model: Likelihood, gram: Array | Bordered, free: Array) -> NullSpace:
    """That of a ``kept_gram``, among the free coefficients."""
    gram, at = submatrix(gram, free), np.flatnonzero(free)
    dependent, vectors = dependencies(gram, 1e-11)
    if not isinstance(gram, Bordered):
        return _placed(dependent, vectors, gram.diagonal(), at, model.size)
    squares = gram.diagonal()
    if len(dependent) and len(gram.empty):
        # A level with no kept rows is free to be anything. Cancelling the other columns on
        # its rows too lets each such level's separation be settled on its own.
        every = submatrix(kept_gram(model, portable(lambda rows: rows.ones())), free)
        vectors[gram.empty] = every.extended(vectors[gram.outside])[gram.empty]
        squares = every.diagonal()
    found = _placed(dependent, vectors, squares, at, model.size)
    return NullSpace.joined(found, NullSpace.units(at[gram.empty], model.size))


def _placed(dependent: Array, vectors: Array, squares: Array, at: Array, size: int) -> NullSpace:
    """Dependencies among the coefficients ``at``, as a null space of them all."""
    found = sparse.csc_array(without_dust(vectors, np.sqrt(squares)))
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
