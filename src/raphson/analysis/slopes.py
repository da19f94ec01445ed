"""The derivative of a formula's expression in one column.

Differencing the whole expression would need a step to suit every row of log(x), and would
explode at the jump of x > 3. So the chain rule is applied node by node.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.formula.evaluate import Evaluation
from raphson.formula.expressions import Expression, Node
from raphson.formula.functions import FUNCTIONS
from raphson.formula.layout import Variable
from raphson.formula.rows import Rows

_FLAT = ("C", "sign", "floor", "ceil", "round", "floor_divide")
_NUDGE = 1e-100
# The slope in each argument, for functions that a complex step cannot go through.
_PARTIALS: dict[str, tuple[Callable[..., Any], ...]] = {
    "abs": (np.sign,),
    "sqrt": (lambda x: 0.5 / np.sqrt(x),),
    "cbrt": (lambda x: 1 / (3 * np.cbrt(x) ** 2),),
    "power": (lambda x, k: k * x ** (k - 1), lambda x, k: x**k * np.log(x)),
    "mod": (lambda x, k: 1.0, lambda x, k: -(x // k)),
}


def moves_with(node: Node, column: str) -> bool:
    """Whether a node changes with a column other than by jumps."""
    if node.op == "column":
        return bool(node.value == column)
    args = node.args[1:] if node.op in ("where", "ifelse") else node.args
    return not (node.is_test or node.op in _FLAT) and any(moves_with(a, column) for a in args)


def slope(variable: Variable, rows: Rows, column: str | None) -> Array:
    """Each row's derivative in a column or, for None, in the outermost step such as floor(x)."""
    states = dict(zip(map(id, variable.expression.transforms), variable.states, strict=True))

    def value(node: Node) -> Array:
        expression = Expression(variable.expression.name, node)
        own = [states[id(transform)] for transform in expression.transforms]
        return Evaluation(expression, rows, own).numbers()

    def derive(node: Node) -> Array:
        if column is None and node.op != "transform":
            return np.ones(rows.count)
        if column is not None and (node.op == "column" or not moves_with(node, column)):
            return np.full(rows.count, float(moves_with(node, column)))
        inner = [derive(arg) for arg in node.args]
        if node.op == "offset":
            return inner[0]
        args = [value(arg) for arg in node.args]
        if node.op == "transform":  # all are piecewise polynomials on the scale of their input
            (x,), state = args, states[id(node.value)]
            step = 1e-6 * (x.std() or 1.0)
            up, down = x + step, x - step
            rise = node.value.apply(up, state) - node.value.apply(down, state)
            return np.asarray(rise * (inner[0] / (up - down)))
        if node.op in _PARTIALS:
            pairs = zip(_PARTIALS[node.op], inner, strict=True)
            return np.asarray(sum(np.where(d == 0, 0, of(*args) * d) for of, d in pairs))
        if node.op in ("where", "ifelse"):
            return np.where(args[0] != 0, inner[1], inner[2])
        nudged = (x + 1j * _NUDGE * d for x, d in zip(args, inner, strict=True))
        return np.asarray(FUNCTIONS[node.op][0](*nudged).imag / _NUDGE)

    return derive(variable.expression.root)
