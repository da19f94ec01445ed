"""From a formula's text to a tree of operators, with a key in place of each variable."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from raphson.errors import DataError
from raphson.formula import expressions, limits
from raphson.formula.expressions import LETTER, QUOTED, Expression, shorten

RESPONSE, DOT = "v0", "dot"
POWERS = ("**", "^")
EXAMPLE = 'A formula looks like "y ~ x + z".'

_TOKEN = re.compile(rf"(?P<name>`[^`]+`|{LETTER}+)(?P<call>\s*\()?|\*\*|\S")
_BRACKET = re.compile(rf"{QUOTED}|[(){{}}\[\]]")
_OPERATORS = {*"+-*/:^~()", "**"}
_SIGNS = ("+", "-")
_RANKS = (_SIGNS, ("*", "/"), (":",), POWERS)  # from the loosest binding to the tightest


@dataclass(frozen=True)
class Chain:
    """Operators of one rank, applied from the left. A sum that opens with a sign has no first."""

    first: Tree | None
    steps: tuple[tuple[str, Tree], ...]


# A leaf is the key of an operand, DOT, "1" for the intercept, or an exponent.
type Tree = Chain | str


def read(formula: str) -> tuple[Tree, dict[str, Expression]]:
    """The tree of the right side, and every operand by its key."""
    skeleton, operands = _skeleton(formula)
    if skeleton.count("~") != 1 or skeleton[0] == "~" or skeleton[-1] == "~":
        raise _unreadable(formula, f"it needs one ~, with something on each side. {EXAMPLE}")
    if skeleton[:2] != [RESPONSE, "~"]:
        raise _unreadable(
            formula, "the response must be one column or call. For arithmetic use I(a / b)."
        )
    return _tree(_signed(["1", "+", *skeleton[2:], ")"])), operands


def _signed(skeleton: list[str]) -> deque[str]:
    """With 0 spelt as - 1, and each run of signs as one."""
    words = deque[str]()
    for written in skeleton:
        for word in ("-", "1") if written == "0" else (written,):
            if word in _SIGNS and words and words[-1] in _SIGNS:
                words[-1] = "+" if words[-1] == word else "-"
            else:
                words.append(word)
    return words


def _tree(words: deque[str], rank: int = 0) -> Tree:
    """Take from checked words all that operators of this rank, or tighter ones, join."""
    if rank == len(_RANKS):
        if (word := words.popleft()) != "(":
            return word
        inner = _tree(words)
        words.popleft()
        return inner
    first, steps = None if words[0] in _SIGNS else _tree(words, rank + 1), []
    while words[0] in _RANKS[rank]:
        steps.append((words.popleft(), _tree(words, rank + 1)))
    return first if first and not steps else Chain(first, tuple(steps))


def _unreadable(formula: str, reason: str) -> DataError:
    return DataError(f'Cannot read the formula "{shorten(formula)}": {reason}')


def _skeleton(formula: str) -> tuple[list[str], dict[str, Expression]]:
    skeleton: list[str] = []
    sources: dict[str, str] = {}
    previous = "~"
    for word in _words(formula):
        after_operand = previous == ")" or previous not in _OPERATORS
        if after_operand and (word == "(" or word not in _OPERATORS):
            raise _unreadable(
                formula,
                f"an operator is missing between {shorten(previous)} and {shorten(word)}. "
                "A name with spaces or symbols goes in `backquotes`.",
            )
        if not after_operand and word in _OPERATORS - {*"(+-~"}:
            raise _unreadable(formula, f"a term is missing before {word}.")
        if word in ("+", "-", "0") and previous in ("*", "/", ":"):
            raise _unreadable(formula, f"{word} cannot follow {previous}.")
        if previous in POWERS:
            if not re.fullmatch("[1-9][0-9]?", word):
                raise _unreadable(
                    formula,
                    f"{previous} crosses terms, and needs a whole number from 1 to 99. "
                    "For a power of a column use I(x**0.5).",
                )
            skeleton.append(word)
        elif word in _OPERATORS or word in ("0", "1"):
            skeleton.append(word)
        elif word == ".":
            skeleton.append(DOT)
        elif re.fullmatch("[0-9.]+", word):
            raise _unreadable(
                formula,
                f"{shorten(word)} is not a term. Arithmetic goes in I(...), "
                "and a column named by a number in `backquotes`.",
            )
        else:
            skeleton.append(f"v{len(sources)}")
            sources[skeleton[-1]] = word
        limits.check(len(skeleton), 4 * limits.WRITTEN_TERMS, "names and operators")
        previous = word
    limits.check(len(sources), limits.WRITTEN_TERMS, "written terms")
    if previous in _OPERATORS - {*"~)"}:
        raise _unreadable(formula, f"a term is missing after the last {previous}.")
    return skeleton, {key: _operand(word) for key, word in sources.items()}


def _operand(word: str) -> Expression:
    return expressions.call(word) if word[-1] in ")}" else expressions.column(word.strip("`"))


def _words(formula: str) -> Iterator[str]:
    """Operators, names and whole calls."""
    _closing(f"({formula})", 0, whole=True)
    position = 0
    while match := _TOKEN.search(formula, position):
        position = match.end()
        if match["call"] or match[0] == "{":
            position = _closing(formula, position - 1)
        elif not match["name"] and match[0] not in _OPERATORS:
            raise _unreadable(
                formula,
                f"{match[0]!r} has no meaning between terms. Arithmetic and comparisons go in "
                "I(...), and a name with symbols in `backquotes`.",
            )
        yield formula[match.start() : position]


def _closing(text: str, start: int, whole: bool = False) -> int:
    """The position after the bracket that closes the one at ``start``."""
    expected: list[str] = []
    for match in _BRACKET.finditer(text, start):
        if match[0] in ("(", "[", "{"):
            limits.check(len(expected), limits.NESTING, "levels of nested parentheses")
            expected.append(")]}"["([{".index(match[0])])
        elif match[0] in (")", "]", "}"):
            if match[0] != expected.pop() or (whole and not expected and match.end() < len(text)):
                break
            if not expected:
                return match.end()
    raise _unreadable(text[1:-1] if whole else text, "its parentheses or quotes do not match.")
