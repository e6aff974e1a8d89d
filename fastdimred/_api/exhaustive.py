"""The public exhaustive selector."""

from typing import Any

import numpy as np

from fastdimred._api import options
from fastdimred._api.problem import Problem
from fastdimred._api.selector import Selector
from fastdimred._data.memory import MAX_MEMORY
from fastdimred._engines.base import Model
from fastdimred._engines.best_subsets import can_bound
from fastdimred._engines.criteria import FROM_RSS, PENALISED
from fastdimred._search.exhaustive import Exhaustive
from fastdimred._search.nested import Search
from fastdimred._search.space import Space
from fastdimred._search.walk import Walk


class ExhaustiveFeatureSelector(Selector):
    """Select the best of all subsets.

    Least-squares criteria use branch and bound, which proves the optimum without visiting most
    subsets. Everything else enumerates them.

    Parameters
    ----------
    estimator : estimator, optional
    n_features_to_select : "auto", int, float or (int, int), default="auto"
        Every size in a range (min, max) is searched. Nested validation, or else the criterion,
        chooses among them. With "auto", a penalised criterion goes straight to its optimum.
    tol : float, optional
        Choose the size by the scores themselves instead: each further feature must gain this much.
        0 takes the best score of all, as mlxtend does.
    n_best : int, default=1
        How many subsets of each size to keep.
    criterion, scoring, cv, feature_groups, include, exclude, n_jobs, progress, callback, max_memory
        As in `SequentialFeatureSelector`.
    max_subsets : int, optional
        The most subsets to enumerate: by default 10⁸, or 10⁶ when refitting.
    max_nodes : int, default=10⁸
        Branch and bound raises an error if it has no proof after so many nodes.

    Attributes
    ----------
    best_subsets_ : dict
        Size → its `n_best` best `Step`s, best first.
    support_, n_features_to_select_, score_, subsets_, nested_scores_, engine_
        As in `SequentialFeatureSelector`.
    path_ : Path
        Leads from the best subset of each size to that of the next.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> ExhaustiveFeatureSelector(criterion="bic").fit(X, y).get_support(indices=True)
    array([1, 2, 3, 6, 8])
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_features_to_select: Any = "auto",
        tol: float | None = None,
        n_best: int = 1,
        criterion: str = "cv",
        scoring: Any = None,
        cv: Any = 5,
        feature_groups: Any = None,
        include: Any = None,
        exclude: Any = None,
        n_jobs: int | None = None,
        progress: bool | str = "auto",
        callback: Any = None,
        max_subsets: float | None = None,
        max_nodes: float = 10**8,
        max_memory: float = MAX_MEMORY,
    ) -> None:
        self.estimator = estimator
        self.n_features_to_select = n_features_to_select
        self.tol = tol
        self.n_best = n_best
        self.criterion = criterion
        self.scoring = scoring
        self.cv = cv
        self.feature_groups = feature_groups
        self.include = include
        self.exclude = exclude
        self.n_jobs = n_jobs
        self.progress = progress
        self.callback = callback
        self.max_subsets = max_subsets
        self.max_nodes = max_nodes
        self.max_memory = max_memory

    def _space(self, columns: options.Columns) -> Space:
        return columns.space(self.feature_groups, self.include, self.exclude, None, full=False)

    def _moves_tuples(self, size: int) -> bool:
        return size > 1 and self.criterion not in FROM_RSS  # branch and bound scores none

    def _search(self, space: Space, problem: Problem, model: Model) -> tuple[Exhaustive, bool]:
        options.require(options.is_count(self.n_best), "n_best", self.n_best, "a count from 1")
        options.require_limit("max_nodes", self.max_nodes)
        sizes, job = options.size_range(self.n_features_to_select, space), problem.job
        tol = self.tol
        valid = tol is None or (options.is_number(tol) and 0 <= tol < np.inf)
        options.require(valid, "tol", tol, "a number, zero or more")
        automatic = sizes is None and tol is None
        self._check_criterion(problem, space, automatic)
        if automatic and self.criterion not in ("cv", *PENALISED):
            raise ValueError(
                f"criterion={self.criterion!r} improves with every feature, so it cannot choose a "
                "size. Give n_features_to_select a count or a range (min, max), or give tol."
            )
        included, available = int(space.included.sum()), space.count - int(space.excluded.sum())
        low, high = sizes or (max(included, self.criterion == "cv"), available)
        overall = automatic and self.criterion in PENALISED and self.n_best == 1
        limit = self._subset_limit(model)
        search = Exhaustive(
            int(low), high, int(self.n_best), overall, limit, self.max_nodes, tol or 0
        )
        columns = int((~space.excluded)[space.unit_of].sum())
        if not (
            self.criterion in FROM_RSS and can_bound(job.X.shape[0], columns, len(job.targets))
        ):
            search.check_size(included, available - included)
        return search, self.criterion == "cv" and tol is None and low < high

    def _publish(self, search: Search, walk: Walk, size: int | None) -> None:
        super()._publish(search, walk, size)
        assert isinstance(search, Exhaustive)
        self.best_subsets_ = {size: steps for size, steps in search.best_subsets.items() if size}
