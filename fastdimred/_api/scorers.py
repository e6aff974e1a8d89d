"""What a scorer needs from y before its scores mean anything."""

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import get_scorer

from fastdimred._engines.refit import final_step
from fastdimred._types import Array, Indices

RANKING = "roc_auc_score", "average_precision_score"
# These fail, or are the same for every model, on rows that all have one value of y.
NEED_VARIED_Y = (
    *RANKING, "r2_score", "explained_variance_score", "d2_absolute_error_score", "d2_brier_score",
    "d2_log_loss_score", "log_loss", "matthews_corrcoef", "top_k_accuracy_score",
    "positive_likelihood_ratio", "negative_likelihood_ratio",
)  # fmt: skip
# These score the class labelled 1. Each has what `make_scorer` needs beside the function.
_OF_CLASS_ONE = dict.fromkeys(["f1", "precision", "recall", "jaccard"], "") | {
    "average_precision": ", response_method=('decision_function', 'predict_proba')"
}


def metric_name(estimator: Any, scoring: Any) -> str | None:
    """The name of the function in sklearn.metrics behind the scores, if there is one."""
    if scoring is None:
        is_r2 = getattr(type(final_step(estimator)), "score", None) is RegressorMixin.score
        return "r2_score" if is_r2 else None
    # A scorer has no public way to show its function.
    function = getattr(get_scorer(scoring), "_score_func", None)
    return getattr(function, "__name__", None)


def check_positive_class(scoring: Any, classes: Array, codes: Indices) -> None:
    labels = classes.tolist()
    if (
        isinstance(scoring, str)
        and scoring in _OF_CLASS_ONE
        and len(labels) == 2
        and 1 not in labels
    ):
        rarer = labels[np.bincount(codes).argmin()]
        raise ValueError(
            f"scoring={scoring!r} scores the class labelled 1, but the labels are {labels}. Say "
            f"which one is positive: pass y == {rarer!r} as y, or use "
            f"scoring=make_scorer({scoring}_score, pos_label={rarer!r}{_OF_CLASS_ONE[scoring]})."
        )
