"""A column over all the parts of a stream, and the tables that read each part as the whole."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from raphson.errors import DataError
from raphson.streams.workspace import Spilled, Workspace
from raphson.tables.cells import Cells
from raphson.tables.columns import Labels, Level, Numbers, Texts
from raphson.tables.stored import Stored, Text, as_text, recode
from raphson.tables.table import LazyTable, Origin
from raphson.tables.text import Judge, Reading
from raphson.tables.texts import as_texts

Parts = Sequence[Spilled[Stored]]


def _spellings(text: Text) -> list[str]:
    cells: list[str] = text.cells if isinstance(text.cells, list) else text.cells.to_pylist()
    return cells


class WholeColumn:
    """Text or declared levels. Each question is settled once, by whichever part asks first."""

    def __init__(
        self, name: str, parts: Parts, ordered: bool, origin: Origin, space: Workspace
    ) -> None:
        self.name, self.origin = name, origin
        self._parts, self._ordered, self._space = parts, ordered, space
        self._lock = threading.RLock()
        self._settled: dict[object, tuple[Any, str | None]] = {}

    def _once[T](self, key: object, work: Callable[[], T]) -> T:
        with self._lock:
            if key not in self._settled:
                try:
                    self._settled[key] = work(), None
                except DataError as error:
                    self._settled[key] = None, str(error)
            answer: T = self._settled[key][0]
            if (refusal := self._settled[key][1]) is not None:
                raise DataError(refusal)
        return answer

    def _each[T](self, work: Callable[[Any], T]) -> Iterator[T]:
        parts = self._space.counted(f"checking column {self.name!r}", self._parts)
        with self._space.each(lambda part: work(part.copy()), parts) as answers:
            yield from answers

    def _scan[T](self, work: Callable[[Cells], T]) -> Iterator[T]:
        def on(stored: Text | Labels) -> T:
            text = stored if isinstance(stored, Text) else as_text(stored)
            return work(Cells(text, self.origin.options))

        return self._each(on)

    def part(self, index: int) -> Stored:
        return self._parts[index].copy()

    def reading(self, required: bool) -> Reading | None:
        judge = Judge(self._scan, self.name, self.origin)
        return self._once(("reading", required), lambda: judge.reading(required))

    def numbers(self, part: int, required: bool) -> Numbers | None:
        """Punctuated numbers and dates are slow to convert, so the results are set down too."""
        if (read := self.reading(required)) is None:
            return None

        def convert() -> list[Spilled[Numbers]]:
            return list(self._scan(lambda cells: self._space.spill(read(cells))))

        return self._once("numbers", convert)[part].copy()

    def declared(self, own: Labels) -> Labels:
        """A part's declared levels as the whole column's."""

        def unite() -> tuple[tuple[Level, ...], dict[Level, int]]:
            each = dict.fromkeys(self._each(lambda labels: labels.levels))
            levels: list[Any] = list(dict.fromkeys(level for some in each for level in some))
            levels = levels if self._ordered or len(each) == 1 else sorted(levels)
            return tuple(levels), {level: code for code, level in enumerate(levels)}

        levels, codes = self._once("declared", unite)
        return Labels(recode(own.codes, [codes[level] for level in own.levels]), levels)

    def _distinct(self) -> dict[str, int]:
        def unite() -> dict[str, int]:
            codes: dict[str, int] = {}
            for cells in self._each(lambda s: _spellings(s if isinstance(s, Text) else as_text(s))):
                for cell in cells:
                    codes.setdefault(cell, len(codes))
            return codes

        return self._once("distinct", unite)

    def levels(self, own: Text, find: Callable[[LazyTable, Text, str], Labels]) -> Labels:
        """A part's levels, as ``find`` gives them for a table with each distinct cell once."""
        codes = self._distinct()

        def settle() -> Labels:
            every = Text(list(codes), np.arange(len(codes), dtype=np.int32))
            return find(_Distinct(self), every, self.name)

        whole = self._once(find, settle)
        places = np.array([codes[cell] for cell in _spellings(own)], np.intp)
        return Labels(recode(own.factorised[0], whole.codes[places]), whole.levels)


class _Distinct(LazyTable):
    """A column's distinct cells, which are numbers if the column is."""

    def __init__(self, whole: WholeColumn) -> None:
        super().__init__([whole.name], 0, lambda _: None, whole.origin)
        self._whole = whole

    def _read(self, text: Text, name: str, *, required: bool) -> Numbers | None:
        read = self._whole.reading(required)
        return read(Cells(text, self._origin.options)) if read else None


class PartTable(LazyTable):
    """One part. ``whole`` gives a column over all parts; asked for text, it may read it anew."""

    def __init__(
        self,
        names: Sequence[str],
        n_rows: int,
        index: int,
        fetch: Callable[[str], Stored],
        whole: Callable[[str], WholeColumn],
        origin: Origin,
    ) -> None:
        def by_place(place: int) -> Stored:
            stored = fetch(names[place])
            return whole(names[place]).declared(stored) if isinstance(stored, Labels) else stored

        super().__init__(names, n_rows, by_place, origin)
        self._index, self._whole = index, whole

    def _spelt(self, stored: Stored, name: str) -> Stored:
        """Numbers that were read from text may be codes such as 007."""
        if self._origin.untyped and not isinstance(stored, Text):
            return self._whole(name).part(self._index)
        return stored

    def texts(self, name: str) -> Texts:
        name = self.resolve(name)
        return as_texts(self._spelt(self._fetch(self._places[name]), name), name)

    def _as_labels(self, stored: Stored, name: str) -> Labels:
        if isinstance(stored := self._spelt(stored, name), Text):
            return self._whole(name).levels(stored, LazyTable._as_labels)
        return super()._as_labels(stored, name)

    def _levels(self, text: Text, name: str) -> Labels:
        return self._whole(name).levels(text, LazyTable._levels)

    def _read(self, text: Text, name: str, *, required: bool) -> Numbers | None:
        return self._whole(name).numbers(self._index, required)
