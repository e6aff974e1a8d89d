"""Threads, forks, threading layers and the JIT cache, each in a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

PRELUDE = """
import numba, numpy as np, fastdimred
from sklearn.linear_model import LinearRegression
rng = np.random.default_rng(0)
X = rng.normal(size=(3000, 3000))
y = X[:, :8].sum(axis=1) + rng.normal(size=3000)
def fit(n_jobs=None):
    selector = fastdimred.SequentialFeatureSelector(LinearRegression(), n_features_to_select=12)
    moves = [step.added for step in selector.set_params(n_jobs=n_jobs).fit(X, y).path_]
    return moves, fastdimred.PCA(1).fit(X[:, :99]).noise_variance_
"""


def run(script, **environment):
    done = subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork, and GNU OpenMP")
@pytest.mark.parametrize("layer", ["omp", "workqueue"])
def test_threads_and_forks(layer):
    script = """
import multiprocessing, threadpoolctl
from concurrent.futures import ThreadPoolExecutor
limits = threadpoolctl.threadpool_info()
expected = fit()
with ThreadPoolExecutor(4) as pool:
    assert list(pool.map(fit, [None, 1, 2, 3] * 3)) == [expected] * 12
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.apply_async(fit).get(300) == expected
assert [i for i in threadpoolctl.threadpool_info() if i in limits] == limits
print(numba.threading_layer())
"""
    assert run(PRELUDE + script, NUMBA_THREADING_LAYER=layer, NUMBA_NUM_THREADS="4") == layer


def test_processors_with_narrow_registers(tmp_path):
    arguments = ["-q", "-k", "float32", str(Path(__file__).with_name("test_strips.py"))]
    script = f"""
import sys, pytest
from fastdimred._data import simd
assert simd.LANES == 4
sys.exit(pytest.main({arguments}))
"""
    run(script, NUMBA_CPU_NAME="generic", NUMBA_CACHE_DIR=str(tmp_path), EXAMPLES="20")


def test_a_second_process_compiles_nothing():
    script = """
from numba.core import event
with event.install_recorder("numba:compile") as compiled:
    fit(), fit(1)
print(len(compiled.buffer))
"""
    run(PRELUDE + script)
    assert run(PRELUDE + script) == "0"


def test_importing_compiles_nothing_and_needs_no_cache_folder():
    script = """
import sys, numba
from numba.core import caching, event
caching.CacheImpl._locator_classes = []
with event.install_recorder("numba:compile") as compiled:
    import fastdimred
print(len(compiled.buffer), sorted({"matplotlib", "dask", "array_api_compat"} & set(sys.modules)))
selector = fastdimred.SequentialFeatureSelector(criterion="aic")
print(selector.fit([[0], [1], [2], [4]], [0, 1, 2, 5]).support_)
"""
    assert run(script).splitlines() == ["0 []", "[ True]"]
