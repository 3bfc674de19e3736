"""Reading pixel windows from a raster file, by the fastest method that its layout permits."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from rasterio.enums import Interleaving, MaskFlags

from ...engine.resources import process_resource_limits
from ...engine.scene import StorageLayout, WindowData, WindowReader
from ...kernels.interleave import to_pixel_interleaved
from ...model.window import PixelWindow
from ...parameters.inputs import RasterSource
from ...runtime.errors import BandfoldError
from .decompression import compute_required_cache_bytes
from .files import is_complete_tiff, open_dataset, open_dataset_for_pixels
from .raw import RawRowReader

_MAX_PROBED_VRT_FILES = 3
_MAX_VRT_SOURCES_PER_WINDOW = 4


@dataclass(frozen=True, kw_only=True)
class RasterFileReader:
    """A factory of window readers for one raster file. It holds no open dataset."""

    source: RasterSource
    driver: str
    layout: StorageLayout
    use_direct_io: bool
    alpha_indices: np.ndarray  # zero-based indices of the alpha bands
    has_mask: bool  # the file has a per-dataset mask other than an alpha band
    cache_bytes: int  # required in GDAL's block cache, in addition to the default size
    raw_reader: RawRowReader | None  # set if the rows can be read without GDAL

    @classmethod
    def from_dataset(
        cls, dataset: Any, source: RasterSource, alpha_indices: np.ndarray
    ) -> RasterFileReader:
        """Return the reader for `source`, which is open as `dataset`."""
        block_shape, cache_bytes = _read_block_shape_and_cache_bytes(dataset)
        layout = _read_storage_layout(dataset, block_shape)
        # Direct I/O is faulty for line-interleaved files in GDAL 3.6.
        use_direct_io = layout.is_raw and dataset.interleaving is not Interleaving.line
        has_mask = _has_dataset_mask(dataset)
        raw_reader = None
        if layout.is_raw and not has_mask and len(alpha_indices) == 0:
            raw_reader = RawRowReader.from_dataset(dataset)
        return cls(
            source=source,
            driver=dataset.driver,
            layout=layout,
            use_direct_io=use_direct_io,
            alpha_indices=alpha_indices,
            has_mask=has_mask,
            cache_bytes=cache_bytes,
            raw_reader=raw_reader,
        )

    def open(self, band_indices: np.ndarray) -> AbstractContextManager[WindowReader]:
        """Return a context manager that yields a window reader for zero-based `band_indices`."""
        if self.raw_reader is not None:
            return self.raw_reader.open(band_indices)
        return self._open_with_gdal(band_indices)

    @contextmanager
    def _open_with_gdal(self, band_indices: np.ndarray) -> Iterator[WindowReader]:
        """Yield a window reader. Closing it evicts the file's blocks from GDAL's cache."""
        cache_reservation: AbstractContextManager[object] = nullcontext()
        if self.cache_bytes:
            cache_reservation = process_resource_limits.reserve_gdal_cache(self.cache_bytes)
        with (
            cache_reservation,
            open_dataset_for_pixels(
                self.source, self.driver, use_direct_io=self.use_direct_io
            ) as dataset,
        ):
            yield partial(self._read_window, dataset, band_indices)

    def _read_window(
        self, dataset: Any, band_indices: np.ndarray, window: PixelWindow
    ) -> WindowData:
        layout = self.layout
        valid_mask = np.ones(window.pixel_count, bool)
        if self.has_mask:
            valid_mask = dataset.read_masks(1, window=window.rasterio_ranges).ravel() > 0
        if not valid_mask.any():
            return np.zeros((window.pixel_count, len(band_indices)), layout.dtype), valid_mask
        if layout.is_raw and layout.is_pixel_interleaved:
            # GDAL uses a single bulk copy only if all bands are requested.
            cube = np.empty((*window.shape, dataset.count), layout.dtype)
            dataset.read(window=window.rasterio_ranges, out=cube.transpose(2, 0, 1))
            values = cube.reshape(window.pixel_count, -1)
            valid_mask &= (values[:, self.alpha_indices] > 0).all(axis=1)
            return to_pixel_interleaved(values, band_indices), valid_mask
        band_numbers = (np.concatenate([band_indices, self.alpha_indices]) + 1).tolist()
        cube = self._read_bands(dataset, band_numbers, window)
        values, opacity = np.split(cube.reshape(len(band_numbers), -1), [len(band_indices)])
        return values.T, valid_mask & (opacity > 0).all(axis=0)

    def _read_bands(self, dataset: Any, band_numbers: list[int], window: PixelWindow) -> np.ndarray:
        """Return the one-based `band_numbers` of `window`, as (bands, rows, columns)."""
        ranges = window.rasterio_ranges
        if len(set(dataset.dtypes)) != 1:
            planes = [dataset.read(band_number, window=ranges) for band_number in band_numbers]
            return np.array(planes, self.layout.dtype)
        # A VRT over HDF5 decompresses a chunk once per band, unless the bands are consecutive.
        consecutive_numbers = list(range(min(band_numbers), max(band_numbers) + 1))
        is_sparse_selection = 2 * len(band_numbers) < len(consecutive_numbers)
        if self.driver != "VRT" or band_numbers == consecutive_numbers or is_sparse_selection:
            return dataset.read(band_numbers, window=ranges)
        selected_indices = np.subtract(band_numbers, consecutive_numbers[0])
        return dataset.read(consecutive_numbers, window=ranges)[selected_indices]


def _read_block_shape_and_cache_bytes(dataset: Any) -> tuple[tuple[int, int], int]:
    """Return the block shape and the additional cache size; for a VRT, from its first source."""
    if dataset.driver == "VRT":
        for path in dataset.files[1 : 1 + _MAX_PROBED_VRT_FILES]:
            if path.endswith((".ovr", ".xml")):
                continue
            with suppress(BandfoldError), open_dataset(RasterSource(path=path)) as source:
                block_height, block_width = source.block_shapes[0]
                if block_width == source.width:
                    block_width = dataset.width
                cache_bytes = _MAX_VRT_SOURCES_PER_WINDOW * compute_required_cache_bytes(source)
                return (block_height, block_width), cache_bytes
    return dataset.block_shapes[0], compute_required_cache_bytes(dataset)


def _read_storage_layout(dataset: Any, block_shape: tuple[int, int]) -> StorageLayout:
    is_compressed = "COMPRESSION" in dataset.tags(ns="IMAGE_STRUCTURE")
    is_encoded = is_compressed or "NBITS" in dataset.tags(1, ns="IMAGE_STRUCTURE")
    return StorageLayout(
        dtype=np.result_type(*dataset.dtypes),
        block_shape=block_shape,
        is_raw=not is_encoded and (dataset.driver == "ENVI" or is_complete_tiff(dataset)),
        is_pixel_interleaved=dataset.interleaving is Interleaving.pixel,
    )


def _has_dataset_mask(dataset: Any) -> bool:
    flags = dataset.mask_flag_enums[0]
    return MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags
