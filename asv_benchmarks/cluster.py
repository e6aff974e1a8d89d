"""Fit on more data than two local Dask workers may hold together."""

import time

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster
from sklearn.linear_model import LinearRegression

from fastdimred import PCA, SequentialFeatureSelector

WORKER_BYTES = 1.5e9

if __name__ == "__main__":
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": WORKER_BYTES}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster):
        X = da.random.default_rng(0).standard_normal((1_000_000, 1000), chunks=(10_000, -1))
        y = X[:, ::20].sum(axis=1).compute() + np.random.default_rng(1).standard_normal(len(X))
        print(
            f"X holds {X.nbytes / 1e9:.0f} GB; the workers may hold {2 * WORKER_BYTES / 1e9:.0f} "
            "GB."
        )
        selector = SequentialFeatureSelector(LinearRegression(), n_features_to_select=50)
        for model in selector, PCA(10):
            start = time.perf_counter()
            model.fit(X, y)
            print(f"{type(model).__name__}: {time.perf_counter() - start:.0f} s")
        assert selector.support_[::20].all()
