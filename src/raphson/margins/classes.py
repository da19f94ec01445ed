"""The response as classes, and the weight of each."""

from __future__ import annotations

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.errors import DataError
from raphson.families import Binomial
from raphson.formula import Spec
from raphson.formula.grammar import parse
from raphson.intake.inputs import Inputs
from raphson.intake.response import read_response
from raphson.tables import Labels, Level


def _names_reference(inputs: Inputs) -> bool:
    """Whether the response is written as ``C(y, ref=...)``."""
    if not isinstance(inputs.spec, Spec):
        return False
    root = parse(inputs.spec.formula).response.root
    return root.op == "C" and root.value is not None


def ordered(inputs: Inputs) -> tuple[Array, tuple[Level, ...]]:
    """Class numbers and labels. Of two, the positive class is a logistic model's event."""
    response = inputs.response
    if response.classes and len(response.classes) == 2 and not _names_reference(inputs):
        labels = Labels(response.y, response.classes)
        response = read_response(labels, response.name, Binomial(), None, str)
    return response.y.astype(np.intp), response.classes or ()


def class_weights(
    given: Any, codes: Array, labels: tuple[Level, ...], weights: Array | None
) -> Array:
    """A weight for each class. A dict may name a class by its label, or by that label's text."""
    if isinstance(given, str) and given == "balanced":
        totals = np.bincount(codes, weights, len(labels))
        return np.asarray(totals.mean() / totals)
    if not isinstance(given, Mapping):
        raise ValueError(f'class_weight must be "balanced" or a dict by class, not {given!r}')
    places: dict[Any, int] = {str(label): k for k, label in enumerate(labels)}
    places |= {label: k for k, label in enumerate(labels)}
    out = np.ones(len(labels))
    for label, weight in given.items():
        if label not in places:
            shown = ", ".join(map(repr, labels[:10])) + ", ..." * (len(labels) > 10)
            raise DataError(f"class_weight names {label!r}, but the classes are {shown}.")
        if not (isinstance(weight, Real) and 0 < float(weight) < math.inf):
            raise ValueError(f"the weight of class {label!r} must be positive, not {weight!r}")
        out[places[label]] = weight
    return out
