"""The public PCA."""

from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np

from fastdimred._api import inputs, options
from fastdimred._api.extractor import (
    Extractor,
    copy_to_extend,
    fitting,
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
from fastdimred._extraction import principal
from fastdimred._extraction.spectrum import Spectrum
from fastdimred._types import Array, Floats, Mask

SOLVERS = "auto", "full", "covariance_eigh", "arpack", "randomized"
LEAST_WEIGHT = 2 - 1e-9  # two rows, but for the rounding of a sum
# A variance below this share of the largest is rounding error, by whether the fit is float32.
NO_VARIANCE = {False: 1e-26, True: 1e-13}


class PCA(Extractor):
    """Principal component analysis, exact whatever the shape, the offsets and the conditioning.

    Parameters
    ----------
    n_components : int, float or "mle", optional
        A count, a proportion of the variance to exceed, or Minka's estimate. The default keeps all.
    whiten : bool, default=False
        Scale the projections to unit variance. A component with no variance stays zero.
    standardize : bool, default=False
        Divide each column by its standard deviation first.
    max_memory : float, default=8e9
        The most bytes that a fit may add to the process.
    copy, svd_solver, tol, iterated_power, n_oversamples, power_iteration_normalizer, random_state
        scikit-learn's choices of method. They change nothing here: X is never overwritten, and the
        answer is always exact and repeatable.

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_features)
        The entry of largest size in each is positive.
    explained_variance_, explained_variance_ratio_, singular_values_, mean_, noise_variance_
        As in scikit-learn; variances divide by n − 1.
    scale_ : ndarray of shape (n_features,), or None
        The standard deviations, with `standardize`.
    n_components_ : int
    n_samples_ : int or float
        The number of rows, or their total weight.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> PCA(2).fit(load_iris().data).explained_variance_ratio_.round(3)
    array([0.925, 0.053])
    """

    def __init__(
        self,
        n_components: int | float | str | None = None,
        *,
        whiten: bool = False,
        standardize: bool = False,
        max_memory: float = MAX_MEMORY,
        copy: bool = True,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.whiten = whiten
        self.standardize = standardize
        self.max_memory = max_memory
        self.copy = copy
        self.svd_solver = svd_solver
        self.tol = tol
        self.iterated_power = iterated_power
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state

    @within_budget
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the components. `sample_weight` are frequencies; `y` is ignored."""
        model = working_copy(self, keep=False)
        matrix, weights, names = model._read(X, sample_weight, first=True)
        n, d = _rows(matrix, weights), matrix.shape[1]
        total_weight = n if weights is None else weights.sum()
        if total_weight < LEAST_WEIGHT:
            raise ValueError(
                f"A variance needs more than one row, but n_samples={total_weight:.3g}."
                + " sample_weight counts as frequencies, so scale it up." * (weights is not None)
            )
        most = min(n, d)
        if self._count(most) > most:
            raise ValueError(
                f"n_components={self.n_components} must be between 0 and min(n_samples, n_features)"
                f"={most}, with n_samples={n} and n_features={d}: no more components exist."
            )
        if self.n_components == "mle" and n < d:
            raise ValueError("n_components='mle' is only supported if n_samples >= n_features.")
        with fitting(matrix, names):
            count = max(self._count(most), 1)
            total, spectrum = principal.decompose(matrix, weights, self.standardize, count)
        model._publish(total, spectrum, n, matrix.dtype)
        replace_state(self, model)
        return self

    @within_budget
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add a batch of rows, of any size. The model is usable once it has seen enough of them.

        Only the d × d scatter is kept, so variances below 1e-14 of the largest are lost.
        """
        model, first = copy_to_extend(self)
        matrix, weights, names = model._read(X, sample_weight, first)
        n, d = _rows(matrix, weights), matrix.shape[1]
        if self._count(d) > d:
            raise ValueError(f"n_components={self.n_components} is more than n_features={d}.")
        memory.expect_square(d, "partial_fit", "Use fit, on a memory map if need be")
        with fitting(matrix, names):
            total = moments(matrix, RowGroups.single(weights))
            if not first:
                total, n = Moments(*self._moments[1:]).merge(total), n + self._moments[0]
            model._moments, count = (n, *total), self._count(min(n, d))
            if total.weights[0] >= LEAST_WEIGHT and n >= (
                d if self.n_components == "mle" else count
            ):
                spectrum = principal.from_moments(total, self.standardize, max(count, 1), None)
                model._publish(total, spectrum, n, matrix.dtype)
        replace_state(self, model)
        return self

    def _read(self, X: Any, sample_weight: Any, first: bool) -> tuple[Storage, Floats | None, Any]:
        size: Any = self.n_components
        fraction = options.is_number(size) and not isinstance(size, Integral) and 0 < size < 1
        valid = size is None or size == "mle" or options.is_count(size, 0) or fraction
        options.require(valid, "n_components", size, "a count, a fraction in (0, 1), 'mle' or None")
        options.require_flags(self, "whiten", "standardize")
        options.require_choice("svd_solver", self.svd_solver, SOLVERS)
        matrix = inputs.read_matrix(X)
        names = inputs.remember_columns(self, X, matrix, reset=first)
        return matrix, inputs.read_weights(sample_weight, matrix.shape[0]), names

    def _count(self, most: int) -> int:
        """How many components to compute."""
        return int(self.n_components) if isinstance(self.n_components, Integral) else most

    def _publish(self, total: Moments, spectrum: Spectrum, n_rows: int, dtype: np.dtype) -> None:
        weight = float(total.weights[0])
        size: Any = self.n_components
        divisor, whole = principal.scales(total, self.standardize), spectrum.leading(0).rest
        count = self._count(len(spectrum.values))
        if size == "mle":
            count = principal.most_likely_rank(spectrum.values, weight) if whole else 1
        elif size is not None and not isinstance(size, Integral):
            reached = np.cumsum(spectrum.values) > size * whole
            count = int(reached.argmax()) + 1 if reached.any() or not whole else count
        values, vectors, rest = spectrum.leading(count)
        left_out = min(n_rows, len(divisor)) - count

        self.components_ = principal.fix_signs(vectors).astype(dtype, order="C")
        self.explained_variance_ = rounded(values / (weight - 1), dtype)
        self.explained_variance_ratio_ = (values / (whole or 1)).astype(dtype)
        self.singular_values_ = rounded(np.sqrt(values), dtype)
        self.noise_variance_ = max(float(rest), 0) / (weight - 1) / left_out if left_out else 0.0
        self.mean_ = total.means[0].astype(dtype)
        self.scale_ = divisor.astype(dtype) if self.standardize else None
        self.n_components_, self.n_samples_ = count, int(weight) if weight.is_integer() else weight
        self._centre = Centre.of(total.origin, total.offsets[0], total.squares[0] / weight)[:]
        if total.scatter.size:
            self._moments = n_rows, *total

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _components(self) -> Array:
        return self._fitted("components_", ndmin=2)

    def _scale(self) -> Floats:
        scale = getattr(self, "scale_", None)
        return np.ones(self._components().shape[1]) if scale is None else np.asarray(scale, float)

    def _variances(self) -> Floats:
        return self._fitted("explained_variance_")[: len(self._components())].astype(float)

    def _are_real(self, variances: Floats) -> Mask:
        least = NO_VARIANCE[self._components().dtype == np.float32]
        return variances > least * variances.max(initial=0)

    def _precisions(self) -> Floats:
        """1 / variance of each component, and 0 for one that has none."""
        variances = self._variances()
        return np.divide(1, variances, out=0 * variances, where=self._are_real(variances))

    def _axes(self, whiten: bool) -> Floats:
        """(d, components): what the centred rows are multiplied by."""
        axes = self._components().T
        if getattr(self, "scale_", None) is not None:
            axes = axes / self._scale()[:, None]
        return axes * np.sqrt(self._precisions()) if whiten else axes

    def transform(self, X: Any) -> Any:
        """Project onto the components."""
        axes = self._axes(self.whiten)
        matrix, centre = self._read_fitted(X, len(axes)), self._centre_at("mean_", len(axes))
        return self._map(matrix, centre, axes, np.empty(axes.shape[1], matrix.dtype))

    def inverse_transform(self, X: Any) -> Any:
        """Map projections back to the original columns."""
        axes, matrix = self._components() * self._scale(), inputs.read_matrix(X)
        count, d = axes.shape
        if matrix.shape[1] != count:
            raise ValueError(f"X has {matrix.shape[1]} columns, but there are {count} components.")
        if self.whiten:
            axes *= np.sqrt(self._variances())[:, None]
        restore = partial(_restore, axes, self._centre_at("mean_", d).mean)
        return matrix.export(matrix.map_rows(restore, np.empty(d, matrix.dtype)))

    def _distances(self, X: Any, within: float, beyond: float, constant: float = 0.0) -> Any:
        """within · T² + beyond · reconstruction error + constant, for each row."""
        axes = self._axes(whiten=False)
        matrix, centre = self._read_fitted(X, len(axes)), self._centre_at("mean_", len(axes))
        finish = partial(
            _distances, centre, self._scale(), self._components().astype(float),
            within * self._precisions(), beyond, constant,
        )  # fmt: skip
        # Errors are of the variances' size, which float32 may have been unable to hold.
        widened = self._fitted("explained_variance_").itemsize > self._components().itemsize
        like = np.empty((), np.float64 if widened else matrix.dtype)
        return self._map(matrix, centre, axes, like, finish, reads_block=bool(beyond))

    def hotelling_t2(self, X: Any) -> Any:
        """Each row's squared Mahalanobis distance from the mean, within the components."""
        return self._distances(X, 1.0, 0.0)

    def reconstruction_error(self, X: Any) -> Any:
        """Each row's squared distance from the components' span; standardised, if the fit was."""
        return self._distances(X, 0.0, 1.0)

    def _model_variances(self) -> Floats:
        """The eigenvalues of probabilistic PCA's covariance."""
        count, d = self._components().shape
        return np.append(self._variances(), self._fitted("noise_variance_").repeat(d - count))

    def score_samples(self, X: Any) -> Any:
        """Each row's log-likelihood under probabilistic PCA (Tipping and Bishop)."""
        variances = self._model_variances()
        if not self._are_real(variances).all():  # a singular Gaussian has no density
            return self._distances(X, 0.0, 0.0, -np.inf)
        constant = -np.log(2 * np.pi * variances).sum() / 2 - np.log(self._scale()).sum()
        beyond = -0.5 / variances[-1] if len(self._components()) < len(variances) else 0.0
        return self._distances(X, -0.5, beyond, constant)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`."""
        return float(inputs.host_array(self.score_samples(X)).mean(dtype=np.float64))

    @within_budget
    def _model_matrix(self, power: int) -> Floats:
        variances, scale = self._model_variances(), self._scale() ** power
        memory.expect_square(len(scale), "The covariance", "Use score_samples", copies=2)
        values = np.power(variances, power, out=0 * variances, where=self._are_real(variances))
        components = self._components()
        noise = values[-1] * (len(components) < len(values))
        matrix = components.T * (values[: len(components)] - noise) @ components
        matrix[np.diag_indices_from(matrix)] += noise
        matrix *= scale
        matrix *= scale[:, None]
        return rounded(matrix, np.result_type(components, np.float32))

    def get_covariance(self) -> Floats:
        """The covariance of probabilistic PCA: the components', plus noise in other directions."""
        return self._model_matrix(1)

    def get_precision(self) -> Floats:
        """The inverse of `get_covariance`; a pseudo-inverse where that is singular."""
        return self._model_matrix(-1)


def _rows(matrix: Storage, weights: Floats | None) -> int:
    """How many rows the data stand for."""
    return (
        matrix.shape[0] if weights is None else int(max(np.count_nonzero(weights), weights.sum()))
    )


def _restore(axes: Floats, mean: Floats, block: Block) -> Any:
    restored = block.times(np.zeros(len(axes)), axes)
    restored += block.send(mean)
    return restored


def _distances(
    centre: Centre,
    scale: Floats,
    components: Floats,
    within: Floats,
    beyond: float,
    constant: float,
    block: Block,
    projected: Any,
) -> Any:
    result = projected**2 @ block.send(within) + constant
    if beyond and block.dense:
        residuals = block.centred(centre.shift) - block.send(centre.rest)
        residuals = residuals / block.send(scale) - projected @ block.send(components)
        result += beyond * block.xp.vecdot(residuals, residuals)
    elif beyond:  # the residuals of sparse rows are dense, so only their norms are computed
        norms = block.squared_norms(centre.shift + centre.rest, 1 / scale)
        result += beyond * np.maximum(norms - (projected**2).sum(axis=1), 0)
    return result
