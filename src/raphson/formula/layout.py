"""Which columns each term has, what they are called, and how they become a design."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np

from raphson.arrays import Array
from raphson.design import Coded, Dense, Design, Sparse
from raphson.errors import DataError
from raphson.formula import limits
from raphson.formula.expressions import Expression
from raphson.formula.grammar import Term
from raphson.formula.levels import match
from raphson.formula.rows import not_finite
from raphson.formula.transforms import State
from raphson.formula.words import Vocabulary
from raphson.tables.columns import Level

# The variables of a block, each with whether its reference level is left out.
type _Coding = tuple[tuple[str, bool], ...]


@dataclass(frozen=True)
class Variable:
    """An expression and what was learnt about it.

    ``levels`` is None unless it is a factor, and ``vocabulary`` unless it is ``words()``.
    """

    expression: Expression
    states: tuple[State, ...] = ()
    levels: tuple[Level, ...] | None = None
    reference: int = 0
    vocabulary: Vocabulary | None = None

    @property
    def is_bare(self) -> bool:
        """Whether it is a column of numbers as it stands."""
        return self.levels is None and self.expression.root.op == "column"

    def width(self, reduced: bool) -> int:
        if self.vocabulary:
            return self.vocabulary.width
        if self.levels is not None:
            return len(self.levels) - reduced
        return len(self.expression.suffixes or [0])

    def names(self, reduced: bool) -> list[str]:
        name, suffixes = self.expression.name, self.expression.suffixes
        if self.vocabulary:
            return [f"{name}[{self.vocabulary.label(k)}]" for k in range(self.vocabulary.width)]
        if self.levels is None:
            return [name] if suffixes is None else [f"{name}[{k}]" for k in suffixes]
        if not reduced:
            return [f"{name}[{level}]" for level in self.levels]
        return [f"{name}[T.{level}]" for k, level in enumerate(self.levels) if k != self.reference]

    @cached_property
    def _places(self) -> dict[Level, int]:
        return {level: place for place, level in enumerate(self.levels or ())}

    def places(self, levels: Sequence[Level]) -> list[int]:
        """The position of each among the fitted levels, or -1."""
        return match(levels, self.levels or (), self._places)

    def codes(self, codes: Array, reduced: bool) -> Array:
        """From positions among the levels to positions among the columns, -1 for none."""
        if not reduced or self.reference == 0:
            shifted: Array = np.subtract(codes, reduced, dtype=np.int32)
            return shifted
        return np.where(codes == self.reference, -1, codes - (codes > self.reference)).astype("i4")


class _Shape(NamedTuple):
    """All about a variable that bears on where its columns go."""

    name: str
    width: int
    factor: bool
    words: bool


class _Product(NamedTuple):
    """One column from each numeric variable of a block: its name, and which column."""

    columns: tuple[tuple[str, int], ...]
    positions: Array  # of the coefficients: one for each cell of the block's factors


class _Block(NamedTuple):
    """Every product of one column from each variable; the first variable changes fastest.

    Each of the ``factors`` has its coding, and how many cells those before it make.
    """

    coding: _Coding
    factors: tuple[tuple[str, bool, int], ...]
    products: tuple[_Product, ...]


def _block(coding: _Coding, shapes: Mapping[str, _Shape], start: int) -> _Block:
    cells, stride = np.zeros(1, dtype=np.intp), 1
    factors, numeric = [], []
    for name, reduced in coding:
        width = shapes[name].width - reduced
        if shapes[name].factor:
            factors.append((name, reduced, len(cells)))
            cells = np.add.outer(np.arange(width) * stride, cells).ravel()
        elif not shapes[name].words:
            numeric.append([(name, k, k * stride) for k in range(width)])
        stride *= width
    products = [
        _Product(tuple(one[:2] for one in chosen), cells + start + sum(one[2] for one in chosen))
        for chosen in product(*numeric[::-1])
    ]
    return _Block(coding, tuple(factors), tuple(products))


@lru_cache(maxsize=limits.REMEMBERED)
def _arranged(
    variables: tuple[_Shape, ...], terms: tuple[Term, ...], intercept: bool
) -> tuple[tuple[_Block, ...], dict[str, Array], Array]:
    """The blocks, and the coefficients of each term and of the dense columns."""
    shapes = {shape.name: shape for shape in variables}
    factors = {shape.name for shape in variables if shape.factor}
    subsets = sum(2 ** len(factors.intersection(term)) for term in terms)
    limits.check(subsets, limits.EXPANSION_STEPS // 3, "combinations of factors")

    spanned: set[frozenset[str]] = {frozenset()} if intercept else set()
    blocks, spans, dense = [], {}, list[int]()
    end, numeric, words = int(intercept), 0, 0
    for term in terms:
        first, wordy = end, any(shapes[name].words for name in term)
        if wordy and len(term) > 1:
            raise DataError(
                f"Cannot use {':'.join(term)}: words() cannot be in an interaction. "
                "Add it as a term of its own, with +."
            )
        advice = f"The term {':'.join(term)} passes it. {limits.USE_A_MATRIX}"
        for coding in codings(term, factors, spanned):
            widths = {name: shapes[name].width - reduced for name, reduced in coding}
            start, end = end, end + math.prod(widths.values())
            if wordy:
                words += end - start
            else:
                numeric += math.prod(widths[name] for name in widths.keys() - factors)
            limits.check(words, limits.WORDS, "words", "Raise min_count, or use fewer buckets.")
            limits.check(end - words, limits.COLUMNS, "columns", advice)
            limits.check(numeric, limits.NUMERIC_COLUMNS, "numeric columns", advice)
            blocks.append(_block(coding, shapes, start))
            if not wordy and factors.isdisjoint(widths):
                dense += range(start, end)
        spans[":".join(term)] = np.arange(first, end)
    return tuple(blocks), spans, np.array(dense, int)


class Layout:
    """The coefficients of a list of terms, in formulaic's order and with its names."""

    def __init__(
        self, variables: Mapping[str, Variable], terms: Sequence[Term], intercept: bool
    ) -> None:
        self.variables, self.intercept = variables, intercept
        shapes = tuple(
            _Shape(name, v.width(False), v.levels is not None, bool(v.vocabulary))
            for name, v in variables.items()
        )
        self.blocks, spans, self._dense = _arranged(shapes, tuple(map(tuple, terms)), intercept)
        self.terms = dict(spans)
        self.names = tuple(self._names())
        if len(set(self.names)) < len(self.names) or len(self.terms) < len(terms):
            listed = Counter([*self.names, *(":".join(term) for term in terms if len(term) > 1)])
            raise DataError(
                f'Two coefficients would be called "{listed.most_common(1)[0][0]}". '
                "Rename the column or the level."
            )

    def _names(self) -> Iterator[str]:
        if self.intercept:
            yield "Intercept"
        for block in self.blocks:
            names, *others = [self.variables[name].names(reduced) for name, reduced in block.coding]
            for other in others:
                names = [f"{left}:{right}" for right in other for left in names]
            yield from names

    def design(self, values: Mapping[str, Array], n_rows: int) -> Design:
        """Assemble each variable's finite numbers, codes with none missing, or sparse words."""
        dense, filled = np.empty((len(self._dense), n_rows)), 0
        parts: list[Dense | Coded | Sparse] = [Dense(dense.T)] if len(dense) else []
        positions = [self._dense] if len(dense) else []
        for coding, factors, products in self.blocks:
            if factors:
                codes = self._cells(factors, values)
                for columns, at in products:
                    scale = self._product(columns, at, values)
                    scale = None if scale is None else np.ascontiguousarray(scale)
                    parts.append(Coded(codes, len(at), scale))
                    positions.append(at)
            elif products[0].columns:
                for columns, at in products:
                    dense[filled] = self._product(columns, at, values)
                    filled += 1
            else:
                parts.append(Sparse(values[name := coding[0][0]]))
                positions.append(self.terms[name])
        return Design(n_rows, tuple(parts), tuple(positions), self.intercept)

    def _cells(
        self, factors: Sequence[tuple[str, bool, int]], values: Mapping[str, Array]
    ) -> Array:
        """A block's factors as one set of codes."""
        name, reduced, _ = factors[0]
        codes = self.variables[name].codes(values[name], reduced)
        for name, reduced, before in factors[1:]:
            own = self.variables[name].codes(values[name], reduced)
            codes = np.where((codes | own) < 0, -1, codes + before * own)
        return codes

    def _product(
        self, columns: Sequence[tuple[str, int]], at: Array, values: Mapping[str, Array]
    ) -> Array | None:
        if len(columns) == 1:
            name, k = columns[0]
            return own if (own := values[name]).ndim == 1 else own[k]
        vectors = [self._product([column], at, values) for column in columns]
        return multiply(vectors, self.names[at[0]]) if vectors else None


def multiply(vectors: list[Any], name: str) -> Array | None:
    if len(vectors) < 2:
        return vectors[0] if vectors else None
    with np.errstate(all="ignore"):
        column: Array = reduce(np.multiply, vectors)
    if not_finite(column) is not None:
        raise DataError(f"The product in {name} is too large to compute. Change the units.")
    return column


def pieces(term: Term, factors: set[str]) -> Iterator[Term]:
    """The parts of a term's span. A factor spans the constant and its contrasts, so there is
    one for each subset of the term's factors."""
    own = [name for name in term if name in factors]
    for size in range(len(own) + 1):
        for subset in combinations(own, size):
            yield tuple(name for name in term if name in subset or name not in factors)


def codings(term: Term, factors: set[str], spanned: set[frozenset[str]]) -> list[_Coding]:
    """The blocks that add a term's span to ``spanned`` without repeating any of it.

    Of the new pieces, two that differ by one factor's contrasts join into one with all that
    factor's levels.
    """
    blocks: dict[_Coding, int] = {}
    for piece in pieces(term, factors):
        if frozenset(piece) not in spanned:
            spanned.add(frozenset(piece))
            coding = tuple((name, name in factors) for name in piece)
            while partners := [
                (blocks[rest], k, rest)
                for k, (_, reduced) in enumerate(coding)
                if reduced and (rest := coding[:k] + coding[k + 1 :]) in blocks
            ]:
                _, k, rest = min(partners)
                del blocks[rest]
                coding = (*coding[:k], (coding[k][0], False), *coding[k + 1 :])
            blocks[coding] = len(spanned)
    return list(blocks)
