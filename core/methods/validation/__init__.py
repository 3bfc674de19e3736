"""Cross-validation folds, accuracy measures and their confidence intervals."""
