"""What a stream may use: some memory, some threads and a temporary folder."""

from __future__ import annotations

import mmap
import os
import pickle
import tempfile
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import reduce
from itertools import count
from typing import Any, BinaryIO

from raphson.runtime import few_at_a_time

_ALIGNMENT = 64
_MOST_THREADS = 8  # each holds a part, and a few times that while parsing it


@dataclass(frozen=True)
class Spilled[T]:
    """A value whose arrays lie in a file, at ``spans``."""

    path: str
    skeleton: bytes
    spans: tuple[tuple[int, int], ...]

    @property
    def size(self) -> int:
        return self.spans[-1][1] - self.spans[0][0] if self.spans else 0

    def pages(self) -> memoryview:
        """The whole file. Only what is touched is read, and it is let go with the last view."""
        with open(self.path, "rb") as file:
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))

    def within(self, pages: memoryview, start: int = 0) -> T:
        """The value, given the file's bytes from ``start`` on."""
        buffers = [pages[a - start : b - start] for a, b in self.spans]
        value: T = pickle.loads(self.skeleton, buffers=buffers)
        return value

    def load(self) -> T:
        return self.within(self.pages())

    def copy(self) -> T:
        """Unlike a map, this keeps no file open, so that thousands may be held at once."""
        start, data = self.spans[0][0] if self.spans else 0, bytearray(self.size)
        with open(self.path, "rb") as file:
            file.seek(start)
            file.readinto(data)
        return self.within(memoryview(data), start)

    def discard(self) -> None:
        with suppress(PermissionError):  # Windows keeps a file that is mapped
            os.remove(self.path)


class Workspace(ExitStack):
    """The folder is made when first needed, and removed on exit. ``tell`` shows progress."""

    def __init__(
        self, memory: int, threads: int, tell: Callable[[str], None] = lambda _: None
    ) -> None:
        super().__init__()
        self.memory, self.threads, self.tell = memory, min(threads, _MOST_THREADS), tell
        # In bytes, whatever the threads. Below a megabyte, a part's overhead outweighs its work.
        self.part_size = min(max(memory // 32, min(memory // 8, 2**20), 256), 2**24)
        self._lock, self._numbers, self._folder = threading.Lock(), count(), ""

    @contextmanager
    def new_file(self) -> Iterator[BinaryIO]:
        try:
            with self._lock:
                if not self._folder:
                    folder = tempfile.TemporaryDirectory(
                        prefix="raphson-", ignore_cleanup_errors=True
                    )
                    self._folder = self.enter_context(folder)
                path = os.path.join(self._folder, str(next(self._numbers)))
            with open(path, "wb") as file:
                yield file
        except OSError as error:
            raise OSError(
                error.errno,
                f"The data exceed the memory budget, and cannot be set down in "
                f"{tempfile.gettempdir()}: {error.strerror}. Free some space there, name another "
                "folder in the environment variable TMPDIR, or raise memory=",
            ) from None

    def spill[T](self, value: T) -> Spilled[T]:
        return self.spill_each({"": value})[""]

    def spill_each[T](self, values: Mapping[str, T]) -> dict[str, Spilled[T]]:
        """In one file, from which each can be had without the others."""
        spilled: dict[str, Spilled[T]] = {}
        with self.new_file() as file:
            for name, value in values.items():
                buffers: list[pickle.PickleBuffer] = []
                skeleton, spans = pickle.dumps(value, 5, buffer_callback=buffers.append), []
                for buffer in buffers:
                    file.write(bytes(-file.tell() % _ALIGNMENT))
                    start = file.tell()
                    spans.append((start, start + file.write(buffer.raw())))
                spilled[name] = Spilled(file.name, skeleton, tuple(spans))
            file.write(b"\0")  # An empty file cannot be mapped.
        return spilled

    def each[Item, Answer](
        self, work: Callable[[Item], Answer], items: Iterable[Item]
    ) -> closing[Any]:
        """A context with the answers in order. No thread outlives it."""
        return closing(few_at_a_time(work, items, self.threads))

    def counted[Item](self, doing: str, items: Sequence[Item]) -> Iterator[Item]:
        for done, item in enumerate(items):
            self.tell(f"{doing}, {done / len(items):.0%}")
            yield item

    def collect[Item, Answer](
        self, work: Callable[[Item], Answer], items: Iterable[Item]
    ) -> list[Answer]:
        with self.each(work, items) as answers:
            return list(answers)

    def reduce[Item, Answer](
        self,
        work: Callable[[Item], Answer],
        merge: Callable[[Sequence[Answer]], Answer],
        items: Iterable[Item],
    ) -> Answer:
        return folded(merge, few_at_a_time(work, items, self.threads))


def folded[Answer](
    merge: Callable[[Sequence[Answer]], Answer], answers: Generator[Answer]
) -> Answer:
    """Merge answers as they come, so that no more than two are held."""
    with closing(answers):
        return reduce(lambda sofar, more: merge([sofar, more]), answers, merge([next(answers)]))
