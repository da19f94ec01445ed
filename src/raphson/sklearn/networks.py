"""The neural network estimators."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import raphson.families as families
from raphson.arrays import Array
from raphson.families import Family
from raphson.networks.entry import train_and_warn
from raphson.networks.options import Options, output_family
from raphson.networks.stream import Stream
from raphson.optimize import solvers
from raphson.optimize.solvers import Solver
from raphson.sklearn.base import Estimator, ProbabilityClassifier, Regressor
from raphson.sklearn.requests import NamedRequest


class _Network(Estimator):
    def __init__(
        self,
        *,
        hidden: Sequence[int] | int = (64,),
        activation: str = "relu",
        link: str | None = None,
        l2: float | None = None,
        solver: str | Solver = "auto",
        early_stopping: bool | float = False,
        seed: int = 0,
        tol: float | None = None,
        max_iter: int | None = None,
        threads: int | None = None,
    ) -> None:
        self._keep(locals())

    def _request(
        self, X: Any, y: Array, extras: dict[str, Any], streaming: bool
    ) -> tuple[NamedRequest, Options]:
        options = Options.checked(
            self.hidden, self.activation, self.seed, self.l2, self.early_stopping, self.threads
        )
        resolve = families.resolve if options.is_glm and not streaming else output_family
        request = NamedRequest(
            X,
            y,
            resolve(self._family, self.link),
            extras,
            l2=0.0 if self.l2 is None else self.l2,
            solver=solvers.resolve(self.solver),
            tol=self.tol,
            max_iter=self.max_iter,
            threads=self.threads,
            names=self._names,
            labels=self._labels,
            streaming=streaming,
        )
        return request, options

    def _fit(self, X: Any, y: Array, extras: dict[str, Any]) -> Any:
        fit, learner = train_and_warn(*self._request(X, y, extras, False), False)
        self._stream = None if learner is None else Stream(learner, fit.nobs)
        return fit

    def _update(self, X: Any, y: Array, extras: dict[str, Any]) -> Any:
        if not hasattr(self, "fit_"):
            self._stream = Stream()
        if self._stream is None:
            raise ValueError("with hidden=(), fit solves a GLM and leaves no run to carry on")
        request, options = self._request(X, y, extras, True)
        return self._stream.learn(request, request.read(), options)


class MLPClassifier(ProbabilityClassifier, _Network):
    """``raphson.mlp`` for two or more classes, with its keywords. ``fit_`` is its fit."""


class MLPRegressor(Regressor, _Network):
    """``raphson.mlp`` for a numeric response, with its keywords. ``fit_`` is its fit."""

    def __init__(
        self,
        *,
        hidden: Sequence[int] | int = (64,),
        activation: str = "relu",
        family: str | Family = "gaussian",
        link: str | None = None,
        l2: float | None = None,
        solver: str | Solver = "auto",
        early_stopping: bool | float = False,
        seed: int = 0,
        tol: float | None = None,
        max_iter: int | None = None,
        threads: int | None = None,
    ) -> None:
        self._keep(locals())
