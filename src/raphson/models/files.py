"""Model files: strict, versioned JSON with a checksum. Reading one runs no code from it.

A field's form is a type, a tuple of choices, a list of one form, or a dict of forms.
"""

from __future__ import annotations

import base64
import hashlib
import json
import math
import os
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.errors import DataError
from raphson.runtime import atomic_writer

FORMAT, VERSION = "raphson-model", 1
LARGEST_FILE = 2**30  # bytes; the covariance of 6,000 coefficients takes less than half
_MOST_SPELLED = 100  # cells of a packed array that are written as numbers all the same

# The module whose ``restore`` rebuilds each kind of model.
_KINDS = {"glm": "models", "svm": "margins", "mlp": "networks", "online": "online"}


def spelled(value: Any) -> Any:
    """JSON has no infinity or NaN, so they are written as the strings that ``float`` reads."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, np.ndarray):
        if np.isfinite(value).all():
            return value.tolist()
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [spelled(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def packed(array: Array) -> Any:
    """A large array as its bytes, which take half the room of digits and a fraction of the time."""
    if array.size <= _MOST_SPELLED:
        return spelled(array)
    cells = base64.b64encode(array.astype("<f8", copy=False).tobytes())
    return {"shape": list(array.shape), "float64": cells.decode()}


def unpacked(saved: Any) -> Array:
    """What ``spelled`` or ``packed`` wrote."""
    if not isinstance(saved, dict):
        return np.array(saved, float)
    cells = np.frombuffer(base64.b64decode(saved["float64"]), "<f8")
    return cells.astype(float).reshape(saved["shape"])


def _text(model: Any) -> str:
    return json.dumps(model, sort_keys=True, allow_nan=False)


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def write_model(model: dict[str, Any], path: str | os.PathLike[str]) -> None:
    """Save a model's fields, among which is its ``kind``."""
    text = _text(model)
    head = json.dumps({"format": FORMAT, "version": VERSION, "sha256": _checksum(text)})
    with atomic_writer(path) as file:
        file.write(f'{head[:-1]}, "model": {text}}}\n')


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that ``save`` wrote. Anything else raises DataError."""
    file = Path(path).expanduser()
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
    except ValueError, RecursionError:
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
        if _checksum(_text(document["model"])) != document["sha256"]:
            raise ValueError("its checksum does not match")
        if (kind := document["model"]["kind"]) not in _KINDS:
            raise ValueError(f"it holds a model of the unknown kind {kind!r}")
        return import_module(f"raphson.{_KINDS[kind]}.storage").restore(document["model"])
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


def has_form(value: Any, form: Any) -> bool:
    if isinstance(form, tuple):
        return any(has_form(value, choice) for choice in form)
    if isinstance(form, list):
        return type(value) is list and all(has_form(item, form[0]) for item in value)
    if isinstance(form, dict):
        same_keys = type(value) is dict and value.keys() == form.keys()
        return same_keys and all(has_form(value[key], form[key]) for key in form)
    return type(value) is form if isinstance(form, type) else bool(value == form)


def check(condition: object, name: str) -> None:
    if not condition:
        raise ValueError(f'its "{name}" is impossible')


def checked_fields(saved: Any, forms: dict[str, Any]) -> dict[str, Any]:
    for name, form in forms.items():
        check(has_form(saved[name], form), name)
    return {name: saved[name] for name in forms}


def checked_array(saved: Any, name: str, shape: tuple[int, ...]) -> Array:
    array = unpacked(saved[name])
    check(array.shape == shape, name)
    return array
