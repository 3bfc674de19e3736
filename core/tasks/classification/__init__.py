"""Supervised classification, clustering, and applying a saved model."""
