"""What tables and arrays share when their rows come in parts, none of which is ever brought here.

A pass or more learns the model from summaries. Then each part is encoded once, where it lives.
Work that is sent to the parts never refers to the request, which holds the data.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from raphson.arrays import Array
from raphson.design import Basis, Block, Design
from raphson.errors import DataError
from raphson.formula import Spec
from raphson.formula.summaries import Findings, Total
from raphson.intake.arrays import MatrixSpec
from raphson.intake.extras import total_offset
from raphson.intake.inputs import Inputs
from raphson.intake.outcomes import Observed, Outcomes
from raphson.sources import Distant, Rows
from raphson.sources.distant import Store


@dataclass(frozen=True, eq=False)
class PartLayout:
    """What makes every part's rows alike. ``empty`` has no rows."""

    empty: Inputs
    basis: Basis
    outcomes: Outcomes

    @classmethod
    def of(
        cls,
        spec: Spec | MatrixSpec,
        design: Design,
        typical: Array | None,
        outcomes: Outcomes,
        roles: Sequence[str],
    ) -> PartLayout:
        """``typical`` has a value for each of the design's dense columns, which come first."""
        extras = {role: np.empty(0) for role in roles}
        offset = total_offset(extras, np.empty(0) if getattr(spec, "offsets", ()) else None)
        centre = np.zeros(design.width)
        if design.intercept and typical is not None:
            centre[design.positions[0]] = typical
        empty = Inputs(spec, design, outcomes.response, extras, offset, 0, None)
        return cls(empty, Basis(centre), outcomes)

    def nothing(self) -> Rows:
        return self.empty.rows(Block.from_design(self.empty.design, self.basis)[0])

    def rows(self, design: Design, offset: Array | None, observed: Observed) -> Rows:
        response, extras = self.outcomes.read(observed)
        offset = total_offset(extras, offset)
        inputs = replace(self.empty, response=response, extras=extras, offset=offset)
        return inputs.rows(Block.from_design(design, self.basis)[0])

    def inputs(self, store: Store, found: Findings) -> Inputs:
        source = Distant.over(store, self.nothing(), prod(self.empty.response.family.shape))
        if len(source) != found["kept"].value:
            raise DataError(
                f"the data changed while they were read: {found['kept'].value:,} rows counted "
                f"at first, and then {len(source):,}."
            )
        return replace(self.empty, n_given=found["given"].value, distant=(source, self.basis))


def counted(given: int, weightless: int, kept: int) -> Findings:
    return {"given": Total(given), "weightless": Total(weightless), "kept": Total(kept)}
