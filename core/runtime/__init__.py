"""Errors, logging, progress, cancellation and the thread pool."""
