"""A network in training: its scalings and weights, and the way back to the user's units."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from raphson.arrays import Array
from raphson.errors import DataError
from raphson.families import Family, Gaussian
from raphson.intake.inputs import Inputs
from raphson.networks.features import Features, Scaling, learn_scaling
from raphson.networks.layers import Layer, Layout
from raphson.networks.options import Options
from raphson.networks.predictor import Network
from raphson.networks.problem import Examples, Problem, judge

MOST_WEIGHTS = 200_000_000


def read_features(inputs: Inputs) -> Features:
    features = Features.of(inputs.design)
    if not features.finite:
        inputs.blame()
        raise DataError("a column of the design is not finite. Rescale its variables.")
    return features


def _level(family: Family, rows: Examples) -> Array:
    """Constant outputs near the best, and finite even if the response never varies."""
    weights, n = rows.weights, len(rows)
    if family.shape:
        logs = np.log(np.bincount(rows.y, weights, family.shape[0] + 1) + 0.5)
        return np.asarray(logs - logs.mean())
    mean = np.average(rows.y, weights=weights)
    if family.name == "binomial":
        mean = (mean * n + 0.5) / (n + 1)
    elif family.link != "identity" and mean <= 0:
        mean = np.abs(rows.y).mean() or 0.5 / n
    level, offset = family.function.link(np.array([mean])), rows.offset
    if offset is not None and family.link == "log":
        top = offset.max()
        level = level - top - math.log(np.average(np.exp(offset - top), weights=weights))
    elif offset is not None:
        level = level - np.average(offset, weights=weights)
    return level


@dataclass(eq=False)
class Learner:
    """It holds no rows. A Gaussian response is learnt as (y - shift) / unit.

    Weights are divided by ``weight``, their first mean; ``null`` is then a row's mean loss under
    constant outputs.
    """

    family: Family
    layout: Layout
    scaling: Scaling
    at: Array
    shift: float
    unit: float
    weight: float
    rng: np.random.Generator
    x: Array
    null: float = math.nan

    @classmethod
    def begin(cls, inputs: Inputs, options: Options, dtype: type) -> tuple[Learner, Problem]:
        family, y, weights = inputs.response.family, inputs.response.y, inputs.weights
        features, linear, shift, unit = read_features(inputs), None, 0.0, 1.0
        if family == Gaussian():
            linear = y if inputs.offset is None else y - inputs.offset
            shift = float(np.average(linear, weights=weights))
            reach = float(np.abs(linear - shift).max()) or 1.0
            linear = (linear - shift) / reach
            unit = reach * math.sqrt(np.average(linear**2, weights=weights)) or 1.0
        sizes = features.dense.shape[1], *options.hidden, family.shape[0] + 1 if family.shape else 1
        layout = Layout(sizes, len(features.counts), options.activation)
        if layout.size > MOST_WEIGHTS:
            raise ValueError(
                f"a network may have {MOST_WEIGHTS:,} weights, and this one would have "
                f"{layout.size:,}. Make the hidden layers smaller."
            )
        scaling = learn_scaling(features, bool(options.hidden), linear)
        weight = 1.0 if weights is None else float(weights.mean())
        rng = np.random.default_rng(options.seed)
        self = cls(
            family, layout, scaling, features.at, shift, unit, weight, rng, np.empty(0, dtype)
        )
        problem = self.problem(inputs, features, options.threads)
        rows, level = problem.rows, _level(family, problem.rows)
        self.x = layout.start(rows.features, level, rng).astype(dtype)
        self.null = judge(family, np.tile(level, (len(y), 1)), rows)[0] / len(y)
        if not math.isfinite(self.null):
            raise DataError("the response or the offset is so large that the loss overflows.")
        return self, problem

    def problem(self, inputs: Inputs, features: Features, threads: int) -> Problem:
        y, offset, weights = inputs.response.y, inputs.offset, inputs.weights
        if self.family == Gaussian():
            y, offset = ((y if offset is None else y - offset) - self.shift) / self.unit, None
        rows = Examples(
            self.scaling(features, self.x.dtype.type),
            y,
            np.ones(len(y)) if weights is None else weights / self.weight,
            np.zeros(len(y)) + self.family.constant(y),
            offset,
        )
        return Problem(self.layout, self.family, rows, threads)

    @property
    def gain(self) -> float:
        """What makes the loss of order one, whatever the response's units."""
        usual = self.family.has_dispersion and self.null > 1e-300
        return 0.5 / (self.null if usual else max(self.null, 0.5))

    def network(self, x: Array) -> Network:
        """The weights ``x`` in the user's units and order of columns."""
        x, scaling, order = x.astype(float), self.scaling, np.argsort(self.at)
        layers = self.layout.layers(x)
        weights = np.vstack([layers[0].weights, self.layout.table(x)]) * scaling.gain[:, None]
        layers[0] = Layer(weights[order], layers[0].bias - scaling.mean @ weights)
        weights, bias = layers[-1]
        if self.family.shape:
            weights, bias = weights[:, 1:] - weights[:, :1], bias[1:] - bias[0]
        layers[-1] = Layer(weights * self.unit, bias * self.unit + self.shift)
        own = tuple(Layer(weights.copy(), bias.copy()) for weights, bias in layers)
        return Network(own, self.layout.activation, scaling.centre[order], scaling.knee[order])
