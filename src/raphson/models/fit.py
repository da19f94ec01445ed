"""A fitted generalised linear model."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from raphson.analysis.confidence import critical_value
from raphson.arrays import Array
from raphson.families import Family
from raphson.intake.request import DEFAULT_MEMORY, Request
from raphson.linalg import Root
from raphson.models.fitted import Fitted, given_offsets

if TYPE_CHECKING:
    import pandas as pd

    from raphson.analysis.hypotheses import WaldTest
    from raphson.models.layout import Summary


class _Names:
    """A field that is read as a fresh list, so that changing the list cannot change the fit."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, fit: Fit | None, owner: type) -> list[str]:
        if fit is None:
            raise AttributeError(self._name)  # tells the dataclass that there is no default
        return list(vars(fit)[self._name])

    def __set__(self, fit: Fit, names: Iterable[str]) -> None:
        vars(fit)[self._name] = tuple(names)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Fitted):
    """The result of ``glm``. It is immutable, and neither it nor its pickle holds any rows.

    ``estimates`` are the coefficients as an array, classes by terms for several classes, and
    ``root`` is one of their covariance. ``recipe`` has the options by which the
    model can be rebuilt from its data.
    """

    estimates: Array
    root: Root | None
    covariance: str | None
    status: str
    separation: str | None
    aliased: _Names = _Names()
    diverging: _Names = _Names()
    rank: int
    df_resid: int
    deviance: float
    null_deviance: float
    loglik: float
    dispersion: float
    theta: float | None
    se_theta: float | None
    penalized_loglik: float | None
    recipe: dict[str, Any]
    request: Request | None = field(default=None)

    def _arrays(self) -> Iterable[Array | None]:
        fitted, roots = self.predictor, vars(self.root).values() if self.root else ()
        return (
            self.estimates,
            *roots,
            fitted.beta,
            fitted.direction,
            fitted.blind,
            self.convergence.x,
        )

    @property
    def family(self) -> Family:
        return self.predictor.family

    @property
    def terms(self) -> tuple[str, ...]:
        """The names of the coefficients."""
        return self.predictor.spec.names

    @property
    def penalised(self) -> bool:
        """Whether there is an ``l1`` or ``l2`` penalty."""
        return bool(self.recipe["l1"] or self.recipe["l2"])

    @property
    def flat_index(self) -> Any:
        """One label for each coefficient: the term or, for several classes, class and term."""
        import pandas as pd

        if self.family.shape and self.classes:
            levels: Any = [list(self.classes[1:]), list(self.terms)]
            return pd.MultiIndex.from_product(levels, names=[self.response, "term"])
        return self._index.view()

    @property
    def errors(self) -> Array:
        """The standard errors as an array."""
        if self.root is None:
            return np.full(self.estimates.shape, np.nan)
        norms = self.root.errors().reshape(self.estimates.shape)
        return np.where(np.isfinite(self.estimates), norms, np.nan)

    @property
    def coef(self) -> Any:
        """A Series by term; for multinomial, a DataFrame of terms by classes after the first."""
        return self._labelled(self.estimates, "coef")

    @property
    def se(self) -> Any:
        return self._labelled(self.errors, "se")

    @property
    def p_value(self) -> Any:
        """Two-sided Wald tests: by t where the dispersion is estimated, else by the normal."""
        with np.errstate(all="ignore"):
            return self._labelled(self.tail(self.estimates / self.errors), "p_value")

    @property
    def cov(self) -> pd.DataFrame | None:
        """The coefficients' covariance, or None if it was not computed."""
        import pandas as pd

        if self.root is None:
            return None
        unknown, matrix = ~np.isfinite(self.estimates).ravel(), self.root.square()
        matrix[unknown] = matrix[:, unknown] = np.nan
        return pd.DataFrame(matrix, self.flat_index, self.flat_index, copy=False)

    @property
    def n_parameters(self) -> int:
        """The rank, plus one for an estimated dispersion or theta."""
        return self.rank + (self.family.has_dispersion or self.se_theta is not None)

    @property
    def aic(self) -> float:
        return 2 * self.n_parameters - 2 * self.loglik

    @property
    def bic(self) -> float:
        return math.log(self.nobs) * self.n_parameters - 2 * self.loglik

    @property
    def df_null(self) -> int:
        return (self.nobs - self.predictor.spec.intercept) * math.prod(self.family.shape)

    @property
    def r_squared(self) -> float:
        """The share of the null deviance explained; uncentred if there is no intercept."""
        return 1 - self.deviance / self.null_deviance if self.null_deviance > 0 else math.nan

    @property
    def adj_r_squared(self) -> float:
        return 1 - (1 - self.r_squared) * self.df_null / (self.df_resid or math.nan)

    @property
    def f_statistic(self) -> float:
        """For all terms against the null model, where the dispersion is estimated; else NaN."""
        df = self.rank - self.predictor.spec.intercept
        if not (self.family.has_dispersion and df > 0 and self.dispersion > 0) or self.penalised:
            return math.nan
        return max(self.null_deviance - self.deviance, 0) / df / self.dispersion

    @property
    def selection(self) -> pd.DataFrame | None:
        """The record of the search that chose this fit's terms, if one did."""
        import pandas as pd

        record = self.recipe.get("selection")
        return None if record is None else pd.DataFrame(record)

    def dispersion_ml(self, *, data: Any = None) -> float:
        """The dispersion that maximises the likelihood; ``dispersion`` is Pearson's."""
        from raphson.analysis.dispersion import most_likely

        return most_likely(self, data)[0]

    def loglik_ml(self, *, data: Any = None) -> float:
        """The log-likelihood at ``dispersion_ml``. It differs from ``loglik`` only for gamma."""
        from raphson.analysis.dispersion import most_likely

        return most_likely(self, data)[1]

    def tail(self, statistic: Array) -> Array:
        """The two-sided p-values of estimates over their errors."""
        if self.family.has_dispersion:
            return np.asarray(2 * special.stdtr(self.df_resid, -np.abs(statistic)))
        return np.asarray(2 * special.ndtr(-np.abs(statistic)))

    def quantile(self, level: float) -> float:
        """The multiple of a standard error that gives a two-sided interval."""
        return critical_value(level, self.df_resid if self.family.has_dispersion else None)

    def conf_int(
        self, level: float = 0.95, method: str = "wald", *, data: Any = None
    ) -> pd.DataFrame:
        """Confidence limits, ``lower`` and ``upper``, for each coefficient.

        ``"profile"`` finds where the deviance (penalised, after ``firth=True``) has risen by
        the chi-squared quantile, and needs the rows.
        """
        import pandas as pd

        from raphson.analysis import profile

        reach = self.quantile(level) * self.errors.ravel()
        if method == "wald":
            limits = self.estimates.reshape(-1, 1) + np.outer(reach, [-1, 1])
        elif method == "profile":
            limits = profile.intervals(self, level, data)
        else:
            raise ValueError(f'method must be "wald" or "profile", not {method!r}')
        return pd.DataFrame(limits, self.flat_index, ["lower", "upper"])

    def drop1(self, *, data: Any = None) -> pd.DataFrame:
        """Test each term that no interaction contains, by refitting without it."""
        from raphson.analysis import profile

        return profile.drop1(self, data)

    def wald_test(self, contrasts: Any, value: Any = 0.0) -> WaldTest:
        """Test that linear combinations of the coefficients equal ``value``, jointly.

        ``contrasts`` is a term's name, a dict of weights by coefficient, a list of those, or
        a matrix with a row for each combination.
        """
        from raphson.analysis.hypotheses import wald_test

        return wald_test(self, contrasts, value)

    def residuals(self, kind: str = "deviance", *, data: Any = None) -> Any:
        """A Series over the fitted rows; also ``"pearson"``, ``"response"`` or ``"working"``.

        A multinomial model's Pearson and response residuals have a column for each class.
        """
        from raphson.analysis.diagnostics import residuals

        return residuals(self, kind, data)

    def influence(self, *, data: Any = None) -> pd.DataFrame:
        """Each fitted row's leverage, ``hat``, and ``cooks_distance``."""
        from raphson.analysis.diagnostics import influence

        return influence(self, data)

    def correlation(self, *, data: Any = None) -> pd.DataFrame:
        """Correlations of the design's columns over the fitted rows, under their weights."""
        from raphson.analysis.collinearity import correlation

        return correlation(self, data)

    def vif(self, *, data: Any = None) -> pd.DataFrame:
        """Each term's variance inflation, ``gvif``, with ``df`` and GVIF^(1/2df), ``adjusted``."""
        from raphson.analysis.collinearity import vif

        return vif(self, data)

    def marginal_effects(self, *, level: float = 0.95, data: Any = None) -> pd.DataFrame:
        """Each variable's effect on the mean, averaged over the fitted rows.

        That is a number's derivative, or the change from a factor's reference to each level.
        """
        from raphson.analysis.effects import marginal_effects

        return marginal_effects(self, level, data)

    def table(self, exponentiate: bool = False, level: float = 0.95) -> pd.DataFrame:
        """One row a coefficient. ``exponentiate`` turns it and its limits into ratios."""
        import pandas as pd

        from raphson.models.summary import table_columns

        return pd.DataFrame(table_columns(self, exponentiate, level), self.flat_index)

    def summary(self, exponentiate: bool = False, level: float = 0.95) -> Summary:
        """The fit as text, which a notebook shows as HTML, with the options of ``table``."""
        from raphson.models.summary import summarise

        return summarise(self, exponentiate, level)

    def predict(
        self,
        new: Any,
        kind: str = "mean",
        *,
        unseen: str = "nan",
        offset: Any = None,
        exposure: Any = None,
        memory: int | str = DEFAULT_MEMORY,
    ) -> Array:
        """One prediction for each new row: its ``"mean"``, ``"link"`` or ``"class"``.

        A row with a missing value, an unseen level or an empty cell gives NaN and a warning;
        ``unseen="error"`` raises instead, and ``"reference"`` scores an unseen level as the
        reference. ``offset`` and ``exposure`` replace the columns that the fit remembers.
        A Dask collection gives a lazy one with the same partitions. A file that needs more than
        ``memory`` is streamed.
        """
        with np.errstate(all="ignore"):
            return self.predictor.predict(
                new, kind, unseen, given_offsets(offset, exposure), memory
            )

    def predict_interval(
        self,
        new: Any,
        level: float = 0.95,
        kind: str = "confidence",
        *,
        unseen: str = "nan",
        offset: Any = None,
        exposure: Any = None,
    ) -> pd.DataFrame:
        """Predictions with their errors, and limits formed on the link's scale.

        They are for the mean or, with ``kind="prediction"``, for one new response of weight 1.
        """
        from raphson.analysis.intervals import predict_interval

        with np.errstate(all="ignore"):
            return predict_interval(self, new, level, kind, unseen, given_offsets(offset, exposure))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, atomically. ``raphson.load`` reads it."""
        from raphson.models.storage import save

        save(self, path)

    def __getstate__(self) -> dict[str, Any]:
        return vars(replace(self, request=None))

    def __copy__(self) -> Fit:
        return self

    def __deepcopy__(self, memo: object) -> Fit:
        return self

    def __repr__(self) -> str:
        return (
            f"<Fit {self.formula or 'y ~ X'}: {self.family.name}, {self.family.link} link, "
            f"{self.nobs:,} rows, {self.status}>"
        )
