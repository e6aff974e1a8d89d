"""The public sequential selector."""

from typing import Any

import numpy as np

from fastdimred._api import options
from fastdimred._api.options import require
from fastdimred._api.problem import Problem
from fastdimred._api.selector import Selector
from fastdimred._data.memory import MAX_MEMORY
from fastdimred._engines.base import Model
from fastdimred._engines.criteria import PENALISED
from fastdimred._engines.least_squares import LeastSquares
from fastdimred._search.exhaustive import describe_count
from fastdimred._search.sequential import Sequential
from fastdimred._search.space import Space


class SequentialFeatureSelector(Selector):
    """Select features by adding or removing the best one, again and again.

    Parameters
    ----------
    estimator : estimator, optional
        The model whose validation score is the guide. It may be left out when `criterion` is not
        "cv". `engine_` tells whether it ran compiled or was refitted.
    n_features_to_select : "auto", int, float or (int, int), default="auto"
        A count, a fraction, or a range (min, max). A group counts as one. Within a range, or with
        "auto", the size is chosen by `tol` if that is given; otherwise by nested validation, or by
        the criterion.
    tol : float, optional
        Stop when the best move gains less than this, in the score's units. Backward search takes a
        negative one, to accept a slight loss.
    direction : {"forward", "backward", "both"}, default="forward"
        "both" takes the best addition or removal, as R's `step` does.
    floating : bool, default=False
        After each move, make the opposite move while it beats the best subset seen at that size.
    features_per_step : int, default=1
        Move this many at a time, scoring every such tuple jointly.
    plus_minus : (int, int), optional
        (l, r) with l > r: l moves in `direction`, then r moves back.
    criterion : str, default="cv"
        "cv" scores on validation rows. On the training rows, "rss", "aic", "bic", "ebic", "cp" and
        "adjr2" score least squares, and "wilks" and "trace" the separation of classes.
    scoring : str or callable, optional
        As in scikit-learn. The default is the estimator's own score.
    cv : int, splitter or iterable, default=5
        As in scikit-learn. The splits are drawn once for each fit.
    feature_groups : dict or list of lists, optional
        Columns that move together. Columns not named stand alone.
    include, exclude, start : list of int or str, optional
        Columns or groups that are always in, never in, and in at first.
    n_jobs : int, optional
        Compiled engines use every core unless this caps them. Refitting follows joblib.
    progress : "auto" or bool, default="auto"
        "auto" shows a bar after two seconds, in a terminal or a notebook.
    callback : callable, optional
        Called with each `Step`. If it returns True, the search stops there.
    max_subsets : int, optional
        The most tuples that one move may score: by default 10⁸, or 10⁶ when refitting.
    max_memory : float, default=8e9
        The most bytes that the fit may add to the process.

    Attributes
    ----------
    support_ : ndarray of bool, shape (n_features,)
    n_features_to_select_ : int
    score_ : float
        The selected subset's score. It is optimistic, because the same rows chose the subset.
    path_ : Path
        One `Step` for each move.
    subsets_ : mapping
        Size → the best `Step` seen at that size.
    nested_scores_ : dict
        Size → outer-fold scores, when nested validation chose the size; 0 is the empty model.
    engine_ : str
    n_features_in_, feature_names_in_ : as in scikit-learn

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import LinearRegression
    >>> X, y = load_diabetes(return_X_y=True)
    >>> selector = SequentialFeatureSelector(LinearRegression(), n_features_to_select=3).fit(X, y)
    >>> selector.get_support(indices=True)
    array([2, 3, 8])
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_features_to_select: Any = "auto",
        tol: float | None = None,
        direction: str = "forward",
        floating: bool = False,
        features_per_step: int = 1,
        plus_minus: tuple[int, int] | None = None,
        criterion: str = "cv",
        scoring: Any = None,
        cv: Any = 5,
        feature_groups: Any = None,
        include: Any = None,
        exclude: Any = None,
        start: Any = None,
        n_jobs: int | None = None,
        progress: bool | str = "auto",
        callback: Any = None,
        max_subsets: float | None = None,
        max_memory: float = MAX_MEMORY,
    ) -> None:
        self.estimator = estimator
        self.n_features_to_select = n_features_to_select
        self.tol = tol
        self.direction = direction
        self.floating = floating
        self.features_per_step = features_per_step
        self.plus_minus = plus_minus
        self.criterion = criterion
        self.scoring = scoring
        self.cv = cv
        self.feature_groups = feature_groups
        self.include = include
        self.exclude = exclude
        self.start = start
        self.n_jobs = n_jobs
        self.progress = progress
        self.callback = callback
        self.max_subsets = max_subsets
        self.max_memory = max_memory

    def _check_options(self, has_X_val: bool, has_y_val: bool) -> None:
        super()._check_options(has_X_val, has_y_val)
        tol, pair, step = self.tol, self.plus_minus, self.features_per_step
        options.require_choice("direction", self.direction, ("forward", "backward", "both"))
        options.require_flags(self, "floating")
        require(options.is_count(step), "features_per_step", step, "a count from 1")
        require(
            tol is None or (options.is_number(tol) and abs(tol) < np.inf), "tol", tol, "a number"
        )
        if tol is not None and tol < 0 and self.direction != "backward":
            raise ValueError("tol must be strictly positive or zero, unless direction='backward'.")
        if pair is not None:
            valid = isinstance(pair, tuple | list) and len(pair) == 2
            valid = valid and all(options.is_count(n, 0) for n in pair) and pair[0] > pair[1]
            require(valid, "plus_minus", pair, "a pair of counts (l, r) with l > r")
        if (self.direction == "both") + self.floating + (pair is not None) > 1:
            raise ValueError(
                "direction='both', floating=True and plus_minus are three ways to backtrack: "
                "choose one."
            )

    def _space(self, columns: options.Columns) -> Space:
        full = self.direction == "backward"
        return columns.space(self.feature_groups, self.include, self.exclude, self.start, full)

    def _moves_tuples(self, size: int) -> bool:
        return self.features_per_step > 1 and size > 1

    def _search(self, space: Space, problem: Problem, model: Model) -> tuple[Sequential, bool]:
        sizes, tol = options.size_range(self.n_features_to_select, space), self.tol
        start, included = int(space.start.sum()), int(space.included.sum())
        available = space.count - int(space.excluded.sum())
        low, high = sizes or (included, available)
        self._check_criterion(problem, space, sizes is None and tol is None)
        if sizes is None and tol is None and self.criterion in PENALISED:
            tol = 0.0
        elif sizes is None and tol is None and self.criterion != "cv":
            raise ValueError(
                f"criterion={self.criterion!r} improves with every feature, so it cannot choose a "
                "size. Give n_features_to_select or tol, or use a criterion such as 'bic'."
            )
        if (start > high and self.direction == "forward") or (
            start < low and self.direction == "backward"
        ):
            raise ValueError(
                f"start has {start} features, from which {self.direction} search cannot reach "
                f"n_features_to_select={self.n_features_to_select!r}. Use direction='both'."
            )
        nested = self.criterion == "cv" and tol is None and low < high
        if nested:
            low = max(low, 1, start if self.direction == "forward" else 0)
            high = min(high, start) if self.direction == "backward" else high
        search = Sequential(
            low, high, tol if low < high else None, self.direction, bool(self.floating),
            int(self.features_per_step), self.plus_minus,
        )  # fmt: skip

        count, limit = search.largest_round(available - included), self._subset_limit(model)
        if count > limit:
            raise ValueError(
                f"features_per_step={search.step} would score {describe_count(count)} tuples in "
                f"one move, above max_subsets={limit:,.0f}. Lower features_per_step, screen the "
                "features first, use floating=True, or raise max_subsets."
            )
        if self.direction != "forward" and isinstance(model, LeastSquares) and not model.alpha:
            _check_enough_rows(space, problem, model.intercept, nested)
        return search, nested


def _check_enough_rows(space: Space, problem: Problem, intercept: bool, nested: bool) -> None:
    columns = int(space.start[space.unit_of].sum())
    validations = [inner for inner, _ in problem.nested] if nested else [problem.validation]
    rows = min(len(split.train) - v.leave_one_out for v in validations for split in v.splits)
    if columns + intercept > rows:
        raise ValueError(
            f"Least squares cannot start from {columns:,} features with only {rows:,} training "
            f"rows (n_samples={problem.job.X.shape[0]}): the fit is not unique. Use Ridge, or "
            "direction='forward'."
        )
