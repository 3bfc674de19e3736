"""The declarations of parameters, inputs and outputs.

QGIS imports this package at start-up, so it must use the standard library only.
"""
