"""Post-classification processing: reclassify, sieve and polygonize."""
