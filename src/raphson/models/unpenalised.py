"""A quick answer for a large vocabulary without a penalty, where the full verdict is slow."""

from __future__ import annotations

import numpy as np

from raphson.arrays import Array
from raphson.errors import DataError
from raphson.formula.levels import show
from raphson.intake.inputs import Inputs
from raphson.models.telling import vocabularies
from raphson.objectives.likelihood import Likelihood

_MOST = 200  # coefficients of words up to which every diverging one is tracked down
_ADVICE = (
    "Add a penalty, such as l2=1 or l1=1 (--l2 1 on the command line), let cv choose one, "
    "or keep only common words with min_count=."
)


def refuse_undetermined_words(inputs: Inputs, model: Likelihood) -> None:
    """Refuse many words if counting shows that their unpenalised estimate cannot exist."""
    terms, n_rows = vocabularies(inputs.spec), inputs.design.n_rows
    width = sum(vocabulary.width for vocabulary in terms.values())
    if width * model.size <= _MOST * model.width:
        return
    if width >= n_rows:
        raise DataError(
            f"{n_rows:,} rows cannot determine the coefficients of {width:,} words. {_ADVICE}"
        )
    for name, vocabulary in terms.items():
        columns = inputs.values[name].T
        lacking = np.any([columns @ rows == 0 for rows in _outcomes(inputs)], axis=0)
        if len(found := np.flatnonzero(lacking & (columns @ np.ones(n_rows) > 0))):
            raise DataError(
                f"the maximum likelihood estimate does not exist: {len(found):,} of the "
                f"{vocabulary.width:,} columns of {name} "
                f"({show([vocabulary.label(j) for j in found[:4]], 3)}) never occur with some "
                f"outcome, so their coefficients grow without bound. {_ADVICE}"
            )


def _outcomes(inputs: Inputs) -> list[Array]:
    """Masks of rows, each of which a word has to touch for its coefficient to be finite."""
    family, y = inputs.response.family, inputs.response.y
    if family.shape:
        return [y == k for k in range(family.shape[0] + 1)]
    sides = family.sides(y)
    return [sides >= 0, sides <= 0]
