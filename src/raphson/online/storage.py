"""An online learner as the fields of a model file. The compiled loop trusts what is read here."""

from __future__ import annotations

from collections import Counter
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np

import raphson.families as families
from raphson.formula import expressions
from raphson.formula import storage as formulas
from raphson.formula.layout import Variable
from raphson.formula.words import Vocabulary
from raphson.intake.arrays import MatrixSpec
from raphson.margins.hinge import Hinge
from raphson.models.files import check, checked_array, checked_fields, spelled
from raphson.online import tally as t
from raphson.online.kernel import LAST
from raphson.online.levels import Levels
from raphson.online.matrix import Matrix
from raphson.online.run import Run
from raphson.online.state import ARRAYS, LONGEST
from raphson.online.target import Target
from raphson.online.terms import Terms, hashed
from raphson.optimize import solvers

if TYPE_CHECKING:
    from raphson.online.learner import Online

_LABELS = [(str, int, float, bool)]
_LEVELS = {"seen": _LABELS, "declared": _LABELS}
_SETTINGS = {"formula": (str, None), "l2": float, "classes": (_LABELS, None), "intercept": bool}
_TARGET = {"text": str, "call": bool, "levels": (_LEVELS, None), "boolean": bool}
_MATRIX = {"count": int, "labels": ([str], None), "dense": int}
_TERMS = {
    "constant": bool,
    "terms": [[str]],
    "variables": [dict],
    "levels": [(_LEVELS, None)],
    "offsets": [dict],
    "dates": [str],
    "cells": [[int]],
}


def _settings(item: Any) -> dict[str, Any]:
    own = {f.name: spelled(getattr(item, f.name)) for f in fields(item) if f.name != "search"}
    return {"name": item.name, **own}


def _rebuilt(kinds: dict[str, Any], settings: dict[str, Any]) -> Any:
    return kinds[settings["name"]](**{k: v for k, v in settings.items() if k != "name"})


def _levels(levels: Levels | None) -> dict[str, Any] | None:
    return {"seen": list(levels.seen), "declared": list(levels.declared)} if levels else None


def _restored_levels(saved: dict[str, Any]) -> Levels:
    check(0 < len(set(saved["seen"])) == len(saved["seen"]), "levels")
    return Levels(saved["seen"], saved["declared"])


def _columns(columns: Terms | Matrix) -> dict[str, Any]:
    if isinstance(columns, Matrix):
        spec = columns.spec()
        return {"count": spec.count, "labels": spelled(spec.labels), "dense": columns.dense}
    return {
        "constant": columns.intercept,
        "terms": spelled(columns.structure),
        "variables": [formulas.write(variable) for variable in columns.variables.values()],
        "levels": [_levels(columns.factors.get(name)) for name in columns.variables],
        "offsets": [formulas.write(variable) for variable in columns.offsets],
        "dates": list(columns.dates),
        "cells": [list(cell) for cell in columns.cells],
    }


def saved(learner: Online) -> dict[str, Any]:
    own, run, target = learner.options, learner._run, learner._target
    model = {
        "kind": "online",
        "formula": own.formula,
        "family": _settings(own.family),
        "l2": float(own.l2),
        "classes": spelled(own.classes),
        "intercept": bool(own.intercept),
        "solver": _settings(own.solver),
        "roles": [list(role) for role in learner._roles.items()],
        "missing": dict(learner.missing),
        "left_out": learner.left_out,
        "run": None,
    }
    if run and target and learner._columns:
        run.frame[LAST] = 0  # a refused row may be lying there
        used = np.flatnonzero(run.state.any(axis=(1, 2)))  # most buckets of words are empty
        model["run"] = {name: spelled(getattr(run, name)) for name in ARRAYS[1:]}
        model["run"] |= {"used": used.tolist(), "state": spelled(run.state[used].ravel())}
        model["columns"] = _columns(learner._columns)
        model["response"] = {
            "text": target.expression.source or target.expression.name,
            "call": target.expression.source is not None,
            "levels": _levels(target.levels),
            "boolean": target.boolean,
        }
    return model


def _expression(record: dict[str, Any]) -> expressions.Expression:
    return (expressions.call if record["call"] else expressions.column)(record["text"])


def _variable(record: dict[str, Any]) -> Variable:
    expression = hashed(_expression(record))
    states = tuple(tuple(map(float, state)) for state in record["states"])
    pairs = zip(expression.transforms, states, strict=True)
    check(all(np.isfinite(state).all() and own.accepts(state) for own, state in pairs), "states")
    variable = Variable(expression, states)
    if expression.root.op != "words":
        return variable
    words = expression.root.value
    idf = checked_array(record, "idf", (words.buckets,)) if words.tfidf else None
    return replace(variable, vocabulary=Vocabulary(words, (), idf))


def _terms(formula: str, saved: dict[str, Any]) -> Terms:
    own = checked_fields(saved, _TERMS)
    variables = {v.expression.name: v for v in map(_variable, own["variables"])}
    pairs = zip(variables, own["levels"], strict=True)
    factors = {name: _restored_levels(levels) for name, levels in pairs if levels}
    structure, offsets = list(map(tuple, own["terms"])), list(map(_variable, own["offsets"]))
    check(all(structure) and {n for term in structure for n in term} == set(variables), "terms")
    terms = Terms(formula, own["constant"], structure, variables, factors, offsets, own["dates"])
    for k, *codes in own["cells"]:
        counts = [len(factors[name].seen) for name in terms.crossed[k]]
        inside = all(0 <= code < count for code, count in zip(codes, counts, strict=True))
        check(k >= 0 and codes and inside, "cells")
        terms.column((k, *codes))
    check(
        {cell[0] for cell in terms.cells} == {k for k, f in enumerate(terms.crossed) if f}, "cells"
    )
    return terms


def _matrix(saved: dict[str, Any], intercept: bool) -> Matrix:
    count, labels, dense = checked_fields(saved, _MATRIX).values()
    check(count >= 0 and dense in (0, count) and (labels is None or len(labels) == count), "count")
    return Matrix(MatrixSpec(count, intercept, labels and tuple(labels)), dense)


def _refill(run: Run, saved: dict[str, Any]) -> None:
    used, settings = np.array(checked_fields(saved, {"used": [int]})["used"], int), run.tally.copy()
    check((used >= 0).all(), "used")
    for name in ARRAYS:
        own = getattr(run, name)
        at = used if name == "state" else slice(None)
        values = np.array(saved[name], float)
        check(values.size == own[at].size and np.isfinite(values).all(), name)
        own[at] = values.reshape(own[at].shape)
    since, rows, due = marks = run.tally[[t.SINCE, t.ROWS, t.DUE]]
    ordered = 1 <= since <= rows < due <= min(since + LONGEST, 2**53) and not (marks % 1).any()
    same = np.array_equal(run.tally[: t.REACH], settings[: t.REACH])
    check(ordered and same and run.tally[t.REACH] > 0 and run.tally[t.WEIGHT] > 0, "tally")
    run.replan()


def restore(saved: dict[str, Any]) -> Online:
    from raphson.online.learner import Online

    formula, l2, classes, intercept = checked_fields(saved, _SETTINGS).values()
    family = _rebuilt({**families.BY_NAME, "hinge": Hinge}, saved["family"])
    solver = _rebuilt(solvers.BY_NAME, saved["solver"])
    learner = Online(formula, family, l2=l2, classes=classes, intercept=intercept, solver=solver)
    forms = {"roles": [[(str, None)]], "missing": dict, "left_out": int}
    roles, missing, learner.left_out = checked_fields(saved, forms).values()
    learner._roles, learner.missing = dict(roles), Counter(missing)
    check(learner._roles.keys() <= {"weights", "offset", "exposure"}, "roles")
    check(all(type(count) is int for count in missing.values()), "missing")
    if saved["run"] is not None:
        own = checked_fields(saved["response"], _TARGET)
        levels = own["levels"] and _restored_levels(own["levels"])
        target = Target(family, _expression(own), levels, bool(classes), own["boolean"])
        many = isinstance(family, families.Multinomial)
        check(many if levels and levels.seen[2:] else levels or not many, "levels")
        columns = (
            _terms(formula, saved["columns"]) if formula else _matrix(saved["columns"], intercept)
        )
        check(len(saved["run"]["frame"][0]) == columns.dense, "frame")
        run = learner._begin(columns, target)
        run.widen(columns.width, target.outputs)
        _refill(run, saved["run"])
    return learner
