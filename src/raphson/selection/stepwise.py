"""Stepwise selection, with the moves that R's ``step`` makes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

from raphson.analysis.refit import refitted
from raphson.models.fit import Fit
from raphson.selection.candidates import TIE, Candidate, Candidates
from raphson.selection.choice import checked_scope, chosen_fit

MOST_TERMS = 2000


def step(
    fit: Fit,
    direction: str = "backward",
    criterion: str = "aic",
    start: str | Iterable[str] | None = None,
    *,
    data: Any = None,
) -> Fit:
    """Drop or add one term at a time, for as long as the best such move lowers the criterion.

    Every candidate is fitted to the rows of ``fit``. The result's ``selection`` lists the moves.

    Args:
        fit: The largest model: only its terms can be chosen.
        direction: ``"backward"``, ``"forward"`` or ``"both"``.
        criterion: ``"aic"`` or ``"bic"``.
        start: A formula or a list of terms; by default none going forward, and otherwise all.
        data: The fitted table or ``(X, y)``, which a loaded fit lacks.
    """
    if direction not in ("backward", "forward", "both"):
        raise ValueError(f'direction must be "backward", "forward" or "both", not {direction!r}')
    scope = checked_scope(fit, criterion, MOST_TERMS, "For so many, use a lasso: see cv.")
    if start is not None:
        terms = scope.read(start)
    else:
        terms = frozenset() if direction == "forward" else scope.all
    with refitted(fit, data) as refit:
        models = Candidates(fit, refit, scope)
        first = models.largest if terms == scope.all else models.fit(terms, models.largest)
        if not math.isfinite(models.criterion(first, criterion)):
            raise ValueError(
                f"the starting model has no {criterion.upper()}: it has as many coefficients as "
                'rows, or gives some row no valid mean. Use direction="forward" or another start.'
            )
        path = list(_walk(models, first, direction, criterion))
        moves = _record(models, path, criterion)
        how = f"{'stepwise' if direction == 'both' else direction} selection on {criterion.upper()}"
        return chosen_fit(fit, refit, scope.named(path[-1].terms), how, moves)


def _walk(
    models: Candidates, first: Candidate, direction: str, criterion: str
) -> Iterator[Candidate]:
    scope = models.scope
    current: Candidate | None = first
    tried: dict[int, Candidate] = {}
    while current is not None:
        yield current
        inside, outside = sorted(current.terms), sorted(scope.all - current.terms)
        drops = [k for k in inside if not scope.above[k] & current.terms]
        adds = [k for k in outside if scope.below[k] <= current.terms]
        drops, adds = drops * (direction != "forward"), adds * (direction != "backward")
        current = _without_redundant(models, current, drops) or _best_neighbour(
            models, current, drops + adds, criterion, tried
        )


def _without_redundant(
    models: Candidates, current: Candidate, drops: list[int]
) -> Candidate | None:
    """The model less its last term that adds nothing to the rank, if it has one."""
    if models.has_aliases(current):
        for k in reversed(drops):
            if (smaller := models.fit(current.terms - {k}, current)).rank == current.rank:
                return smaller
    return None


def _best_neighbour(
    models: Candidates,
    current: Candidate,
    moves: list[int],
    criterion: str,
    tried: dict[int, Candidate],
) -> Candidate | None:
    """The best model one move away, if it is better. ``tried`` keeps each term's last trial.

    No model fits better than one that contains it. So a term that was costly to drop from a
    larger model needs no further fits, until the other moves become as costly.
    """

    def bound(k: int) -> float:
        terms = current.terms ^ {k}
        known = (models.largest, current, tried.get(k, current))
        misfit = max(model.misfit for model in known if terms <= model.terms)
        return misfit + models.charge(models.least_rank(terms), criterion)

    now = least = models.criterion(current, criterion)
    scores: dict[int, float] = {}
    for lowest, k in sorted((bound(k), k) for k in moves):
        if lowest > least + TIE:
            break
        tried[k] = models.fit(current.terms ^ {k}, current)
        if tried[k].rank != current.rank:
            scores[k] = models.criterion(tried[k], criterion)
            least = min(least, scores[k])
    if least >= now - TIE:
        return None
    return next(tried[k] for k in moves if scores.get(k, math.inf) <= least + TIE)


def _record(models: Candidates, path: list[Candidate], criterion: str) -> dict[str, list[Any]]:
    pairs = list(pairwise(path))
    return {
        "move": ["start", *("add" if old.terms < new.terms else "drop" for old, new in pairs)],
        "term": ["", *(models.scope.named(old.terms ^ new.terms)[0] for old, new in pairs)],
        "df": [0, *(abs(new.rank - old.rank) for old, new in pairs)],
        "deviance": [float(model.deviance) for model in path],
        "criterion": [float(models.criterion(model, criterion)) for model in path],
    }
