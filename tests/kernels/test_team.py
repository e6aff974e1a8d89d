"""One compiled kernel runs on any number of threads."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor

from fastdimred import SequentialFeatureSelector
from fastdimred._kernels.jit import Kernel, share
from fastdimred._kernels.team import compiled_team


@Kernel
def count_visits(thread, sizes, visits):
    for task in share(thread, len(visits)):
        visits[task] += len(np.empty(sizes[task]))


@pytest.mark.parametrize("threads", [1, 2, 7, 64])
@pytest.mark.parametrize("tasks", [0, 3, 100])
def test_each_task_runs_once(threads, tasks):
    visits = np.zeros(tasks, int)
    count_visits._entry(compiled_team().address, threads, np.ones(tasks, int), visits)
    assert visits.tolist() == [1] * tasks


@pytest.mark.parametrize("work", [0, np.inf])
def test_a_failed_allocation_raises(work):
    with pytest.raises(MemoryError):
        count_visits(np.array([1, 1, 1, 2**55]), np.zeros(4, int), work=work)


@pytest.mark.parametrize(
    "model, n, d",
    [
        (LinearRegression(), 60, 3000),
        (LinearRegression(), 900, 1700),
        (KNeighborsRegressor(), 900, 40),
    ],
    ids=["direct", "fetched", "neighbors"],
)
def test_64_threads_give_the_same_bits(monkeypatch, model, n, d):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    y, selector = X[:, :4].sum(axis=1), SequentialFeatureSelector(model, n_features_to_select=3)
    alone, team = list(selector.set_params(n_jobs=1).fit(X, y).path_), compiled_team().address
    monkeypatch.setattr("fastdimred._data.storage.dense_products.thread_count", lambda: 64)
    monkeypatch.setattr("fastdimred._kernels.jit.launch", lambda run, given: run(team, 64, *given))
    assert list(selector.fit(X, y).path_) == alone
