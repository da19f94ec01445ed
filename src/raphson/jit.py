"""Compiling loops with Numba. Importing this module loads it, so small fits never do."""

from __future__ import annotations

import hashlib
import inspect
import sys
from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import Any, cast

import numba
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import overload, register_jitable

from raphson.arrays import Array
from raphson.runtime import notice

_COMMON = {"error_model": "numpy", "no_cfunc_wrapper": True}  # no kernel is called from C
# Sums may be reordered, but NaN and infinity must flow through: input checks rely on it.
LOOSE = {"fastmath": {"reassoc", "contract"}, **_COMMON}
# For arithmetic whose accuracy lies in the order of its operations.
ORDERED = {"fastmath": {"contract"}, "forceinline": True, **_COMMON}


class _Announcer(event.Listener):  # type: ignore[misc]
    """Says, once, that a kernel of ours is about to be compiled. A cached one raises no event."""

    said = False

    def on_start(self, compiling: Any) -> None:
        kernel, write = compiling.data["dispatcher"], notice.get()
        if self.said or not write or not kernel.py_func.__module__.startswith("raphson."):
            return
        self.said = True
        later = (
            "Later runs will reuse them."
            if kernel.stats.cache_path
            else "To keep them for later runs, set NUMBA_CACHE_DIR to a writable folder."
        )
        write(f"raphson: compiling loops for this machine, which takes a few seconds. {later}\n")

    def on_end(self, compiling: Any) -> None:
        pass


event.register("numba:compile", _Announcer())


def compiled[Loop: Callable[..., Any]](loop: Loop, *callees: ModuleType) -> Loop:
    """A serial kernel that releases the GIL, cached on disk where that is possible.

    The cache notices edits to the kernel's own file alone, so the source of any other
    modules that it calls into is hashed into its name.
    """
    if callees:
        source = "".join(map(inspect.getsource, (*callees, sys.modules[__name__])))
        loop.__qualname__ += "_" + hashlib.sha256(source.encode()).hexdigest()[:12]
    with global_compiler_lock:  # A fork waits for this, and so for the locks taken within.
        try:
            return cast(Loop, numba.njit(cache=True, nogil=True, **LOOSE)(loop))
        except RuntimeError:  # nowhere to write a cache
            return cast(Loop, numba.njit(nogil=True, **LOOSE)(loop))


def uncounted[Loop: Callable[..., Any]](loop: Loop) -> Loop:
    """For a kernel that allocates nothing: its views of arrays cost no counting of references."""
    vars(loop)["targetoptions"]["_nrt"] = False
    return loop


def inlined[Loop: Callable[..., Any]](helper: Loop) -> Loop:
    """Let kernels call a function that allocates nothing, as if it were written out in them."""
    return cast(Loop, register_jitable(**LOOSE, _nrt=False, forceinline=True)(helper))


@cache
def register_loss(loss: Callable[[Any, Any, float], Any]) -> None:
    """Let kernels call a row's loss. ``inlined`` would compile it anew for each kind of caller."""

    def call(eta: Any, y: Any, parameter: Any) -> Any:
        return shared(eta, y, parameter)

    call.__qualname__ = f"call_{loss.__name__}"
    with global_compiler_lock:  # before Numba's other locks, as ``compiled`` takes them
        shared = numba.njit(**ORDERED, _nrt=False, no_cpython_wrapper=True)(loss)
        overload(loss, jit_options=ORDERED, strict=False)(lambda eta, y, parameter: call)


def frozen(array: Array) -> Array:
    """A read-only view, so that one compilation serves writable arrays and others alike."""
    view = array.view()
    view.flags.writeable = False
    return view
