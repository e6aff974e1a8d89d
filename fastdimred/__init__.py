"""Feature selection, PCA and LDA with scikit-learn's interface, compiled with numba."""

from fastdimred._api.exhaustive import ExhaustiveFeatureSelector
from fastdimred._api.sequential import SequentialFeatureSelector
from fastdimred._search.results import Path, Step, Subsets

__all__ = [
    "ExhaustiveFeatureSelector",
    "Path",
    "SequentialFeatureSelector",
    "Step",
    "Subsets",
]

for _name in __all__:  # pickles name the public home, so that the private layout is free to change
    globals()[_name].__module__ = __name__
