"""What all that select share: the course of a fit, and scikit-learn's contract."""

import warnings
from abc import abstractmethod
from contextlib import closing, suppress
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.metrics import get_scorer
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from fastdimred._api import inputs, options
from fastdimred._api.options import Sizes, require
from fastdimred._api.problem import Metadata, build_problem, criterion_of
from fastdimred._data import memory
from fastdimred._data.matrix import Storage
from fastdimred._data.storage.kinds import is_storage, unlabelled
from fastdimred._engines.protocol import Guide, Model, Problem
from fastdimred._engines.registry import choose_model
from fastdimred._engines.translation import is_n_jobs
from fastdimred._pickles import Stored
from fastdimred._scoring.criteria import CRITERIA
from fastdimred._scoring.scorers import Scorer
from fastdimred._search.nested import Search
from fastdimred._search.progress import Progress
from fastdimred._search.results import Subsets
from fastdimred._search.selection import Answer, Selection, Stopped
from fastdimred._search.space import Space
from fastdimred._types import Mask, is_count


class Selector(Stored, SelectorMixin, BaseEstimator):
    n_features_to_select: Any
    tol: float | None
    criterion: str
    scoring: Any
    cv: Any
    n_jobs: int | None
    progress: bool | str
    callback: Any
    max_subsets: float | None
    max_memory: float

    @abstractmethod
    def _estimator(self) -> Any:
        """What a subset is scored with."""

    @abstractmethod
    def _space(self, columns: options.Columns) -> Space: ...

    @abstractmethod
    def _search(self, space: Space, sizes: Sizes, problem: Problem, model: Model) -> Search: ...

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        **params: Any,
    ) -> Self:
        """Select features.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features)
        y : array of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : array of shape (n_samples,), optional
            Frequencies: weight 2 equals the row twice, in the fit and in the score.
        groups : array of shape (n_samples,), optional
            Rows of one group stay on one side of each split.
        X_val, y_val : optional
            A validation set, to score on instead of `cv`.
        **params
            Metadata for the estimator, scorer or splitter, when metadata routing is enabled.

        Returns
        -------
        self
        """
        self._check_options(X_val is not None, y_val is not None)
        with memory.budget(self.max_memory):
            matrix = inputs.read_matrix(X)
            for attribute in [name for name in vars(self) if name.endswith("_")]:
                delattr(self, attribute)
            names = inputs.remember_columns(self, X, matrix, reset=True)
            held_out = None if X_val is None else inputs.read_matrix(X_val, "X_val")
            if held_out is not None:
                inputs.remember_columns(self, X_val, held_out, reset=False)
            space = self._space(options.Columns(matrix.shape[1], names))
            sizes = options.size_range(self.n_features_to_select, space)
            metadata = self._route(sample_weight, groups, params)
            problem = self._problem(matrix, y, metadata, held_out, y_val)
            if sizes.automatic and self.tol is None:
                rows = problem.validation.fewest_training_rows
                problem.criterion.check_size_choice(rows, space.count_columns(~space.excluded))
            model = choose_model(self._estimator(), problem)
            search = self._search(space, sizes, problem, model)
            with (
                inputs.explaining_errors(problem.X, names, "X" if X_val is None else "X or X_val"),
                model.threads(self.n_jobs),
                closing(Progress(self.progress, model.activity)) as progress,
            ):
                self._run(search, space, problem, model, progress)
        return self

    @abstractmethod
    def _route(self, sample_weight: Any, groups: Any, params: dict[str, Any]) -> Metadata: ...

    def _problem(
        self, X: Storage, y: Any, metadata: Metadata, X_val: Storage | None, y_val: Any
    ) -> Problem:
        return build_problem(self, X, y, metadata, X_val, y_val)

    def _check_options(self, has_X_val: bool, has_y_val: bool) -> None:
        criterion, estimator, validates = self.criterion, self._estimator(), not criterion_of(self)
        options.require_choice("criterion", criterion, (Scorer.name, *CRITERIA))
        options.require_choice("progress", self.progress, ("auto", False, True))
        optional = estimator is None and not validates
        expected = "an estimator such as LinearRegression(), unless criterion is not 'cv'"
        fits = hasattr(estimator, "fit") and not isinstance(estimator, type)
        require(optional or fits, "estimator", estimator, expected)
        require(is_n_jobs(self.n_jobs), "n_jobs", self.n_jobs, "None or an integer other than 0")
        valid = self.callback is None or callable(self.callback)
        require(valid, "callback", self.callback, "a function")
        options.require_limit("max_memory", self.max_memory)
        if self.max_subsets is not None:
            options.require_limit("max_subsets", self.max_subsets)
        if isinstance(self.scoring, str):
            get_scorer(self.scoring)
        else:
            valid = self.scoring is None or callable(self.scoring)
            require(valid, "scoring", self.scoring, "None, a scorer's name or a scorer")
        if isinstance(self.cv, Real) and not is_count(self.cv, 2):
            raise options.InvalidOption(
                f"cv={self.cv!r} is no number of folds: give a count from 2, a splitter or a list "
                "of splits. To score on the training rows, use a criterion such as 'rss' or 'bic'."
            )
        own_cv = not (is_count(self.cv) and self.cv == 5)
        if has_y_val and not has_X_val:
            raise ValueError("y_val was given without X_val.")
        if has_X_val and own_cv:
            raise ValueError("X_val replaces cv: give one or the other.")
        if not validates and (has_X_val or own_cv or self.scoring is not None):
            raise ValueError(
                f"criterion={criterion!r} scores the training rows, so it has no use for scoring, "
                "cv or X_val. Leave them out, or use criterion='cv'."
            )

    def _guides(self, search: Search, problem: Problem) -> tuple[Guide | None, bool]:
        """The guide to try, if any, and whether to try ranking by score."""
        return None, True

    def _run(
        self, search: Search, space: Space, problem: Problem, model: Model, progress: Progress
    ) -> None:
        guides = self._guides(search, problem)
        selection = Selection(search, space, problem, *guides, progress, self.n_jobs, self.callback)
        try:
            with suppress(Stopped):
                self._select(selection, model)
        except KeyboardInterrupt:
            if selection.answer is not None:
                self._publish(search, selection.answer)
            raise
        assert selection.answer is not None
        self._publish(search, selection.answer)
        if complaint := _complaint(selection.answer, search.low):
            warnings.warn(complaint, stacklevel=3)

    def _select(self, selection: Selection, model: Model) -> None:
        selection.run(model)

    def _publish(self, search: Search, answer: Answer) -> None:
        state, size = answer.state, answer.size
        path, names = state.path, getattr(self, "feature_names_in_", None)
        path.feature_names = None if names is None else tuple(names)
        step = answer.step()
        self.path_, self.engine_, self.score_ = path, state.engine.name, step.score
        if answer.curve is not None:
            self.nested_scores_ = dict(
                zip(answer.curve.sizes.tolist(), answer.curve.scores, strict=True)
            )
        positions = {size: record.position for size, record in state.records.items()}
        self.subsets_ = Subsets(path, {size: at for size, at in positions.items() if size})
        self.support_ = np.zeros(self.n_features_in_, bool)
        self.support_[list(step.features)] = True
        self.n_features_to_select_ = state.size if size is None else size

    def transform(self, X: Any) -> Any:
        """Reduce X to the selected features, in the same kind of array."""
        check_is_fitted(self)
        if inputs.is_irregular_frame(X):  # set_output may want it kept as it is
            return super().transform(X)
        matrix = inputs.read_matrix(X)
        names = inputs.remember_columns(self, X, matrix, reset=False)
        if matrix.readable and not get_tags(self).input_tags.allow_nan and matrix.faults().any():
            if hasattr(X, "iloc"):  # scikit-learn lets NaN pass from frame to frame
                with suppress(ValueError):
                    return super().transform(X)
            inputs.check_finite(matrix, names)
        return matrix.export(matrix.take(self.get_support(indices=True)).native())

    def inverse_transform(self, X: Any) -> Any:
        """Put the selected features back among columns of zeros, in the same kind of array."""
        support, X = self.get_support(), unlabelled(X)
        if issparse(X) or not (is_storage(X) or np.ma.isMaskedArray(X)):
            return super().inverse_transform(X)
        matrix = inputs.read_matrix(X)
        if matrix.shape[1] != support.sum():
            raise ValueError("X has a different shape than during fitting.")
        if matrix.readable:
            return matrix.export(super().inverse_transform(matrix.native()))
        return matrix.spread(support).native()

    def _get_support_mask(self) -> Mask:
        check_is_fitted(self)
        return self.support_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "support_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _complaint(answer: Answer, low: int) -> str:
    size, curve, choice = answer.size, answer.curve, answer.choice
    if size is not None and size < low:
        return (
            f"Selected {size} features, not {low}: that is the rank of the training rows. Every "
            "other column is constant, or a linear combination of these."
        )
    if size == 0:
        return "No feature improved on the empty model, so none is selected."
    if curve is None or choice is None or choice.is_clear:
        return ""
    means = dict(
        zip(curve.sizes.tolist(), np.ma.masked_invalid(curve.scores).mean(axis=1), strict=True)
    )
    if curve.may_be_drift is not None and curve.may_be_drift[curve.sizes == choice.best_size]:
        return (
            "The rows form a series, and no subset followed the changes of y from row to row "
            "under nested validation. Unrelated series that drift can seem to predict it. "
            f"Keeping {size}."
        )
    least = 0 if np.isfinite(curve.scores[0]).any() else size
    return (
        f"No subset was significantly better than {least} features under nested validation: the "
        f"best, of {choice.best_size}, scored {means[choice.best_size]:.3g} against "
        f"{means[least]:.3g}. Keeping {size}."
    )
