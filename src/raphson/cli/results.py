"""What ``raphson fit`` prints: a summary, a table or JSON."""

from __future__ import annotations

from raphson.cli.arguments import Given
from raphson.cli.fitting import Outcome
from raphson.cli.objects import as_json
from raphson.cli.output import csv_lines


def rendered(outcome: Outcome, given: Given) -> str:
    if given["json"]:
        return as_json(outcome, given)
    if given["table"]:
        return _table(outcome, given).removesuffix("\n")
    return _summary(outcome, given) if given["model"] == "glm" else str(outcome.fit.summary())


def _summary(outcome: Outcome, given: Given) -> str:
    fit, level, exponentiate = outcome.fit, given["level"], given["exponentiate"]
    parts = [fit.summary(exponentiate=exponentiate, level=level)]
    if outcome.profile is not None:
        from raphson.models.listings import profile_listing

        parts.append(profile_listing(outcome.profile, level, exponentiate))
    if outcome.terms is not None and fit.selection is not None:
        from raphson.models.listings import moves_listing

        parts.append(moves_listing(fit.selection))
    if outcome.validation is not None:
        parts.append(outcome.validation.summary())
    return "\n\n".join(parts)


def _table(outcome: Outcome, given: Given) -> str:
    from raphson.models.export import to_latex, to_markdown

    if given["model"] == "glm":
        table = outcome.coefficients(given["level"], given["exponentiate"])
    else:
        table = outcome.fit.table()
    if given["exponentiate"]:
        table = table.rename(columns={"coef": "exp_coef"})
    if given["table"] != "csv":
        return to_latex(table) if given["table"] == "latex" else to_markdown(table)
    table = table.reset_index(allow_duplicates=True)
    return csv_lines([list(table.columns), *table.to_numpy(object).tolist()])
