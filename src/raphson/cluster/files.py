"""Parquet and CSV files as a Dask DataFrame. The workers have to see them at the same paths."""

from __future__ import annotations

import glob
import os
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
from fsspec.utils import read_block  # type: ignore[import-untyped]

from raphson.cluster.partitions import UNTYPED
from raphson.errors import DataError
from raphson.streams.delimited import TextFile
from raphson.streams.feeds import Watched
from raphson.tables import File
from raphson.tables.decoding import as_utf8, blamed, compression, opened
from raphson.tables.names import find

BLOCK = 2**26  # bytes of a CSV file in a partition


def read(files: str | os.PathLike[str], columns: Collection[str] | None = None) -> Any:
    """A Dask DataFrame of a file, or of all that match a glob, with only ``columns`` if given.

    A CSV file's cells stay text, which a fit then interprets as it does in any file.
    """
    given = os.path.abspath(os.path.expanduser(files))
    paths = [given] if os.path.exists(given) else sorted(glob.glob(given, recursive=True))
    if not paths:
        raise FileNotFoundError(f"No file matches {os.fspath(files)!r}.")
    if os.path.isdir(given) or _is_parquet(paths[0]):
        frame = dd.read_parquet(given if os.path.isdir(given) else paths, index=False)
        return frame[_chosen(list(frame.columns), columns)]
    pieces = [piece for path in paths for piece in _pieces(path, columns or ())]
    names = _chosen([*pieces[0].file.places], columns)
    for piece in pieces:
        if lacking := [name for name in names if name not in piece.file.places]:
            raise DataError(
                f"{piece.file.source.path} has no column {lacking[0]!r}, as {paths[0]} has."
            )
    meta = pd.DataFrame({name: pd.Series(dtype=pd.StringDtype("pyarrow")) for name in names})
    return dd.from_map(_cells, pieces, columns=names, meta=meta)


def _chosen(names: list[str], wanted: Collection[str] | None) -> list[str]:
    found = {name if name in names else find(name, names) for name in wanted or names}
    return [name for name in names if name in found]


def _is_parquet(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(4) == b"PAR1"


@dataclass(frozen=True)
class _Piece:
    """The lines that begin within ``size`` bytes of ``start``; without a size, all the rest."""

    file: TextFile
    start: int
    size: int | None


def _pieces(path: str, wanted: Collection[str]) -> list[_Piece]:
    file = TextFile(Watched(path), File(path), wanted, 2**20)
    # The last piece is never short, so that it has the rows among which totals are looked for.
    later = () if compression(path) else range(BLOCK, os.path.getsize(path) - BLOCK // 8, BLOCK)
    starts = [0, *later]
    return [*(_Piece(file, a, b - a) for a, b in pairwise(starts)), _Piece(file, starts[-1], None)]


def _bytes(piece: _Piece) -> bytes:
    path = piece.file.source.path
    with opened(path) as stream:
        if piece.size is None and piece.start == 0:
            return bytes(stream.read())
        data: bytes = read_block(stream, piece.start, piece.size or 2 * BLOCK, b"\n")
    if data.count(b'"') % 2:
        raise DataError(
            "There is a quoted line break or a stray quote, so the file cannot be divided among "
            "workers. Convert it to Parquet."
        )
    return data


def _cells(piece: _Piece, columns: list[str]) -> pd.DataFrame:
    file, objections = piece.file, {}
    names = columns or [*file.places][:1]  # with none, the rows have still to be counted
    try:
        with blamed(file.source.path):
            lines = replace(file.layout, data=b"".join(as_utf8([_bytes(piece)], None)))
            lines = replace(lines, skipped=0) if piece.start else replace(lines, start=file.start)
            table = pa.table(lines.parse([file.places[name] for name in names]), names=names)
        if piece.size is None:
            objections = file.totals([lines], lines.n_rows, lines.locate, columns)
    except DataError as error:
        counted = f" (Lines are counted from about byte {piece.start:,}.)" * bool(piece.start)
        raise DataError(f"{error}{counted}") from None
    frame: pd.DataFrame = table.select(columns).to_pandas(
        types_mapper=lambda _: pd.StringDtype("pyarrow")
    )
    frame.attrs[UNTYPED] = objections
    return frame
