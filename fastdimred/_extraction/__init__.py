"""The numerical methods of PCA and LDA. Like the engines, they stand on the data floor."""
