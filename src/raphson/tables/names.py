"""Column names: how they are tidied, matched and told apart from row names."""

from __future__ import annotations

import difflib
import unicodedata
from collections import Counter
from collections.abc import Sequence

from raphson.errors import DataError

# What R, pandas and their exports call a first column of row names.
ROW_NAMES = frozenset({"", "Unnamed: 0", "row.names", "rownames", "__index_level_0__"})


def tidy(text: str) -> str:
    """Drop padding and compose accents, so that text which looks the same is the same."""
    if text.isascii():
        return text.strip()
    return unicodedata.normalize("NFC", text.strip("\ufeff\u200b").strip())


def spaced(name: str) -> str:
    """A tidy name in which any run of spaces or line breaks is one space."""
    return " ".join(tidy(name).split())


def folded(name: str) -> str:
    return spaced(name).casefold()


def refuse_duplicates(names: Sequence[str]) -> None:
    if len(set(names)) == len(names):
        return
    name = next(name for name, count in Counter(names).items() if count > 1)
    places = [str(place) for place, other in enumerate(names, 1) if other == name]
    raise DataError(
        f"Duplicate column name {name!r}: columns {' and '.join(places[:5])} have it. "
        "Give each column its own name."
    )


def find(name: str, names: Sequence[str]) -> str:
    """The one name that differs from ``name`` only in spacing, accent encoding or case."""
    for key in (spaced, folded):
        target = key(name)
        matches = [other for other in names if key(other) == target]
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise DataError(f"{name!r} could be any of the columns {matches}. Spell it exactly.")
    by_fold = {folded(other): other for other in names}
    if near := difflib.get_close_matches(folded(name), by_fold, n=1):
        raise DataError(f"There is no column {name!r}. Did you mean {by_fold[near[0]]!r}?")
    shown = ", ".join(repr(other[:60]) for other in names[:20]) or "none"
    more = f" and {len(names) - 20} more" if len(names) > 20 else ""
    raise DataError(f"There is no column {name!r}. The columns are {shown}{more}.")
