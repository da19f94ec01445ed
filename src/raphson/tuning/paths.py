"""The coefficients of a penalised model, from the strongest penalty to the weakest."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

import raphson.families as families
from raphson.arrays import Array
from raphson.errors import DataError, MissingDataWarning, warn
from raphson.estimation import Settings
from raphson.families import Family
from raphson.intake.extras import present
from raphson.intake.inputs import Inputs
from raphson.intake.request import DEFAULT_MEMORY, Request
from raphson.models import figures, verdicts
from raphson.models.fit import Fit
from raphson.models.glm import fit_and_warn
from raphson.objectives.likelihood import Likelihood
from raphson.optimize.result import Log
from raphson.tuning.grid import Grid, Wish
from raphson.tuning.walk import require_optimum, walk, working

_SATURATED = 0.999  # the share of the deviance explained at which an automatic path ends


@dataclass(frozen=True, eq=False, repr=False)
class Path:
    """Fits at a series of penalties. ``estimates`` is sparse, with a row for each.

    Like a fit, it refers to the data without copying them, and its pickle holds none.
    """

    grid: Grid
    estimates: Any
    labels: Any
    deviances: Array
    null_deviances: Array
    counts: Array
    request: Request | None = field(default=None)

    @property
    def penalty(self) -> str:
        """The penalty whose strength indexes the path: ``"l1"``, or ``"l2"`` for a ridge."""
        return self.grid.penalty

    @property
    def coef(self) -> pd.DataFrame:
        """A row for each strength, and a column for each coefficient."""
        return pd.DataFrame(self.estimates.toarray(), self.table.index, self.labels)

    @property
    def table(self) -> pd.DataFrame:
        """By strength: the penalties, the non-zeros besides intercepts, and the deviance."""
        columns = {
            "l1": self.grid.l1,
            "l2": self.grid.l2,
            "nonzero": self.counts,
            "deviance": self.deviances,
            "explained": np.maximum(1 - self.deviances / self.null_deviances, 0),
        }
        return pd.DataFrame(columns, pd.Index(self.grid.strengths, name="strength"))

    def at(self, strength: float) -> Fit:
        """The exact fit at any strength, whether or not it is one of the path's."""
        if self.request is None:
            raise DataError("this needs the rows, which an unpickled path lacks: use glm.")
        other = self.grid.l2 if self.penalty == "l1" else self.grid.l1
        if not (0 < strength < np.inf or (strength == 0 and other[-1] > 0)):
            raise ValueError(f"strength must be a positive number, not {strength!r}")
        grid = self.grid
        k = int(np.abs(grid.strengths - strength).argmin())
        # Two penalties that vary together keep their ratio.
        l1, l2 = (
            float(v[k] * strength / grid.strengths[k] if np.ptp(v) and grid.strengths[k] else v[k])
            for v in (grid.l1, grid.l2)
        )
        l1, l2 = (strength, l2) if self.penalty == "l1" else (l1, strength)
        start = self.estimates[[k]].toarray().reshape(*getattr(self.labels, "levshape", [-1])).T
        return fit_and_warn(replace(self.request, l1=l1, l2=l2, start=start, progress=None))

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "request": None}

    def __repr__(self) -> str:
        strengths = self.grid.strengths
        return (
            f"<Path of {len(strengths)} fits: {self.penalty} from {strengths[0]:.4g} to "
            f"{strengths[-1]:.4g}, {self.counts[0]:,} to {self.counts[-1]:,} non-zero>"
        )


def _compressed(rows: Array) -> Any:
    """As ``sparse.csr_array(rows)``, which takes several times as long."""
    held = rows != 0
    starts = np.concatenate([[0], np.count_nonzero(held, axis=1).cumsum()])
    return sparse.csr_array((rows[held], np.flatnonzero(held) % rows.shape[1], starts), rows.shape)


def trace(
    request: Request, inputs: Inputs, model: Likelihood, wish: Wish, new_log: Callable[[], Log]
) -> Path:
    units = model.penalty_units(request.standardize)
    require_optimum(model, units)
    grid, rows, records = wish.grid(model, units), [], []
    # With coefficients to spare, or classes to separate, the deviance can fall to nothing.
    spare = 2 * model.width > len(model.source) or model.family.name in ("binomial", "multinomial")
    may_saturate = spare and wish.automatic and wish.smallest is None
    nulls: dict[Family, float] = {}
    for family, beta, deviances, counts in walk(
        model, units, grid, Settings(tol=request.tol), new_log
    ):
        if family not in nulls:
            nulls[family] = figures.null_deviance(model.with_family(family))
        saturated = may_saturate & (deviances < (1 - _SATURATED) * nulls[family])
        end = saturated.argmax() + 1 if saturated.any() else len(beta)
        rows.append(_compressed(beta[:end].reshape(end, -1)))
        counts = counts - model.intercept * math.prod(family.shape)
        records.append((deviances[:end], np.full(end, nulls[family]), counts[:end]))
        if saturated.any():
            break
    labels: Any = pd.Index(inputs.spec.names, name="term")
    if model.family.shape and (classes := inputs.response.classes):
        names = [inputs.response.name, "term"]
        labels = pd.MultiIndex.from_product([list(classes[1:]), labels], names=names)
    deviances, null_deviances, counts = map(np.concatenate, zip(*records, strict=True))
    estimates = sparse.vstack(rows, format="csr") if len(rows) > 1 else rows[0]
    return Path(
        grid.first(len(counts)), estimates, labels, deviances, null_deviances, counts, request
    )


def path(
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
    tol: float | None = None,
    max_iter: int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    memory: int | str = DEFAULT_MEMORY,
) -> Path:
    """Fit a model at a series of penalties. Arguments not listed here are ``glm``'s.

    Args:
        l1: A list of strengths, or a number to hold fixed. By default they fall from the
            least that zeroes every term. With ``l1=0``, the path is the ridge's.
        l2: Likewise. Two lists are paired.
        l1_ratio: The share of ``l1`` in ``l1 + l2``, which then fall together.
        steps: The number of automatic strengths, evenly spaced in their logarithms.
        smallest: The last automatic strength as a share of the first.
    """
    wish = Wish(l1, l2, l1_ratio, steps, smallest)
    request = Request(
        model=formula,
        data=data,
        family=families.resolve(family, link),
        extras=present(weights, frequency, trials, offset, exposure),
        intercept=intercept,
        standardize=standardize,
        tol=tol,
        max_iter=max_iter,
        threads=threads,
        progress=progress,
        memory=memory,
    )
    with working(request) as (inputs, new_log):
        found = trace(request, inputs, request.likelihood(inputs), wish, new_log)
    if inputs.missing:
        warn(MissingDataWarning, verdicts.missing(inputs))
    return found
