"""The stochastic update rules, as branch-free code that runs on arrays and compiles for scalars.

Each takes a gradient, two memories, the step, and the share of each memory that is kept. It
returns the move to subtract, and the new memories.
"""

from typing import Any

import numpy as np

type Three = tuple[Any, Any, Any]

_TINY = 1e-8  # keeps a coordinate that has seen no gradient from dividing by zero


def sgd(g: Any, first: Any, second: Any, step: float, mu: float, nu: float) -> Three:
    move = mu * first + (1 - mu) * step * g
    return move, move, second


def adagrad(g: Any, first: Any, second: Any, step: float, mu: float, nu: float) -> Three:
    second = second + g * g
    return step * g / (np.sqrt(second) + _TINY), first, second


def adam(g: Any, first: Any, second: Any, step: float, mu: float, nu: float) -> Three:
    """The caller folds into the step the correction for memories that start at zero."""
    first, second = mu * first + (1 - mu) * g, nu * second + (1 - nu) * g * g
    return step * first / (np.sqrt(second) + _TINY), first, second
