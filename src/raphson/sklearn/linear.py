"""The linear estimators."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.metaestimators import available_if

import raphson.families as families
from raphson.arrays import Array
from raphson.families import Family
from raphson.intake.arrays import MatrixSpec
from raphson.margins.classes import class_weights
from raphson.margins.entry import svm
from raphson.models.glm import fit_and_warn
from raphson.optimize import solvers
from raphson.optimize.solvers import Solver
from raphson.optimize.stochastic import Stochastic
from raphson.sklearn.base import Classifier, Estimator, ProbabilityClassifier, Regressor
from raphson.sklearn.requests import NamedRequest
from raphson.sklearn.rest import AgainstRest


def _glimpse(X: Any, y: Array) -> int:
    """A number from a few of the rows, which changes if their arrays are refilled."""
    step = len(y) // 16 + 1
    return hash((float(X[::step].sum()), float(y[::step].sum())))


class _Linear(Estimator):
    """After ``partial_fit``, ``fit_`` is a ``raphson.Online``."""

    def _solve(self, X: Any, y: Array, extras: dict[str, Any]) -> Any:
        raise NotImplementedError

    def _online_options(self) -> dict[str, Any]:
        raise NotImplementedError

    def _fit(self, X: Any, y: Array, extras: dict[str, Any]) -> Any:
        self._rows = X, y, extras, _glimpse(X, y)  # referred to, never copied or pickled
        return self._solve(X, y, extras)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_rows"}

    def _stream(self, classes: Any) -> Any:
        from raphson.online.learner import Online  # it loads Numba

        own = self.solver in ("sgd", "adagrad", "adam") or isinstance(self.solver, Stochastic)
        return Online(
            l2=self.l2,
            classes=classes,
            intercept=self.intercept,
            solver=self.solver if own else "auto",
            **self._online_options(),
        )

    def _feed(self, stream: Any, X: Any, y: Array, extras: dict[str, Any]) -> Any:
        if self._names and isinstance(X, np.ndarray):
            X = pd.DataFrame(X, columns=list(self._names), copy=False)
        return stream.update(X, np.array(self._labels)[y] if self._labels else y, **extras)

    def _update(self, X: Any, y: Array, extras: dict[str, Any]) -> Any:
        if hasattr(fit := getattr(self, "fit_", None), "update"):
            return self._feed(fit, X, y, extras)
        stream = self._stream(self._labels)
        if fit is not None:  # a stream cannot start from coefficients, so it relearns the rows
            rows = getattr(self, "_rows", None)
            if rows is None or _glimpse(*rows[:2]) != rows[3]:
                raise ValueError(
                    "partial_fit after fit needs the fitted rows again, but they have changed or "
                    "were left out of a pickle. Use partial_fit from the first batch on."
                )
            self._feed(stream, *rows[:3])
        self._feed(stream, X, y, extras)
        self.__dict__.pop("_rows", None)
        return stream

    @property
    def _estimates(self) -> Array:
        """Classes by terms, as ``decision_function`` uses them: an aliased term's is zero."""
        self._require_fit()
        values = np.asarray(self.fit_.coef).T
        values = np.where(
            np.isin(self.fit_.coef.index, getattr(self.fit_, "aliased", ())), 0, values
        )
        if self._labels is None:
            return values
        values = np.atleast_2d(values)
        against_first = 2 <= len(values) < len(self._labels)
        return np.pad(values, ((int(against_first), 0), (0, 0)))

    @property
    def coef_(self) -> Array:
        return self._estimates[..., -self.n_features_in_ :]

    @property
    def intercept_(self) -> Any:
        return self._estimates[..., : -self.n_features_in_].sum(axis=-1)


class _GLM(_Linear):
    def _solve(self, X: Any, y: Array, extras: dict[str, Any]) -> Any:
        own = self._settings
        own["family"] = families.resolve(self._family, own.pop("link"))
        own["solver"] = solvers.resolve(self.solver)
        request = NamedRequest(
            X, y, extras=extras, names=self._names, labels=self._labels, progress=False, **own
        )
        return fit_and_warn(request)

    def _streams(self) -> bool:
        if self.l1 or self.firth or (self.standardize and self.l2):
            raise AttributeError("partial_fit has no l1, firth or standardize")
        return True

    def _online_options(self) -> dict[str, Any]:
        # The link is spelled out: a stream's default may not be that of a fit.
        return {"family": self._family, "link": families.resolve(self._family, self.link).link}


class GLMRegressor(Regressor, _GLM):
    """``raphson.glm`` for a numeric response, with its keywords. ``fit_`` is its fit."""

    def __init__(
        self,
        family: str | Family = "gaussian",
        *,
        link: str | None = None,
        l1: float = 0.0,
        l2: float = 0.0,
        intercept: bool = True,
        standardize: bool = False,
        firth: bool = False,
        covariance: str | None = "auto",
        solver: str | Solver = "auto",
        tol: float | None = None,
        max_iter: int | None = None,
        threads: int | None = None,
    ) -> None:
        self._keep(locals())

    partial_fit = available_if(_GLM._streams)(Regressor.partial_fit)


class GLMClassifier(ProbabilityClassifier, _GLM):
    """Binomial or multinomial ``raphson.glm``, with its keywords. ``fit_`` is its fit."""

    def __init__(
        self,
        *,
        link: str | None = None,
        l1: float = 0.0,
        l2: float = 0.0,
        intercept: bool = True,
        standardize: bool = False,
        firth: bool = False,
        covariance: str | None = "auto",
        solver: str | Solver = "auto",
        tol: float | None = None,
        max_iter: int | None = None,
        threads: int | None = None,
    ) -> None:
        self._keep(locals())

    partial_fit = available_if(_GLM._streams)(Classifier.partial_fit)


class SVMClassifier(Classifier, _Linear):
    """``raphson.svm``, with its keywords. ``fit_`` is its fit."""

    def __init__(
        self,
        *,
        l2: float = 1.0,
        loss: str = "hinge",
        intercept: bool = True,
        class_weight: Any = None,
        solver: str | Stochastic = "auto",
        tol: float | None = None,
        max_iter: int | None = None,
        seed: int = 0,
        threads: int | None = None,
    ) -> None:
        self._keep(locals())

    def _weighed(self, y: Array, extras: dict[str, Any]) -> dict[str, Any]:
        """The extras, with the classes' weights folded into the rows'."""
        if self.class_weight is None:
            return extras
        by_class = class_weights(self.class_weight, y, self._labels, extras.get("weights"))
        return extras | {"weights": by_class[y] * extras.get("weights", 1)}

    def _solve(self, X: Any, y: Array, extras: dict[str, Any]) -> Any:
        own = self._settings
        del own["class_weight"]  # already in the weights
        fit = svm(X, y, **extras, **own, progress=False)
        spec = MatrixSpec(X.shape[1], bool(self.intercept), self._names)
        return replace(fit, predictor=replace(fit.predictor, spec=spec, classes=self._labels))

    def _fit(self, X: Any, y: Array, extras: dict[str, Any]) -> Any:
        return super()._fit(X, y, self._weighed(y, extras))

    def _update(self, X: Any, y: Array, extras: dict[str, Any]) -> Any:
        return super()._update(X, y, self._weighed(y, extras))

    def _streams(self) -> bool:
        if self.loss != "hinge" or isinstance(self.class_weight, str):
            raise AttributeError('partial_fit needs loss="hinge", and any class_weight as a dict')
        return True

    def _online_options(self) -> dict[str, Any]:
        return {"family": "hinge"}

    def _stream(self, classes: Any) -> Any:
        two = super()._stream
        return two(classes) if len(classes) == 2 else AgainstRest(classes, two)

    partial_fit = available_if(_streams)(Classifier.partial_fit)
