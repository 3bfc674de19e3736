"""Spectral unmixing."""
