"""Reading a response, and clusters, from rows that come in parts."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from raphson.arrays import Array
from raphson.families import Family
from raphson.formula.summaries import Agreed, Findings
from raphson.formula.united import Lookup, Seen
from raphson.intake.response import Locate, Response, class_labels, read_response
from raphson.tables import Column, Labels, Level


@dataclass(frozen=True, eq=False)
class Observed:
    """What a part's rows have beside their design. ``clusters`` stands for that extra."""

    name: str
    column: Column
    extras: Mapping[str, Array]
    clusters: Labels | None
    locate: Locate

    def classes(self, family: Family) -> Labels | None:
        return class_labels(self.column, self.name, family, self.extras.get("trials"), self.locate)

    def read(self, family: Family) -> Response:
        return read_response(self.column, self.name, family, self.extras.get("trials"), self.locate)

    def survey(self, family: Family) -> Findings:
        labels = self.classes(family)
        holds = "numbers" if labels is None else "labels"
        found: Findings = {
            "holds": Agreed(f'The response "{self.name}"', holds, self.locate(0)),
            "response": Seen.of(labels, self.name) if labels else _Plain(self.read(family).classes),
        }
        if self.clusters:
            found["clusters"] = Seen.of(self.clusters, None)
        return found


@dataclass(frozen=True)
class _Plain:
    """A response of numbers. It has classes only if it is 0 or 1 in every part."""

    classes: tuple[Level, ...] | None

    @classmethod
    def merged(cls, parts: Sequence[_Plain]) -> _Plain:
        return parts[0] if all(part.classes for part in parts) else cls(None)


@dataclass(frozen=True, eq=False)
class Outcomes:
    """How every part is to read its response and its clusters. ``response`` has no rows."""

    response: Response
    values: Lookup | None
    clusters: Lookup | None

    @classmethod
    def learn(
        cls,
        found: Findings,
        name: str,
        family: Family,
        settle: Callable[[Labels], Labels] = lambda labels: labels,
        reference_chosen: bool = False,
    ) -> Outcomes:
        seen, values, clusters = found["response"], None, None
        if isinstance(seen, _Plain):
            response = Response(name, np.empty(0), family, seen.classes)
        else:
            spellings, labels = seen.united()
            response = read_response(settle(labels), name, family, None, str, reference_chosen)
            values = Lookup(dict(zip(spellings, response.y.tolist(), strict=True)))
        if "clusters" in found:
            spellings, labels = found["clusters"].united()
            clusters = Lookup(dict(zip(spellings, labels.codes.tolist(), strict=True)))
        return cls(replace(response, y=response.y[:0]), values, clusters)

    def read(self, part: Observed) -> tuple[Response, dict[str, Array]]:
        """The part's response and extras."""
        family, extras = self.response.family, dict(part.extras)
        if self.clusters and part.clusters:
            extras["cluster"] = self.clusters(part.clusters).astype(float)
        if self.values and (labels := part.classes(family)):
            return replace(self.response, y=self.values(labels)), extras
        return part.read(family), extras
