"""Distances between bands. Each maps masked windows to a symmetric (bands, bands) matrix."""
