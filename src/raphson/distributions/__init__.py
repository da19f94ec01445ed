"""Distributions in exponential-family form: f(x) = b(x) exp(v(θ)·h(x) - A(v(θ))).

Parameters are a dict by name or, in their order, a number or a sequence.
"""

from raphson.distributions.base import Distribution
from raphson.distributions.custom import ExponentialFamily
from raphson.distributions.standard import (
    Binomial,
    Exponential,
    Geometric,
    Multinomial,
    Normal,
    Poisson,
)

__all__ = [
    "Binomial",
    "Distribution",
    "Exponential",
    "ExponentialFamily",
    "Geometric",
    "Multinomial",
    "Normal",
    "Poisson",
]
