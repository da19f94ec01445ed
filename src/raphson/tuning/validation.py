"""Choosing a penalty by cross-validation."""

from __future__ import annotations

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

import raphson.families as families
from raphson.arrays import Array
from raphson.errors import DataError
from raphson.families import Family
from raphson.formula import mentioned
from raphson.intake.arrays import refuse_partitioned
from raphson.intake.extras import present, refuse_misaligned
from raphson.intake.request import Request
from raphson.models.fit import Fit
from raphson.models.layout import Summary, laid_out, number
from raphson.tables import open_table
from raphson.tuning.folds import assign, held_shares
from raphson.tuning.grid import Grid, Wish
from raphson.tuning.holdout import fold_losses
from raphson.tuning.paths import Path, trace
from raphson.tuning.walk import working


@dataclass(frozen=True, eq=False, repr=False)
class Validation:
    """``losses`` has each fold's held-out deviance, per unit of weight, at each strength.

    ``folds`` gives each fitted row's fold, and ``shares`` each fold's share of the weight.
    """

    path: Path
    losses: Array
    shares: Array
    folds: Array
    rule: str
    fit: Fit

    @property
    def penalty(self) -> str:
        return self.path.penalty

    @property
    def table(self) -> pd.DataFrame:
        """The path's table, with the held-out ``loss`` and its ``se``."""
        loss, se = _pooled(self.losses, self.shares)
        return self.path.table.assign(loss=loss, se=se)

    @property
    def best(self) -> float:
        """The strength with the least held-out loss."""
        return _choose(self.path.grid, self.losses, self.shares, "min")

    @property
    def one_se(self) -> float:
        """The greatest strength whose loss is within one standard error of the least."""
        return _choose(self.path.grid, self.losses, self.shares, "1se")

    @property
    def chosen(self) -> float:
        return self.best if self.rule == "min" else self.one_se

    def summary(self) -> Summary:
        table, rows = self.table, [["rule", self.penalty, "non-zero", "loss", "std. error"]]
        cells = table[["nonzero", "loss", "se"]].to_numpy()
        for rule, strength in (("min", self.best), ("1se", self.one_se)):
            count, loss, se = cells[table.index == strength][0]
            name = rule + " (chosen)" * (rule == self.rule)
            rows.append([name, number(strength), f"{count:,.0f}", number(loss), number(se)])
        heading = [f"{len(self.shares)}-fold cross-validation of {self.penalty}"]
        at_end = len(table) > 1 and self.best == float(table.index[-1])
        notes = ["the weakest penalty did best, so a still weaker one may do better."] * at_end
        return laid_out(heading, notes, rows, [])

    def __repr__(self) -> str:
        return str(self.summary())


@np.errstate(invalid="ignore")
def _pooled(losses: Array, shares: Array) -> tuple[Array, Array]:
    mean = shares @ losses
    return mean, np.sqrt(shares @ (losses - mean) ** 2 / (len(shares) - 1))


def _choose(grid: Grid, losses: Array, shares: Array, rule: str) -> float:
    loss, se = _pooled(losses, shares)
    if not np.isfinite(loss[best := int(loss.argmin())]):
        raise DataError(
            "at every strength some held-out row has an impossible mean. Use a stronger "
            "penalty, or the family's default link."
        )
    return float(grid.strengths[np.argmax(loss <= loss[best] + se[best] * (rule == "1se"))])


def cv(
    formula: Any,
    data: Any,
    *,
    family: str | Family = "gaussian",
    link: str | None = None,
    intercept: bool = True,
    weights: Any = None,
    frequency: Any = None,
    trials: Any = None,
    offset: Any = None,
    exposure: Any = None,
    l1: Any = None,
    l2: Any = None,
    l1_ratio: float = 1.0,
    steps: int = 100,
    smallest: float | None = None,
    standardize: bool = False,
    folds: Any = 10,
    groups: Any = None,
    seed: int = 0,
    rule: str = "min",
    tol: float | None = None,
    max_iter: int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Validation:
    """Choose a penalty by its deviance on held-out rows. Other arguments are ``path``'s.

    Args:
        folds: How many, stratified by class; or each row's fold, as labels or their column.
        groups: Labels, or their column's name, of rows that have to share a fold.
        seed: Fixes the folds.
        rule: ``"min"`` takes the least loss, and ``"1se"`` the strongest penalty whose loss is
            within one standard error of it.
    """
    if rule not in ("min", "1se"):
        raise ValueError(f'rule must be "min" or "1se", not {rule!r}')
    wish, extras = (
        Wish(l1, l2, l1_ratio, steps, smallest),
        present(weights, frequency, trials, offset, exposure),
    )
    labels = {"folds": folds, "groups": groups}
    refuse_partitioned(data if isinstance(formula, str) else formula)
    refuse_misaligned(data, {**extras, **labels})
    # Naming a column among the extras keeps it out of ".", and counts the rows that lack it.
    named = {role: name for role, name in labels.items() if isinstance(name, str)}
    table = None
    if isinstance(formula, str):
        extras |= named
        columns = [name for name in extras.values() if isinstance(name, str)]
        table = open_table(data, (*mentioned(formula), *columns))
    request = Request(
        model=formula,
        data=data if table is None else table,
        family=families.resolve(family, link),
        extras=extras,
        intercept=intercept,
        standardize=standardize,
        tol=tol,
        max_iter=max_iter,
        threads=threads,
        progress=progress,
    )
    with working(request, in_memory=True) as (inputs, new_log):
        assigned, model = assign(inputs, table, folds, groups, seed), request.likelihood(inputs)
        found, losses, weights_held = trace(request, inputs, model, wish, new_log), [], []
        dealt = isinstance(folds, Integral)
        repeats = inputs.extras.get("frequency") if dealt and groups is None else None
        count = int(folds if dealt else assigned.max() + 1)
        for k, held in enumerate(held_shares(assigned, count, repeats, seed)):
            if not held.any():
                continue
            weights_held.append(model.source.rows.total(held))
            try:
                losses.append(fold_losses(request, inputs, model, held, found.grid, new_log))
            except DataError as error:
                raise DataError(f"with fold {k + 1} held out, {error}") from None
    weight = np.array(weights_held)
    found = replace(found, request=replace(request, data=data))
    scores = np.array(losses), weight / weight.sum()
    return Validation(found, *scores, assigned, rule, found.at(_choose(found.grid, *scores, rule)))
