"""Regression with categorical columns, each of which enters or stays out whole."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression

from fastdimred import SequentialFeatureSelector, plot, selection_stability

rng = np.random.default_rng(0)
plots = pd.DataFrame(rng.normal(size=(400, 20))).add_prefix("sensor ")
plots["rain"] = rng.gamma(4, size=400)
plots["soil"] = rng.choice(["clay", "loam", "sand", "silt"], 400)
plots["owner"] = rng.choice(list("ABCDEFGH"), 400)
soil_effect = plots["soil"].map({"clay": 0, "loam": 3, "sand": -2, "silt": 1})
harvest = plots["rain"] + soil_effect + rng.normal(scale=2, size=400)

selector = SequentialFeatureSelector(LinearRegression()).fit(plots, harvest)
print(selector.path_)
print("Selected:", list(selector.get_feature_names_out()))

stability = selection_stability(selector, plots, harvest, n_resamples=50, random_state=0)
plot.frequencies(stability, top=12).figure.savefig("factors.png")
