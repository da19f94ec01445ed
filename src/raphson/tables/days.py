"""Dates and times as numbers, whose unit is the day."""

from __future__ import annotations

import datetime as dt
from typing import Any

import numpy as np

from raphson.arrays import Array

_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
DAY = dt.timedelta(days=1)


def days(dates: Array) -> Array:
    """NumPy datetimes as days since 1970."""
    elapsed = dates.astype("datetime64[us]") - np.datetime64(0, "us")
    return np.asarray(elapsed / np.timedelta64(1, "D"))


def moments(since_1970: Array) -> Array:
    """The inverse of ``days``, to the millisecond."""
    return np.round(since_1970 * 86_400e3).astype(np.int64).astype("datetime64[ms]")


def day(moment: Any) -> float:
    """The same as ``days`` for one date of any type."""
    if isinstance(moment, dt.datetime) and moment.tzinfo is not None:
        return (moment - _EPOCH) / DAY
    return float(days(np.array([moment], "datetime64[us]"))[0])


def part_of_day(time: dt.time) -> float:
    """Noon is 0.5, as a spreadsheet holds it."""
    return day(dt.datetime.combine(_EPOCH, time, dt.UTC))
