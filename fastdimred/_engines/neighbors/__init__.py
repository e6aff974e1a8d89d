"""Nearest neighbours: by a tree on few columns, and otherwise by scanning the rows."""
