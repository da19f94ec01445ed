"""Reading a response as a family needs it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from raphson.arrays import Array
from raphson.errors import DataError
from raphson.families import Binomial, Family, Multinomial
from raphson.formula.levels import drop_unused, merge_answers
from raphson.tables import Column, Labels, Level, Numbers

MOST_CLASSES = 1000
_OPPOSITES = {"1": "0", "yes": "no", "true": "false"}

Locate = Callable[[int], str]


@dataclass(frozen=True, eq=False)
class Response:
    """``classes`` lists a binary response's non-event and then its event."""

    name: str
    y: Array
    family: Family
    classes: tuple[Level, ...] | None = None


def require(good: Array, values: Array, name: str, rule: str, locate: Locate) -> None:
    """Raise DataError for the first value that is not good."""
    if not good.all():
        row, others = int(np.argmin(good)), good.size - np.count_nonzero(good) - 1
        more = f" (and in {others:,} more)" if others else ""
        raise DataError(
            f"{name} must be {rule}, but it is {values[row]:.12g} in {locate(row)}{more}."
        )


def read_response(
    column: Column,
    name: str,
    family: Family,
    trials: Array | None,
    locate: Locate,
    reference_chosen: bool = False,
) -> Response:
    title = f'the response "{name}"'
    binary = isinstance(family, Binomial) and trials is None
    if (
        isinstance(column, Numbers)
        and binary
        and ((column.values == 0) | (column.values == 1)).all()
    ):
        classes = (False, True) if column.kind == "boolean" else (0, 1)
        return Response(name, column.values, family, classes)
    if (labels := class_labels(column, name, family, trials, locate)) is not None:
        if isinstance(family, Multinomial):
            return _multinomial(labels, name, family)
        return _binary(drop_unused(labels), name, family, reference_chosen)
    y = column.values if isinstance(column, Numbers) else _as_numbers(column, title, family)
    if trials is not None:
        require((y >= 0) & (y <= trials), y, title, "between 0 and the row's trials", locate)
        return Response(name, y / trials, family)
    allowed, rule = family.allows(y), f"{family.support} for the {family.name} family"
    if binary and not allowed.all() and len(np.unique(y)) == 2:
        rule = f"0 or 1 (for two other codes, recode them or write C({name}, ref=...))"
    require(allowed, y, title, rule, locate)
    return Response(name, y, family)


def class_labels(
    column: Column, name: str, family: Family, trials: Array | None, locate: Locate
) -> Labels | None:
    """The response as labels, if a row's meaning depends on which others there are."""
    title = f'the response "{name}"'
    if isinstance(column, Numbers):
        require(np.isfinite(column.values), column.values, title, "a finite number", locate)
        return _whole(column, title, locate) if isinstance(family, Multinomial) else None
    if (column.codes < 0).any():
        raise DataError(f"{title} is missing in {locate(int(np.argmin(column.codes)))}.")
    binary = isinstance(family, Binomial) and trials is None
    return column if binary or isinstance(family, Multinomial) else None


def _as_numbers(column: Labels, title: str, family: Family) -> Array:
    """The values of a categorical column whose categories are numbers."""
    if any(isinstance(level, str) for level in column.levels):
        raise DataError(
            f'{title} holds labels such as "{column.levels[column.codes[0]]}", but this '
            f"{family.name} model needs numbers. For classes, use "
            'family="binomial" (without trials) or "multinomial".'
        )
    return np.asarray(np.array(column.levels, float)[column.codes])


def _binary(column: Labels, name: str, family: Family, reference_chosen: bool) -> Response:
    words = [str(level).casefold().removesuffix(".0") for level in column.levels]
    for yes, no in _OPPOSITES.items():
        if set(words) <= {yes, no} and not reference_chosen:
            spelled: dict[str, Level] = dict(zip(words, column.levels, strict=True))
            classes = spelled.get(no, no), spelled.get(yes, yes)
            return Response(name, (np.array(words) == yes)[column.codes] * 1.0, family, classes)
    if len(words) != 2:
        shown = ", ".join(f'"{level}"' for level in column.levels[:6])
        advice = ' Use family="multinomial", or merge levels.' if len(words) > 2 else ""
        raise DataError(
            f'a binomial response needs two levels, but "{name}" has {len(words)}: {shown}.{advice}'
        )
    event = 0 if words[0] in _OPPOSITES and not reference_chosen else 1
    classes = column.levels[1 - event], column.levels[event]
    return Response(name, (column.codes == event) * 1.0, family, classes)


def _whole(column: Numbers, title: str, locate: Locate) -> Labels:
    values = column.values
    whole = values.astype(np.int64)
    require(whole == values, values, title, "a label or a whole number", locate)
    kind = bool if column.kind == "boolean" else int
    if whole.min() >= 0 and whole.max() < MOST_CLASSES:
        return Labels(whole, tuple(map(kind, range(whole.max() + 1))))
    levels, codes = np.unique(whole, return_inverse=True)
    return Labels(codes, tuple(levels.tolist()))


def _multinomial(column: Labels, name: str, family: Multinomial) -> Response:
    column = merge_answers(drop_unused(column))
    if not 2 <= len(column.levels) <= MOST_CLASSES:
        raise DataError(
            f"a multinomial response needs from 2 to {MOST_CLASSES:,} classes, "
            f'but the response "{name}" has {len(column.levels):,}.'
        )
    family = replace(family, classes=len(column.levels))
    return Response(name, column.codes.astype(np.intp), family, column.levels)
