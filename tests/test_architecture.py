"""The floors, and what earlier releases stored."""

import pickle
import re
import sys
import tomllib
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

ROOT = Path(__file__).parents[1]
FLOORS = {"_types": -1, "_kernels": 0, "_data": 1, "_engines": 2, "_extraction": 2, "_search": 3}


def test_imports_point_down_only():
    for path in (ROOT / "fastdimred").rglob("*.py"):
        own = path.relative_to(ROOT / "fastdimred").parts[0].removesuffix(".py")
        for used in re.findall(r"from fastdimred\.(\w+)", path.read_text("utf-8")):
            assert used == own or FLOORS.get(used, 4) < FLOORS.get(
                own, 4 if own == "_api" else 5
            ), f"{path} imports {used}"


def test_every_imported_library_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = project["optional-dependencies"]
    requirements = project["dependencies"] + extras["plot"] + extras["dask"]
    declared = {re.match(r"[\w-]+", line)[0].replace("-", "_") for line in requirements}
    imported = {
        name.replace("sklearn", "scikit_learn")
        for path in (ROOT / "fastdimred").rglob("*.py")
        for name in re.findall(
            r"(?m)^\s*(?:from (?=\S+ import )|import )(\w+)", path.read_text("utf-8")
        )
    }
    assert imported - sys.stdlib_module_names - {"fastdimred"} == declared


def test_the_oracles_import_nothing_from_the_package():
    assert "fastdimred" not in (ROOT / "tests" / "naive.py").read_text("utf-8")


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("tests/pickles/*.pickle")), ids=lambda path: path.stem
)
def test_pickles_of_every_release_open_whole(path):
    """Each holds X, y, and fitted estimators with what their methods gave then."""
    X, y, stored = pickle.loads(path.read_bytes())
    for model, results in stored:
        for method, expected in results.items():
            assert_allclose(getattr(model, method)(X), expected, atol=1e-10)
        if hasattr(model, "path_"):
            assert model.subsets_[model.n_features_to_select_].score == model.score_
            assert model.path_[-1].features
        else:
            before = model.transform(X)  # the same rows again move nothing
            assert_allclose(model.partial_fit(X, y).transform(X), before, atol=1e-10)
