"""Sources run a function over blocks of rows and merge the results."""

from raphson.sources.memory import Source
from raphson.sources.rows import Rows

__all__ = ["Rows", "Source"]
