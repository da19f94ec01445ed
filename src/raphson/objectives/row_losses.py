"""Every loss in one form that the stochastic kernels call, for a row or for a strip of rows."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba.extending import register_jitable

from raphson.arrays import Array
from raphson.jit import LOOSE, inlined, register_loss


def softmax(eta: Array, y: Array, i: int, parameter: float) -> tuple[float, float]:
    """Turn predictors into slopes. Like its peers below, it gives the loss and a curvature."""
    own, top, total = int(y[i]), eta[0], 0.0
    for k in range(len(eta)):
        top = max(top, eta[k])
    loss = top - eta[own]
    for k in range(len(eta)):
        eta[k] = np.exp(eta[k] - top)
        total += eta[k]
    for k in range(len(eta)):
        eta[k] = eta[k] / total - (k == own)
    return loss + np.log(total), abs(eta[own])


def given(eta: Array, y: Array, i: int, parameter: float) -> tuple[float, float]:
    """For a loss that does not compile: ``y`` holds its slopes, and ``parameter`` its curvature."""
    eta[0] = y[i]
    return 0.0, parameter


def _single(function: Any) -> Any:
    register_loss(function)

    def single(eta: Array, y: Array, i: int, parameter: float) -> tuple[float, float]:
        loss, eta[0], _, curvature = function(eta[0], y[i], parameter)
        return loss, curvature

    return single


def sloping(loss: Any) -> Any:
    """Any loss in the form of ``softmax``, for a kernel to call."""
    return register_jitable(**LOOSE, _nrt=False)(
        loss if loss in (softmax, given) else _single(loss)
    )


def strip_slopes(loss: Any, scoring: bool = False) -> Any:
    """Turns so many of a strip's predictors into slopes, and its responses into curvatures or,
    if it is ``scoring``, into losses."""
    if loss in (softmax, given):
        one = sloping(loss)

        def slopes(eta: Array, ys: Array, count: int, parameter: float) -> None:
            for n in range(count):
                value, curvature = one(eta[:, n], ys, n, parameter)
                ys[n] = value if scoring else curvature

    else:
        register_loss(loss)

        def slopes(eta: Array, ys: Array, count: int, parameter: float) -> None:
            for n in range(count):  # a loop of its own, which vectorises
                value, eta[0, n], _, curvature = loss(eta[0, n], ys[n], parameter)
                ys[n] = value if scoring else curvature

    slopes.__qualname__ += f"_{loss.__name__}_{scoring}"
    return inlined(slopes)
