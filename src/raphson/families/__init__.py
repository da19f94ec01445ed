"""Response distributions. Pass one, or its name, as ``family=``."""

from __future__ import annotations

from dataclasses import replace
from difflib import get_close_matches

from raphson.families.base import Family
from raphson.families.binomial import Binomial
from raphson.families.gaussian import Gaussian
from raphson.families.multinomial import Multinomial
from raphson.families.positive import (
    Exponential,
    Gamma,
    Geometric,
    InverseGaussian,
    NegativeBinomial,
    Poisson,
    Tweedie,
)

__all__ = [
    "BY_NAME",
    "Binomial",
    "Exponential",
    "Family",
    "Gamma",
    "Gaussian",
    "Geometric",
    "InverseGaussian",
    "Multinomial",
    "NegativeBinomial",
    "Poisson",
    "Tweedie",
    "resolve",
]

_KINDS: tuple[type[Family], ...] = (
    Gaussian,
    Binomial,
    Multinomial,
    Poisson,
    Gamma,
    Exponential,
    Geometric,
    InverseGaussian,
    NegativeBinomial,
    Tweedie,
)
BY_NAME = {kind.name: kind for kind in _KINDS}


def resolve(family: str | Family, link: str | None) -> Family:
    """The family that a name or an object stands for, with the given link."""
    if isinstance(family, Family):
        return family if link is None else replace(family, link=link)
    if not isinstance(family, str) or family not in BY_NAME:
        if str(family).lower().startswith("quasi"):
            raise ValueError(
                f"there is no family {family!r}. For R's quasipoisson, use "
                "raphson.families.Tweedie(power=1); to allow for overdispersion in any family, "
                'use covariance="hc1".'
            )
        near = get_close_matches(str(family).lower(), BY_NAME, 1)
        hint = f"did you mean {near[0]!r}?" if near else f"choose from {', '.join(BY_NAME)}"
        raise ValueError(f"there is no family {family!r}; {hint}")
    return BY_NAME[family](link=link or "")
