"""Spectral libraries: a reader for each file format, listed in `registry.py`."""
