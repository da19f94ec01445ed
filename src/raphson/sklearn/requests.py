"""Requests for arrays that scikit-learn has stripped of their names."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from raphson.families import Gaussian, Multinomial
from raphson.intake.arrays import MatrixSpec
from raphson.intake.extras import refuse_offset
from raphson.intake.inputs import Inputs, from_arrays
from raphson.intake.request import Request
from raphson.tables import Level


@dataclass(frozen=True, eq=False)
class NamedRequest(Request):
    """X's columns are called ``names``, and any ``labels`` name the class numbers in y.

    With ``streaming``, the classes that these rows lack are kept.
    """

    names: tuple[str, ...] | None = None
    labels: tuple[Level, ...] | None = None
    streaming: bool = False

    def read(self) -> Inputs:
        if self.streaming and self.labels and self.family.shape:
            refuse_offset(self.family, "offset" in self.extras)
            inputs = from_arrays(self.model, self.data, Gaussian(), self.extras, self.intercept)
            family = Multinomial(len(self.labels))
            codes = inputs.response.y.astype(np.intp)
            response = replace(inputs.response, y=codes, family=family, classes=self.labels)
        else:
            inputs = super().read()
            response = inputs.response
            if self.labels and response.classes:
                classes = tuple(self.labels[int(code)] for code in response.classes)
                response = replace(response, classes=classes)
        spec = MatrixSpec(self.model.shape[1], self.intercept, self.names)
        return replace(inputs, spec=spec, response=response)
