"""A run of observations."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from raphson.arrays import Array
from raphson.design import Block

# Values for each row, on the last axis: an array for all of a local source, or a function.
type PerRow = Array | Callable[[Rows], Array]


def product(extras: Mapping[str, Array], roles: tuple[str, ...]) -> Array | None:
    given = [extras[role] for role in roles if role in extras]
    return reduce(np.multiply, given) if given else None


@dataclass(frozen=True, eq=False)
class Rows:
    """Design, response, positive weights and offset. ``span`` places them in their source.

    ``extras`` has the user's weights, frequency, trials and cluster codes, where given.
    """

    block: Block
    y: Array
    weights: Array | None = None
    offset: Array | None = None
    span: slice | None = None
    extras: Mapping[str, Array] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: slice | Array) -> Rows:
        return self.take(rows)

    def take(self, rows: slice | Array, threads: int = 1) -> Rows:
        """A copy of the indexed rows, or a slice made ready for products."""
        block, span = self.block.rows(rows, threads), rows if isinstance(rows, slice) else None
        return Rows(
            block.ready() if span else block,
            self.y[rows],
            None if self.weights is None else self.weights[rows],
            None if self.offset is None else self.offset[..., rows],
            span,
            {role: values[rows] for role, values in self.extras.items()},
        )

    def own(self, values: PerRow) -> Array:
        """These rows' values."""
        return values(self) if callable(values) else values[..., self.span or slice(None)]

    def ones(self) -> Array:
        return np.ones_like(self.y, float)

    def product(self, *roles: str) -> Array | None:
        """Of those of the extras that were given."""
        return product(self.extras, roles)

    def count(self, chosen: Array | None = None) -> float:
        """How many observations the rows stand for, or those that a mask picks."""
        if (counts := self.extras.get("frequency")) is None:
            return len(self) if chosen is None else float(np.count_nonzero(chosen))
        return float(counts.sum() if chosen is None else counts @ chosen)

    def weigh(self, values: Array) -> Array:
        return values if self.weights is None else values * self.weights

    def total(self, values: Array) -> float:
        return float(values.sum() if self.weights is None else values @ self.weights)
