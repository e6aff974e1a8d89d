"""Weight, mean and centred scatter: the summary that PCA, LDA and their `partial_fit` share."""

import numpy as np

from fastdimred._types import Floats

# The least eigenvalue of the within-class scatter of standardised features, over the total weight.
# It stands for a vanishing ridge: far below real variation, and far above rounding error.
WITHIN_FLOOR = 1e-12


def variances(weight: Floats, sums: Floats, squares: Floats) -> Floats:
    """From shifted sums and squares; exactly zero where nothing but rounding is left."""
    centred = squares - sums * (sums / weight)
    return np.where(centred > 1e-13 * squares, centred, 0) / weight
