"""A linear model that learns from a stream."""

from __future__ import annotations

import math
import os
import threading
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from raphson.arrays import Array
from raphson.errors import DataError, MissingDataWarning, OrderWarning, warn
from raphson.families import Family, Multinomial
from raphson.formula import Spec
from raphson.intake.arrays import MatrixSpec
from raphson.margins.hinge import Hinge
from raphson.models.files import write_model
from raphson.models.layout import Summary
from raphson.models.predictor import Predictor
from raphson.online import options, storage, summary, watch
from raphson.online import tally as t
from raphson.online.contrasts import recoded
from raphson.online.intake import Intake
from raphson.online.single import UNUSUAL
from raphson.online.terms import Terms
from raphson.optimize.solvers import Solver
from raphson.tables import Level

if TYPE_CHECKING:
    import pandas as pd


class Online(Intake):
    """Learns a row or a batch at a time, in one pass, finding the columns' scales on the way.

    Args:
        formula: For rows of a table. Without one, ``update`` takes X and y.
        family: As for ``glm``, or ``"hinge"``. A positive response has the log link.
        l2: The ridge on the summed loss of all the rows so far, as for ``glm``.
        classes: Every label, the reference or non-event first. By default they are found.
        solver: ``"adagrad"`` (the default), ``"sgd"``, ``"adam"``, or such an object. With a
            ``step`` it runs as in the textbook, in your units and with no averaging.
        weights: The name of a column, like ``offset`` and ``exposure``.
    """

    def __init__(
        self,
        formula: str | None = None,
        family: str | Family = "gaussian",
        *,
        link: str | None = None,
        l2: float = 0.0,
        classes: Iterable[Any] | None = None,
        intercept: bool = True,
        solver: str | Solver = "auto",
        weights: str | None = None,
        offset: str | None = None,
        exposure: str | None = None,
    ) -> None:
        chosen, method = options.family_of(family, link), options.solver_of(solver)
        own = options.Options(formula, chosen, l2, options.labels(classes), intercept, method)
        super().__init__(own, weights, offset, exposure)
        self._lock = threading.Lock()
        self._spec: tuple[int, Spec | MatrixSpec] | None = None
        self._scorer: Predictor | None = None

    def update(
        self,
        X: Any,
        y: Any = None,
        *,
        weights: Any = None,
        offset: Any = None,
        exposure: Any = None,
    ) -> Online:
        """Score and then learn each row: of X and y or, with a formula, of a table or one dict.

        A batch is shuffled first. One that is refused changes nothing. ``weights``, ``offset``
        and ``exposure`` are values or a column's name, and a name is remembered.
        """
        with self._lock:
            given = self._roles
            if given or not weights is offset is exposure is None:
                given = {role: name for role, name in given.items() if name is not None}
                given.update(self._given(weights, offset, exposure))
            self._scorer = None
            try:
                ending = self._one(X, y, given)
            except UNUSUAL:
                ending = None
            if ending is None:
                before = self.left_out, self.disorder
                self._many(X, y, given)
        if ending is None and self.left_out and not before[0]:
            later = " Later ones are counted in the summary, with no further warning."
            warn(MissingDataWarning, summary.gaps(self) + later)
        if ending or (ending is None and self.disorder and not before[1]):
            warn(OrderWarning, str(self.disorder))
        return self

    @property
    def predictor(self) -> Predictor:
        with self._lock:
            self._scorer = self._scorer or self._current()
            return self._scorer

    def _current(self) -> Predictor:
        columns, target = self._columns, self._target
        if columns is None or target is None or self._run is None:
            raise DataError("the model has learnt no rows yet: call update first.")
        beta = self._run.coefficients()
        if isinstance(columns, Terms):
            version = len(columns.cells) + sum(len(f.declared) for f in columns.factors.values())
            if self._spec is None or self._spec[0] != version:
                self._spec = version, columns.spec()
            spec = self._spec[1]
            assert isinstance(spec, Spec)
            beta = recoded(columns, spec, beta)
        else:
            spec, beta = columns.spec(), columns.recoded(beta)
        (family, beta), classes = target.contrasts(beta), target.classes
        seen = [label for label in classes or () if label is not None]
        labels = tuple(seen * (len(classes) // len(seen))) if classes else None
        offsets = {role: name for role, name in self._roles.items() if role != "weights"}
        return Predictor(spec, family, labels, beta, offsets)

    def predict(
        self,
        new: Any,
        kind: str | None = None,
        *,
        offset: Any = None,
        exposure: Any = None,
        unseen: str = "nan",
    ) -> Array:
        """As for a fit: ``"mean"`` (for a hinge, ``"class"``) by default, or ``"link"``."""
        hinge = isinstance(self.options.family, Hinge)
        if hinge and kind == "mean":
            raise ValueError('a hinge loss gives no probabilities: use kind="class" or "link"')
        kind = kind or ("class" if hinge else "mean")
        with np.errstate(all="ignore"):
            plain = offset is exposure is None and unseen in ("nan", "error", "reference")
            if plain and kind in ("mean", "link") and math.isfinite(eta := self._plain_link(new)):
                link = np.array([eta])
                return link if kind == "link" else self.options.family.mean(link)
            return self.predictor.predict(new, kind, unseen, self._given(None, offset, exposure))

    def _plain_link(self, new: Any) -> float:
        """One plain row's predictor, without recoding the coefficients. NaN for any other rows."""
        offsets = len(self._roles) > ("weights" in self._roles)
        if self._run is None or offsets or isinstance(self.options.family, Multinomial):
            return math.nan
        with self._lock:
            try:
                cells, shift = self._row(new)
            except UNUSUAL:
                return math.nan
            return self._run.predict_one(cells) + shift

    @property
    def coef(self) -> pd.Series[float] | pd.DataFrame:
        """On the user's scale, named as ``glm`` would name them for the rows so far."""
        import pandas as pd

        now = self.predictor
        if now.classes and now.family.shape:
            return pd.DataFrame(now.beta.T, list(now.spec.names), list(now.classes[1:]), copy=True)
        return pd.Series(now.beta, list(now.spec.names), name="coef", copy=True)

    @property
    def classes(self) -> tuple[Level | None, ...] | None:
        """The reference or non-event first. One of two that has yet to appear is None."""
        return self._target.classes if self._target else self.options.classes

    def _per_row(self, place: int) -> float:
        scored = self._run.tally[t.SCORED] if self._run else 0
        return float(self._run.tally[place] / scored) if self._run and scored else math.nan

    @property
    def loss(self) -> float:
        """The mean loss of the rows after the first, each scored before it was learnt.

        It is half the deviance: the log loss for classes, half the squared error for gaussian.
        """
        return self._per_row(t.LOSS)

    @property
    def accuracy(self) -> float | None:
        """The share of those rows that was classed correctly; None without classes."""
        return self._per_row(t.RIGHT) if self.classes else None

    @property
    def disorder(self) -> str | None:
        """What an OrderWarning said, if there was one."""
        return watch.finding(self._run.tally) if self._run else None

    def summary(self) -> Summary:
        return summary.summarise(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write all that is needed to predict, or to go on exactly as if never stopped."""
        write_model(self._saved(), path)

    def _saved(self) -> dict[str, Any]:
        with self._lock:
            return storage.saved(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return storage.restore, (self._saved(),)

    def __repr__(self) -> str:
        own = self.options
        return f"<Online {own.family.name}, {own.formula or 'X, y'}: {self.nobs:,} rows>"
