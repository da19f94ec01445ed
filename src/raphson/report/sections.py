"""What each part of the report says."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

import raphson.plots as plots
from raphson.formula import Spec
from raphson.models.fit import Fit
from raphson.models.layout import number
from raphson.models.listings import profile_listing
from raphson.models.telling import vocabularies
from raphson.plots.coefficients import MOST_TERMS, height
from raphson.plots.rows import Observed
from raphson.report.markup import gallery, picture, sheet, table, tag

_MOST_EFFECTS = 8
_MOST_ITERATIONS = 30
_VERDICTS = {
    "converged": ("Converged", "These estimates are the optimum."),
    "separated": (
        "Separated: no finite estimate exists",
        "Terms that diverge are infinite or undetermined. The others are those of the limiting "
        "model.",
    ),
    "boundary": (
        "The optimum is on a boundary",
        "These estimates are the best that the model allows, and they lie on its edge.",
    ),
    "not_converged": (
        "Not converged",
        "These numbers are where the solver stopped. They are not the optimum: do not use them.",
    ),
}
_RESIDUALS = (
    "The red line joins the means of bins. A bend suggests a missing term or another link.",
    "Points follow the line if residuals are normal, which small counts and classes never are.",
    "For a continuous response, a slope suggests that the variance is not the family's.",
    "Rows that lie far to the right and far from zero move the estimates most.",
)


def verdict(fit: Fit) -> str:
    title, meaning = _VERDICTS[fit.status]
    notes = list(fit.notes)
    if fit.penalised:
        notes.append("The penalty shrinks these estimates towards zero.")
    if fit.recipe["firth"]:
        notes.append("These are Firth's estimates, which maximise a penalised likelihood.")
    listed = "".join(tag("li", note[:1].upper() + note[1:]) for note in notes)
    body = tag("h1", title) + tag("p", meaning) + f"<ul>{listed}</ul>" * bool(notes)
    return f'<header class="{fit.status}">{body}</header>'


def estimates(fit: Fit, exponentiate: bool, level: float, profile: pd.DataFrame | None) -> str:
    said_above = replace(fit, notes=())
    parts = [said_above.summary(exponentiate=exponentiate, level=level).html]
    if profile is not None:
        parts.append(profile_listing(profile, level, exponentiate).html)
    ax = sheet(height(min(fit.estimates.size, MOST_TERMS)))
    plots.forest(fit, exponentiate=exponentiate, level=level, limits=profile, ax=ax)
    kind = "profile-likelihood" if profile is not None else "Wald" if fit.covariance else "no"
    return "".join(parts) + gallery([picture(ax, f"Coefficients, with {kind} intervals.")])


def penalty(validation: Any) -> str:
    pictures = [
        picture(plots.cv(validation, ax=sheet()), "The band is one standard error either side."),
        picture(plots.path(validation, ax=sheet()), "Coefficients as the penalty weakens."),
    ]
    return str(validation.summary().html) + gallery(pictures)


def diagnostics(rows: Observed) -> str:
    fit, y = rows.fit, rows.inputs.response.y
    pictures: list[str] = []
    if not fit.family.shape:
        panels = plots.residuals(fit, data=rows, ax=[sheet() for _ in _RESIDUALS])
        pictures += map(picture, panels.flat, _RESIDUALS, strict=True)
    own = "On the fitted rows, which flatter a model."
    ax = plots.calibration(fit, data=rows, ax=sheet())
    pictures.append(picture(ax, f"Calibration in bins of equal weight, with 95% intervals. {own}"))
    if fit.family.shape or (fit.family.name == "binomial" and y.min() < 1 and y.max() > 0):
        pictures.append(picture(plots.roc(fit, data=rows, ax=sheet()), f"ROC curve. {own}"))
    return gallery(pictures)


def _columns_by_strength(fit: Fit) -> list[str]:
    """The columns in the model, by how far their coefficients are from zero."""
    spec = fit.predictor.spec
    with np.errstate(all="ignore"):
        scores = np.abs(fit.estimates / fit.errors if fit.covariance else fit.estimates)
    scores = np.atleast_2d(np.nan_to_num(scores)).max(axis=0)
    scores[np.isin(fit.terms, fit.diverging)] = np.inf
    sizes = [scores[at].max(initial=0) for at in spec.terms.values()]
    if isinstance(spec, Spec):
        uses = [
            [name for key in term for name in spec.predictors[key].expression.columns]
            * (term[0] not in spec.vocabularies)
            for term in spec.structure
            if term
        ]
    else:
        uses = [[name] for name in spec.terms]
    order = np.argsort(-np.array(sizes), kind="stable")
    return list(dict.fromkeys(name for j in order if sizes[j] > 0 for name in uses[j]))


def effects(rows: Observed, level: float) -> str:
    names = _columns_by_strength(rows.fit)
    if not names:
        return ""
    said = "The fitted mean as one column varies and the others keep typical values."
    said += " Texts are empty." * bool(vocabularies(rows.fit.predictor.spec))
    said += f" Any bands are {100 * level:g}% intervals." * bool(rows.fit.covariance)
    if len(names) > _MOST_EFFECTS:
        said += f" Shown are the {_MOST_EFFECTS} strongest of {len(names):,} columns."
    pictures = [
        picture(plots.effect(rows.fit, name, level=level, data=rows, ax=sheet(3.2)))
        for name in names[:_MOST_EFFECTS]
    ]
    return tag("p", said) + gallery(pictures)


def convergence(fit: Fit) -> str:
    result = fit.convergence
    said = f"Solver: {result.message}." if result.success else "The solver stopped short."
    if np.isfinite(result.gap):
        said += f" The objective is an estimated {abs(result.gap):.2g} above its least value."
    steps = result.iterations[-_MOST_ITERATIONS:]
    if len(steps) < len(result.iterations):
        said += f" The table has the last {len(steps)} iterations."
    rows = [(s.nit, s.method, f"{s.fun:.10g}", number(s.gap, 2), number(s.step, 2)) for s in steps]
    parts = [tag("p", said)]
    if rows:
        parts.append(table(("iteration", "method", "objective", "gap", "step"), rows))
    if sum(0 < step.gap < np.inf for step in result.iterations) > 1:
        ax = plots.gap(result, ax=sheet(3.2))
        parts.append(gallery([picture(ax, "How far above its least value the objective was.")]))
    return "".join(parts)
