"""From the arguments of a selector's `fit` to a job and its validation splits."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn import get_config
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import get_routing_for_object, process_routing

from fastdimred._api import inputs, scorers, splits
from fastdimred._data import memory
from fastdimred._data.matrix import Matrix, UnusableColumns
from fastdimred._data.rows import RowGroups, Split
from fastdimred._data.stacked import Stacked
from fastdimred._engines.base import Job, Validation
from fastdimred._engines.criteria import FROM_RSS, SEPARABILITY
from fastdimred._engines.refit import final_step, weight_parameters
from fastdimred._types import Array

# What any fit holds for each row and each column: y, weights, splitting; shifts, masks, scores.
ROW_VALUES, COLUMN_VALUES = 6, 12


class Metadata(NamedTuple):
    weights: Any
    groups: Any
    split: dict[str, Any]  # for the splitter, beside the groups
    routed: dict[str, dict[str, Any]] | None  # for "fit" and "score", unless only weights are


def route(selector: Any, sample_weight: Any, groups: Any, params: dict[str, Any]) -> Metadata:
    if not get_config()["enable_metadata_routing"]:
        if params:
            raise ValueError(
                f"Passing {sorted(params)} to fit is only supported if "
                "enable_metadata_routing=True, which you can set using sklearn.set_config."
            )
        return Metadata(sample_weight, groups, {}, None)
    plain = {"sample_weight": sample_weight, "groups": groups}
    own = {name: plain.pop(name) for name in selector._own_requests()}
    params = params | {name: value for name, value in plain.items() if value is not None}
    for name, value in params.items():
        if np.ma.is_masked(value):
            inputs.read_complete(value, name)
    routed = process_routing(selector, "fit", **params)
    fit, score, split = (
        dict(routed[child][method]) if params and child in routed else {}
        for child, method in (("estimator", "fit"), ("scorer", "score"), ("splitter", "split"))
    )
    weights, groups = own.get("sample_weight"), split.pop("groups", own.get("groups"))
    if not fit and not score:
        return Metadata(weights, groups, split, None)
    steps = selector.estimator.steps if isinstance(selector.estimator, Pipeline) else []
    uniform = (
        fit.keys() == score.keys() == {"sample_weight"}
        and fit["sample_weight"] is score["sample_weight"]
        and all(get_routing_for_object(step).consumes("fit", fit) for _, step in steps)
    )
    if uniform:
        return Metadata(fit["sample_weight"], groups, split, None)
    return Metadata(None, groups, split, {"fit": fit, "score": score})


@dataclass(frozen=True)
class Problem:
    job: Job
    validation: Validation
    groups: Array | None
    classify: bool
    independent_rows: bool  # nothing that the user gave suggests otherwise

    @cached_property
    def nested(self) -> list[tuple[Validation, Validation]]:
        job = self.job
        classes = job.labels[1] if self.classify and job.y is not None and job.y.ndim == 1 else None
        ranks = scorers.metric_name(job.estimator, job.scoring) in scorers.RANKING
        return splits.nest(self.validation, job.X.shape[0], self.groups, classes, ranks)


def pose(
    selector: Any,
    X: Matrix,
    y: Any,
    metadata: Metadata,
    held_out: tuple[Matrix, Any] | None,
    **details: Any,
) -> Problem:
    """`details` are the remaining fields of the job."""
    estimator, criterion, n_rows = selector.estimator, selector.criterion, X.shape[0]
    classify = criterion in SEPARABILITY or (criterion == "cv" and is_classifier(estimator))
    read: Callable[..., Any] = inputs.read_vector
    if classify:
        read = inputs.read_labels
    elif criterion in FROM_RSS or is_regressor(estimator):
        read = inputs.read_numbers
    y, weights = read(y, n_rows, "y"), inputs.read_weights(metadata.weights, n_rows)
    groups = inputs.read_vector(metadata.groups, n_rows, "groups")
    if weights is not None and criterion == "cv" and not weight_parameters(final_step(estimator)):
        raise ValueError(
            f"sample_weight was given, but {type(final_step(estimator)).__name__}.fit takes none. "
            "Repeat the rows instead, or use an estimator that takes weights."
        )

    outputs = 1 if y is None or y.ndim == 1 else y.shape[1]
    memory.charge(8.0 * (ROW_VALUES * n_rows * outputs + COLUMN_VALUES * X.shape[1]))

    if criterion != "cv":
        rows = splits.weighted_rows(n_rows, weights)
        if len(rows) < 2:
            raise ValueError(f"Selection needs at least two rows, but n_samples={len(rows)}.")
        validation = Validation([Split(rows, rows[:0])])
    elif held_out is not None:
        X_val, y_val = held_out
        y_val = read(y_val, X_val.shape[0], "y_val", "X_val")
        if y is not None and (y_val is None or y.shape[1:] != y_val.shape[1:]):
            raise ValueError("y_val must be given with X_val, and have the same columns as y.")
        X, y = Stacked(X, X_val), None if y is None else np.concatenate([y, y_val])
        weights = None if weights is None else np.concatenate([weights, np.ones(X_val.shape[0])])
        pair = np.arange(n_rows), np.arange(n_rows, X.shape[0])
        validation = splits.from_pairs([pair], X.shape[0], weights)
    else:
        cv = splits.splitter(selector.cv, y, classify, groups is not None)
        params = metadata.split | ({} if groups is None else {"groups": groups})
        validation = splits.draw(cv, _for_splitter(X), y, weights, **params)

    job = Job(
        estimator, X, y, weights, criterion, selector.scoring, routed=metadata.routed, **details
    )
    if classify and y.ndim == 1:
        inputs.check_several_classes(job.labels[0])
        scorers.check_positive_class(job.scoring, *job.labels)
    elif criterion in SEPARABILITY:
        raise ValueError(f"criterion={criterion!r} needs one column of class labels as y.")
    if read is inputs.read_numbers:
        inputs.check_spread(y, weights)
    if splits.has_one_value_a_fold(validation, y) and (
        scorers.metric_name(estimator, job.scoring) in scorers.NEED_VARIED_Y
    ):
        validation = validation._replace(pool_folds=True)
    if criterion == "cv" and read is inputs.read_numbers and selector.scoring in (None, "r2"):
        splits.check_fold_sizes(validation)
    plain = held_out is None and groups is None and weights is None
    return Problem(job, validation, groups, classify, plain and splits.ignores_order(selector.cv))


def _for_splitter(X: Matrix) -> Any:
    return X.native() if X.local else np.broadcast_to(np.nan, X.shape)


def allows_nan(estimator: Any) -> bool:
    """Whether NaN may reach the estimator. A pipeline's first step stands for it."""
    if isinstance(estimator, Pipeline):
        steps = [step for _, step in estimator.steps if step not in (None, "passthrough")]
        return allows_nan(steps[0])
    return estimator is not None and get_tags(estimator).input_tags.allow_nan


def check_for_refit(job: Job) -> None:
    """Raise `UnusableColumns` for NaN or infinity, unless the estimator copes with them."""
    if not job.X.local:
        raise job.X.refusal(f"Refitting {type(job.estimator).__name__}")
    try:
        job.X.totals(RowGroups.single(), np.zeros((1, job.X.shape[1])))
    except UnusableColumns as error:
        if not job.X.take(error.columns).faults().any():
            return  # extreme sizes are the estimator's own affair
        if not allows_nan(job.estimator):
            raise
        try:  # a scaler lets NaN in only to pass it on, and most that take NaN refuse infinity
            clone(job.estimator).fit(job.X.take(error.columns).native(), job.y)
        except ValueError as refusal:
            if "NaN" in str(refusal) or "infinity" in str(refusal):
                raise error from None
