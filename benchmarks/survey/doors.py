"""One table as each interface offers it, to raphson and to the peers."""

import tempfile
import uuid
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import pandas as pd
import polars as pl

from benchmarks.survey.rows import Peer

TABLES = ("pandas", "polars", "CSV", "Parquet")
_folder = cache(tempfile.TemporaryDirectory)  # removed at exit


def scratch(suffix=""):
    return str(Path(_folder().name, uuid.uuid4().hex + suffix))


def as_table(X, y):
    columns = pd.DataFrame(X).add_prefix("x")
    return pd.concat([pd.DataFrame({"y": y}), columns], axis=1).copy()


def formula_of(table):
    return "y ~ " + " + ".join(table.columns[1:])


def offer(table, interface):
    """What raphson is given, and the call by which a peer gets a table from the same thing."""
    if interface == "CSV":
        pl.from_pandas(table).write_csv(path := scratch(".csv"), float_precision=17)
        return path, partial(pd.read_csv, path, engine="pyarrow" if len(table) > 5000 else "c")
    if interface == "Parquet":
        table.to_parquet(path := scratch(".parquet"))
        return path, partial(pd.read_parquet, path)
    if interface == "polars":
        factors = table.select_dtypes("category").items()
        table = pl.from_pandas(table).cast({k: pl.Enum(list(v.cat.categories)) for k, v in factors})
    return table, lambda: table


def in_pandas(table):
    return table.to_pandas() if isinstance(table, pl.DataFrame) else table


def arrays_of(table):
    return table[list(table.columns[1:])].to_numpy(), table["y"].to_numpy()


def deferred(rivals, load):
    """The peers that ``rivals(X, y)`` names, each loading its X and y within the timing."""

    def peer(name, example):
        return replace(Peer.of(example), fit=lambda k: Peer.of(rivals(*load())[name]).fit(k))

    return {name: peer(name, example) for name, example in rivals(*load()).items()}


def through(interface, X, y, rivals):
    """raphson's two arguments, and the peers, for a problem whose columns are all numbers."""
    if interface not in TABLES:
        return (X, y), rivals(X, y)
    table = as_table(X, y)
    given, read = offer(table, interface)
    return (formula_of(table), given), deferred(rivals, lambda: arrays_of(read()))
