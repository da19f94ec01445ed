"""Layers of neurons, and backpropagation through them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from raphson.arrays import Array
from raphson.networks.features import Features


class Layer(NamedTuple):
    """It maps rows x to ``x @ weights + bias``."""

    weights: Array
    bias: Array


class Activation(NamedTuple):
    apply: Callable[[Array], Any]  # in place
    slope: Callable[[Array], Array]  # in terms of its output
    gain: float  # the variance of first weights, times their number, that keeps a signal's size
    middle: float = 0.0  # its output at zero


def _sigmoid(z: Array) -> None:
    # By tanh, which cannot overflow and which NumPy vectorises.
    z *= 0.5
    np.tanh(z, out=z)
    z += 1
    z *= 0.5


ACTIVATIONS = {
    "relu": Activation(
        lambda z: np.maximum(z, np.zeros(z.shape, z.dtype), out=z), lambda a: a > 0, 1.0
    ),
    "tanh": Activation(lambda z: np.tanh(z, out=z), lambda a: 1 - a * a, 1.0),
    "sigmoid": Activation(_sigmoid, lambda a: a * (1 - a), 4.0, 0.5),
}


def forward(layers: Sequence[Layer], activation: str, dense: Array, sparse: Any) -> list[Array]:
    """Every layer's output. ``sparse`` is what any sparse columns add to the first's sums."""
    outputs: list[Array] = []
    for weights, bias in layers:
        z = np.dot(outputs[-1] if outputs else dense, weights)
        z += bias
        if sparse is not None and not outputs:
            z += sparse
        if len(outputs) < len(layers) - 1:
            ACTIVATIONS[activation].apply(z)
        outputs.append(z)
    return outputs


def backward(
    layers: Sequence[Layer], activation: str, inputs: list[Array], delta: Array, into: list[Layer]
) -> Array:
    """Write the gradient ``into`` layers, given each layer's inputs and the outputs' slopes.

    Returns the slopes of the first layer's sums, from which sparse columns get their gradient.
    """
    ones = np.ones(len(delta), delta.dtype)
    for k in range(len(layers) - 1, -1, -1):
        np.dot(inputs[k].T, delta, out=into[k].weights)
        np.dot(ones, delta, out=into[k].bias)
        if k:
            delta = np.dot(delta, layers[k].weights.T)
            delta *= ACTIVATIONS[activation].slope(inputs[k])
    return delta


@dataclass(frozen=True)
class Layout:
    """Where weights lie in one vector: the biases, the layers, then the sparse columns' table."""

    sizes: tuple[int, ...]  # the dense columns, the hidden layers and the outputs
    sparse: int
    activation: str

    @property
    def biases(self) -> int:
        return sum(self.sizes[1:])

    @property
    def head(self) -> int:
        """The length of all but the table."""
        return self.biases + sum(a * b for a, b in pairwise(self.sizes))

    @property
    def size(self) -> int:
        return self.head + self.sparse * self.sizes[1]

    def layers(self, x: Array) -> list[Layer]:
        layers, at, bias = [], self.biases, 0
        for a, b in pairwise(self.sizes):
            layers.append(Layer(x[at : at + a * b].reshape(a, b), x[bias : bias + b]))
            at, bias = at + a * b, bias + b
        return layers

    def table(self, x: Array) -> Array:
        return x[self.head :].reshape(self.sparse, self.sizes[1])

    def start(self, rows: Features, level: Array, rng: np.random.Generator) -> Array:
        """Random weights whose outputs are near ``level``, and whose first neurons each bend at
        one of the rows. A column that never varies gets none, since no gradient would mend them.
        """
        x, (_, _, gain, middle) = rng.standard_normal(self.size), ACTIVATIONS[self.activation]
        layers, dense, counts = self.layers(x), rows.dense, rows.counts
        x[: self.biases] *= 0.1
        for weights, _ in layers[1:]:
            weights *= gain / math.sqrt(len(weights))
        # With few inputs, what there is to learn is fine detail, which needs sharper bends.
        entries = max(dense.shape[1] + counts.sum() / len(dense), 1)
        size = math.sqrt(gain / entries) * max(0.7, 4 / entries if len(layers) > 1 else 0)
        weights, bias = layers[0]
        weights *= size * (dense != dense[0]).any(axis=0)[:, None]
        bias -= np.einsum("ij,ji->i", dense[rng.integers(len(dense), size=len(bias))], weights)
        self.table(x)[...] *= 0.3 * math.sqrt(gain / entries) * (counts > 0)[:, None]
        layers[-1].weights[...] *= 0.3 / gain
        layers[-1].bias[...] = level
        for weights, bias in layers[1:]:
            bias -= middle * weights.sum(axis=0)
        return x
