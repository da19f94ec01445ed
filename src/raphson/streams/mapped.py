"""A matrix that is mapped from a file, visited a run of rows at a time."""

from __future__ import annotations

import mmap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.sources import Rows
from raphson.streams.feeds import Watched, check
from raphson.streams.store import Part, PartStore
from raphson.streams.workspace import Spilled, Workspace


def mapping_of(array: Any) -> mmap.mmap | None:
    while isinstance(array, np.ndarray):
        array = array.base
    return array if isinstance(array, mmap.mmap) else None


@dataclass(frozen=True, eq=False)
class _InPlace:
    """Rows whose dense columns stay in the user's file."""

    rest: Spilled[Rows]
    dense: Array

    @property
    def size(self) -> int:
        return self.rest.size + self.dense.nbytes

    def load(self) -> Rows:
        rows = self.rest.load()
        return replace(rows, block=replace(rows.block, dense=self.dense))


class MappedArrays[Piece]:
    """``piece`` gives some rows of ``X`` and of the ``others``, any of which may be mapped too."""

    def __init__(
        self, X: Any, others: Sequence[Any], piece: Callable[[slice], Piece], space: Workspace
    ) -> None:
        self._X, self._piece, self._space = X, piece, space
        step = max(space.part_size * len(X) // (8 * X.size), 1)
        self._spans = [slice(start, start + step) for start in range(0, len(X), step)]
        mapped = [a for a in (X, *others) if isinstance(a, np.memmap) and mapping_of(a)]
        # To drop the pages of a copy-on-write map would undo the user's changes.
        self._shared = [mapping_of(array) for array in mapped if array.mode != "c"]
        # A writable map's file is stamped whenever the system chooses to write pages back.
        self._files = [Watched(str(a.filename)) for a in mapped if a.mode == "r" and a.filename]

    def _release(self) -> None:
        """The system keeps the pages cached while it has room, but they are no longer ours."""
        for mapping in self._shared if hasattr(mmap, "MADV_DONTNEED") else ():
            assert mapping is not None
            mapping.madvise(mmap.MADV_DONTNEED)

    def check(self) -> None:
        check(self._files)

    def _on[Answer](self, work: Callable[[Piece], Answer]) -> Callable[[slice], Answer]:
        def run(span: slice) -> Answer:
            try:
                return work(self._piece(span))
            finally:
                self._release()

        return run

    def reduce[Answer](
        self, work: Callable[[Piece], Answer], merge: Callable[[Sequence[Answer]], Answer]
    ) -> Answer:
        return self._space.reduce(
            self._on(work), merge, self._space.counted("reading", self._spans)
        )

    def encoded(self, encode: Callable[[Piece], Rows]) -> PartStore:
        def keep(piece: Piece) -> Part:
            rows = encode(piece)
            dense = rows.block.dense
            if mapping_of(dense) is not mapping_of(self._X):
                return self._space.spill(rows)
            rest = replace(rows, block=replace(rows.block, dense=np.empty((0, 0))))
            return _InPlace(self._space.spill(rest), dense)

        parts = self._space.collect(self._on(keep), self._space.counted("encoding", self._spans))
        return PartStore(parts, self._space, self._release, self.check)
