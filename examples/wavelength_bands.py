"""Which bands of a spectrum would a cheaper instrument need? The spectra are simulated."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.linear_model import Ridge

from fastdimred import SequentialFeatureSelector, plot

rng = np.random.default_rng(0)
wavelengths = np.arange(900, 1700, 2)
centres, widths = np.array([[1050], [1190], [1230], [1450]]), np.array([[30], [25], [45], [60]])
amounts = rng.uniform(size=(200, 4))
spectra = amounts @ np.exp(-(((wavelengths - centres) / widths) ** 2))
spectra += rng.normal(scale=0.2, size=(200, 1)) + rng.normal(scale=0.05, size=spectra.shape)

bands = np.arange(len(wavelengths)).reshape(-1, 10)
selector = SequentialFeatureSelector(Ridge(0.1), feature_groups=bands).fit(spectra, amounts[:, 1])
chosen = wavelengths[selector.support_].reshape(-1, 10)[:, [0, -1]]
print("Bands, nm:", chosen.tolist())

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
left.plot(wavelengths, spectra[:6].T, linewidth=0.7)
for low, high in chosen:
    left.axvspan(low, high + 2, color="gold", alpha=0.4, linewidth=0)
left.set(xlabel="wavelength, nm", ylabel="absorbance", title="Selected bands")
plot.scores(selector, ax=right).set(xlabel="bands", ylabel="R²", title="How many", ylim=(0.9, 1))
figure.savefig("wavelength_bands.png", dpi=90)
