"""When compiled loops repay the half second that Numba takes to load."""

from __future__ import annotations

AT_ONCE = 2**22  # cells of a design that is large enough by itself
IN_ALL = 2**26  # cells that NumPy fits before it has lost about the loading time
_seen = 0


def repays_compiling(cells: int) -> bool:
    """One fit of middling size is over before Numba could load. A series of them is not.

    The count is of cells and not of seconds, so a program takes the same path on every run.
    """
    global _seen
    _seen += IN_ALL if cells >= AT_ONCE else cells
    return _seen >= IN_ALL
