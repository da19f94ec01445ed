"""Scoring new rows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.design import Design
from raphson.errors import DataError
from raphson.families import Family
from raphson.formula import Spec
from raphson.formula.rows import not_finite
from raphson.formula.single import ordinary
from raphson.intake.arrays import MatrixSpec, is_partitioned, refuse_partitioned
from raphson.intake.extras import (
    ReadExtra,
    position,
    read_extra,
    refuse_misaligned,
    refuse_offset,
    total_offset,
)
from raphson.intake.opening import is_on_device, may_stream
from raphson.intake.request import DEFAULT_MEMORY
from raphson.intake.response import require
from raphson.models.problems import report
from raphson.tables import Level, open_table
from raphson.tables.table import LazyTable

_FLOAT = np.dtype(float)
_UNSEEN = ("nan", "error", "reference")
_HIDDEN = "an empty cell, or a combination of aliased terms that the fitted rows never had"


@dataclass(frozen=True, eq=False)
class Scored:
    """New rows, their linear predictor (classes by rows, for several), and which have none."""

    design: Design
    eta: Array
    invalid: Array
    problems: tuple[str, ...] = ()

    def blanked(self, values: Array) -> Array:
        """With NaN for the rows that have no prediction, each of which is among the problems."""
        return np.where(self.invalid, np.nan, values) if self.problems else values

    def report(self) -> None:
        """Give the one warning that covers every problem."""
        report(self.invalid, self.problems)


@dataclass(frozen=True, eq=False)
class Predictor:
    """All that a prediction needs.

    ``beta`` is finite. Under separation, the estimate is ``beta`` plus an infinite multiple of
    ``direction``. ``blind`` is a random blend of the directions that the fitted rows could
    not see: a new row that it moves has no estimate. ``offsets`` maps "offset" and
    "exposure" to a column's name, or to None if the values came as an array.
    """

    spec: Spec | MatrixSpec
    family: Family
    classes: tuple[Level, ...] | None
    beta: Array
    offsets: Mapping[str, str | None]
    direction: Array | None = None
    blind: Array | None = None
    precision: float = 1e-12

    def columns(self, given: Mapping[str, Any]) -> tuple[str, ...]:
        """Those that a prediction reads; none stands for all."""
        offsets = {**self.offsets, **given}.values()
        return (*self.spec.variables, *(name for name in offsets if isinstance(name, str)))

    def predict(
        self,
        new: Any,
        kind: str,
        unseen: str,
        given: Mapping[str, Any],
        memory: int | str = DEFAULT_MEMORY,
    ) -> Array:
        if type(new) not in (dict, np.ndarray):
            found = self._elsewhere(new, kind, unseen, given, memory)
        elif kind == "mean" and unseen in _UNSEEN and not given:
            found = self._plain_mean(new)
        else:
            found = None
        if found is not None:
            return found
        if kind not in ("mean", "link", "class"):
            raise ValueError(f'kind must be "mean", "link" or "class", not {kind!r}')
        if kind == "class" and self.classes is None:
            raise ValueError('kind="class" needs a model of a binary or multinomial response')
        scored = self._score(new, unseen, given)
        if kind == "link":
            scored.report()
            eta = scored.eta[1:] - scored.eta[0] if self.family.shape else scored.eta
            return scored.blanked(self.link_limit(scored, eta)).T
        mean = scored.blanked(self.mean(scored))
        self._beyond_range(scored, mean).report()
        return mean.T if kind == "mean" else self._likeliest(scored, mean)

    @cached_property
    def _linear(self) -> tuple[Array, Any] | None:
        """The slopes and the intercept, unless there is more to a prediction than those."""
        if type(self) is not Predictor or not (self.direction is self.blind is None):
            return None
        beta, first = self.beta.T, int(self.spec.intercept)
        return beta[first:], beta[0] if first else 0.0

    def _plain_rows(self, new: Any) -> tuple[Array, Array | None] | None:
        """The matrix and the offset of a float64 array or an ordinary dict, at little cost."""
        if isinstance(spec := self.spec, MatrixSpec):
            if type(new) is dict or new.dtype != _FLOAT or self.offsets or spec.columns is not None:
                return None
            X = new[None] if new.ndim == 1 else new
            return (X, None) if X.shape[1:] == (spec.count,) else None
        row = spec.encode_row(new) if type(new) is dict else None
        if row is None or not self.offsets:
            return row
        cells = {role: new.get(name) for role, name in self.offsets.items()}
        if not ordinary([*cells.values()]) or cells.get("exposure", 1) <= 0:
            return None
        return row[0], total_offset({k: np.array([v], float) for k, v in cells.items()}, row[1])

    def _plain_mean(self, new: Any) -> Array | None:
        """None if there is anything to say. A cell that is not finite shows in the product."""
        if self._linear is None or (rows := self._plain_rows(new)) is None:
            return None
        eta = rows[0] @ self._linear[0]
        eta += self._linear[1]
        eta = self.family.shifted(eta.T, rows[1])
        usable = not_finite(eta) is None and self._in_domain(eta)
        return self.family.mean(eta).T if usable else None

    def _elsewhere(
        self, new: Any, kind: str, unseen: str, given: Mapping[str, Any], memory: int | str
    ) -> Array | None:
        """The predictions, if the rows are in a file, in Dask or on a device."""
        by_row = not all(map(np.isscalar, given.values()))
        if may_stream(new) and not (by_row or isinstance(new, np.memmap)):
            from raphson.models.file_predictions import in_pieces

            predict = partial(self.predict, kind=kind, unseen=unseen, given=given)
            return np.concatenate(list(in_pieces(predict, new, self.columns(given), memory)))
        if is_partitioned(new):
            from raphson.models.dask_predictions import predict_lazily

            lazy: Array = predict_lazily(self, new, kind, unseen, given)
            return lazy
        if is_on_device(new):
            from raphson.models.device_predictions import predict_on_device

            return predict_on_device(self, new, kind, given, unseen)
        return None

    def _likeliest(self, scored: Scored, mean: Array) -> Array:
        assert self.classes is not None
        mixed = len({type(label) for label in self.classes}) > 1 or isinstance(self.classes[0], str)
        labels = np.array(self.classes, object if mixed or scored.invalid.any() else None)
        chosen = labels[mean.argmax(axis=0) if self.family.shape else (mean > 0.5) * 1]
        if scored.invalid.any():
            chosen[scored.invalid] = None
        return np.asarray(chosen)

    def score(self, new: Any, unseen: str, given: Mapping[str, Any]) -> Scored:
        scored = self._score(new, unseen, given)
        scored.report()
        return scored

    def _score(self, new: Any, unseen: str, given: Mapping[str, Any]) -> Scored:
        if unseen not in _UNSEEN:
            raise ValueError(f'unseen must be "nan", "error" or "reference", not {unseen!r}')
        refuse_offset(self.family, bool(given))
        design, offset, invalid, problems = self._encode(new, unseen, given)
        eta = self.family.shifted(design.times(self.beta.T).T, offset)
        lost = np.isnan(eta).any(axis=0) if eta.ndim == 2 else np.isnan(eta)
        if lost.any() and (gaps := lost & ~invalid).any():
            problems.append(f"{gaps.sum():,} with a missing value")
            invalid = invalid | gaps
        if self.blind is not None:
            hidden = ~invalid & (self._moves(design, self.blind) != 0)
            if hidden.any():
                taken = ", scored with the aliased coefficients at zero" * (unseen == "reference")
                problems.append(f"{hidden.sum():,} in {_HIDDEN}{taken}")
                invalid = invalid if taken else invalid | hidden
        if unseen == "error" and invalid.any():
            row = int(np.argmax(invalid))
            # A table may be one piece of a file, and only it knows where its rows were.
            place = new.locate(row) if isinstance(new, LazyTable) else position(row)
            raise DataError(f"{place} cannot be predicted. Rows: {'; '.join(problems)}.")
        return Scored(design, eta, invalid, tuple(problems))

    def _in_domain(self, eta: Array) -> bool:
        if not self.family.edges:
            return True
        low, high = self.family.domain
        return bool(((low < eta) & (eta < high)).all())

    def _beyond_range(self, scored: Scored, mean: Array) -> Scored:
        """Count extrapolations past the link's domain. They keep the values that R gives."""
        if self._in_domain(scored.eta):
            return scored
        low, high = self.family.domain
        slack = self._slack(scored.design, self.beta) * 100  # an optimum may lie on the edge
        beyond = ~scored.invalid & ((scored.eta < low - slack) | (scored.eta > high + slack))
        if not beyond.any():
            return scored
        family = self.family
        said = f"{beyond.sum():,} where the {family.link} link gives no valid {family.name} mean"
        return replace(scored, invalid=np.isnan(mean), problems=(*scored.problems, said))

    def _offset(
        self, given: Mapping[str, Any], read: ReadExtra, terms: Array | None
    ) -> Array | None:
        """The sum of the formula's ``terms`` and of the offsets that are remembered or given."""
        if not (given or self.offsets):
            return terms
        extras = {}
        for role, source in {**self.offsets, **given}.items():
            if source is None:
                raise DataError(
                    f"the model was fitted with an array as its {role}, "
                    f"so pass {role}= for the new rows."
                )
            values, title, locate = read(role, source)
            require(~np.isinf(values), values, title, "finite", locate)
            if role == "exposure":
                require(~(values < 0), values, title, "zero or more", locate)
            extras[role] = values
        return total_offset(extras, terms)

    def _encode(
        self, new: Any, unseen: Any, given: Mapping[str, Any]
    ) -> tuple[Design, Array | None, Array, list[str]]:
        spec, table, terms, invalid, problems = self.spec, None, None, None, []
        if type(new) is not dict:
            refuse_partitioned(new)
        if given:
            refuse_misaligned(new, given)
        if isinstance(spec, MatrixSpec):
            matrix = spec.read(new)
            spec.refuse(matrix, allow_nan=True)
            design = spec.design(matrix)
        elif type(new) is dict and (row := spec.encode_row(new)):
            matrix, terms = row
            design = MatrixSpec(matrix.shape[1], spec.intercept).design(matrix)
            table = open_table(new) if given or self.offsets else None
        else:
            table = open_table(new, self.columns(given))
            encoded = spec.encode(table, unseen)
            design, terms, invalid = encoded.design, encoded.offset, encoded.invalid
            problems = list(encoded.problems)
        n = design.n_rows
        offset = self._offset(given, lambda role, source: read_extra(role, source, table, n), terms)
        return design, offset, np.zeros(n, bool) if invalid is None else invalid, problems

    def _slack(self, design: Design, vector: Array) -> Array:
        slack = max(1e-10, 10 * self.precision) * design.times(vector.T, absolute=True).T
        # The direction gives every separated row a margin of at least 1, however it cancels.
        return np.minimum(slack, 0.5) if vector is self.direction else slack

    def _moves(self, design: Design, vector: Array) -> Array:
        """X v, and exactly zero where that is within rounding."""
        moves = design.times(vector.T).T
        return np.where(np.abs(moves) > self._slack(design, vector), moves, 0)

    def link_limit(self, scored: Scored, eta: Array) -> Array:
        if self.direction is None:
            return eta
        moves = self._moves(scored.design, self.direction)
        return np.where(moves == 0, eta, np.copysign(np.inf, moves))

    def mean(self, scored: Scored) -> Array:
        if self.direction is None or not self.family.shape:
            return self.family.mean(self.link_limit(scored, scored.eta))
        moves = self.family.shifted(scored.design.times(self.direction.T).T, None)
        ahead = moves >= moves.max(axis=0) - self._slack(scored.design, self.direction).max(axis=0)
        return self.family.mean(np.where(ahead, scored.eta, -np.inf))
