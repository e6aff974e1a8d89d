"""Stand-in estimators, through which a scorer sees the predictions of all splits at once."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from fastdimred._types import Array, Floats


class _Pooled(BaseEstimator):
    """Answers each validation row from the model that did not see it."""

    def __init__(self, fits: list[tuple[Any, Any]]) -> None:
        self.fits = fits

    def predict(self, X: Any) -> Array:
        return np.concatenate([model.predict(rows) for model, rows in self.fits])


class PooledRegressor(RegressorMixin, _Pooled):
    pass


class PooledClassifier(ClassifierMixin, _Pooled):
    @property
    def classes_(self) -> Array:
        return np.unique(np.concatenate([model.classes_ for model, _ in self.fits]))

    @available_if(lambda self: hasattr(self.fits[0][0], "predict_proba"))
    def predict_proba(self, X: Any) -> Floats:
        return self._by_class("predict_proba", 0.0)

    @available_if(lambda self: hasattr(self.fits[0][0], "decision_function"))
    def decision_function(self, X: Any) -> Floats:
        scores = self._by_class("decision_function", -np.inf)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def _by_class(self, method: str, absent: float) -> Floats:
        classes, parts = self.classes_, []
        for model, rows in self.fits:
            values = getattr(model, method)(rows)
            if values.ndim == 1:
                values = np.column_stack([np.zeros_like(values), values])
            parts.append(np.full((len(values), len(classes)), absent))
            parts[-1][:, classes.searchsorted(model.classes_)] = values
        return np.concatenate(parts)
