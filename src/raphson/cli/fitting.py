"""From the flags of ``raphson fit`` to a fitted model."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import raphson as rp
from raphson.cli.arguments import (
    ROLES,
    STOCHASTIC,
    Given,
    chosen_solver,
    class_weight,
    data_file,
    layer_sizes,
    model_keywords,
    numbers,
)

if TYPE_CHECKING:
    import pandas as pd

# The flags that only some models take.
_ONLY = {
    ("glm",): (
        "firth covariance cluster select criterion l1 standardize cv l1_ratio cv_rule cv_groups "
        "start exponentiate level profile report scheduler"
    ),
    ("glm", "mlp"): "family link theta power trials exposure",
    ("glm", "svm"): "table memory",
    ("svm",): "loss class_weight",
    ("mlp",): "hidden activation early_stopping",
}
_SOLVING = ("tol", "max_iter", "threads", "progress")
_NEEDS = {
    "criterion": "select",
    "l1_ratio": "cv",
    "cv_rule": "cv",
    "cv_groups": "cv",
}
_EXCLUDES = {
    "select": (("l1", "l2", "cv", "firth"), "AIC and BIC compare unpenalised fits"),
    "profile": (("l1", "l2", "cv"), "a penalised fit has no profile intervals"),
    "cv": (
        ("l1", "firth", "covariance", "cluster", "solver", "start"),
        "cross-validation chooses the penalty and the solver, and gives no standard errors",
    ),
    "scheduler": (
        ("select", "cv", "profile", "report", "memory"),
        "the rows stay on the workers, which return only sums",
    ),
    "memory": (("select", "cv", "profile"), "that loads all the rows"),
    "table": (("json",), "each replaces the summary"),
}


@dataclass(frozen=True, eq=False)
class Outcome:
    """A fit, with the ``terms`` that it was selected from or the ``validation`` that chose it."""

    fit: Any
    terms: tuple[str, ...] | None = None
    validation: Any = None
    profile: pd.DataFrame | None = None

    def coefficients(self, level: float, exponentiate: bool) -> pd.DataFrame:
        """The fit's table, with profile limits in place of Wald's if they were asked for."""
        import numpy as np

        table: pd.DataFrame = self.fit.table(exponentiate, level)
        if (limits := self.profile) is not None:
            with np.errstate(over="ignore"):
                table[["lower", "upper"]] = np.exp(limits) if exponentiate else limits
        return table


def check_flags(given: Given, typed: Collection[str]) -> None:
    """Refuse, before any work, flags that would be ignored or that contradict each other."""
    for models, names in _ONLY.items():
        stray = next(filter(typed.__contains__, names.split()), None)
        if stray and given["model"] not in models:
            raise ValueError(
                f"--{stray.replace('_', '-')} is for --model {' or '.join(models)}, "
                f"not {given['model']}."
            )
    used = {name for name, value in given.items() if value}
    used -= {name for name in ("covariance", "solver") if given[name] == "auto"}
    used |= {name for name in (*_NEEDS, "cv") if given[name] is not None}  # these may be 0
    for name, needed in _NEEDS.items():
        if name in used and needed not in used:
            raise ValueError(f"--{name.replace('_', '-')} needs --{needed}.")
    for name, (others, reason) in _EXCLUDES.items():
        if name in used and (clash := next(filter(used.__contains__, others), None)):
            raise ValueError(f"--{name} cannot go with --{clash}: {reason}.")
    shuffles = "cv" in used or given["model"] != "glm" or given["solver"] in STOCHASTIC
    if "seed" in typed and not shuffles:
        raise ValueError("--seed needs --cv, a stochastic --solver, or --model svm or mlp.")
    if (given["seed"] or 0) < 0:
        raise ValueError(f"--seed must be zero or more, not {given['seed']}.")
    if not 0 < given["level"] < 1:
        raise ValueError(f"--level must be between 0 and 1, such as 0.95, not {given['level']:g}.")


def _data(given: Given) -> Any:
    """The file, read now if its rows are needed twice: a pipe gives them only once."""
    file = data_file(given)
    if not any(given[name] for name in ("select", "cv", "profile", "report")):
        return file
    from raphson.tables import open_table

    return open_table(file, _wanted(given))


def _wanted(given: Given) -> tuple[str, ...]:
    from raphson.formula import mentioned

    columns = filter(None, (given[role] for role in (*ROLES, "cluster", "cv_groups")))
    return (*mentioned(given["formula"]), *columns)


@contextmanager
def _on_cluster(given: Given) -> Iterator[Any]:
    if find_spec("distributed") is None:
        raise ValueError("--scheduler needs Dask, which the extra raphson[dask] installs.")
    from raphson import cluster

    if data_file(given) != rp.File(given["file"]):
        raise ValueError(
            "--scheduler reads plain UTF-8 CSV or Parquet, and takes no reading flags."
        )
    every = re.search(r"(?<![\w.`])\.(?![\w.`])", given["formula"])  # the formula's own dot
    with cluster.connected(given["scheduler"]):
        yield cluster.read(given["file"], None if every else _wanted(given))


def _validated(given: Given, shared: Given) -> Outcome:
    asked = {"l1_ratio": "l1_ratio", "rule": "cv_rule", "groups": "cv_groups", "seed": "seed"}
    options = {name: given[flag] for name, flag in asked.items() if given[flag] is not None}
    validation = rp.cv(
        given["formula"],
        _data(given),
        folds=given["cv"],
        l2=given["l2"] or None,
        **options,
        **shared,
    )
    return Outcome(validation.fit, validation=validation)


def _present(given: Given, *names: str) -> dict[str, Any]:
    """Keywords for the flags that were given, so that the others keep the model's defaults."""
    return {name: given[name] for name in names if given[name] is not None}


def _svm(given: Given, solver: Any) -> Outcome:
    options = _present(given, "l2", "loss", "seed", "memory", *ROLES, *_SOLVING)
    if given["loss"] is not None:
        options["loss"] = given["loss"].lower().replace("-", "_")
    if given["class_weight"] is not None:
        options["class_weight"] = class_weight(given["class_weight"])
    return Outcome(rp.svm(given["formula"], data_file(given), solver=solver, **options))


def _mlp(given: Given, solver: Any) -> Outcome:
    options = _present(given, "l2", "activation", "early_stopping", "seed", *_SOLVING)
    if given["hidden"] is not None:
        options["hidden"] = layer_sizes(given["hidden"])
    options |= model_keywords(given)
    return Outcome(rp.mlp(given["formula"], data_file(given), solver=solver, **options))


def fit_model(given: Given) -> Outcome:
    fitter = {"glm": _glm, "svm": _svm, "mlp": _mlp}[given["model"]]
    return fitter(given, chosen_solver(given))


def _glm(given: Given, solver: Any) -> Outcome:
    shared = model_keywords(given) | _present(given, "standardize", *_SOLVING)
    if given["cv"] is not None:
        return _validated(given, shared)
    start = None if given["start"] is None else numbers(given["start"], "--start")
    covariance = None if given["covariance"] == "none" else given["covariance"]
    shared |= {"solver": solver, **_present(given, "l1", "l2", "firth", "cluster", "memory")}
    with _on_cluster(given) if given["scheduler"] else nullcontext(_data(given)) as data:
        fit = rp.glm(given["formula"], data, covariance=covariance, start=start, **shared)
    if fit.status == "not_converged":
        return Outcome(fit)
    terms, criterion = None, given["criterion"] or "aic"
    if how := given["select"]:
        terms = tuple(fit.predictor.spec.terms)
        if how == "best":
            fit = rp.best_subset(fit, criterion=criterion).fit
        else:
            fit = rp.step(fit, how, criterion)
    profile = fit.conf_int(given["level"], "profile") if given["profile"] else None
    return Outcome(fit, terms, profile=profile)
