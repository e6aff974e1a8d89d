"""Least squares, LDA and class separability, which all run on the sweep operator."""
