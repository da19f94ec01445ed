"""The inputs of a formula, from a table in parts."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from raphson.arrays import Array
from raphson.design import Dense
from raphson.errors import DataError
from raphson.families import Family
from raphson.formula import frame
from raphson.formula import rows as columns
from raphson.formula.grammar import Expanded, expand
from raphson.formula.piecemeal import Draft, Encoding, hashed
from raphson.formula.summaries import Findings, Total, merged
from raphson.intake.extras import kept_extras, read_extras, refuse_weightless
from raphson.intake.inputs import Inputs
from raphson.intake.outcomes import Observed, Outcomes
from raphson.intake.request import Request
from raphson.intake.scattered import PartLayout, counted
from raphson.sources import Rows
from raphson.sources.distant import Store
from raphson.streams.tables import header_of
from raphson.tables import Labels, Table


class Tables(Protocol):
    """Parts of one table, at least one, any of which may be empty. Functions may be pickled."""

    @property
    def names(self) -> tuple[str, ...]: ...

    def reduce[Answer](
        self, work: Callable[[Table], Answer], merge: Callable[[Sequence[Answer]], Answer]
    ) -> Answer:
        """Apply ``work`` to every part, and merge neighbouring answers in a fixed pattern."""

    def encoded(self, encode: Callable[[Table], Rows]) -> Store:
        """Encode each part once, and keep the result."""


@dataclass(frozen=True, eq=False)
class _Complete:
    """The rows of one part of a table that count."""

    rows: columns.Rows
    categorical: set[str]
    extras: dict[str, Array]
    clusters: Labels | None
    counts: Findings

    @classmethod
    def of(cls, table: Table, model: Expanded, given: Mapping[str, Any]) -> _Complete:
        extras, absent = read_extras(given, table, table.n_rows)
        gaps = {name: np.isnan(extras[role]) for role, name in given.items() if type(name) is str}
        rows, categorical = frame.read_rows(model, table, extras.get("frequency"))
        read = [*(table.resolve(name) for name, _ in rows.columns), *gaps]
        missing = frame.keep_complete(rows, gaps, absent)
        counts = counted(table.n_rows, 0 if absent is None else int(absent.sum()), rows.count)
        counts |= {("missing", name): Total(missing.get(name, 0)) for name in read}
        counts["observations"] = Total(rows.observations)
        extras, clusters = kept_extras(extras, rows.kept), None
        if "cluster" in given:
            levels = table.labels(given["cluster"]).levels
            clusters = Labels(extras["cluster"].astype(np.intp), levels)
        return cls(rows, categorical, extras, clusters, counts)

    def observed(self, draft: Draft) -> Observed | None:
        column, name = draft.response(self.rows, self.categorical), draft.model.response.name
        if column is None:
            return None
        return Observed(name, column, self.extras, self.clusters, self.rows.locate)


def _survey(
    draft: Draft, given: Mapping[str, Any], family: Family | None, table: Table
) -> Findings:
    """Without a ``family``, the response is known already."""
    if table.n_rows == 0:
        return counted(0, 0, 0)
    part = _Complete.of(table, draft.model, given)
    if part.rows.count == 0:
        return part.counts
    found = part.counts | draft.survey(part.rows, part.categorical)
    if family and (observed := part.observed(draft)):
        found |= observed.survey(family)
    return found


def _encode(
    draft: Draft, encoding: Encoding, layout: PartLayout, given: Mapping[str, Any], table: Table
) -> Rows:
    part = _Complete.of(table, draft.model, given) if table.n_rows else None
    if part is None or part.rows.count == 0:
        return layout.nothing()
    observed = part.observed(draft)
    assert observed is not None
    return layout.rows(*encoding.encode(part.rows), observed)


def _named(extras: Mapping[str, Any], header: Table) -> dict[str, Any]:
    for role, value in extras.items():
        if not np.isscalar(value) or (role == "cluster" and not isinstance(value, str)):
            raise DataError(
                f"these data are read in parts, so {role} has to be the name of one of their "
                "columns, not values held apart from them."
            )
    return {role: header.resolve(str(v)) if isinstance(v, str) else v for role, v in extras.items()}


def _missing(found: Findings) -> dict[str, int]:
    keys = (key for key in found if isinstance(key, tuple) and key[0] == "missing")
    return {key[1]: found[key].value for key in keys if found[key].value}


def scattered_inputs(request: Request, tables: Tables) -> Inputs:
    """The inputs of a formula model."""
    header, formula = header_of(tables.names), hashed(request.model)
    given = _named(request.extras, header)
    draft = Draft(formula, expand(formula, header, [v for v in given.values() if type(v) is str]))
    found: Findings = {}
    while not (draft.done and "response" in found):
        family = None if "response" in found else request.family
        news = tables.reduce(partial(_survey, draft, given, family), merged)
        found |= news
        n_given, weightless = found["given"].value, found["weightless"].value
        refuse_weightless(weightless, n_given)
        if found["kept"].value == 0:
            raise frame.no_rows(n_given, _missing(found), weightless)
        draft.absorb(news)

    response, count = draft.model.response, found["observations"].value
    role = found.get(("role", response.name))

    def settle(labels: Labels) -> Labels:
        factor = response.root.op == "C" or (role and role.value == "labels")
        return frame.settled(response, labels, count, response=True)[0] if factor else labels

    chosen = response.chooses_reference
    outcomes = Outcomes.learn(found, response.name, request.family, settle, chosen)
    encoding = draft.finished(found, count)
    if request.terms is not None:
        encoding = replace(encoding, spec=encoding.spec.with_terms(request.terms))
    dense = (part.values[0] for part in encoding.example(1).parts if isinstance(part, Dense))
    layout = PartLayout.of(
        encoding.spec, encoding.example(0), next(dense, None), outcomes, [*given]
    )
    inputs = layout.inputs(tables.encoded(partial(_encode, draft, encoding, layout, given)), found)
    return replace(inputs, missing=_missing(found), factors=encoding.factors())
