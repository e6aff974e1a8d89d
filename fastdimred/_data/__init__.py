"""The data floor: the only code that reads X in bulk."""
