"""The public sequential selector."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from fastdimred._api import options
from fastdimred._api.columns import Columns
from fastdimred._api.options import Sizes, require
from fastdimred._api.results import Translator
from fastdimred._api.selector import Selector
from fastdimred._api.wrapper import Wrapper
from fastdimred._data.memory import MAX_MEMORY
from fastdimred._engines.final.cox import CoxRegression
from fastdimred._engines.guide.ridge import LinearGuide
from fastdimred._engines.likelihood.families import Cox
from fastdimred._engines.protocol import Guide, Model, Problem
from fastdimred._search.exhaustive import describe_count
from fastdimred._search.nested import Search
from fastdimred._search.selection import Answer
from fastdimred._search.sequential import Sequential
from fastdimred._search.space import Space
from fastdimred._types import is_count, is_number


class SequentialSelector(Selector):
    """What the selector shares with the estimators that select and predict."""

    direction: str
    floating: bool
    features_per_step: float
    joint: bool
    plus_minus: tuple[int, int] | None
    feature_groups: Any
    include: Any
    exclude: Any
    start: Any

    def _check_options(self, has_X_val: bool, has_y_val: bool) -> None:
        super()._check_options(has_X_val, has_y_val)
        tol, pair, step = self.tol, self.plus_minus, self.features_per_step
        options.require_choice("direction", self.direction, ("forward", "backward", "both"))
        options.require_flags(self, "floating", "joint")
        is_fraction = not self.joint and is_number(step) and 0 < step < 1
        expected = "a count from 1 or, with joint=False, a fraction below 1"
        require(is_count(step) or is_fraction, "features_per_step", step, expected)
        require(tol is None or (is_number(tol) and abs(tol) < np.inf), "tol", tol, "a number")
        if tol is not None and tol < 0 and self.direction != "backward":
            raise ValueError("tol must be strictly positive or zero, unless direction='backward'.")
        if pair is not None:
            valid = isinstance(pair, tuple | list) and len(pair) == 2
            valid = valid and all(is_count(n, 0) for n in pair) and pair[0] > pair[1]
            require(valid, "plus_minus", pair, "a pair of counts (l, r) with l > r")
        if (self.direction == "both") + self.floating + (pair is not None) > 1:
            raise ValueError(
                "direction='both', floating=True and plus_minus are three ways to backtrack: "
                "choose one."
            )

    def _space(self, columns: Columns) -> Space:
        full = self.direction == "backward"
        return columns.space(self.feature_groups, self.include, self.exclude, self.start, full)

    def _search(self, space: Space, sizes: Sizes, problem: Problem, model: Model) -> Sequential:
        (low, high, automatic), start, tol = sizes, space.n_start, self.tol
        forward, backward = self.direction == "forward", self.direction == "backward"
        if (forward and start > high) or (backward and start < low):
            raise ValueError(
                f"start has {start} features, from which {self.direction} search cannot reach "
                f"n_features_to_select={self.n_features_to_select!r}. Use direction='both'."
            )
        if automatic and tol is None and problem.criterion.chooses_size:
            tol = 0.0
        if problem.criterion.validates and tol is None and low < high:  # nested validation chooses
            low, high = max(low, 1, start if forward else 0), min(high, start) if backward else high
        step = self.features_per_step
        step = step if step >= 1 else max(step * space.n_available, 1)
        search = Sequential(
            low, high, tol if low < high else None, self.direction, bool(self.floating),
            int(step), self.plus_minus, bool(self.joint),
        )  # fmt: skip

        count = search.largest_round(space.n_available - space.n_included)
        if count > (limit := self.max_subsets or model.max_subsets):
            raise ValueError(
                f"features_per_step={search.step} would score {describe_count(count)} tuples in "
                f"one move, above max_subsets={limit:,.0f}. Lower features_per_step, screen the "
                "features first, use joint=False or floating=True, or raise max_subsets."
            )
        return search


@dataclass(eq=False, repr=False)
class SequentialFeatureSelector(Wrapper, SequentialSelector):
    """Select features by adding or removing the best one, again and again.

    Parameters
    ----------
    estimator : estimator, optional
        The model whose validation score judges a subset. It may be left out when `criterion` is not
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
    features_per_step : int or float, default=1
        Move this many at a time. With `joint=False` it may be a fraction of all the features.
    joint : bool, default=True
        Whether to score every tuple of `features_per_step`. If False, each round scores the single
        moves once, and makes the best of them together.
    plus_minus : (int, int), optional
        (l, r) with l > r: l moves in `direction`, then r moves back.
    guide : {"auto", "score", "linear"}, default="auto"
        What ranks the candidates. "score" is the score itself. "linear" is the training loss of a
        ridge model, whose strength is validated; the estimator then scores only the subsets along
        the way. "auto" is "score" with a size, `tol` or a training criterion. Otherwise nested
        validation tries both.
    criterion : str, default="cv"
        "cv" scores on validation rows. On the training rows, "rss", "aic", "bic", "ebic", "cp" and
        "adjr2" score least squares; "aic", "bic" and "ebic" also unpenalised logistic, Poisson and
        Gamma regression, and `SubsetCox()`; and "wilks" and "trace" the separation of classes.
        "variance" needs no y: it is the share of X's variance that the subset reconstructs.
    scoring : str or callable, optional
        As in scikit-learn. The default is the estimator's own score.
    cv : int, splitter or iterable, default=5
        As in scikit-learn. The splits are drawn once for each fit.
    feature_groups : dict or list of lists, optional
        Columns that move together. Columns not named stand alone.
    include, exclude, start : list of int or str, optional
        Columns or groups that are always in, never read, and in at first.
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
    ranking_ : ndarray of int, shape (n_features,)
        1 for the selected features, 2 for those that the next larger subset adds, and so on. Those
        that no larger subset had come last.
    n_features_to_select_ : int
    score_ : float
        The selected subset's score. It is optimistic, because the same rows chose the subset.
    path_ : Path
        One `Step` for each move.
    subsets_ : mapping
        Size → the best `Step` seen at that size.
    nested_scores_ : dict
        Size → outer-fold scores, when nested validation chose the size; 0 is the empty model.
    guide_ : {"score", "linear"}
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

    estimator: Any = None
    _: KW_ONLY
    n_features_to_select: Any = "auto"
    tol: float | None = None
    direction: str = "forward"
    floating: bool = False
    features_per_step: float = 1
    joint: bool = True
    plus_minus: tuple[int, int] | None = None
    guide: str = "auto"
    criterion: str = "cv"
    scoring: Any = None
    cv: Any = 5
    feature_groups: Any = None
    include: Any = None
    exclude: Any = None
    start: Any = None
    n_jobs: int | None = None
    progress: bool | str = "auto"
    callback: Any = None
    max_subsets: float | None = None
    max_memory: float = MAX_MEMORY

    def _check_options(self, has_X_val: bool, has_y_val: bool) -> None:
        super()._check_options(has_X_val, has_y_val)
        options.require_choice("guide", self.guide, ("auto", "score", "linear"))

    def _guides(self, search: Search, problem: Problem) -> tuple[Guide | None, bool]:
        criterion, target = problem.criterion, problem.target
        suits = criterion.classifies or criterion.regresses
        if self.guide == "linear":
            if not suits:
                raise ValueError(
                    f"guide='linear' needs a regressor or a classifier, and {self.estimator!r} is "
                    "neither. Use guide='score'."
                )
            survives = isinstance(self._estimator(), CoxRegression)
            return LinearGuide(criterion.classifies, family=Cox() if survives else None), False
        nested = criterion.validates and search.is_open
        tries = self.guide == "auto" and nested and suits and target.routed is None
        return LinearGuide(criterion.classifies) if tries else None, True

    def _publish(self, search: Search, answer: Answer, translator: Translator) -> None:
        super()._publish(search, answer, translator)
        self.guide_ = "linear" if answer.is_guided else "score"
