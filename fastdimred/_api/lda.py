"""The public linear discriminant analysis."""

import warnings
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import xlogy
from sklearn.base import ClassifierMixin, clone
from sklearn.metrics import accuracy_score

from fastdimred._api import inputs, options
from fastdimred._api.extractor import (
    Extractor,
    copy_to_extend,
    fitting,
    is_rounded,
    replace_state,
    rounded,
    within_budget,
    working_copy,
)
from fastdimred._data import memory
from fastdimred._data.matrix import Block, Storage
from fastdimred._data.memory import MAX_MEMORY
from fastdimred._data.moments import Moments, moments
from fastdimred._data.rows import RowGroups
from fastdimred._data.standardized import Centre
from fastdimred._extraction import discriminant
from fastdimred._extraction.discriminant import Whitened
from fastdimred._extraction.principal import fix_signs
from fastdimred._types import Array, Floats

WHAT = "This LDA"


class LinearDiscriminantAnalysis(ClassifierMixin, Extractor):
    """Fisher's discriminants, and the classifier of Gaussian classes that share a covariance.

    A singular pooled covariance is no obstacle: a direction in which the classes differ but do not
    vary is the best of all, and is kept.

    Parameters
    ----------
    solver : {"auto", "svd", "lsqr", "eigen"}, default="auto"
        All give the same answer, and all can transform and shrink. "lsqr" and "eigen" also store
        `covariance_`, unless there are over twice as many features as rows.
    shrinkage : float in [0, 1] or "auto", optional
        As in scikit-learn; "auto" is Ledoit and Wolf's amount. The default shrinks nothing, except
        that the smallest eigenvalues are raised when the features number between half and twice the
        rows, where plain LDA collapses. With more features than rows it also scales the log odds
        down to what held-out rows would bear out. 0 turns both off.
    priors : array of shape (n_classes,), optional
        The default is the class proportions. Priors do not reweigh the pooled covariance.
    n_components : int, optional
        How many discriminants `transform` gives; at most, and by default, classes − 1.
    store_covariance : bool, default=False
    tol : float
        scikit-learn's threshold for dropping directions. It changes nothing here.
    covariance_estimator : estimator, optional
        Fitted on each class, in place of the sample covariance.
    unbiased : bool, default=False
        Divide the pooled scatter by n − classes, as R does, instead of by n.
    max_memory : float, default=8e9
        The most bytes that a fit may add to the process.

    Attributes
    ----------
    classes_, priors_, means_, xbar_, coef_, intercept_, covariance_, explained_variance_ratio_
        As in scikit-learn.
    scale_ : ndarray of shape (n_features,)
        Each column's standard deviation; times `scalings_`, it gives weights free of units.
    scalings_ : ndarray of shape (n_features, n_discriminants)
        The discriminants, with unit variance within the classes.
    fisher_direction_, fisher_threshold_ : ndarray of shape (n_features,), and float
        With two classes: w = S_W⁻¹(m₁ − m₂), and the w₀ above which w · x is in the first class.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> LinearDiscriminantAnalysis().fit(X + 1e8, y).score(X + 1e8, y)
    0.98
    """

    def __init__(
        self,
        solver: str = "auto",
        shrinkage: float | str | None = None,
        priors: Any = None,
        n_components: int | None = None,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: Any = None,
        *,
        unbiased: bool = False,
        max_memory: float = MAX_MEMORY,
    ) -> None:
        self.solver = solver
        self.shrinkage = shrinkage
        self.priors = priors
        self.n_components = n_components
        self.store_covariance = store_covariance
        self.tol = tol
        self.covariance_estimator = covariance_estimator
        self.unbiased = unbiased
        self.max_memory = max_memory

    @within_budget
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. `sample_weight` are frequencies."""
        model = working_copy(self, keep=False)
        matrix, y, weights, names = model._read(X, y, sample_weight, first=True)
        model.classes_, codes = inputs.weighted_classes(y, weights)
        groups = RowGroups.by_class(codes, len(model.classes_), weights)
        counts = groups.totals(len(codes))
        inputs.check_several_classes(model.classes_)
        if not _can_pool(counts, weights is not None and not self.unbiased):
            raise ValueError("The number of samples must be more than the number of classes.")
        priors = model._check_against_classes(counts, final=True)
        with fitting(matrix, names):
            model._fit(matrix, groups, priors)
        replace_state(self, model)
        return self

    def _fit(self, matrix: Storage, groups: RowGroups, priors: Floats) -> None:
        estimator, automatic = self.covariance_estimator, self.shrinkage == "auto"
        wide = discriminant.is_wide(matrix) and not self.store_covariance and estimator is None
        size, instead = matrix.shape[not wide], "Select features, or reduce them with PCA, first"
        memory.charge(8.0 * (12 * groups.size + 8) * matrix.shape[1] + 32.0 * matrix.shape[0])
        memory.expect_square(size, WHAT, instead, copies=5)
        classes = moments(matrix, groups, scatter=not (wide or automatic or estimator is not None))
        within, regularisation = classes.scatter[0], None
        if estimator is not None:
            if groups.weights is not None or not (matrix.local and matrix.dense):
                raise ValueError("covariance_estimator needs a NumPy array, and no sample_weight.")
            within = discriminant.estimated_scatter(matrix, groups, clone(estimator, safe=False))
        elif automatic:
            regularisation, within = discriminant.automatic_shrinkage(matrix, groups, not wide)
            within[np.diag_indices(len(within))] += regularisation.added[: len(within)]
        elif not wide:
            self._moments = classes[:]
            within = self._shrunk(classes)
        elif self.shrinkage:
            regularisation = discriminant.fixed_shrinkage(classes, float(self.shrinkage))
        if wide:
            whitened = discriminant.whiten_wide(
                matrix, groups, classes, priors, regularisation, self._guarded
            )
            self._publish(classes, priors, whitened, matrix.dtype)
        else:
            self._solve(classes, priors, within, matrix.dtype)

    @within_budget
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add a batch of rows. The model is usable once it has seen two classes, and one twice.

        Only the class means and the d × d pooled scatter are kept. `classes` is needed only with
        `priors`: otherwise a class may first appear in any batch.
        """
        if self.shrinkage == "auto" or self.covariance_estimator is not None:
            raise ValueError(
                "partial_fit keeps only moments, but shrinkage='auto' and covariance_estimator "
                "need the rows. Give shrinkage a number, or use fit."
            )
        model, first = copy_to_extend(self)
        matrix, y, weights, names = model._read(X, y, sample_weight, first)
        memory.expect_square(matrix.shape[1], WHAT, "Use fit", copies=5)
        own, codes = inputs.weighted_classes(y, weights)
        declared = own if classes is None else np.unique(inputs.read_complete(classes, "classes"))
        if not np.isin(own, declared).all():
            raise ValueError(f"y has labels {np.setdiff1d(own, declared)} that are not in classes.")
        model.classes_ = declared if first else inputs.join_classes(self.classes_, declared)
        groups = RowGroups.by_class(
            model.classes_.searchsorted(own)[codes], len(model.classes_), weights
        )
        with fitting(matrix, names):
            total = moments(matrix, groups)
            if not first:
                places = model.classes_.searchsorted(self.classes_)
                total = Moments(*self._moments).spread(places, groups.size).merge(total)
            model._moments = total[:]
            if np.count_nonzero(total.weights) > 1 and _can_pool(
                total.weights, weights is not None and not self.unbiased
            ):
                priors = model._check_against_classes(total.weights, final=classes is not None)
                model._solve(total, priors, model._shrunk(total), matrix.dtype)
        replace_state(self, model)
        return self

    def _read(
        self, X: Any, y: Any, sample_weight: Any, first: bool
    ) -> tuple[Storage, Array, Any, Any]:
        amount: Any = self.shrinkage
        valid = amount in (None, "auto") or (options.is_number(amount) and 0 <= amount <= 1)
        options.require(valid, "shrinkage", amount, "None, 'auto' or a number in [0, 1]")
        valid = self.n_components is None or options.is_count(self.n_components)
        options.require(valid, "n_components", self.n_components, "None or a count from 1")
        options.require_choice("solver", self.solver, ("auto", "svd", "lsqr", "eigen"))
        options.require_flags(self, "store_covariance", "unbiased")
        if amount and self.covariance_estimator is not None:
            raise ValueError(
                "covariance_estimator and shrinkage parameters are not None. Only one of the two "
                "can be set."
            )
        matrix = inputs.read_matrix(X)
        names = inputs.remember_columns(self, X, matrix, reset=first)
        y = inputs.read_classes(y, matrix.shape[0])
        return matrix, y, inputs.read_weights(sample_weight, len(y)), names

    def _check_against_classes(self, counts: Floats, final: bool) -> Floats:
        """Return the priors; a class with no rows has none. Unless `final`, more may come."""
        most = min(len(counts) - 1, self.n_features_in_) if final else self.n_features_in_
        if (self.n_components or 0) > most:
            raise ValueError(
                f"n_components cannot be larger than min(n_features, n_classes - 1) = {most}: no "
                "more discriminants exist."
            )
        if self.priors is None:
            return counts / counts.sum()
        listed = np.ndim(self.priors) == 1
        options.require(listed, "priors", self.priors, "a list, in the order of the sorted classes")
        priors = inputs.read_complete(self.priors, "priors").astype(float)
        if priors.shape != counts.shape or not (
            priors.min() >= 0 and 0 < priors @ (counts > 0) < np.inf
        ):
            raise ValueError(
                f"priors must be non-negative, one for each of the {len(counts)} classes."
            )
        if abs(priors.sum() - 1) > 1e-5:
            warnings.warn("The priors do not sum to 1. Renormalizing", stacklevel=3)
        return priors * (counts > 0) / (priors @ (counts > 0))

    def _shrunk(self, classes: Moments) -> Floats:
        if not self.shrinkage:
            return classes.scatter[0]
        kept, added = discriminant.fixed_shrinkage(classes, float(self.shrinkage))
        return kept[0] * classes.scatter[0] + np.diag(added)

    @property
    def _guarded(self) -> bool:
        return self.shrinkage is None and self.covariance_estimator is None

    def _divisor(self, classes: Moments) -> float:
        return classes.weights.sum() - self.unbiased * np.count_nonzero(classes.weights)

    def _solve(self, classes: Moments, priors: Floats, within: Floats, dtype: np.dtype) -> None:
        whitened = discriminant.whiten_tall(
            classes, within, classes.deviations(priors), self._guarded
        )
        self._publish(classes, priors, whitened, dtype)
        if self.store_covariance or self.solver in ("lsqr", "eigen"):
            self.covariance_ = rounded(within / self._divisor(classes), dtype)

    def _publish(
        self, classes: Moments, priors: Floats, whitened: Whitened, dtype: np.dtype
    ) -> None:
        divisor, squares = self._divisor(classes), discriminant.total_squares(classes)
        count = min(int(np.count_nonzero(classes.weights)) - 1, len(squares))
        slopes, directions, values = discriminant.discriminants(whitened, priors, count)
        centre = Centre.of(
            classes.origin, priors @ classes.offsets, squares / classes.weights.sum()
        )
        mean, slopes = centre.mean, slopes * divisor * whitened.confidence
        with np.errstate(divide="ignore"):
            bias = (
                np.log(priors) - divisor / 2 * (whitened.means**2).sum(axis=1) * whitened.confidence
            )
        # The class proportions are doubted alike, so that doubt alone changes no label.
        bias -= xlogy(
            (1 - whitened.confidence) * (priors > 0), classes.weights / classes.weights.sum()
        )
        if len(priors) == 2:
            slopes, bias = np.diff(slopes, axis=0), np.diff(bias)
            self.fisher_direction_ = rounded(-slopes[0] / divisor, dtype)
            self.fisher_threshold_ = float(bias[0] - slopes[0] @ mean) / divisor
        else:
            for name in "fisher_direction_", "fisher_threshold_":  # a later batch brought a class
                self.__dict__.pop(name, None)
        spread = np.sqrt(np.where(squares > 0, squares, 1))  # so that units do not choose the signs
        self.scalings_ = rounded(
            (fix_signs(directions * spread) / spread * np.sqrt(divisor)).T, dtype
        )
        self.explained_variance_ratio_ = (values / (values.sum() or 1))[: self.n_components].astype(
            dtype
        )
        self.coef_, self.intercept_ = rounded(slopes, dtype), rounded(bias - slopes @ mean, dtype)
        self.priors_, self.xbar_ = priors.astype(dtype), mean.astype(dtype)
        self.means_ = np.where(classes.weights[:, None] > 0, classes.means, np.nan).astype(dtype)
        self.scale_ = np.sqrt(squares / classes.weights.sum()).astype(dtype)
        self._centre, self._decision = centre[:], (slopes, bias)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_") or hasattr(self, "scalings_")

    @property
    def _n_features_out(self) -> int:
        return self._axes().shape[1]

    def _axes(self) -> Array:
        shares = getattr(self, "explained_variance_ratio_", None)
        return self._fitted("scalings_")[:, : self.n_components if shares is None else len(shares)]

    def transform(self, X: Any) -> Any:
        """Project onto the discriminants."""
        axes = self._axes()
        matrix, centre = self._read_fitted(X, len(axes)), self._centre_at("xbar_", len(axes))
        return self._map(matrix, centre, axes, np.empty(axes.shape[1], matrix.dtype))

    def _decision_rule(self) -> tuple[Centre, Floats, Floats]:
        """`coef_` and `intercept_` as a centre, slopes and a bias."""
        coef, intercept = self._fitted("coef_", ndmin=2), self._fitted("intercept_")
        if hasattr(self, "_decision") and is_rounded(coef, self._decision[0]):
            centre, (slopes, bias) = Centre(*self._centre), self._decision
            exact = bias - slopes @ centre.mean
            if is_rounded(intercept, exact):
                return centre, slopes, bias
            # Another machine may have added up the products in another order.
            slack = 1e-14 * np.abs(slopes) @ np.abs(centre.mean)
            if intercept.shape == bias.shape and np.allclose(intercept, exact, 1e-15, slack):
                return centre, slopes, bias
        origin = np.zeros(coef.shape[1])
        return Centre(origin, origin), coef, np.broadcast_to(intercept, len(coef)).astype(float)

    def _decide(self, X: Any, finish: Any) -> Any:
        (centre, slopes, bias), classes = self._decision_rule(), self._fitted("classes_")
        matrix, like = self._read_fitted(X, slopes.shape[1]), np.empty(len(classes))
        if finish is _labels:
            like, finish = np.empty((), classes.dtype), partial(_labels, classes)
        elif finish is _scores and len(bias) == 1:
            like = np.empty(())
        return self._map(matrix, centre, slopes.T, like, partial(finish, bias))

    def decision_function(self, X: Any) -> Any:
        """Log posteriors up to a constant; with two classes, the log odds of the second."""
        return self._decide(X, _scores)

    def predict(self, X: Any) -> Any:
        """The most probable class."""
        return self._decide(X, _labels)

    def predict_log_proba(self, X: Any) -> Any:
        """The logarithms of the posterior probabilities."""
        return self._decide(X, _log_posteriors)

    def predict_proba(self, X: Any) -> Any:
        """The posterior probabilities."""
        return self._decide(X, _posteriors)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy."""
        weights = (
            None if sample_weight is None else inputs.read_complete(sample_weight, "sample_weight")
        )
        truth, predicted = inputs.read_complete(y, "y"), inputs.host_array(self.predict(X))
        return accuracy_score(truth, predicted, sample_weight=weights)


def _can_pool(counts: Floats, any_weight: bool) -> bool:
    """Whether some class has more than one row; weights below 1 pass where nothing subtracts."""
    return counts.sum() > np.count_nonzero(counts) or any_weight


def _scores(bias: Floats, block: Block, projected: Any) -> Any:
    projected += block.send(bias)
    return projected[:, 0] if len(bias) == 1 else projected


def _labels(classes: Array, bias: Floats, block: Block, projected: Any) -> Any:
    xp, scores = block.xp, _scores(bias, block, projected)
    codes = xp.astype(scores > 0, xp.int64) if len(bias) == 1 else xp.argmax(scores, axis=1)
    return (
        xp.take(block.send(classes), codes)
        if classes.dtype.kind in "biuf"
        else classes[block.fetch(codes)]
    )


def _relative(bias: Floats, block: Block, projected: Any) -> Any:
    """Class scores (classes, rows), less each row's greatest. Long rows reduce far faster."""
    xp, scores = block.xp, _scores(bias, block, projected)
    scores = xp.stack(
        [xp.zeros_like(scores), scores] if len(bias) == 1 else xp.unstack(scores, axis=1)
    )
    scores -= xp.max(scores, axis=0)
    return scores


def _log_posteriors(bias: Floats, block: Block, projected: Any) -> Any:
    xp, scores = block.xp, _relative(bias, block, projected)
    return (scores - xp.log(xp.sum(xp.exp(scores), axis=0))).T


def _posteriors(bias: Floats, block: Block, projected: Any) -> Any:
    odds = block.xp.exp(_relative(bias, block, projected))
    odds /= block.xp.sum(odds, axis=0)
    return odds.T
