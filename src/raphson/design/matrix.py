"""A design matrix on the user's scale, as parts that are never expanded or copied."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from raphson.arrays import Array


def run_of(at: Array) -> slice | Array:
    """Increasing indices, as a slice if they can be: that is far quicker to index by."""
    return slice(at[0], at[-1] + 1) if len(at) and at[-1] - at[0] == len(at) - 1 else at


@dataclass(frozen=True, eq=False)
class Dense:
    values: Array

    def times(self, v: Array, absolute: bool) -> Array:
        step = max(1, 2**19 // max(self.values.shape[1], 1))  # bounds any converted copy
        out = np.empty((len(self.values), *v.shape[1:]))
        for start in range(0, len(out), step):
            rows = np.asarray(self.values[start : start + step], dtype=float)
            out[start : start + step] = (np.abs(rows) if absolute else rows) @ v
        return out

    def fill(self, out: Array, at: Array) -> None:
        out[:, run_of(at)] = self.values

    def squared(self) -> Dense:
        return Dense(np.square(self.values, dtype=float))

    def select(self, keep: Array) -> Dense:
        return Dense(self.values[:, keep])


@dataclass(frozen=True, eq=False)
class Coded:
    """One-hot columns as codes, -1 for none, each optionally multiplied by a value."""

    codes: Array
    width: int
    values: Array | None = None

    def times(self, v: Array, absolute: bool) -> Array:
        out: Array = np.concatenate([v, np.zeros((1, *v.shape[1:]))])[self.codes]
        if self.values is not None:
            out = (out.T * (np.abs(self.values) if absolute else self.values)).T
        return out

    def fill(self, out: Array, at: Array) -> None:
        rows = np.flatnonzero(self.codes >= 0)
        out[rows, at[self.codes[rows]]] = 1.0 if self.values is None else self.values[rows]

    def squared(self) -> Coded:
        return self if self.values is None else replace(self, values=self.values**2)

    def select(self, keep: Array) -> Coded:
        renumbered = np.r_[np.where(keep, np.cumsum(keep) - 1, -1), -1].astype(np.int32)
        return Coded(renumbered[self.codes], int(keep.sum()), self.values)


@dataclass(frozen=True, eq=False)
class Sparse:
    """A SciPy CSR array."""

    values: Any

    def times(self, v: Array, absolute: bool) -> Array:
        return np.asarray((abs(self.values.copy()) if absolute else self.values) @ v)

    def fill(self, out: Array, at: Array) -> None:
        out[:, at] = self.values.toarray()

    def squared(self) -> Sparse:
        return Sparse(self.values.astype(float) ** 2)

    def select(self, keep: Array) -> Sparse:
        return Sparse(self.values[:, np.flatnonzero(keep)])


@dataclass(frozen=True, eq=False)
class Design:
    """``positions`` gives each part's coefficient indices. An intercept is in no part."""

    n_rows: int
    parts: tuple[Dense | Coded | Sparse, ...]
    positions: tuple[Array, ...]
    intercept: bool

    @property
    def width(self) -> int:
        return self.intercept + sum(len(at) for at in self.positions)

    def times(self, v: Array, absolute: bool = False) -> Array:
        """X v for a vector or matrix v; with ``absolute``, the sum of its terms' sizes."""
        v = np.abs(v) if absolute else v
        out = np.zeros((self.n_rows, *v.shape[1:]))
        if self.intercept:
            out += v[0]
        for part, at in zip(self.parts, self.positions, strict=True):
            out += part.times(v[at], absolute)
        return out

    def squares_times(self, v: Array) -> Array:
        """X v with X's entries squared."""
        return replace(self, parts=tuple(part.squared() for part in self.parts)).times(v)

    def select(self, keep: Array) -> Design:
        """The design of the columns that a mask keeps."""
        place, parts, positions = np.cumsum(keep) - 1, [], []
        for part, at in zip(self.parts, self.positions, strict=True):
            if keep[at].any():
                parts.append(part if keep[at].all() else part.select(keep[at]))
                positions.append(place[at][keep[at]])
        return Design(self.n_rows, tuple(parts), tuple(positions), self.intercept and bool(keep[0]))

    def toarray(self) -> Array:
        out = np.zeros((self.n_rows, self.width), order="F")
        out[:, : int(self.intercept)] = 1
        for part, at in zip(self.parts, self.positions, strict=True):
            part.fill(out, np.asarray(at))
        return out
