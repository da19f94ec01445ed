"""The row-by-row functions that a formula may call. Nothing else can be called.

Truth values are 0 and 1, and NaN where an operand is NaN, so that the log of a negative
number cannot pass for False.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from raphson.arrays import Array

Function = Callable[..., Any]


def _truth(test: Function) -> Function:
    return lambda a, b: np.where(np.isnan(a) | np.isnan(b), np.nan, test(a, b))


def _where(condition: Array, yes: Array, no: Array) -> Array:
    return np.where(np.isnan(condition), np.nan, np.where(condition != 0, yes, no))


TESTS: dict[str, Function] = {
    "<": _truth(np.less),
    "<=": _truth(np.less_equal),
    ">": _truth(np.greater),
    ">=": _truth(np.greater_equal),
    "==": _truth(np.equal),
    "!=": _truth(np.not_equal),
    "&": _truth(np.logical_and),
    "|": _truth(np.logical_or),
}

_UFUNCS = (
    *("log", "log2", "log10", "log1p", "exp", "exp2", "expm1", "sqrt", "cbrt", "square"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "asin", "acos", "atan"),
    *("sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh", "asinh", "acosh", "atanh"),
    *("abs", "sign", "floor", "ceil", "minimum", "maximum", "power"),
    *("add", "subtract", "multiply", "divide", "floor_divide", "mod", "negative"),
)

# Each function with its number of arguments.
FUNCTIONS: dict[str, tuple[Function, int]] = {
    **{name: (getattr(np, name), getattr(np, name).nin) for name in _UFUNCS},
    **{symbol: (test, 2) for symbol, test in TESTS.items()},
    "round": (np.rint, 1),
    "logit": (lambda p: np.log(p) - np.log1p(-p), 1),
    "pmin": (np.minimum, 2),
    "pmax": (np.maximum, 2),
    "clip": (np.clip, 3),
    "where": (_where, 3),
    "ifelse": (_where, 3),
}
