"""Encoded rows that are visited a part at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Protocol

import numpy as np

from raphson.arrays import Array
from raphson.design.compressed import Compressed
from raphson.sources import Rows
from raphson.streams.workspace import Workspace

_STRIPS = 256  # places that a lot is drawn from


class Part(Protocol):
    @property
    def size(self) -> int:
        """In bytes."""

    def load(self) -> Rows: ...


@dataclass(frozen=True, eq=False)
class PartStore:
    """A ``sources.distant.Store``.

    ``release`` is called once a part has been used, and ``check`` before each pass.
    """

    parts: Sequence[Part]
    space: Workspace
    release: Callable[[], None] = lambda: None
    check: Callable[[], None] = lambda: None

    def _on[Answer](self, part: Part, work: Callable[[Rows], Answer]) -> Answer:
        try:
            return work(part.load())
        finally:
            self.release()

    def reduce[Answer](
        self,
        work: Callable[[Rows], Answer],
        merge: Callable[[Sequence[Answer]], Answer],
        design: bool = True,
    ) -> Answer:
        self.check()
        return self.space.reduce(lambda part: self._on(part, work), merge, self.parts)

    def mixed(self, rng: np.random.Generator | None) -> Iterator[Rows]:
        """The parts are cut into strips, and neighbouring strips are dealt to different lots."""
        self.check()
        size = sum(part.size for part in self.parts)
        lots = -(-size // (8 * self.space.part_size)) or 1
        cuts = -(-_STRIPS * lots // len(self.parts)) if rng and lots > 1 else 1
        strips = np.arange(len(self.parts) * cuts)
        if rng is None:
            dealt = np.array_split(strips, min(lots, len(strips)))
        else:
            padded = np.r_[strips, np.full(-len(strips) % lots, -1)].reshape(-1, lots)
            dealt = [lot[lot >= 0] for lot in rng.permuted(padded, axis=1).T]

        def copied(found: tuple[int, list[int]]) -> Rows:
            def take(rows: Rows) -> Rows:
                edges = np.arange(cuts + 1) * len(rows) // cuts
                spans = [np.arange(edges[k % cuts], edges[k % cuts + 1]) for k in found[1]]
                return rows.take(np.concatenate(spans))

            return self._on(self.parts[found[0]], take)

        for lot in filter(len, dealt):
            by_part = [(p, list(own)) for p, own in groupby(lot.tolist(), lambda k: k // cuts)]
            yield joined(self.space.collect(copied, by_part))


def joined(parts: Sequence[Rows]) -> Rows:
    """One after the other. Each has to hold its own entries only, as ``take`` leaves it."""
    parts = [part for part in parts if len(part)] or parts[:1]
    first, blocks = parts[0], [part.block for part in parts]

    def join(own: Callable[[Rows], Array | None]) -> Array | None:
        arrays = [array for part in parts if (array := own(part)) is not None]
        return np.concatenate(arrays, axis=-1) if arrays else None

    block = replace(
        first.block,
        dense=np.concatenate([block.dense for block in blocks]),
        sparse=first.block.sparse and _joined_sparse([b.sparse for b in blocks if b.sparse]),
        remote=any(block.remote for block in blocks),
    )
    y = np.concatenate([part.y for part in parts])
    extras = {role: np.concatenate([part.extras[role] for part in parts]) for role in first.extras}
    return Rows(block, y, join(lambda r: r.weights), join(lambda r: r.offset), extras=extras)


def _joined_sparse(parts: Sequence[Compressed]) -> Compressed:
    counts = np.concatenate([np.diff(part.starts) for part in parts])
    return replace(
        parts[0],
        starts=np.r_[0, np.cumsum(counts)].astype(parts[0].starts.dtype),
        columns=np.concatenate([part.columns for part in parts]),
        values=np.concatenate([part.values for part in parts]),
    )
