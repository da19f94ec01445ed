"""From a confidence level to the reach of an interval."""

from __future__ import annotations

from scipy import special


def critical_value(level: float, df: int | None = None) -> float:
    """The multiple of a standard error that gives a two-sided interval: t's, or the normal's."""
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level!r}")
    share = (1 + level) / 2
    return float(special.ndtri(share) if df is None else special.stdtrit(df, share))
