"""Fast statistical model fitting that returns the true optimum or says why there is none."""

from __future__ import annotations

from importlib import import_module
from importlib.util import find_spec
from threading import RLock
from typing import TYPE_CHECKING, Any

from raphson import runtime  # noqa: F401 - it guards forks, from the first lazy import on
from raphson.errors import (
    BoundaryWarning,
    ConvergenceError,
    ConvergenceWarning,
    DataError,
    MissingDataWarning,
    OrderWarning,
    PredictionWarning,
    RankWarning,
    RaphsonWarning,
    SeparationWarning,
)

if TYPE_CHECKING:
    from raphson import distributions, families, plots, report, solvers
    from raphson.analysis.hypotheses import anova
    from raphson.likelihoods.entry import mle
    from raphson.margins.entry import svm
    from raphson.models.compare import compare
    from raphson.models.export import to_latex, to_markdown
    from raphson.models.files import load
    from raphson.models.fit import Fit
    from raphson.models.glm import glm
    from raphson.networks.entry import mlp
    from raphson.online.learner import Online
    from raphson.optimize.derivatives import check_gradient
    from raphson.optimize.fixed_points import fixed_point
    from raphson.optimize.minimize import minimize
    from raphson.optimize.result import Result
    from raphson.optimize.roots import root
    from raphson.selection.stepwise import step
    from raphson.selection.subsets import best_subset
    from raphson.tables import File
    from raphson.tuning.paths import path
    from raphson.tuning.validation import cv

__version__ = "0.1.0"

__all__ = [
    "BoundaryWarning",
    "ConvergenceError",
    "ConvergenceWarning",
    "DataError",
    "File",
    "Fit",
    "MissingDataWarning",
    "Online",
    "OrderWarning",
    "PredictionWarning",
    "RankWarning",
    "RaphsonWarning",
    "Result",
    "SeparationWarning",
    "anova",
    "best_subset",
    "check_gradient",
    "compare",
    "cv",
    "distributions",
    "families",
    "fixed_point",
    "glm",
    "load",
    "minimize",
    "mle",
    "mlp",
    "path",
    "plots",
    "report",
    "root",
    "solvers",
    "step",
    "svm",
    "to_latex",
    "to_markdown",
]

# Names load on first use, so that importing the package costs next to nothing.
_HOMES = {
    "File": "tables",
    "Fit": "models.fit",
    "Result": "optimize.result",
    "anova": "analysis.hypotheses",
    "best_subset": "selection.subsets",
    "cv": "tuning.validation",
    "path": "tuning.paths",
    "step": "selection.stepwise",
    "check_gradient": "optimize.derivatives",
    "compare": "models.compare",
    "fixed_point": "optimize.fixed_points",
    "glm": "models.glm",
    "minimize": "optimize.minimize",
    "mle": "likelihoods.entry",
    "root": "optimize.roots",
    "load": "models.files",
    "Online": "online.learner",
    "mlp": "networks.entry",
    "svm": "margins.entry",
    "to_latex": "models.export",
    "to_markdown": "models.export",
}

# Threads that enter one package by different modules take Python's import locks in opposite orders.
# Our own modules write ``import raphson.families``, so that none waits for this while it loads.
_importing = RLock()


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'raphson' has no attribute {name!r}")
    if name in ("plots", "report") and find_spec("matplotlib") is None:
        raise ModuleNotFoundError(
            f"raphson.{name} needs matplotlib, which the extra raphson[plot] installs.",
            name="matplotlib",
        )
    with _importing:
        module = import_module(f"raphson.{_HOMES.get(name, name)}")
    globals()[name] = getattr(module, name) if name in _HOMES else module
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(__all__)
