"""Reading HDF5 cubes that GDAL cannot open as images: transposed axes, or unprojected swaths."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...engine.scene import WindowData
from ...model.window import PixelWindow
from .hdf import HdfFile, open_hdf

_TRANSPOSE_BATCH_PIXELS = 256  # small enough to stay in the CPU cache
_CLOUD_VALUE = 1


def gather_band_major(values: np.ndarray, pixel_indices: np.ndarray) -> np.ndarray:
    """Return `values[pixel_indices].T` as a C-contiguous array, gathered in one pass.

    `values` is (pixels, bands), and the result is (bands, len(pixel_indices)).
    """
    band_major = np.empty((values.shape[1], len(pixel_indices)), values.dtype)
    for start in range(0, len(pixel_indices), _TRANSPOSE_BATCH_PIXELS):
        batch = slice(start, start + _TRANSPOSE_BATCH_PIXELS)
        band_major[:, batch] = values[pixel_indices[batch]].T
    return band_major


@dataclass(frozen=True, kw_only=True)
class HdfCube:
    """An array in an HDF5 file, and the indices along its band axis that are in use."""

    file_path: Path
    dataset_path: str
    axis_order: str  # "yxb" is (rows, columns, bands); "yx" has only band index 0
    band_indices: Sequence[int]

    def read(self, file: HdfFile, window: PixelWindow, band_indices: np.ndarray) -> np.ndarray:
        """Return `band_indices` of `window` as (rows, columns, bands), in any memory order."""
        first_band = band_indices.min()
        last_band = band_indices.max()
        slices_by_axis = {
            "y": slice(window.top, window.bottom),
            "x": slice(window.left, window.right),
            "b": slice(first_band, last_band + 1),
        }
        values = file.read(self.dataset_path, [slices_by_axis[axis] for axis in self.axis_order])
        if "b" not in self.axis_order:
            return values[..., None]
        if not np.array_equal(band_indices, np.arange(first_band, last_band + 1)):
            values = values.take(band_indices - first_band, axis=self.axis_order.index("b"))
        return values.transpose([self.axis_order.index(axis) for axis in "yxb"])

    def read_all_bands(self, file: HdfFile, window: PixelWindow) -> np.ndarray:
        """Return all bands in use of `window`, as `read` does."""
        return self.read(file, window, np.array(self.band_indices))


@dataclass(frozen=True, kw_only=True)
class CubeStack:
    """A product's bands, stored in one cube or in one cube per detector."""

    cubes: Sequence[HdfCube]
    band_order: np.ndarray  # for each band, its index in the cubes' concatenated `band_indices`
    dtype: np.dtype
    chunk_shape: tuple[int, int, int]  # the (rows, columns, bands) that are best read together
    # The geometry lookup table: the one-based swath row and column of each map pixel.
    lookup_table_paths: tuple[str, str] | None = None
    cloud_cube: HdfCube | None = None  # a value of 1 marks cloud
    # If true, a pixel that is 0 in all cubes is NoData. If false, there must be exactly one cube.
    has_zero_fill: bool = False

    def read(self, band_indices: np.ndarray, window: PixelWindow) -> WindowData:
        """Return the (pixels, bands) values and the (pixels,) valid mask of a map `window`."""
        if self.lookup_table_paths is None:
            return self._read_stored_window(band_indices, window)
        row_table_path, column_table_path = self.lookup_table_paths
        slices = [slice(window.top, window.bottom), slice(window.left, window.right)]
        with open_hdf(self.cubes[0].file_path) as file:
            rows = file.read(row_table_path, slices).ravel().astype(int) - 1
            columns = file.read(column_table_path, slices).ravel().astype(int) - 1
        is_in_swath = (rows >= 0) & (columns >= 0)
        if not is_in_swath.any():
            return np.zeros((window.pixel_count, len(band_indices)), self.dtype), is_in_swath
        swath_window = PixelWindow.from_pixels(rows[is_in_swath], columns[is_in_swath])
        values, valid_mask = self._read_stored_window(band_indices, swath_window)
        flat_indices = (
            (rows - swath_window.top) * swath_window.shape[1] + columns - swath_window.left
        )
        flat_indices[~is_in_swath] = 0  # any valid index: these pixels are masked
        return gather_band_major(values, flat_indices).T, valid_mask[flat_indices] & is_in_swath

    def _read_stored_window(self, band_indices: np.ndarray, window: PixelWindow) -> WindowData:
        """Read `window` in the coordinates of the stored arrays, and mask its clouds."""
        stack_indices = self.band_order[band_indices]
        if self.has_zero_fill:
            values, valid_mask = self._read_zero_filled_window(stack_indices, window)
        else:
            (cube,) = self.cubes
            valid_mask = np.ones(window.shape, bool)
            with open_hdf(cube.file_path) as file:
                values = cube.read(file, window, np.array(cube.band_indices)[stack_indices])
        if self.cloud_cube is not None:
            with open_hdf(self.cloud_cube.file_path) as file:
                cloud_flags = self.cloud_cube.read_all_bands(file, window)
            valid_mask &= (cloud_flags != _CLOUD_VALUE).all(axis=2)
        return values.reshape(window.pixel_count, len(band_indices)), valid_mask.ravel()

    def _read_zero_filled_window(
        self, stack_indices: np.ndarray, window: PixelWindow
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return (rows, columns, bands) values, and a mask of the pixels with any positive band."""
        with open_hdf(self.cubes[0].file_path) as file:
            cube_values = [cube.read_all_bands(file, window) for cube in self.cubes]
        pixel_maxima = np.max([array.max(axis=2) for array in cube_values], axis=0)
        planes: list[np.ndarray] = []
        for array in cube_values:
            planes.extend(array.transpose(2, 0, 1))
        values = np.array([planes[index] for index in stack_indices]).transpose(1, 2, 0)
        # The dtype's maximum replaces 0 as the NoData value, so saturated values are reduced by 1.
        nodata = np.iinfo(self.dtype).max
        is_saturated = pixel_maxima == nodata
        values[is_saturated] = np.minimum(values[is_saturated], nodata - 1)
        return values, pixel_maxima > 0
