"""Which measurements predict the progress of diabetes?"""

from sklearn.datasets import load_diabetes
from sklearn.linear_model import LinearRegression

from fastdimred import SequentialFeatureSelector

data = load_diabetes()
selector = SequentialFeatureSelector(LinearRegression()).fit(data.data, data.target)

print("Selected:", ", ".join(selector.get_feature_names_out(data.feature_names)))
print(f"Nested R²: {selector.nested_scores_[selector.n_features_to_select_].mean():.3f}")
