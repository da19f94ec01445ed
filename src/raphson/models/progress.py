"""A line of progress for long fits."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from raphson.optimize.result import Iteration

_PATIENCE = 2.0  # seconds before an automatic display begins


@contextmanager
def progress_line(wanted: bool | None) -> Iterator[Callable[[Iteration], None] | None]:
    """Yield a watcher for a solver's log. None means: on a terminal or in a notebook, if slow."""
    attended = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not (attended if wanted is None else wanted):
        yield None
        return
    shown = [-1.0 if wanted else _PATIENCE - 0.1, 0]  # when last, and how wide

    def watch(row: Iteration) -> None:
        if row.seconds >= shown[0] + 0.1:
            line = (
                f"raphson: {row.method} iteration {row.nit}, gap {row.gap:.1e}, {row.seconds:.0f} s"
            )
            print(f"\r{line:<{shown[1]}}", end="", file=sys.stderr, flush=True)
            shown[:] = row.seconds, max(len(line), shown[1])

    try:
        yield watch
    finally:
        if shown[1]:
            print(f"\r{'':<{shown[1]}}\r", end="", file=sys.stderr, flush=True)
