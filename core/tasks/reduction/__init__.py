"""Dimensionality reduction: band and pixel embeddings, band exploration and selection."""
