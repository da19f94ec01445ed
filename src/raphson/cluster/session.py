"""Keeping parts on Dask's workers, and merging what they answer by a tree."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from dask.base import get_scheduler
from dask.task_spec import Task, TaskRef
from distributed import Client, Future

from raphson.errors import DataError
from raphson.runtime import serial_blas
from raphson.sources import Rows

FAN_IN = 8
STOCHASTIC = (
    "a stochastic solver takes the rows a few at a time, which would bring them all from "
    'Dask\'s workers to this process. Use solver="auto".'
)


@contextmanager
def connected(address: str) -> Iterator[Client]:
    """While this lasts, Dask collections run on the scheduler at an address."""
    try:
        client = Client(address)
    except OSError as error:
        raise ConnectionError(f"no Dask scheduler answers at {address}. {error}") from None
    with client:
        yield client


@dataclass(frozen=True, eq=False)
class _Encoded:
    rows: Rows

    def __sizeof__(self) -> int:
        """By this Dask knows when to spill, and that the rows are too dear to move."""
        rows, sparse = self.rows, self.rows.block.sparse
        arrays = [rows.block.dense, rows.y, rows.weights, rows.offset, *rows.extras.values()]
        return sum(getattr(a, "nbytes", 0) for a in [*arrays, *(sparse.arrays if sparse else ())])


def _attempt(work: Callable[..., Any], *inputs: Any) -> Any:
    """A DataError is passed on as a value, so that the first in the rows' order is raised."""
    for given in inputs:
        if isinstance(given, DataError):
            return given
    try:
        with serial_blas, np.errstate(all="ignore"):
            return work(*inputs)
    except DataError as error:
        return DataError(*error.args)


class Session:
    """The current client, or else the local scheduler, and what is being kept there."""

    def __init__(self, collection: Any) -> None:
        self._get = get_scheduler(collections=[collection])
        self._distributed = isinstance(getattr(self._get, "__self__", None), Client)
        self._kept: list[list[Any]] = []

    def keep(self, graph: Mapping[Any, Any], keys: Sequence[Any]) -> list[Any]:
        """Futures or values of some of a graph's keys. A client does not wait for them."""
        options = {"sync": False} if self._distributed else {}
        self._kept.append(list(self._get(graph, list(keys), **options)))
        return self._kept[-1]

    def blocks(self, collection: Any) -> list[Any]:
        """Keep each partition of a frame, or each chunk of an array."""
        delayed = collection.to_delayed()
        delayed = delayed if isinstance(delayed, list) else list(delayed.flat)
        return self.keep(dict(delayed[0].dask), [block.key for block in delayed])

    def release(self) -> None:
        """Let go of all that is kept. Dask holds what pending work needs, and how to remake it."""
        for kept in self._kept:
            for item in kept:
                if isinstance(item, Future):
                    item.release()
            kept.clear()

    def reduce[Answer](
        self,
        work: Callable[..., Answer],
        merge: Callable[[Sequence[Answer]], Answer],
        parts: Sequence[Sequence[Any]],
    ) -> Answer:
        """One round: call ``work`` with each part's arguments, and merge the answers."""
        level = _tasks("sum", work, parts)
        graph = dict(level)
        while len(level) > 1:
            below = [TaskRef(key) for key in level]
            groups = [below[k : k + FAN_IN] for k in range(0, len(below), FAN_IN)]
            level = _tasks("merge", lambda *answers: merge(answers), groups)
            graph |= level
        answer: Answer = self._get(graph, next(iter(level)))
        if isinstance(answer, DataError):
            raise answer
        return answer

    def encoded(self, encode: Callable[..., Rows], parts: Sequence[Sequence[Any]]) -> Workers:
        """Keep each part's encoding in place of all that was kept before."""
        graph = _tasks("encode", lambda *inputs: _Encoded(encode(*inputs)), parts)
        encoded = self.keep(graph, list(graph))
        self._kept.pop()
        self.release()
        self._kept.append(encoded)
        return Workers(self, encoded)


def _tasks(name: str, work: Callable[..., Any], parts: Sequence[Sequence[Any]]) -> dict[Any, Any]:
    name = f"raphson-{name}-{uuid.uuid4().hex}"
    return {(name, k): Task((name, k), _attempt, work, *part) for k, part in enumerate(parts)}


@dataclass(frozen=True, eq=False)
class Workers:
    """The store of encoded parts."""

    session: Session
    parts: list[Any]

    def reduce[Answer](
        self,
        work: Callable[[Rows], Answer],
        merge: Callable[[Sequence[Answer]], Answer],
        design: bool = True,
    ) -> Answer:
        return self.session.reduce(lambda part: work(part.rows), merge, list(zip(self.parts)))

    def mixed(self, rng: np.random.Generator | None) -> Iterator[Rows]:
        raise ValueError(STOCHASTIC)
