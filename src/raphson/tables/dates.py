"""Read a column of text as dates, in days since 1970."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow.compute as pc

from raphson.arrays import Array
from raphson.tables.days import days
from raphson.tables.stored import dictionary_parts, recode

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?i:{'|'.join(_MONTHS)})[a-zA-Z]*\.?"
_YEAR = r"(\d{4}|\d\d)"
_TIME = r"([T ,]+\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[aApP][mM])? ?(Z|UTC|[+-]\d\d(:?\d\d)?)?)?"
DATE = (
    rf"^(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]{_YEAR}"
    rf"|\d\d?[- ]{_MONTH}[- ,]+{_YEAR}|{_MONTH} \d\d?,? {_YEAR}){_TIME}$"
)
# In this form the day and the month can be taken for each other.
_EITHER_ORDER = r"^(\d\d?)[-/.](\d\d?)[-/.]"


def read_dates(cells: Any, order: str) -> Array:
    """Parse cells that match DATE, taking 03/04/2020 in ``order``. NaN where that is no date."""
    import pandas as pd

    codes, distinct = dictionary_parts(cells.dictionary_encode())
    # pandas swaps the day and the month when its first reading fails. A named month stops that.
    for number, month in enumerate(_MONTHS, 1):
        fields = (r"(\d\d?)", f"0?{number}")
        first, second = fields if order == "dmy" else fields[::-1]
        pattern = rf"^{first}[-/.]{second}[-/.]"
        distinct = pc.replace_substring_regex(distinct, pattern, rf"\1 {month} ")
    impossible = pc.match_substring_regex(distinct, rf"{_EITHER_ORDER}|^\d{{4}}.(1[3-9]|[2-9]\d)")
    texts = pd.Series(pc.if_else(impossible, "", distinct).to_pylist(), dtype=object)

    def parsed(some: Any, form: str) -> Array:
        moments = pd.to_datetime(some, format=form, errors="coerce", utc=True)
        return days(moments.dt.tz_localize(None).to_numpy())

    values = parsed(texts, "ISO8601")
    if (rest := np.isnan(values)).any():
        values[rest] = parsed(texts[rest], "mixed")
    return recode(codes, values, np.nan)
