"""The compiled metrics, in families: errors, confusion counts, ranks and probabilities."""
