"""Plots. Each draws on the given matplotlib Axes, or on a new one, and returns it.

A fitted Pipeline may stand for the model that it holds.
"""

try:
    import matplotlib  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("fastdimred.plot needs matplotlib: pip install matplotlib") from error

from fastdimred.plot._components import loadings, scree
from fastdimred.plot._evidence import assessment, frequencies
from fastdimred.plot._projection import biplot, projection
from fastdimred.plot._selection import coefficients, scores, spectrum

__all__ = [
    "assessment",
    "biplot",
    "coefficients",
    "frequencies",
    "loadings",
    "projection",
    "scores",
    "scree",
    "spectrum",
]
