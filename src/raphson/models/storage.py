"""Model files: strict, versioned JSON with a checksum. Reading one runs no code from it."""

from __future__ import annotations

import hashlib
import json
import math
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from raphson import families
from raphson.arrays import Array
from raphson.errors import DataError
from raphson.formula import Spec
from raphson.models.arrays import MatrixSpec
from raphson.models.fit import Fit
from raphson.models.predictor import Predictor
from raphson.optimize.result import Iteration, Result
from raphson.runtime import atomic_writer

FORMAT, VERSION = "raphson-model", 1
LARGEST_FILE = 2**30  # bytes; the covariance of 6,000 coefficients takes less than half

_PLAIN = (
    "response",
    "covariance",
    "status",
    "separation",
    "aliased",
    "diverging",
    "nobs",
    "rank",
    "recipe",
)
_FLOATS = (
    "deviance",
    "null_deviance",
    "loglik",
    "dispersion",
    "theta",
    "se_theta",
    "penalized_loglik",
)


def _spelled(value: Any) -> Any:
    """JSON has no infinity or NaN, so they are written as the strings that ``float`` reads."""
    if isinstance(value, np.ndarray):
        if np.isfinite(value).all():
            return value.tolist()
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_spelled(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _checksum(model: Any) -> str:
    return hashlib.sha256(json.dumps(model, sort_keys=True, allow_nan=False).encode()).hexdigest()


def save(fit: Fit, path: str | os.PathLike[str]) -> None:
    predictor, spec, result = fit.predictor, fit.predictor.spec, fit.convergence
    model = {
        "kind": "glm",
        "family": {"name": fit.family.name, **asdict(fit.family)},
        **({"formula": spec.to_json()} if isinstance(spec, Spec) else {"matrix": asdict(spec)}),
        "classes": predictor.classes,
        **{name: getattr(fit, name) for name in (*_PLAIN, "notes")},
        **{name: _spelled(getattr(fit, name)) for name in (*_FLOATS, "estimates", "root")},
        **{
            name: _spelled(getattr(predictor, name))
            for name in ("beta", "direction", "blind", "precision")
        },
        "convergence": {
            name: _spelled(value[-50:] if name == "iterations" else value)
            for name, value in vars(result).items()
            if name != "x"
        },
    }
    document = {"format": FORMAT, "version": VERSION, "sha256": _checksum(model), "model": model}
    with atomic_writer(path) as file:
        file.write(json.dumps(document, allow_nan=False) + "\n")


def load(path: str | os.PathLike[str]) -> Fit:
    """Read a model that ``Fit.save`` wrote. Anything else raises DataError."""
    file = Path(path)
    try:
        if file.stat().st_size > LARGEST_FILE:
            raise DataError(
                f"{file} is over 1 GiB, the limit for a model file. Is it the right file?"
            )
        document = json.loads(file.read_bytes())
    except DataError:
        raise
    except OSError as error:
        raise DataError(f"cannot read the model file {file}: {error.strerror}.") from None
    except (ValueError, RecursionError):
        raise DataError(
            f"{file} is not a raphson model, or it is cut short: it is not valid JSON."
        ) from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise DataError(f"{file} is not a raphson model file.")
    if document.get("version") != VERSION:
        raise DataError(
            f"{file} has format version {document.get('version')!r}, and this raphson reads "
            f"version {VERSION}. Upgrade raphson to open it."
        )
    try:
        if _checksum(document["model"]) != document["sha256"]:
            raise ValueError("its checksum does not match")
        return _fit(document["model"])
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        why = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise DataError(
            f"{file} has been edited or damaged: {why}. Save the model again."
        ) from None


def _array(saved: Any, shape: tuple[int, ...]) -> Array:
    array = np.array(saved, float)
    if array.shape[: len(shape)] != shape:
        raise ValueError("its arrays do not match its terms")
    return array


def _fit(saved: dict[str, Any]) -> Fit:
    settings = dict(saved["family"])
    family = families.BY_NAME[settings.pop("name")](**settings)
    spec: Spec | MatrixSpec
    if "formula" in saved:
        spec = Spec.from_json(saved["formula"])
        width = len(spec.names)
    else:
        matrix = saved["matrix"]
        labels = matrix["labels"] and tuple(matrix["labels"])
        spec = MatrixSpec(int(matrix["count"]), bool(matrix["intercept"]), labels)
        width = spec.count + spec.intercept
    shape = (*family.shape, width)

    def optional(name: str, shape: tuple[int, ...]) -> Array | None:
        return None if saved[name] is None else _array(saved[name], shape)

    beta, extras = _array(saved["beta"], shape), saved["recipe"]["extras"]
    predictor = Predictor(
        spec,
        family,
        saved["classes"] and tuple(saved["classes"]),
        beta,
        {role: extras[role] for role in ("offset", "exposure") if role in extras},
        optional("direction", shape),
        optional("blind", (width,)),
        float(saved["precision"]),
    )
    run = saved["convergence"]
    rows = tuple(
        Iteration(
            int(nit),
            float(fun),
            float(gap),
            float(size),
            float(step),
            int(nfev),
            float(seconds),
            method,
        )
        for nit, fun, gap, size, step, nfev, seconds, method in run["iterations"]
    )
    result = Result(
        beta.T, **run | {"fun": float(run["fun"]), "gap": float(run["gap"]), "iterations": rows}
    )
    fields: dict[str, Any] = {name: saved[name] for name in _PLAIN}
    fields |= {name: None if saved[name] is None else float(saved[name]) for name in _FLOATS}
    return Fit(
        predictor=predictor,
        estimates=_array(saved["estimates"], shape),
        root=optional("root", (math.prod(shape),)),
        notes=tuple(saved["notes"]),
        convergence=result,
        **fields,
    )
