"""The path of the PROJ database, for a rasterio wheel that bundles its own PROJ."""

from __future__ import annotations

import rasterio
from rasterio import _env
from rasterio.crs import CRS
from rasterio.errors import CRSError

_WGS84_EPSG_CODE = 4326


def configure_proj_data_path() -> None:
    """Make rasterio use its bundled database, if PROJ_DATA names one that is too old for it.

    OSGeo4W and PostGIS set that variable. It must not be changed, since QGIS's own PROJ reads it.
    """
    bundled_path = _env.PROJDataFinder().search_wheel()
    if not bundled_path:
        return
    try:
        with rasterio.Env():
            CRS.from_epsg(_WGS84_EPSG_CODE)
    except CRSError:
        # rasterio passes the variable to this function again for every file that it opens.
        set_search_path = _env.set_proj_data_search_path
        _env.set_proj_data_search_path = lambda path: set_search_path(bundled_path)
        set_search_path(bundled_path)
