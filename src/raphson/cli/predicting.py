"""Predictions for a file of any size, as CSV."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import closing
from functools import partial
from typing import Any

from raphson.cli.arguments import Given, data_file
from raphson.cli.output import as_csv


def predictions(model: Any, given: Given) -> Generator[str]:
    """CSV text with a header and one row for each of the file's, and then at most one warning."""
    from raphson.intake.request import DEFAULT_MEMORY
    from raphson.models.file_predictions import in_pieces

    options = {name: str(given[name]) for name in ("kind", "unseen") if given[name] is not None}
    predict, memory = partial(model.predict, **options), given["memory"] or DEFAULT_MEMORY
    with closing(
        in_pieces(predict, data_file(given), model.predictor.columns({}), memory)
    ) as found:
        for count, values in enumerate(found):
            yield from as_csv(values, model.classes, header=count == 0)
