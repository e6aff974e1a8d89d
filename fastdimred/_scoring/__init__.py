"""What a subset is judged by: the target, the validation splits, metrics and criteria."""
