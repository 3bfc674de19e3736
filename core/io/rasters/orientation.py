"""Detection of HDF and netCDF cubes whose spectral axis GDAL reads as a spatial axis."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from ...runtime.errors import BandfoldError
from .files import CONTAINER_DRIVERS

_MIN_SIGN_AGREEMENT_MARGIN = 0.15  # exceeds what chance and striping produce
_SAMPLE_BAND_COUNT = 24
_SAMPLE_SIDE_PIXELS = 500
_MAX_VALID_MAGNITUDE = 1e30
_COMMON_FILL_VALUE = -9999


def check_orientation(dataset: Any) -> None:
    """Raise `BandfoldError` if the spectra of a container `dataset` run along rows or columns.

    Between adjacent bands, most pixels change with the same sign. Between adjacent rows or columns
    they do so only locally, for example at the edge of a cloud.
    """
    if dataset.driver not in CONTAINER_DRIVERS or dataset.crs or dataset.count < 2:
        return
    cube = _read_central_sample(dataset)
    if not cube.count():
        return
    band_agreement = _compute_sign_agreement(cube, axis=0)
    row_agreement = _compute_sign_agreement(cube, axis=1)
    column_agreement = _compute_sign_agreement(cube, axis=2)
    if max(row_agreement, column_agreement) > band_agreement + _MIN_SIGN_AGREEMENT_MARGIN:
        raise BandfoldError(
            f"{Path(dataset.name).name} seems to store its bands along the rows or columns, so "
            "GDAL does not see it as an image; convert it to GeoTIFF or ENVI with its provider's "
            "tools."
        )


def _read_central_sample(dataset: Any) -> np.ma.MaskedArray:
    """Return evenly spaced bands of a central window as (bands, rows, columns), fill masked."""
    band_numbers = np.unique(np.linspace(1, dataset.count, _SAMPLE_BAND_COUNT).astype(int)).tolist()
    height = min(dataset.height, _SAMPLE_SIDE_PIXELS)
    width = min(dataset.width, _SAMPLE_SIDE_PIXELS)
    top = (dataset.height - height) // 2
    left = (dataset.width - width) // 2
    cube = dataset.read(
        band_numbers, window=((top, top + height), (left, left + width)), masked=True
    )
    is_invalid = ~(np.abs(cube) < _MAX_VALID_MAGNITUDE) | (cube == _COMMON_FILL_VALUE)
    return np.ma.masked_where(is_invalid, cube.astype(float))


def _compute_sign_agreement(cube: np.ma.MaskedArray, axis: int) -> float:
    """Return the median, over the steps along `axis`, of |mean(sign(difference))|: 0 to 1."""
    signs = np.sign(np.ma.diff(cube, axis=axis))
    other_axes = tuple({0, 1, 2} - {axis})
    agreements = np.ma.abs(signs.mean(axis=other_axes)).compressed()
    return float(np.median(agreements)) if len(agreements) else 0
