"""From a formula to its response, terms and offsets. Recent formulas are remembered."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache

from raphson.errors import DataError
from raphson.formula import expressions, limits, syntax
from raphson.formula.expressions import LETTER, Expression
from raphson.formula.syntax import DOT, POWERS, RESPONSE, Chain, Tree
from raphson.tables.columns import Table

type Term = tuple[str, ...]
# An ordered set in which a:b and b:a are one term, spelt as it first appeared.
type _Terms = dict[frozenset[str], Term]

_IN_AN_INTERACTION = "variables in an interaction"


@dataclass(frozen=True, eq=False)
class Parsed:
    tree: Tree
    operands: Mapping[str, Expression]

    @property
    def response(self) -> Expression:
        return self.operands[RESPONSE]

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(n for found in self.operands.values() for n in found.columns))


@dataclass(frozen=True)
class Expanded:
    """A formula against one table's names. Terms are tuples of keys of ``variables``.

    It is shared between fits, so never change its lists.
    """

    response: Expression
    intercept: bool
    terms: list[Term]
    variables: dict[str, Expression]
    offsets: list[Expression]

    @property
    def expressions(self) -> tuple[Expression, ...]:
        return (self.response, *self.variables.values(), *self.offsets)


def mentioned(formula: str) -> tuple[str, ...]:
    """The column names in a formula's text, the response's first."""
    return parse(formula).columns


def written(expression: Expression) -> str:
    """An expression as it has to appear in a formula."""
    name = expression.name
    plain = re.fullmatch(f"{LETTER}+", name) and not re.fullmatch("[0-9.]+", name)
    return expression.source or (name if plain else f"`{name}`")


def parse(formula: str) -> Parsed:
    if not isinstance(formula, str):
        raise DataError(f"The formula must be text, not {type(formula).__name__}. {syntax.EXAMPLE}")
    limits.check(len(formula), limits.LENGTH, "characters", 'Write "y ~ ." for every column.')
    return _parse(formula)


@lru_cache(maxsize=limits.REMEMBERED)
def _parse(formula: str) -> Parsed:
    return Parsed(*syntax.read(formula))


def expand(formula: str, table: Table, reserved: Collection[str] = ()) -> Expanded:
    """List the terms, main effects first, with ``.`` standing for the table's other columns."""
    parsed = parse(formula)
    operands = parsed.operands.values()
    spellings = tuple(table.resolve(found.name) for found in operands if found.source is None)
    response = parsed.response
    if response.root.op in ("offset", "words") or response.suffixes is not None:
        raise DataError(f"{response.name} cannot be the response.")
    taken = (response, *(found for found in operands if found.root.op in ("offset", "words")))
    left_out = {*reserved, *(table.resolve(name) for found in taken for name in found.columns)}
    others = [name for name in table.names if name not in left_out] if "." in formula else []
    return _expand(parsed, spellings, tuple(others))


@lru_cache(maxsize=limits.REMEMBERED)
def _expand(parsed: Parsed, spellings: tuple[str, ...], others: tuple[str, ...]) -> Expanded:
    """``spellings`` are the table's for the operands that are bare columns."""
    columns = map(expressions.column, spellings)
    operands = {
        key: next(columns) if found.source is None else found
        for key, found in parsed.operands.items()
    }
    response = operands.pop(RESPONSE)
    offsets = {found.name: found for found in operands.values() if found.root.op == "offset"}
    terms = list(_Expansion(operands, others).terms(parsed.tree).values())
    if sorted(term for term in terms if offsets.keys() & term) != sorted(zip(offsets)):
        raise DataError("An offset(...) can only be added to a formula, as a term of its own.")
    kept = sorted((term for term in terms if term and term[0] not in offsets), key=len)
    by_name = {found.name: found for found in operands.values()}
    for found in operands.values():
        if found.root != by_name[found.name].root:
            raise DataError(f"{found.name} is both a column and a call. Rename the column.")
    used = dict.fromkeys(name for term in kept for name in term)
    if response.name in used:
        raise DataError(f"The response {response.name} is also on the right of the formula.")
    variables = {name: by_name.get(name) or expressions.column(name) for name in used}
    return Expanded(response, () in terms, kept, variables, list(offsets.values()))


class _Expansion:
    """The algebra of terms, counted as it goes. The intercept is the term with no variables."""

    def __init__(self, operands: dict[str, Expression], others: Collection[str]) -> None:
        self._leaves: dict[str, list[Term]] = {"1": [()], DOT: [(name,) for name in others]}
        self._leaves |= {key: [(found.name,)] for key, found in operands.items()}
        self._steps = 0

    def terms(self, tree: Tree | None) -> _Terms:
        if not isinstance(tree, Chain):
            return self._add({}, self._leaves[tree]) if tree else {}
        terms = self.terms(tree.first)
        if tree.steps[0][0] in POWERS:
            return self._power(terms, tree)
        for symbol, right in tree.steps:
            terms = self._combine(terms, symbol, self.terms(right))
        return terms

    def _combine(self, left: _Terms, symbol: str, right: _Terms) -> _Terms:
        if symbol == "-":
            for key in right:
                left.pop(key, None)
            return left
        if symbol == "+":
            return self._add(left, right.values())
        if symbol == "/":
            whole = tuple(dict.fromkeys(name for term in left.values() for name in term))
            self._spend(len(left))
            limits.check(len(whole), limits.INTERACTION_ORDER, _IN_AN_INTERACTION)
            return self._add(left, self._cross([whole], right.values()).values())
        crossed = self._cross(left.values(), right.values())
        if symbol == ":":
            return crossed
        return self._add(left, [*right.values(), *crossed.values()])

    def _power(self, base: _Terms, tree: Chain) -> _Terms:
        (symbol, number), *more = tree.steps
        if more:
            raise DataError("The formula has a power of a power. Write one whole number.")
        exponent = int(str(number))
        if len(base) == 1 and exponent > 1 and tree.first != DOT:
            (term,) = base.values()
            operand = term[0] if len(term) == 1 else "x"
            name = operand if re.fullmatch(rf"{LETTER}+|.*\)", operand) else f"`{operand}`"
            raise DataError(
                f"In a formula, {symbol} crosses terms, which leaves a single term "
                f"as it is. For a power write I({name}**{exponent})."
            )
        terms = base
        for _ in range(min(exponent, len(base)) - 1):
            terms = self._cross(terms.values(), base.values())
        return terms

    def _cross(self, left: Collection[Term], right: Collection[Term]) -> _Terms:
        self._spend(len(left) * len(right))
        return self._add({}, [tuple(dict.fromkeys(a + b)) for a in left for b in right])

    def _add(self, terms: _Terms, more: Collection[Term]) -> _Terms:
        self._spend(len(more))
        longest = max(map(len, more), default=0)
        limits.check(longest, limits.INTERACTION_ORDER, _IN_AN_INTERACTION)
        for term in more:
            terms.setdefault(frozenset(term), term)
        limits.check(len(terms), limits.TERMS, "terms once it is expanded")
        return terms

    def _spend(self, steps: int) -> None:
        self._steps += steps
        limits.check(self._steps, limits.EXPANSION_STEPS, "steps in its expansion")
