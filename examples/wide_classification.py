"""Far more genes than patients: the selector's own score flatters, and this is the honest one."""

import numpy as np
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline

from fastdimred import LinearDiscriminantAnalysis, SequentialFeatureSelector, plot

rng = np.random.default_rng(1)
ill = np.arange(150) % 2
genes = rng.normal(size=(150, 5000))
genes[:, :6] += 1.1 * ill[:, None]

selector = SequentialFeatureSelector(LinearDiscriminantAnalysis()).fit(genes, ill)
print("Genes:", selector.get_support(indices=True))
print(f"Accuracy on the folds that chose them: {selector.score_:.2f}")

whole = make_pipeline(selector, LinearDiscriminantAnalysis())
print(f"Accuracy to publish: {cross_validate(whole, genes, ill)['test_score'].mean():.2f}")
plot.scores(selector).figure.savefig("wide_classification.png")
