"""Coordinates in which the dense columns seen so far are centred, uncorrelated and of one size."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from raphson.arrays import Array
from raphson.design.dense import find_centre
from raphson.design.tiles import narrow_gram
from raphson.online.kernel import GROWTH

WHITENED = 128  # dense columns up to which correlations are learnt, at their square's cost a row
_FLAT = 1e-11  # of a correlation matrix's eigenvalues


class Axes(NamedTuple):
    """A centred row times ``turn``, a matrix or the diagonal of one, is in these coordinates.

    ``back`` is its inverse. Along an axis that is not ``free`` no row has varied, and ``turn``
    magnifies the first that does. ``ridge`` is the curvature of half the coefficients' squares.
    """

    turn: Array
    back: Array
    free: Array
    ridge: Array

    @classmethod
    def learn(cls, second: Array, rows: float, ridge: float) -> Axes:
        """From mean products about the centre, or only the squares, and a row's share of ridge."""
        squares = second.diagonal() if second.ndim == 2 else second
        varied = squares > 0
        size = np.where(varied, np.sqrt(squares + ridge), 1e-100)
        if second.ndim == 1:
            return cls(1 / size, size, varied, varied / size**2)
        turn, back, free = np.diag(1 / size), np.diag(size), varied.copy()
        block: Any = ... if varied.all() else np.ix_(varied, varied)
        penalty, size = np.zeros(len(size)), size[varied]
        whole = (second[block] + ridge * np.eye(len(size))) / size / size[:, None]
        sizes, axes = np.linalg.eigh(whole)
        # Correlations from few rows are not to be trusted.
        doubt = math.exp(-rows / max(len(size), 1))
        root, free[varied] = np.sqrt(np.maximum(sizes, _FLAT) + doubt), sizes + doubt > _FLAT
        there, home = axes / root / size[:, None], (axes * root * size[:, None]).T
        if ridge:
            penalty[varied], axes = np.linalg.eigh(there.T @ there)
            there, home = there @ axes, axes.T @ home
            penalty, free = np.clip(penalty, 0, 1 / ridge), varied
        turn[block], back[block] = there, home
        return cls(turn, back, free, penalty)

    def carried(self, turn: Array, free: Array, coefficients: Array) -> Array:
        """Coefficients of earlier axes, on these. One that a narrow range of rows taught is
        shrunk when the range widens abruptly, since it says little about the wider one."""
        if turn.ndim == 1:
            return np.asarray(coefficients * np.minimum(self.back * turn * free, GROWTH)[:, None])
        change = self.back @ (turn * free)
        if np.abs(change).max() > GROWTH or np.abs(change.T @ change).sum(0).max() > GROWTH**2:
            left, stretch, right = np.linalg.svd(change)
            change = (left * np.minimum(stretch, GROWTH)) @ right
        return np.asarray(change @ coefficients * self.free[:, None])


def pooled(rows: float, mean: Array, sums: Array, x: Array, products: bool) -> tuple[Array, Array]:
    """The ``mean`` of some ``rows``, and their ``sums`` of squares about it, with those of x added.

    The sums are a matrix of ``products``, or else one row.
    """
    (n, d), pilot = x.shape, find_centre(x)[0]
    if products:
        moments = narrow_gram(x, pilot, np.ones(n), None)
        shift, own = moments[d, :d] / n, moments[:d, :d]
    else:
        shift, own, step = np.zeros(d), np.zeros((1, d)), 2**15 // (d + 1) + 1
        for start in range(0, n, step):
            some = x[start : start + step] - pilot
            shift += np.full(len(some), 1 / n) @ some
            own += np.einsum("ij,ij->j", some, some)
    apart, share = pilot - mean + shift, n / (rows + n)
    times = np.outer if products else np.multiply
    own = own - n * times(shift, shift) + rows * share * times(apart, apart)
    return mean + share * apart, sums + own


def turned(turn: Array, coefficients: Array) -> Array:
    """The coefficients of the columns, from those of the axes."""
    return np.asarray(turn @ coefficients if turn.ndim == 2 else turn[:, None] * coefficients)
