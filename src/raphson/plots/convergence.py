"""Pictures of solvers at work."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from raphson.arrays import Array
from raphson.optimize.result import Result
from raphson.optimize.solution import Solution
from raphson.plots.canvas import axes


def _named[Run: Result](results: Run | Mapping[str, Run]) -> Mapping[str, Run]:
    if isinstance(results, Mapping):
        return results
    return {results.iterations[-1].method if results.iterations else "": results}


def _path(result: Solution, size: int) -> Array:
    path = getattr(result, "path", None)
    if path is None or path[0].size != size:
        raise ValueError(f"this plot needs a result in {size} variable{'s' * (size > 1)}")
    return np.asarray(path).reshape(len(path), size)


def gap(
    results: Result | Mapping[str, Result],
    against: str = "iteration",
    *,
    optimum: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The gap on a log scale, against ``"iteration"`` or ``"time"``.

    It is the distance above ``optimum`` if that is given, and else each solver's own figure.
    """
    if against not in ("iteration", "time"):
        raise ValueError(f'against must be "iteration" or "time", not {against!r}')
    ax = axes(ax)
    for name, result in _named(results).items():
        history = result.history
        gaps = history["gap"] if optimum is None else history["fun"] - optimum
        across = history["nit"] if against == "iteration" else history["seconds"]
        shown = (gaps > 0) & np.isfinite(gaps)
        ax.plot(across[shown], gaps[shown], marker="." if len(gaps) < 60 else "", label=name)
    ax.set(yscale="log", ylabel="gap", xlabel="iteration" if against == "iteration" else "seconds")
    ax.grid(alpha=0.3)
    ax.legend(frameon=False)
    return ax


def race(results: Mapping[str, Result]) -> Figure:
    """A figure of the distance above the best result, against iteration and against time."""
    figure = Figure((10, 4), layout="constrained")
    best = min(result.fun for result in results.values())
    for ax, against in zip(figure.subplots(1, 2, sharey=True), ("iteration", "time"), strict=True):
        gap(results, against, optimum=best, ax=ax)
    return figure


def paths(
    f: Callable[[Array], Any], results: Solution | Mapping[str, Solution], *, ax: Axes | None = None
) -> Axes:
    """The iterates for a function of two variables, over its contours."""
    walks = {name: _path(result, 2) for name, result in _named(results).items()}
    every = np.vstack(list(walks.values()))
    margin = np.where(np.ptp(every, axis=0) > 0, 0.15 * np.ptp(every, axis=0), 1.0)
    xs, ys = np.linspace(every.min(axis=0) - margin, every.max(axis=0) + margin, 120).T
    with np.errstate(all="ignore"):
        heights = np.ma.masked_invalid([[float(f(np.array([x, y]))) for x in xs] for y in ys])
    levels = np.unique(np.quantile(heights.compressed(), np.linspace(0.04, 0.97, 14) ** 2))
    ax = axes(ax)
    ax.contour(xs, ys, heights, levels, colors="0.75", linewidths=0.7, linestyles="solid")
    for name, walk in walks.items():
        ax.plot(*walk.T, marker="." if len(walk) < 100 else "", linewidth=1.2, label=name)
        ax.plot(*walk[-1], "k*")
    ax.set(xlabel="x[0]", ylabel="x[1]")
    ax.legend(frameon=False)
    return ax


def cobweb(f: Callable[[float], Any], result: Solution, *, ax: Axes | None = None) -> Axes:
    """The iterates of a map of one variable, bouncing between its graph and the diagonal."""
    walk = _path(result, 1)[:200, 0]
    margin = 0.15 * np.ptp(walk) or 1.0
    xs = np.linspace(walk.min() - margin, walk.max() + margin, 300)
    ax = axes(ax)
    with np.errstate(all="ignore"):
        ax.plot(xs, [f(x) for x in xs], label="f(x)")
    ax.plot(xs, xs, color="0.6", linestyle="--", label="x")
    corners = np.repeat(walk, 2)
    ax.plot(corners[:-1], corners[1:], linewidth=1, label="iterates")
    ax.plot(walk[-1], walk[-1], "k*")
    ax.set(xlabel="x", ylabel="f(x)")
    ax.legend(frameon=False)
    return ax
