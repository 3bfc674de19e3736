"""Labels on a scene's grid, which are read one window at a time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import ndimage

from ..model.legend import Legend, create_numbered_legend
from ..model.window import PixelWindow
from ..runtime.errors import BandfoldError
from ..runtime.execution import Runtime
from .grid import Grid
from .label_status import RasterizedFeatures
from .region import Region

# Pixel values that are not class indices.
UNLABELLED = -1
CLASS_CONFLICT = -2  # different classes overlap
MAX_SINGLE_READ_PIXEL_COUNT = 4_000_000  # up to this size, one read is faster than several

_MAX_SAMPLE_COUNT_PER_STRIP = 10_000  # in pixels; a strip is a block of consecutive rows


@dataclass(frozen=True)
class Labels:
    """Training data, reference data or a mask, independent of the source's file format."""

    legend: Legend
    window: PixelWindow  # contains every labelled pixel
    # Returns (rows, columns) class indices, UNLABELLED or CLASS_CONFLICT.
    read_window: Callable[[PixelWindow], np.ndarray]
    file_paths: tuple[str, ...] = ()
    features: RasterizedFeatures | None = None  # the geometries, if the source is a vector layer
    data_region: Region | None = None  # the relevant parts of `window`; None means all of it
    # Further vector layers, each with its name.
    additional_features: tuple[tuple[str, RasterizedFeatures], ...] = ()

    @property
    def region(self) -> Region:
        """The region in which to search for labels."""
        window_region = Region([self.window])
        return self.data_region.intersect(window_region) if self.data_region else window_region

    def restrict_to_region(self, region: Region) -> Labels:
        """Return the labels with the search limited to `region`, if `window` is large."""
        if self.window.pixel_count > MAX_SINGLE_READ_PIXEL_COUNT:
            return replace(self, data_region=region)
        return self


def assign_labels(labels: np.ndarray, selection: Any, new_labels: int | np.ndarray) -> None:
    """Set `labels[selection]` to `new_labels`, or to CLASS_CONFLICT where it has another label."""
    old_labels = labels[selection]
    is_compatible = (old_labels == UNLABELLED) | (old_labels == new_labels)
    labels[selection] = np.where(is_compatible, new_labels, CLASS_CONFLICT)


def create_no_overlap_error(role: str) -> BandfoldError:
    """Return the error for labels that cover no valid pixel; `role` is "training", for example."""
    return BandfoldError(
        f"The {role} data labels no valid pixel: it lies outside the scene or over NoData; check "
        "that the two overlap and that each has the right CRS."
    )


def create_buffer_mask(
    positions: np.ndarray, radius: int, grid: Grid, mask: Labels | None
) -> Labels:
    """Return the mask of pixels within `radius` rows and columns of the (n, 2) `positions`.

    The result is clipped to `grid`, and intersected with `mask` if there is one.
    """
    if not len(positions):
        raise create_no_overlap_error("training")
    bounds = mask.window if mask else grid.window
    window = PixelWindow.from_pixels(*positions.T).pad(radius).intersect(bounds)
    sorted_rows, columns = positions[np.argsort(positions[:, 0])].T.copy()
    return Labels(
        legend=create_numbered_legend([1]),
        window=window,
        read_window=partial(_read_buffer_window, sorted_rows, columns, radius, mask),
        data_region=mask.data_region if mask else None,
    )


def _read_buffer_window(
    sorted_rows: np.ndarray,
    columns: np.ndarray,
    radius: int,
    mask: Labels | None,
    window: PixelWindow,
) -> np.ndarray:
    """Return the labels of `create_buffer_mask` in `window`, for positions sorted by row."""
    padded_window = window.pad(radius)
    start, stop = np.searchsorted(sorted_rows, [padded_window.top, padded_window.bottom])
    nearby_rows = sorted_rows[start:stop]
    nearby_columns = columns[start:stop]
    is_inside = (nearby_columns >= padded_window.left) & (nearby_columns < padded_window.right)
    if not is_inside.any():
        return np.full(window.shape, UNLABELLED, np.int16)
    local_rows = nearby_rows[is_inside] - padded_window.top
    local_columns = nearby_columns[is_inside] - padded_window.left
    buffer_mask = np.zeros(padded_window.shape, bool)
    buffer_mask[local_rows, local_columns] = True
    buffer_mask = ndimage.maximum_filter(buffer_mask, size=2 * radius + 1)
    inside_labels = mask.read_window(window) if mask else 0
    return np.where(buffer_mask[window.to_slices(padded_window)], inside_labels, UNLABELLED)


def sample_labelled_positions(labels: Labels, runtime: Runtime) -> np.ndarray:
    """Return the (n, 2) rows and columns of labelled pixels, randomly subsampled in each strip."""

    def sample_strip(strip: PixelWindow) -> np.ndarray:
        positions = np.argwhere(labels.read_window(strip) >= 0) + [strip.top, strip.left]
        order = np.random.default_rng(0).permutation(len(positions))
        return positions[order[:_MAX_SAMPLE_COUNT_PER_STRIP]]

    strip_samples = runtime.map(sample_strip, labels.region.split_into_strips())
    return np.vstack([np.empty((0, 2), int), *strip_samples])
