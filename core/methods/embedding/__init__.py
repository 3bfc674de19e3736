"""Embeddings of bands and of pixels. Each distance-based method is a module with a `METHOD`."""
