"""Decompressed copies of formats that are slow to read repeatedly: gzipped ENVI, JPEG 2000."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import rasterio

from ...engine.resources import process_resource_limits
from ...model.window import PixelWindow
from ...parameters.inputs import RasterSource
from ...runtime.execution import Runtime
from .envi import compute_data_byte_count, decompress_gzip, is_gzipped
from .files import open_dataset
from .temporary_copies import check_disk_space_for_copy

_TIFF_TILE_MULTIPLE_PIXELS = 16  # the TIFF format requires tile sides to be multiples of this


def is_slow_to_decode(dataset: Any) -> bool:
    """Return whether reading a decompressed copy of `dataset` saves time."""
    return is_gzipped(dataset) or bool(compute_required_cache_bytes(dataset))


def compute_required_cache_bytes(dataset: Any) -> int:
    """Return the bytes that a JPEG 2000 `dataset` needs in GDAL's cache; 0 for other formats.

    All bands of a block are decoded together. Unless they fit, decoding is repeated per band.
    """
    if not dataset.driver.startswith("JP2"):
        return 0
    block_height, block_width = dataset.block_shapes[0]
    return block_height * block_width * dataset.count * np.dtype(dataset.dtypes[0]).itemsize


def write_decompressed_copy(dataset: Any, directory: Path, runtime: Runtime) -> str:
    """Write the values of `dataset` uncompressed into `directory`, and return the copy's path."""
    check_disk_space_for_copy(Path(dataset.name).name, compute_data_byte_count(dataset), directory)
    if is_gzipped(dataset):
        return decompress_gzip(dataset, directory, runtime)
    return _decode_to_geotiff(dataset, directory / "scene.tif", runtime)


def _decode_to_geotiff(dataset: Any, copy_path: Path, runtime: Runtime) -> str:
    source = RasterSource(path=dataset.name)
    height, width = dataset.shape
    block_height, block_width = dataset.block_shapes[0]
    raster_window = PixelWindow(top=0, bottom=height, left=0, right=width)
    blocks = list(raster_window.split_into_tiles(block_height, block_width))
    profile = {
        "driver": "GTiff",
        "width": width,
        "height": height,
        "count": dataset.count,
        "dtype": dataset.dtypes[0],
        "interleave": "band",
        "photometric": "minisblack",
    }
    is_valid_tile_shape = (
        block_height % _TIFF_TILE_MULTIPLE_PIXELS == 0
        and block_width % _TIFF_TILE_MULTIPLE_PIXELS == 0
    )
    if len(blocks) > 1 and is_valid_tile_shape:
        profile |= {"tiled": True, "blockysize": block_height, "blockxsize": block_width}
    with rasterio.open(copy_path, "w", **profile) as copy_dataset:
        # The loop is sequential because the decoder is multithreaded.
        for block_index, block in enumerate(blocks):
            runtime.report_progress(block_index / len(blocks))
            copy_dataset.write(
                runtime.call(_decode_block, source, dataset.driver, block),
                window=block.rasterio_ranges,
            )
    return str(copy_path)


def _decode_block(source: RasterSource, driver: str, block: PixelWindow) -> np.ndarray:
    with (
        open_dataset(source, driver) as dataset,
        process_resource_limits.reserve_gdal_cache(compute_required_cache_bytes(dataset)),
    ):
        return dataset.read(window=block.rasterio_ranges)
