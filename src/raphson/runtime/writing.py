"""Writing a file whole or not at all, and a notice on standard error."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TextIO


def to_stderr(text: str) -> None:
    """A fit does not fail because nobody can hear of it."""
    if sys.stderr is not None:
        with suppress(OSError):
            print(text, end="", file=sys.stderr, flush=True)


# What writes a notice. A line of progress puts its own here, and so does ``progress=False``.
notice: ContextVar[Callable[[str], None] | None] = ContextVar("notice", default=to_stderr)


@contextmanager
def atomic_writer(path: str | os.PathLike[str]) -> Iterator[TextIO]:
    """A UTF-8 text file that takes the place of ``path`` only once it is complete."""
    target = Path(path).expanduser()
    if target.exists() and not target.is_file():  # a pipe or a device cannot be replaced
        with target.open("w", encoding="utf-8", newline="") as file:
            yield file
        return
    target = target.resolve()
    draft = target.with_name(f".{os.urandom(16).hex()}.tmp")
    try:
        with draft.open("x", encoding="utf-8", newline="") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.filename == str(draft):
            error.filename = os.fspath(path)
        raise
    finally:
        draft.unlink(missing_ok=True)
