"""Models that depend on the training rows only through each class's moments."""
