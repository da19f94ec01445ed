"""The search of ``subsets`` for least squares, compiled, with no pass over the rows.

A model is the matrix [[V, b], [b', -rss]], where V is the inverse of its Gram matrix. Gaussian
elimination of a column gives the same matrix for the model without it. Sets of terms are bits.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.jit import compiled

_WORK = 2**29  # roughly the operations after which Python has its turn, to notice Ctrl-C


@compiled
def _without(model: Array, owners: Array, gone: int, kept: Any, at: Array, out: Array) -> float:
    """The rss without the terms ``gone``. ``out`` gets the lower triangle for those ``kept``."""
    last, count, first = len(owners), 0, 0
    for terms in (gone, kept):
        first = count
        for j in range(last if terms else 0):
            at[count] = j
            count += (owners[j] & terms) != 0
    at[count] = last
    for i in range(count + 1):
        for j in range(i + 1):
            out[at[i], at[j]] = model[max(at[i], at[j]), min(at[i], at[j])]
    for k in range(first):
        for i in range(k + 1, count + 1):
            ratio = out[at[i], at[k]] / out[at[k], at[k]]
            for j in range(k + 1, i + 1):
                out[at[i], at[j]] -= ratio * out[at[j], at[k]]
    return float(-out[last, last])


@compiled
def _rank(owners: Array, terms: int) -> int:
    rank = 0
    for owner in owners:
        rank += (owner & terms) != 0
    return rank


@compiled
def _size(terms: int) -> int:
    size = 0
    while terms:
        terms, size = terms & (terms - 1), size + 1
    return size


def shortlist(largest: Array, owners: Array, above: Array, below: Array, charge: float) -> Array:
    """The best subset of each size, and then the one of least log(rss) + charge * rank.

    ``owners`` has each column's term. ``above`` and ``below`` have, for each term, itself and
    those that contain it, or that it contains.
    """
    count = len(above)
    models = np.repeat(largest[None], count + 2, axis=0)  # one for each depth of the tree
    best, least = np.full(count + 2, (1 << count) - 1), np.full(count + 2, np.inf)
    at = np.empty(len(largest), np.int64)
    # A branch is its parent's depth, its terms, those just lost, and those that it must keep.
    branches, bounds = np.zeros((count * count + 1, 4), np.int64), np.empty(count * count + 1)
    branches[0, 1], bounds[0], waiting = best[0], -largest[-1, -1], 1
    state = best, least, at, np.empty(count), branches, bounds
    visits = _WORK // len(largest) ** 3 + 1
    while waiting:
        waiting = _search(models, owners, above, below, charge, *state, waiting, visits)
    return best


@compiled
def _search(
    models: Array,
    owners: Array,
    above: Array,
    below: Array,
    charge: float,
    best: Array,
    least: Array,
    at: Array,
    rss: Array,
    branches: Array,
    bounds: Array,
    waiting: int,
    visits: int,
) -> int:
    """Visit some of the ``waiting`` branches, each with its rss. Gives the number left."""
    while waiting and visits:
        waiting, visits = waiting - 1, visits - 1
        top, bound = branches[waiting], bounds[waiting]
        depth, terms, gone, fixed = top[0], top[1], top[2], top[3]
        size, score = _size(terms), math.log(bound) + charge * _rank(owners, terms)
        if bound < least[size]:
            best[size], least[size] = terms, bound
        if score < least[-1]:
            best[-1], least[-1] = terms, score
        hopeful = terms != fixed and math.log(bound) + charge * _rank(owners, fixed) < least[-1]
        for smaller in range(_size(fixed), size):
            hopeful |= bound < least[smaller]
        if not hopeful:
            continue
        model, spare = models[depth + 1], models[depth + 2]
        _without(models[depth], owners, gone, terms & ~fixed, at, model)
        for k in range(len(rss)):
            if (terms & ~fixed) >> k & 1:
                # A literal zero would have the function compiled a second time.
                rss[k] = _without(model, owners, above[k] & terms, np.int64(0), at, spare)
        while terms != fixed:
            worst = -1
            for k in range(len(rss)):
                if (terms & ~fixed) >> k & 1 and (worst < 0 or rss[k] > rss[worst]):
                    worst = k
            gone = terms & above[worst]
            top, bounds[waiting] = branches[waiting], rss[worst]
            top[0], top[1], top[2], top[3] = depth + 1, terms & ~gone, gone, fixed
            fixed, waiting = fixed | below[worst], waiting + 1
    return waiting
