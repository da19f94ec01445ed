"""Summaries of some rows that merge into the summary of them all, and do not grow with them."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.design.dense import find_centre
from raphson.errors import DataError

# Each value's class has a ``merged``. A part leaves out what it has no rows to speak for.
type Findings = dict[Hashable, Any]


def merged(parts: Sequence[Mapping[Hashable, Any]]) -> Findings:
    lists: dict[Hashable, list[Any]] = {}
    for findings in parts:
        for key, summary in findings.items():
            lists.setdefault(key, []).append(summary)
    return {key: own[0].merged(own) if len(own) > 1 else own[0] for key, own in lists.items()}


@dataclass(frozen=True, eq=False)
class Total:
    value: Any

    @classmethod
    def merged(cls, parts: Sequence[Total]) -> Total:
        return cls(sum(part.value for part in parts))


@dataclass(frozen=True)
class Agreed:
    """Something that every part has to say alike, of the ``subject``."""

    subject: str
    value: str
    place: str
    advice: str = ""

    @classmethod
    def merged(cls, parts: Sequence[Agreed]) -> Agreed:
        first = parts[0]
        for other in parts:
            if other.value != first.value:
                raise DataError(
                    f"{first.subject} holds {first.value} in {first.place}, but {other.value} "
                    f"in {other.place}. {first.advice}".strip()
                )
        return first


@dataclass(frozen=True, eq=False)
class Typical:
    """A value from the middle of each column: the median of the parts' medians."""

    values: Array
    count: int

    @classmethod
    def of(cls, columns: Array) -> Typical:
        return cls(find_centre(columns)[0], len(columns))

    @classmethod
    def merged(cls, parts: Sequence[Typical]) -> Typical:
        values, counts = np.array([p.values for p in parts]), np.array([p.count for p in parts])
        order = np.argsort(values, axis=0)
        middle = np.argmax(2 * np.cumsum(counts[order], axis=0) >= counts.sum(), axis=0)
        return cls(np.sort(values, axis=0)[middle, np.arange(len(middle))], int(counts.sum()))


@dataclass(frozen=True, eq=False)
class Quadrature:
    """At most ``size`` weighted points, whose moments below ``2 * size`` are those of the rows.

    Whatever depends only on those moments can be learnt from the points as from the rows. They
    are the Gauss rule of Golub and Welsch (1969), which avoids the cancellation in power sums.
    """

    points: Array
    weights: Array
    size: int

    @classmethod
    def of(cls, x: Array, counts: Array | None, size: int) -> Quadrature:
        weights = np.ones(len(x)) if counts is None else counts
        if len(np.unique(x[:1000])) <= size:
            distinct, codes = np.unique(x, return_inverse=True)
            if len(distinct) <= size:
                return cls(distinct, np.bincount(codes, weights), size)
        total = weights.sum()
        mean = (weights / total) @ x
        reach = np.abs(x - mean).max()
        x, vectors, jacobi = (x - mean) / reach, np.zeros((size, len(x))), np.zeros((size, size))
        vectors[0] = np.sqrt(weights / total)
        for k in range(size):
            following = x * vectors[k]
            jacobi[k, k] = following @ vectors[k]
            for _ in range(2):  # once is not enough where a few wild values dominate
                following -= (vectors[: k + 1] @ following) @ vectors[: k + 1]
            if k + 1 < size and (norm := np.linalg.norm(following)) > 0:
                jacobi[k + 1, k], vectors[k + 1] = norm, following / norm
        points, rotation = np.linalg.eigh(np.nan_to_num(jacobi))
        return cls(mean + reach * points, total * rotation[0] ** 2, size)

    @classmethod
    def merged(cls, parts: Sequence[Quadrature]) -> Quadrature:
        points = np.concatenate([part.points for part in parts])
        return cls.of(points, np.concatenate([part.weights for part in parts]), parts[0].size)
