"""The sparse columns of a block: factors and SciPy matrices alike, stored row by row."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.design.matrix import Coded, Sparse


@dataclass(frozen=True, eq=False)
class Compressed:
    """Entry a is ``values[a]`` at coefficient ``shift + columns[a]``; rows begin at ``starts``."""

    starts: Array
    columns: Array
    values: Array
    shift: int = 0
    per_row: int = 0  # the entries in every row, if that is fixed

    @classmethod
    def from_scipy(cls, matrix: Any, shift: int) -> Compressed:
        unsigned = np.dtype(f"u{matrix.indices.itemsize}")
        return cls(matrix.indptr, matrix.indices.view(unsigned), matrix.data, shift)

    @classmethod
    def from_codes(cls, parts: list[tuple[Coded, Array]]) -> Compressed:
        """One entry a row for each factor; a reference level's is a zero."""
        from raphson.design.kernels import place_codes

        shape = len(parts[0][0].codes), len(parts)
        plain = all(part.values is None for part, _ in parts)
        columns, values = np.empty(shape, np.uint32), np.empty(shape, np.uint8 if plain else float)
        for k, (part, at) in enumerate(parts):
            place_codes(part.codes, np.asarray(at, np.uint32), k, columns, values)
            if part.values is not None:
                values[:, k] *= part.values
        starts = np.arange(0, columns.size + 1, len(parts))
        return cls(starts, columns.ravel(), values.ravel(), 0, len(parts))

    @classmethod
    def from_parts(
        cls, parts: list[tuple[Coded | Sparse, Array]], width: int, intercept: bool
    ) -> Compressed | None:
        """Any number of parts at any increasing positions. A lone matrix is not copied."""
        coded = [(part, at) for part, at in parts if isinstance(part, Coded) and part.width]
        matrices = [(part.values, at) for part, at in parts if isinstance(part, Sparse) and len(at)]
        if not matrices:
            return cls.from_codes(coded) if coded else None
        matrix, at = matrices[0]
        if len(matrices) == 1 and not coded and at[-1] == intercept + len(at) - 1:
            return cls.from_scipy(matrix, int(intercept))
        from scipy import sparse

        shape = matrix.shape[0], width
        spread = [
            sparse.csr_array((own.data, np.asarray(at)[own.indices], own.indptr), shape)
            for own, at in matrices
        ]
        spread += [cls.from_codes(coded).to_scipy(width)] if coded else []
        total = sum(spread[1:], spread[0])
        if max(total.nnz, width) < 2**31:
            total.indices, total.indptr = sparse.safely_cast_index_arrays(total)
        return cls.from_scipy(total, 0)

    @property
    def arrays(self) -> tuple[Array, Array, Array]:
        return self.starts, self.columns, self.values

    def add(self, product: str, *arguments: Array) -> None:
        """Run the kernel that suits these rows for "times", "back" or "pairs"."""
        from raphson.design import kernels

        form = "coded" if self.per_row else "sparse"
        getattr(kernels, f"{form}_{product}")(*self.arrays, *arguments)

    @property
    def entries(self) -> int:
        return int(self.starts[-1] - self.starts[0])

    def rows(self, rows: slice | Array) -> Compressed:
        if isinstance(rows, slice):
            first, stop, _ = rows.indices(len(self.starts) - 1)
            return replace(self, starts=self.starts[first : stop + 1])
        counts = self.starts[rows + 1] - self.starts[rows]
        starts = np.r_[0, np.cumsum(counts)].astype(self.starts.dtype)
        source = np.repeat(self.starts[rows] - starts[:-1], counts) + np.arange(starts[-1])
        return replace(
            self, starts=starts, columns=self.columns[source], values=self.values[source]
        )

    def merged(self, width: int) -> Compressed:
        """The same with one entry a cell: SciPy lets a cell be the sum of several."""
        if self.per_row:
            return self
        matrix = self.to_scipy(width)
        matrix.sum_duplicates()
        return Compressed.from_scipy(matrix, 0)

    def without(self, at: Array) -> Compressed:
        """The same with the given coefficients' entries set to zero."""
        return replace(self, values=self.values * ~np.isin(self.columns, at - self.shift))

    def to_scipy(self, width: int) -> Any:
        """A copy, with a column for every coefficient."""
        from scipy import sparse

        used = slice(self.starts[0], self.starts[-1])
        arrays = (
            self.values[used].astype(float),
            self.columns[used].astype(np.int64) + self.shift,
            self.starts - self.starts[0],
        )
        return sparse.csr_array(arrays, shape=(len(self.starts) - 1, width))
