"""Models that are fitted by Newton's method on a likelihood."""
