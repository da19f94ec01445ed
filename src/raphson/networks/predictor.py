"""Scoring new rows with a trained network."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.design import Dense, Design
from raphson.families import Family
from raphson.formula import Spec
from raphson.intake.arrays import MatrixSpec
from raphson.models.predictor import Predictor
from raphson.networks.features import Features, Scaling, blocks
from raphson.networks.layers import Layer, forward
from raphson.tables import Level


@dataclass(frozen=True, eq=False)
class Network:
    """Layers on the user's columns. One with a knee enters as asinh((x - centre) / knee)."""

    layers: tuple[Layer, ...]
    activation: str
    centre: Array
    knee: Array

    @property
    def flat(self) -> Array:
        """Each layer's weights and then its bias, as one vector."""
        return np.concatenate([array.ravel() for layer in self.layers for array in layer])

    def outputs(self, design: Design) -> Array:
        features, (first, *rest) = Features.of(design), self.layers
        # Columns that were dense in training may come as sparse ones, whose zeros cannot move.
        features = features.with_dense(self.centre[features.at] != 0)
        at, d = features.at, features.dense.shape[1]
        bend = Scaling(self.centre[at], self.knee[at], np.zeros(len(at)), np.ones(len(at)))
        layers, table = [Layer(first.weights[at[:d]], first.bias), *rest], first.weights[at[d:]]
        out = np.empty((len(features), len(layers[-1].bias)))
        # Each run of rows reads every column's scaling, so wide ones come in longer runs.
        for rows in blocks(len(out), max(d, len(first.bias)) // (1 + len(table) // 4096)):
            some = bend(features[rows], float) if self.knee.any() else features[rows]
            sums = None if some.sparse is None else some.sparse @ table
            out[rows] = forward(layers, self.activation, some.dense, sums)[-1]
        return out


@dataclass(frozen=True, eq=False, kw_only=True)
class NetworkPredictor(Predictor):
    """The network's outputs are the columns of a linear model that passes them through."""

    network: Network

    @classmethod
    def of(
        cls,
        spec: Spec | MatrixSpec,
        family: Family,
        classes: tuple[Level, ...] | None,
        offsets: Mapping[str, str | None],
        network: Network,
    ) -> NetworkPredictor:
        beta = np.eye(family.shape[0]) if family.shape else np.ones(1)
        return cls(spec, family, classes, beta, offsets, network=network)

    def _plain_mean(self, new: Any) -> Array | None:
        """A few finite rows of an array go straight through the layers."""
        network, layers = self.network, self.network.layers
        if type(new) is dict or network.knee.any() or (rows := self._plain_rows(new)) is None:
            return None
        if len(x := rows[0]) * len(layers[0].bias) > 2**17 or not np.isfinite(x).all():
            return None
        out = forward(layers, network.activation, x, None)[-1]
        eta = self.family.shifted(out.T if self.family.shape else out[:, 0], None)
        return self.family.mean(eta).T if np.isfinite(eta).all() else None

    def _encode(
        self, new: Any, unseen: Any, given: Mapping[str, Any]
    ) -> tuple[Design, Array | None, Array, list[str]]:
        design, offset, invalid, problems = super()._encode(new, unseen, given)
        out = self.network.outputs(design)
        passed = Design(len(out), (Dense(out),), (np.arange(out.shape[1]),), False)
        return passed, offset, invalid, problems
