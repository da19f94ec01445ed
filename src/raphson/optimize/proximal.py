"""Minimising a quadratic plus a weighted sum of absolute values.

Coordinate descent finds the non-zeros cheaply, but crawls where columns are nearly collinear.
Newton's step among the non-zeros does not, but changes few of them at a time. They alternate.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.linalg import blas, lapack

from raphson.arrays import Array
from raphson.linalg import damped_cholesky

# A zero stays put unless its slope exceeds its penalty by more than rounding.
MARGIN = 1 + 1e-10


class Quadratic(Protocol):
    """A positive semidefinite matrix. Each method adds ``ridge`` to its diagonal."""

    @property
    def diagonal(self) -> Array: ...

    def times(self, v: Array, ridge: Array) -> Array: ...

    def solve(self, face: Array, b: Array, ridge: Array) -> Array:
        """Solve the equations that the mask picks, with the other unknowns at zero."""

    def sweep(self, x: Array, slope: Array, l1: Array, ridge: Array, gained: float) -> bool:
        """Improve x by coordinates; true if what is left is negligible beside the gain."""


@dataclass(eq=False)
class Matrix:
    """A quadratic held whole. Unless it may be ``compiled``, it makes no sweeps."""

    cells: Array
    compiled: bool

    @property
    def diagonal(self) -> Array:
        return self.cells.diagonal()

    def times(self, v: Array, ridge: Array) -> Array:
        return np.asarray(self.cells @ v + ridge * v)

    def solve(self, face: Array, b: Array, ridge: Array) -> Array:
        at, out = np.flatnonzero(face), np.zeros(len(b))
        part = self.cells.take(at, 0).take(at, 1)
        diagonal = part.reshape(-1)[:: len(at) + 1]
        diagonal[:] = (diagonal + ridge[at]) * (1 + 1e-12)
        _, solved, singular = lapack.dposv(part.T, b[at], lower=True)
        sound = not singular and np.isfinite(solved).all()
        out[at] = solved if sound else damped_cholesky(part).solve(b[at])
        return out

    def sweep(self, x: Array, slope: Array, l1: Array, ridge: Array, gained: float) -> bool:
        if not self.compiled:
            return False
        from raphson.optimize.coordinates import sweep_matrix

        return sweep_matrix(self.cells, x, slope.copy(), l1, ridge, gained)

    def learn(self, move: Array, change: Array) -> None:
        """The self-scaling BFGS update, from a move and the gradient's change along it."""
        image = self.cells @ move
        held, seen = float(move @ image), float(move @ change)
        if not (held > 0 and 1e-3 < seen / held < 1e3):
            return
        scale = min(max(seen / held, 0.7), 1.4) ** 0.5
        left, right = np.array([change, image]), np.array([change / seen, -scale / held * image])
        self.cells = blas.dgemm(1.0, left.T, right, scale, self.cells.T, overwrite_c=True).T


def least_slope(x: Array, slope: Array, l1: Array) -> Array:
    """The subgradient nearest zero, which vanishes at the optimum and nowhere else."""
    return np.asarray(
        slope + np.where(x == 0, np.maximum(np.minimum(-slope, l1), -l1), l1 * np.sign(x))
    )


def _change(x: Array, move: Array, slope: Array, l1: Array, image: Array) -> float:
    """What a move adds to the objective, given its product with the matrix."""
    sign = np.sign(x)
    crossed = np.maximum(-sign * (x + move), 0)
    # In this form a tiny move is not lost beside x, nor the slope's excess beside l1.
    kinks = l1 @ np.where(x == 0, np.abs(move), 2 * crossed)
    return float((slope + l1 * sign + image / 2) @ move + kinks)


def _along(x: Array, move: Array, fall: float, bend: float, l1: Array) -> Array:
    """The lowest point on the way to x + move, where each crossing of zero is a kink."""
    crossing = np.flatnonzero((x * move < 0) & (np.abs(move) >= np.abs(x)) & (l1 > 0))
    times = -x[crossing] / move[crossing]
    for k in np.argsort(times):
        if fall <= times[k] * bend:
            break
        fall -= 2 * l1[crossing[k]] * abs(move[crossing[k]])
        if fall <= times[k] * bend:
            there: Array = x + times[k] * move
            there[crossing[np.abs(times - times[k]) <= 1e-12 * times[k]]] = 0
            return there
    return np.asarray(x + min(fall / bend if bend > 0 else 1, 1) * move)


def _face_step(
    quadratic: Quadratic, x: Array, slope: Array, l1: Array, ridge: Array, admit: bool
) -> tuple[Array, bool]:
    """A better point, by Newton's step on the non-zeros and, to ``admit``, the most eager zeros.

    Also whether it is the optimum if no other zero then wants to move.
    """
    pull = least_slope(x, slope, l1)
    staying = (x != 0) | (l1 == 0)
    entering = admit & ~staying & (np.abs(slope) > MARGIN * l1)
    if entering.sum() > (most := 10 + staying.sum() // 2):
        eager = entering * pull**2 / (quadratic.diagonal + ridge)
        entering &= eager >= np.partition(eager, -most)[-most]
    while True:
        if not (staying | entering).any():
            return x, True
        move = quadratic.solve(staying | entering, -pull, ridge)
        if not (wrong := entering & (move * pull >= 0)).any():
            break
        entering &= ~wrong
    crossing = (x * (x + move) < 0) & (l1 > 0)
    if not crossing.any():
        return x + move, True
    line = _along(x, move, -float(pull @ move), float(move @ quadratic.times(move, ridge)), l1)
    options = line - x, np.where(crossing, -x, move)
    best = min(options, key=lambda d: _change(x, d, slope, l1, quadratic.times(d, ridge)))
    return x + best, False


def proximal_step(
    quadratic: Quadratic, start: Array, gradient: Array, l1: Array, ridge: Array
) -> tuple[Array, float]:
    """The d that minimises g'd + d'Hd / 2 + sum(l1 * abs(start + d)), and the fall it gives."""
    size = quadratic.diagonal + ridge
    ridge = ridge + (size <= 0) * 1e-12 * (size.max(initial=0) or 1.0)
    x, slope, gained = start.copy(), gradient, 0.0

    def at(x: Array) -> tuple[Array, float]:
        image = quadratic.times(x - start, ridge)
        return gradient + image, -_change(start, x - start, gradient, l1, image)

    # Zeros may move only once the non-zeros are at their best, or they would zigzag in and out.
    whole = True
    for count in range(100 + 10 * len(x)):
        if whole and quadratic.sweep(x, slope, l1, ridge, gained):
            return x - start, at(x)[1]
        slope, gained = at(x)
        new, whole = _face_step(quadratic, x, slope, l1, ridge, whole)
        new_slope, new_gain = at(new)
        if whole and not new_gain >= gained:
            break
        crept = count > 20 and new_gain - gained <= 1e-9 * gained
        x, slope, gained = new, new_slope, new_gain
        if whole and (crept or not ((x == 0) & (l1 > 0) & (np.abs(slope) > MARGIN * l1)).any()):
            break
    return x - start, gained
