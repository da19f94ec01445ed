"""The best subset of each size, by branch and bound."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from raphson.analysis.refit import refitted
from raphson.families import Gaussian
from raphson.models.fit import Fit
from raphson.selection import exhaustive
from raphson.selection.candidates import TIE, Candidate, Candidates
from raphson.selection.choice import checked_scope, chosen_fit
from raphson.selection.scope import Subset

MOST_TERMS, MOST_LINEAR_TERMS = 20, 30
_FEW = 12  # terms that are searched in less time than Numba takes to load
_NARROW = 100  # columns, in so few terms, up to which every subset is scored
_DEPENDENT = "More need at most 500 columns, which are far from dependent and in one term each."
_ADVICE = "Use step, or leave some terms out."


@dataclass(frozen=True, eq=False, repr=False)
class Subsets:
    """``table`` has the best-fitting model for each number of terms.

    ``fit`` is the best of all subsets by the criterion. Where terms differ in their degrees
    of freedom, it need not be in the table.
    """

    table: pd.DataFrame
    fit: Fit
    criterion: str

    def __repr__(self) -> str:
        table = self.table.assign(terms=self.table["terms"].map(", ".join))
        chosen = ", ".join(self.fit.predictor.spec.terms) or "no terms"
        return f"{table.to_string()}\nBest by {self.criterion.upper()}: {chosen}"


def best_subset(fit: Fit, *, criterion: str = "aic", data: Any = None) -> Subsets:
    """Find, exactly, the best subset of the terms of each size, and the best of all.

    The work can double with each term, so the limit is 20 terms, or 30 for a linear regression
    with at most 500 columns, none of them dependent or nearly so.

    Args:
        fit: The largest model. Every candidate is fitted to its rows.
        criterion: ``"aic"`` or ``"bic"``, which chooses the result's ``fit``.
        data: The fitted table or ``(X, y)``, which a loaded fit lacks.
    """
    linear = isinstance(fit, Fit) and fit.family == Gaussian() and not fit.aliased
    most = MOST_LINEAR_TERMS if linear else MOST_TERMS
    scope = checked_scope(fit, criterion, most, _ADVICE)
    with refitted(fit, data) as refit:
        models = Candidates(fit, refit, scope)
        search = _Search(models, criterion)
        if not search.sweep(fit.nobs):
            checked_scope(fit, criterion, MOST_TERMS, f"{_DEPENDENT} {_ADVICE}")
            search.explore(models.largest, frozenset())
        how = f"best subset selection on {criterion.upper()}"
        chosen = chosen_fit(fit, refit, scope.named(search.best.terms), how, None)
    sizes = sorted(search.by_size)
    found = [search.by_size[size] for size in sizes]
    columns = {
        "rank": [model.rank for model in found],
        "deviance": [model.deviance for model in found],
        **{name: [models.criterion(model, name) for model in found] for name in ("aic", "bic")},
        "terms": [scope.named(model.terms) for model in found],
    }
    return Subsets(pd.DataFrame(columns, pd.Index(sizes, name="size")), chosen, criterion)


class _Search:
    """Furnival and Wilson's tree, in which a model's misfit bounds that of all its subsets."""

    def __init__(self, models: Candidates, criterion: str) -> None:
        self._models, self._criterion = models, criterion
        self.best, self._least = models.largest, models.criterion(models.largest, criterion)
        self.by_size = {len(self.best.terms): self.best}

    def sweep(self, nobs: int) -> bool:
        """Do the whole search on the Gram matrix, if this model allows that."""
        models, scope = self._models, self._models.scope
        if (few := len(scope.all) <= _FEW) and models.largest.rank > _NARROW:
            return False
        if (problem := models.least_squares()) is None or models.largest.rank >= nobs:
            return False
        above, below = (
            np.array([sum(1 << j for j in {k, *others}) for k, others in enumerate(relatives)])
            for relatives in (scope.above, scope.below)
        )
        charge = (models.charge(1, self._criterion) - models.charge(0, self._criterion)) / nobs
        if few:
            found = exhaustive.shortlist(*problem, below.astype(int), charge)
        else:
            from raphson.selection import sweeps

            found = sweeps.shortlist(*problem, above, below, charge)
        for bits in dict.fromkeys(found.tolist()):
            terms = frozenset(k for k in scope.all if bits >> k & 1)
            self._consider(models.fit(terms, models.largest))
        return True

    def explore(self, model: Candidate, fixed: Subset) -> None:
        """Search the proper subsets of a model that keep the ``fixed`` terms."""
        models, scope = self._models, self._models.scope
        without = {
            k: models.fit(model.terms - {k} - scope.above[k], model)
            for k in sorted(model.terms - fixed, reverse=True)
        }
        for smaller in without.values():
            self._consider(smaller)
        # Each branch keeps the terms that earlier ones drop. The first, and so the largest,
        # lacks the term that matters most, which gives it the best chance of being cut.
        branches = []
        for k in sorted(without, key=lambda k: -without[k].misfit):
            if k not in fixed:
                branches.append((without[k], fixed))
                fixed = fixed | {k} | scope.below[k]
        for smaller, kept in reversed(branches):
            if self._may_improve(smaller, kept):
                self.explore(smaller, kept)

    def _consider(self, model: Candidate) -> None:
        if model.misfit < self._record(len(model.terms)) - TIE:
            self.by_size[len(model.terms)] = model
        score = self._models.criterion(model, self._criterion)
        simpler = len(model.terms) < len(self.best.terms)
        if score < self._least + (TIE if simpler else -TIE):
            self.best, self._least = model, score

    def _record(self, size: int) -> float:
        return self.by_size[size].misfit if size in self.by_size else math.inf

    def _may_improve(self, model: Candidate, fixed: Subset) -> bool:
        sizes = range(len(fixed), len(model.terms))
        if any(model.misfit < self._record(size) - TIE for size in sizes):
            return True
        charge = self._models.charge(self._models.least_rank(fixed), self._criterion)
        return bool(sizes) and model.misfit + charge < self._least + TIE
