"""The ``raphson`` command. Numerical libraries are imported only once a command needs them."""

import gc

from raphson.cli.commands import app

__all__ = ["main"]


def main() -> None:
    # Searching the libraries for cycles, as they load and at exit, would outlast a small fit.
    gc.set_threshold(100_000)
    try:
        app(prog_name="raphson")
    finally:
        gc.freeze()
