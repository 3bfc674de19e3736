"""Reader of EnMAP L2A reflectance: an integer image, with band metadata in an XML file."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path

from . import dlr
from .product import Product, SensorReader

_BAND_TAG_NAMES = dlr.BandTagNames(
    wavelength="wavelengthCenterOfBand", fwhm="FWHMOfBand", gain="GainOfBand", offset="OffsetOfBand"
)
_EMPTY_BAND_MEAN = -1_000_000  # the mean that the metadata lists for a band with only fill values


def _read_product(path: Path) -> Product:
    root = dlr.read_level_2a_metadata(path, "EnMAP")
    empty_band_numbers = {
        element.get("number")
        for element in root.iterfind("product/bandStatistics/bandID")
        if float(element.findtext("mean", "0")) == _EMPTY_BAND_MEAN
    }
    bands = []
    for element in root.iterfind("specific/bandCharacterisation/bandID"):
        band = dlr.parse_band(element, _BAND_TAG_NAMES)
        bands.append(replace(band, is_good=element.get("number") not in empty_band_numbers))
    return dlr.read_product(
        path, "EnMAP", bands, cloud_layer_name="QL_QUALITY_CLOUD", cloud_band_numbers=[1]
    )


SENSOR = SensorReader(
    name="EnMAP",
    file_name_pattern=dlr.FILE_NAME_PATTERN,
    find_main_file=partial(dlr.find_metadata_file, sensor_marker=b"<FWHMOfBand"),
    read=_read_product,
)
