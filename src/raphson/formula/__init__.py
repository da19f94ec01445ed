"""Formulas: from text and a table to a design, and the state that repeats it on new rows."""

from raphson.formula.frame import Frame, learn
from raphson.formula.grammar import mentioned
from raphson.formula.spec import Encoded, Spec

__all__ = ["Encoded", "Frame", "Spec", "learn", "mentioned"]
