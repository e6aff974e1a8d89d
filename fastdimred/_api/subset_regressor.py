"""The public regressor that selects its own features."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.utils import Tags

from fastdimred._api import options, targets
from fastdimred._api.problem import criterion_of
from fastdimred._api.subset import SubsetModel
from fastdimred._engines.final.gaussian import Gaussian
from fastdimred._engines.guide.ridge import LinearGuide
from fastdimred._engines.protocol import Guide, Problem
from fastdimred._extraction.lda_model import Decision
from fastdimred._extraction.projection import RowMap
from fastdimred._extraction.standardized import Centre
from fastdimred._scoring.target import Target
from fastdimred._search.nested import Search
from fastdimred._types import Floats


@dataclass(eq=False, repr=False, kw_only=True)
class SubsetRegressor(RegressorMixin, SubsetModel):
    """A linear model on a few features, which it selects itself.

    A ridge model ranks the features, and validation chooses how many to keep. The coefficients are
    those of `Ridge(alpha_)` on the standardised selected columns, given in X's own units.

    A column of text or categories is one feature, and a missing number takes the training median.

    Parameters
    ----------
    family : {"gaussian"}, default="gaussian"
    alpha : "auto" or float, default="auto"
        The ridge penalty. "auto" is validated; with a criterion other than "cv" it is 0. With
        "cv", a number also ranks the features.
    n_features_to_select : "auto", int, float or (int, int), default="auto"
    direction : {"forward", "backward", "both"}, default="forward"
    floating : bool, default=False
    criterion : str, default="cv"
        "aic", "bic", "ebic", "cp", "adjr2" and "rss" search by plain least squares, as R's `step`.
    scoring : str or callable, optional
        What chooses the size. The default is the squared error of each held-out row.
    cv : int, splitter or iterable, default=5
        The folds that choose the size and the penalty.
    feature_groups, include, exclude, start, n_jobs, progress, callback, max_memory
        As in `SequentialFeatureSelector`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_coded,) or (n_targets, n_coded)
        Zero where a feature is not selected. A factor has one for each level but its first.
    intercept_ : float or ndarray of shape (n_targets,)
    coef_names_ : ndarray of str, shape (n_coded,)
    levels_ : dict
        A factor's position in X → its levels. None is the missing one.
    fill_values_ : ndarray of shape (n_coded,)
        What stands for a missing number in a selected column, and for a new level's dummies.
    alpha_ : float
    nested_scores_ : dict
        Size → the R² of the ranking model on each outer fold, or the `scoring` of the final one.
    support_, ranking_, n_features_to_select_, path_, subsets_
        As in `SequentialFeatureSelector`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = SubsetRegressor().fit(X, y)
    >>> model.summary()["term"][:3].tolist()
    ['(intercept)', 'bmi', 's5']
    """

    family: str = "gaussian"

    _final = Gaussian()

    def _estimator(self) -> Any:
        return LinearRegression()

    def _estimator_with(self, alpha: float) -> Any:
        return Ridge(alpha)

    def _check_options(self, has_X_val: bool, has_y_val: bool) -> None:
        super()._check_options(has_X_val, has_y_val)
        options.require_choice("family", self.family, ("gaussian",))
        if criterion := criterion_of(self):
            options.require(criterion.regresses, "criterion", self.criterion, "one for regression")

    def _guides(self, search: Search, problem: Problem) -> tuple[Guide | None, bool]:
        if not problem.criterion.validates:
            return None, True
        if isinstance(self.alpha, str):
            return LinearGuide(classifies=False), False
        return LinearGuide.with_alpha(self.alpha, problem.on_all_rows()), False

    def _read_target(self, y: Any, n_rows: int, weights: Floats | None) -> Target:
        target = Target(targets.read_numbers(y, n_rows), weights)
        if len(target.columns) != np.size(self.intercept_):
            raise ValueError(
                f"y has {len(target.columns)} targets, but the fit had {np.size(self.intercept_)}."
            )
        return target

    def _output_names(self, count: int) -> dict[str, list[Any]]:
        return {"target": list(range(count))} if count > 1 else {}

    def _set_coefficients(self, target: Target, coef: Floats, intercept: Floats) -> None:
        single = target.y.ndim == 1
        self.coef_, self.intercept_ = (
            (coef[0], float(intercept[0])) if single else (coef, intercept)
        )

    def predict(self, X: Any) -> Any:
        """The predicted y. A frame needs only the selected columns, in any order."""

        def row_map(decision: Decision, centre: Centre) -> RowMap:
            return decision.values(centre, np.shape(self.coef_)[:-1])

        return self._linear(X, row_map)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
