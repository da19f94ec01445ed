"""Average marginal effects on the mean, with errors by the delta method."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.polynomial import chebyshev

from raphson.analysis.means import Means
from raphson.analysis.revisit import revisited
from raphson.analysis.variables import Columns, Discrete, Linear, Smooth, Variables
from raphson.arrays import Array
from raphson.design import Coded, Dense, Design
from raphson.formula import Spec
from raphson.intake.inputs import Inputs
from raphson.models.fit import Fit


class _Effects(NamedTuple):
    """Values and errors have a row for each name and a column for each class's mean."""

    names: list[str]
    values: Array
    errors: Array


def _back(design: Design, r: Array) -> Array:
    """X' r for each row of r."""
    out = np.zeros((len(r), design.width))
    out[:, : int(design.intercept)] = r.sum(axis=1, keepdims=True)
    for part, at in zip(design.parts, design.positions, strict=True):
        if isinstance(part, Coded):
            weights = r if part.values is None else r * part.values
            out[:, at] = [np.bincount(part.codes + 1, w, part.width + 1)[1:] for w in weights]
        elif isinstance(part, Dense):
            for start in range(0, design.n_rows, 2**16):  # bounds any converted copy
                out[:, at] += r[:, start : start + 2**16] @ part.values[start : start + 2**16]
        else:
            out[:, at] = r @ part.values
    return out


class _Averages:
    """Averages over the fitted rows, and their gradients in the coefficients.

    ``vectors`` stacks the coefficients with any separating and blind directions (see
    ``Predictor``), so that one product gives each row's *position* along all of them.
    """

    def __init__(self, fit: Fit, inputs: Inputs) -> None:
        predictor, self.fit, self.design = fit.predictor, fit, inputs.design
        self.count = m = math.prod(fit.family.shape)
        self.classes = range(m + len(fit.family.shape))
        given = (predictor.beta, predictor.direction, predictor.blind)
        self.vectors = np.vstack([v for v in given if v is not None])
        self.runaway = slice(m, m if predictor.direction is None else 2 * m)
        self.blind = slice(self.runaway.stop, None)
        self.slack = np.zeros((len(self.vectors), 1))
        if len(self.vectors) > m:
            sizes = self.design.times(self.vectors[m:].T, absolute=True).max(axis=0)
            self.slack[m:, 0] = np.minimum(max(1e-9, 10 * predictor.precision) * sizes, 0.5)
        counts = inputs.weights if fit.family.name == "binomial" else inputs.product("frequency")
        counts = np.ones(self.design.n_rows) if counts is None else counts
        self.shares = counts / counts.sum()
        everything = np.arange(self.design.width)
        offset = 0.0 if inputs.offset is None else inputs.offset
        self.observed = self.position(Columns(self.design, everything, offset))
        self.fitted = self.means(self.observed)

    def position(self, columns: Columns) -> Array:
        out = np.ascontiguousarray(columns.design.times(self.vectors[:, columns.at].T).T)
        out[: self.count] += columns.offset
        return out

    def moved(self, position: Array, along: slice) -> Array:
        """Which columns of a position are off zero along some directions."""
        return np.asarray((np.abs(position[along]) > self.slack[along]).any(axis=0))

    def means(self, position: Array) -> Means:
        family, eta, moves = self.fit.family, position[: self.count], position[self.runaway]
        if family.shape:
            eta = family.shifted(eta, None)
        if len(moves) and family.shape:
            moves = family.shifted(moves, None)
            ahead = moves >= moves.max(axis=0) - self.slack[self.runaway].max()
            eta = np.where(ahead, eta, -np.inf)
        elif len(moves):
            eta = np.where(self.moved(position, self.runaway), np.copysign(np.inf, moves), eta)
        return Means(family, eta)

    def gradient(self, design: Design, of: Callable[[int], Array]) -> Array:
        """Classes by linear predictors by columns, given each class's derivatives by row."""
        if self.fit.root is None:
            return np.zeros((len(self.classes), self.count, design.width))
        return np.array([_back(design, of(k) * self.shares) for k in self.classes])

    def errors(self, gradient: Array) -> Array:
        if self.fit.root is None:
            return np.full(gradient.shape[:-2], np.nan)
        spread = self.fit.root.of(gradient.reshape(-1, len(self.fit.root.dense)))
        return np.asarray(np.linalg.norm(spread, axis=1).reshape(gradient.shape[:-2]))

    def linear(self, variable: Linear) -> _Effects:
        """All such columns share their sums over the rows."""
        fitted, root, at = self.fitted, self.fit.root, variable.at
        beta = self.vectors[: self.count, at]
        slopes = np.array([fitted.slope(k) @ self.shares for k in self.classes])
        values = (slopes @ beta).T
        errors = np.full(values.shape, np.nan)
        if root is not None and len(at):
            bends = np.array(
                [
                    self.gradient(self.design, lambda k, u=unit: fitted.bend(k, u[:, None]))  # type: ignore[misc]
                    for unit in np.eye(self.count)
                ]
            ).reshape(self.count, len(self.classes), -1)
            rows = root.dense.reshape(self.count, self.design.width, -1)[:, at]
            for k in self.classes:
                spread = beta.T @ (bends[:, k] @ root.dense) + np.tensordot(slopes[k], rows, 1)
                errors[:, k] = np.linalg.norm(spread, axis=1)
            if root.own is not None:  # there is then one linear predictor
                shared = bends.ravel() * root.own
                elsewhere = np.sqrt(np.maximum(shared @ shared - shared[at] ** 2, 0))
                here = beta[0] * shared[at] + slopes.item() * root.own[at]
                errors[:, 0] = np.hypot(errors[:, 0], np.hypot(beta[0] * elsewhere, here))
        lacking = ~np.isfinite(np.atleast_2d(self.fit.estimates)[:, at]).all(axis=0)
        lacking |= (self.vectors[self.blind, at] != 0).any(axis=0)
        values[lacking] = errors[lacking] = np.nan
        return _Effects(variable.names, values, errors)

    def smooth(self, variable: Smooth) -> _Effects:
        fitted, parts = self.fitted, variable.slopes()
        position = np.sum([self.position(part) for part in parts], axis=0)
        change = position[: self.count]
        values = np.array([(fitted.slope(k) * change).sum(0) @ self.shares for k in self.classes])
        gradient = self.gradient(self.design, lambda k: fitted.bend(k, change))
        for part in parts:
            gradient[..., part.at] += self.gradient(part.design, fitted.slope)
        # A separated row is flat whatever its slope, unless no other rows are left.
        live = ~self.moved(self.observed, self.runaway) | bool(self.fit.family.shape)
        lacking = (self.moved(position, self.runaway) & (live | ~live.any())).any()
        if lacking or self.moved(position, self.blind).any():
            values, gradient = values * np.nan, gradient * np.nan
        return _Effects([variable.name], values[None], self.errors(gradient)[None])

    def _setting(self, position: Array, columns: Columns | None) -> Array:
        """Each class's average mean, then its gradient with ``columns`` in their places."""
        means = self.means(position)
        gradient = self.gradient(self.design, means.slope)
        if columns:
            gradient[..., columns.at] = self.gradient(columns.design, means.slope)
        found: Array = np.c_[means.values @ self.shares, gradient.reshape(len(gradient), -1)]
        return found * np.nan if self.moved(position, self.blind).any() else found

    def _shifted(self, rest: Array, at: Array) -> Iterator[Array]:
        """The same for a plain factor, whose levels each shift every row alike.

        The averages are then smooth in one number, so a few passes serve any number of levels.
        """
        shifts = np.c_[np.zeros(len(rest)), self.vectors[:, at]]
        usual = ~self.moved(shifts, slice(self.count, None))
        low, high = shifts[0, usual].min(), shifts[0, usual].max()
        degree, curve = math.ceil(12 + 8 * (high - low)), None
        unbounded = not self.fit.family.edges and self.fit.family.link != "cauchit"
        if self.count == 1 and unbounded and high > low and degree < usual.sum() - 1:
            nodes, first = chebyshev.chebpts1(degree + 1), np.eye(len(rest), 1)
            places = low + (high - low) * (nodes + 1) / 2
            found = np.array([self._setting(rest + first * t, None).ravel() for t in places])
            curve = np.linalg.solve(chebyshev.chebvander(nodes, degree), found)
        for j, shift in enumerate(shifts.T):
            if curve is not None and usual[j]:
                terms = chebyshev.chebvander(2 * (shift[0] - low) / (high - low) - 1, degree)
                setting = (terms @ curve).reshape(len(self.classes), -1)
            else:
                setting = self._setting(rest + shift[:, None], None)
            # Every row now has this level's column, which is what the intercept's gradient sums.
            gradient = setting[:, 1:].reshape(len(setting), self.count, -1)
            gradient[..., at] = gradient[..., :1] * (np.arange(1, len(at) + 1) == j)
            yield np.c_[setting[:, 0], gradient.reshape(len(setting), -1)]

    def discrete(self, variable: Discrete) -> _Effects:
        observed = variable.observed()
        rest = self.observed - self.position(observed)
        if variable.plain and self.design.intercept:
            settings: Iterable[Array] = self._shifted(rest, observed.at)
            runs = self.moved(self.vectors[:, observed.at], self.runaway).tolist()
        else:
            each, runs, reference = [], [], None
            for setting in variable.settings:
                own = self.position(columns := setting())
                each.append(self._setting(rest + own, columns))
                if reference is None:
                    reference = own
                else:
                    runs.append(self.moved(own - reference, self.runaway).any())
            settings = each
        first = next(settings := iter(settings))
        # One at a time, since each has a gradient as long as the levels are many.
        steps = (setting - first for setting in settings)
        found = [(step[:, 0].copy(), self.errors(step[:, None, 1:])) for step in steps]
        changes, errors = np.array(found).swapaxes(0, 1)
        errors[runs] = np.nan  # the change is a limit, and a diverging term has no error
        # Where separation leaves even a sign open, that limit is only one of many.
        unknown = np.isnan(np.atleast_2d(self.fit.estimates)[:, observed.at]).any(axis=0)
        unknown &= np.isin(np.array(self.fit.terms)[observed.at], self.fit.diverging)
        changes[unknown if variable.plain else np.full(len(changes), unknown.any())] = np.nan
        return _Effects(variable.names, changes, errors)


def _effects(averages: _Averages, variables: list[Linear | Smooth | Discrete]) -> _Effects:
    linear = [v for v in variables if isinstance(v, Linear)]
    at = np.concatenate([np.empty(0, int), *(v.at for v in linear)])
    shared = averages.linear(Linear([name for v in linear for name in v.names], at))
    found, done = [_Effects([], shared.values[:0], shared.errors[:0])], 0
    for variable in variables:
        if isinstance(variable, Linear):
            own = slice(done, done := done + len(variable.at))
            found.append(_Effects(variable.names, shared.values[own], shared.errors[own]))
        elif isinstance(variable, Smooth):
            found.append(averages.smooth(variable))
        else:
            found.append(averages.discrete(variable))
    names, values, errors = zip(*found, strict=True)
    return _Effects([name for some in names for name in some], np.vstack(values), np.vstack(errors))


def marginal_effects(fit: Fit, level: float, data: Any) -> pd.DataFrame:
    reach, spec = fit.quantile(level), fit.predictor.spec
    with revisited(fit, data) as refit:
        if isinstance(spec, Spec):
            variables = list(Variables(spec, refit))
            if spec.vocabularies and not variables:
                raise ValueError(
                    "marginal effects are for numbers and factors, and this model has only "
                    "words(). summary() lists the most telling words."
                )
        else:
            at = np.arange(int(spec.intercept), len(spec.names))
            variables = [Linear(list(spec.names[spec.intercept :]), at)]
        names, values, errors = _effects(_Averages(fit, refit.inputs), variables)
        effect, se = values.T.ravel(), np.where(np.isfinite(values), errors, np.nan).T.ravel()
        statistic = effect / se
    index: Any = pd.Index(names, name="variable")
    if fit.family.shape and fit.classes:
        levels: Any = [list(fit.classes), names]
        index = pd.MultiIndex.from_product(levels, names=[fit.response, "variable"])
    columns = {"effect": effect, "se": se, "statistic": statistic, "p_value": fit.tail(statistic)}
    return pd.DataFrame(
        columns | {"lower": effect - reach * se, "upper": effect + reach * se}, index
    )
