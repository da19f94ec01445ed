"""The settings that only a network has, checked."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from raphson.families import Family, resolve
from raphson.networks.layers import ACTIVATIONS
from raphson.optimize.solvers import Solver
from raphson.optimize.stochastic import Stochastic
from raphson.runtime import available_threads


@dataclass(frozen=True)
class Options:
    """``held_out`` is the share of rows for early stopping. An ``l2`` of None is automatic."""

    hidden: tuple[int, ...]
    activation: str
    seed: int
    l2: float | None
    held_out: float
    threads: int

    @classmethod
    def checked(
        cls,
        hidden: Any,
        activation: str,
        seed: int,
        l2: float | None,
        early_stopping: bool | float,
        threads: int | None,
    ) -> Options:
        sizes = tuple(hidden) if np.iterable(hidden) else (hidden,)
        if not all(isinstance(size, Integral) and int(size) > 0 for size in sizes):
            raise ValueError(
                f"hidden must list each layer's number of neurons, such as (64, 32), not {hidden!r}"
            )
        if not isinstance(activation, str) or activation not in ACTIVATIONS:
            raise ValueError(
                f"activation must be one of {', '.join(ACTIVATIONS)}, not {activation!r}"
            )
        if not (isinstance(seed, Integral) and seed >= 0):
            raise ValueError(f"seed must be a whole number from 0 up, not {seed!r}")
        share: Any = early_stopping
        if isinstance(share, bool | np.bool_):
            share = 0.1 * share
        if not (isinstance(share, Real) and 0 <= float(share) < 1):
            raise ValueError(
                "early_stopping must be True, False or the share of rows to hold out, "
                f"not {early_stopping!r}"
            )
        threads = threads or available_threads()
        return cls(tuple(map(int, sizes)), activation, int(seed), l2, float(share), threads)

    @property
    def is_glm(self) -> bool:
        return not (self.hidden or self.held_out)


def output_family(family: str | Family, link: str | None) -> Family:
    """A network's outputs are unbounded, so its link must give a valid mean for any of them."""
    chosen = resolve(family, link)
    if not chosen.edges and chosen.link != "inverse":
        return chosen
    if link is None and chosen.link == chosen.links[0]:
        return resolve(chosen, "log")
    raise ValueError(
        f"a network's outputs could leave the range in which the {chosen.link} link gives a valid "
        f"{chosen.name} mean: leave the link at its default"
    )


def refuse_unsuited(solver: Solver | None) -> None:
    if solver and solver.direction().need:
        raise ValueError(
            f"the {solver.name} solver needs second derivatives, which a network does not supply: "
            'use "auto", "adam", "sgd", "adagrad", "lbfgs" or another gradient method'
        )
    if isinstance(solver, Stochastic) and solver.bounded:
        raise ValueError("radius and lipschitz bound a convex loss, which a network's is not")
