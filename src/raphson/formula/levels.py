"""The levels of a factor: which are in use, which look like mistakes, and which are the same."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from raphson.errors import DataError
from raphson.tables.columns import Labels, Level
from raphson.tables.stored import recode

_ANSWERS = {"yes", "no", "true", "false"}
_CELL_ERRORS = {"#VALUE!", "#DIV/0!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"}
_IDENTIFIER_ROWS = 30
_IDENTIFIER_SHARE = 0.9
_FIRST_ROWS = 50_000


def show(levels: Sequence[Level], most: int = 5) -> str:
    shown = [f'"{level}"' if isinstance(level, str) else str(level) for level in levels[:most]]
    return ", ".join(shown + ["..."] * (len(levels) > most))


def drop_unused(labels: Labels) -> Labels:
    """Keep the levels that some row has. No code may be missing."""
    for codes in labels.codes[:_FIRST_ROWS], labels.codes:
        used = np.bincount(codes, minlength=len(labels.levels)) > 0
        if used.all():
            return labels
    levels = tuple(level for level, keep in zip(labels.levels, used, strict=True) if keep)
    return Labels(recode(labels.codes, np.cumsum(used) - 1), levels)


def reorder(labels: Labels, levels: Sequence[Level]) -> Labels:
    return Labels(recode(labels.codes, match(labels.levels, levels)), tuple(levels))


def merge_answers(labels: Labels) -> Labels:
    """Make "Yes", "yes" and "YES" one level, in a column of nothing but such answers."""
    folded = [str(level).casefold() for level in labels.levels]
    if not _ANSWERS.issuperset(folded) or len(set(folded)) == len(folded):
        return labels
    merged = sorted(set(folded))
    return Labels(recode(labels.codes, [merged.index(word) for word in folded]), tuple(merged))


def refuse_accidents(name: str, labels: Labels, rows: int) -> None:
    """Refuse text that is unlikely to be meant as a factor just as it stands."""
    texts = [level for level in labels.levels if isinstance(level, str)]
    written = name if name.isidentifier() else f"`{name}`"
    if rows >= _IDENTIFIER_ROWS and len(texts) > _IDENTIFIER_SHARE * rows:
        raise DataError(
            f'Column "{name}" has {len(texts):,} different values in {rows:,} rows '
            f"({show(texts, 3)}), so it looks like an identifier. Leave it out "
            f'(with ".", write ". - {written}"), or write C({written}) if it is a factor '
            f"and words({written}) if it is free text."
        )
    seen: dict[str, str] = {}
    for text in texts:
        first = seen.setdefault(text.casefold().removesuffix("."), text)
        if first != text:
            raise DataError(
                f'Column "{name}" has the levels "{first}" and "{text}", which differ only by '
                f"letter case or a full stop. Spell them alike, or write C({written}) "
                "to keep them apart."
            )


def refuse_cell_errors(name: str, labels: Labels, locate: Callable[[int], str]) -> None:
    if errors := [code for code, level in enumerate(labels.levels) if level in _CELL_ERRORS]:
        row = int(np.isin(labels.codes, errors).argmax())
        raise DataError(
            f'Column "{name}" has the spreadsheet error {labels.levels[labels.codes[row]]} in '
            f"{locate(row)}. Correct or empty such cells."
        )


def match(
    levels: Sequence[Level], known: Sequence[Level], exact: Mapping[Level, int] | None = None
) -> list[int]:
    """The position in ``known`` of each level, or -1. A caller may keep those as ``exact``.

    A level is its value, not its type: 6, 6.0 and "6" match, as do True and "true". Two texts
    that spell one number differently ("6" and "06") do not.
    """
    exact = exact or {level: position for position, level in enumerate(known)}
    found = [exact.get(level, -1) for level in levels]
    if -1 not in found:
        return found
    by_value: dict[Level, int] = {}
    for position, level in enumerate(known):
        value = value_of(level)
        by_value[value] = -1 if value in by_value else position
    for index, level in enumerate(levels):
        if found[index] < 0 and (position := by_value.get(value_of(level), -1)) >= 0:
            both_text = isinstance(level, str) and isinstance(known[position], str)
            if not both_text or str(level).casefold() in _ANSWERS:
                found[index] = position
    return found


def value_of(level: Level) -> Level:
    if not isinstance(level, str):
        return level
    if (word := level.casefold()) in _ANSWERS:
        return {"true": True, "false": False}.get(word, word)
    for kind in int, float:
        try:
            return kind(level)
        except ValueError:
            continue
    return level
