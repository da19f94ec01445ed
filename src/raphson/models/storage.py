"""What a generalised linear model's file holds."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from raphson.linalg import Root
from raphson.models.fields import (
    TEXT,
    family_field,
    read_family,
    read_offsets,
    read_result,
    read_spec,
    result_fields,
    spec_fields,
)
from raphson.models.files import (
    check,
    checked_array,
    checked_fields,
    packed,
    spelled,
    unpacked,
    write_model,
)
from raphson.models.fit import Fit
from raphson.models.predictor import Predictor

_MOVES = {"move": [str], "term": [str], "df": [int], "deviance": [float], "criterion": [float]}
_PLAIN = {
    "response": str,
    "covariance": TEXT,
    "status": ("converged", "separated", "boundary", "not_converged"),
    "separation": TEXT,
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
        "scope": TEXT,
        "selection": (_MOVES, None),
    },
}
# What a recipe means by leaving an option out.
_UNSAID = {"l1": 0.0, "scope": None, "selection": None}
_OPTIONAL = ("theta", "se_theta", "penalized_loglik")
_FLOATS = ("deviance", "null_deviance", "loglik", "dispersion", *_OPTIONAL)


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
        "family": family_field(fit.family),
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


def _predictor(saved: dict[str, Any]) -> Predictor:
    (family, labels), (spec, width) = read_family(saved), read_spec(saved)
    shape = (*family.shape, width)
    offsets = read_offsets(saved["recipe"]["extras"])
    check(not (offsets and family.shape), "recipe")
    beta = checked_array(saved, "beta", shape)
    direction = None if saved["direction"] is None else checked_array(saved, "direction", shape)
    blind = None if saved["blind"] is None else checked_array(saved, "blind", (width,))
    return Predictor(
        spec, family, labels, beta, offsets, direction, blind, float(saved["precision"])
    )


def restore(saved: dict[str, Any]) -> Fit:
    fields = checked_fields({**saved, "recipe": {**_UNSAID, **saved["recipe"]}}, _PLAIN)
    for name in _FLOATS:
        fields[name] = None if name in _OPTIONAL and saved[name] is None else float(saved[name])
    predictor = _predictor(saved)
    beta = predictor.beta
    moves = fields["recipe"]["selection"] or {}
    check(len({len(column) for column in moves.values()}) <= 1, "recipe")
    check(0 < fields["nobs"] < 1e300, "nobs")
    check(abs(fields["df_resid"]) < 1e300, "df_resid")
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
