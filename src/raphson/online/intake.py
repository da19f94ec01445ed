"""Taking a row or a batch into a stream's state: all of it, or else none."""

from __future__ import annotations

import math
from collections import Counter
from contextlib import ExitStack, suppress
from operator import itemgetter
from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.errors import DataError
from raphson.formula import expressions, mentioned
from raphson.formula.grammar import expand
from raphson.formula.rows import Rows
from raphson.intake.extras import refuse_misaligned, refuse_offset, total_offset
from raphson.online import batches, options, terms
from raphson.online import tally as t
from raphson.online.matrix import Matrix
from raphson.online.run import Cells, Run
from raphson.online.single import Reader, Single, number, reader
from raphson.online.target import Target
from raphson.online.terms import Terms
from raphson.tables import open_table


class Intake:
    """The columns, the response and the run are all made when the first complete row arrives."""

    def __init__(self, own: options.Options, weights: Any, offset: Any, exposure: Any) -> None:
        self.options = own
        # By role: a column's name, or None where offsets or exposures have come as values.
        self._roles: dict[str, str | None] = dict(self._given(weights, offset, exposure))
        if self._roles and not (
            own.formula and all(isinstance(v, str) for v in self._roles.values())
        ):
            raise ValueError(
                "here weights, offset and exposure name columns, which needs a formula; "
                "pass values to update"
            )
        self._columns: Terms | Matrix | None = None
        self._target: Target | None = None
        self._run: Run | None = None
        self.missing: Counter[str] = Counter()
        self.left_out = 0
        self._single: Single | None = None
        self._response: Reader = itemgetter("y")

    @property
    def nobs(self) -> int:
        return int(self._run.tally[t.ROWS]) if self._run else 0

    def _given(self, weights: Any, offset: Any, exposure: Any) -> dict[str, Any]:
        given = {"weights": weights, "offset": offset, "exposure": exposure}
        family = self.options.family
        refuse_offset(family, offset is not None)
        if exposure is not None and family.link != "log":
            raise ValueError("exposure needs the log link; for another, use offset")
        return {role: value for role, value in given.items() if value is not None}

    def _row(self, X: Any) -> tuple[Cells, float]:
        """A plain row's cells and offset. One of ``UNUSUAL`` is raised for anything else."""
        if self._single and type(X) is dict:
            return self._single.read(X)
        if type(self._columns) is Matrix:
            return self._columns.one(X), 0.0
        raise TypeError

    def _one(self, X: Any, y: Any, given: dict[str, Any]) -> bool | None:
        """Learn a plain row. Gives whether it showed the stream's disorder, or None if declined."""
        run, target = self._run, self._target
        if run is None or target is None or (self._single and y is not None):
            return None
        (cells, shift), weight = self._row(X), 1.0
        if self._single:
            y = self._response(X)
        elif type(y) in (np.ndarray, list):
            (y,) = y
        for role, source in given.items():
            named = isinstance(source, str)
            value = number(X[source] if named and self._single else source)
            if self._roles.get(role, None if role == "weights" else "") != (
                source if named else None
            ):
                return None  # a new role is for a batch to record
            if role == "weights":
                weight = value
            else:
                shift += math.log(value) if role == "exposure" else value
        return run.learn_one(cells, *target.one(y), weight, shift) if weight > 0 else None

    def _many(self, X: Any, y: Any, given: dict[str, Any]) -> None:
        formula = self.options.formula
        if (formula is None) == (y is None):
            raise DataError(
                "with a formula, update takes one table that has the response, and no y."
                if formula
                else "update needs X and y. For rows of a table, give Online a formula."
            )
        refuse_misaligned(X, {"y": y, **given})
        with ExitStack() as undo:
            undo.callback(vars(self).update, dict(vars(self)))
            if self._target:
                undo.callback(self._target.bookmark())
            if isinstance(self._columns, Terms):
                undo.callback(self._columns.bookmark())
            if formula:
                self._from_table(formula, X, given, undo)
            else:
                self._from_matrix(X, y, given, undo)
            names = {role: v if isinstance(v, str) else None for role, v in given.items()}
            kept = {role: name for role, name in names.items() if name or role != "weights"}
            self._roles = kept | self._roles | {role: n for role, n in names.items() if n}
            undo.pop_all()

    @property
    def wanted(self) -> tuple[str, ...]:
        """The columns that are named by the formula or have a role."""
        named = mentioned(self.options.formula) if self.options.formula else ()
        return (*named, *filter(None, self._roles.values()))

    def _from_table(self, formula: str, data: Any, given: dict[str, Any], undo: ExitStack) -> None:
        named = [source for source in given.values() if isinstance(source, str)]
        table = open_table(data, (*self.wanted, *named))
        if not table.n_rows:
            return
        rows, target, columns = Rows(table), self._target, self._columns
        if isinstance(columns, Terms) and target:
            columns.read(rows)
        else:
            model = expand(formula, table, [table.resolve(name) for name in named])
            if model.response.transforms or model.response.root.op == "words":
                raise DataError(f"{model.response.name} cannot be a stream's response.")
            if model.offsets:
                self._given(None, model.offsets, None)
            factors = Terms.factors_among(model, rows)
            target = Target.begin(self.options.family, model.response, rows, self.options.classes)
        terms.read(rows, target.expression, target.levels is not None)
        extras, counts, lost = batches.narrow(rows, given, table)
        self.missing, self.left_out = self.missing + Counter(counts), self.left_out + lost
        if rows.count:
            if not isinstance(columns, Terms):
                columns = Terms.begin(formula, model, factors, rows)
            self._learn(columns, target, rows, *columns.encode(rows), extras, undo)

    def _from_matrix(self, X: Any, y: Any, given: dict[str, Any], undo: ExitStack) -> None:
        rows, columns = Rows(batches.response_table(y)), self._columns
        if not isinstance(columns, Matrix):
            columns = Matrix.begin(X, self.options.intercept, rows.count == 1)
        matrix = columns.spec().read(X)
        if matrix.shape[0] != rows.count:
            raise DataError(f"y has {rows.count:,} values, but X has {matrix.shape[0]:,} rows.")
        if not rows.count:
            return
        name, family = expressions.column("y"), self.options.family
        target = self._target or Target.begin(family, name, rows, self.options.classes)
        terms.read(rows, name, target.levels is not None)
        extras = batches.narrow(rows, given, None)[0]
        if rows.kept is not None:
            columns.spec().refuse(matrix)
        if rows.count:
            cells = columns.encode(matrix if rows.kept is None else matrix[rows.kept])
            try:
                self._learn(columns, target, rows, cells, None, extras, undo)
            except DataError:  # a cell that is not finite overflows, and only then is sought
                columns.spec().refuse(matrix)
                raise

    def _learn(
        self,
        columns: Terms | Matrix,
        target: Target,
        rows: Rows,
        cells: Cells,
        offset: Array | None,
        extras: dict[str, Array],
        undo: ExitStack,
    ) -> None:
        was_event, known = target.first_is_event, np.zeros((4, rows.count))
        known[0], known[3] = target.read(rows)
        known[1] = extras.get("weights", 1.0)
        if (offset := total_offset(extras, offset)) is not None:
            known[2] = offset
        run = self._run or self._begin(columns, target)
        undo.callback(run.bookmark(cells.columns))
        if self.nobs and target.first_is_event != was_event:
            run.swap_classes(target.non_event + 1)
        run.widen(columns.width, target.outputs)
        order, solver = np.arange(rows.count), self.options.solver
        if solver.shuffle and rows.count > 1:
            np.random.default_rng([solver.seed, self.nobs]).shuffle(order)
        run.learn(cells, known, order, rows.locate)

    def _begin(self, columns: Terms | Matrix, target: Target) -> Run:
        own, self._columns, self._target = self.options, columns, target
        intercept = columns.intercept if isinstance(columns, Terms) else own.intercept
        self._run = Run(own.family, own.solver, own.l2, intercept, columns.dense)
        if isinstance(columns, Terms):
            root = target.expression.root
            root = root.args[0] if root.op == "C" else root
            with suppress(KeyError):
                self._response = itemgetter(root.value) if root.op == "column" else reader(root)
                self._single = Single(columns)
        return self._run
