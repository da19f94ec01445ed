"""The fitted rows, as the plots see them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from raphson.analysis.revisit import revisited
from raphson.arrays import Array
from raphson.formula import mentioned
from raphson.intake.inputs import Inputs
from raphson.intake.request import Request
from raphson.models.fit import Fit
from raphson.models.predictor import Scored
from raphson.plots.canvas import MOST_COLOURS, literal
from raphson.tables import Table, open_table


def require_glm(fit: object) -> None:
    if not isinstance(fit, Fit):
        raise TypeError(
            f"this plot draws a fit from rp.glm, not a {type(fit).__name__}. For any other model, "
            "roc and calibration take outcomes and their predictions"
        )


@dataclass(frozen=True, eq=False)
class Observed:
    """A fit beside rows that have been checked to give it. Several plots can share one."""

    fit: Fit
    request: Request
    inputs: Inputs

    @classmethod
    def of(cls, fit: Fit, data: Any) -> Observed:
        if isinstance(data, Observed):
            return data
        require_glm(fit)
        with revisited(fit, data) as refit:
            return cls(fit, refit.request, refit.inputs)

    @cached_property
    def table(self) -> Table:
        """All the rows given to a fit with a formula."""
        return open_table(self.request.data, mentioned(self.request.model))

    @cached_property
    def _scored(self) -> Scored:
        predictor, design = self.fit.predictor, self.inputs.design
        eta = predictor.family.shifted(design.times(predictor.beta.T).T, self.inputs.offset)
        return Scored(design, eta, np.zeros(design.n_rows, bool))

    @cached_property
    def mean(self) -> Array:
        """The fitted means; classes by rows, for several classes."""
        with np.errstate(all="ignore"):
            return self.fit.predictor.mean(self._scored)

    @cached_property
    def ordinary(self) -> Array:
        """How often each row counts towards a typical one. Nothing moves a separated row's mean."""
        counts = self.weights("frequency")
        if self.fit.family.shape:
            return counts
        finite = np.isfinite(self.fit.predictor.link_limit(self._scored, self._scored.eta))
        return counts * finite if finite.any() else counts

    def weights(self, *roles: str) -> Array:
        """The product of these kinds of weight; by default, of all."""
        product = self.inputs.product(*roles) if roles else self.inputs.weights
        return np.ones(self.inputs.design.n_rows) if product is None else product

    def fitted(self, values: Array) -> Array:
        """From a value for each row given, those of the rows that were fitted."""
        return values if self.inputs.kept is None else values[self.inputs.kept]

    def locate(self, row: int) -> str:
        """Where a fitted row is, as its owner would look for it."""
        place = int(row if self.inputs.kept is None else self.inputs.kept[row])
        return self.table.locate(place) if self.fit.formula else f"X[{place}]"

    def main_classes(self) -> dict[int, str]:
        """The positions and labels of the commonest classes: as many as there are colours."""
        assert self.fit.classes is not None
        sizes = np.bincount(self.inputs.response.y, self.weights())
        chosen = np.sort(np.argsort(-sizes, kind="stable")[:MOST_COLOURS])
        return {int(k): literal(self.fit.classes[k], 24) for k in chosen}


def mean_label(fit: Fit) -> str:
    """What a fitted mean is the mean of."""
    response = literal(fit.response, 24)
    if fit.family.shape:
        return f"probability of each {response}"
    if fit.classes:
        return f"probability that {response} = {literal(fit.classes[1], 16)}"
    return f"{response} per trial" if "trials" in fit.recipe["extras"] else f"mean {response}"
