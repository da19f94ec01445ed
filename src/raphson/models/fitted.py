"""What the fits of GLMs, support vector machines and networks share."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

from raphson.arrays import Array
from raphson.formula import Spec
from raphson.models.predictor import Predictor
from raphson.optimize.result import Result
from raphson.tables import Level

if TYPE_CHECKING:
    import pandas as pd


@lru_cache(16)  # pandas takes a tenth of a small fit to build one
def _term_index(terms: tuple[str, ...]) -> pd.Index[str]:
    import pandas as pd

    return pd.Index(terms, name="term")


def given_offsets(offset: Any, exposure: Any) -> dict[str, Any]:
    return {k: v for k, v in {"offset": offset, "exposure": exposure}.items() if v is not None}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fitted:
    """An immutable model of a response. Neither it nor its pickle holds any rows."""

    predictor: Predictor
    response: str
    nobs: int
    notes: tuple[str, ...]
    convergence: Result

    def _arrays(self) -> Iterable[Array | None]:
        """Those through which the fit could be changed."""
        return self.predictor.beta, self.convergence.x

    def __post_init__(self) -> None:
        for array in self._arrays():
            if array is not None:
                array.flags.writeable = False

    def __getstate__(self) -> dict[str, Any]:
        return vars(replace(self))  # without what is cached

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()

    @property
    def classes(self) -> tuple[Level, ...] | None:
        """The response's classes, the reference first; None for a numeric response."""
        return self.predictor.classes

    @property
    def formula(self) -> str | None:
        spec = self.predictor.spec
        return spec.formula if isinstance(spec, Spec) else None

    @cached_property
    def _index(self) -> pd.Index[str]:
        return _term_index(self.predictor.spec.names)

    def _labelled(self, values: Array, name: str) -> Any:
        """A Series by term or, from a row for each of the last classes, a DataFrame."""
        import pandas as pd

        if values.ndim == 2 and self.classes:
            columns = pd.Index(self.classes[-len(values) :], name=self.response)
            return pd.DataFrame(values.T, self._index.view(), columns, copy=True)
        return pd.Series(values, self._index.view(), name=name, copy=True)
