"""Dividing the fitted rows into folds."""

from __future__ import annotations

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.errors import DataError
from raphson.intake.extras import read_extra
from raphson.intake.inputs import Inputs
from raphson.tables import Table


def _codes(role: str, given: Any, table: Table | None, inputs: Inputs) -> Array:
    """Labels, by a column's name or one a row, as 0, 1, 2... over the fitted rows."""
    labels, _, locate = read_extra(role, given, table, inputs.n_given)
    places = np.arange(inputs.n_given) if inputs.kept is None else inputs.kept
    if (lacking := np.isnan(labels[places])).any():
        raise DataError(f"{role} has no label in {locate(int(places[lacking.argmax()]))}.")
    return np.unique(labels[places], return_inverse=True)[1]


def _dealt(order: Array, count: int) -> Array:
    folds = np.empty(len(order), np.intp)
    folds[order] = np.arange(len(order)) % count
    return folds


def _strata(inputs: Inputs) -> Array | None:
    """Classes, or else whether a count or an amount is zero, which is often what is rare."""
    y, family = inputs.response.y, inputs.response.family
    return y if family.shape else family.sides(y) if family.name != "gaussian" else None


def assign(inputs: Inputs, table: Table | None, folds: Any, groups: Any, seed: int) -> Array:
    """Each fitted row's fold, counting from 0."""
    if np.ndim(folds) or isinstance(folds, str):
        if groups is not None:
            raise ValueError("folds already gives each row's fold, so leave out groups")
        assigned = _codes("folds", folds, table, inputs)
        if not assigned.any():
            raise DataError("folds must have at least two different labels.")
        return assigned
    if not isinstance(folds, Integral) or int(folds) < 2:
        raise ValueError(f"folds must be a whole number from 2 up, or labels, not {folds!r}")
    rows, strata = inputs.design.n_rows, _strata(inputs)
    member = np.arange(rows) if groups is None else _codes("groups", groups, table, inputs)
    sizes = np.bincount(member)
    if (inputs.nobs if groups is None else len(sizes)) < int(folds):
        units = "rows" if groups is None else "groups"
        raise DataError(f"{folds} folds need as many {units}, and there are {len(sizes):,}.")
    order = np.random.default_rng(seed).permutation(len(sizes))
    if strata is not None:  # a group goes by its rows' average
        order = order[np.argsort((np.bincount(member, strata) / sizes)[order], kind="stable")]
    return np.asarray(_dealt(order, int(folds))[member])


def held_shares(assigned: Array, count: int, repeats: Array | None, seed: int) -> Iterator[Array]:
    """For each fold, the share of every row that it holds out.

    A row's first repeat goes to its assigned fold, and any others to folds at random.
    """
    rng, left = np.random.default_rng(seed), None if repeats is None else repeats.astype(int) - 1
    for k in range(count):
        if left is None:
            yield 1.0 * (assigned == k)
        else:
            left -= (drawn := rng.binomial(left, 1 / (count - k)))
            yield ((assigned == k) + drawn) / repeats
