"""A fitted support vector machine."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from raphson.arrays import Array
from raphson.families import Gaussian
from raphson.formula import Spec
from raphson.intake.arrays import MatrixSpec
from raphson.margins.hinge import Hinge
from raphson.models.fitted import Fitted
from raphson.models.predictor import Predictor
from raphson.tables import Level

if TYPE_CHECKING:
    import pandas as pd

    from raphson.models.layout import Summary


def predictor_for(
    spec: Spec | MatrixSpec, labels: tuple[Level, ...], beta: Array, extras: Mapping[str, Any]
) -> Predictor:
    family = Hinge(outputs=len(labels) if len(labels) > 2 else 1)
    offsets = {role: name for role, name in extras.items() if role == "offset"}
    return Predictor(spec, family, labels, beta, offsets)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SVMFit(Fitted):
    """The result of ``svm``. It is immutable, and neither it nor its pickle holds any rows.

    ``n_support`` counts the support vectors: the rows that the coefficients are a blend of.
    ``class_weight`` follows the order of ``classes``. ``extras`` pairs each role, such as
    "weights", with its column's name, or with None if the values came as an array.
    """

    loss: str
    l2: float
    class_weight: tuple[float, ...] | None
    extras: tuple[tuple[str, str | None], ...]
    n_support: int

    def __repr__(self) -> str:
        return f"<SVM of {self.formula or self.response!r}: {self.nobs:,} rows, {self.status}>"

    @property
    def status(self) -> str:
        return self.convergence.status

    @property
    def objective(self) -> float:
        """The loss plus the penalty. It is at most ``convergence.gap`` above the minimum."""
        return self.convergence.fun

    @property
    def classes(self) -> tuple[Level, ...]:
        """The labels. Of two, the second has the positive decision values."""
        return self.predictor.classes or ()

    @property
    def terms(self) -> tuple[str, ...]:
        return self.predictor.spec.names

    @property
    def estimates(self) -> Array:
        """The coefficients as an array: classes by terms, if there are three or more."""
        return self.predictor.beta

    @property
    def coef(self) -> Any:
        """A Series by term; for three or more classes, a DataFrame of terms by all of them."""
        return self._labelled(self.estimates, "coef")

    def table(self) -> pd.DataFrame:
        """The column ``coef``, by term or by class and term. An SVM has no standard errors."""
        coef = self.coef
        table: pd.DataFrame = (coef if coef.ndim == 1 else coef.unstack()).to_frame("coef")
        return table

    def summary(self) -> Summary:
        from raphson.margins.summary import summarise

        return summarise(self)

    def predict(
        self, new: Any, kind: str = "class", *, unseen: str = "nan", offset: Any = None
    ) -> Array:
        """One class for each new row or, with ``kind="link"``, its decision values.

        A row with a missing value or an unseen level gets None, or NaN, and one warning covers
        them all. ``unseen`` may be ``"error"`` or ``"reference"`` instead.
        """
        if kind not in ("class", "link"):
            raise ValueError(
                f'kind must be "class" or "link", not {kind!r}: an SVM gives no probabilities'
            )
        given = {} if offset is None else {"offset": offset}
        with np.errstate(all="ignore"):
            if kind == "class":
                return self.predictor.predict(new, kind, unseen, given)
            return self._decisions.predict(new, "mean", unseen, given)

    @cached_property
    def _decisions(self) -> Predictor:
        """One whose means are the decision values, as those of several outputs are already."""
        own = self.predictor
        return own if own.family.shape else replace(own, family=Gaussian())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, which ``raphson.load`` reads."""
        from raphson.margins.storage import save

        save(self, path)
