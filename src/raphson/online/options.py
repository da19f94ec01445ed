"""An online learner's settings, checked."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import raphson.families as families
from raphson.families import Binomial, Family, Multinomial, NegativeBinomial
from raphson.formula.grammar import parse
from raphson.intake.response import MOST_CLASSES
from raphson.margins.hinge import Hinge
from raphson.optimize import solvers
from raphson.optimize.stochastic import AdaGrad, Stochastic
from raphson.tables import Level
from raphson.tables.stored import as_level


@dataclass(frozen=True)
class Options:
    formula: str | None
    family: Family
    l2: float
    classes: tuple[Level, ...] | None
    intercept: bool
    solver: Stochastic

    def __post_init__(self) -> None:
        if self.formula is not None:
            parse(self.formula)
            if not self.intercept:
                raise ValueError('with a formula, write "y ~ 0 + ..." to leave out the intercept')
        if not (isinstance(self.l2, Real) and 0 <= self.l2 < math.inf):
            raise ValueError(f"l2 must be a number, zero or more, not {self.l2!r}")
        if self.classes is not None:
            if not isinstance(self.family, Binomial | Hinge | Multinomial):
                raise ValueError(f"a {self.family.name} model has no classes")
            most = MOST_CLASSES if isinstance(self.family, Multinomial) else 2
            if not 2 <= len(set(self.classes)) == len(self.classes) <= most:
                count = "two" if most == 2 else f"from 2 to {most:,}"
                raise ValueError(f"classes must list {count} different labels")


def labels(classes: Iterable[Any] | None) -> tuple[Level, ...] | None:
    if isinstance(classes, str | set | frozenset):
        raise ValueError("classes must be a list of labels, with the reference or non-event first")
    return None if classes is None else tuple(map(as_level, classes))


def family_of(family: str | Family, link: str | None) -> Family:
    """A row's predictor can stray anywhere, so only links that are valid everywhere will do."""
    if family in ("hinge", "squared_hinge"):
        family = Hinge(squared=family == "squared_hinge")
    chosen = families.resolve(family, link)
    if isinstance(family, str) and link is None and chosen.links[0] == "inverse":
        chosen = families.resolve(family, "log")
    if isinstance(chosen, NegativeBinomial) and chosen.theta is None:
        raise ValueError("a stream needs theta in advance: rp.families.NegativeBinomial(theta=...)")
    if not isinstance(chosen, Multinomial) and chosen.rowwise is None:
        raise ValueError(
            f"a stream cannot be learnt with the {chosen.link} link. Use identity for gaussian, "
            "logit for classes or log for a positive response; or fit with rp.glm"
        )
    return chosen


def solver_of(solver: str | solvers.Solver) -> Stochastic:
    chosen = solvers.resolve(solver) or AdaGrad()
    if not isinstance(chosen, Stochastic):
        raise ValueError(f"the {chosen.name} solver needs all the rows: use sgd, adagrad or adam")
    unusable = {
        "epochs": chosen.epochs not in (None, 1),
        "batch": chosen.batch not in (None, 1),
        "radius": chosen.bounded,
        "a share as average": chosen.average not in (None, 0, 1),
        'the "linear" schedule': chosen.schedule == "linear",
        "a function as schedule": callable(chosen.schedule),
    }
    for setting, given in unusable.items():
        if given:
            raise ValueError(
                f"a stream is learnt once, a row at a time, and has no known end, and its "
                f"settings are saved: leave out {setting}"
            )
    return chosen
