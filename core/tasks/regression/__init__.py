"""Regression of a measured quantity."""
