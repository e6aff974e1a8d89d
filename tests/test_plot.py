"""Plots draw what the models hold, and users' names stay text."""

import matplotlib.pyplot as plt
import naive
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastdimred import (
    PCA,
    LinearDiscriminantAnalysis,
    SequentialFeatureSelector,
    SubsetRegressor,
    assess,
    plot,
    selection_stability,
)

NAMES = [r"$\bad{$", "cost in $ or $", "_hidden", "x" * 300, "two\nlines"]


@pytest.fixture(autouse=True)
def draw_and_close():
    yield
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()  # mathematics that does not parse raises here
    plt.close("all")


def test_scores():
    selector = SequentialFeatureSelector(LinearRegression()).fit(*naive.regression_data(100, 20, 3))
    ax = plt.subplots()[1]
    own, nested, chosen = plot.scores(selector, ax=ax).lines
    assert_allclose(own.get_ydata(), [step.score for step in selector.subsets_.values()])
    assert_allclose(
        nested.get_ydata(), [folds.mean() for folds in selector.nested_scores_.values()]
    )
    assert chosen.get_xdata()[0] == selector.n_features_to_select_
    assert len(ax.collections) == 2
    assert ax.get_ylabel() == "R²"
    assert all(band.get_paths()[0].vertices[:, 1].max() <= 1 for band in ax.collections)


def test_frequencies_show_the_top_few():
    ax = plot.frequencies(
        {f"g{j}": j / 5000 for j in range(5000)} | dict.fromkeys(NAMES, 1.0), top=7
    )
    assert_allclose([bar.get_width() for bar in ax.patches], [1] * 5 + [0.9998, 0.9996])
    assert max(len(label.get_text()) for label in ax.get_yticklabels()) <= 36


@pytest.mark.parametrize("model", [PCA(3), LinearDiscriminantAnalysis(), PCA(1)])
def test_projection_scree_and_loadings(model):
    X, y = naive.class_data(100, 5, 3)
    frame, labels = pd.DataFrame(X, columns=NAMES), np.array(NAMES)[y]
    model.fit(frame, labels)
    frame.iloc[0] += 50 * (model.components_ if isinstance(model, PCA) else model.scalings_.T)[0]
    ax = plot.projection(model, frame, labels)
    assert model.transform(frame)[0, 0] in ax.collections[-1].get_offsets()[:, 0]
    assert len(ax.collections[-1].get_offsets()) <= 2
    assert "_hidden" in [text.get_text() for text in ax.get_legend().get_texts()]
    assert_allclose(plot.scree(model).lines[0].get_ydata(), model.explained_variance_ratio_)
    assert len(plot.loadings(model).patches) == 5
    with pytest.raises(ValueError, match="no component 9"):
        plot.loadings(model, 9)


def test_long_names_stay_distinct():
    names = [f"a very long measurement name of {j} in the left hemisphere" for j in range(20)]
    labels = plot.frequencies(pd.Series(1.0, names)).get_yticklabels()
    assert len({label.get_text() for label in labels}) == 20


def rings(ax):
    return len(ax.collections[-1].get_offsets())


def test_new_rows_of_wide_data_are_not_all_outliers():
    X, y = naive.class_data(80, 500, 2)
    lda = LinearDiscriminantAnalysis().fit(X[:40], y[:40])
    ax = plot.projection(lda, X[40:], y[40:])
    assert rings(ax) < 3
    assert len(ax.lines) == 2  # each class's density


def test_permuted_labels_do_not_look_separated():
    X, y = np.random.default_rng(0).normal(size=(60, 500)), np.arange(60) % 3
    ax = plot.projection(LinearDiscriminantAnalysis().fit(X, y), X, y, outliers=None)
    classes = np.array([dots.get_offsets() for dots in ax.collections])
    assert classes.mean(axis=1).var(axis=0).sum() < 0.3 * classes.var(axis=1).mean(axis=0).sum()


@pytest.mark.parametrize("shape", [(1000, 8), (50, 300)])
def test_normal_rows_are_rarely_ringed_and_an_outlier_is_named(shape):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=shape)).rename(index="s{}".format)
    assert rings(plot.projection(PCA().fit(frame), frame)) <= 1 + shape[0] // 200
    frame.iloc[4] *= 8
    assert plot.projection(PCA().fit(frame), frame).texts[0].get_text() == "s4"


def test_frequencies_are_by_unit_and_mark_the_forced_ones():
    X, y = naive.regression_data(100, 30, 2)
    selector = SequentialFeatureSelector(
        criterion="rss", n_features_to_select=3, feature_groups={"site": [7, 8]}, include=["site"]
    )
    ax = plot.frequencies(selection_stability(selector, X, y, n_resamples=6, random_state=0))
    assert ax.get_yticklabels()[0].get_text() == "site"
    assert [bar.get_width() > 0 for bar in ax.patches] == [True] * len(ax.patches)
    assert_allclose(sum(bar.get_width() for bar in ax.patches), 3)
    assert ax.patches[0].get_facecolor() != ax.patches[1].get_facecolor()


def test_spectra_are_lines_over_their_wavelengths():
    X = np.random.default_rng(0).normal(size=(40, 60)).cumsum(axis=1)
    frame = pd.DataFrame(X, columns=[f"{900 + 2 * j} nm" for j in range(60)])
    ax = plot.loadings(model := PCA(2).fit(frame))
    assert_allclose(ax.lines[-1].get_xydata(), np.c_[900 + 2 * np.arange(60), model.components_[0]])
    selector = SequentialFeatureSelector(
        criterion="rss", n_features_to_select=1, feature_groups=[range(10, 15)]
    )
    ax = plot.spectrum(selector.fit(frame, X[:, 10:15].sum(axis=1)), frame)
    assert_allclose(ax.lines[0].get_ydata(), X.mean(axis=0))
    assert [(band.get_x(), band.get_width()) for band in ax.patches] == [(920, 8)]


def test_a_biplot_of_a_pipeline_with_a_continuous_y():
    X, y = naive.regression_data(50, 5, 2)
    frame = pd.DataFrame(X, columns=NAMES)
    pipeline = make_pipeline(StandardScaler(), PCA(2)).fit(frame)
    ax = plot.biplot(pipeline, frame, y)
    assert_allclose(ax.collections[0].get_offsets(), pipeline.transform(frame))
    assert_allclose(ax.collections[0].get_array(), y)
    assert "_hidden" in [text.get_text() for text in ax.texts]


def test_scree_shows_parallel_analysis_and_the_later_components():
    X, _ = naive.regression_data(100, 12, 2, correlation=0.8)
    model = PCA("parallel").fit(X)
    data, chance, _ = plot.scree(model).lines
    assert_allclose(data.get_ydata(), PCA().fit(X).explained_variance_ratio_)
    assert np.argmin(data.get_ydata() > chance.get_ydata()) == model.n_components_


def test_coefficients_and_assessment():
    X, y = naive.regression_data(200, 5, 5)
    frame, model = pd.DataFrame(X, columns=NAMES), SubsetRegressor(criterion="bic")
    table = model.fit(frame[:100], y[:100]).summary(frame[100:], y[100:])
    for drawn, summary in (model, model.summary()), (table, table):
        shown = plot.coefficients(drawn).lines[0].get_xdata()
        assert_allclose(shown.astype(float), summary["std_coef"][1:])
    result = assess(model, frame, y, n_repeats=1, n_permutations=3, random_state=0)
    ax = plot.assessment(result)
    assert_allclose(ax.collections[0].get_offsets()[:, 0], result.scores["r2"])
    assert_allclose(ax.collections[-1].get_offsets()[:, 0], result.permuted_scores)
