"""What a row of the survey is, and the yardsticks for jobs that minimise nothing."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from benchmarks.race import Task


@dataclass(frozen=True)
class Size:
    rows: int
    columns: int
    exact: bool = False  # a real table, or a shape that a target names

    def __str__(self):
        return f"{self.rows:,} x {self.columns:,}"

    @property
    def large(self):
        return self.rows > 5000

    def varied(self, seed):
        """Another seed moves the shape by up to 15%, so that none can be tuned for."""
        if self.exact or not seed:
            return self
        a, b = np.random.default_rng(seed).uniform(0.85, 1.15, 2)
        return replace(self, rows=round(a * self.rows), columns=round(b * self.columns))


SMALL, MIDDLE, LARGE = Size(700, 8), Size(15_000, 18), Size(120_000, 30)
MODEST = Size(50_000, 22)  # large, where the only peers are slow
TARGET = Size(500, 10, exact=True)


@dataclass(frozen=True)
class Row:
    feature: str
    interface: str
    size: Size
    build: Callable[..., Task]  # from a generator, the size and the interface

    def __str__(self):
        return f"{self.feature} | {self.interface} | {self.size}"


def rows(feature, build, sizes=(SMALL, LARGE), interfaces=("arrays",)):
    return [Row(feature, interface, size, build) for interface in interfaces for size in sizes]


@dataclass(frozen=True)
class Peer:
    """A fitter takes a setting from its ladder, or nothing. A bare function stands for Peer(it)."""

    fit: Callable[..., object]
    ladder: tuple[float, ...] = tuple(10.0**-k for k in range(-2, 13))  # the loosest first
    prepare: Callable[[], object] | None = None  # once, and not timed
    climbs: bool = False  # tries each setting in turn, as a later one may be worse

    @classmethod
    def of(cls, fitter):
        return fitter if isinstance(fitter, cls) else cls(fitter)


def by_epochs(fit):
    return Peer(fit, (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256), climbs=True)


def agreeing(ours, peers, slack=1e-4, read=np.asarray):
    """A peer has to give raphson's numbers, to this share of the largest."""
    expected = cache(lambda: read(ours()))

    def loss(answer):
        return np.abs(read(answer) - expected()).max() / np.abs(expected()).max()

    return Task(ours, peers, loss, ours, slack)


def as_good(ours, peers, held_out, slack):
    """A peer's held-out loss has to come within this share of raphson's. Better earns nothing."""
    mark = cache(lambda: held_out(ours()))
    return Task(ours, peers, lambda answer: max(held_out(answer) / mark(), 1), ours, slack)
