"""Whether the maximum likelihood estimate exists, and the limiting model where it does not.

A direction separates if it moves some constraints (see ``Family.separable``) towards a
perfect fit and leaves all others alone.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from raphson.arrays import Array
from raphson.families.base import Information
from raphson.families.maths import typed
from raphson.inference.cone import (
    distinct_rows,
    independent_parts,
    lone_columns,
    possible_signs,
    widest_margin,
)
from raphson.inference.null import NullSpace, null_space
from raphson.objectives.likelihood import Likelihood
from raphson.sources import PerRow, Rows
from raphson.sources.base import portable


@dataclass(frozen=True, eq=False)
class Separation:
    """``perfect`` marks the ``count`` constraints that ``direction`` separates most widely.

    The direction is in the user's coefficients, and ``null`` in the working ones.
    ``null`` spans what the other constraints leave undetermined, and ``signs`` gives each of
    the user's coefficients as +1 or -1 if it diverges, NaN if it is open, and 0 otherwise.
    """

    perfect: PerRow
    count: int
    direction: Array
    null: NullSpace
    signs: Array


def can_separate(model: Likelihood) -> bool:
    """False where the response or the penalty alone shows that an estimate exists."""
    if model.family.shape:
        return model.ridge is None or not model.ridge.strength[model.intercept :].all()
    sides = model.family.sides(model.tally.y)
    if model.ridge is not None and model.ridge.strength[model.intercept :].all():
        return model.intercept and abs(sides.sum()) == len(sides)
    return bool(sides.any())


def _removed(
    model: Likelihood, rows: Rows, z: Array, step: Array, information: Information
) -> tuple[Array, Array, Array]:
    """Which constraints are separable, their misfit, and the share that the step removes."""
    family, terms = model.family, model.terms(rows, z, information)
    share = family.misfit_removed(rows.y, terms, rows.block.times(step.reshape(model.shape)))
    return family.separable(rows.y, rows.offset), family.misfit(terms), share


def proves_existence(model: Likelihood, z: Array, step: Array, information: Information) -> bool:
    """A proof from the exact Newton step at any point, in one pass.

    The residuals after a linearised step are orthogonal to the columns. If each keeps its
    sign, no direction can improve some rows without harming another. Under separation the
    step removes all of some residual, so asking for less than half leaves room for rounding.
    """
    # With a canonical link, the share removed is at most twice the change in eta.
    if model.family.canonical and model.reach(step) < 0.25:
        return True

    def work(rows: Rows) -> bool:
        if (
            model.family.canonical
            and np.abs(rows.block.times(step.reshape(model.shape))).max() < 0.25
        ):
            return False
        separable, misfit, share = _removed(model, rows, z, step, information)
        return bool((separable & (misfit > 0) & (share > 0.5)).any())

    return not any(list(model.source.each(portable(work))))


def suspects(model: Likelihood, z: Array, step: Array, information: Information) -> PerRow:
    """The constraints that are all but fitted, or that Newton's method still drives outwards."""

    def work(rows: Rows) -> Array:
        separable, misfit, share = _removed(model, rows, z, step, information)
        return typed(separable & ((misfit < 1e-7) | (share > 0.1)))

    return model.source.memo(portable(work))


def constraints(model: Likelihood, chosen: Array) -> Any:
    """The sparse matrix that takes a direction to the chosen constraints' margins."""
    rows, family = model.source.rows, model.family
    if not family.shape:
        some = rows[np.flatnonzero(chosen)]
        return sparse.diags_array(family.sides(some.y)) @ some.block.to_scipy()
    other, which = np.nonzero(chosen)
    X, own = rows.block.rows(which).to_scipy(), rows.y[which]
    signs = [1.0 * (own == k) - (other == k) for k in range(1, len(chosen))]
    return sparse.hstack([sparse.diags_array(sign) @ X for sign in signs], format="csr")


def product(left: Any, right: Any) -> Any:
    """A sparse product, without the entries in which everything cancelled."""
    result = sparse.csr_array(left @ right)
    result = sparse.csr_array(result.multiply(abs(result) > 1e-9 * (abs(left) @ abs(right))))
    result.eliminate_zeros()
    return result


def find_separation(model: Likelihood, candidates: Array, free: Array) -> Separation | None:
    """The largest separated set among the candidate constraints, or None if it is empty.

    A separating direction leaves the other constraints alone, so the search runs in their
    null space, which is usually tiny or absent.
    """
    while candidates.any():
        null = null_space(model, ~candidates, free)
        if len(null.dependent) == 0:
            return None
        separated, found = separate(model, constraints(model, candidates), null)
        if found:
            return replace(found, perfect=candidates)
        candidates = candidates.copy()
        candidates[candidates] = separated
    return None


def separate(model: Likelihood, A: Any, null: NullSpace) -> tuple[Array, Separation | None]:
    """Which rows of A a direction in the null space can make positive, and how, if it is all."""
    margins, place = distinct_rows(product(A, null.vectors))
    lone, direction = lone_columns(margins)
    separated, linked = margins @ direction > 0, sparse.csr_array(margins * ~lone)
    linked.eliminate_zeros()
    parts = list(independent_parts(linked))
    for rows, columns, block, sizes in parts:
        found, d = widest_margin(block)
        d[np.abs(d) < 1e-12 * np.abs(d).max()] = 0
        separated[rows[found]], direction[columns] = True, d / sizes
    if not separated.all():
        return separated[place], None
    user = sparse.csc_array(_user_vectors(model, null.vectors))
    widest = product(user, sparse.csc_array(direction[:, None])).toarray().ravel()
    signs = _signs(user, parts, direction, lone)
    return separated[place], Separation(separated[place], len(place), widest, null, signs)


def _user_vectors(model: Likelihood, vectors: Any) -> Any:
    """Sparse columns of working coefficients as columns of the user's."""
    classes = sparse.eye_array(model.source.outputs)
    return product(sparse.kron(classes, model.basis.matrix(), "csr"), vectors)


def _signs(user: Any, parts: Sequence[tuple[Array, ...]], direction: Array, lone: Array) -> Array:
    """A coefficient's sign is settled only if every separating direction agrees on it."""
    moves = user * (np.sign(direction) * lone)
    up, down = (np.asarray((side * moves > 0).sum(axis=1) > 0) for side in (1, -1))
    for _, columns, block, sizes in parts:
        functions = user[:, columns]
        touched = np.unique(functions.indices)
        scaled = sparse.csr_array(functions[touched] / sizes)
        able = possible_signs(block, direction[columns] * sizes, scaled)
        up[touched] |= able[0]
        down[touched] |= able[1]
    signs = np.zeros(len(up))
    signs[user.indices] = np.nan
    return np.where(up != down, 1.0 * up - down, signs)


def at_limit(rows: Rows, perfect: PerRow) -> Rows:
    """Rows of several classes, with the classes that are ruled out gone from each."""
    return replace(rows, offset=np.where(rows.own(perfect), -np.inf, 0.0))


def limiting_model(model: Likelihood, perfect: PerRow) -> Likelihood:
    """The model for what is left once the perfect constraints have reached their limit."""
    if model.family.shape:
        return model.over(
            model.source.changed(portable(lambda rows: at_limit(rows, perfect), perfect))
        )
    return model.over(model.source.where(portable(lambda rows: ~rows.own(perfect), perfect)))
