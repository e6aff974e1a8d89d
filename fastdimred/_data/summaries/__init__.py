"""Summaries of X by row group: moments, cross-products and triangular factors."""
