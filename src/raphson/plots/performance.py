"""How well predictions rank the outcomes, and how well they match them."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy import special

from raphson.arrays import Array
from raphson.errors import DataError
from raphson.models.fit import Fit
from raphson.plots import canvas
from raphson.plots.canvas import GUIDE, MOST_POINTS, axes, bin_means
from raphson.plots.rows import Observed, mean_label, require_glm

Pairs = dict[str, tuple[Array, Array]]
_CLASSES = ("binomial", "multinomial")
_Z = float(special.ndtri(0.975))


def _pairs(source: Any, predicted: Any, data: Any) -> tuple[Pairs, Array, Array]:
    """Outcomes and predictions, by class if there are several, and the rows' weights and counts."""
    if isinstance(source, Fit):
        if predicted is not None:
            raise ValueError("give either a fit, or outcomes and their predictions")
        rows = Observed.of(source, data)
        y, weights = rows.inputs.response.y, (rows.weights(), rows.weights("frequency"))
        if not source.family.shape:
            return {"": (y, rows.mean)}, *weights
        classes = rows.main_classes().items()
        return {name: ((y == k) * 1.0, rows.mean[k]) for k, name in classes}, *weights
    if hasattr(source, "predict"):
        require_glm(source)
    try:
        y, predicted = np.asarray(source, float), np.asarray(predicted, float)
    except TypeError, ValueError:
        raise DataError('outcomes must be numbers or truth values, such as y == "yes".') from None
    if y.ndim != 1 or y.shape != predicted.shape or len(y) == 0:
        raise DataError(
            f"each outcome needs one prediction, but the shapes are {y.shape} and "
            f"{predicted.shape}."
        )
    if lost := np.count_nonzero(~np.isfinite(y) | np.isnan(predicted)):
        raise DataError(f"{lost:,} rows lack an outcome or a prediction: leave them out.")
    return {"": (y, predicted)}, np.ones(len(y)), np.ones(len(y))


def _curve(y: Array, score: Array, weights: Array) -> Array:
    """False and true positive rates at each distinct threshold."""
    order = np.argsort(-score)
    score = score[order]
    last = np.append(score[1:] != score[:-1], True)
    counts = np.cumsum(weights[order] * np.array([1 - y[order], y[order]]), axis=1)[:, last]
    if not counts[:, -1].all():
        raise DataError("an ROC curve needs both events and non-events.")
    return np.column_stack([(0, 0), counts / counts[:, -1:]])


def roc(source: Any, predicted: Any = None, *, data: Any = None, ax: Axes | None = None) -> Axes:
    """The ROC curve and its area: of a fit on its own rows, or of 0/1 outcomes and their scores.

    Several classes get a curve each, against the rest.
    """
    if isinstance(source, Fit) and source.family.name not in _CLASSES:
        raise ValueError(f"an ROC curve needs classes, which a {source.family.name} fit lacks")
    pairs, weights, _ = _pairs(source, predicted, data)
    if any(y.min() < 0 or y.max() > 1 for y, _ in pairs.values()):
        raise DataError("the outcomes of an ROC curve must be 0 or 1.")
    curves = {name: _curve(y, score, weights) for name, (y, score) in pairs.items()}
    ax = axes(ax, (4.8, 4.6))
    ax.plot([0, 1], [0, 1], **GUIDE)
    for name, curve in curves.items():
        area = np.trapezoid(curve[1], curve[0])
        if curve.shape[1] > MOST_POINTS:
            # Both ends of every stride are kept, so that a long tie stays a straight line.
            stride = np.floor(curve.sum(axis=0) * MOST_POINTS / 4)
            turns = np.diff(stride) > 0
            curve = curve[:, np.append(True, turns) | np.append(turns, True)]
        ax.plot(*curve, label=f"{name}{': ' * bool(name)}AUC {area:.3f}")
    ax.set(xlabel="false positive rate", ylabel="true positive rate")
    ax.legend(loc="lower right", frameon=False, fontsize="small")
    return ax


def _limits(
    which: Array, y: Array, weights: Array, counts: Array, shares: bool
) -> tuple[Array, Array]:
    """Each bin's mean, and its 95% limits: Wilson's for a share, which stay apart at 0 and 1."""
    mean, n = bin_means(which, y, weights), np.bincount(which, weights)
    if shares:
        centre, shrink = mean + _Z**2 / (2 * n), 1 + _Z**2 / n
        half = _Z * np.sqrt(np.maximum(mean * (1 - mean), 0) / n + (_Z / (2 * n)) ** 2)
        return mean, np.array([centre - half, centre + half]) / shrink
    rows = np.bincount(which, counts)
    spread = bin_means(which, (y - mean[which]) ** 2, weights)
    half = _Z * np.sqrt(spread / np.where(rows > 1, rows - 1, np.nan))
    return mean, np.array([mean - half, mean + half])


def calibration(
    source: Any, predicted: Any = None, *, bins: int = 10, data: Any = None, ax: Axes | None = None
) -> Axes:
    """Mean outcome against mean prediction in bins of equal weight, with 95% intervals.

    It takes a fit of any family, or outcomes and their predictions.
    """
    if bins < 1:
        raise ValueError(f"bins must be at least 1, not {bins!r}")
    pairs, weights, counts = _pairs(source, predicted, data)
    is_fit = isinstance(source, Fit)
    ax = axes(ax, (4.8, 4.6))
    for name, (y, fitted) in pairs.items():
        shares = source.family.name in _CLASSES if is_fit else bool(np.isin(y, (0, 1)).all())
        which = canvas.bins(fitted, weights, bins)
        mean, limits = _limits(which, y, weights, counts, shares)
        across = bin_means(which, fitted, weights)
        (line,) = ax.plot(across, mean, "o-", markersize=4, linewidth=1, label=name)
        ax.vlines(across, *limits, color=line.get_color(), linewidth=1, alpha=0.6)
    ax.axline((across[0], across[0]), slope=1, **GUIDE)
    ax.set(xlabel=f"fitted {mean_label(source)}" if is_fit else "predicted", ylabel="observed")
    if len(pairs) > 1:
        ax.legend(loc="upper left", frameon=False, fontsize="small")
    return ax
