"""Readers of sensor products in their delivery formats, listed in `registry.py`."""
