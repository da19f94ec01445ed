"""Every subset of a few terms of a least-squares fit, scored at once with no compiled code."""

from __future__ import annotations

import numpy as np

from raphson.arrays import Array


def shortlist(largest: Array, owners: Array, below: Array, charge: float) -> Array:
    """As ``sweeps.shortlist``. Each term in turn doubles the models, and leaves their matrices."""
    models, ranks = largest[None], np.zeros(1, int)
    for k in range(len(below)):
        width, without = np.count_nonzero(owners == 1 << k), models
        for _ in range(width):
            column = without[:, 1:, :1]
            without = without[:, 1:, 1:] - column / without[:, :1, :1] * column.transpose(0, 2, 1)
        models = np.concatenate([without, models[:, width:, width:]])
        ranks = np.concatenate([ranks, ranks + width])
    bits = np.arange(len(models))[:, None]
    has = bits >> np.arange(len(below)) & 1
    lacking = (has * (below & ~bits)).any(axis=1)
    misfits = np.where(lacking, np.inf, np.log(-models[:, 0, 0]))
    by_size = np.where(has.sum(axis=1) == np.arange(len(below) + 1)[:, None], misfits, np.inf)
    return np.append(by_size.argmin(axis=1), (misfits + charge * ranks).argmin())
