"""Holding BLAS to one thread while any fit runs."""

from __future__ import annotations

import threading
from functools import cache
from typing import Any


@cache
def _libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401 - its BLAS has to be loaded to be found
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _set_threads(library: Any, count: int) -> None:
    # threadpoolctl 3.8 heeds only the thread that set a limit first, and a fit may be on any.
    release = getattr(library, "clear_controlling_thread", lambda force: None)
    release(force=True)
    library.set_num_threads(count)
    release(force=True)


class _SerialBlas:
    """Our own threads then do not compete with BLAS's, and no sum depends on their number."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users: list[int] = []  # a thread's identity for each fit in progress
        self._before: list[tuple[Any, int]] = []

    def allowed_threads(self) -> list[int]:
        """How many threads each library may use, when we are not holding it."""
        libraries = _libraries()
        with self._lock:
            return [count for _, count in self._before] or [b.num_threads for b in libraries]

    def __enter__(self) -> None:
        libraries = _libraries()
        with self._lock:
            if not self._before:
                self._before = [(library, library.num_threads) for library in libraries]
            if not self._users:
                for library, count in self._before:
                    if count != 1:
                        _set_threads(library, 1)
            self._users.append(threading.get_ident())

    def __exit__(self, *_: object) -> None:
        with self._lock:
            own = threading.get_ident()
            # A generator that holds BLAS may be closed by another thread than its first.
            self._users.remove(own if own in self._users else self._users[0])
            self._restore_if_idle()

    def _restore_if_idle(self) -> None:
        if not self._users:
            for library, count in self._before:
                if count != 1:
                    _set_threads(library, count)
            self._before = []

    def after_fork(self) -> None:
        """Of the fits in progress, only those of the thread that forked go on in the child."""
        self._lock = threading.Lock()
        self._users = [user for user in self._users if user == threading.get_ident()]
        self._restore_if_idle()


serial_blas = _SerialBlas()
