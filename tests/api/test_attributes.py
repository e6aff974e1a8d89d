"""The public fitted attributes decide what PCA and LDA return, as in scikit-learn."""

import pickle

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from fastdimred import PCA, LinearDiscriminantAnalysis

pytestmark = pytest.mark.parametrize("dtype", [np.float64, np.float32])


def data(dtype, classes=3, offset=0.0):
    X, y = naive.class_data(90, 5, classes)
    return (X + offset).astype(dtype), y


def rebuilt(fitted, *names):
    blank = type(fitted)(**fitted.get_params())
    for name in names:
        setattr(blank, name, getattr(fitted, name).tolist())
    return blank


def test_pca_follows_its_attributes(dtype):
    X, _ = data(dtype, offset=100)
    pca = PCA(3).fit(X)
    pca.mean_ -= 1
    pca.components_ = -pca.components_[:2]
    scores = (X - pca.mean_) @ pca.components_.T
    assert_allclose(pca.transform(X), scores, atol=1e-4)
    assert_allclose(pca.inverse_transform(scores), scores @ pca.components_ + pca.mean_, atol=1e-4)
    assert_allclose(pca.hotelling_t2(X), scores**2 @ (1 / pca.explained_variance_[:2]), atol=1e-4)
    pca.mean_ = 0
    assert_allclose(pca.transform(X), X @ pca.components_.T, atol=1e-4)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", ["intercept_", "coef_", "xbar_", "scalings_"])
def test_lda_follows_its_attributes(dtype, classes, name):
    X, y = data(dtype, classes, offset=20)
    lda = LinearDiscriminantAnalysis().fit(X, y)
    getattr(lda, name)[0] += 0.5
    X = X.astype(float)
    scores = X @ lda.coef_.T + lda.intercept_
    assert_allclose(lda.decision_function(X), scores.squeeze(), atol=1e-4)
    assert_array_equal(lda.predict(X), scores.argmax(1) if classes > 2 else scores[:, 0] > 0)
    assert_allclose(lda.transform(X), (X - lda.xbar_) @ lda.scalings_, atol=1e-4)


def test_models_built_from_saved_attributes(dtype):
    X, y = data(dtype)
    pca, lda = PCA(2, whiten=True).fit(X), LinearDiscriminantAnalysis().fit(X, y)
    built = rebuilt(pca, "components_", "mean_", "explained_variance_")
    assert_allclose(built.transform(X), pca.transform(X), atol=1e-5)
    assert built.get_feature_names_out().tolist() == ["pca0", "pca1"]
    with pytest.raises(ValueError, match="4 features, but the fitted attributes are for 5"):
        built.transform(X[:, 1:])
    with pytest.raises(NotFittedError):
        rebuilt(pca, "components_").transform(X)
    built = rebuilt(lda, "coef_", "intercept_", "classes_")
    assert_allclose(built.predict_proba(X), lda.predict_proba(X), atol=1e-5)
    assert_allclose(rebuilt(lda, "xbar_", "scalings_").transform(X), lda.transform(X), atol=1e-5)


def test_untouched_attributes_lose_no_digits_to_an_offset(dtype):
    offset = 2.0 ** (40 if dtype == np.float64 else 17)
    X, y = data(dtype, offset=offset)
    for model, method in (PCA(3), "transform"), (LinearDiscriminantAnalysis(), "decision_function"):
        expected = getattr(model.fit(X - dtype(offset), y), method)(X - dtype(offset))
        restored = pickle.loads(pickle.dumps(model.fit(X, y)))
        tolerance = 1e-10 if dtype == np.float64 else 1e-5
        assert_allclose(getattr(restored, method)(X), expected, atol=tolerance)
