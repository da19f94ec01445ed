"""Saying, in the user's terms, why an answer is not an ordinary one."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from raphson.arrays import Array
from raphson.estimation import Estimate
from raphson.estimation.boundary import is_bounded
from raphson.formula import Spec
from raphson.intake.inputs import Inputs
from raphson.sources import Rows
from raphson.sources.base import portable
from raphson.tables import Level

_SHOWN = 5


def listed(items: Sequence[str], joint: str = ", ", count: int | None = None) -> str:
    """The first few of ``count`` items, of which only one more than those need be given."""
    count = len(items) if count is None else count
    more = f"{joint}and {count - _SHOWN:,} more" if count > _SHOWN + 1 else ""
    return joint.join(items[:_SHOWN] if more else items) + more


def _rows(count: float) -> str:
    return f"{count:,.0f} row{'' if count == 1 else 's'}"


def _quoted(level: Level) -> str:
    return f'"{level}"' if isinstance(level, str) else str(level)


def missing(inputs: Inputs) -> str:
    counts = [f"{name}: {count:,}" for name, count in inputs.missing.items()]
    return (
        f"rows with missing values were left out ({', '.join(counts)}), "
        f"so the fit uses {inputs.n_rows:,} of {_rows(inputs.n_given - inputs.blank_rows)}."
    )


class _Grouping(NamedTuple):
    """Every row's cell, out of ``size``, and the words that pick a cell out."""

    cells: Array
    size: int
    where: Callable[[int], str]


def _crossed(inputs: Inputs, names: Sequence[str]) -> _Grouping:
    factors = [inputs.factors[name] for name in names]
    shape = tuple(len(factor.levels) for factor in factors)

    def where(cell: int) -> str:
        picked = zip(names, factors, np.unravel_index(cell, shape), strict=True)
        return " and ".join(f"{name} = {_quoted(factor.levels[i])}" for name, factor, i in picked)

    cells = np.ravel_multi_index(tuple(factor.codes for factor in factors), shape)
    return _Grouping(np.asarray(cells), math.prod(shape), where)


def _factor_sets(inputs: Inputs, columns: Array | None = None) -> list[tuple[str, ...]]:
    """The factors of each term, or of each that has one of the given columns."""
    if not isinstance(spec := inputs.spec, Spec):
        return []
    terms = zip(filter(None, spec.structure), spec.terms.values(), strict=True)
    chosen = (term for term, at in terms if columns is None or np.isin(at, columns).any())
    sets = (tuple(name for name in term if name in inputs.factors) for term in chosen)
    return list(filter(None, dict.fromkeys(sets)))


def _empty_cells(inputs: Inputs, aliased: Array) -> str:
    said = ""
    for names in [] if inputs.distant else _factor_sets(inputs, aliased):
        cells, size, where = _crossed(inputs, names)
        empty = np.flatnonzero(np.bincount(cells, minlength=size) == 0)
        if len(names) > 1 and len(empty):
            count = "an empty cell" if len(empty) == 1 else f"{len(empty):,} empty cells"
            shown = listed([where(cell) for cell in empty[: _SHOWN + 1]], "; ", len(empty))
            said += f" {':'.join(names)} has {count}, with no rows: {shown}."
    return said


def aliasing(state: Estimate, inputs: Inputs) -> str:
    names, null, said = inputs.spec.names, state.aliasing, []
    for k, j in enumerate(null.dependent[: _SHOWN + 1]):
        others = [names[i] for i in sorted(null.vectors[:, [k]].indices) if i != j]
        if not others:
            said.append(f"{names[j]} is zero in every row")
        elif others == ["Intercept"]:
            said.append(f"{names[j]} is constant")
        else:
            said.append(f"{names[j]} depends on {listed(others)}")
    few = f" There are only {_rows(inputs.n_rows)}." * (inputs.n_rows < len(names))
    shown, empty = listed(said, "; ", len(null.dependent)), _empty_cells(inputs, null.dependent)
    return f"aliased columns have no estimate and are NaN: {shown}.{empty}{few}"


def separation_kind(state: Estimate) -> str | None:
    """One of "complete", "quasi-complete", "near" (an estimate exists, but only just), or None."""
    family, model, z = state.whole.family, state.model, state.z
    if state.separation:
        every = len(state.whole.source) * math.prod(family.shape)
        return "complete" if state.separation.count == every else "quasi-complete"
    if state.status != "converged" or family.name not in ("binomial", "multinomial"):
        return None

    @portable
    def work(rows: Rows) -> list[int]:
        if family.canonical and np.abs(model.eta(rows, z)).max() < 9:
            return [0, len(rows)]
        slope = np.abs(np.atleast_2d(model.terms(rows, z, None).slope)).max(axis=0)
        certain = (slope < 1e-8) & np.atleast_2d(family.separable(rows.y, None)).any(axis=0)
        return [int(certain.sum()), len(rows)]

    if model.source.reach(z) < 15:
        return None
    certain, seen = model.source.thinned(2000 if len(model.source) < 2000 else 500).sum(work)
    return "near" if certain > 0.1 * seen else None


def _groupings(inputs: Inputs, diverging: Array) -> Iterator[_Grouping]:
    """All rows as one, then each term's factors, then diverging columns of zeros and ones."""
    yield _Grouping(np.zeros(inputs.design.n_rows, int), 1, lambda _: "")
    for names in _factor_sets(inputs):
        yield _crossed(inputs, names)
    for j in diverging[: _SHOWN + 1]:
        column = inputs.design.times(1.0 * (np.arange(inputs.design.width) == j))
        if ((column == 0) | (column == 1)).all():
            words = [f"{inputs.spec.names[j]} = {value}" for value in (0, 1)]
            yield _Grouping(column.astype(int), 2, words.__getitem__)


def _outcome(inputs: Inputs, absent: int | None, mean: float) -> str:
    classes = inputs.response.classes
    if classes and absent is not None:
        return f"never {_quoted(classes[absent])}"
    if classes:
        return f"always {_quoted(classes[int(mean)])}"
    return "always at its maximum" if mean == 1 else "always 0" if mean == 0 else "never above 0"


def _evidence(perfect: Array, inputs: Inputs, diverging: Array) -> list[str]:
    """The levels and cells in which the response never varies."""
    response, said, masks = inputs.response, [], np.atleast_2d(perfect)
    unexplained = masks.copy()
    for cells, size, where in _groupings(inputs, diverging):
        sizes = np.bincount(cells, inputs.extras.get("frequency"))
        means = np.bincount(cells, response.y) / np.maximum(np.bincount(cells), 1)
        for k, mask in enumerate(masks):
            pure = (np.bincount(cells, ~mask) == 0) & (np.bincount(cells, unexplained[k]) > 0)
            pure &= (means <= 0) | (means == 1) | (perfect.ndim == 2)
            unexplained[k] &= ~pure[cells]
            for cell in np.flatnonzero(pure).tolist():
                outcome = _outcome(inputs, k if perfect.ndim == 2 else None, means[cell])
                among = f"in the {_rows(sizes[cell])} with {where(cell)}, " * (size > 1)
                said.append(f"{among}{response.name} is {outcome}")
        if not unexplained.any():
            break
    return said


def _remedy(state: Estimate, inputs: Inputs, levels: bool) -> str:
    model, y = state.whole, state.whole.tally.y
    firth = inputs.response.family.name in ("binomial", "multinomial", "poisson")
    ways = ["use firth=True" + " in place of l2" * bool(model.ridge)] * firth
    ways = [] if is_bounded(model) else ways
    if not model.ridge and not (model.intercept and y.min() == y.max()):  # l2 spares the intercept
        ways += ["add a penalty (l2)"] + ["merge levels"] * levels
    return f" For finite estimates, {' or '.join(ways)}." if ways else ""


def separation(state: Estimate, inputs: Inputs, kind: str, diverging: Array) -> str:
    assert state.separation is not None
    perfect, names = state.separation.perfect, [inputs.spec.names[j] for j in diverging]

    def work(rows: Rows) -> list[float]:
        return [rows.count(np.atleast_2d(rows.own(perfect)).sum(axis=0) > 0)]

    count = round(state.whole.source.sum(portable(work, perfect))[0])
    if state.whole.family.shape and kind != "complete":
        how = f"rule{'s' * (count == 1)} out a class with certainty"
    else:
        how = f"{'is' if count == 1 else 'are'} fitted perfectly"
    evidence = [] if callable(perfect) else _evidence(perfect, inputs, diverging)
    shown = f"; {listed(evidence, '; ')}" if evidence else ""
    rest = " The other estimates are those of the limiting model." * (kind != "complete")
    return (
        f"the maximum likelihood estimate does not exist ({kind} separation): "
        f"{count:,} of {_rows(inputs.nobs)} {how}{shown}. No finite estimate for: {listed(names)}."
        f"{rest}{_remedy(state, inputs, bool(evidence and inputs.factors))}"
    )


NEAR = (
    "near separation: many fitted probabilities are within 1e-8 of 0 or 1. The estimate exists, "
    "but large coefficients are better judged by profile intervals than by Wald tests."
)
POISSON_LIMIT = (
    "the counts are not overdispersed, so theta is infinite and this is the Poisson fit. "
    'Use family="poisson".'
)


def boundary(state: Estimate) -> str:
    assert state.on_edge is not None
    return (
        f"the optimum is on the edge of the {state.model.family.link} link's domain: the fitted "
        f"mean of {_rows(state.on_edge)} is at its limit. The coefficients are the "
        "constrained optimum, and Wald errors do not apply there. Use profile intervals, or a "
        "link without an edge."
    )


def failure(state: Estimate, nit: int, gap: float) -> str:
    why = {
        "max_iter": f"it reached its limit of {nit:,} iteration{'s' * (nit != 1)}",
        "diverged": "its fixed step overshoots, so make that smaller or leave it out",
        "not_finite": "the likelihood is not finite at the start",
    }.get(state.reason, f"after {nit:,} iterations no step improves the fit")
    return (
        f"the solver did not reach the optimum: {why}, and the objective may be about {gap:.2g} "
        "above its minimum. Try the automatic solver with no max_iter, another link, or a "
        "penalty (l2)."
    )
