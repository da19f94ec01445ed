"""Finding separation among rows that cannot be brought together.

The constraints that decide the widest margin are few. A working set of them is solved here,
and each pass over the rows adds those that its direction fails most.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from raphson.arrays import Array
from raphson.errors import ConvergenceError
from raphson.families.maths import typed
from raphson.inference.cone import distinct_rows
from raphson.inference.existence import Separation, constraints, product, separate
from raphson.inference.null import NullSpace, gram_null_space, kept_gram
from raphson.objectives.likelihood import Likelihood
from raphson.sources import Rows
from raphson.sources.base import portable

_ROUNDS = 100


def _worst(A: Any, null: NullSpace, direction: Array, most: int) -> Any:
    """At most so many distinct constraints that the null space moves and the direction fails."""
    margins = product(A, null.vectors)
    short = np.flatnonzero((np.diff(margins.indptr) > 0) & (A @ direction < 1 - 1e-6))
    first = short[np.unique(distinct_rows(margins[short])[1], return_index=True)[1]]
    sizes = np.sqrt(margins[first].power(2).sum(axis=1))
    return A[first[np.argsort((A[first] @ direction - 1) / sizes, kind="stable")[:most]]]


def find_distant_separation(
    model: Likelihood, candidates: Callable[[Rows], Array], free: Array
) -> Separation | None:
    """As ``find_separation``, for candidates that are worked out block by block.

    Which coefficients have an open sign is judged on the working set, which can only err
    towards calling a sign open.
    """
    others = portable(lambda rows: ~candidates(rows), candidates)
    gram = kept_gram(model, others)
    working, most = sparse.csr_array((0, model.size)), max(1000, 4 * model.size)
    direction, found = np.zeros(model.size), None
    null = gram_null_space(model, gram, free)
    for _ in range(_ROUNDS):
        if len(null.dependent) == 0:
            return None

        def work(rows: Rows, null: NullSpace = null, d: Array = direction) -> list[_Worst]:
            A = constraints(model.on(rows), candidates(rows))
            return [_Worst(_worst(A, null, d, most), null, d, most)]

        if not (fresh := model.source.sum(work)[0].rows).shape[0]:
            return found and _everywhere(model, found, direction)
        working = sparse.vstack([working, fresh], format="csr")
        separated, found = separate(model, working, null)
        if found is None:  # what is blocked among these rows is blocked among them all
            blocked = working[np.flatnonzero(~separated)]
            gram, working = gram + blocked.T @ blocked, working[np.flatnonzero(separated)]
            null = gram_null_space(model, gram, free)
            direction = np.zeros(model.size)
        else:
            direction = model.basis.from_user(found.direction.reshape(model.shape)).ravel()
    raise ConvergenceError("the rows that are fitted perfectly could not be told from the rest")


class _Worst:
    """Constraints that add up by keeping the worst, so that their number stays bounded."""

    def __init__(self, rows: Any, null: NullSpace, direction: Array, most: int) -> None:
        self.rows, self._test = rows, (null, direction, most)

    def __add__(self, other: Any) -> _Worst:
        if not isinstance(other, _Worst):
            return self
        both = sparse.vstack([self.rows, other.rows], format="csr")
        return _Worst(_worst(both, *self._test), *self._test)


def _everywhere(model: Likelihood, found: Separation, direction: Array) -> Separation:
    @portable
    def perfect(rows: Rows) -> Array:
        rows = rows[0 : len(rows)]
        margins = model.family.margins(rows.y, rows.block.times(direction.reshape(model.shape)))
        return typed(margins > 0.5)

    count = model.source.sum(portable(lambda rows: [int(perfect(rows).sum())]))[0]
    return Separation(perfect, count, found.direction, found.null, found.signs)
