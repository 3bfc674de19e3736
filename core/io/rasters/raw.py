"""Direct reading of uncompressed, contiguous rows: ENVI BIL and BIP, and striped GeoTIFF.

GDAL makes two additional copies of the values, which takes several times as long as the read.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from io import BufferedReader
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import Interleaving

from ...engine.scene import WindowData, WindowReader
from ...kernels.interleave import to_pixel_interleaved
from ...model.window import PixelWindow
from ...parameters.inputs import RasterSource
from ...runtime.errors import BandfoldError
from .envi import read_offset_and_byte_order
from .files import get_block_end_offset, open_dataset


@dataclass(frozen=True, kw_only=True)
class RawRowReader:
    """A reader that bypasses GDAL, and returns the same values as GDAL."""

    path: str
    data_offset: int  # bytes before the first value
    dtype: np.dtype  # in the file's byte order
    width: int
    band_count: int
    is_line_interleaved: bool  # true for BIL, false for BIP

    @classmethod
    def from_dataset(cls, dataset: Any) -> RawRowReader | None:
        """Return a reader for an uncompressed GeoTIFF or ENVI `dataset`.

        Return None unless it is a local file with contiguous BIL or BIP rows.
        """
        if dataset.interleaving is Interleaving.band or not os.path.isfile(dataset.name):
            return None
        if dataset.driver == "ENVI":
            offset_and_byte_order = _read_envi_offset_and_byte_order(dataset)
        else:
            offset_and_byte_order = _read_tiff_offset_and_byte_order(dataset)
        if offset_and_byte_order is None:
            return None
        data_offset, byte_order = offset_and_byte_order
        return cls(
            path=dataset.name,
            data_offset=data_offset,
            dtype=np.dtype(dataset.dtypes[0]).newbyteorder(byte_order),
            width=dataset.width,
            band_count=dataset.count,
            is_line_interleaved=dataset.interleaving is Interleaving.line,
        )

    @contextmanager
    def open(self, band_indices: np.ndarray) -> Iterator[WindowReader]:
        """Open the file, and yield a window reader for the zero-based `band_indices`."""
        read_window = self._read_bil_window if self.is_line_interleaved else self._read_bip_window
        with open(self.path, "rb") as file:
            yield partial(read_window, file, band_indices)

    def _read_into(self, file: BufferedReader, value_index: int, buffer: np.ndarray) -> None:
        """Fill `buffer`, in native byte order, from the file's flat `value_index` onwards."""
        file.seek(self.data_offset + value_index * self.dtype.itemsize)
        if file.readinto(buffer.data) < buffer.nbytes:
            raise BandfoldError(f"{Path(self.path).name} is truncated; copy or download it again.")
        if not self.dtype.isnative:
            buffer.byteswap(inplace=True)

    def _read_bip_window(
        self, file: BufferedReader, band_indices: np.ndarray, window: PixelWindow
    ) -> WindowData:
        cube = np.empty((*window.shape, self.band_count), self.dtype.name)
        # A full-width window is contiguous in the file; any other needs one read per row.
        buffers = [cube] if window.shape[1] == self.width else cube
        for row, buffer in enumerate(buffers, start=window.top):
            self._read_into(file, (row * self.width + window.left) * self.band_count, buffer)
        values = to_pixel_interleaved(cube.reshape(window.pixel_count, -1), band_indices)
        return values, np.ones(window.pixel_count, bool)

    def _read_bil_window(
        self, file: BufferedReader, band_indices: np.ndarray, window: PixelWindow
    ) -> WindowData:
        first_band = int(band_indices.min())
        last_band = int(band_indices.max())
        row_buffer = np.empty((last_band + 1 - first_band, self.width), self.dtype.name)
        cube = np.empty((*window.shape, len(band_indices)), row_buffer.dtype)
        for row in range(window.top, window.bottom):
            self._read_into(file, (row * self.band_count + first_band) * self.width, row_buffer)
            row_spectra = row_buffer[:, window.left : window.right].T
            cube[row - window.top] = to_pixel_interleaved(row_spectra, band_indices - first_band)
        return cube.reshape(window.pixel_count, -1), np.ones(window.pixel_count, bool)


def _read_envi_offset_and_byte_order(dataset: Any) -> tuple[int, str] | None:
    """Read the header with PAM disabled: an .aux.xml file can hold stale copies of its entries."""
    with (
        rasterio.Env(GDAL_PAM_ENABLED="NO"),
        open_dataset(RasterSource(path=dataset.name), driver="ENVI") as dataset_without_pam,
    ):
        return read_offset_and_byte_order(dataset_without_pam)


def _read_tiff_offset_and_byte_order(dataset: Any) -> tuple[int, str] | None:
    """Return the data offset in bytes and the byte order; None unless strips are contiguous."""
    block_height, block_width = dataset.block_shapes[0]
    is_colour_converted = "SOURCE_COLOR_SPACE" in dataset.tags(ns="IMAGE_STRUCTURE")  # by GDAL
    if block_width != dataset.width or is_colour_converted:
        return None
    row_bytes = block_width * dataset.count * np.dtype(dataset.dtypes[0]).itemsize
    data_offset = int(dataset.get_tag_item("BLOCK_OFFSET_0_0", "TIFF", 1) or 0)
    for strip_index, top in enumerate(range(0, dataset.height, block_height)):
        bottom = min(top + block_height, dataset.height)
        end_offset = get_block_end_offset(
            dataset, band_number=1, block_row=strip_index, block_column=0
        )
        if end_offset != data_offset + bottom * row_bytes:
            return None
    with open(dataset.name, "rb") as file:
        byte_order = "<" if file.read(2) == b"II" else ">"
    return data_offset, byte_order
