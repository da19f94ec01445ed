"""What the estimators share: scikit-learn's checks on their input, and its conventions."""

from __future__ import annotations

from functools import cache
from inspect import signature
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import assert_all_finite, check_is_fitted, column_or_1d, validate_data

from raphson.arrays import Array
from raphson.errors import DataError
from raphson.intake.extras import present, refuse_misaligned
from raphson.tables import Level

# A fit notices a cell that is not finite in its first pass, so none is spent on looking.
_AS_IT_IS = {"accept_sparse": "csr", "dtype": [np.float64, np.float32], "ensure_all_finite": False}


@cache
def _keywords(kind: Any) -> tuple[str, ...]:
    return tuple(signature(kind).parameters)


def _is_plain(values: Any, ndim: int, kinds: str) -> bool:
    """Whether scikit-learn's checks, which cost more than a small fit, would pass it unchanged."""
    return type(values) is np.ndarray and values.ndim == ndim and values.dtype.char in kinds


class Estimator(BaseEstimator):  # type: ignore[misc]
    """Subclasses supply ``_fit`` and ``_update``, which return what becomes ``fit_``."""

    fit_: Any

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's arguments untouched, as cloning requires."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    @property
    def _settings(self) -> dict[str, Any]:
        kind: Any = type(self)
        return {name: getattr(self, name) for name in _keywords(kind)}

    def _checked(self, X: Any, first: bool) -> Any:
        if _is_plain(X, 2, "fd") and X.size and self._names is None:
            if first:
                self.n_features_in_ = X.shape[1]
            if X.shape[1] == self.n_features_in_:
                return X
        return validate_data(self, X, reset=first, **_AS_IT_IS)

    def _require_fit(self) -> None:
        if not hasattr(self, "fit_"):
            check_is_fitted(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "fit_")

    def _fit(self, X: Any, y: Array, extras: dict[str, Any]) -> Any:
        raise NotImplementedError

    def _update(self, X: Any, y: Array, extras: dict[str, Any]) -> Any:
        raise NotImplementedError

    def _encoded(self, y: Array, extras: dict[str, Any], first: bool, classes: Any) -> Array:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Fit afresh. ``offset`` is added to the linear predictor; ``predict`` then needs one."""
        self.__dict__.pop("fit_", None)
        return self._learn(self._fit, X, y, sample_weight, offset, None)

    def _learn(self, how: Any, X: Any, y: Any, weights: Any, offset: Any, classes: Any) -> Self:
        first, given = not hasattr(self, "fit_"), present(weights, None, None, offset, None)
        refuse_misaligned(X, {"y": y, **given})
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        X = self._checked(X, first)
        y = y if _is_plain(y, 1, "?ilfdU") else column_or_1d(y, warn=True)
        extras = {role: np.asarray(values, float) for role, values in given.items()}
        for role, values in {"y": y, **extras}.items():
            if values.ndim and values.shape != (X.shape[0],):
                raise DataError(f"{role} has shape {values.shape}, but X has {X.shape[0]:,} rows.")
        extras = {role: np.broadcast_to(values, X.shape[0]) for role, values in extras.items()}
        try:
            self.fit_ = how(X, self._encoded(y, extras, first, classes), extras)
        except DataError as error:
            if "X has nan" not in str(error):
                raise
            raise DataError(f"Input X contains NaN. {error}") from None
        return self

    @property
    def _names(self) -> tuple[str, ...] | None:
        return tuple(self.feature_names_in_) if hasattr(self, "feature_names_in_") else None

    @property
    def n_iter_(self) -> int:
        self._require_fit()
        return max(self.fit_.convergence.nit, 1) if hasattr(self.fit_, "convergence") else 1

    def _predict(self, X: Any, kind: str, offset: Any) -> Array:
        self._require_fit()
        if offset is not None:
            refuse_misaligned(X, {"offset": offset})
        X = self._checked(X, False)
        try:
            return np.asarray(self.fit_.predict(X, kind, unseen="error", offset=offset))
        except DataError:  # scikit-learn refuses a gap, and takes an aliased coefficient as zero
            assert_all_finite(X, input_name="X")
            assert_all_finite(
                np.asarray(0 if offset is None else offset, float), input_name="offset"
            )
        return np.asarray(self.fit_.predict(X, kind, unseen="reference", offset=offset))


class Regressor(RegressorMixin, Estimator):  # type: ignore[misc]
    _labels = None

    @property
    def _family(self) -> Any:
        if getattr(self.family, "name", self.family) == "multinomial":
            raise ValueError("the multinomial family is for a classifier, not a regressor")
        return self.family

    def _encoded(self, y: Array, extras: dict[str, Any], first: bool, classes: Any) -> Array:
        return np.asarray(y, float)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Learn from one more batch of rows."""
        return self._learn(self._update, X, y, sample_weight, offset, None)

    def predict(self, X: Any, offset: Any = None) -> Array:
        """The mean response."""
        return self._predict(X, "mean", offset)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """R², as for any regressor."""
        from sklearn.metrics import r2_score

        return float(r2_score(y, self.predict(X, offset), sample_weight=sample_weight))


class Classifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    """Fits see the classes' places in ``classes_``, so the second is always the event."""

    classes_: Array

    def _encoded(self, y: Array, extras: dict[str, Any], first: bool, classes: Any) -> Array:
        if not (_is_plain(y, 1, "?ilfd") and ((y == 0) | (y == 1)).all()):
            check_classification_targets(y)
        counts = extras["weights"] != 0 if "weights" in extras else np.ones(len(y), bool)
        if not counts.any():
            raise DataError("there are no rows to fit: every weight is zero.")
        if first:
            self.classes_ = np.unique(y[counts]) if classes is None else unique_labels(classes)
            if len(self.classes_) < 2:
                raise DataError("a classifier needs two classes or more, but y has one class.")
        elif classes is not None and not np.array_equal(unique_labels(classes), self.classes_):
            raise ValueError(f"classes={classes!r} is not the same as before: {self.classes_!r}")
        codes = np.minimum(np.searchsorted(self.classes_, y), len(self.classes_) - 1)
        if (strange := counts & (self.classes_[codes] != y)).any():
            raise DataError(f"y has {y[strange][0]!r}, which is not among {self.classes_!r}.")
        return codes

    @property
    def _labels(self) -> tuple[Level, ...]:
        return tuple(np.array(self.classes_.tolist()).tolist())

    @property
    def _family(self) -> str:
        return "binomial" if len(self.classes_) == 2 else "multinomial"

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, offset: Any = None
    ) -> Self:
        """Learn from one more batch of rows. The first call must list all the ``classes``."""
        if classes is None and not hasattr(self, "fit_"):
            raise ValueError("classes must be passed on the first call to partial_fit.")
        return self._learn(self._update, X, y, sample_weight, offset, classes)

    def decision_function(self, X: Any, offset: Any = None) -> Array:
        """The second class's linear predictor or, of three or more, a column for each."""
        return self._predict(X, "link", offset)

    def predict(self, X: Any, offset: Any = None) -> Array:
        scores = self.decision_function(X, offset)
        return np.asarray(
            self.classes_[scores.argmax(axis=1) if scores.ndim > 1 else (scores > 0) * 1]
        )

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """Accuracy, as for any classifier."""
        from sklearn.metrics import accuracy_score

        return float(accuracy_score(y, self.predict(X, offset), sample_weight=sample_weight))


class ProbabilityClassifier(Classifier):
    def predict_proba(self, X: Any, offset: Any = None) -> Array:
        """A column for each of ``classes_``."""
        mean = self._predict(X, "mean", offset)
        return mean if mean.ndim > 1 else np.column_stack([1 - mean, mean])

    def predict_log_proba(self, X: Any, offset: Any = None) -> Array:
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self.predict_proba(X, offset)))

    def decision_function(self, X: Any, offset: Any = None) -> Array:
        """The second class's linear predictor or, of three or more, each one's over the first's.

        Separated classes have infinite predictors that cannot be compared, so three or more of
        them get their log probabilities instead.
        """
        eta = self._predict(X, "link", offset)
        if eta.ndim == 1:
            return eta
        return (
            np.pad(eta, ((0, 0), (1, 0))) if np.isfinite(eta).all() else self.predict_log_proba(X)
        )

    def predict(self, X: Any, offset: Any = None) -> Array:
        # Not by the predictor's sign: under a cloglog link, even odds are not at zero.
        chosen = self.predict_proba(X, offset).argmax(axis=1)
        return np.asarray(self.classes_[chosen])
