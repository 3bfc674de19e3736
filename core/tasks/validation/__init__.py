"""Validation samples, accuracy assessment, and the comparison of methods."""
