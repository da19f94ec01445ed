"""Dependent and nearly dependent columns.

A Gram matrix squares the condition number, so it can only point at suspects. Each suspect
is replaced by its residual on the earlier columns, computed from the rows, and the Gram
matrix is formed again. This is Gram-Schmidt by sums over blocks: it is as accurate as QR,
and it leaves factors as codes.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import sparse

from raphson.arrays import Array
from raphson.families import Gaussian
from raphson.inference.null import NullSpace, operator_null_space
from raphson.linalg import Bordered, Cholesky, blanked, dependencies, without_dust
from raphson.objectives.likelihood import Likelihood
from raphson.sources import Rows
from raphson.sources.base import portable

SUSPECT = 1e-7  # a pivot below this leaves too few digits for standard errors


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
    vectors, units = null.T.copy(), np.where(sizes > 0, sizes, 1.0)
    ends, lengths = np.zeros(len(vectors), int), np.zeros(len(vectors))
    left, touched = np.ones(len(vectors), bool), np.arange(len(vectors))
    while left.any():
        fresh = touched[left[touched]]
        ends[fresh] = len(units) - 1 - np.argmax(vectors[fresh, ::-1] != 0, axis=1)
        lengths[fresh] = np.abs(vectors[fresh] * units).max(axis=1)
        last = ends[left].max()
        k = int(np.argmax(left * np.abs(vectors[:, last]) / lengths))
        pivot, touched = vectors[k] / vectors[k, last], np.flatnonzero(vectors[:, last])
        cells = np.ix_(touched, np.flatnonzero(pivot))
        taken = np.outer(vectors[touched, last], pivot[pivot != 0])
        rest = vectors[cells] - taken
        vectors[cells] = np.where(np.abs(rest) > dust * np.abs(taken), rest, 0)
        vectors[k], left[k] = pivot, False
    return NullSpace(ends, sparse.csc_array(vectors.T))


def find_rank(model: Likelihood, precision: float) -> tuple[Likelihood, NullSpace]:
    """Make the columns well conditioned, and find those that earlier ones reproduce.

    A column is dependent if what is left of it is within the rounding of the terms that
    cancelled, which is ``precision`` at best. The null space is in the user's coefficients,
    for one class.
    """
    if not model.has_hessian:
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
        found = NullSpace.joined(
            _ending_apart(null, sizes, dust), NullSpace.units(gram.empty, width)
        )
        return given if model is given else _rebased_without(given, found.dependent), found
    last = width - 1 - np.argmax(null[::-1] != 0, axis=0)
    vectors = sparse.csc_array(null[:, np.argsort(last)])
    return model, NullSpace(np.flatnonzero(aliased), vectors)


def _rebased_without(model: Likelihood, aliased: Array) -> Likelihood:
    """Well-conditioned columns that owe nothing to the aliased ones, with the same intercept."""
    free = ~np.isin(np.arange(model.width), aliased)
    for _ in range(3):
        gram = _single(model).gram(portable(lambda rows: rows.ones()))
        if (better := recondition(model, gram, free, int(model.intercept))) is None:
            break
        model = better
    return model


def recondition(
    model: Likelihood, hessian: Array, free: Array, first: int = 0
) -> Likelihood | None:
    """Better coordinates, from column ``first`` on, for an ill-conditioned Hessian."""
    at, blends = dependencies(blanked(hessian, free), SUSPECT)
    useful = free[at] & (hessian.diagonal()[at] > 0) & (at >= first)
    return _rebased(model, at[useful], blends[:, useful]) if useful.any() else None
