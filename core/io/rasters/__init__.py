"""Reading rasters through GDAL, as scenes or aligned to a scene."""
