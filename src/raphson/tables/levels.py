"""Turn text or numbers into the sorted levels of a factor."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.tables.columns import Labels, Level, Numbers
from raphson.tables.days import moments
from raphson.tables.names import tidy
from raphson.tables.stored import FEW, Integers, Text, are_few, recode

MISSING = frozenset(
    {"", "NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NaN", "nan", "NAN", "null", "NULL", "\\N"}
)
# These could be somebody's level ("Na" is sodium), but they are nobody's number.
MISSING_NUMBER = MISSING | {".", "na", "Na", "N/a", "n.a.", "N.A.", "Null", "Nan", "NaT"}
TRUTH = ({"false": 0.0, "true": 1.0}, {"no": 0.0, "yes": 1.0})
COUNTRY_CODE = re.compile("[A-Z]{2}")
FULL_WIDTH = {0xA0: 0x20, 0x3000: 0x20} | {code + 0xFEE0: code for code in range(0x21, 0x7F)}
GENOTYPE = re.compile("[ACGT]{2}|[AB]{2}")
# Every number and date starts like this, and few levels do.
NOT_A_WORD = re.compile(r"^([^a-zA-Z]|[a-zA-Z.]+ \d|(?i:inf|nan\b))")


def spellings_of_missing(stated: Collection[str] | None, usual: frozenset[str]) -> frozenset[str]:
    return usual if stated is None else frozenset(("", *stated))


def has_few_words(text: Text, missing: Collection[str] | None) -> bool:
    """A quick look that settles most factors: there are few spellings, and all are words."""
    absent = spellings_of_missing(missing, MISSING_NUMBER)

    def are_words(cells: Any) -> bool:
        listed = cells if isinstance(cells, list) else cells.to_pylist()
        present = [cell for cell in listed if cell and cell.rstrip() not in absent]
        return bool(present) and not any(map(NOT_A_WORD.match, present))

    if text.codes is None and not are_words(text.cells[:4]):  # Numbers are slow to factorise.
        return False
    distinct = text.factorised[1]
    return len(distinct) <= FEW and are_words(distinct)


def text_levels(text: Text, missing: Collection[str] | None) -> Labels:
    """Sorted levels, with padding dropped and the spellings of missing taken out."""
    codes, distinct = text.factorised
    if not isinstance(distinct, list):
        distinct = distinct.to_pylist()
    spellings = [_unquoted(tidy(cell)) for cell in distinct]
    if not all(map(str.isascii, spellings)):
        # Full-width letters or a no-break space make no new level, where both spellings occur.
        typed = set(spellings)
        narrow = [spelling.translate(FULL_WIDTH) for spelling in spellings]
        spellings = [n if n in typed else s for n, s in zip(narrow, spellings, strict=True)]
    present = set(spellings) - spellings_of_missing(missing, MISSING)
    if missing is None and "NA" in spellings and _country_codes(present):
        present.add("NA")  # Namibia, or North America.
    levels = sorted(present)
    place = {level: code for code, level in enumerate(levels)}
    if len(levels) > 1 and (truth := _truth_table(levels)):
        # "Yes", "YES" and "yes" are one answer, and the negative one comes first.
        spelt = {level.lower(): level for level in levels}
        answers = sorted(spelt, key=truth.__getitem__)
        place = {level: answers.index(level.lower()) for level in levels}
        levels = [spelt[answer] for answer in answers]
    new = [place.get(spelling, -1) for spelling in spellings]
    return Labels(codes if new == list(range(len(new))) else recode(codes, new), tuple(levels))


def as_booleans(labels: Labels, *, yes_no: bool) -> Numbers | None:
    """The column as 0 and 1, if its levels are true and false (or yes and no)."""
    truth = _truth_table(labels.levels)
    if truth is None or ("yes" in truth and not yes_no):
        return None
    values = [truth[str(level).lower()] for level in labels.levels]
    return Numbers(recode(labels.codes, values, np.nan), "boolean")


def number_levels(column: Numbers | Integers) -> Labels:
    """One level for each distinct value, in numeric order."""
    codes, distinct = _factorise(column.values)
    if isinstance(column, Integers):
        if column.missing is not None:
            codes, used = _factorise(np.where(column.missing, np.nan, codes))
            distinct = distinct[used.astype(np.intp)]
        return Labels(codes, tuple(distinct.tolist()))
    if column.kind == "boolean":
        return Labels(codes, tuple(map(bool, distinct)))
    if column.kind == "date":
        return Labels(codes, tuple(np.datetime_as_string(moments(distinct), unit="auto").tolist()))
    return Labels(codes, tuple(distinct.tolist()))


def _factorise(values: Array) -> tuple[Array, Array]:
    codes: Array
    if are_few(values):
        cells = values.tolist()
        distinct = sorted({cell for cell in cells if cell == cell})
        place = {cell: code for code, cell in enumerate(distinct)}
        codes = np.array([place.get(cell, -1) for cell in cells], np.int32)
        return codes, np.array(distinct, values.dtype)
    import pandas as pd

    codes, uniques = pd.factorize(values)
    order = np.argsort(uniques)
    return recode(codes, np.argsort(order)), uniques[order]


def _country_codes(levels: Collection[str]) -> bool:
    genotypes = len(levels) > 1 and all(map(GENOTYPE.fullmatch, levels))
    return all(map(COUNTRY_CODE.fullmatch, levels)) and not genotypes


def _truth_table(levels: Sequence[Level]) -> dict[str, float] | None:
    for truth in TRUTH if levels else ():
        if str(levels[0]).lower() in truth and {str(v).lower() for v in levels} <= truth.keys():
            return truth
    return None


def _unquoted(cell: str) -> str:
    """A reader leaves the quotes on a field that is padded before its opening quote."""
    if cell[:1] == '"' and cell[-1] == '"' and cell.count('"') == 2:
        return cell[1:-1].strip()
    return cell
