"""One variable of a formula, such as ``age`` or ``log(dose + 1)``, as a checked tree.

Python's parser reads the text, but the result is only translated into nodes, never run.
"""

from __future__ import annotations

import ast
import dataclasses
import difflib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from raphson.errors import DataError
from raphson.formula import limits
from raphson.formula.functions import FUNCTIONS, TESTS
from raphson.formula.transforms import TRANSFORMS, Transform
from raphson.formula.words import Words

# Not \w alone, which leaves out combining accents and the vowel signs of Indic scripts.
LETTER = r"(?:[\w.]|[^\x00-\x7f\s])"
QUOTED = r"""`[^`]+`|"[^"]*"|'[^']*'"""

_TOKEN = re.compile(
    rf"""(?P<text>"[^"]*"|'[^']*')
    |(?P<number>(?>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)(?!{LETTER}))
    |(?P<name>`[^`]+`|{LETTER}+)
    |(?P<symbol>\*\*|//|%%|&&|\|\||[<>=!]=|\S)""",
    re.VERBOSE,
)
# Spelt so that Python's parser gives them R's precedence: x > 1 & x < 5, 2 * x^2.
_SYMBOLS = {"^": "**", "&": "and", "&&": "and", "|": "or", "||": "or", "!": "not", "%%": "%"}
_PLAIN_SYMBOLS = {*"+-*/%~<>=()[],", "**", "//", "<=", ">=", "==", "!="}
_TRUTHS = {"True": True, "TRUE": True, "False": False, "FALSE": False}
_CONSTANTS = {"np.pi": np.pi, "np.e": np.e}
_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "mod",
    ast.Pow: "power",
    ast.BitAnd: "&",
    ast.BitOr: "|",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
    ast.NotEq: "!=",
}


@dataclass(frozen=True)
class Node:
    """A step of a calculation.

    ``op`` is a key of FUNCTIONS, or one of these, with ``value`` holding: "column", its name;
    "number", itself; "is", a level to compare a column with; "transform", a Transform;
    "C", the reference level or None; "words", its Words; "offset", nothing.
    """

    op: str
    args: tuple[Node, ...] = ()
    value: Any = None

    def walk(self) -> Iterator[Node]:
        """Every node, each after its arguments."""
        for arg in self.args:
            yield from arg.walk()
        yield self

    @property
    def is_test(self) -> bool:
        return self.op in TESTS or self.op == "is"


@dataclass(frozen=True)
class Expression:
    """``name`` appears in coefficient names; ``source`` is a call's text, None for a column."""

    name: str
    root: Node
    source: str | None = None

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(n.value for n in self.root.walk() if n.op == "column"))

    @property
    def transforms(self) -> list[Transform]:
        return [node.value for node in self.root.walk() if node.op == "transform"]

    @property
    def chooses_reference(self) -> bool:
        return self.root.op == "C" and self.root.value is not None

    @property
    def suffixes(self) -> range | None:
        return self.root.value.suffixes if self.root.op == "transform" else None


def column(name: str) -> Expression:
    return Expression(name, Node("column", value=name))


def call(source: str) -> Expression:
    """Read a call or an {expression}. Anything outside the formula language is a DataError."""
    try:
        tree = _read(f"({source[1:-1]})" if source.startswith("{") else source)
        root = _translate(tree, outermost=True)
    except DataError as error:
        raise DataError(f"Cannot use {shorten(source)}: {error}") from None
    name = ast.unparse(tree)
    if "^" in re.sub(QUOTED, "", source):
        name = re.sub(rf"({QUOTED})|\*\*", lambda match: match[1] or "^", name)
    return Expression(name, root, source)


def shorten(text: str) -> str:
    return text if len(text) <= 80 else text[:77] + "..."


def _read(source: str) -> ast.expr:
    """Parse with every name hidden, since a column may be called ``class`` or ``Sepal.Width``."""
    words: list[str] = []
    hidden: dict[str, str] = {}
    for match in _TOKEN.finditer(source):
        word = match[0]
        limits.check(len(words) + 1, limits.CALL_TOKENS, "names and symbols in a call")
        if match.lastgroup == "name":
            hidden[f"v{len(words)}"] = word
            word = f"v{len(words)}"
        elif match.lastgroup == "text":
            word = repr(word[1:-1])
        elif match.lastgroup == "symbol" and word not in _PLAIN_SYMBOLS:
            if word not in _SYMBOLS:
                raise DataError(f"{word!r} has no meaning in a formula.")
            word = _SYMBOLS[word]
        words.append(word)
    try:
        tree = ast.parse(" ".join(words), mode="eval").body
    except SyntaxError, ValueError, RecursionError, MemoryError:
        raise DataError(
            "it is not a valid expression. A name with spaces or symbols goes in `backquotes`."
        ) from None
    return _restore(tree, hidden, 0)  # type: ignore[no-any-return]


def _restore(node: Any, hidden: dict[str, str], depth: int) -> Any:
    """Put back the names, and the symbols & | ~."""
    limits.check(depth, limits.CALL_DEPTH, "operations inside one another")
    if isinstance(node, ast.BoolOp):
        *rest, last = node.values
        left = ast.BoolOp(node.op, rest) if len(rest) > 1 else rest[0]
        node = ast.BinOp(left, ast.BitAnd() if isinstance(node.op, ast.And) else ast.BitOr(), last)
    elif isinstance(node, ast.Not):
        return ast.Invert()
    elif isinstance(node, ast.Name):
        return ast.Name(hidden[node.id])
    elif isinstance(node, ast.keyword) and node.arg:
        node.arg = hidden[node.arg]
    for field, value in ast.iter_fields(node):
        if isinstance(value, ast.AST):
            setattr(node, field, _restore(value, hidden, depth + 1))
        elif isinstance(value, list):
            setattr(node, field, [_restore(item, hidden, depth + 1) for item in value])
    return node


def _translate(tree: ast.expr, outermost: bool = False) -> Node:
    match tree:
        case ast.Name(id=name) if name in _TRUTHS or name in _CONSTANTS:
            return Node("number", value=float((_TRUTHS | _CONSTANTS)[name]))
        case ast.Name(id=name):
            return Node("column", value=name.strip("`"))
        case ast.Constant(value=int() | float() as number):
            return Node("number", value=_float(number))
        case ast.UnaryOp(op=ast.UAdd(), operand=operand):
            return _translate(operand)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return Node("negative", (_translate(operand),))
        case ast.UnaryOp(op=ast.Invert(), operand=operand):
            return _negate(_translate(operand))
        case ast.BinOp(left=left, op=op, right=right):
            return Node(_OPERATORS[type(op)], (_translate(left), _translate(right)))
        case ast.Compare(left=ast.UnaryOp(op=ast.Invert())):
            raise DataError("put the comparison in parentheses, as in ~(x > 3).")
        case ast.Compare(left=left, ops=[op], comparators=[right]):
            return _compare(left, op, right)
        case ast.Compare(left=left, ops=[_, _] as ops, comparators=[ast.Name(), _] as others):
            pairs = zip(pairwise([left, *others]), ops, strict=True)
            return Node("&", tuple(_compare(a, op, b) for (a, b), op in pairs))
        case ast.Call(func=ast.Name(id=name)):
            return _translate_call(name, tree, outermost)
    raise DataError(f"{shorten(ast.unparse(tree))} is not part of the formula language.")


def _float(number: float) -> float:
    if abs(number) > 1e308:
        raise DataError("a number in it is too large.")
    return float(number)


def _negate(node: Node) -> Node:
    return Node("==", (node, Node("number", value=0.0)))


def _compare(left: ast.expr, op: ast.cmpop, right: ast.expr) -> Node:
    symbol = _OPERATORS[type(op)]
    for subject, other in (left, right), (right, left):
        if isinstance(other, ast.Constant) and isinstance(other.value, str):
            operand = _translate(subject)
            if operand.op != "column" or symbol not in ("==", "!="):
                raise DataError("text can only be compared with a column, by == or !=.")
            test = Node("is", (operand,), other.value)
            return test if symbol == "==" else _negate(test)
    return Node(symbol, (_translate(left), _translate(right)))


def _translate_call(written: str, tree: ast.Call, outermost: bool) -> Node:
    name = re.sub(r"^(np|numpy)\.", "", written)
    known = [*FUNCTIONS, *TRANSFORMS, "C", "I", "offset", "words"]
    if name not in known:
        near = ["C"] if name in ("factor", "as.factor") else difflib.get_close_matches(name, known)
        hint = f"Did you mean {near[0]}()?" if near else "Compute it as a column of the table."
        raise DataError(f"{shorten(written)}() is not a function that formulas have. {hint}")
    if name in TRANSFORMS:
        fields = [field.name for field in dataclasses.fields(TRANSFORMS[name])]
        transform = TRANSFORMS[name](**_options(name, tree, fields))
        node = Node("transform", (_translate(tree.args[0]),), transform)
        whole_term = transform.suffixes is not None
    elif name == "words":
        options = _options(name, tree, [field.name for field in dataclasses.fields(Words)])
        if (text := _translate(tree.args[0])).op != "column":
            raise DataError("words() needs the name of a column of text.")
        node, whole_term = Node("words", (text,), Words(**options)), True
    elif name == "C":
        reference = _options(name, tree, ["ref"]).get("ref")
        node, whole_term = Node("C", (_translate(tree.args[0]),), reference), True
    else:
        arity = FUNCTIONS[name][1] if name in FUNCTIONS else 1
        if len(tree.args) != arity or tree.keywords:
            raise DataError(f"{name}() takes {arity} unnamed argument{'s' * (arity > 1)}.")
        args = tuple(_translate(arg) for arg in tree.args)
        node, whole_term = args[0] if name == "I" else Node(name, args), name == "offset"
    if whole_term and not outermost:
        raise DataError(f"{name}() cannot be inside another call.")
    return node


def _options(name: str, tree: ast.Call, fields: list[str]) -> dict[str, Any]:
    """The constant arguments that follow a call's first, by name."""
    given: dict[Any, ast.expr] = dict(zip(fields, tree.args[1:], strict=False))
    given.update((keyword.arg, keyword.value) for keyword in tree.keywords)
    if len(given) != len(tree.args) + len(tree.keywords) - 1 or not given.keys() <= set(fields):
        raise DataError(f"it takes the form {name}({', '.join(['x', *fields])}).")
    if not tree.args:
        raise DataError(f"{name}() needs a column.")
    return {field: _literal(value) for field, value in given.items()}


def _literal(tree: ast.expr) -> Any:
    match tree:
        case ast.Constant(value=value):
            return value
        case ast.Name(id=name) if name in _TRUTHS:
            return _TRUTHS[name]
        case ast.Name(id="None"):
            return None
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return -number
        case ast.List(elts=items) | ast.Tuple(elts=items):
            values = [_literal(item) for item in items]
            if all(isinstance(value, int | float) for value in values):
                return tuple(_float(value) for value in values)
    raise DataError(
        f"{shorten(ast.unparse(tree))} must be a number, a list of numbers or quoted text."
    )
