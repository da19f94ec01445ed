"""What every search does first and last: check the call, and fit the chosen model."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from raphson.analysis.refit import Refit
from raphson.errors import ConvergenceError, DataError, MissingDataWarning, warn
from raphson.families import NegativeBinomial
from raphson.models.assemble import fit_request
from raphson.models.fit import Fit
from raphson.selection.scope import Scope

_NOTE = "the p-values and intervals ignore the selection, so they overstate the evidence."


def checked_scope(fit: Fit, criterion: str, most_terms: int, advice: str) -> Scope:
    """The terms to choose among, or a refusal that comes before any work."""
    if not isinstance(fit, Fit):
        raise TypeError(f"selection starts from a fit made by glm, not {type(fit).__name__}")
    if criterion not in ("aic", "bic"):
        raise ValueError(f'criterion must be "aic" or "bic", not {criterion!r}')
    if fit.penalised or fit.recipe["firth"]:
        raise ValueError(
            "AIC and BIC compare maximum likelihood fits, so selection cannot use a penalised or "
            "Firth fit. Fit again without l1, l2 and firth, or choose a penalty with cv."
        )
    if fit.request is None and fit.recipe["extras"].get("cluster", "") is None:
        raise DataError("this needs the cluster, which came as an array and was not saved.")
    if fit.family.name == "tweedie" and not fit.dispersion > 0:
        raise ValueError("Tweedie models are compared by the largest one's dispersion: it has none")
    if (count := len(fit.predictor.spec.terms)) > most_terms:
        raise ValueError(
            f"the fit has {count:,} terms, and this search is limited to {most_terms:,}. {advice}"
        )
    return Scope(fit.predictor.spec)


def chosen_fit(
    fit: Fit, refit: Refit, terms: tuple[str, ...], how: str, moves: dict[str, list[Any]] | None
) -> Fit:
    """The model with these terms, on the rows of ``fit`` and with its options."""
    if fit.request is not None:
        covariance = fit.request.covariance
    else:  # a fit may lack errors because of its verdict, and not by choice
        covariance = fit.covariance or (None if fit.status == "converged" else "auto")
    family = fit.family if fit.se_theta is None else NegativeBinomial(link=fit.family.link)
    inputs = refit.inputs.with_terms(terms)
    if fit.se_theta is not None:
        inputs = replace(inputs, response=replace(inputs.response, family=family))
    request = replace(
        refit.request, family=family, covariance=covariance, max_iter=None, terms=terms
    )
    chosen, alerts = fit_request(request, inputs)
    if chosen.status == "not_converged":
        raise ConvergenceError(chosen.convergence.message, chosen)
    for category, message in alerts:
        if category not in (None, MissingDataWarning):  # the same rows were reported by glm
            assert category is not None
            warn(category, message)
    note = (
        f"{len(terms):,} of {len(fit.predictor.spec.terms):,} terms were chosen by {how}; {_NOTE}"
    )
    scope = request.model if isinstance(request.model, str) else None
    recipe = {**chosen.recipe, "scope": scope, "selection": moves}
    return replace(chosen, notes=(*chosen.notes, note), recipe=recipe)
