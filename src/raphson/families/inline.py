"""Numba versions of ``maths``. Calls into the C library would keep a loop from vectorising."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numba.extending import overload

from raphson.families import maths
from raphson.jit import ORDERED

_LN2_HIGH = 0.693145751953125  # few enough bits that its multiples are exact
_LN2_LOW = 1.4286068203094173e-06
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the lowest bits
_TAYLOR = tuple(1 / math.factorial(k) for k in range(13, -1, -1))
_ATANH = tuple(2 / k for k in range(21, 0, -2))


def _exp(x: Any) -> Any:
    def inline(x: Any) -> Any:
        x = -750.0 if x < -750.0 else x
        x = 720.0 if x > 720.0 else x
        shifted = x * (1 / math.log(2)) + _ROUNDER
        k = shifted - _ROUNDER
        r, value = (x - k * _LN2_HIGH) - k * _LN2_LOW, 0.0
        for coefficient in _TAYLOR:
            value = value * r + coefficient
        # 2 ** k comes in two factors, so that underflow and overflow happen naturally.
        both = np.float64(shifted).view(np.int64) - np.float64(_ROUNDER).view(np.int64) + 2046
        half = np.int64(np.uint64(both) >> np.uint64(1))
        return (
            value
            * np.int64(half << 52).view(np.float64)
            * np.int64((both - half) << 52).view(np.float64)
        )

    return inline


def _log(x: Any) -> Any:
    def inline(x: Any) -> Any:
        tiny = x < 1e-300
        bits = np.float64(x * 2.0**64 if tiny else x).view(np.int64)
        # Split off the power of two that leaves a mantissa between sqrt(1/2) and sqrt(2).
        biased = np.int64(np.uint64(bits + 0x00095F619980C433) >> np.uint64(52))
        m = np.int64(bits - ((biased - 1023) << 52)).view(np.float64)
        k = np.int64(biased + np.float64(_ROUNDER).view(np.int64)).view(np.float64) - _ROUNDER
        k -= 1087.0 if tiny else 1023.0
        s, series = (m - 1) / (m + 1), 0.0
        for coefficient in _ATANH:
            series = series * (s * s) + coefficient
        value = k * _LN2_HIGH + (s * series + k * _LN2_LOW)
        value = value if x < math.inf else x
        return value if x > 0 else (-math.inf if x == 0 else math.nan)

    return inline


def _log1p(x: Any) -> Any:
    def inline(x: Any) -> Any:
        u = 1 + x
        lost = (x - (u - 1)) / u
        return maths.log(u) + (lost if lost == lost else 0.0)  # NaN at -1 and at infinity

    return inline


def _select(condition: Any, yes: Any, no: Any) -> Any:
    return lambda condition, yes, no: yes if condition else no


for _name, _inline in {"exp": _exp, "log": _log, "log1p": _log1p, "select": _select}.items():
    overload(getattr(maths, _name), jit_options=ORDERED, strict=False)(_inline)
