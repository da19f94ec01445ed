"""A run of observations."""

from __future__ import annotations

from dataclasses import dataclass

from raphson.arrays import Array
from raphson.design import Block


@dataclass(frozen=True, eq=False)
class Rows:
    """Design, response, positive weights and offset. ``span`` places them in their source."""

    block: Block
    y: Array
    weights: Array | None = None
    offset: Array | None = None
    span: slice | None = None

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
        )

    def weigh(self, values: Array) -> Array:
        return values if self.weights is None else values * self.weights

    def total(self, values: Array) -> float:
        return float(values.sum() if self.weights is None else values @ self.weights)
