"""Keeping a forked child usable, whatever the parent's other threads were doing.

The child inherits every lock but only one thread. So a fork waits for an import or a compilation,
which cannot be taken up halfway, and the child gets new locks in place of our others.
"""

from __future__ import annotations

import _imp
import os
import sys
import threading
import time
from contextlib import ExitStack
from traceback import walk_stack
from types import FrameType

from raphson.runtime.blas import serial_blas
from raphson.runtime.threads import shared_pool

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_PATIENCE = 60.0  # seconds; the import that we wait for might itself be waiting for this thread
_LOCKS = threading.Lock, type(threading.RLock())
_forking = threading.local()


def _is_importing_for_us(innermost: FrameType) -> bool:
    """Whether a thread is loading a module of ours, or one that our code asked for."""
    importing = False
    for frame, _ in walk_stack(innermost):
        code = frame.f_code
        importing |= code.co_name == "<module>" or code.co_filename.startswith("<frozen importlib")
        if importing and code.co_filename.startswith(_PACKAGE):
            return True
    return False


def _before() -> None:
    deadline = time.monotonic() + _PATIENCE
    while True:
        with ExitStack() as held:
            numba = sys.modules.get("numba.core.compiler_lock")
            if compiler := getattr(numba, "global_compiler_lock", None):
                held.enter_context(compiler)
            _imp.acquire_lock()  # no other import can begin now
            held.callback(_imp.release_lock)
            others = sys._current_frames()
            del others[threading.get_ident()]
            unchanged = numba is sys.modules.get("numba.core.compiler_lock")
            quiet = unchanged and not any(map(_is_importing_for_us, others.values()))
            if quiet or time.monotonic() > deadline:
                _forking.held = held.pop_all()
                return
        time.sleep(0.01)


def _release() -> None:
    vars(_forking).pop("held", ExitStack()).close()


def _renew_locks() -> None:
    for name, module in list(sys.modules.items()):
        for key, value in vars(module).items() if name.partition(".")[0] == "raphson" else ():
            if type(value) in _LOCKS:
                setattr(module, key, type(value)())


def _in_child() -> None:
    _release()
    _renew_locks()
    shared_pool.cache_clear()
    serial_blas.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_release, after_in_child=_in_child)
