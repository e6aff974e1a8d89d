"""On images one pixel says little, so a few extracted features beat a few selected ones."""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from fastdimred import PCA, SequentialFeatureSelector, plot
from fastdimred import LinearDiscriminantAnalysis as LDA

X, y = load_digits(return_X_y=True)
sizes = range(1, 10)
reducers = {
    "selected pixels": lambda k: SequentialFeatureSelector(LDA(), n_features_to_select=k),
    "PCA": PCA,
    "LDA": lambda k: LDA(n_components=k),
}

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
for name, reducer in reducers.items():
    accuracy = [cross_val_score(make_pipeline(reducer(k), LDA()), X, y).mean() for k in sizes]
    print(f"{name}, 5 features: {accuracy[4]:.2f}")
    left.plot(sizes, accuracy, marker="o", label=name)
left.set(xlabel="features", ylabel="held-out accuracy")
left.legend()
plot.projection(LDA().fit(X, y), X, y, ax=right)
figure.savefig("pixels_or_components.png", dpi=90)
