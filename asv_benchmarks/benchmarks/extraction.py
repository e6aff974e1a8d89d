"""Time, peak memory and accuracy of PCA and LDA."""

import numpy as np

from fastdimred import PCA, LinearDiscriminantAnalysis

from . import data
from .common import _Fit


class Principal(_Fit):
    shapes = {
        "skinny": (2_000_000, 20, 5),
        "wide": (500, 20_000, 10),
        "big": (10_000, 4000, 20),
        "tall": (60_000, 784, 50),
        "bytes": (60_000, 784, 50),
    }
    params, param_names = [list(shapes)], ["shape"]

    def setup(self, shape):
        n, d, k = self.shapes[shape]
        X = data.factors(n, d)
        self.prepare(
            PCA(k), (128 + 20 * X).clip(0, 255).astype(np.uint8) if shape == "bytes" else X
        )

    def time_transform(self, _):
        self.model.transform(self.X)

    def track_error_of_the_variances(self, _):
        projected = np.cov(self.model.transform(self.X).T) / self.model.explained_variance_[:, None]
        return float(abs(projected - np.eye(len(projected))).max())


class Discriminant(_Fit):
    params = [[(2_000_000, 20), (200_000, 200), (60_000, 784), (100, 100_000)]]
    param_names = ["shape"]

    def setup(self, shape):
        self.prepare(LinearDiscriminantAnalysis(), *data.classification(*shape, 10, 10))

    def time_predict(self, _):
        self.model.predict(self.X)
