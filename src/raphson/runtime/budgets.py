"""How many threads and how much memory a fit may use."""

from __future__ import annotations

import math
import os
import re
from contextlib import suppress
from functools import cache
from numbers import Real
from pathlib import Path

from raphson.runtime.blas import serial_blas

_CGROUP = Path("/sys/fs/cgroup")
# A quota and its period, under versions 2 and 1 of Linux's control groups.
_QUOTAS = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])


def available_threads() -> int:
    """The cores that we may run on, within a container's quota and any limit set for BLAS.

    joblib, Dask and threadpoolctl set such a limit to keep their workers from crowding the cores.
    """
    cores = os.process_cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "")
    limits = [cores, _quota(), asked.isdecimal() and int(asked), *serial_blas.allowed_threads()]
    return min(filter(None, limits), default=1)


@cache
def _quota() -> int | None:
    for names in _QUOTAS:
        with suppress(OSError, ValueError):  # no such file, or "max"
            quota, period = " ".join((_CGROUP / name).read_text() for name in names).split()
            return math.ceil(int(quota) / int(period)) if int(quota) > 0 else None
    return None


def in_bytes(memory: object) -> int:
    """A budget given in bytes, or as text such as "512MB" or "2 GiB"."""
    size = 0.0
    if isinstance(memory, str):
        if match := re.fullmatch(r"(\d+\.?\d*|\.\d+) *(?:([kmgt])(i?))?b?", memory.strip().lower()):
            number, prefix, binary = match.groups()
            size = float(number) * (1024 if binary else 1000) ** " kmgt".index(prefix or " ")
    elif isinstance(memory, Real) and not isinstance(memory, bool):
        size = float(memory)
    if not size >= 1:
        raise ValueError(
            f'memory must be a number of bytes or a size such as "512MB" or "2 GiB", not {memory!r}'
        )
    return int(min(size, 2**62))
