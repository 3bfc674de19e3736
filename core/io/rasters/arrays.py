"""Conversion between NumPy arrays and raster files, for the Python API."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np
import rasterio
from numpy.typing import ArrayLike

from ...parameters.inputs import RasterSource
from ...runtime.errors import BandfoldError

_DTYPES_WRITTEN_AS_FLOAT = ("bool", "int8", "int64", "uint64", "float16")


def create_raster_source(
    raster: RasterSource | os.PathLike[str] | ArrayLike, path: Path
) -> RasterSource:
    """Return a source for `raster`: a source, a file path or an array.

    An array, (rows, columns, bands) or (rows, columns), is written to the GeoTIFF `path`, so that
    it is read by the same code as a file. Masked values become NaN.
    """
    if isinstance(raster, RasterSource):
        return raster
    if isinstance(raster, str | os.PathLike):
        return RasterSource(path=os.fspath(raster))
    values: np.ndarray = np.ma.asarray(raster)
    if values.ndim not in (2, 3) or values.dtype.kind not in "biuf" or not values.size:
        raise BandfoldError(
            "An array must hold numbers, as (rows, columns, bands) or (rows, columns)."
        )
    if values.dtype.name in _DTYPES_WRITTEN_AS_FLOAT or np.ma.is_masked(values):
        float_dtype = np.result_type(values.dtype, np.float32)
        values = np.ma.filled(values.astype(float_dtype), np.nan)
    cube = np.atleast_3d(np.asarray(values, values.dtype.name))  # in native byte order
    height, width, band_count = cube.shape
    with rasterio.open(
        path,
        "w",
        driver="GTiff",
        height=height,
        width=width,
        count=band_count,
        dtype=cube.dtype,
        photometric="minisblack",
    ) as dataset:
        dataset.write(cube.transpose(2, 0, 1))
    return RasterSource(path=str(path))


def read_raster_array(path: str, is_single_band: bool) -> np.ndarray:
    """Return a raster as (rows, columns) if `is_single_band`, else as (rows, columns, bands)."""
    with rasterio.open(path) as dataset:
        if is_single_band:
            return dataset.read(1)
        return dataset.read().transpose(1, 2, 0)
