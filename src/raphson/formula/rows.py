"""The columns that a formula reads from a table, each read once."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Literal

import numpy as np

from raphson.arrays import Array
from raphson.formula.expressions import Node
from raphson.tables.columns import Column, Labels, Numbers, Table, Texts

type Kind = Literal["numbers", "labels"]


def not_finite(values: Array) -> Array | None:
    """A mask of the rows (the last axis) that hold NaN or an infinity; None if there are none."""
    flat = values.ravel("K") if values.ndim > 1 else values
    if math.isfinite(np.vdot(flat, flat)):  # quicker than a sum, and it never warns of overflow
        return None
    mask: Array = ~np.isfinite(np.atleast_2d(values)).all(axis=0)
    return mask if mask.any() else None


def union(first: Array | None, second: Array | None) -> Array | None:
    if first is None or second is None:
        return second if first is None else first
    either: Array = first | second
    return either


def reads(node: Node, as_labels: bool = False) -> Iterator[tuple[str, Kind]]:
    """The columns under a node, and the kind that each has to be.

    Free text is not among them, as it has no missing values to look for.
    """
    if node.op == "words":
        return
    if node.op == "column":
        yield node.value, "labels" if as_labels else "numbers"
    for arg in node.args:
        yield from reads(arg, node.op in ("C", "is"))


class Rows:
    """Some rows of a table: all of them, until ``keep`` is called."""

    def __init__(self, table: Table, frequency: Array | None = None) -> None:
        self.table = table
        self.frequency = frequency
        self.count = table.n_rows
        self.kept: Array | None = None
        self.columns: dict[tuple[str, Kind], Column] = {}
        self.finite: set[str] = set()

    @property
    def observations(self) -> int:
        return self.count if self.frequency is None else int(self.frequency.sum())

    def is_factor(self, name: str) -> bool:
        """Let the table say what kind a column is."""
        column = self.table.column(self.table.resolve(name))
        self.columns[name, "labels" if isinstance(column, Labels) else "numbers"] = column
        return isinstance(column, Labels)

    def read(self, name: str, kind: Kind) -> Column:
        if (name, kind) not in self.columns:
            reader = self.table.labels if kind == "labels" else self.table.numbers
            self.columns[name, kind] = reader(self.table.resolve(name))
        return self.columns[name, kind]

    def numbers(self, name: str) -> Numbers:
        column = self.read(name, "numbers")
        assert isinstance(column, Numbers)
        return column

    def labels(self, name: str) -> Labels:
        column = self.read(name, "labels")
        assert isinstance(column, Labels)
        return column

    def texts(self, name: str) -> Texts:
        texts = self.table.texts(self.table.resolve(name))
        return texts if self.kept is None else texts.take(self.kept)

    def missing(self) -> dict[str, Array]:
        """A mask for each column read so far that has missing values. Fills in ``finite``."""
        masks: dict[str, Array] = {}
        for (name, _), column in self.columns.items():
            if isinstance(column, Labels):
                if column.codes.min(initial=0) >= 0:
                    continue
                mask = column.codes < 0
            elif not_finite(column.values) is None:
                self.finite.add(name)
                continue
            else:
                mask = np.isnan(column.values)
            if mask.any():
                own = self.table.resolve(name)
                masks[own] = mask | masks.get(own, False)
        return masks

    def keep(self, kept: Array) -> None:
        """Narrow every column to these rows. Only texts may be read afterwards."""
        self.kept, self.count = kept, len(kept)
        if self.frequency is not None:
            self.frequency = self.frequency[kept]
        for key, column in self.columns.items():
            if isinstance(column, Labels):
                self.columns[key] = Labels(column.codes[kept], column.levels)
            else:
                self.columns[key] = Numbers(column.values[kept], column.kind)

    def locate(self, row: int) -> str:
        return self.table.locate(row if self.kept is None else int(self.kept[row]))
