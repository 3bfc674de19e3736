"""The data region of a mostly empty raster, derived from its metadata without reading pixels."""

from __future__ import annotations

import math
import os
from typing import Any

import numpy as np
from rasterio.enums import Interleaving

from ...engine.region import Region
from ...model.window import PixelWindow
from ..safe_xml import Element, parse_xml

_MAX_PROBED_BANDS = 5  # of a band-interleaved file, in which each band has separate blocks
_MIN_SPARSE_PIXELS = 4_000_000  # reading a smaller GeoTIFF is faster than probing its blocks
_MIN_SPARSE_VALUES_PER_BYTE = 4


def read_extent(dataset: Any) -> Region | None:
    """Return the region of a VRT's sources, or of a sparse GeoTIFF's written blocks.

    Return None unless that region is non-empty and covers less than half of `dataset`.
    """
    raster_window = PixelWindow(top=0, bottom=dataset.height, left=0, right=dataset.width)
    if dataset.driver == "VRT":
        region = _read_vrt_source_region(dataset, raster_window)
    elif dataset.driver == "GTiff":
        region = _read_written_block_region(dataset, raster_window)
    else:
        return None
    if region and 0 < 2 * region.pixel_count < raster_window.pixel_count:
        return region
    return None


def _read_vrt_source_region(dataset: Any, raster_window: PixelWindow) -> Region | None:
    root = parse_xml(dataset.tags(ns="xml:VRT").get("xml:VRT", "<no/>"))
    windows = []
    for band in root.findall("VRTRasterBand"):
        if band.get("subClass", "VRTSourcedRasterBand") != "VRTSourcedRasterBand":
            return None  # warped, raw or derived bands may have data anywhere
        for element in band:
            if not element.tag.endswith("Source"):
                continue
            rectangle = element.find("DstRect")
            if rectangle is None:
                return None
            windows.append(_parse_enclosing_window(rectangle).intersect(raster_window))
    return Region(windows)


def _parse_enclosing_window(rectangle: Element) -> PixelWindow:
    left = float(rectangle.attrib["xOff"])
    top = float(rectangle.attrib["yOff"])
    width = float(rectangle.attrib["xSize"])
    height = float(rectangle.attrib["ySize"])
    return PixelWindow(
        top=math.floor(top),
        bottom=math.ceil(top + height),
        left=math.floor(left),
        right=math.ceil(left + width),
    )


def _read_written_block_region(dataset: Any, raster_window: PixelWindow) -> Region | None:
    if raster_window.pixel_count < _MIN_SPARSE_PIXELS:
        return None
    if dataset.nodata is None or not os.path.isfile(dataset.name):
        return None
    value_count = raster_window.pixel_count * dataset.count
    if os.path.getsize(dataset.name) > value_count // _MIN_SPARSE_VALUES_PER_BYTE:
        return None
    if dataset.interleaving is Interleaving.pixel:
        band_numbers = [1]
    else:
        band_step = dataset.count // _MAX_PROBED_BANDS + 1
        band_numbers = dataset.indexes[::band_step]
    block_height, block_width = dataset.block_shapes[0]
    block_row_count = math.ceil(dataset.height / block_height)
    block_column_count = math.ceil(dataset.width / block_width)
    is_written = np.zeros((block_row_count, block_column_count), bool)
    for block_row, block_column in np.ndindex(is_written.shape):
        tag_name = f"BLOCK_OFFSET_{block_column}_{block_row}"
        is_written[block_row, block_column] = any(
            dataset.get_tag_item(tag_name, "TIFF", band_number) for band_number in band_numbers
        )
    return Region.from_cell_mask(is_written, block_height, block_width, raster_window)
