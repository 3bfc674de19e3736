"""Reader of PRISMA L2D reflectance: one BIL cube per detector, in descending wavelength."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from rasterio import Affine
from rasterio.crs import CRS

from ...engine.grid import Grid
from .cubes import CubeStack, HdfCube
from .hdf import HdfFile, is_hdf, open_hdf
from .product import Product, ProductBand, SensorReader, UnsupportedLevelError

_SWATHS_PATH = "HDFEOS/SWATHS"
_DATA_FIELDS_PATH = f"{_SWATHS_PATH}/PRS_L2D_HCO/Data Fields"
_MAX_STORED_VALUE = 65535


def _find_main_file(path: Path) -> Path | None:
    if not is_hdf(path):
        return None
    with open_hdf(path) as file:
        swath_names = file.list_members(_SWATHS_PATH) if file.has_path(_SWATHS_PATH) else []
    return path if any(name.startswith("PRS_") for name in swath_names) else None


def _read_root_scalar(file: HdfFile, attribute_name: str) -> float:
    return file.read_numeric_attribute("", attribute_name)[0]


def _read_grid(file: HdfFile, height: int, width: int) -> Grid:
    # The corner coordinates are those of pixel centres.
    west = _read_root_scalar(file, "Product_ULcorner_easting")
    north = _read_root_scalar(file, "Product_ULcorner_northing")
    east = _read_root_scalar(file, "Product_LRcorner_easting")
    south = _read_root_scalar(file, "Product_LRcorner_northing")
    # They are float32, accurate to 0.5 m; rounding keeps that error out of the pixel size.
    pixel_width = round((east - west) / (width - 1), 1)
    pixel_height = round((north - south) / (height - 1), 1)
    west_edge = west - pixel_width / 2
    north_edge = north + pixel_height / 2
    return Grid(
        height=height,
        width=width,
        transform=Affine(pixel_width, 0, west_edge, 0, -pixel_height, north_edge),
        crs=CRS.from_epsg(int(_read_root_scalar(file, "Epsg_Code"))),
    )


def _read_detector(file: HdfFile, path: Path, detector: str) -> tuple[list[ProductBand], HdfCube]:
    """Return the bands of `detector` ("Vnir" or "Swir") that have a wavelength, and its cube."""
    wavelengths = file.read_numeric_attribute("", f"List_Cw_{detector}")
    fwhms = file.read_numeric_attribute("", f"List_Fwhm_{detector}")
    good_flags = file.read_numeric_attribute("", f"List_Cw_{detector}_Flags")
    min_reflectance = _read_root_scalar(file, f"L2Scale{detector}Min")
    max_reflectance = _read_root_scalar(file, f"L2Scale{detector}Max")
    scale = (max_reflectance - min_reflectance) / _MAX_STORED_VALUE
    band_indices = np.flatnonzero(wavelengths > 0).tolist()
    bands = [
        ProductBand(
            wavelength=wavelengths[index],
            fwhm=fwhms[index],
            is_good=good_flags[index] != 0,
            scale=scale,
            offset=min_reflectance,
        )
        for index in band_indices
    ]
    cube = HdfCube(
        file_path=path,
        dataset_path=f"{_DATA_FIELDS_PATH}/{detector.upper()}_Cube",
        axis_order="ybx",
        band_indices=band_indices,
    )
    return bands, cube


def _read_product(path: Path) -> Product:
    with open_hdf(path) as file:
        if not file.has_path(_DATA_FIELDS_PATH):
            raise UnsupportedLevelError(
                path, actual="a PRISMA product below level 2D", expected="the PRS_L2D_STD_….he5"
            )
        vnir_bands, vnir_cube = _read_detector(file, path, "Vnir")
        swir_bands, swir_cube = _read_detector(file, path, "Swir")
        cube_info = file.get_array_info(vnir_cube.dataset_path)
        height, _, width = cube_info.shape
        grid = _read_grid(file, height, width)
    bands = vnir_bands + swir_bands
    band_order = np.argsort([band.wavelength for band in bands], kind="stable")
    cube_stack = CubeStack(
        cubes=[vnir_cube, swir_cube],
        band_order=band_order,
        dtype=cube_info.dtype,
        chunk_shape=(1, width, len(bands)),
        has_zero_fill=True,
    )
    return Product(
        title="PRISMA L2D reflectance",
        files=[path],
        grid=grid,
        bands=[bands[index] for index in band_order],
        nodata=_MAX_STORED_VALUE,
        pixel_source=cube_stack,
    )


SENSOR = SensorReader(
    name="PRISMA", file_name_pattern=r".*\.he5", find_main_file=_find_main_file, read=_read_product
)
