"""The terms to choose among: which contain which, and the columns that each spans."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from raphson.arrays import Array
from raphson.design import Coded, Design
from raphson.formula import Spec
from raphson.formula.grammar import Term, expand, mentioned
from raphson.formula.layout import Layout, pieces
from raphson.intake.arrays import MatrixSpec
from raphson.intake.inputs import Inputs
from raphson.tables import open_table

type Subset = frozenset[int]  # places among the largest model's terms


class Scope:
    """``below`` has the terms that each one contains, and ``above`` those that contain it."""

    def __init__(self, spec: Spec | MatrixSpec) -> None:
        self.names = tuple(spec.terms)
        self.all: Subset = frozenset(range(len(self.names)))
        if isinstance(spec, Spec):
            structure, self._columns = spec.structure, spec.variables
        else:
            structure, self._columns = tuple(zip(self.names)), self.names
        self._sets = sets = [frozenset(term) for term in structure]
        self.below = [frozenset(k for k in self.all if sets[k] < own) for own in sets]
        self.above = [frozenset(k for k in self.all if sets[k] > own) for own in sets]

    def named(self, subset: Subset) -> tuple[str, ...]:
        return tuple(self.names[k] for k in sorted(subset))

    def read(self, start: str | Iterable[str]) -> Subset:
        """The terms of a formula, whose response is optional, or of a list of names."""
        texts = (
            list(start) if isinstance(start, Iterable) and not isinstance(start, str) else [start]
        )
        subset = frozenset(k for text in texts for k in self._places(text))
        for k in sorted(subset):
            if lacking := ", ".join(self.named(self.below[k] - subset)):
                raise ValueError(f"start has {self.names[k]}, so it also needs {lacking}")
        return subset

    def _places(self, text: object) -> list[int]:
        if not isinstance(text, str):
            raise ValueError(f"start must be a formula or a list of terms' names, not {text!r}")
        if text in self.names:
            return [self.names.index(text)]
        formula = f"`the response` ~ {text.split('~', 1)[-1]}"
        table = open_table({name: [0.0] for name in (*mentioned(formula), *self._columns)})
        terms = expand(formula, table).terms
        for term in terms:
            if frozenset(term) not in self._sets:
                shown = ", ".join(self.names[:20]) + ", ..." * (len(self.names) > 20)
                raise ValueError(
                    f"start has {':'.join(term)}, which is not a term of the fit ({shown}). "
                    "Fit the largest model first, with every term that may be chosen."
                )
        return [self._sets.index(frozenset(term)) for term in terms]


def spans(inputs: Inputs) -> tuple[Design, list[Array]]:
    """A design in which every smaller model is a set of columns, and each term's set.

    A factor's coding can depend on the other terms: without ``f``, ``y ~ 0 + f + g`` gives
    ``g`` one more column. So each piece of a term's span is laid out alone, and terms share them.
    """
    spec = inputs.spec
    if isinstance(spec, MatrixSpec):
        return inputs.design, list(spec.terms.values())
    own = [list(pieces(term, set(inputs.factors))) for term in spec.structure]
    every: dict[frozenset[str], Term] = {frozenset(term): term for term in spec.structure}
    every = {frozenset(piece): piece for some in own for piece in some} | every
    constant = every.pop(frozenset(), None) is not None
    if len(every) == len(own) and (spec.intercept or not constant):
        return inputs.design, list(spec.terms.values())

    layout = Layout(spec.predictors, sorted(every.values(), key=len), spec.intercept or constant)
    design, first = layout.design(inputs.values, inputs.design.n_rows), np.zeros(1, int)
    if design.intercept and not spec.intercept:  # the constant comes and goes with the factors
        ones = Coded(np.zeros(design.n_rows, np.int32), 1)
        parts, positions = (*design.parts, ones), (*design.positions, first)
        design = replace(design, parts=parts, positions=positions, intercept=False)
    at = {key: layout.terms[":".join(piece)] for key, piece in every.items()}
    return design, [np.concatenate([at.get(frozenset(p), first) for p in some]) for some in own]
