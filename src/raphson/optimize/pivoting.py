"""Many small problems of ``proximal`` at once, by guessing the signs of their answers.

Given the signs, the minimum is one linear solve, which also shows how to mend a wrong guess.
From a near start that takes a round or two, but it can cycle, and ``proximal_step`` cannot.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from raphson.arrays import Array
from raphson.optimize.proximal import MARGIN, Matrix, proximal_step

_ROUNDS = 12


def images(matrices: Array, vectors: Array) -> Array:
    """Each row's product with its own symmetric matrix, or with the only one."""
    if len(matrices) == 1:
        return np.asarray(vectors @ matrices[0])
    return np.asarray((matrices @ vectors[:, :, None])[:, :, 0])


def proximal_steps(matrices: Array, start: Array, gradient: Array, l1: Array) -> Array:
    """For each row, the d that minimises g'd + d'Hd / 2 + sum(l1 * abs(start + d))."""
    limit, bare, shared = MARGIN * l1, l1 == 0, len(matrices) == 1
    signs = np.where(start == 0, -np.sign(gradient) * (np.abs(gradient) > limit), np.sign(start))
    moves, unsure = np.zeros_like(start), np.ones(len(start), bool)
    failed = ~unsure
    for _ in range(_ROUNDS):
        faces = (signs != 0) | bare
        np.copyto(moves, np.where(faces, 0, -start), where=unsure[:, None])
        pulls = -(gradient + images(matrices, moves) + l1 * signs)
        for k in unsure.nonzero()[0].tolist():
            if len(face := faces[k].nonzero()[0]):
                part = matrices[0 if shared else k].take(face, 0).take(face, 1)
                _, solved, singular = lapack.dposv(part.T, pulls[k].take(face), 1, 1, 1)
                moves[k].put(face, solved)
                if singular:
                    failed[k] = True
        slopes = gradient + images(matrices, moves)
        crossed = (signs * (start + moves) < 0) & ~bare
        entering = ~faces & (np.abs(slopes) > limit)
        unsure = (crossed | entering).any(axis=1) & ~failed
        if not unsure.any():
            break
        signs = np.where(entering, -np.sign(slopes), signs * ~crossed)
    for k in (unsure | failed).nonzero()[0].tolist():
        quadratic = Matrix(matrices[0 if shared else k], compiled=False)
        moves[k] = proximal_step(quadratic, start[k], gradient[k], l1[k], 0 * l1[k])[0]
    return moves
