"""The levels of a factor or the classes of a response, as a stream reveals them."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np

from raphson.arrays import Array
from raphson.formula.levels import drop_unused, match, value_of
from raphson.tables import Labels, Level
from raphson.tables.stored import recode


def _sorting(level: Level) -> tuple[bool, Level]:
    return isinstance(level, str), level


class Levels:
    """A level's code is its place in ``seen``, the order of arrival, and so never changes."""

    def __init__(self, seen: Iterable[Level] = (), declared: Iterable[Level] = ()) -> None:
        self.seen: list[Level] = []
        self.declared = tuple(declared)
        self.codes: dict[Level, int] = {}
        self._alike: dict[Level, list[Level]] = {}
        for level in seen:
            self._add(level)

    def _add(self, level: Level) -> int:
        self.codes[level] = len(self.seen)
        self.seen.append(level)
        self._alike.setdefault(value_of(level), []).append(level)
        return self.codes[level]

    def find(self, level: Level) -> int:
        """The code of a level, under any spelling that a fit would accept for it, or -1."""
        if level in self.codes:
            return self.codes[level]
        alike = self._alike.get(value_of(level), [])
        (place,) = match([level], alike)
        return -1 if place < 0 else self.codes[alike[place]]

    def encode(self, labels: Labels) -> Array:
        """The codes of rows of which none is missing. New levels are taken in."""
        if not self.declared and list(labels.levels) != sorted(labels.levels, key=_sorting):
            self.declared = labels.levels
        labels = drop_unused(labels)
        codes = [c if (c := self.find(level)) >= 0 else self._add(level) for level in labels.levels]
        return recode(labels.codes, codes)

    def order(self) -> Array:
        """The codes in the order that a fit would list their levels."""
        ranks = np.array(match(self.seen, self.declared)) % (len(self.declared) + 1)
        codes = sorted(range(len(self.seen)), key=lambda c: (ranks[c], _sorting(self.seen[c])))
        return np.array(codes, int)

    def ordered(self) -> tuple[Level, ...]:
        return tuple(self.seen[code] for code in self.order())

    def bookmark(self) -> Callable[[], None]:
        """A function that forgets the levels that arrive from now on."""
        count, declared = len(self.seen), self.declared

        def undo() -> None:
            self.declared = declared
            while len(self.seen) > count:
                del self.codes[level := self.seen.pop()]
                self._alike[value_of(level)].pop()

        return undo
