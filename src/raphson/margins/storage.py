"""What a support vector machine's file holds."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from raphson.margins.fit import SVMFit, predictor_for
from raphson.margins.hinge import LOSSES
from raphson.models.fields import (
    read_classes,
    read_offsets,
    read_result,
    read_spec,
    result_fields,
    spec_fields,
)
from raphson.models.files import check, checked_array, checked_fields, spelled, write_model

_PLAIN = {"response": str, "loss": LOSSES, "l2": float, "nobs": int, "n_support": int}
_LISTS = {"class_weight": ([float], None), "notes": [str]}


def save(fit: SVMFit, path: str | os.PathLike[str]) -> None:
    model = {
        "kind": "svm",
        **spec_fields(fit.predictor.spec),
        **{name: getattr(fit, name) for name in (*_PLAIN, *_LISTS, "classes")},
        "extras": dict(fit.extras),
        "beta": spelled(fit.estimates),
        "convergence": result_fields(fit.convergence),
    }
    write_model(model, path)


def restore(saved: dict[str, Any]) -> SVMFit:
    (spec, width), labels = read_spec(saved), read_classes(saved) or ()
    check(len(labels) >= 2, "classes")
    beta = checked_array(saved, "beta", (len(labels), width) if len(labels) > 2 else (width,))
    check(np.isfinite(beta).all(), "beta")
    offsets = read_offsets(saved["extras"])
    check(len(labels) == 2 or not offsets, "extras")
    by_class, notes = checked_fields(saved, _LISTS).values()
    check(by_class is None or len(by_class) == len(labels), "class_weight")
    return SVMFit(
        predictor=predictor_for(spec, labels, beta, offsets),
        class_weight=by_class and tuple(by_class),
        extras=tuple(saved["extras"].items()),
        notes=tuple(notes),
        convergence=read_result(saved["convergence"], beta.T),
        **checked_fields(saved, _PLAIN),
    )
