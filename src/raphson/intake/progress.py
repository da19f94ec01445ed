"""A line of progress for long fits."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from raphson.optimize.result import Iteration
from raphson.runtime.writing import notice, to_stderr

_PATIENCE = 2.0  # seconds before an automatic display begins


class _Line:
    """One line of standard error, written over again and again."""

    def __init__(self, delay: float) -> None:
        self._due, self._width = delay, 0

    def show(self, seconds: float, text: str) -> None:
        if seconds >= self._due:
            line = f"raphson: {text}, {seconds:.0f} s"
            to_stderr(f"\r{line:<{self._width}}")
            self._due, self._width = seconds + 0.1, max(len(line), self._width)

    def give_way(self, text: str = "") -> None:
        """Rub the line out, and leave this text in its place."""
        to_stderr(f"\r{'':<{self._width}}\r{text}" if self._width else text)
        self._width = 0


@contextmanager
def _line(wanted: bool | None) -> Iterator[_Line | None]:
    """Yield a line, if anything is to be shown. False silences notices too."""
    attended = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if wanted is None and not attended:
        yield None
        return
    line = _Line(0.0 if wanted else _PATIENCE) if wanted or wanted is None else None
    token = notice.set(line.give_way if line else None)
    try:
        yield line
    finally:
        notice.reset(token)
        if line:
            line.give_way()


@contextmanager
def progress_line(wanted: bool | None) -> Iterator[Callable[[Iteration], None] | None]:
    """Yield a watcher for a solver's log. None means: on a terminal or in a notebook, if slow."""
    with _line(wanted) as line:

        def watch(row: Iteration) -> None:
            assert line is not None
            line.show(row.seconds, f"{row.method} iteration {row.nit}, gap {row.gap:.1e}")

        yield watch if line else None


@contextmanager
def reading_line(wanted: bool | None) -> Iterator[Callable[[str], None]]:
    """The same for the passes before the solver's. Yields a function of the text to show."""
    start = time.perf_counter()
    with _line(wanted) as line:
        yield lambda text: line.show(time.perf_counter() - start, text) if line else None
