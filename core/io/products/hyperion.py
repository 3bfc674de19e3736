"""Reader of Hyperion L1T and L1GST radiance: one GeoTIFF per band, and an MTL metadata file."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from .product import (
    BandSource,
    Product,
    ProductBand,
    SensorReader,
    UnsupportedLevelError,
    create_missing_file_error,
    find_sibling_file,
    read_band_stack,
)

# Group 1 is the scene identifier, and group 2 the level suffix.
_FILE_NAME_PATTERN = r"(EO1H\w+?)(?:_(?:B\d{3}|MTL)(_L1T|_L1GST)?\.(?:TIF|TXT)|\.L1R)"
_VNIR_BAND_COUNT = 70
_SWIR_BAND_COUNT = 172
# The product lists no wavelengths. Those of each detector are evenly spaced.
_WAVELENGTHS_NM = np.concatenate(
    [np.linspace(355.59, 1057.68, _VNIR_BAND_COUNT), np.linspace(851.92, 2577.08, _SWIR_BAND_COUNT)]
)
_CALIBRATED_BAND_NUMBERS = sorted(
    [*range(8, 58), *range(77, 225)], key=lambda band_number: _WAVELENGTHS_NM[band_number - 1]
)


def _format_sibling_name(path: Path, component: str, extension: str) -> str:
    """Return the file name of `component`, such as "MTL" or "B008", in the product of `path`."""
    return re.sub(
        _FILE_NAME_PATTERN, rf"\1_{component}\2.{extension}", path.name, flags=re.IGNORECASE
    )


def _find_main_file(path: Path) -> Path:
    if path.suffix.upper() == ".L1R":
        raise UnsupportedLevelError(
            path, actual="Hyperion's level 1R", expected="the L1T product's …_MTL_L1T.TXT"
        )
    metadata_name = _format_sibling_name(path, "MTL", "TXT")
    scene_id = metadata_name.partition("_MTL")[0]
    metadata_path = find_sibling_file(path, re.escape(scene_id) + r"_MTL(_L1T|_L1GST)?\.TXT")
    if metadata_path is None:
        raise create_missing_file_error(path, metadata_name)
    return metadata_path


def _read_product(path: Path) -> Product:
    metadata = dict(re.findall(r'(\w+) *= *"?([^"\r\n]*)', path.read_text("latin-1")))
    paths_by_upper_name = {sibling.name.upper(): sibling for sibling in path.parent.iterdir()}
    band_paths = []
    bands = []
    for band_number in _CALIBRATED_BAND_NUMBERS:
        default_name = _format_sibling_name(path, f"B{band_number:03}", "TIF")
        file_name = metadata.get(f"BAND{band_number}_FILE_NAME", default_name)
        if file_name.upper() not in paths_by_upper_name:
            raise create_missing_file_error(path, file_name)
        band_paths.append(paths_by_upper_name[file_name.upper()])
        detector = "VNIR" if band_number <= _VNIR_BAND_COUNT else "SWIR"
        scale = 1 / float(metadata[f"SCALING_FACTOR_{detector}"])
        bands.append(
            ProductBand(wavelength=_WAVELENGTHS_NM[band_number - 1], fwhm=None, scale=scale)
        )
    grid, first_band_stack = read_band_stack(band_paths[0])
    band_sources = [BandSource(path=str(band_path)) for band_path in band_paths]
    return Product(
        title="Hyperion radiance",
        files=[path, *band_paths],
        grid=grid,
        bands=bands,
        nodata=0,
        pixel_source=replace(first_band_stack, band_sources=band_sources),
    )


SENSOR = SensorReader(
    name="Hyperion",
    file_name_pattern=_FILE_NAME_PATTERN,
    find_main_file=_find_main_file,
    read=_read_product,
)
