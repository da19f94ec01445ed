"""What the summary of a support vector machine says."""

from __future__ import annotations

import numpy as np

from raphson.margins.fit import SVMFit
from raphson.models.layout import Summary, laid_out, number, total
from raphson.models.telling import largest, telling_words, word_columns

_MOST_ROWS = 200


def _heading(fit: SVMFit) -> list[str]:
    classes = fit.classes
    sides = f"{len(classes)} classes, each against the rest"
    facts = [
        f"{fit.nobs:,} observations",
        f"positive: {fit.response} = {classes[1]}" if len(classes) == 2 else sides,
        *(f"{role}: {column or 'given'}" for role, column in fit.extras),
    ]
    return [
        f"Linear support vector machine, {fit.loss.replace('_', ' ')} loss, l2 = {fit.l2:g}",
        *filter(None, [fit.formula]),
        "; ".join(facts),
        f"Status: {fit.status.replace('_', ' ')} ({fit.convergence.message})",
    ]


def summarise(fit: SVMFit) -> Summary:
    spec, estimates = fit.predictor.spec, np.atleast_2d(fit.estimates)
    shown = np.flatnonzero(~word_columns(spec))
    figures = telling_words(spec, fit.estimates, fit.classes)
    if len(shown) > _MOST_ROWS:
        figures.append(
            f"Shown are the {_MOST_ROWS} of {len(shown):,} terms with the largest coefficients; "
            "table() has them all."
        )
        shown = largest(shown, np.abs(estimates[:, shown]).max(axis=0), _MOST_ROWS)
    header = ["", *(["estimate"] if len(estimates) == 1 else map(str, fit.classes))]
    rows = [[fit.terms[j], *map(number, estimates[:, j])] for j in shown]
    if fit.class_weight:
        pairs = zip(fit.classes, fit.class_weight, strict=True)
        figures.append(f"Class weights: {', '.join(f'{c} {number(w)}' for c, w in pairs)}")
    figures.append(f"Objective {total(fit.objective)}; support vectors {fit.n_support:,}")
    return laid_out(_heading(fit), fit.notes, [header, *rows] if rows else [], figures)
