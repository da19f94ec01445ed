"""What ``raphson fit --json`` prints."""

from __future__ import annotations

import json
import math
from typing import TYPE_CHECKING, Any

from raphson.cli.arguments import Given
from raphson.cli.fitting import Outcome

if TYPE_CHECKING:
    import pandas as pd

FIGURES = ("loglik", "deviance", "null_deviance", "aic", "bic", "dispersion")
COUNTS = ("nobs", "df_resid", "rank")


def as_json(outcome: Outcome, given: Given) -> str:
    model = given["model"]
    describe = {"glm": _object, "svm": _svm_object, "mlp": _network_object}[model]
    return json.dumps({"model": model, **describe(outcome, given)}, indent=2, allow_nan=False)


def _object(outcome: Outcome, given: Given) -> dict[str, Any]:
    """A number that is not finite is None."""
    fit, level = outcome.fit, given["level"]
    table = outcome.coefficients(level, False)
    report = {
        "status": fit.status,
        "formula": fit.formula,
        **{name: _by_term(table[name]) for name in ("coef", "se", "p_value", "lower", "upper")},
        "level": level,
        "interval": "wald" if outcome.profile is None else "profile",
        "covariance": fit.covariance,
        "diverging": list(fit.diverging),
        "aliased": list(fit.aliased),
        "classes": None if fit.classes is None else list(fit.classes),
        **{name: _count(getattr(fit, name)) for name in COUNTS},
        **{name: _finite(getattr(fit, name)) for name in FIGURES},
        **{name: fit.recipe[name] for name in ("l1", "l2")},
    }
    if given["exponentiate"]:
        ratios = outcome.coefficients(level, True)
        report["exponentiated"] = {key: _by_term(ratios[key]) for key in ("coef", "lower", "upper")}
    if outcome.terms is not None:
        kept = fit.predictor.spec.terms
        report["selection"] = {
            "method": given["select"],
            "criterion": given["criterion"] or "aic",
            "selected": list(kept),
            "dropped": [term for term in outcome.terms if term not in kept],
            "moves": None if fit.selection is None else _records(fit.selection),
        }
    if (validation := outcome.validation) is not None:
        report["cv"] = {
            "folds": given["cv"],
            **{key: getattr(validation, key) for key in ("penalty", "rule", "chosen", "best")},
            "one_se": validation.one_se,
            "path": _records(validation.table),
        }
    return report


def _common(fit: Any, coef: Any, se: Any = None) -> dict[str, Any]:
    """What every model reports. ``coef`` and ``se`` are Series, where the model has them."""
    run = fit.convergence
    if se is None and coef is not None:
        se = coef * math.nan
    return {
        "status": fit.status,
        "formula": fit.formula,
        "coef": {} if coef is None else _by_term(coef),
        "se": {} if se is None else _by_term(se),
        "diverging": [],
        "classes": None if fit.classes is None else list(fit.classes),
        "nobs": fit.nobs,
        "l2": fit.l2,
        "objective": _finite(run.fun),
        "iterations": run.nit,
    }


def _svm_object(outcome: Outcome, given: Given) -> dict[str, Any]:
    fit = outcome.fit
    return _common(fit, fit.table()["coef"]) | {
        "loss": fit.loss,
        "n_support": fit.n_support,
        "gap": _finite(fit.convergence.gap),
        "gap_kind": fit.convergence.gap_kind,
    }


def _network_object(outcome: Outcome, given: Given) -> dict[str, Any]:
    fit = outcome.fit
    if fit.glm is not None:
        table = fit.glm.table()
        report = _common(fit, table["coef"], table["se"]) | {"diverging": fit.glm.diverging}
    else:
        coef = None if fit.hidden else fit.coef
        report = _common(fit, coef if coef is None or coef.ndim == 1 else coef.unstack())
    return report | {
        "family": fit.family.name,
        "hidden": list(fit.hidden),
        "activation": fit.activation,
        **{name: _finite(getattr(fit, name)) for name in ("deviance", "held_out_deviance")},
    }


def _finite(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def _count(value: float | None) -> float | None:
    number = _finite(value)
    return int(number) if number is not None and number.is_integer() else number


def _by_term(values: Any) -> dict[str, Any]:
    """Keyed by term and then, if there are several, by class."""
    if values.index.nlevels == 1:
        return {str(term): _finite(value) for term, value in values.items()}
    nested: dict[str, Any] = {}
    for (level, term), value in values.items():
        nested.setdefault(term, {})[str(level)] = _finite(value)
    return nested


def _records(frame: pd.DataFrame) -> list[dict[Any, Any]]:
    return [
        {key: _finite(value) if isinstance(value, float) else value for key, value in row.items()}
        for row in frame.to_dict("records")
    ]
