"""What the summary of a GLM says."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from raphson.arrays import Array
from raphson.intake.request import ROBUST
from raphson.models.layout import Summary, laid_out, number, p_value, total
from raphson.models.telling import largest, telling_words, word_columns

if TYPE_CHECKING:
    from raphson.models.fit import Fit

_MOST_ROWS = 200
_TITLES = {
    ("gaussian", "identity"): "Linear regression",
    ("binomial", "logit"): "Logistic regression",
    ("multinomial", "logit"): "Multinomial logistic regression",
}
_RATIOS = {"logit": "odds ratio", "log": "mean ratio", "cloglog": "hazard ratio"}
_FAMILY_RATIOS = {
    ("binomial", "log"): "risk ratio",
    ("multinomial", "logit"): "relative risk ratio",
    **dict.fromkeys(
        [("poisson", "log"), ("negative_binomial", "log"), ("geometric", "log")], "rate ratio"
    ),
}


def table_columns(fit: Fit, exponentiate: bool, level: float) -> dict[str, Array]:
    """The columns of a fit's table, which a summary can have without loading pandas."""
    coef, se, reach = fit.estimates.ravel(), fit.errors.ravel(), fit.quantile(level)
    with np.errstate(all="ignore"):
        statistic, values = coef / se, np.array([coef, coef - reach * se, coef + reach * se])
        coef, lower, upper = np.exp(values) if exponentiate else values
        errors = {"se": se * coef if exponentiate else se, "statistic": statistic}
        tested = {"p_value": fit.tail(statistic), "lower": lower, "upper": upper}
    return {"coef": coef, **errors, **tested}


def _heading(fit: Fit) -> list[str]:
    family, recipe = fit.family, fit.recipe
    name = family.name.replace("_", " ").capitalize().replace("gaussian", "Gaussian")
    title = _TITLES.get((family.name, family.link), f"{name} regression, {family.link} link")
    if family.name == "tweedie":
        title += f", power {vars(family)['power']:g}"
    if recipe["firth"]:
        title += ", Firth's estimate"
    if fit.penalised:
        title += "".join(f", {name} = {recipe[name]:g}" for name in ("l1", "l2") if recipe[name])
        title += " on standardised columns" * recipe["standardize"]
    facts = [f"{fit.nobs:,} observation{'s' * (fit.nobs != 1)}"]
    if fit.classes:
        role, level = ("reference", fit.classes[0]) if family.shape else ("event", fit.classes[1])
        facts.append(f"{role}: {fit.response} = {level}")
    facts += [f"{role}: {column or 'given'}" for role, column in recipe["extras"].items()]
    status = fit.status.replace("_", " ")
    if fit.convergence.success:
        status += f" ({fit.convergence.message})"
    return [title, *([fit.formula] if fit.formula else []), "; ".join(facts), f"Status: {status}"]


def _unlisted(fit: Fit) -> Array:
    """A mask of the coefficients of words, unless they are few and have errors to show."""
    words = np.broadcast_to(word_columns(fit.predictor.spec), fit.estimates.shape).ravel()
    return np.asarray(words & (not fit.covariance or len(words) > _MOST_ROWS))


def _words(fit: Fit) -> list[str]:
    words = fit.estimates.ravel()[_unlisted(fit)]
    if not len(words):
        return []
    lines = telling_words(fit.predictor.spec, fit.estimates, fit.classes)
    kept = f", of which {np.count_nonzero(words):,} are not zero" * bool(fit.recipe["l1"])
    return [*lines, f"table() has the {len(words):,} coefficients of words{kept}."]


def _cells(fit: Fit, exponentiate: bool, level: float) -> tuple[list[list[str]], list[str]]:
    """The table's header and rows, and a note if rows were left out."""
    table, notes, estimates = table_columns(fit, exponentiate, level), [], fit.estimates.ravel()
    kept = np.flatnonzero(~_unlisted(fit))
    if fit.recipe["l1"] and (zero := estimates[kept] == 0).any():
        notes.append(f"Coefficients that are zero, and not shown: {zero.sum():,} of {len(zero):,}.")
        kept = kept[~zero]
    if len(kept) > _MOST_ROWS:
        size = np.abs(table["statistic"] if fit.covariance else estimates)[kept]
        size = np.where(np.isinf(estimates[kept]), np.inf, np.nan_to_num(size))
        notes.append(
            f"Shown are the {_MOST_ROWS} of {len(kept):,} coefficients that are largest"
            f"{' for their errors' * bool(fit.covariance)}; table() has them all."
        )
        kept = largest(kept, size, _MOST_ROWS)
    letter = "t" if fit.family.has_dispersion else "z"
    family = fit.family
    ratio = _FAMILY_RATIOS.get((family.name, family.link), _RATIOS.get(family.link))
    title = (ratio or "exp(estimate)") if exponentiate else "estimate"
    ends = [f"{50 + side * 50 * level:.10g}%" for side in (-1, 1)]
    rows = [["", title, "std. error", letter, "p-value", *ends]]
    aliased, previous = set(fit.aliased), None
    terms, indent = fit.terms, "  " * bool(family.shape)
    for place in kept.tolist():
        coef, se, statistic, p, lower, upper = (float(column[place]) for column in table.values())
        outcome, term = place // len(terms), terms[place % len(terms)]
        if family.shape and fit.classes and outcome != previous:
            rows.append([f"{fit.response} = {fit.classes[outcome + 1]}", *[""] * 6])
            previous = outcome
        shown = number(coef) or ("aliased" if term in aliased else "undetermined")
        score = (
            ""
            if math.isnan(statistic)
            else f"{statistic:.2f}"
            if abs(statistic) < 1e6
            else f"{statistic:.1e}"
        )
        rows.append(
            [indent + term, shown, number(se), score, p_value(p), number(lower), number(upper)]
        )
    return [row if fit.covariance else row[:2] for row in rows] * (len(rows) > 1), notes


def _least_squares(fit: Fit) -> list[str]:
    line = f"Residual standard error {number(math.sqrt(fit.dispersion)) or 'not defined'}"
    if math.isnan(fit.r_squared):
        return [line]
    line += f"; R-squared {fit.r_squared:.4f}"
    if math.isnan(fit.f_statistic):
        return [line]
    line += f", adjusted {fit.adj_r_squared:.4f}"
    if fit.covariance in ROBUST:  # F assumes the constant variance that these errors doubt
        return [line]
    df = fit.df_null - fit.df_resid
    p = p_value(special.fdtrc(df, fit.df_resid, fit.f_statistic))
    return [line, f"F {total(fit.f_statistic)} on {df:,} and {fit.df_resid:,} df; p-value {p}"]


def _figures(fit: Fit) -> list[str]:
    null_df = fit.df_null
    deviance, null = total(fit.deviance), total(fit.null_deviance)
    # A penalised coefficient is less than one degree of freedom, so counting them would mislead.
    if fit.penalised:
        lines, criteria = [f"Deviance {deviance} without the penalty; null deviance {null}"], ""
    else:
        lines = [
            f"Deviance {deviance} on {fit.df_resid:,} df; null deviance {null} on {null_df:,} df"
        ]
        criteria = f"; AIC {total(fit.aic)}; BIC {total(fit.bic)}"
    if not math.isnan(fit.loglik):
        lines.append(f"Log-likelihood {total(fit.loglik)}{criteria}")
    if (fit.family.name, fit.family.link) == ("gaussian", "identity"):
        lines += _least_squares(fit)
    elif fit.family.has_dispersion:
        lines.append(f"Dispersion {number(fit.dispersion) or 'not defined'} (Pearson)")
    if fit.theta is not None and math.isfinite(fit.theta):
        how = "fixed" if fit.se_theta is None else f"std. error {number(fit.se_theta)}"
        lines.append(f"Theta {number(fit.theta)} ({how})")
    if fit.covariance not in (None, "expected"):
        clustered = ", clustered" * ("cluster" in fit.recipe["extras"])
        lines.append(f"Covariance: {fit.covariance}{clustered}")
    return lines


def summarise(fit: Fit, exponentiate: bool, level: float) -> Summary:
    rows, omitted = _cells(fit, exponentiate, level)
    return laid_out(_heading(fit), fit.notes, rows, omitted + _words(fit) + _figures(fit))
