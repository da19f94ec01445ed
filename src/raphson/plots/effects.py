"""The fitted mean as one column varies."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy import special

from raphson.arrays import Array
from raphson.models.fit import Fit
from raphson.models.problems import Problems
from raphson.plots.canvas import axes, date_ticks, excuse, literal
from raphson.plots.rows import Observed, mean_label
from raphson.plots.typical import Sweep, median, sweep


def _class_limits(fit: Fit, new: Any, mean: Array, level: float) -> Array:
    """Limits for each class's probability, by the delta method on its logit."""
    assert fit.root is not None
    design = fit.predictor.score(new, "nan", {}).design
    others = [design.times(root) for root in np.split(fit.root.dense, len(mean) - 1)]
    moves = np.array([np.zeros_like(others[0]), *others])
    error = np.linalg.norm(moves - np.einsum("kn,knr->nr", mean, moves), axis=2) / (1 - mean)
    half = fit.quantile(level) * error
    return np.asarray(special.expit(special.logit(mean) + np.array([-half, half])))


def _held(rows: Observed) -> dict[str, Any]:
    held: dict[str, Any] = dict.fromkeys(rows.fit.predictor.offsets, 1.0)
    if "offset" in held:
        held["offset"] = median(rows.inputs.extras["offset"], rows.weights("frequency"))
    return held


def _cause(rows: Observed, new: Any) -> str:
    """Why means are missing."""
    with Problems().collecting(), np.errstate(all="ignore"):
        problems = rows.fit.predictor.score(new, "nan", _held(rows)).problems
    return f"Points: {'; '.join(problems)}." if problems else "The mean is not finite."


def _curves(rows: Observed, new: Any, level: float) -> dict[str, Array]:
    """The mean and its two limits, by class if there are several. NaN where there is none."""
    fit, held = rows.fit, _held(rows)
    mean = fit.predict(new, **held).T
    limits = np.full((2, *mean.shape), np.nan)
    if not fit.family.shape:
        if fit.root is not None:
            band = fit.predict_interval(new, level, **held)
            limits = band[["lower", "upper"]].to_numpy().T
        return {"": np.array([mean, *limits])}
    if fit.root is not None and not fit.diverging:
        limits = _class_limits(fit, new, mean, level)
    return {name: np.array([mean[k], *limits[:, k]]) for k, name in rows.main_classes().items()}


def _within_view(ax: Axes, curve: Array) -> Array:
    """A band that reaches infinity, as under an inverse link, runs off the top of the picture."""
    mean, lower, upper = curve
    if not np.isposinf(upper).any():
        return curve
    top = np.nanmax((mean + 3 * (mean - lower))[np.isfinite(mean)])
    ax.set_ylim(np.nanmin(lower), top)
    return np.array([mean, lower, np.minimum(upper, top)])


def _draw_levels(ax: Axes, varied: Sweep, curves: Mapping[str, Array]) -> None:
    places = np.arange(len(varied.values))
    for k, (name, (mean, lower, upper)) in enumerate(curves.items()):
        across = places + 0.6 * ((k + 0.5) / len(curves) - 0.5)
        (dots,) = ax.plot(across, mean, "o", markersize=5, label=name)
        ax.vlines(across, lower, upper, color=dots.get_color())
    labels = [literal(value, 18) for value in varied.values]
    crowded = len(labels) * max(map(len, labels)) > 40
    size = "x-small" if len(labels) > 15 else "small"
    ax.set_xticks(places, labels, rotation=90 * crowded, fontsize=size)
    ax.set_xlim(-0.6, len(places) - 0.4)


def _draw_numbers(ax: Axes, varied: Sweep, curves: Mapping[str, Array]) -> None:
    for name, (mean, lower, upper) in curves.items():
        (line,) = ax.plot(varied.values, mean, label=name)
        ax.fill_between(varied.values, lower, upper, color=line.get_color(), alpha=0.2, lw=0)
    if varied.values.dtype.kind == "M":
        date_ticks(ax.xaxis, 7)


def effect(
    fit: Fit,
    term: str,
    *,
    level: float = 0.95,
    at: Mapping[str, Any] | None = None,
    data: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The mean, with its confidence band, across the range or the levels of one column.

    Other columns are held at typical values, or at those in ``at``, and exposure at 1.
    A column in ``words()`` is held at the empty text.
    """
    rows = Observed.of(fit, data)
    varied = sweep(rows, term, at or {})
    with Problems().collecting(), np.errstate(all="ignore"):  # gaps take the warning's place
        curves = _curves(rows, varied.new, level)
    ax = axes(ax)
    some = f" (the commonest {len(varied.values)} of {varied.levels:,} levels)"
    exposed = " per unit of exposure" * ("exposure" in fit.predictor.offsets)
    ax.set_xlabel(literal(varied.name) + some * (varied.levels > len(varied.values)))
    ax.set_ylabel(mean_label(fit) + exposed)
    known = max(np.isfinite(mean).sum() for mean, _, _ in curves.values())
    if known < (1 if varied.levels else 2):
        cause = _cause(rows, varied.new)
        excuse(ax, f"Not estimable at these values of the other columns. {cause}")
        return ax
    setting = [f"{literal(k, 20)} = {literal(v, 20)}" for k, v in (at or {}).items()]
    curves = {
        ", ".join(filter(None, [name, *setting])): _within_view(ax, curve)
        for name, curve in curves.items()
    }
    (_draw_levels if varied.levels else _draw_numbers)(ax, varied, curves)
    if any(curves):
        ax.legend(frameon=False, fontsize="small")
    return ax
