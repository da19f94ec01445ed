"""How large a formula may be. Each limit is checked before the work that it bounds."""

from raphson.errors import DataError

LENGTH = 200_000
WRITTEN_TERMS = 10_000
NESTING = 50
CALL_TOKENS = 1_000
CALL_DEPTH = 100
TERMS = 20_000
EXPANSION_STEPS = 300_000
INTERACTION_ORDER = 12
COLUMNS = 1_000_000
NUMERIC_COLUMNS = 20_000
WORDS = 5_000_000
NGRAMS = 5
DEGREE = 30
SPLINE_COLUMNS = 200
REMEMBERED = 32  # formulas whose terms and columns are kept for the next fit

USE_A_MATRIX = "Use fewer terms, or build the matrix yourself and pass (X, y)."


def check(count: int, limit: int, what: str, advice: str = USE_A_MATRIX) -> None:
    """Refuse a formula that has more than ``limit`` of ``what``."""
    if count > limit:
        raise DataError(f"The formula has more than the limit of {limit:,} {what}. {advice}")
