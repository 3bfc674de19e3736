"""Reader of Tanager orthorectified surface reflectance: a band-sequential HDF-EOS grid."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
from rasterio import Affine
from rasterio.crs import CRS

from ...engine.grid import Grid
from .cubes import CubeStack, HdfCube
from .hdf import HdfFile, is_hdf, open_hdf
from .product import (
    BandSource,
    BandStack,
    Product,
    ProductBand,
    SensorReader,
    UnsupportedLevelError,
    read_band_stack,
)

_GRID_PATH = "HDFEOS/GRIDS/HYP"
_CUBE_PATH = f"{_GRID_PATH}/Data Fields/surface_reflectance"
_CLOUD_MASK_PATH = f"{_GRID_PATH}/Data Fields/beta_cloud_mask"
_FILL_VALUE = -9999
_WINDOW_SIDE_PIXELS = 64


def _find_main_file(path: Path) -> Path | None:
    if not is_hdf(path):
        return None
    with open_hdf(path) as file:
        return path if file.has_path(_GRID_PATH) or file.has_path("HDFEOS/SWATHS/HYP") else None


def _read_bands(file: HdfFile) -> list[ProductBand]:
    wavelengths = file.read_numeric_attribute(_CUBE_PATH, "wavelengths")
    fwhms = file.read_numeric_attribute(_CUBE_PATH, "fwhm")
    good_flags = file.read_numeric_attribute(_CUBE_PATH, "good_wavelengths")
    return [
        ProductBand(wavelength=wavelength, fwhm=fwhm, is_good=good_flag == 1)
        for wavelength, fwhm, good_flag in zip(wavelengths, fwhms, good_flags, strict=True)
    ]


def _read_grid(file: HdfFile) -> Grid:
    _, height, width = file.get_array_info(_CUBE_PATH).shape
    structure_metadata = file.read_text("HDFEOS INFORMATION/StructMetadata.0")
    corners = dict(re.findall(r"(\w+)Mtrs=\((.*?)\)", structure_metadata))
    west, north = map(float, corners["UpperLeftPoint"].split(","))
    east, south = map(float, corners["LowerRight"].split(","))
    return Grid(
        height=height,
        width=width,
        transform=Affine((east - west) / width, 0, west, 0, (south - north) / height, north),
        crs=CRS.from_epsg(int(file.read_numeric_attribute(_GRID_PATH, "epsg_code")[0])),
    )


def _format_subdataset_name(path: Path, dataset_path: str) -> str:
    return f'HDF5:"{path}"://{dataset_path.replace(" ", "_")}'


def _create_cube_stack(
    path: Path, band_count: int, dtype: np.dtype, *, has_cloud_mask: bool
) -> CubeStack:
    cube = HdfCube(
        file_path=path, dataset_path=_CUBE_PATH, axis_order="byx", band_indices=range(band_count)
    )
    cloud_cube = None
    if has_cloud_mask:
        cloud_cube = HdfCube(
            file_path=path, dataset_path=_CLOUD_MASK_PATH, axis_order="yx", band_indices=[0]
        )
    return CubeStack(
        cubes=[cube],
        band_order=np.arange(band_count),
        dtype=dtype,
        chunk_shape=(_WINDOW_SIDE_PIXELS, _WINDOW_SIDE_PIXELS, band_count),
        cloud_cube=cloud_cube,
    )


def _read_subdataset_stack(path: Path, *, has_cloud_mask: bool) -> BandStack:
    _, band_stack = read_band_stack(_format_subdataset_name(path, _CUBE_PATH))
    if not has_cloud_mask:
        return band_stack
    cloud_source = BandSource(path=_format_subdataset_name(path, _CLOUD_MASK_PATH))
    return replace(band_stack, cloud_sources=[cloud_source])


def _read_product(path: Path) -> Product:
    with open_hdf(path) as file:
        if not file.has_path(_CUBE_PATH):
            actual = (
                "Tanager's radiance" if file.has_path(_GRID_PATH) else "a basic Tanager product"
            )
            raise UnsupportedLevelError(path, actual=actual, expected="the …_ortho_sr_hdf5.h5")
        bands = _read_bands(file)
        grid = _read_grid(file)
        has_cloud_mask = file.has_path(_CLOUD_MASK_PATH)
        dtype = file.get_array_info(_CUBE_PATH).dtype
    pixel_source: BandStack | CubeStack
    if '"' in str(path):  # the name of a GDAL subdataset cannot contain a double quote
        pixel_source = _create_cube_stack(path, len(bands), dtype, has_cloud_mask=has_cloud_mask)
    else:
        pixel_source = _read_subdataset_stack(path, has_cloud_mask=has_cloud_mask)
    return Product(
        title="Tanager reflectance",
        files=[path],
        grid=grid,
        bands=bands,
        nodata=_FILL_VALUE,
        pixel_source=pixel_source,
    )


SENSOR = SensorReader(
    name="Tanager", file_name_pattern=r".*\.h5", find_main_file=_find_main_file, read=_read_product
)
