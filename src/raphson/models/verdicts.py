"""Saying, in the user's terms, why an answer is not an ordinary one."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from raphson.arrays import Array
from raphson.estimation import Estimate
from raphson.formula import Spec
from raphson.models.inputs import Inputs
from raphson.tables import Level

_SHOWN = 5


def listed(items: Sequence[str], joint: str = ", ") -> str:
    more = f"{joint}and {len(items) - _SHOWN:,} more" if len(items) > _SHOWN + 1 else ""
    return joint.join(items[:_SHOWN] if more else items) + more


def _rows(count: float) -> str:
    return f"{count:,.0f} row{'' if count == 1 else 's'}"


def _quoted(level: Level) -> str:
    return f'"{level}"' if isinstance(level, str) else str(level)


def missing(inputs: Inputs) -> str:
    counts = [f"{name}: {count:,}" for name, count in inputs.missing.items()]
    return (
        f"rows with missing values were left out ({', '.join(counts)}), "
        f"so the fit uses {inputs.design.n_rows:,} of {_rows(inputs.n_given)}."
    )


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
    said += [""] * (len(null.dependent) - len(said))
    few = f" There are only {_rows(inputs.design.n_rows)}." * (inputs.design.n_rows < len(names))
    return f"aliased columns have no estimate and are NaN: {listed(said, '; ')}.{few}"


def separation_kind(state: Estimate) -> str | None:
    """One of "complete", "quasi-complete", "near" (an estimate exists, but only just), or None."""
    rows, family = state.whole.source.rows, state.whole.family
    if state.separation:
        every = len(rows) * math.prod(family.shape)
        return "complete" if state.separation.perfect.sum() == every else "quasi-complete"
    if state.status != "converged" or family.name not in ("binomial", "multinomial"):
        return None
    rows = state.model.source.rows
    some = (
        rows[0 : len(rows)] if len(rows) < 2000 else rows[np.arange(0, len(rows), len(rows) // 500)]
    )
    slope = np.abs(np.atleast_2d(state.model.terms(some, state.z, None).slope)).max(axis=0)
    certain = (slope < 1e-8) & np.atleast_2d(family.separable(some.y, None)).any(axis=0)
    return "near" if certain.mean() > 0.1 else None


def _cells(inputs: Inputs) -> Iterator[tuple[list[str], Array, tuple[int, ...]]]:
    """Each term's factors, with every row's cell among their levels."""
    if isinstance(inputs.spec, Spec):
        groups = (tuple(k for k in term if k in inputs.factors) for term in inputs.spec.structure)
        for names in filter(None, dict.fromkeys(groups)):
            shape = tuple(len(inputs.factors[name].levels) for name in names)
            codes = tuple(inputs.factors[name].codes for name in names)
            yield list(names), np.ravel_multi_index(codes, shape), shape


def _evidence(perfect: Array, inputs: Inputs) -> list[str]:
    """The levels and cells in which the response never varies."""
    response, said = inputs.response, []
    counts, explained = inputs.extras.get("frequency"), np.zeros(np.atleast_2d(perfect).shape, bool)
    for names, cells, shape in _cells(inputs):
        sizes = np.bincount(cells, counts)
        for k, mask in enumerate(np.atleast_2d(perfect)):
            pure = (np.bincount(cells, ~mask) == 0) & (np.bincount(cells, ~explained[k]) > 0)
            means = np.bincount(cells, response.y) / np.maximum(np.bincount(cells), 1)
            pure &= (means <= 0) | (means == 1) | (perfect.ndim == 2)
            explained[k] |= pure[cells]
            for cell in np.flatnonzero(pure):
                levels = zip(names, np.unravel_index(cell, shape), strict=True)
                where = " and ".join(
                    f"{n} = {_quoted(inputs.factors[n].levels[i])}" for n, i in levels
                )
                if perfect.ndim == 2 and response.classes:
                    outcome = f"never {_quoted(response.classes[k])}"
                elif response.classes:
                    outcome = f"always {_quoted(response.classes[int(means[cell])])}"
                else:
                    outcome = "always at its maximum" if means[cell] == 1 else "always 0"
                said.append(
                    f"in the {_rows(sizes[cell])} with {where}, {response.name} is {outcome}"
                )
    return said


def separation(state: Estimate, inputs: Inputs, kind: str, diverging: Sequence[str]) -> str:
    assert state.separation is not None
    perfect, family = state.separation.perfect, state.whole.family
    touched, counts = np.atleast_2d(perfect).any(axis=0), inputs.extras.get("frequency")
    count = touched.sum() if counts is None else counts[touched].sum()
    how = "rule out a class with certainty" if family.shape else "are fitted perfectly"
    evidence = _evidence(perfect, inputs)
    firth = (
        family.name in ("binomial", "multinomial", "poisson")
        and not np.isfinite(family.domain).any()
    )
    return (
        f"the maximum likelihood estimate does not exist ({kind} separation): "
        f"{count:,.0f} of {_rows(inputs.nobs)} {how}"
        f"{'; ' + listed(evidence, '; ') if evidence else ''}. "
        f"No finite estimate for: {listed(diverging)}. "
        + "The other estimates are those of the limiting model. " * (kind != "complete")
        + f"For finite estimates use {'firth=True or ' * firth}a penalty (l2)"
        + (", or merge levels." if evidence else ".")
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
    family = state.model.family
    return (
        f"the optimum is on the edge of the {family.link} link's domain: the fitted mean of "
        f"{_rows(int(state.reason))} is at its limit. The coefficients are the constrained optimum, "
        "and Wald errors do not apply there. A link without an edge avoids this."
    )


def failure(state: Estimate, nit: int, gap: float) -> str:
    why = {
        "max_iter": f"it reached its limit of {nit:,} iterations",
        "not_finite": "the likelihood is not finite at the start",
    }.get(state.reason, f"after {nit:,} iterations no step improves the fit")
    return (
        f"the solver did not reach the optimum: {why}, and the objective may be about {gap:.2g} "
        "above its minimum. Try the automatic solver with no max_iter, another link, or a penalty (l2)."
    )
