"""Scoring new rows on their own device."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.design import Design
from raphson.device import DeviceArray, DeviceBlock
from raphson.errors import DataError
from raphson.families.maths import typed
from raphson.intake.arrays import MatrixSpec
from raphson.intake.from_device import as_matrix, read_extra_beside, refuse_cells
from raphson.models.predictor import Predictor


@dataclass(frozen=True, eq=False)
class _DeviceDesign(Design):
    block: DeviceBlock

    def times(self, v: Array, absolute: bool = False) -> Array:
        if not absolute:
            return self.block.times(v.T).T
        sizes = (replace(self.block, dense=abs(x)) for _, x in self.block.strips())
        return np.concatenate([block.times(np.abs(v.T)) for block in sizes], axis=-1).T


class _DevicePredictor(Predictor):
    """Only the reading of the rows differs."""

    def _encode(self, new: Any, unseen: Any, given: Mapping[str, Any]) -> Any:
        spec = self.spec
        if not isinstance(spec, MatrixSpec):
            raise DataError("a formula's model predicts from a table, not an array on a device.")
        if new.ndim == 1:
            one_row = spec.count > 1 and len(new) > 0
            new = new.reshape(1, len(new)) if one_row else new.reshape(len(new), spec.count)
        used = spec.read(np.arange(new.shape[1])[None])[0].astype(int)
        block = DeviceBlock.plain(
            new if len(used) == new.shape[1] else new[..., used], spec.intercept
        )
        refuse_cells(spec, block, allow_nan=True)
        offset = self._offset(given, partial(read_extra_beside, new), None)
        design = _DeviceDesign(len(new), (), (), spec.intercept, block)
        return design, offset, np.zeros_like(new, bool, shape=(len(new),)), []


def _classes(mean: Any, classes: tuple[Any, ...]) -> Any:
    """Labels that no device can hold, such as words, come to the host."""
    several = mean.ndim == 2
    chosen = (mean.argmax(axis=1) if several else mean > 0.5).astype(int)
    lost = np.isnan(mean).any(axis=1) if several else np.isnan(mean)
    if any(isinstance(label, str) for label in classes):
        labels = np.array(classes, object)[np.asarray(chosen)]
        labels[np.asarray(lost)] = None
        return labels
    numbers: Any = DeviceArray.put(np.array(classes), mean.device)[chosen]
    if lost.any():
        numbers = np.where(lost, np.nan, numbers)
    return numbers.raw


def predict_on_device(
    predictor: Predictor, new: Any, kind: str, given: Mapping[str, Any], unseen: str = "nan"
) -> Array:
    """As ``Predictor.predict``, in an array of the same library and on the same device."""
    there = _DevicePredictor(*(getattr(predictor, field.name) for field in fields(Predictor)))
    X = as_matrix(new)
    with X.device.current():
        classes = predictor.classes if kind == "class" else None
        found: Any = there.predict(X, "mean" if classes else kind, unseen, given)
        return typed(_classes(found, classes) if classes else found.raw)
