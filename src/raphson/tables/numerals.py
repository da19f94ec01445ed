"""Read a column of text as numbers, however they are punctuated."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raphson.arrays import Array
from raphson.runtime import available_threads, in_order
from raphson.tables.arrow import as_numpy, strings

SAMPLE = 1000
MANY = 100_000  # cells that a thread converts at a time
CURRENCIES = "$€£¥₹"


def _numeral(point: str, comma: str) -> str:
    gap = "[ '\u2019\u00a0\u202f\u2009]"
    grouped = rf"[1-9]\d{{0,2}}(([{comma}]\d\d)*([{comma}]\d{{3}})+|({gap}\d{{3}})+)"
    digits = rf"(\d+[{point}]?\d*|[{point}]\d+)([eE][+-]?\d+)?"
    return rf"^[+-]?({digits}|{grouped}([{point}]\d*)?|(?i:inf|infinity))$"


NUMERAL = {".": _numeral(".", ","), ",": _numeral(",", ".")}
# A number with something attached, such as "12 kg", "45%" or "<5".
QUANTITY = rf"^[<>≤≥~({CURRENCIES}]?\s*[+-]?\d[\d.,]*\s*[\pL%°/²³*)]{{0,8}}$"


def matches(cells: Any, pattern: str) -> Array:
    return as_numpy(pc.match_substring_regex(cells, pattern), bool)


def without(cells: Any, missing: Collection[str]) -> Any:
    """The cells with nulls in place of the spellings of missing."""
    absent = pc.is_in(cells, value_set=strings(missing).cast(cells.type))
    return pc.if_else(absent, pa.nulls(1, cells.type)[0], cells)


def plain_numbers(cells: Any, missing: Collection[str], stated: bool) -> Array | None:
    """The fast path: every cell is missing or a number as a program writes it, or else None.

    A spelling of missing that the user ``stated`` may itself be a number.
    """
    values = None if stated else _cast(cells)
    if values is None and _cast(without(cells[:20], missing)) is not None:
        return _cast(without(cells, missing))
    return values


def _floats(cells: Any) -> Array:
    return as_numpy(cells.cast(pa.float64()), np.float64, np.nan)


def _cast(cells: Any) -> Array | None:
    def fill(start: int) -> None:
        values[start : start + MANY] = _floats(cells[start : start + MANY])

    try:
        if len(cells) > SAMPLE:  # A cast that fails still visits every cell, and slowly.
            cells[:20].cast(pa.float64())
        if len(cells) <= MANY:
            return _floats(cells)
        values = np.empty(len(cells))
        list(in_order(fill, range(0, len(cells), MANY), available_threads()))
    except pa.ArrowInvalid:
        return None
    return values


def _decorated(cells: Any) -> bool:
    return not pc.all(pc.string_is_ascii(cells)).as_py() or bool(matches(cells, "[$]").any())


def currencies(cells: Any) -> set[str]:
    signs = CURRENCIES if _decorated(cells) else ""
    return {sign for sign in signs if pc.any(pc.match_substring(cells, sign)).as_py()}


def undecorated(cells: Any, currency: str) -> Any:
    """Drop any currency sign that the whole column shares, and straighten minus signs."""
    if not currency and not _decorated(cells):
        return cells
    cells = pc.replace_substring_regex(cells, "^[\u2212\u2013]", "-")
    if currency:
        sign = rf"[\s\pZ]*[{currency}][\s\pZ]*"
        cells = pc.replace_substring_regex(cells, rf"^([(+-]?){sign}|{sign}$", r"\1")
        cells = pc.replace_substring_regex(cells, r"^\(([\d.,]+)\)$", r"-\1")
    return cells


def convert(cells: Any, decimal: str) -> Array:
    """Parse cells that all match ``NUMERAL[decimal]``."""
    bare = pc.replace_substring_regex(cells, rf"[^\w+\-{decimal}]", "")
    return _floats(pc.replace_substring(bare, ",", "."))


def decimal_marks(columns: Iterable[Any]) -> frozenset[str]:
    """The decimal marks that the first cells of these columns show beyond doubt."""
    unseen = {".": ",", ",": "."}  # each mark, and the one that then groups thousands
    for column in columns:
        for mark, other in list(unseen.items()):
            cells = column[:SAMPLE]
            telling = cells.filter(
                pc.match_substring_regex(cells, f"[{mark}]|[{other}].*[{other}]")
            )
            if len(telling):
                cells = pc.utf8_trim_whitespace(telling)
                if (matches(cells, NUMERAL[mark]) & ~matches(cells, NUMERAL[other])).any():
                    del unseen[mark]
    return frozenset(NUMERAL.keys() - unseen.keys())
