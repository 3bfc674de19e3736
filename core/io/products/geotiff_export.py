"""Copying a product to a GeoTIFF, for products that a VRT cannot reference."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import rasterio

from ...engine.io_errors import translate_write_errors
from ...engine.scene import Scene
from ...model.window import PixelWindow
from ...runtime.execution import Runtime
from ..rasters.files import get_block_end_offset
from ..rasters.temporary_copies import check_disk_space_for_copy
from .cubes import CubeStack, gather_band_major
from .product import Product

_SLAB_BYTES = 16_000_000
_IN_FLIGHT_BYTES = 200_000_000
_VERIFIED_SLAB_COUNT = 32  # more than GDAL buffers until it closes a file
_STRIP_ROWS = 16


@dataclass(frozen=True, kw_only=True)
class _Slab:
    """The window and bands that one task reads, like an HDF5 hyperslab."""

    window: PixelWindow
    band_indices: np.ndarray


def write_product_geotiff(product: Product, scene: Scene, path: Path, runtime: Runtime) -> None:
    """Write `scene`, the scene of `product`, to the GeoTIFF `path`.

    The file is band-interleaved, which renders fastest, and uncompressed, which writes fastest.
    """
    slab_height, slab_width, slab_band_count = _compute_slab_shape(product, scene)
    value_bytes = scene.layout.dtype.itemsize
    required_bytes = scene.grid.window.pixel_count * scene.band_count * value_bytes
    block_options: dict[str, int]
    if slab_width < scene.grid.width:
        block_options = {"tiled": True, "blockysize": slab_height, "blockxsize": slab_width}
        required_bytes //= 2  # tiles outside a swath are never written
    else:
        block_options = {"blockysize": _STRIP_ROWS}
    check_disk_space_for_copy(scene.name, required_bytes, path.parent)

    slabs = _split_into_slabs(scene, slab_height, slab_width, slab_band_count)
    slab_bytes = slab_height * slab_width * slab_band_count * value_bytes
    max_pending_count = min(max(_IN_FLIGHT_BYTES // slab_bytes, 1), 2 * runtime.thread_count)
    read_slab = partial(_read_slab, scene, product.nodata)
    last_written_slabs: deque[_Slab] = deque(maxlen=_VERIFIED_SLAB_COUNT)
    with translate_write_errors(path), rasterio.Env(GDAL_PAM_ENABLED="NO"):
        with rasterio.open(
            path,
            "w",
            driver="GTiff",
            count=scene.band_count,
            dtype=scene.layout.dtype,
            nodata=product.nodata,
            interleave="band",
            photometric="minisblack",
            bigtiff="if_safer",
            sparse_ok=True,
            **block_options,
            **scene.grid.to_profile(),
        ) as dataset:
            _write_band_metadata(dataset, product, scene)
            slab_values = runtime.map(read_slab, slabs, in_flight=max_pending_count)
            for values, slab in zip(slab_values, slabs, strict=True):
                if values is None:
                    continue  # unwritten blocks use no disk space, and are read as NoData
                band_numbers = (slab.band_indices + 1).tolist()
                dataset.write(values, band_numbers, window=slab.window.rasterio_ranges)
                last_written_slabs.append(slab)
        _check_slabs_written(path, last_written_slabs)


def _compute_slab_shape(product: Product, scene: Scene) -> tuple[int, int, int]:
    """Return (rows, columns, bands) per read, in whole chunks so that each is decompressed once."""
    pixel_source = product.pixel_source
    width = scene.grid.width
    if not isinstance(pixel_source, CubeStack):
        return scene.compute_tile_shape()[0], width, scene.band_count
    if pixel_source.lookup_table_paths:
        return pixel_source.chunk_shape
    chunk_height, _, chunk_band_count = pixel_source.chunk_shape
    min_height = _STRIP_ROWS if _STRIP_ROWS % chunk_height == 0 else chunk_height
    bytes_per_band = min_height * width * scene.layout.dtype.itemsize
    band_count = min(chunk_band_count, max(_IN_FLIGHT_BYTES // bytes_per_band, 1))
    height = min_height * max(_SLAB_BYTES // (bytes_per_band * band_count), 1)
    return height, width, band_count


def _split_into_slabs(scene: Scene, height: int, width: int, band_count: int) -> list[_Slab]:
    group_starts = range(band_count, scene.band_count, band_count)
    band_groups = np.split(np.arange(scene.band_count), group_starts)
    return [
        _Slab(window=window, band_indices=band_indices)
        for window in scene.grid.window.split_into_tiles(height, width)
        for band_indices in band_groups
    ]


def _read_slab(scene: Scene, nodata: float, slab: _Slab) -> np.ndarray | None:
    """Return (bands, rows, columns) with `nodata` at invalid pixels; None if none is valid."""
    with scene.open_bands(slab.band_indices) as read_window:
        values, valid_mask = read_window(slab.window)
    if not valid_mask.any():
        return None
    if values.flags.f_contiguous:
        band_major = values.T
    else:
        band_major = gather_band_major(values, np.arange(slab.window.pixel_count))
    if not valid_mask.all():
        np.copyto(band_major, band_major.dtype.type(nodata), where=~valid_mask)
    return band_major.reshape(-1, *slab.window.shape)


def _write_band_metadata(dataset: Any, product: Product, scene: Scene) -> None:
    dataset.descriptions = [band.name for band in product.bands]
    dataset.scales = scene.scales.tolist()
    dataset.offsets = scene.offsets.tolist()
    for band_number, band in enumerate(product.bands, start=1):
        dataset.update_tags(band_number, **band.to_tags())


def _check_slabs_written(path: Path, slabs: Iterable[_Slab]) -> None:
    """Raise `OSError` if a block of `slabs` ends beyond the end of the file `path`.

    GDAL reports no error if the disk fills up while it closes a file.
    """
    end_offsets = []
    with rasterio.open(path) as dataset:
        block_height, block_width = dataset.block_shapes[0]
        for slab in slabs:
            block_row = (slab.window.bottom - 1) // block_height
            block_column = slab.window.left // block_width
            for band_number in (slab.band_indices + 1).tolist():
                end_offsets.append(
                    get_block_end_offset(dataset, band_number, block_row, block_column)
                )
    if max(end_offsets, default=0) > path.stat().st_size:
        raise OSError("the file is incomplete")
