"""Reader of EMIT L2A reflectance: a netCDF swath, with a geometry lookup table (GLT)."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np
from rasterio import Affine
from rasterio.crs import CRS

from ...engine.grid import Grid
from .cubes import CubeStack, HdfCube
from .hdf import HdfFile, is_hdf, open_hdf
from .product import (
    Product,
    ProductBand,
    SensorReader,
    UnsupportedLevelError,
    create_missing_file_error,
    find_sibling_file,
)

_CUBE_PATH = "reflectance"
_BAND_GROUP_PATH = "sensor_band_parameters"
_GLT_ROW_PATH = "location/glt_y"
_GLT_COLUMN_PATH = "location/glt_x"
_FILL_VALUE = -9999
_BAD_BAND_VALUE = np.float32(-0.01)
_CLOUD_BAND_INDEX = 0  # in the MASK file
# The swath is rotated relative to the map, so square map windows read the least of it.
_WINDOW_SIDE_PIXELS = 128


def _find_main_file(path: Path) -> Path | None:
    reflectance_name = re.sub("L2A_(MASK|RFLUNCERT)_", "L2A_RFL_", path.name)
    if reflectance_name != path.name:
        reflectance_path = find_sibling_file(path, re.escape(reflectance_name))
        if reflectance_path is None:
            raise create_missing_file_error(path, reflectance_name)
        return reflectance_path
    if not is_hdf(path):
        return None
    with open_hdf(path) as file:
        return path if file.has_path(_GLT_ROW_PATH) else None


def _read_good_band_mask(file: HdfFile) -> np.ndarray:
    flags_path = f"{_BAND_GROUP_PATH}/good_wavelengths"
    if file.has_path(flags_path):
        return file.read(flags_path) == 1
    # Early files have no flags, but their bad bands are constant. Test the middle column.
    height, width, band_count = file.get_array_info(_CUBE_PATH).shape
    middle_column = slice(width // 2, width // 2 + 1)
    spectra = file.read(_CUBE_PATH, [slice(0, height), middle_column, slice(0, band_count)])[:, 0]
    is_bad_value = np.isclose(spectra, _BAD_BAND_VALUE)
    has_no_measurement = (is_bad_value | (spectra == _FILL_VALUE)).all(axis=0)
    return ~(is_bad_value.any(axis=0) & has_no_measurement)


def _read_bands(file: HdfFile) -> list[ProductBand]:
    wavelengths = file.read(f"{_BAND_GROUP_PATH}/wavelengths")
    fwhms = file.read(f"{_BAND_GROUP_PATH}/fwhm")
    good_band_mask = _read_good_band_mask(file)
    return [
        ProductBand(wavelength=wavelength, fwhm=fwhm, is_good=is_good)
        for wavelength, fwhm, is_good in zip(wavelengths, fwhms, good_band_mask, strict=True)
    ]


def _read_grid(file: HdfFile) -> Grid:
    height, width = file.get_array_info(_GLT_ROW_PATH).shape
    return Grid(
        height=height,
        width=width,
        transform=Affine.from_gdal(*file.read_numeric_attribute("", "geotransform")),
        crs=CRS.from_wkt(file.read_text("", "spatial_ref")),
    )


def _read_product(path: Path) -> Product:
    with open_hdf(path) as file:
        if not file.has_path(_CUBE_PATH):
            raise UnsupportedLevelError(
                path, actual="an EMIT file without reflectance", expected="the EMIT_L2A_RFL_….nc"
            )
        bands = _read_bands(file)
        grid = _read_grid(file)
        dtype = file.get_array_info(_CUBE_PATH).dtype
    if "L2A_RFL_" in path.name:
        mask_name = path.name.replace("L2A_RFL_", "L2A_MASK_")
    else:
        mask_name = "EMIT_L2A_MASK_….nc"
    mask_path = find_sibling_file(path, re.escape(mask_name))
    files = [path]
    cloud_cube = None
    if mask_path is not None:
        files.append(mask_path)
        cloud_cube = HdfCube(
            file_path=mask_path,
            dataset_path="mask",
            axis_order="yxb",
            band_indices=[_CLOUD_BAND_INDEX],
        )
    cube = HdfCube(
        file_path=path, dataset_path=_CUBE_PATH, axis_order="yxb", band_indices=range(len(bands))
    )
    cube_stack = CubeStack(
        cubes=[cube],
        band_order=np.arange(len(bands)),
        dtype=dtype,
        chunk_shape=(_WINDOW_SIDE_PIXELS, _WINDOW_SIDE_PIXELS, len(bands)),
        lookup_table_paths=(_GLT_ROW_PATH, _GLT_COLUMN_PATH),
        cloud_cube=cloud_cube,
    )
    return Product(
        title="EMIT L2A reflectance",
        files=files,
        grid=grid,
        bands=bands,
        nodata=_FILL_VALUE,
        pixel_source=cube_stack,
        missing_cloud_file=mask_name if mask_path is None else "",
    )


SENSOR = SensorReader(
    name="EMIT", file_name_pattern=r".*\.nc", find_main_file=_find_main_file, read=_read_product
)
