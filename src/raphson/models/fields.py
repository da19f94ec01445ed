"""The fields that the files of several kinds of model share."""

from __future__ import annotations

import math
from dataclasses import asdict
from itertools import pairwise
from typing import Any

import raphson.families as families
from raphson.arrays import Array
from raphson.families import Family
from raphson.formula import Spec
from raphson.intake.arrays import MatrixSpec
from raphson.intake.extras import LABELS
from raphson.models.files import (
    check,
    checked_fields,
    has_form,
    spelled,
)
from raphson.optimize.result import Iteration, Result
from raphson.tables import Level

TEXT, _LEVEL = (str, None), (str, int, float, bool)
_RUN = {"status": str, "message": str, "nit": int, "nfev": int, "gap_kind": ("bound", "estimate")}
_MATRIX = {"count": int, "intercept": bool, "labels": ([str], None), "columns": ([int], None)}
_ROLES = {"weights", "frequency", "trials", "offset", "exposure", *LABELS}


def family_field(family: Family) -> dict[str, Any]:
    return {"name": family.name, **{k: spelled(v) for k, v in asdict(family).items()}}


def spec_fields(spec: Spec | MatrixSpec) -> dict[str, Any]:
    """A "formula" or a "matrix" field, to be merged into a model's own."""
    return {"formula": spec.to_json()} if isinstance(spec, Spec) else {"matrix": asdict(spec)}


def result_fields(result: Result) -> dict[str, Any]:
    """A solver's verdict and its last iterations, without the solution."""
    return {
        **{name: spelled(getattr(result, name)) for name in (*_RUN, "fun", "gap")},
        "iterations": spelled(result.iterations[-50:]),
    }


def read_spec(saved: dict[str, Any]) -> tuple[Spec | MatrixSpec, int]:
    """The spec and its number of columns, which a file must not get to allocate unchecked."""
    spec: Spec | MatrixSpec
    if "formula" in saved:
        spec = Spec.from_json(saved["formula"])
        return spec, len(spec.names)
    matrix = checked_fields({"columns": None, **saved["matrix"]}, _MATRIX)
    count, intercept, labels, columns = matrix.values()
    check(count >= 0 and (labels is None or len(labels) == count), "matrix")
    if columns is None:
        return MatrixSpec(count, intercept, labels and tuple(labels)), count + intercept
    check(all(a < b for a, b in pairwise([-1, *columns, count])), "matrix")
    spec = MatrixSpec(count, intercept, labels and tuple(labels), tuple(columns))
    return spec, len(columns) + intercept


def read_classes(saved: dict[str, Any]) -> tuple[Level, ...] | None:
    """The labels in the field "classes", which may be null."""
    check(has_form(saved["classes"], ([_LEVEL], None)), "classes")
    return None if saved["classes"] is None else tuple(saved["classes"])


def read_family(saved: dict[str, Any]) -> tuple[Family, tuple[Level, ...] | None]:
    """The fields "family" and "classes", which must agree."""
    settings = dict(saved["family"])
    family, labels = families.BY_NAME[settings.pop("name")](**settings), read_classes(saved)
    check(labels is not None or not family.shape, "classes")
    check(all(type(size) is int and size > 0 for size in family.shape), "family")
    check(labels is None or len(labels) == math.prod(family.shape) + 1, "classes")
    return family, labels


def read_offsets(extras: dict[str, Any]) -> dict[str, str | None]:
    """A predictor's offsets, from the map of roles to the names of their columns."""
    check(extras.keys() <= _ROLES and has_form(list(extras.values()), [TEXT]), "recipe")
    return {role: extras[role] for role in ("offset", "exposure") if role in extras}


def read_result(run: dict[str, Any], x: Array) -> Result:
    """The result that ``result_fields`` wrote, at the solution ``x``."""
    kinds = (int, float, float, float, float, int, float, str)
    rows = tuple(
        Iteration._make(kind(cell) for kind, cell in zip(kinds, row, strict=True))
        for row in run["iterations"]
    )
    fun, gap = float(run["fun"]), float(run["gap"])
    return Result(x=x, fun=fun, gap=gap, iterations=rows, **checked_fields(run, _RUN))
