"""A fit as text and as HTML."""

from __future__ import annotations

import math
import textwrap
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

if TYPE_CHECKING:
    from raphson.models.fit import Fit

_MOST_ROWS = 200
_TITLES = {
    ("gaussian", "identity"): "Linear regression",
    ("binomial", "logit"): "Logistic regression",
    ("multinomial", "logit"): "Multinomial logistic regression",
}


class Summary(str):
    """Text that prints as it is at a prompt, and as a table in a notebook."""

    html: str = ""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.html


def printable(text: object) -> str:
    """Users' text with anything that a terminal would act on spelled out."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def _number(value: float, digits: int = 4) -> str:
    if not math.isfinite(value):
        return "" if math.isnan(value) else f"{value:+}"
    if value == 0 or not 1e-4 <= abs(value) < 1e7:
        return f"{value:.{digits - 1}e}" if value else "0"
    return f"{value:.{max(digits - 1 - math.floor(math.log10(abs(value))), 0)}f}"


def _total(value: float) -> str:
    return f"{value:,.2f}" if 10 <= abs(value) < 1e12 else _number(value) or "not defined"


def _p(value: float) -> str:
    if math.isnan(value):
        return ""
    return f"{value:.4f}" if value >= 1e-4 else f"{value:.0e}" if value >= 1e-16 else "<1e-16"


def _heading(fit: Fit) -> list[str]:
    family, recipe = fit.family, fit.recipe
    name = family.name.replace("_", " ").capitalize().replace("gaussian", "Gaussian")
    title = _TITLES.get((family.name, family.link), f"{name} regression, {family.link} link")
    if family.name == "tweedie":
        title += f", power {vars(family)['power']:g}"
    if recipe["firth"]:
        title += ", Firth's estimate"
    if recipe["l2"]:
        title += f", l2 = {recipe['l2']:g}" + " on standardised columns" * recipe["standardize"]
    facts = [f"{fit.nobs:,} observation{'s' * (fit.nobs != 1)}"]
    if fit.classes:
        role, level = ("reference", fit.classes[0]) if family.shape else ("event", fit.classes[1])
        facts.append(f"{role}: {fit.response} = {level}")
    facts += [f"{role}: {column or 'given'}" for role, column in recipe["extras"].items()]
    status = fit.status.replace("_", " ")
    if fit.convergence.success:
        status += f" ({fit.convergence.message})"
    return [title, *([fit.formula] if fit.formula else []), "; ".join(facts), f"Status: {status}"]


def _cells(fit: Fit) -> tuple[list[list[str]], list[str]]:
    """The table's header and rows, and a note if rows were left out."""
    table, notes = fit.table(), []
    if len(table) > _MOST_ROWS:
        size = table["statistic" if fit.covariance else "coef"].abs().to_numpy()
        size = np.where(np.isinf(table["coef"]), np.inf, np.nan_to_num(size))
        notes.append(
            f"Shown are the {_MOST_ROWS} of {len(table):,} coefficients that are largest"
            f"{' for their errors' * bool(fit.covariance)}; table() has them all."
        )
        table = table.iloc[np.sort(np.argsort(-size, kind="stable")[:_MOST_ROWS])]
    letter = "t" if fit.family.has_dispersion else "z"
    rows = [["", "estimate", "std. error", letter, "p-value", "2.5%", "97.5%"]]
    aliased, previous = set(fit.aliased), None
    label: Any
    for label, coef, se, statistic, p, lower, upper in table.itertuples():
        if fit.family.shape:
            if label[0] != previous:
                rows.append([f"{fit.response} = {label[0]}", *[""] * 6])
            previous, term, indent = label[0], label[1], "  "
        else:
            term, indent = label, ""
        shown = _number(coef) or ("aliased" if term in aliased else "undetermined")
        score = (
            ""
            if math.isnan(statistic)
            else f"{statistic:.2f}"
            if abs(statistic) < 1e6
            else f"{statistic:.1e}"
        )
        rows.append(
            [indent + term, shown, _number(se), score, _p(p), _number(lower), _number(upper)]
        )
    return [row if fit.covariance else row[:2] for row in rows] * (len(rows) > 1), notes


def _least_squares(fit: Fit, null_df: int) -> list[str]:
    line = f"Residual standard error {_number(math.sqrt(fit.dispersion)) or 'not defined'}"
    if not fit.null_deviance > 0:
        return [line]
    line += f"; R-squared {1 - fit.deviance / fit.null_deviance:.4f}"
    df = null_df - fit.df_resid
    if fit.recipe["l2"] or df == 0 or not fit.dispersion > 0:
        return [line]
    ratio = max(fit.null_deviance - fit.deviance, 0) / df / fit.dispersion
    p = _p(special.fdtrc(df, fit.df_resid, ratio))
    return [
        f"{line}, adjusted {1 - fit.dispersion * null_df / fit.null_deviance:.4f}",
        f"F {_total(ratio)} on {df:,} and {fit.df_resid:,} df; p-value {p}",
    ]


def _figures(fit: Fit) -> list[str]:
    null_df = (fit.nobs - fit.predictor.spec.intercept) * math.prod(fit.family.shape)
    deviance, null = _total(fit.deviance), _total(fit.null_deviance)
    # A penalised coefficient is less than one degree of freedom, so counting them would mislead.
    if fit.recipe["l2"]:
        lines, criteria = [f"Deviance {deviance} without the penalty; null deviance {null}"], ""
    else:
        lines = [
            f"Deviance {deviance} on {fit.df_resid:,} df; null deviance {null} on {null_df:,} df"
        ]
        criteria = f"; AIC {_total(fit.aic)}; BIC {_total(fit.bic)}"
    if not math.isnan(fit.loglik):
        lines.append(f"Log-likelihood {_total(fit.loglik)}{criteria}")
    if (fit.family.name, fit.family.link) == ("gaussian", "identity"):
        lines += _least_squares(fit, null_df)
    elif fit.family.has_dispersion:
        lines.append(f"Dispersion {_number(fit.dispersion) or 'not defined'} (Pearson)")
    if fit.theta is not None and math.isfinite(fit.theta):
        how = "fixed" if fit.se_theta is None else f"std. error {_number(fit.se_theta)}"
        lines.append(f"Theta {_number(fit.theta)} ({how})")
    if fit.covariance not in (None, "expected"):
        lines.append(f"Covariance: {fit.covariance}")
    return lines


def summarise(fit: Fit) -> Summary:
    heading, figures = [printable(line) for line in _heading(fit)], _figures(fit)
    rows, omitted = _cells(fit)
    rows = [[printable(cell) for cell in row] for row in rows]
    notes = [printable(f"Note: {note}") for note in fit.notes]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in rows
    ]
    wrapped = [
        textwrap.fill(note, 88, subsequent_indent="  ", break_on_hyphens=False) for note in notes
    ]
    blocks = [heading, wrapped, table + omitted, figures]
    summary = Summary("\n\n".join("\n".join(block) for block in blocks if block))

    def paragraph(lines: list[str]) -> str:
        return f"<p>{'<br>'.join(map(escape, lines))}</p>" if lines else ""

    def line(row: list[str], tag: str) -> str:
        first = f'<th style="text-align:left;white-space:pre">{escape(row[0])}</th>'
        return f"<tr>{first}{''.join(f'<{tag}>{escape(c)}</{tag}>' for c in row[1:])}</tr>"

    head = "".join(line(row, "th") for row in rows[:1])
    body = "".join(line(row, "td") for row in rows[1:])
    summary.html = (
        f'<div class="tex2jax_ignore mathjax_ignore"><h4>{escape(heading[0])}</h4>'
        f"{paragraph(heading[1:])}{paragraph(notes)}"
        f"<table><thead>{head}</thead><tbody>{body}</tbody></table>"
        f"{paragraph(omitted + figures)}</div>"
    )
    return summary
