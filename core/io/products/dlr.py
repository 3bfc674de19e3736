"""The layout of DLR's EnMAP and DESIS products: an image, XML metadata and quality layers."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..safe_xml import Element, parse_xml
from .product import (
    Product,
    ProductBand,
    UnsupportedLevelError,
    create_missing_file_error,
    find_sibling_file,
    read_band_stack,
)

# Group 1 is the prefix that all files of a product share.
FILE_NAME_PATTERN = (
    r"(.*?)((METADATA|HISTORY)\.xml|(SPECTRAL_IMAGE(_VNIR|_SWIR)?|QL_(QUALITY|PIXELMASK|VNIR|SWIR)"
    r"[\w-]*)(_COG)?\.(tiff?|hdr|bsq|bil|bip|jp2))"
)
_IMAGE_SUFFIX_PATTERN = r"(_COG)?\.(tiff?|bsq|bil|bip|jp2)"
_FILL_VALUE = -32768  # regardless of backgroundValue in the metadata


@dataclass(frozen=True, kw_only=True)
class BandTagNames:
    """The names of the XML elements that describe a band, which differ between sensors."""

    wavelength: str
    fwhm: str
    gain: str
    offset: str


def _get_product_prefix(path: Path) -> str:
    return re.sub(f"^{FILE_NAME_PATTERN}$", r"\1", path.name, flags=re.IGNORECASE)


def is_spectral_image(path: Path) -> bool:
    """Return whether `path` is named as a product's image, which is also a standalone raster."""
    return bool(re.search(r"SPECTRAL_IMAGE(_VNIR|_SWIR)?(_COG)?\.\w+$", path.name, re.IGNORECASE))


def find_metadata_file(path: Path, sensor_marker: bytes) -> Path | None:
    """Return the XML file of the product that `path` belongs to, if it contains `sensor_marker`."""
    prefix = _get_product_prefix(path)
    metadata_path = find_sibling_file(path, re.escape(prefix) + r"METADATA\.XML")
    if metadata_path is None:
        # An unrelated file may be named spectral_image.tif, but rarely in DLR's upper case.
        if path.stem.isupper():
            raise create_missing_file_error(path, f"{prefix}METADATA.XML")
        return None
    return metadata_path if sensor_marker in metadata_path.read_bytes() else None


def read_level_2a_metadata(path: Path, sensor_name: str) -> Element:
    """Return the root of the XML file `path`; raise `UnsupportedLevelError` unless it is L2A."""
    root = parse_xml(path.read_bytes())
    level = (root.findtext("base/level") or "L2A").strip()
    if level != "L2A":
        raise UnsupportedLevelError(
            path, actual=f"{sensor_name}'s level {level}", expected="the L2A product's METADATA.XML"
        )
    return root


def parse_band(element: Element, tag_names: BandTagNames) -> ProductBand:
    """Return the band that the children of `element` with `tag_names` describe."""

    def parse_child(tag_name: str) -> float:
        # With this default, the ValueError for a missing element names that element.
        return float(element.findtext(tag_name, default=tag_name))

    return ProductBand(
        wavelength=parse_child(tag_names.wavelength),
        fwhm=parse_child(tag_names.fwhm),
        scale=parse_child(tag_names.gain),
        offset=parse_child(tag_names.offset),
    )


def read_product(
    metadata_path: Path,
    sensor_name: str,
    bands: Sequence[ProductBand],
    *,
    cloud_layer_name: str,
    cloud_band_numbers: Sequence[int],
) -> Product:
    """Return the product whose image is in the directory of `metadata_path`.

    The one-based `cloud_band_numbers` of the quality layer `cloud_layer_name` mask the clouds.
    """
    prefix = _get_product_prefix(metadata_path)
    image_path = _find_image_file(metadata_path, prefix + "SPECTRAL_IMAGE")
    quality_path = _find_image_file(metadata_path, prefix + cloud_layer_name)
    if image_path is None:
        raise create_missing_file_error(metadata_path, f"{prefix}SPECTRAL_IMAGE.TIF")
    grid, band_stack = read_band_stack(image_path)
    if len(band_stack.band_sources) != len(bands):
        raise ValueError(
            f"it lists {len(bands)} bands, and {image_path.name} has {len(band_stack.band_sources)}"
        )
    files = [metadata_path, image_path]
    missing_cloud_file = ""
    if quality_path is None:
        missing_cloud_file = f"{prefix}{cloud_layer_name}.TIF"
    else:
        quality_grid, quality_stack = read_band_stack(quality_path)
        if not quality_grid.is_aligned_with(grid):
            raise ValueError(f"{quality_path.name} and {image_path.name} lie on different grids")
        cloud_sources = [quality_stack.band_sources[number - 1] for number in cloud_band_numbers]
        band_stack = replace(band_stack, cloud_sources=cloud_sources)
        files.append(quality_path)
    return Product(
        title=f"{sensor_name} L2A reflectance",
        files=files,
        grid=grid,
        bands=bands,
        nodata=_FILL_VALUE,
        pixel_source=band_stack,
        missing_cloud_file=missing_cloud_file,
    )


def _find_image_file(metadata_path: Path, stem: str) -> Path | None:
    return find_sibling_file(metadata_path, re.escape(stem) + _IMAGE_SUFFIX_PATTERN)
