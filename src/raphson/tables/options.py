"""The options that say how a file is written."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from dataclasses import KW_ONLY, dataclass

from raphson.errors import DataError

CHOICES = {
    "decimal": (".", ","),
    "date_order": ("dmy", "mdy"),
    "format": ("csv", "parquet", "jsonl", "xlsx"),
}


@dataclass(frozen=True)
class File:
    """A path, a glob or "-" for standard input, with whatever the file cannot say of itself.

    Attributes:
        sheet: the name of a workbook's sheet, or its position counted from 1.
        encoding: of a text file; UTF-8 by default.
        separator: the character between the fields of a text file.
        quotes: False for a text file in which a quotation mark is an ordinary character.
        names: the names of the columns, for a text file that has no header.
        decimal: "." or ",". The other one then groups thousands.
        date_order: "dmy" or "mdy", for dates such as 03/04/2020.
        missing: the spellings of a missing value, in place of the usual ones.
            An empty cell is always missing.
        format: "csv", "parquet", "jsonl" or "xlsx", where the file's name does not tell.
    """

    path: str | os.PathLike[str]
    _: KW_ONLY
    sheet: str | int | None = None
    encoding: str | None = None
    separator: str | None = None
    quotes: bool = True
    names: Sequence[str] | None = None
    decimal: str | None = None
    date_order: str | None = None
    missing: Collection[str] | None = None
    format: str | None = None

    def __post_init__(self) -> None:
        for option, choices in CHOICES.items():
            value = getattr(self, option)
            if value is not None and value not in choices:
                raise DataError(f"{option} must be one of {list(choices)}, not {value!r}.")
        mark = self.separator
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0'):
            raise DataError(f"separator must be one character such as ';', not {mark!r}.")
        for option in ("names", "missing"):
            if (given := getattr(self, option)) is not None:
                texts = [given] if isinstance(given, str | int | float) else given
                object.__setattr__(self, option, tuple(map(str, texts)))


def advice(option: str, value: str) -> str:
    """Spell a reading option for both the command line and Python."""
    return f"--{option.replace('_', '-')} {value!r} (in Python, rp.File(path, {option}={value!r}))"
