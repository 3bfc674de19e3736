"""Synthetic products in each sensor's file layout, for the tests and the benchmarks.

Each writer takes a directory and a `SyntheticScene`, and returns the product's main file.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import rasterio
from rasterio.crs import CRS

EPSG_CODE = 32633
_WEST_METRES = 400_000
_NORTH_METRES = 5_800_000
TRANSFORM = rasterio.Affine(10, 0, _WEST_METRES, 0, -10, _NORTH_METRES)
_FWHM_NANOMETRES = 8.5  # of every band
_BAD_RANGE_NANOMETRES = (1340, 1445)

_REFLECTANCE_SCALE = 10_000
_HYPERION_BAND_COUNT = 242


class SyntheticScene:
    """A (rows, columns, bands) `cube` of reflectance × 10,000, with NoData and cloud masks."""

    def __init__(self, cube: np.ndarray) -> None:
        self.cube = cube.astype(np.int16)
        self.row_count, self.column_count, self.band_count = cube.shape
        self.wavelengths = np.linspace(420, 2400, self.band_count).round(2)
        self.fwhm = np.full(self.band_count, _FWHM_NANOMETRES)
        bad_start, bad_end = _BAD_RANGE_NANOMETRES
        self.good_band_mask = (self.wavelengths < bad_start) | (self.wavelengths > bad_end)
        self.nodata_mask = np.zeros((self.row_count, self.column_count), bool)
        self.nodata_mask[:3, :5] = True
        self.cloud_mask = np.zeros((self.row_count, self.column_count), bool)
        self.cloud_mask[20:24, 30:36] = True

    def to_int16(self, fill_value: int) -> np.ndarray:
        """Return the cube with `fill_value` in the NoData pixels."""
        return np.where(self.nodata_mask[..., None], np.int16(fill_value), self.cube)

    def to_reflectance(self) -> np.ndarray:
        """Return float32 reflectance, with -0.01 in the bad bands and -9999 as NoData."""
        reflectance = self.cube / np.float32(_REFLECTANCE_SCALE)
        reflectance[..., ~self.good_band_mask] = -0.01
        reflectance[self.nodata_mask] = -9999
        return reflectance


def _write_geotiff(path: Path, image: np.ndarray, **creation_options: Any) -> None:
    cube = np.atleast_3d(image)
    row_count, column_count, band_count = cube.shape
    with rasterio.open(
        path,
        "w",
        driver="GTiff",
        width=column_count,
        height=row_count,
        count=band_count,
        crs=f"EPSG:{EPSG_CODE}",
        transform=TRANSFORM,
        dtype=cube.dtype,
        **creation_options,
    ) as dataset:
        dataset.write(cube.transpose(2, 0, 1))


def _format_xml(name: str, content: object, attributes: str = "") -> str:
    return f"<{name}{attributes}>{content}</{name}>"


def write_emit(directory: Path, scene: SyntheticScene) -> Path:
    """Write an EMIT L2A product. The swath runs west, so the lookup table must rotate it."""
    path = directory / "EMIT_L2A_RFL_001_20230101T000000_2300101_001.nc"
    rows, columns = np.indices(scene.nodata_mask.shape, np.int32)
    valid_mask = (rows > 0) | (columns > 0)
    with h5py.File(path, "w") as file:
        file.attrs["geotransform"] = TRANSFORM.to_gdal()
        file.attrs["spatial_ref"] = np.bytes_(CRS.from_epsg(EPSG_CODE).to_wkt())
        file["reflectance"] = np.rot90(scene.to_reflectance())
        file["location/glt_y"] = (scene.column_count - columns) * valid_mask
        file["location/glt_x"] = (rows + 1) * valid_mask
        file["sensor_band_parameters/wavelengths"] = scene.wavelengths.astype("f4")
        file["sensor_band_parameters/fwhm"] = scene.fwhm.astype("f4")
        file["sensor_band_parameters/good_wavelengths"] = scene.good_band_mask.astype("u1")
    with h5py.File(directory / path.name.replace("RFL", "MASK"), "w") as file:
        file["mask"] = np.rot90(np.dstack([scene.cloud_mask, ~scene.cloud_mask])).astype("f4")
        file["location/glt_y"] = rows
    return path


def write_enmap(directory: Path, scene: SyntheticScene) -> Path:
    """Write an EnMAP L2A product. Its band statistics mark the bad bands."""
    name = "ENMAP01-____L2A-DT0000000001_20230101T000000Z_001_V010400_20230102T000000Z"
    cube = scene.to_int16(-32768)
    cube[..., ~scene.good_band_mask] = -32768
    _write_geotiff(directory / f"{name}-SPECTRAL_IMAGE.TIF", cube)
    _write_geotiff(directory / f"{name}-QL_QUALITY_CLOUD.TIF", scene.cloud_mask.astype("u1"))
    bands_xml = ""
    statistics_xml = ""
    for index, wavelength in enumerate(scene.wavelengths):
        band_xml = _format_xml("wavelengthCenterOfBand", wavelength) + _format_xml(
            "FWHMOfBand", _FWHM_NANOMETRES
        )
        band_xml += _format_xml("GainOfBand", 0.0001) + _format_xml("OffsetOfBand", 0)
        number_attribute = f' number="{index + 1}"'
        bands_xml += _format_xml("bandID", band_xml, number_attribute)
        mean = 0.3 if scene.good_band_mask[index] else -1000000
        statistics_xml += _format_xml("bandID", _format_xml("mean", mean), number_attribute)
    metadata = _format_xml("base", _format_xml("level", "L2A"))
    metadata += _format_xml("product", _format_xml("bandStatistics", statistics_xml))
    metadata += _format_xml("specific", _format_xml("bandCharacterisation", bands_xml))
    path = directory / f"{name}-METADATA.XML"
    path.write_text(_format_xml("level_X", metadata))
    return path


def write_prisma(directory: Path, scene: SyntheticScene) -> Path:
    """Write a PRISMA L2D product. Bands alternate between two detectors with different scales."""
    path = directory / "PRS_L2D_STD_20230101000000_20230101000004_0001.he5"
    corners = {"UL": (0.5, 0.5), "LR": (scene.column_count - 0.5, scene.row_count - 0.5)}
    with h5py.File(path, "w") as file:
        file.attrs["Epsg_Code"] = np.uint32(EPSG_CODE)
        for corner, pixel in corners.items():
            for axis, value in zip(("easting", "northing"), TRANSFORM * pixel, strict=True):
                file.attrs[f"Product_{corner}corner_{axis}"] = np.float32(value)
        for first_band, detector, low, high in ((0, "Vnir", 0, 1), (1, "Swir", -0.1, 0.8)):
            band_indices = np.arange(first_band, scene.band_count, 2)[::-1]
            values = scene.cube[..., band_indices] / np.float32(_REFLECTANCE_SCALE)
            stored = np.rint((values - low) / (high - low) * 65535).astype("u2")
            stored[scene.nodata_mask] = 0
            # The layout is (rows, bands, columns), and the first band is unused.
            stored = np.pad(stored.transpose(0, 2, 1), ((0, 0), (1, 0), (0, 0)))
            file[f"HDFEOS/SWATHS/PRS_L2D_HCO/Data Fields/{detector.upper()}_Cube"] = stored
            file.attrs[f"List_Cw_{detector}"] = np.r_[0, scene.wavelengths[band_indices]].astype(
                "f4"
            )
            file.attrs[f"List_Fwhm_{detector}"] = np.r_[0, scene.fwhm[band_indices]].astype("f4")
            file.attrs[f"List_Cw_{detector}_Flags"] = np.r_[
                0, scene.good_band_mask[band_indices]
            ].astype("u1")
            file.attrs[f"L2Scale{detector}Min"] = low
            file.attrs[f"L2Scale{detector}Max"] = high
    return path


def write_neon(
    directory: Path, scene: SyntheticScene, chunks: tuple[int, int, int] | None = None
) -> Path:
    """Write a NEON tile with HDF5 chunks of shape `chunks`; by default, one band each."""
    path = directory / "NEON_D01_HARV_DP3_400000_5799000_reflectance.h5"
    with h5py.File(path, "w") as file:
        group = file.create_group("HARV/Reflectance")
        group.attrs["Band_Window_1_Nanometers"] = _BAD_RANGE_NANOMETRES
        chunks = chunks or (scene.row_count, scene.column_count, 1)
        cube = group.create_dataset(
            "Reflectance_Data", data=scene.to_int16(-9999), chunks=chunks, compression=1
        )
        cube.attrs.update(Scale_Factor=10_000.0, Data_Ignore_Value=-9999.0)
        group["Metadata/Spectral_Data/Wavelength"] = scene.wavelengths
        group["Metadata/Spectral_Data/FWHM"] = scene.fwhm
        group["Metadata/Coordinate_System/EPSG Code"] = str(EPSG_CODE)
        group["Metadata/Coordinate_System/Map_Info"] = (
            f"UTM, 1, 1, {_WEST_METRES}, {_NORTH_METRES}, 10, 10, 33"
        )
    return path


def write_tanager(directory: Path, scene: SyntheticScene) -> Path:
    """Write an orthorectified Tanager surface reflectance product."""
    path = directory / "20250101_000000_00_4001_ortho_sr_hdf5.h5"
    east, south = TRANSFORM * (scene.column_count, scene.row_count)
    with h5py.File(path, "w") as file:
        grid = file.create_group("HDFEOS/GRIDS/HYP")
        grid.attrs["epsg_code"] = EPSG_CODE
        cube = grid.create_dataset(
            "Data Fields/surface_reflectance",
            data=scene.to_reflectance().transpose(2, 0, 1),
            chunks=(14, 42, 49),
            compression=1,
        )
        good_band_flags = scene.good_band_mask.astype("u1")
        cube.attrs.update(
            wavelengths=scene.wavelengths, fwhm=scene.fwhm, good_wavelengths=good_band_flags
        )
        grid["Data Fields/beta_cloud_mask"] = scene.cloud_mask.astype("u1")
        corners = f"UpperLeftPointMtrs=({_WEST_METRES},{_NORTH_METRES})\n"
        corners += f"LowerRightMtrs=({east},{south})\nEND\n"
        file["HDFEOS INFORMATION/StructMetadata.0"] = np.bytes_(corners)
    return path


def write_desis(directory: Path, scene: SyntheticScene) -> Path:
    """Write a DESIS L2A product. The cloud mask is split between two quality bands."""
    name = "DESIS-HSI-L2A-DT0000000001_001-20230101T000000-V0220"
    _write_geotiff(directory / f"{name}-SPECTRAL_IMAGE.tif", scene.to_int16(-32768), compress="lzw")
    quality = np.zeros((scene.row_count, scene.column_count, 10), "u1")
    quality[..., 1] = ~scene.cloud_mask
    quality[::2, :, 5] = scene.cloud_mask[::2]
    quality[1::2, :, 6] = scene.cloud_mask[1::2]
    _write_geotiff(directory / f"{name}-QL_QUALITY-2.tif", quality, compress="lzw")
    shared_xml = _format_xml("wavelengthWidthOfBand", _FWHM_NANOMETRES)
    shared_xml += _format_xml("gainOfBand", 1e-4) + _format_xml("offsetOfBand", 0)
    bands_xml = ""
    for wavelength in scene.wavelengths:
        bands_xml += _format_xml(
            "band", _format_xml("wavelengthCenterOfBand", wavelength) + shared_xml
        )
    metadata = _format_xml("base", _format_xml("level", "L2A"))
    metadata += _format_xml("specific", _format_xml("bandCharacterisation", bands_xml))
    path = directory / f"{name}-METADATA.xml"
    path.write_text(_format_xml("hsi_doc", metadata))
    return path


def write_hyperion(directory: Path, scene: SyntheticScene) -> Path:
    """Write a Hyperion L1T product, whose 242 bands cycle through those of `scene`."""
    name = "EO1H1930232003001110KZ"
    cube = scene.to_int16(0)
    for index in range(_HYPERION_BAND_COUNT):
        _write_geotiff(
            directory / f"{name}_B{index + 1:03}_L1T.TIF", cube[..., index % scene.band_count]
        )
    metadata = "SCALING_FACTOR_VNIR = 40\nSCALING_FACTOR_SWIR = 80\nEND\n"
    path = directory / f"{name}_MTL_L1T.TXT"
    path.write_text(metadata)
    return path


PRODUCT_WRITERS: dict[str, Callable[[Path, SyntheticScene], Path]] = {
    "emit": write_emit,
    "enmap": write_enmap,
    "prisma": write_prisma,
    "neon": write_neon,
    "tanager": write_tanager,
    "desis": write_desis,
    "hyperion": write_hyperion,
}
