"""Threads, memory and files: what raphson asks of the process that it runs in."""

from raphson.runtime import forks  # noqa: F401 - importing it sets its hooks
from raphson.runtime.blas import serial_blas
from raphson.runtime.budgets import available_threads, in_bytes
from raphson.runtime.loading import repays_compiling
from raphson.runtime.threads import few_at_a_time, in_order, stop_if_abandoned
from raphson.runtime.writing import atomic_writer, notice

__all__ = [
    "atomic_writer",
    "available_threads",
    "few_at_a_time",
    "in_bytes",
    "in_order",
    "notice",
    "repays_compiling",
    "serial_blas",
    "stop_if_abandoned",
]
