"""The sweep operator on cross-products: add or remove a column without refitting."""
