"""From what the user passed to the complete, checked rows of one batch."""

from __future__ import annotations

from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.errors import DataError
from raphson.formula.rows import Rows, union
from raphson.intake.extras import RULES, read_extra
from raphson.intake.response import require
from raphson.tables import Labels, Table, open_table


def response_table(y: Any) -> Table:
    if getattr(y, "ndim", 1) == 2 and y.shape[1] == 1:
        y = np.asarray(y)[:, 0]
    return open_table({"y": y})


def narrow(
    rows: Rows, given: Mapping[str, Any], table: Table | None
) -> tuple[dict[str, Array], dict[str, int], int]:
    """Keep the complete rows of positive weight, once the model's columns have been read.

    Gives their weights and offsets by role, the gaps by column, and the rows that had any.
    """
    for key, column in rows.columns.items():
        if isinstance(column, Labels) and column.levels == ("NA",):  # alone, it is no country
            rows.columns[key] = Labels(np.full(rows.count, -1, np.int32), ())
    masks, extras = rows.missing(), {}
    for role, source in given.items():
        values, title, locate = read_extra(role, source, table, rows.count)
        rule, test = RULES[role]
        gaps = np.isnan(values) & isinstance(source, str)
        require(gaps | (np.isfinite(values) & test(values)), values, title, rule, locate)
        extras[role] = values
        if gaps.any():
            masks[source] = gaps
    missing = reduce(union, masks.values(), None)
    if missing is not None and table is None:
        raise DataError(f"y is missing in row {missing.argmax()} (counting from 0).")
    dropped = union(missing, extras["weights"] == 0 if "weights" in extras else None)
    if dropped is not None and dropped.any():
        rows.keep(np.flatnonzero(~dropped))
        extras = {role: values[~dropped] for role, values in extras.items()}
    counts = {name: int(mask.sum()) for name, mask in masks.items()}
    return extras, counts, 0 if missing is None else int(missing.sum())
