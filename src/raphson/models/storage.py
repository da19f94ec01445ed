"""What a generalised linear model's file holds, and the fields that other models share."""

from __future__ import annotations

import math
import os
from dataclasses import asdict
from itertools import pairwise
from typing import Any

import numpy as np

from raphson import families
from raphson.arrays import Array
from raphson.formula import Spec
from raphson.intake.arrays import MatrixSpec
from raphson.intake.extras import LABELS
from raphson.linalg import Root
from raphson.models.files import (
    check,
    checked_array,
    checked_fields,
    has_form,
    packed,
    spelled,
    unpacked,
    write_model,
)
from raphson.models.fit import Fit
from raphson.models.predictor import Predictor
from raphson.optimize.result import Iteration, Result
from raphson.tables import Level

_TEXT, _LEVEL = (str, None), (str, int, float, bool)
_MOVES = {"move": [str], "term": [str], "df": [int], "deviance": [float], "criterion": [float]}
_PLAIN = {
    "response": str,
    "covariance": _TEXT,
    "status": ("converged", "separated", "boundary", "not_converged"),
    "separation": _TEXT,
    "aliased": [str],
    "diverging": [str],
    "nobs": int,
    "rank": int,
    "df_resid": int,
    "recipe": {
        "extras": dict,
        "l1": float,
        "l2": float,
        "standardize": bool,
        "firth": bool,
        "scope": _TEXT,
        "selection": (_MOVES, None),
    },
}
# What a recipe means by leaving an option out.
_UNSAID = {"l1": 0.0, "scope": None, "selection": None}
_RUN = {"status": str, "message": str, "nit": int, "nfev": int, "gap_kind": ("bound", "estimate")}
_MATRIX = {"count": int, "intercept": bool, "labels": ([str], None), "columns": ([int], None)}
_ROLES = {"weights", "frequency", "trials", "offset", "exposure", *LABELS}
_OPTIONAL = ("theta", "se_theta", "penalized_loglik")
_FLOATS = ("deviance", "null_deviance", "loglik", "dispersion", *_OPTIONAL)


def spec_fields(spec: Spec | MatrixSpec) -> dict[str, Any]:
    """A "formula" or a "matrix" field, to be merged into a model's own."""
    return {"formula": spec.to_json()} if isinstance(spec, Spec) else {"matrix": asdict(spec)}


def result_fields(result: Result) -> dict[str, Any]:
    """A solver's verdict and its last iterations, without the solution."""
    return {
        **{name: spelled(getattr(result, name)) for name in (*_RUN, "fun", "gap")},
        "iterations": spelled(result.iterations[-50:]),
    }


def _root_field(root: Root | None) -> Any:
    if root is None or root.own is None:
        return None if root is None else packed(root.dense)
    return {"dense": packed(root.dense), "own": packed(root.own)}


def _read_root(saved: Any, size: int) -> Root | None:
    if saved is None or not size:
        return None if saved is None else Root(np.empty((0, 0)))
    if isinstance(saved, dict) and "own" in saved:
        root = Root(unpacked(saved["dense"]), checked_array(saved, "own", (size,)))
    else:
        root = Root(unpacked(saved))
    check(root.dense.ndim == 2 and len(root.dense) == size, "root")
    return root


def save(fit: Fit, path: str | os.PathLike[str]) -> None:
    predictor = fit.predictor
    model = {
        "kind": "glm",
        "family": {
            "name": fit.family.name,
            **{k: spelled(v) for k, v in asdict(fit.family).items()},
        },
        **spec_fields(predictor.spec),
        "classes": predictor.classes,
        **{name: getattr(fit, name) for name in (*_PLAIN, "notes")},
        **{name: spelled(getattr(fit, name)) for name in (*_FLOATS, "estimates")},
        "root": _root_field(fit.root),
        **{
            name: spelled(getattr(predictor, name))
            for name in ("beta", "direction", "blind", "precision")
        },
        "convergence": result_fields(fit.convergence),
    }
    write_model(model, path)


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


def read_offsets(extras: dict[str, Any]) -> dict[str, str | None]:
    """A predictor's offsets, from the map of roles to the names of their columns."""
    check(extras.keys() <= _ROLES and has_form(list(extras.values()), [_TEXT]), "recipe")
    return {role: extras[role] for role in ("offset", "exposure") if role in extras}


def _predictor(saved: dict[str, Any]) -> Predictor:
    settings = dict(saved["family"])
    family = families.BY_NAME[settings.pop("name")](**settings)
    spec, width = read_spec(saved)
    shape = (*family.shape, width)
    labels = read_classes(saved)
    check(labels is not None or not family.shape, "classes")
    check(all(type(size) is int and size > 0 for size in family.shape), "family")
    check(labels is None or len(labels) == math.prod(family.shape) + 1, "classes")
    offsets = read_offsets(saved["recipe"]["extras"])
    check(not (offsets and family.shape), "recipe")
    beta = checked_array(saved, "beta", shape)
    direction = None if saved["direction"] is None else checked_array(saved, "direction", shape)
    blind = None if saved["blind"] is None else checked_array(saved, "blind", (width,))
    return Predictor(
        spec, family, labels, beta, offsets, direction, blind, float(saved["precision"])
    )


def read_result(run: dict[str, Any], x: Array) -> Result:
    """The result that ``result_fields`` wrote, at the solution ``x``."""
    kinds = (int, float, float, float, float, int, float, str)
    rows = tuple(
        Iteration._make(kind(cell) for kind, cell in zip(kinds, row, strict=True))
        for row in run["iterations"]
    )
    fun, gap = float(run["fun"]), float(run["gap"])
    return Result(x=x, fun=fun, gap=gap, iterations=rows, **checked_fields(run, _RUN))


def restore(saved: dict[str, Any]) -> Fit:
    fields = checked_fields({**saved, "recipe": {**_UNSAID, **saved["recipe"]}}, _PLAIN)
    for name in _FLOATS:
        fields[name] = None if name in _OPTIONAL and saved[name] is None else float(saved[name])
    predictor = _predictor(saved)
    beta = predictor.beta
    moves = fields["recipe"]["selection"] or {}
    check(len({len(column) for column in moves.values()}) <= 1, "recipe")
    check(0 < fields["nobs"] < 1e300, "nobs")
    check(0 <= fields["rank"] <= beta.size, "rank")
    check(not fields["dispersion"] < 0, "dispersion")
    root = _read_root(saved["root"], beta.size)
    check(root is None or root.own is None or not predictor.family.shape, "root")
    return Fit(
        predictor=predictor,
        estimates=checked_array(saved, "estimates", beta.shape),
        root=root,
        notes=tuple(checked_fields(saved, {"notes": [str]})["notes"]),
        convergence=read_result(saved["convergence"], beta.T),
        **fields,
    )
