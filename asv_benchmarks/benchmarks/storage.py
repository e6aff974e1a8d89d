"""Data beyond one dense array. These need gigabytes of memory or disk."""

import tempfile

from sklearn.linear_model import LinearRegression

from fastdimred import PCA, SequentialFeatureSelector

from . import data
from .common import _Fit


class SparseSelection(_Fit):
    def setup(self):
        X, y, _ = data.sparse_regression(100_000, 200_000, 10**7, 50)
        self.prepare(SequentialFeatureSelector(LinearRegression(), n_features_to_select=50), X, y)


class SparsePCA(_Fit):
    def setup(self):
        self.prepare(PCA(10), data.sparse_regression(50_000, 20_000, 2_000_000, 1)[0])


class MappedSelection(_Fit):
    def setup(self):
        self.folder = tempfile.TemporaryDirectory()
        X, y, _ = data.genotypes(f"{self.folder.name}/X.npy", 2000, 500_000, 30)
        self.prepare(SequentialFeatureSelector(LinearRegression(), n_features_to_select=30), X, y)

    def teardown(self):
        self.folder.cleanup()
