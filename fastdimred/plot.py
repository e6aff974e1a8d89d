"""Plots. Each draws on the given matplotlib Axes, or on a new one, and returns it."""

from collections.abc import Mapping, Sequence
from os.path import commonprefix
from typing import Any

import numpy as np
from scipy.stats import chi2
from sklearn.utils.validation import check_is_fitted

from fastdimred import (
    PCA,
    ExhaustiveFeatureSelector,
    LinearDiscriminantAnalysis,
    SequentialFeatureSelector,
    Stability,
    SubsetClassifier,
    SubsetCox,
    SubsetRegressor,
)
from fastdimred._api.options import require
from fastdimred._api.subset import SubsetModel
from fastdimred._api.targets import read_classes
from fastdimred._data.rows import encode
from fastdimred._data.storage.kinds import host_array
from fastdimred._types import Floats, is_number

try:
    import matplotlib.pyplot as plt
    from matplotlib.axes import Axes
    from matplotlib.ticker import MaxNLocator
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("fastdimred.plot needs matplotlib: pip install matplotlib") from error

__all__ = ["frequencies", "loadings", "projection", "scores", "scree"]

LONGEST_NAME, LONGEST_CLASS = 36, 20  # characters
MARKED_POINTS = 40  # a curve with more points than this gets no markers
LEGEND_CLASSES = 20


def _require_fitted(model: Any, *kinds: type) -> None:
    expected = " or ".join(f"a fastdimred.{kind.__name__}" for kind in kinds)
    require(isinstance(model, kinds), "model", model, expected)
    check_is_fitted(model)


def _axes(ax: Axes | None) -> Axes:
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def _texts(names: Sequence[Any], longest: int) -> list[str]:
    """Users' names on one line, and never read as mathematics. Long ones lose what they share."""
    texts = [" ".join(str(name).split()) for name in names]
    long = [text for text in texts if len(text) > longest]
    shared = len(commonprefix(long)) if len(set(long)) > 1 else 0  # noqa: RUF071

    def shorten(text: str) -> str:
        if len(text) > longest and shared > longest // 3:
            text = f"…{text[shared - longest // 6 :]}"
        half = longest // 2
        return text if len(text) <= longest else f"{text[:half]}…{text[1 - half :]}"

    return [shorten(text).replace("$", r"\$") for text in texts]


def _curve(ax: Axes, folds: Mapping[int, Any], label: str, color: str) -> None:
    sizes, values = list(folds), np.array(list(folds.values()), float)
    mean, marker = values.mean(axis=1), "o" if len(sizes) <= MARKED_POINTS else None
    ax.plot(sizes, mean, marker=marker, markersize=4, color=color, label=label)
    if values.shape[1] > 1:
        spread = values.std(axis=1, ddof=1)
        ax.fill_between(sizes, mean - spread, mean + spread, color=color, alpha=0.15, linewidth=0)


def scores(selector: Any, *, ax: Axes | None = None) -> Axes:
    """Score against size, ± one standard deviation over the folds, with the nested curve."""
    _require_fitted(
        selector,
        SequentialFeatureSelector,
        ExhaustiveFeatureSelector,
        SubsetRegressor,
        SubsetClassifier,
        SubsetCox,
    )
    ax, chosen, validated = _axes(ax), selector.n_features_to_select_, selector.criterion == "cv"
    if own := {size: folds for size, (_, folds) in selector.subsets_.score_by_size().items()}:
        ranks_itself = isinstance(selector, SubsetModel) and validated
        if not (ranks_itself and selector.scoring is None and hasattr(selector, "nested_scores_")):
            _curve(
                ax,
                own,
                "selection folds (optimistic)"
                if validated and not ranks_itself
                else "training rows",
                "C0",
            )
    if hasattr(selector, "nested_scores_"):
        _curve(ax, selector.nested_scores_, "nested validation", "C1")
    ax.axvline(chosen, color="0.3", linestyle=":", label=f"chosen size: {chosen}")
    scoring = selector.scoring if isinstance(selector.scoring, str) else "score"
    ax.set(xlabel="features", ylabel=scoring if validated else selector.criterion)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.legend()
    return ax


def _bars(ax: Axes, names: Sequence[Any], values: Floats, top: int, label: str) -> Axes:
    """The `top` longest bars, longest first."""
    shown = np.argsort(-np.abs(values), kind="stable")[:top]
    ax.barh(range(len(shown)), values[shown], color=np.where(values[shown] < 0, "C3", "C0"))
    ax.set_yticks(range(len(shown)), _texts([names[j] for j in shown], LONGEST_NAME), usetex=False)
    hidden = f" (largest {len(shown)} of {len(values):,})" if len(shown) < len(values) else ""
    ax.set(xlabel=label + hidden, ylim=(len(shown) - 0.5, -0.5))
    return ax


def frequencies(stability: Mapping[str, float], *, top: int = 20, ax: Axes | None = None) -> Axes:
    """The `top` features or feature groups of a `selection_stability` result."""
    table = (stability if isinstance(stability, Stability) else Stability(stability)).table()
    ax = _bars(_axes(ax), table.columns["feature"], table["frequency"], top, "selection frequency")
    ax.set_xlim(0, 1)
    return ax


def scree(model: Any, *, ax: Axes | None = None) -> Axes:
    """Each component's share of the variance, and the running total, for a PCA or an LDA."""
    _require_fitted(model, PCA, LinearDiscriminantAnalysis)
    ax, shares = _axes(ax), model.explained_variance_ratio_
    numbers, marker = np.arange(1, len(shares) + 1), "o" if len(shares) <= MARKED_POINTS else None
    ax.plot(numbers, shares, marker=marker, label="each")
    ax.plot(numbers, shares.cumsum(), marker=marker, label="cumulative")
    ax.set(xlabel="component", ylabel="proportion of variance", ylim=(0, 1.03))
    if len(shares) > 2 * MARKED_POINTS:
        ax.set_xscale("log")
    else:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.legend()
    return ax


def _component_name(model: Any, component: int) -> str:
    shares = model.explained_variance_ratio_
    if not 0 <= component < len(shares):
        raise ValueError(
            f"There is no component {component}: the model has 0 to {len(shares) - 1}."
        )
    kind = "PC" if hasattr(model, "components_") else "LD"
    return f"{kind}{component + 1} ({shares[component]:.0%})"


def loadings(model: Any, component: int = 0, *, top: int = 20, ax: Axes | None = None) -> Axes:
    """The `top` largest weights of one component (from 0) of a PCA or an LDA."""
    _require_fitted(model, PCA, LinearDiscriminantAnalysis)
    label = f"weight in {_component_name(model, component)}"
    if isinstance(model, PCA):
        weights = model.components_[component]
    else:
        weights, label = model.scalings_[:, component] * model.scale_, f"standardised {label}"
    names = getattr(model, "feature_names_in_", [f"x{j}" for j in range(len(weights))])
    return _bars(_axes(ax), names, weights, top, label)


def projection(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    components: tuple[int, int] = (0, 1),
    outliers: float | None = 0.999,
    ax: Axes | None = None,
) -> Axes:
    """The rows on two components of a PCA or an LDA, coloured by class.

    A row is ringed if its squared Mahalanobis distance, over all components, is beyond the
    `outliers` quantile of χ²: from the mean for PCA, and from its class's mean for LDA, where the
    distances are first scaled down if their median is above that of χ². A model
    with one component is drawn against the row number.
    """
    _require_fitted(model, PCA, LinearDiscriminantAnalysis)
    require(np.shape(components) == (2,), "components", components, "a pair")
    valid = outliers is None or (is_number(outliers) and 0 < outliers < 1)
    require(valid, "outliers", outliers, "a quantile in (0, 1), or None")
    points = np.asarray(host_array(model.transform(X)), float)
    labels = None if y is None else read_classes(y, len(points))
    classes, codes = encode(np.zeros(len(points), int) if labels is None else labels)
    if points.shape[1] == 1:
        names, (across, up) = (
            (_component_name(model, 0), "row"),
            (points[:, 0], np.arange(len(points))),
        )
    else:
        names = _component_name(model, components[0]), _component_name(model, components[1])
        across, up = points[:, components].T
    ax, size = _axes(ax), float(np.clip(8000 / len(points), 2, 24))
    palette = plt.colormaps["tab10" if len(classes) <= 10 else "tab20"]
    entries = []
    for code, label in enumerate(_texts(classes.tolist(), LONGEST_CLASS)):
        rows, marker = codes == code, "os^Dv"[code // palette.N % 5]
        dots = ax.scatter(
            across[rows],
            up[rows],
            s=size,
            color=palette(code % palette.N),
            marker=marker,
            linewidths=0,
        )
        entries += [(dots, label)] * (labels is not None and len(classes) <= LEGEND_CLASSES)
    if outliers is not None:
        far = _distances(model, X, points, labels) > chi2.ppf(outliers, points.shape[1])
        rings = ax.scatter(
            across[far], up[far], s=40 + 2 * size, facecolors="none", edgecolors="black"
        )
        entries += [(rings, "outlier")] * bool(far.any())
    ax.set(xlabel=names[0], ylabel=names[1])
    if entries:
        handles, texts = zip(*entries, strict=True)
        legend = ax.legend(handles, [" "] * len(texts), loc="upper left", bbox_to_anchor=(1, 1))
        for shown, text in zip(legend.get_texts(), texts, strict=True):
            shown.set(text=text, usetex=False)  # given directly, a leading "_" would hide the entry
    return ax


def _distances(model: Any, X: Any, points: Floats, labels: Any) -> Floats:
    if hasattr(model, "hotelling_t2"):
        return host_array(model.hotelling_t2(X))
    centres = (model.means_ - model.xbar_) @ model.scalings_[:, : points.shape[1]]
    known = labels is not None and np.isin(labels, model.classes_).all()
    own = labels if known else host_array(model.predict(X))
    distances = ((points - centres[model.classes_.searchsorted(own)]) ** 2).sum(axis=1)
    # New rows lie farther out than those of the fit, and on wide data without bound.
    return distances / max(np.median(distances) / chi2.median(points.shape[1]), 1)
