"""Reader of DESIS L2A reflectance: the file layout of EnMAP, with different XML tags."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from . import dlr
from .product import Product, SensorReader

_BAND_TAG_NAMES = dlr.BandTagNames(
    wavelength="wavelengthCenterOfBand",
    fwhm="wavelengthWidthOfBand",
    gain="gainOfBand",
    offset="offsetOfBand",
)
_CLOUD_BAND_NUMBERS = (6, 7)  # cloud over land, and over water


def _read_product(path: Path) -> Product:
    root = dlr.read_level_2a_metadata(path, "DESIS")
    band_elements = root.iterfind(".//bandCharacterisation/band")
    bands = [dlr.parse_band(element, _BAND_TAG_NAMES) for element in band_elements]
    return dlr.read_product(
        path,
        "DESIS",
        bands,
        cloud_layer_name="QL_QUALITY-2",
        cloud_band_numbers=_CLOUD_BAND_NUMBERS,
    )


SENSOR = SensorReader(
    name="DESIS",
    file_name_pattern=dlr.FILE_NAME_PATTERN,
    find_main_file=partial(dlr.find_metadata_file, sensor_marker=b"<wavelengthWidthOfBand"),
    read=_read_product,
)
