"""The criterion "cv": a scikit-learn scorer on held-out rows, and the compiled metric for it."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier, is_regressor
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline

from fastdimred._scoring import class_metrics, regression_metrics
from fastdimred._scoring.criterion import Criterion, Needs
from fastdimred._scoring.target import Target
from fastdimred._scoring.validation import LeaveOneOut, Validation

METRICS: dict[str, Any] = {
    "r2": regression_metrics.R2,
    "neg_mean_squared_error": regression_metrics.SquaredError,
    "neg_root_mean_squared_error": regression_metrics.RootSquaredError,
    "neg_mean_absolute_error": regression_metrics.AbsoluteError,
    "accuracy": class_metrics.Accuracy,
    "balanced_accuracy": class_metrics.BalancedAccuracy,
    "f1": class_metrics.F1,
    "f1_macro": class_metrics.MacroF1,
    "roc_auc": class_metrics.AreaUnderCurve,
    "neg_log_loss": class_metrics.LogLoss,
}
_RANKING = "roc_auc_score", "average_precision_score"
# These fail, or are the same for every model, on rows that all have one value of y.
_NEED_VARIED_Y = (
    *_RANKING, "r2_score", "explained_variance_score", "d2_absolute_error_score", "d2_brier_score",
    "d2_log_loss_score", "log_loss", "matthews_corrcoef", "top_k_accuracy_score",
    "positive_likelihood_ratio", "negative_likelihood_ratio",
)  # fmt: skip
# These score the class labelled 1. Each has what `make_scorer` needs beside the function.
_OF_CLASS_ONE = dict.fromkeys(["f1", "precision", "recall", "jaccard"], "") | {
    "average_precision": ", response_method=('decision_function', 'predict_proba')"
}


def final_step(estimator: Any) -> Any:
    return final_step(estimator[-1]) if isinstance(estimator, Pipeline) else estimator


class Scorer(Criterion):
    """`scoring` is as the user gave it; None is the estimator's own score."""

    name, validates = "cv", True

    def __init__(self, estimator: Any, scoring: Any) -> None:
        self.scoring, self.classifies = scoring, is_classifier(estimator)
        self.regresses = not self.classifies and is_regressor(estimator)
        if scoring is None:
            self._key = _own_metric(final_step(estimator), self.classifies)
            function = f"{self._key}_score"
        else:
            self._key = scoring if isinstance(scoring, str) else ""
            # A scorer has no public way to show its function.
            function = getattr(getattr(get_scorer(scoring), "_score_func", None), "__name__", "")
        self.metric: Any = METRICS.get(self._key)
        self.needs = self.metric.needs if self.metric else Needs.FITTED_ESTIMATOR
        self.perfect = 0.0 if callable(scoring) or self._key.startswith("neg_") else 1.0
        self.reads_predictions = scoring is not None or self.metric is not None
        self.by_rows = self.metric is not None and (
            scoring is None or self.needs is Needs.SQUARED_ERRORS
        )
        self.ranks_rows, self.needs_varied_y = function in _RANKING, function in _NEED_VARIED_Y

    def check(self, target: Target, validation: Validation, n_features: int) -> None:
        if self.classifies and target.y.ndim == 1 and self._key in _OF_CLASS_ONE:
            self._check_positive_class(target)
        if (
            self._key == "roc_auc"
            and self.classifies
            and target.y.ndim == 1
            and len(target.classes) > 2
        ):
            raise ValueError(
                f"scoring='roc_auc' is for two classes, and y has {len(target.classes)}. Use "
                "scoring='roc_auc_ovr', or 'roc_auc_ovo'."
            )
        if self.regresses and (self.scoring is None or self._key == "r2"):
            _check_fold_sizes(validation)

    def _check_positive_class(self, target: Target) -> None:
        labels, name = target.classes.tolist(), self._key
        if len(labels) == 2 and 1 not in labels:
            rarer = labels[np.bincount(target.codes).argmin()]
            raise ValueError(
                f"scoring={name!r} scores the class labelled 1, but the labels are {labels}. Say "
                f"which one is positive: pass y == {rarer!r} as y, or use "
                f"scoring=make_scorer({name}_score, pos_label={rarer!r}{_OF_CLASS_ONE[name]})."
            )

    def undefined(self) -> ValueError:
        return ValueError(
            f"The scorer (scoring={self.scoring!r}) gave NaN for every candidate. Check that it is "
            "defined on every validation fold: roc_auc needs both classes in each, and r2 two rows."
        )


def _own_metric(model: Any, classifies: bool) -> str:
    """The name of what `model.score` computes, where that is known."""
    score = getattr(type(model), "score", None)
    if score and classifies and score.__module__.startswith(("sklearn.", "fastdimred.")):
        return "accuracy" if getattr(model, "scoring", None) is None else ""  # as in a grid search
    return {ClassifierMixin.score: "accuracy", RegressorMixin.score: "r2"}.get(score, "")


def _check_fold_sizes(validation: Validation) -> None:
    if isinstance(validation, LeaveOneOut):
        return
    sizes = [len(split.validation) for split in validation.splits]
    if sum(sizes) == 1 or (min(sizes) == 1 and not validation.pooled):
        raise ValueError(
            f"Too few rows for {len(sizes)} folds: R² is undefined on a validation "
            "fold of one row. Use fewer folds, cv=LeaveOneOut(), or "
            "scoring='neg_mean_squared_error'."
        )
