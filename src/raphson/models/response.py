"""Reading a response as a family needs it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from raphson.arrays import Array
from raphson.errors import DataError
from raphson.families import Binomial, Family, Multinomial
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
    column: Column, name: str, family: Family, trials: Array | None, locate: Locate
) -> Response:
    title = f'the response "{name}"'
    if isinstance(column, Labels):
        if (column.codes < 0).any():
            raise DataError(f"{title} is missing in {locate(int(np.argmin(column.codes)))}.")
    else:
        require(np.isfinite(column.values), column.values, title, "a finite number", locate)
    if isinstance(family, Multinomial):
        labels = _as_classes(column, title, locate)
        family = replace(family, classes=len(labels.levels))
        return Response(name, labels.codes.astype(np.intp), family, labels.levels)
    if isinstance(column, Labels):
        if isinstance(family, Binomial) and trials is None:
            return _binary(_used(column), name, family)
        raise DataError(
            f'{title} holds labels such as "{column.levels[column.codes[0]]}", and the '
            f'{family.name} family needs numbers. For classes, use family="binomial" or "multinomial".'
        )
    y = column.values
    if trials is not None:
        require((y >= 0) & (y <= trials), y, title, "between 0 and the row's trials", locate)
        return Response(name, y / trials, family)
    require(family.allows(y), y, title, f"{family.support} for the {family.name} family", locate)
    if not isinstance(family, Binomial):
        return Response(name, y, family)
    return Response(name, y, family, (False, True) if column.kind == "boolean" else (0, 1))


def _used(column: Labels) -> Labels:
    used = np.bincount(column.codes, minlength=len(column.levels)) > 0
    if used.all():
        return column
    levels = tuple(level for level, seen in zip(column.levels, used, strict=True) if seen)
    return Labels((np.cumsum(used) - 1)[column.codes], levels)


def _binary(column: Labels, name: str, family: Family) -> Response:
    words = [str(level).casefold() for level in column.levels]
    for yes, no in _OPPOSITES.items():
        if set(words) <= {yes, no}:
            spelled: dict[str, Level] = dict(zip(words, column.levels, strict=True))
            classes = spelled.get(no, no), spelled.get(yes, yes)
            return Response(name, (np.array(words) == yes)[column.codes] * 1.0, family, classes)
    if len(words) != 2:
        shown = ", ".join(f'"{level}"' for level in column.levels[:6])
        advice = ' Use family="multinomial", or merge levels.' if len(words) > 2 else ""
        raise DataError(
            f'a binomial response needs two levels, but "{name}" has {len(words)}: {shown}.{advice}'
        )
    event = 0 if words[0] in _OPPOSITES or words[1] in _OPPOSITES.values() else 1
    classes = column.levels[1 - event], column.levels[event]
    return Response(name, (column.codes == event) * 1.0, family, classes)


def _as_classes(column: Column, title: str, locate: Locate) -> Labels:
    if isinstance(column, Numbers):
        values = column.values
        whole = values.astype(np.int64)
        require(whole == values, values, title, "a label or a whole number", locate)
        kind = bool if column.kind == "boolean" else int
        if whole.min() >= 0 and whole.max() < MOST_CLASSES:
            column = Labels(whole, tuple(map(kind, range(whole.max() + 1))))
        else:
            levels, codes = np.unique(whole, return_inverse=True)
            column = Labels(codes, tuple(levels.tolist()))
    column = _used(column)
    if not 2 <= len(column.levels) <= MOST_CLASSES:
        raise DataError(
            f"a multinomial response needs from 2 to {MOST_CLASSES:,} classes, "
            f"but {title} has {len(column.levels):,}."
        )
    return column
