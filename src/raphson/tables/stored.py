"""Take a column out of NumPy, pandas, polars or Arrow without interpreting its text."""

from __future__ import annotations

import datetime as dt
import math
import sys
from collections.abc import Sequence, Sized
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.errors import DataError
from raphson.tables.arrow import as_numpy, indices
from raphson.tables.columns import Labels, Level, Numbers
from raphson.tables.days import day, days, part_of_day

LARGEST_EXACT = 2**53
FEW = 64  # Below this many values a Python loop is quicker than a call into a library.
_FEW_UNLOADED = 100_000  # And below this many it is quicker than importing pandas.


@dataclass(frozen=True, eq=False)
class Text:
    """Strings that may turn out to be numbers, dates or levels.

    ``cells`` is an Arrow array with one entry a row, or a list or array that ``codes`` index.
    """

    cells: Any
    codes: Array | None = None

    @cached_property
    def factorised(self) -> tuple[Array, Any]:
        """Codes, -1 for a null, and the list or Arrow array of distinct strings that they index."""
        if self.codes is not None:
            return self.codes, self.cells
        return dictionary_parts(self.cells.dictionary_encode())

    @staticmethod
    def spelt(distinct: Any, codes: Array) -> Any:
        """An Arrow array with one entry for each code."""
        return distinct.take(indices(codes))


@dataclass(frozen=True, eq=False)
class Integers:
    """Whole numbers, kept so because long identifiers would merge as floats."""

    values: Array
    missing: Array | None = None

    def numbers(self) -> Numbers:
        values = self.values.astype(np.float64)
        if self.missing is not None:
            values[self.missing] = np.nan
        return Numbers(values)


Stored = Numbers | Labels | Text | Integers


def as_text(labels: Labels) -> Text:
    return Text([str(level) for level in labels.levels], labels.codes)


def is_instance(value: object, module: str, *classes: str) -> bool:
    """isinstance for a library's classes, without importing the library."""
    if library := sys.modules.get(module):
        for name in classes:
            # If another thread is halfway through importing it, a class may not be there yet.
            if isinstance(value, getattr(library, name, ())):
                return True
    return False


def are_few(values: Sized) -> bool:
    return len(values) <= (FEW if "pandas" in sys.modules else _FEW_UNLOADED)


def recode(codes: Array, new: Sequence[float] | Array, missing: float = -1) -> Array:
    """Look each code up in ``new``; the code -1 gives ``missing``."""
    lookup = np.empty(len(new) + 1, np.int32 if missing == -1 else np.float64)
    lookup[:-1], lookup[-1] = new, missing
    return lookup.take(codes)


def store(values: Any, name: str) -> Stored:
    """Convert one column, sharing the caller's memory where the type allows."""
    if isinstance(values, (list, tuple)):
        return _from_list(values, name)
    if isinstance(values, np.ndarray):
        return _from_numpy(values, name)
    if isinstance(values, Stored):
        return values
    if is_instance(values, "pandas", "Series", "Index"):
        if isinstance(values.dtype, np.dtype):
            return _from_numpy(values.to_numpy(), name)
        values = values.array
    if is_instance(values, "pandas", "Categorical"):
        return _declared(values.codes, values.categories.tolist())
    if is_instance(values, "polars", "Series"):
        return _from_polars(values, name)
    if is_instance(values, "pyarrow", "Array", "ChunkedArray"):
        return _from_arrow(values, name)
    if hasattr(values, "__arrow_array__") and not hasattr(values.dtype, "freq"):
        return _from_arrow(values.__arrow_array__(), name)
    return _from_numpy(np.asarray(values), name)


def dictionary_parts(encoded: Any) -> tuple[Array, Any]:
    """The codes and the dictionary of an Arrow dictionary array, chunked or not."""
    if hasattr(encoded, "chunks"):
        encoded = encoded.unify_dictionaries().combine_chunks()
    return as_numpy(encoded.indices.cast("int32"), np.int32, -1), encoded.dictionary


def _from_numpy(values: Array, name: str) -> Stored:
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0] if type(values) is np.ndarray else values.reshape(-1)
    if values.ndim != 1:
        raise DataError(f"{name!r} must have one value a row, but its shape is {values.shape}.")
    if type(values) is not np.ndarray and isinstance(values, np.ma.MaskedArray):
        return _from_objects(values.tolist(), name)
    kind = values.dtype.kind
    if kind in "fb":
        return Numbers(np.asarray(values, np.float64), "boolean" if kind == "b" else "number")
    if kind in "iu":
        return Integers(values)
    if kind == "M":
        return Numbers(days(values), "date")
    if kind == "m":
        return Numbers(values / np.timedelta64(1, "D"))
    if kind in "OUST":
        return _from_objects(values, name)
    raise _unusable(name, values.dtype)


def _from_list(values: Sequence[Any], name: str) -> Stored:
    """Plain numbers, and a lone string, need no search for distinct or missing values."""
    if types := set(map(type, values)):
        if types <= {float, np.float64}:
            return Numbers(np.array(values))
        if types == {int} and max(map(abs, values)) <= LARGEST_EXACT:
            return Integers(np.array(values))
        if types == {str} and len(values) == 1:
            return Text(list(values), np.zeros(1, np.int32))
    return _from_objects(values, name)


def _from_objects(values: Sequence[Any] | Array, name: str) -> Stored:
    codes: Array
    try:
        if are_few(values):
            seen: dict[Any, int] = {}
            codes = np.array([seen.setdefault(value, len(seen)) for value in values], np.int32)
            distinct = list(seen)
        else:
            import pandas as pd

            codes, uniques = pd.factorize(np.asarray(values, dtype=object))
            distinct = list(uniques)
    except TypeError, ValueError:
        raise _unusable(name, "list or other container") from None
    absent = [_is_missing(value) for value in distinct]
    if any(absent):
        codes = recode(codes, np.where(absent, -1, np.cumsum(np.logical_not(absent)) - 1))
        distinct = [value for value, gone in zip(distinct, absent, strict=True) if not gone]
    return _from_distinct(codes, distinct, name)


def _from_distinct(codes: Array, distinct: list[Any], name: str) -> Stored:
    types = set(map(type, distinct))

    def only(*classes: type) -> bool:
        return all(issubclass(kind, classes) for kind in types)

    if types == {str}:
        return Text(distinct, codes)
    if types and only(bool, np.bool_):
        return Numbers(recode(codes, distinct, np.nan), "boolean")
    if types and only(dt.timedelta, np.timedelta64):
        return Numbers(recode(codes, [span / np.timedelta64(1, "D") for span in distinct], np.nan))
    if only(Real, Decimal, np.bool_):
        if not (types and only(int, np.integer)):
            return Numbers(recode(codes, distinct, np.nan))
        if any(abs(int(whole)) > LARGEST_EXACT for whole in distinct):
            return Text([str(whole) for whole in distinct], codes)
        return Integers(np.array([*distinct, 0], np.int64)[codes], codes < 0)
    if only(dt.date, np.datetime64):
        return Numbers(recode(codes, [day(moment) for moment in distinct], np.nan), "date")
    if only(dt.time):
        return Numbers(recode(codes, [part_of_day(time) for time in distinct], np.nan))
    if only(bytes):
        return Text([value.decode(errors="backslashreplace") for value in distinct], codes)
    if any(issubclass(kind, tuple | complex) for kind in types):
        raise _unusable(name, "tuple or complex")
    return Text([str(value) for value in distinct], codes)


def _is_missing(value: Any) -> bool:
    if type(value) is str:
        return False
    if value is None or type(value).__name__ == "NAType":
        return True
    return bool(value != value)


def _declared(codes: Array, categories: list[Any]) -> Labels:
    return Labels(codes, tuple(map(as_level, categories)))


def as_level(value: Any) -> Level:
    """A value as a plain level that JSON can hold."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and math.isfinite(value):
        return value
    return value if type(value) in (str, int, bool) else str(value)


def without_point(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _from_polars(values: Any, name: str) -> Stored:
    polars = sys.modules["polars"]
    kind = values.dtype
    if kind.is_float() or (kind == polars.Int64 and not values.has_nulls()):
        return _from_numpy(values.to_numpy(), name)
    if kind == polars.Enum:
        codes = values.to_physical().cast(polars.Int32).fill_null(-1).to_numpy()
        return _declared(codes, kind.categories.to_list())
    if kind == polars.Object:
        return _from_objects(values.to_list(), name)
    return _from_arrow(values.to_arrow(), name)


def _from_arrow(values: Any, name: str) -> Stored:
    import pyarrow as pa

    kind, types = values.type, pa.types
    if types.is_string(kind) or types.is_large_string(kind):
        return Text(values) if len(values) > FEW else _from_list(values.to_pylist(), name)
    if types.is_string_view(kind):
        return Text(values.cast(pa.large_string()))
    if types.is_dictionary(kind):
        codes, dictionary = dictionary_parts(values)
        categories = dictionary.to_pylist()
        present = [category for category in categories if not _is_missing(category)]
        levels = list(dict.fromkeys(present if kind.ordered else sorted(present)))
        place = {level: code for code, level in enumerate(levels)}
        return _declared(recode(codes, [place.get(c, -1) for c in categories]), levels)
    if types.is_integer(kind):
        missing = as_numpy(values.is_null(), bool) if values.null_count else None
        return Integers(as_numpy(values, np.dtype(str(kind)).type), missing)
    if types.is_boolean(kind) or types.is_floating(kind):
        numbers = as_numpy(values.cast(pa.float64()), np.float64, np.nan)
        return Numbers(numbers, "boolean" if types.is_boolean(kind) else "number")
    if types.is_decimal(kind):
        # Through text, because Arrow's direct cast is not correctly rounded.
        values = values.cast(pa.string()).cast(pa.float64())
    if types.is_time(kind):
        return _from_objects(values.cast(pa.time64("us"), safe=False).to_pylist(), name)
    if types.is_nested(kind):
        raise _unusable(name, kind)
    return _from_numpy(np.asarray(values), name)


def _unusable(name: str, kind: object) -> DataError:
    return DataError(
        f"Column {name!r} holds values of type {kind}. A model needs numbers, text, dates or "
        "true/false values."
    )
