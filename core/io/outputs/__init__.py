"""Writing rasters, vectors and styles, which are staged until all are complete."""
