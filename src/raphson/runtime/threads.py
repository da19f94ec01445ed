"""Mapping over items on several threads, so that no work outlives a failure or Ctrl-C."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextvars import ContextVar, copy_context
from functools import cache, partial
from threading import Event

_GRACE = 1.0  # seconds to wait for abandoned work, which may be compiling and cannot be stopped
# On a worker, this is set once nobody waits for its answer.
_abandoned: ContextVar[Event | None] = ContextVar("abandoned", default=None)


@cache
def shared_pool(threads: int) -> ThreadPoolExecutor:
    """Fits that run side by side share their threads, and so do not crowd the cores."""
    return ThreadPoolExecutor(threads, "raphson")


def stop_if_abandoned() -> None:
    """Ctrl-C reaches the main thread alone, so long work on any other calls this now and then."""
    if (abandoned := _abandoned.get()) and abandoned.is_set():
        raise CancelledError


def in_order[Item, Answer](
    work: Callable[[Item], Answer], items: Sequence[Item], threads: int
) -> Iterator[Answer]:
    """Map over items on several threads, yielding the answers in the items' order.

    If ``work`` calls this too, it stays on its own thread, as the pool could be full.
    """
    stop_if_abandoned()
    if threads == 1 or len(items) == 1 or _abandoned.get():
        return map(work, items)
    return _answers(shared_pool(threads - 1), work, items, 4 * threads, helping=True)


def few_at_a_time[Item, Answer](
    work: Callable[[Item], Answer], items: Iterable[Item], threads: int
) -> Generator[Answer]:
    """As ``in_order``, but only one item is drawn ahead of the threads, so memory is bounded.

    The threads are its own, so ``work`` may call it too. None runs on once it is closed.
    """
    if threads == 1:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(threads, "raphson") as pool:
        yield from _answers(pool, work, items, threads)


def _answers[Item, Answer](
    pool: ThreadPoolExecutor,
    work: Callable[[Item], Answer],
    items: Iterable[Item],
    ahead: int,
    helping: bool = False,
) -> Generator[Answer]:
    """While ``helping``, the caller takes work off the queue instead of sleeping."""
    abandoned, running = Event(), deque[tuple[Future[Answer], Callable[[], Answer]]]()

    def next_answer() -> Answer:
        for k in range(len(running) if helping else 0):
            if running[0][0].done():
                break
            if running[k][0].cancel():
                running[k] = _done_here(running[k][1]), running[k][1]
        answer = running[0][0].result()  # if this is interrupted, the work is still on the list
        running.popleft()
        return answer

    try:
        for item in items:
            context = copy_context()
            context.run(_abandoned.set, abandoned)
            job = partial(context.run, work, item)
            running.append((pool.submit(job), job))
            if len(running) > ahead:
                yield next_answer()
        while running:
            yield next_answer()
    finally:
        if running:
            abandoned.set()
            wait([future for future, _ in running if not future.cancel()], _GRACE)


def _done_here[Answer](job: Callable[[], Answer]) -> Future[Answer]:
    """An error waits its turn, so that the first in the items' order is the one raised."""
    future = Future[Answer]()
    try:
        future.set_result(job())
    except Exception as error:
        future.set_exception(error)
    return future
