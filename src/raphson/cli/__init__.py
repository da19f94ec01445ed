"""The ``raphson`` command. Numerical libraries are imported only once a command needs them."""

from raphson.cli.commands import app

__all__ = ["main"]


def main() -> None:
    app(prog_name="raphson")
