"""What the two selectors share: the course of a fit, and scikit-learn's contract."""

import warnings
from abc import abstractmethod
from contextlib import closing, nullcontext, suppress
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.metrics import check_scoring, get_scorer
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping
from sklearn.utils.validation import check_is_fitted

from fastdimred._api import inputs, options, sizing
from fastdimred._api.dispatch import choose_model
from fastdimred._api.options import require
from fastdimred._api.problem import Problem, allows_nan, check_for_refit, pose, route
from fastdimred._api.progress import Progress
from fastdimred._data import memory
from fastdimred._data.storage import is_storage, unlabelled
from fastdimred._engines.base import Model
from fastdimred._engines.criteria import FROM_RSS, PENALISED, SEPARABILITY
from fastdimred._engines.refit import Refit
from fastdimred._kernels.threads import kernel_threads
from fastdimred._search.nested import Search
from fastdimred._search.results import Step, Subsets
from fastdimred._search.space import Space
from fastdimred._search.walk import Walk
from fastdimred._types import Mask

# The defaults of max_subsets: minutes of work for a compiled engine, hours for refitting.
MAX_SUBSETS, MAX_REFITS = 10**8, 10**6
USUAL_SIZE = 16  # that the engines plan for when the size is open


class Selector(SelectorMixin, MetaEstimatorMixin, BaseEstimator):
    # Under metadata routing these go to whichever of the estimator, scorer and splitter asks.
    __metadata_request__fit = {"sample_weight": False, "groups": False}

    estimator: Any
    n_features_to_select: Any
    criterion: str
    scoring: Any
    cv: Any
    n_jobs: int | None
    progress: bool | str
    callback: Any
    max_subsets: float | None
    max_memory: float

    @abstractmethod
    def _space(self, columns: options.Columns) -> Space: ...

    @abstractmethod
    def _search(self, space: Space, problem: Problem, model: Model) -> tuple[Search, bool]:
        """The search, and whether nested validation is to choose among its sizes."""

    @abstractmethod
    def _moves_tuples(self, size: int) -> bool:
        """Whether a search for about so many units scores moves of several."""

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
        with memory.budget(self.max_memory), closing(Progress(self.progress)) as progress:
            matrix = inputs.read_matrix(X)
            for attribute in [name for name in vars(self) if name.endswith("_")]:
                delattr(self, attribute)
            names = inputs.remember_columns(self, X, matrix, reset=True)
            held_out = None
            if X_val is not None:
                held_out = inputs.read_matrix(X_val, "X_val"), y_val
                inputs.remember_columns(self, X_val, held_out[0], reset=False)
            space = self._space(options.Columns(matrix.shape[1], names))
            problem = pose(
                self, matrix, y, route(self, sample_weight, groups, params), held_out,
                blocks=space.blocks, n_jobs=self.n_jobs, tick=progress.tick, **self._extent(space),
            )  # fmt: skip
            model = choose_model(problem.job)
            refit = isinstance(model, Refit)
            with (
                inputs.naming_columns(problem.job.X, names, "X" if X_val is None else "X or X_val"),
                nullcontext() if refit else kernel_threads(self.n_jobs),
            ):
                search, nested = self._search(space, problem, model)
                if refit:
                    check_for_refit(problem.job)
                self._run(search, nested, space, problem, model, progress)
        return self

    def _extent(self, space: Space) -> dict[str, Any]:
        """What the engines should know of the search, to plan their memory."""
        sizes = options.size_range(self.n_features_to_select, space)
        units = min(max(USUAL_SIZE, sizes[0]), sizes[1]) if sizes else USUAL_SIZE
        start, columns = int(space.start[space.unit_of].sum()), len(space.unit_of)
        added = max(units - int(space.start.sum()), 0) * columns // space.count
        return {
            "start_columns": start,
            "expected_columns": min(added, columns - start),
            "moves_tuples": self._moves_tuples(units),
        }

    def _check_options(self, has_X_val: bool, has_y_val: bool) -> None:
        criterion, estimator, n_jobs = self.criterion, self.estimator, self.n_jobs
        options.require_choice("criterion", criterion, ("cv", *FROM_RSS, *SEPARABILITY))
        options.require_choice("progress", self.progress, ("auto", False, True))
        optional = estimator is None and criterion != "cv"
        expected = "an estimator such as LinearRegression(), unless criterion is not 'cv'"
        fits = hasattr(estimator, "fit") and not isinstance(estimator, type)
        require(optional or fits, "estimator", estimator, expected)
        valid = n_jobs is None or (options.is_count(n_jobs, -(2**31)) and n_jobs)
        require(valid, "n_jobs", n_jobs, "None or an integer other than 0")
        require(
            self.callback is None or callable(self.callback),
            "callback",
            self.callback,
            "a function",
        )
        options.require_limit("max_memory", self.max_memory)
        if self.max_subsets is not None:
            options.require_limit("max_subsets", self.max_subsets)
        if isinstance(self.scoring, str):
            get_scorer(self.scoring)
        else:
            valid = self.scoring is None or callable(self.scoring)
            require(valid, "scoring", self.scoring, "None, a scorer's name or a scorer")
        if isinstance(self.cv, Real) and not options.is_count(self.cv, 2):
            raise options.InvalidOption(
                f"cv={self.cv!r} is no number of folds: give a count from 2, a splitter or a list "
                "of splits. To score on the training rows, use a criterion such as 'rss' or 'bic'."
            )
        own_cv = not (options.is_count(self.cv) and self.cv == 5)
        if has_y_val and not has_X_val:
            raise ValueError("y_val was given without X_val.")
        if has_X_val and own_cv:
            raise ValueError("X_val replaces cv: give one or the other.")
        if criterion != "cv" and (has_X_val or own_cv or self.scoring is not None):
            raise ValueError(
                f"criterion={criterion!r} scores the training rows, so it has no use for scoring, "
                "cv or X_val. Leave them out, or use criterion='cv'."
            )

    def _check_criterion(self, problem: Problem, space: Space, chooses_size: bool) -> None:
        criterion, (n, d), weights = self.criterion, problem.job.X.shape, problem.job.weights
        rows = len(problem.validation.splits[0].train)
        if criterion == "cp" and d + 1 >= rows:
            raise ValueError(
                f"criterion='cp' takes the noise from the model with all {d:,} features, which "
                f"needs more rows than n_samples={rows}. Use criterion='ebic'."
            )
        if (
            criterion in PENALISED
            and weights is not None
            and weights.sum() < min(rows, d + 2) - 1e-6
        ):
            raise ValueError(
                f"criterion={criterion!r} counts sample_weight as frequencies, but they sum to "
                f"only {weights.sum():.3g}. Scale them to sum to the number of observations."
            )
        wide = chooses_size and (~space.excluded)[space.unit_of].sum() + 1 >= rows
        if wide and criterion in PENALISED and criterion != "ebic":
            raise ValueError(
                f"With {d:,} features and n_samples={n}, criterion={criterion!r} improves until "
                "the fit is exact. Use criterion='ebic', or give n_features_to_select."
            )

    def _subset_limit(self, model: Model) -> float:
        return self.max_subsets or (MAX_REFITS if isinstance(model, Refit) else MAX_SUBSETS)

    def _run(
        self,
        search: Search,
        nested: bool,
        space: Space,
        problem: Problem,
        model: Model,
        progress: Progress,
    ) -> None:
        reason = f" by refitting ({model.reason})" if isinstance(model, Refit) else ""
        pairs = problem.nested if nested else []
        validations = [problem.validation, *(part for pair in pairs for part in pair)]
        final, *makers = model.engines(problem.job, validations)
        walk = Walk(final(), space, progress.announce)
        total = search.total_candidates(walk.size, len(walk.candidates(search.growing)))
        progress.stage(f"Selecting{reason}", None if nested else total)
        try:
            if nested:
                folds = sizing.outer_folds(search, space, makers, progress)
                search = search.paced_by(folds.reach)
            for move in search.moves(walk):
                progress.moved(walk.size, move[2])
                if self.callback is not None and self.callback(Step(walk.features(), *move)):
                    self._publish(search, walk, None)
                    return
            if nested:
                self.nested_scores_ = folds.finish()
        except KeyboardInterrupt:
            self._publish(search, walk, None)
            raise
        size = search.final_size(walk)
        if nested and size >= search.low:
            size = sizing.choose_size(self.nested_scores_, search.low, walk, problem, model)
        self._publish(search, walk, size)
        if size < search.low:
            warnings.warn(
                f"Selected {size} features, not {search.low}: that is the rank of the training "
                "rows. Every other column is constant, or a linear combination of these.",
                stacklevel=3,
            )
        elif size == 0:
            warnings.warn(
                "No feature improved on the empty model, so none is selected.", stacklevel=3
            )

    def _publish(self, search: Search, walk: Walk, size: int | None) -> None:
        """The answer is the best subset of `size`; with None, it is where the walk stands."""
        path, names = walk.path, getattr(self, "feature_names_in_", None)
        path.feature_names = None if names is None else tuple(names)
        positions = {size: record.position for size, record in walk.records.items()}
        if size is None:
            step = path[-1] if path else path.start
        else:
            step = Subsets(path, positions)[size]
        self.path_, self.engine_, self.score_ = path, walk.engine.name, step.score
        self.subsets_ = Subsets(path, {size: at for size, at in positions.items() if size})
        self.support_ = np.zeros(self.n_features_in_, bool)
        self.support_[list(step.features)] = True
        self.n_features_to_select_ = walk.size if size is None else size

    def transform(self, X: Any) -> Any:
        """Reduce X to the selected features, in the same kind of array."""
        check_is_fitted(self)
        if inputs.is_irregular_frame(X):  # set_output may want it kept as it is
            return super().transform(X)
        matrix = inputs.read_matrix(X)
        names = inputs.remember_columns(self, X, matrix, reset=False)
        if matrix.local and not get_tags(self).input_tags.allow_nan and matrix.faults().any():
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
        if matrix.local:
            return matrix.export(super().inverse_transform(matrix.native()))
        return matrix.spread(support).native()

    def _get_support_mask(self) -> Mask:
        check_is_fitted(self)
        return self.support_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "support_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        scored = self.criterion == "cv" and hasattr(self.estimator, "__sklearn_tags__")
        tags.input_tags.allow_nan = scored and allows_nan(self.estimator)
        tags.input_tags.sparse = True
        tags.target_tags.required = not scored or get_tags(self.estimator).target_tags.required
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _own_requests(self) -> list[str]:
        """What `set_fit_request` asked for, to use as a plain argument."""
        requests = super().get_metadata_routing().fit.requests
        return [name for name in ("sample_weight", "groups") if requests.get(name)]

    def get_metadata_routing(self) -> MetadataRouter:
        """Route `fit`'s metadata to the estimator, the scorer and the splitter."""
        router = MetadataRouter(owner=self).add_self_request(self)
        children = []
        if self.criterion == "cv" and hasattr(self.cv, "split"):
            children.append(("splitter", "split", self.cv))
        if self.estimator is not None and "sample_weight" not in self._own_requests():
            children.append(("estimator", "fit", self.estimator))
            if self.criterion == "cv":
                children.append(("scorer", "score", check_scoring(self.estimator, self.scoring)))
        for name, method, child in children:
            router.add(
                method_mapping=MethodMapping().add(caller="fit", callee=method), **{name: child}
            )
        return router
