"""Reader of NEON reflectance flight lines and tiles: a BIP cube in the site's HDF5 group."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from rasterio import Affine
from rasterio.crs import CRS

from ...engine.grid import Grid
from .cubes import CubeStack, HdfCube
from .hdf import HdfFile, is_hdf, open_hdf
from .product import Product, ProductBand, SensorReader, UnsupportedLevelError

_CUBE_PATH = "Reflectance/Reflectance_Data"  # relative to the site's group
_DEFAULT_CHUNK_BAND_COUNT = 14


def _list_sites_with(file: HdfFile, relative_path: str) -> list[str]:
    return [site for site in file.list_members("") if file.has_path(f"{site}/{relative_path}")]


def _find_main_file(path: Path) -> Path | None:
    if not is_hdf(path):
        return None
    with open_hdf(path) as file:
        if _list_sites_with(file, _CUBE_PATH) or _list_sites_with(file, "Radiance/Metadata"):
            return path
    return None


def _read_bands(file: HdfFile, site: str) -> list[ProductBand]:
    group_path = f"{site}/Reflectance"
    wavelengths = file.read(f"{group_path}/Metadata/Spectral_Data/Wavelength")
    fwhm_path = f"{group_path}/Metadata/Spectral_Data/FWHM"
    fwhms = file.read(fwhm_path).tolist() if file.has_path(fwhm_path) else [None] * len(wavelengths)
    good_band_mask = np.ones(len(wavelengths), bool)
    for attribute_name in ("Band_Window_1_Nanometers", "Band_Window_2_Nanometers"):
        if file.read_attribute(group_path, attribute_name) is not None:
            bad_start, bad_end = file.read_numeric_attribute(group_path, attribute_name)
            good_band_mask &= (wavelengths < bad_start) | (wavelengths > bad_end)
    scale = 1 / file.read_numeric_attribute(f"{site}/{_CUBE_PATH}", "Scale_Factor")[0]
    return [
        ProductBand(wavelength=wavelength, fwhm=fwhm, is_good=is_good, scale=scale)
        for wavelength, fwhm, is_good in zip(wavelengths, fwhms, good_band_mask, strict=True)
    ]


def _read_grid(file: HdfFile, site: str, height: int, width: int) -> Grid:
    group_path = f"{site}/Reflectance/Metadata/Coordinate_System"
    # As in ENVI: a one-based reference pixel, its corner's map coordinates, and the pixel size.
    map_info = file.read_text(f"{group_path}/Map_Info").split(",")
    column, row, x, y, pixel_width, pixel_height = map(float, map_info[1:7])
    west = x - (column - 1) * pixel_width
    north = y + (row - 1) * pixel_height
    return Grid(
        height=height,
        width=width,
        transform=Affine(pixel_width, 0, west, 0, -pixel_height, north),
        crs=CRS.from_epsg(int(file.read_text(f"{group_path}/EPSG Code"))),
    )


def _read_product(path: Path) -> Product:
    with open_hdf(path) as file:
        sites = _list_sites_with(file, _CUBE_PATH)
        if not sites:
            raise UnsupportedLevelError(
                path, actual="NEON's radiance", expected="the …_reflectance.h5"
            )
        site = sites[0]
        cube_path = f"{site}/{_CUBE_PATH}"
        cube_info = file.get_array_info(cube_path)
        height, width, band_count = cube_info.shape
        bands = _read_bands(file, site)
        grid = _read_grid(file, site, height, width)
        nodata = file.read_numeric_attribute(cube_path, "Data_Ignore_Value")[0]
    if len(bands) != band_count:
        raise ValueError(f"it has {len(bands)} wavelengths for {band_count} bands")
    # If GDAL reports no chunk shape, assume the worst case: since 2022, chunks span whole bands.
    chunk_shape = cube_info.chunk_shape or (height, width, _DEFAULT_CHUNK_BAND_COUNT)
    chunk_height, chunk_width, chunk_band_count = chunk_shape
    cube = HdfCube(
        file_path=path, dataset_path=cube_path, axis_order="yxb", band_indices=range(band_count)
    )
    cube_stack = CubeStack(
        cubes=[cube],
        band_order=np.arange(band_count),
        dtype=cube_info.dtype,
        chunk_shape=(chunk_height, chunk_width, chunk_band_count),
    )
    return Product(
        title="NEON reflectance",
        files=[path],
        grid=grid,
        bands=bands,
        nodata=nodata,
        pixel_source=cube_stack,
    )


SENSOR = SensorReader(
    name="NEON", file_name_pattern=r".*\.h5", find_main_file=_find_main_file, read=_read_product
)
