"""Plots draw what the models hold, and users' names stay text."""

import matplotlib.pyplot as plt
import naive
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression

from fastdimred import PCA, LinearDiscriminantAnalysis, SequentialFeatureSelector, plot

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


def test_new_rows_of_wide_data_are_not_all_outliers():
    X, y = naive.class_data(80, 500, 2)
    lda = LinearDiscriminantAnalysis().fit(X[:40], y[:40])
    assert (
        len(
            plot.projection(lda, X[40:], np.array(["a", "b"])[y[40:]]).collections[-1].get_offsets()
        )
        < 3
    )
