"""Plots. They need matplotlib, from the extra ``raphson[plot]``; each takes and returns axes."""

from raphson.plots.convergence import cobweb, gap, paths, race

__all__ = ["cobweb", "gap", "paths", "race"]
