"""Predictions for a Dask collection, as a lazy collection with the same partitions."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from raphson.arrays import Array
from raphson.cluster.partitions import as_table
from raphson.errors import DataError
from raphson.intake.arrays import MatrixSpec, is_partitioned
from raphson.intake.from_dask import by_rows, require_frame
from raphson.models.predictor import Predictor
from raphson.runtime import serial_blas
from raphson.tables.stored import is_instance


@dataclass(frozen=True, eq=False)
class _Scorer:
    """``fixed`` has the offsets that are a name or a number; those of the ``roles`` are blocks."""

    predictor: Predictor
    kind: str
    unseen: str
    fixed: Mapping[str, Any]
    roles: tuple[str, ...]

    def values(self, new: Any, *blocks: Any) -> Array:
        given = {**self.fixed, **dict(zip(self.roles, map(np.asarray, blocks), strict=True))}
        with serial_blas, np.errstate(all="ignore"):
            found = self.predictor.predict(new, self.kind, self.unseen, given)
        return found.astype(object) if self.kind == "class" else found  # any block may have a None

    def labelled(self, frame: pd.DataFrame, *blocks: Any, partition_info: Any = None) -> Any:
        table = as_table(frame, partition_info["number"] if partition_info else 0)
        found = self.values(
            frame if isinstance(self.predictor.spec, MatrixSpec) else table, *blocks
        )
        if found.ndim == 1:
            return pd.Series(found, frame.index, found.dtype, name=self.kind)
        assert self.predictor.classes is not None
        return pd.DataFrame(found, frame.index, list(self.predictor.classes[-found.shape[1] :]))


def predict_lazily(
    predictor: Predictor, new: Any, kind: str, unseen: str, given: Mapping[str, Any]
) -> Any:
    """A Dask array for an array, and a Series or DataFrame with the same index for a frame."""
    if not isinstance(predictor.spec, MatrixSpec):
        require_frame(new)
    new = new.to_frame() if is_instance(new, "dask.dataframe", "Series") else by_rows(new)
    is_array = is_instance(new, "dask.array", "Array")
    fixed = {role: value for role, value in given.items() if np.isscalar(value)}
    beside = {role: value for role, value in given.items() if role not in fixed}
    scorer = _Scorer(predictor, kind, unseen, fixed, tuple(beside))
    for role, values in beside.items():
        if not is_partitioned(values) or is_instance(values, "dask.array", "Array") != is_array:
            raise DataError(
                f"for rows in a Dask collection, {role} must be a number, a column's name or a "
                "Dask collection of the same kind."
            )
    # Scoring no rows shows the result's type, and whether any column is lacking.
    nothing = [np.empty(0)] * len(beside)
    if not is_array:
        meta = scorer.labelled(new._meta, *nothing)
        return new.map_partitions(scorer.labelled, *beside.values(), meta=meta)
    return _by_chunks(scorer, new[:, None] if new.ndim == 1 else new, list(beside.values()))


def _by_chunks(scorer: _Scorer, X: Any, beside: list[Any]) -> Any:
    import dask.array as da

    meta = scorer.values(np.empty((0, X.shape[1])), *[np.empty(0)] * len(beside))
    vectors = [item for vector in beside for item in (vector, "i")]
    return da.blockwise(
        scorer.values,
        "ik"[: meta.ndim],
        *(X, "ij", *vectors),
        new_axes=dict(zip("k", meta.shape[1:], strict=False)),
        concatenate=True,
        meta=meta,
    )
