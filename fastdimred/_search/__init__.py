"""The search floor: which move comes next, and when to stop. It knows no model."""
