"""Readers of input files, and writers of outputs."""
