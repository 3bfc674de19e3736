"""Decimated images of a raster, and the bands and contrast stretch with which to display it."""

from __future__ import annotations

import numpy as np

from ...engine.region import Region
from ...engine.scene import Scene
from ...model.window import PixelWindow
from ...runtime.execution import Runtime

RGB_BAND_COUNT = 3
_MAX_AREA_PIXELS = 500_000
_MAX_SIDE_PIXELS = 4000
_STRETCH_PERCENTILES = (2, 98)
_TRUE_COLOUR_NANOMETRES = (640, 550, 470)
_TRUE_COLOUR_TOLERANCE_NANOMETRES = 50


def compute_stretch_ranges(values: np.ndarray) -> np.ndarray:
    """Return the (bands, 2) 2nd and 98th percentiles of the (..., bands) `values`.

    Pixels whose first band is NaN are ignored. If none remains, each range is 0 to 1.
    """
    valid_values = values[~np.isnan(values[..., 0])]
    if not len(valid_values):
        return np.tile([0, 1], (values.shape[-1], 1))
    return np.percentile(valid_values, _STRETCH_PERCENTILES, axis=0).T


class Thumbnail:
    """Every `stride`-th row and column of a region, with distant components packed side by side.

    `image` is (rows, columns, bands) float32, and NaN where nothing has been added.
    """

    def __init__(self, region: Region, band_count: int) -> None:
        layout = region.pack_components()
        self._components = layout.components
        stride_for_area = (layout.window.pixel_count / _MAX_AREA_PIXELS) ** 0.5
        stride_for_side = (max(layout.window.shape) - 1) / _MAX_SIDE_PIXELS
        self.stride = int(max(stride_for_area, stride_for_side)) + 1
        self.is_packed = len(layout.offsets) > 1
        offsets = layout.offsets // self.stride
        packed_windows = []
        for component, offset in zip(self._components.windows, offsets.tolist(), strict=True):
            decimated, _ = component.decimate(self.stride)
            packed_windows.append(decimated.translate(*offset))
        bounds = PixelWindow.from_windows(packed_windows)
        self._offsets = offsets - [bounds.top, bounds.left]  # from decimated pixels to `image`
        self.image = np.full((*np.maximum(bounds.shape, 1), band_count), np.nan, np.float32)

    def add(self, window: PixelWindow, values: np.ndarray) -> None:
        """Sample the (rows, columns, bands) `values` of `window` into `image`."""
        for index in self._components.find_overlapping_indices(window):
            overlap = self._components.windows[index].intersect(window)
            decimated, decimation_slices = overlap.decimate(self.stride)
            target = decimated.translate(*self._offsets[index])
            sample = values[overlap.to_slices(window)][decimation_slices]
            self.image[target.top : target.bottom, target.left : target.right] = sample

    def to_image_positions(self, positions: np.ndarray) -> np.ndarray:
        """Return the rows and columns in `image` of the (n, 2) `positions` in the region."""
        image_positions = positions // self.stride
        for component, offset in zip(self._components.windows, self._offsets, strict=True):
            image_positions[component.contains(positions)] += offset
        return image_positions.clip(0, np.array(self.image.shape[:2]) - 1)

    def to_class_indices(self) -> np.ndarray:
        """Return the first band as (rows, columns) integers, with -1 for NaN."""
        return np.nan_to_num(self.image[..., 0], nan=-1).astype(int)

    def compute_stretch_ranges(self) -> np.ndarray:
        """Return the (bands, 2) limits of each band's contrast stretch."""
        return compute_stretch_ranges(self.image)


def select_composite_bands(
    band_count: int, wavelengths: np.ndarray | None, is_feature_raster: bool
) -> np.ndarray:
    """Return the indices of the three bands to display as red, green and blue.

    They are the first bands of a feature raster (`is_feature_raster`), and otherwise true colour if
    the (bands,) `wavelengths`, in nanometres, cover it.
    """
    if is_feature_raster or band_count <= RGB_BAND_COUNT:
        return np.arange(RGB_BAND_COUNT) % band_count
    if wavelengths is not None:
        distances = np.abs(wavelengths - np.array(_TRUE_COLOUR_NANOMETRES)[:, None])
        if distances.min(axis=1).max() < _TRUE_COLOUR_TOLERANCE_NANOMETRES:
            return distances.argmin(axis=1)
    return np.array([band_count // 2, band_count // 4, band_count // 10])


def read_scene_thumbnail(scene: Scene, band_indices: np.ndarray, runtime: Runtime) -> Thumbnail:
    """Return a thumbnail of the stored values of the zero-based `band_indices` of `scene`.

    Only the rows that it contains are read.
    """
    thumbnail = Thumbnail(scene.region, len(band_indices))
    unique_indices, inverse_indices = np.unique(band_indices, return_inverse=True)

    def read_tile(tile: PixelWindow) -> None:
        first_row = tile.top + -tile.top % thumbnail.stride
        rows = range(first_row, tile.bottom, thumbnail.stride)
        windows = [tile._replace(top=row, bottom=row + 1) for row in rows]
        if not windows:
            return
        with scene.open_reader(unique_indices) as reader, np.errstate(over="ignore"):
            for window, (values, _) in zip(windows, reader.read_windows(windows), strict=True):
                thumbnail.add(window, values[None, :, inverse_indices])

    list(runtime.map(read_tile, scene.region.split_into_tiles(*scene.compute_tile_shape())))
    return thumbnail
