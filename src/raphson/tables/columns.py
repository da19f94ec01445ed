"""The kinds of column that every input is reduced to."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, Protocol

from raphson.arrays import Array

type Level = str | int | float | bool


@dataclass(frozen=True, eq=False)
class Numbers:
    """float64 values, NaN where missing. They may be the caller's memory: never write to them.

    Booleans are 0 and 1, and dates are days since 1970.
    """

    values: Array
    kind: Literal["number", "boolean", "date"] = "number"


@dataclass(frozen=True, eq=False)
class Labels:
    """Integer codes into ``levels``, -1 where missing.

    Levels are sorted, unless the column's type declares an order. Some may be unused.
    """

    codes: Array
    levels: tuple[Level, ...]


@dataclass(frozen=True, eq=False)
class Texts:
    """Free text: a list of strings, or an Arrow array of them in which a null is an empty one."""

    cells: Any

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def size(self) -> int:
        """Roughly how many characters there are in all."""
        return sum(map(len, self.cells)) if isinstance(self.cells, list) else int(self.cells.nbytes)

    def tolist(self) -> list[str]:
        if isinstance(self.cells, list):
            return self.cells
        return [cell or "" for cell in self.cells.to_numpy(zero_copy_only=False).tolist()]

    def arrow(self) -> Any:
        """One array of large strings, without nulls."""
        import pyarrow as pa

        if isinstance(self.cells, list):
            return pa.array(self.cells, pa.large_string())
        cells = self.cells.cast(pa.large_string())
        cells = cells.fill_null("") if cells.null_count else cells
        return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells

    def take(self, rows: Array) -> Texts:
        if isinstance(self.cells, list):
            return Texts([self.cells[row] for row in rows.tolist()])
        return Texts(self.cells.cast("large_string").take(rows))


type Column = Numbers | Labels


class Table(Protocol):
    """Named columns of equal length. Each reader raises DataError for what it cannot give."""

    @property
    def names(self) -> tuple[str, ...]:
        """The data columns in order, without a column of row names."""

    @property
    def n_rows(self) -> int: ...

    def resolve(self, name: str) -> str:
        """The table's own spelling of a name, or an error that suggests the nearest one."""

    def column(self, name: str) -> Column:
        """A column as the kind that it evidently is; an error where that is in doubt."""

    def numbers(self, name: str) -> Numbers:
        """A column that has to be numeric, whatever type it is stored in."""

    def labels(self, name: str) -> Labels:
        """A column that has to be a factor, whatever type it is stored in."""

    def texts(self, name: str) -> Texts:
        """A column as free text, whatever type it is stored in. No cell is missing."""

    def locate(self, row: int) -> str:
        """Where a zero-based row is, as its owner would look for it: 'row 7', 'line 9'."""
