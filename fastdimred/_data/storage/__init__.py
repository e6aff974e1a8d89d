"""The kinds of array that can hold X. Each implements the interfaces of `_data/matrix.py`."""
