"""Exact fits of the models within a largest one, all on its rows."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from raphson.analysis.refit import Refit
from raphson.arrays import Array
from raphson.errors import ConvergenceError, DataError
from raphson.estimation import Estimate, NotFinite, estimate
from raphson.estimation.abreast import is_convex
from raphson.estimation.theta import with_theta
from raphson.families import Gaussian
from raphson.inference.rank import SUSPECT
from raphson.linalg import cholesky
from raphson.models import figures
from raphson.models.fit import Fit
from raphson.objectives.likelihood import LARGEST_HESSIAN, Likelihood
from raphson.optimize.result import Log
from raphson.selection.nearby import Expansion
from raphson.selection.scope import Scope, Subset, spans

TIE = 1e-7  # criteria closer than this are equal
_WIDEST_SWEEP = 500  # columns


@dataclass(frozen=True, eq=False)
class Candidate:
    """``misfit`` is minus twice the log-likelihood, which dropping a term can only raise.

    ``z`` is the optimum in the largest model's working coefficients, if there is an ordinary one.
    """

    terms: Subset
    rank: int
    deviance: float
    misfit: float
    z: Array | None = None


class Candidates:
    """Fits subsets of the terms, and scores them."""

    def __init__(self, fit: Fit, refit: Refit, scope: Scope) -> None:
        self.scope, self._fit, self._request = scope, fit, refit.request
        design, self._spans = spans(refit.inputs)
        self._inputs = replace(refit.inputs, design=design)
        self._model = self._request.likelihood(self._inputs)
        self._classes, self._theta = math.prod(fit.family.shape), fit.se_theta is not None
        self._linear = fit.family == Gaussian()
        self._local = (
            is_convex(fit.family) and not self._theta and self._model.size <= LARGEST_HESSIAN
        )
        self._centre: tuple[Candidate, Expansion] | None = None

        every = np.ones(design.width, bool)
        same = design is refit.inputs.design and not self._theta
        state = refit.state if same else self._estimate(every)
        self._unit_misfit = -2 * figures.loglik(state.whole, self._inputs.nobs, 1.0)
        # Below this, a deviance is the rounding of an exact fit, and its logarithm is noise.
        self._floor = max(1e-29 * state.whole.tally.size(state.whole.family), 1e-300)
        self._floor += 1e-22 * np.nan_to_num(fit.null_deviance)
        self._dependent = state.aliasing.dependent
        self._relations = abs(state.aliasing.vectors).T
        self.largest = self._from_estimate(scope.all, every, state)

    def fit(self, terms: Subset, near: Candidate) -> Candidate:
        """Fit a subset, starting from a similar one. Ask for all of one's neighbours in a row."""
        keep = self._columns(terms)
        # A copy of a few columns costs less than passes over them all.
        if self._local and (self._linear or 4 * keep.sum() + 50 > len(keep)):
            free = self._without_aliases(keep)
            free = np.tile(free, self._classes) if self._classes > 1 else free
            expansion = self._expansion(self.largest if self._linear else near)
            if expansion and (found := expansion.minimum(free)):
                deviance = max(2 * found[0], 0.0)
                rank = int(np.count_nonzero(free))
                return Candidate(terms, rank, deviance, self._misfit(deviance), found[1])
        try:
            state = self._estimate(keep)
        except NotFinite, DataError:  # no coefficients give every row a valid mean
            return Candidate(terms, self.least_rank(terms), math.inf, math.inf)
        return self._from_estimate(terms, keep, state)

    def criterion(self, candidate: Candidate, name: str) -> float:
        """AIC or BIC; infinite for a model that leaves nothing to estimate its dispersion from."""
        if self._fit.family.has_dispersion and candidate.rank >= self._fit.nobs:
            return math.inf
        return candidate.misfit + self.charge(candidate.rank, name)

    def charge(self, rank: int, name: str) -> float:
        count = rank + self._fit.n_parameters - self._fit.rank
        return count * (2 if name == "aic" else math.log(self._fit.nobs))

    def least_rank(self, terms: Subset) -> int:
        """A lower bound that needs no fit, and is exact unless columns are aliased."""
        keep = self._columns(terms)
        keep[self._dependent] = False
        return int(np.count_nonzero(keep)) * self._classes

    def has_aliases(self, candidate: Candidate) -> bool:
        return bool(candidate.rank < self._columns(candidate.terms).sum() * self._classes)

    def least_squares(self) -> tuple[Array, Array] | None:
        """The largest model as ``sweeps`` takes it, and each column's term as a bit.

        None unless it is a linear regression whose terms have independent columns of their own.
        """
        z, at = self.largest.z, np.concatenate([np.empty(0, int), *self._spans])
        apart = len(at) + self._inputs.design.intercept == self.largest.rank == self._model.width
        if not (self._linear and apart and len(at) <= _WIDEST_SWEEP) or z is None:
            return None
        gram = self._model(z, "expected").hessian
        factor = None if gram is None else cholesky(gram)
        if factor is None or factor.pivot <= SUSPECT:
            return None
        root, b = factor.inverse_root()[at], z[at]
        rss = max(self.largest.deviance, self._floor)
        owners = np.repeat(1 << np.arange(len(self._spans)), [len(own) for own in self._spans])
        return np.block([[root @ root.T, b[:, None]], [b, -rss]]), owners

    def _columns(self, terms: Subset) -> Array:
        keep = np.zeros(self._model.width, bool)
        keep[:1] = self._inputs.design.intercept
        if terms:
            keep[np.concatenate([self._spans[k] for k in terms])] = True
        return keep

    def _without_aliases(self, keep: Array) -> Array:
        """Leave out each aliased column whose relatives are all kept."""
        if len(self._dependent) == 0:
            return keep
        free = keep.copy()
        free[self._dependent[self._relations @ ~keep == 0]] = False
        return free

    def _expansion(self, near: Candidate) -> Expansion | None:
        if near.z is None:
            return None
        if self._centre is None or self._centre[0] is not near:
            self._centre = near, Expansion(self._model, near.z)
        return self._centre[1]

    def _estimate(self, keep: Array) -> Estimate:
        """As ``glm`` would, with its verdicts on rank, separation and boundaries."""
        inputs = replace(self._inputs, design=self._inputs.design.select(keep))
        model = self._request.likelihood(inputs)
        settings = self._request.settings(inputs, model)

        def fitted(model: Likelihood, start: Array | None) -> Estimate:
            return estimate(model, replace(settings, start=start), Log(1000))

        return with_theta(model, fitted)[0] if self._theta else fitted(model, None)

    def _from_estimate(self, terms: Subset, keep: Array, state: Estimate) -> Candidate:
        if state.status == "not_converged":
            listed = ", ".join(self.scope.named(terms)) or "no terms"
            raise ConvergenceError(f"the candidate model with {listed} could not be fitted")
        deviance, z = figures.deviance(state, False), None
        if state.status == "converged":
            beta = np.zeros(self._model.shape)
            beta[..., keep] = state.beta
            z = self._model.basis.from_user(beta).ravel()
        if self._theta:
            misfit = -2 * figures.loglik(state.whole, self._inputs.nobs, deviance)
        else:
            misfit = self._misfit(deviance)
        return Candidate(terms, state.rank, deviance, misfit, z)

    def _misfit(self, deviance: float) -> float:
        family = self._fit.family
        if not family.has_dispersion:
            return self._unit_misfit + (deviance - 1)
        if family.name == "tweedie":  # it has no likelihood in closed form
            return deviance / self._fit.dispersion
        deviance = max(deviance, self._floor)
        if family.name == "gaussian":
            return self._unit_misfit + self._fit.nobs * math.log(deviance)
        return -2 * figures.loglik(self._model, self._inputs.nobs, deviance)
