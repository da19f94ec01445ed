"""An online learner in words and a table."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from raphson.models.layout import Summary, laid_out, number
from raphson.models.telling import largest, telling_words, word_columns

if TYPE_CHECKING:
    from raphson.online.learner import Online

_SHOWN = 60


def gaps(learner: Online) -> str:
    counts = ", ".join(f"{name}: {count:,}" for name, count in learner.missing.most_common(5))
    rows = "1 row was" if learner.left_out == 1 else f"{learner.left_out:,} rows were"
    return f"{rows} left out for missing values ({counts})."


def summarise(learner: Online) -> Summary:
    own, classes = learner.options, learner.classes
    heading = [
        f"Online {own.family.name} model, {own.family.link} link"
        + f": {own.formula}" * bool(own.formula),
        f"{learner.nobs:,} rows, learnt by {own.solver.name}" + f", l2 = {own.l2:g}" * bool(own.l2),
    ]
    notes = [gaps(learner)] * bool(learner.left_out) + [note for note in [learner.disorder] if note]
    if not learner.nobs:
        return laid_out(heading, notes, [], [])
    coef = learner.coef
    if classes and coef.ndim == 2:
        heading.append(f"Reference class: {classes[0]}")
    elif classes:
        heading.append(
            f"Event: {f'any label but {classes[0]}' if classes[1] is None else classes[1]}"
        )
    table, now = np.column_stack([coef]), learner.predictor
    shown = np.flatnonzero(~word_columns(now.spec))
    if len(shown) > _SHOWN:
        notes.append(f"these are the {_SHOWN} largest of {len(shown):,} coefficients; see coef.")
        shown = largest(shown, np.abs(table[shown]).max(axis=1, initial=0), _SHOWN)
    words = telling_words(now.spec, now.beta, now.classes) if table.size else []
    rows = [["", *(map(str, classes[1:]) if classes and coef.ndim == 2 else ["estimate"])]]
    rows += [[str(coef.index[j]), *map(number, table[j].tolist())] for j in shown.tolist()]
    scores = f"Progressive validation: mean loss {number(learner.loss)}"
    if learner.accuracy is not None:
        scores += f"; accuracy {number(learner.accuracy)}"
    return laid_out(heading, notes, rows, words + [scores] * (learner.nobs > 1))
