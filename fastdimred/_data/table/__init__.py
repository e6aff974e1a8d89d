"""From a data frame, with text, categories and gaps, to the numbers that each split sees."""
