"""A stream's response, as the numbers that its loss takes."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.errors import DataError
from raphson.families import Binomial, Family, Multinomial
from raphson.formula.evaluate import Evaluation
from raphson.formula.expressions import Expression
from raphson.formula.levels import show
from raphson.formula.rows import Rows
from raphson.intake.response import MOST_CLASSES, read_response, require
from raphson.margins.hinge import Hinge
from raphson.online.levels import Levels
from raphson.tables import Labels, Level, Numbers
from raphson.tables.stored import without_point

_EVENTS = ("1", "yes", "true")


class Target:
    """``levels`` is None for a response of numbers. ``fixed`` ones were listed in advance."""

    def __init__(
        self,
        family: Family,
        expression: Expression,
        levels: Levels | None,
        fixed: bool = False,
        boolean: bool = False,
    ) -> None:
        self.family, self.expression, self.levels = family, expression, levels
        self.fixed, self.boolean = fixed, boolean
        self.binary = isinstance(family, Binomial | Hinge)
        self.non_event = -1.0 if isinstance(family, Hinge) else 0.0
        negative, zero, two = family.allows(np.array([-1.0, 0.0, 2.0]))
        self._range = -math.inf if negative else 0 if zero else 5e-324, math.inf if two else 1
        self.settle()

    @classmethod
    def begin(
        cls, family: Family, expression: Expression, rows: Rows, classes: tuple[Level, ...] | None
    ) -> Target:
        """Let the first rows say whether the response is numbers or labels."""
        if classes:
            return cls(family, expression, Levels(classes, classes), fixed=True)
        root, labelled = expression.root, isinstance(family, Multinomial | Hinge)
        boolean = root.is_test
        if root.op == "column" and not rows.is_factor(root.value):
            boolean = rows.numbers(root.value).kind == "boolean"
        elif root.op in ("column", "C"):
            labelled = labelled or isinstance(family, Binomial)
        return cls(family, expression, Levels() if labelled else None, boolean=boolean)

    @property
    def outputs(self) -> int:
        return 1 if self.binary or self.levels is None else max(len(self.levels.seen), 1)

    def order(self) -> list[int]:
        """The classes' codes, the reference or the non-event first."""
        assert self.levels is not None
        codes, root = self.levels.order().tolist(), self.expression.root
        if root.op == "C" and root.value is not None and not self.fixed:
            first = self.levels.find(root.value)
            return [first] * (first >= 0 or self.binary) + [c for c in codes if c != first]
        words = [str(self.levels.seen[code]).casefold().removesuffix(".0") for code in codes]
        if self.binary and not self.fixed and words and words[0] in _EVENTS:
            return [-1, *codes] if len(codes) == 1 else codes[::-1]
        return list(codes)

    def settle(self) -> None:
        """Work out each class's number, once the levels have changed."""
        self._numbers: list[float] = []
        self._ready: dict[Any, float] = {0: 0.0, 1: 1.0} if self.binary else {}
        if self.levels is not None:
            self._numbers = list(map(float, range(len(self.levels.seen))))
            if self.binary:
                first = self.order()[:1]
                self._numbers = [self.non_event if [c] == first else 1.0 for c in self._numbers]
            self._ready = dict(zip(self.levels.seen, self._numbers, strict=True))

    @property
    def first_is_event(self) -> bool:
        """Whether the first label to arrive is the event, which a second may change."""
        return self.binary and self._numbers[:1] == [1.0]

    @property
    def classes(self) -> tuple[Level | None, ...] | None:
        """In a fit's order. One of two that has yet to appear is None."""
        if self.levels is None:
            return ((False, True) if self.boolean else (0, 1)) if self.binary else None
        named = [None if code < 0 else self.levels.seen[code] for code in self.order()]
        return (*named, None)[:2] if self.binary else tuple(named)

    def one(self, value: Any) -> tuple[float, float]:
        """A plain value's number and the constant of its loss. KeyError for any other value."""
        if value in self._ready:
            return self._ready[value], 0.0
        plain = self.levels is None and (type(value) is float or isinstance(value, Real))
        if not (plain and self._range[0] <= value <= self._range[1] and abs(value) < 1e100):
            raise KeyError(value)
        return value, float(self.family.constant(value))

    def read(self, rows: Rows) -> tuple[Array, Array | float]:
        """The same for complete rows. New classes are taken in."""
        evaluation, name = Evaluation(self.expression, rows), self.expression.name
        if self.levels is None:
            root = self.expression.root
            values = (
                rows.numbers(root.value).values if root.op == "column" else evaluation.numbers()
            )
            y = read_response(Numbers(values), name, self.family, None, rows.locate).y
            if self.binary and not (y * (1 - y)).any():
                return y, 0.0
            with np.errstate(all="ignore"):
                return y, self.family.constant(y)
        labels, count = evaluation.labels(), len(self.levels.seen)
        if all(isinstance(level, float) for level in labels.levels):
            values, title = np.array(labels.levels)[labels.codes], f'the response "{name}"'
            whole = np.isfinite(values) & (self.fixed | (values == np.round(values)))
            require(whole, values, title, "a label or a whole number", rows.locate)
            labels = Labels(labels.codes, tuple(map(without_point, labels.levels)))
        codes = self.levels.encode(labels)
        most = count if self.fixed else 2 if self.binary else MOST_CLASSES
        if len(self.levels.seen) > most:
            seen, advice = self.levels.seen, ' For more, use family="multinomial".' * self.binary
            raise DataError(
                f'the response "{name}" has {show(seen[most:])} in '
                f"{rows.locate(int(np.argmax(codes == most)))}, beyond the {most:,} classes that "
                f"this model can have ({show(seen[:most])}).{advice}"
            )
        self.settle()
        return np.array(self._numbers)[codes], 0.0

    def bookmark(self) -> Callable[[], None]:
        forget = (self.levels or Levels()).bookmark()

        def undo() -> None:
            forget()
            self.settle()

        return undo

    def contrasts(self, beta: Array) -> tuple[Family, Array]:
        """From columns by outputs to a fit's family and coefficients."""
        if not isinstance(self.family, Multinomial):
            return self.family, beta[:, 0]
        first, *others = self.order()
        family = replace(self.family, classes=len(others) + 1)
        return family, (beta[:, others] - beta[:, [first]]).T
