"""What the classifiers with a linear decision rule share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score

from fastdimred._api.targets import read_labels
from fastdimred._data.storage.kinds import host_array, read_complete
from fastdimred._extraction.lda_model import Decision


class LinearClassifier(ClassifierMixin, ABC):
    @abstractmethod
    def _decide(self, X: Any, output: Callable[..., Any]) -> Any:
        """Map the rows of X through `output`, which is a method of `Decision`."""

    def decision_function(self, X: Any) -> Any:
        """Log probabilities up to a constant; with two classes, the log odds of the second."""
        return self._decide(X, Decision.scores)

    def predict(self, X: Any) -> Any:
        """The most probable class."""
        return self._decide(X, Decision.labels)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy."""
        if sample_weight is not None:
            sample_weight = read_complete(sample_weight, "sample_weight")
        predicted = host_array(self.predict(X))
        labels = read_labels(y, len(predicted))
        return float(accuracy_score(labels, predicted, sample_weight=sample_weight))

    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of each class's probability."""
        return self._decide(X, Decision.log_posteriors)

    def predict_proba(self, X: Any) -> Any:
        """The probability of each class."""
        return self._decide(X, Decision.posteriors)
