"""Scenes, and the tiled evaluation of a computation graph over them, on threads or on Dask."""
