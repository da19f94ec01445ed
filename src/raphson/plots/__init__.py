"""Plots. They need matplotlib, from the extra ``raphson[plot]``; all but ``race`` take and
return axes."""

from raphson.plots.coefficients import forest
from raphson.plots.convergence import cobweb, gap, paths, race
from raphson.plots.diagnostics import residuals
from raphson.plots.effects import effect
from raphson.plots.penalties import cv, path
from raphson.plots.performance import calibration, roc
from raphson.plots.scatter import scatter_matrix

__all__ = [
    "calibration",
    "cobweb",
    "cv",
    "effect",
    "forest",
    "gap",
    "path",
    "paths",
    "race",
    "residuals",
    "roc",
    "scatter_matrix",
]
