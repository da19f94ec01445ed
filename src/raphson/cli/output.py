"""Results for other programs: a fit as JSON, predictions as CSV, and where they may be written."""

from __future__ import annotations

import csv
import io
import json
import math
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from raphson.errors import DataError

FIGURES = ("loglik", "deviance", "null_deviance", "aic", "bic", "dispersion")
COUNTS = ("nobs", "df_resid", "rank")
ROWS_AT_ONCE = 50_000


def as_json(fit: Any) -> str:
    """One strict JSON object. A number that is not finite is null."""
    report = {
        "status": fit.status,
        **{name: _by_term(getattr(fit, name)) for name in ("coef", "se", "p_value")},
        "diverging": list(fit.diverging),
        "aliased": list(fit.aliased),
        "classes": None if fit.classes is None else list(fit.classes),
        **{name: _count(getattr(fit, name)) for name in COUNTS},
        **{name: _finite(getattr(fit, name)) for name in FIGURES},
    }
    return json.dumps(report, indent=2, allow_nan=False)


def _finite(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def _count(value: float | None) -> float | None:
    number = _finite(value)
    return int(number) if number is not None and number.is_integer() else number


def _by_term(values: Any) -> dict[str, Any]:
    if values.ndim == 2:
        return {str(term): _by_term(row) for term, row in values.iterrows()}
    return {str(term): _finite(value) for term, value in values.items()}


def as_csv(predictions: Any, classes: Sequence[Any] | None) -> Iterator[str]:
    """Pieces of a CSV file with a header and one row for each prediction."""
    if predictions.ndim == 1:
        header, predictions = ["prediction"], predictions[:, None]
    else:
        # Linear predictors may leave out the first class, which is the reference.
        header = list(classes or ())[-predictions.shape[1] :]
    yield _lines([header])
    for start in range(0, len(predictions), ROWS_AT_ONCE):
        yield _lines(predictions[start : start + ROWS_AT_ONCE].tolist())


def _lines(rows: list[list[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        # A spreadsheet would run such text as a formula; an apostrophe keeps it text.
        value = value.replace("\r\n", "\n").replace("\r", "\n")
        return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
    return "NaN" if value != value else value


def check_destination(path: str, inputs: Sequence[str]) -> None:
    """Refuse, before any work, a path that cannot be written or that is one of the inputs."""
    from raphson.tables.files import expand

    folder = os.path.dirname(os.path.realpath(path))
    if os.path.isdir(path) or not os.path.basename(path):
        raise DataError(f"Cannot write {path!r}: it names a folder, not a file.")
    if not os.path.isdir(folder):
        raise DataError(f"Cannot write {path!r}: there is no folder {folder!r}.")
    if not os.path.isfile(path):
        return
    for source in (name for pattern in inputs for name in expand(pattern)):
        with suppress(OSError):  # An input that cannot be examined is reported when it is read.
            status = os.fstat(sys.stdin.fileno()) if source == "-" else os.stat(source)
            if os.path.samestat(status, os.stat(path)):
                raise DataError(f"Will not overwrite {path!r}, which is an input to this command.")
