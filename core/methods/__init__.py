"""Numerical methods, which operate on arrays and do no input or output."""
