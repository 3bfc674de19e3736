"""Grey-scale Hausdorff distances between bands (Velasco-Forero, Angulo and Chanussot).

The distance between the bands a and b is the largest Hausdorff distance between their level sets
{a ≥ l / 17} and {b ≥ l / 17}, for l = 1 to 16. Levels at which either set is empty are skipped.
The kernels process a block of `LANE_COUNT` bands at once, one in each SIMD lane.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...kernels.simd import (
    LANE_COUNT,
    allocate_aligned_zeros,
    broadcast_vector,
    is_any_less,
    jit_kernel,
    load_vector,
    maximum,
    minimum,
    pack_lane_blocks,
    store_vector,
    to_float32,
)
from ...runtime.execution import Runtime
from .leveling import compute_leveling, create_neighbour_table
from .masked_window import UINT16_MAX, MaskedWindow, quantise_to_uint16

LEVELING_SCALES = (0, 1, 2, 4)  # the Gaussian markers' σ in pixels; 0 means no leveling
_LEVEL_COUNT = 16
_INFINITE_DISTANCE = np.float32(1e9)  # finite, so that its product with 0 is 0
_OFFSETS_PER_CHECK = 4  # of the row search, between two tests for early termination


@jit_kernel
def _sort_pixels_by_level(levels: Any) -> Any:
    """Return each lane's pixel indices sorted by level, and each level's start: a counting sort."""
    sorted_pixels = np.empty((LANE_COUNT, len(levels)), np.uint32)
    level_starts = np.zeros((LANE_COUNT, _LEVEL_COUNT + 2), np.uint32)
    for pixel in range(len(levels)):
        for band in range(LANE_COUNT):
            level_starts[band, levels[pixel, band] + 1] += 1
    for band in range(LANE_COUNT):
        for level in range(_LEVEL_COUNT + 1):
            level_starts[band, level + 1] += level_starts[band, level]
    write_indices = level_starts.copy()
    for pixel in range(len(levels)):
        for band in range(LANE_COUNT):
            sorted_pixels[band, write_indices[band, levels[pixel, band]]] = pixel
            write_indices[band, levels[pixel, band]] += 1
    return sorted_pixels, level_starts


@jit_kernel
def _compute_squared_distance_transform(
    levels: Any, thresholds: Any, column_count: int, output: Any, cancel_flag: Any
) -> None:
    """Fill `output` with the exact squared distance to {levels >= thresholds}, in each lane.

    `levels` and `output` are (pixels, LANE_COUNT): row-major images of `column_count` columns.
    """
    pixel_count = len(levels)
    threshold = load_vector(thresholds, (0,))
    # The distance within each column, by a downward and an upward scan.
    for pixel in range(pixel_count):
        level = to_float32(load_vector(levels, (pixel, 0)))
        distance = maximum(threshold - level, 0.0) * _INFINITE_DISTANCE
        if pixel >= column_count:
            distance = minimum(distance, load_vector(output, (pixel - column_count, 0)) + 1.0)
        store_vector(output, (pixel, 0), distance)
    for pixel in range(pixel_count - column_count - 1, -1, -1):
        via_below = load_vector(output, (pixel + column_count, 0)) + 1.0
        store_vector(output, (pixel, 0), minimum(load_vector(output, (pixel, 0)), via_below))

    # Within each row, the minimum of vertical distance² + column offset².
    squared_vertical = np.empty((column_count, LANE_COUNT), np.float32)
    for row_start in range(0, pixel_count, column_count):
        if cancel_flag[0]:
            return
        for column in range(column_count):
            distance = load_vector(output, (row_start + column, 0))
            store_vector(squared_vertical, (column, 0), distance * distance)
        for column in range(column_count):
            smallest = load_vector(squared_vertical, (column, 0))
            next_offset = 1
            max_offset = max(column, column_count - 1 - column)
            while next_offset <= max_offset and is_any_less(
                broadcast_vector(np.float32(next_offset * next_offset)), smallest
            ):
                for offset in range(next_offset, next_offset + _OFFSETS_PER_CHECK):
                    left_column = max(column - offset, 0)
                    right_column = min(column + offset, column_count - 1)
                    left = load_vector(squared_vertical, (left_column, 0))
                    right = load_vector(squared_vertical, (right_column, 0))
                    smallest = minimum(smallest, minimum(left, right) + offset * offset)
                next_offset += _OFFSETS_PER_CHECK
            store_vector(output, (row_start + column, 0), smallest)


@jit_kernel
def _update_maxima(
    squared_distances: Any, sorted_pixels: Any, level_starts: Any, level: int, maxima: Any
) -> None:
    """Raise `maxima[band]` to the `squared_distances` at that band's pixels of exactly `level`."""
    for band in range(LANE_COUNT):
        largest = load_vector(maxima, (band, 0))
        for index in range(level_starts[band, level], level_starts[band, level + 1]):
            pixel = sorted_pixels[band, index]
            largest = maximum(largest, load_vector(squared_distances, (pixel, 0)))
        store_vector(maxima, (band, 0), largest)


@dataclass(frozen=True, kw_only=True)
class _LevelSetBlock:
    """The level sets of `LANE_COUNT` bands."""

    levels: np.ndarray  # (pixels, LANE_COUNT): the number of level sets that contain the pixel
    max_levels: np.ndarray  # (LANE_COUNT,)
    sorted_pixels: np.ndarray  # this and the next are from `_sort_pixels_by_level`
    level_starts: np.ndarray


def level_from_gaussian_marker(
    window: MaskedWindow, scale: int, runtime: Runtime, crop: tuple[slice, slice] = np.s_[:, :]
) -> MaskedWindow:
    """Return the uint16 leveling of each band of `window`, with its Gaussian blur as the marker.

    `window` has at most `LANE_COUNT` bands. `scale` is the blur's σ in pixels, and 0 only
    quantises. The blur uses the whole window, and the leveling only the rows and columns `crop`.
    """
    from scipy.ndimage import gaussian_filter

    image = np.clip(window.to_image(), 0, 1)
    valid_mask = window.valid_mask[crop]
    values = quantise_to_uint16(image[crop][valid_mask])
    if not scale:
        return MaskedWindow(values=values, valid_mask=valid_mask)
    # Normalised convolution: dividing by the blurred mask removes the effect of invalid pixels.
    blurred_mask = gaussian_filter(window.valid_mask.astype(float), scale)[crop][valid_mask, None]
    blurred_values = gaussian_filter(image, (scale, scale, 0), output=float)[crop][valid_mask]
    (reference,) = pack_lane_blocks(values)
    (markers,) = pack_lane_blocks(quantise_to_uint16(blurred_values / blurred_mask))
    leveled = allocate_aligned_zeros(markers.shape, np.uint16)
    compute_leveling(
        reference, markers, create_neighbour_table(valid_mask), leveled, runtime.cancellation.flag
    )
    return MaskedWindow(values=leveled[:, : values.shape[1]], valid_mask=valid_mask)


def _create_level_set_block(window: MaskedWindow, scale: int, runtime: Runtime) -> _LevelSetBlock:
    values = level_from_gaussian_marker(window, scale, runtime).values
    level_spacing = UINT16_MAX // (_LEVEL_COUNT + 1)
    (valid_levels,) = pack_lane_blocks((values // level_spacing).astype(np.uint8))
    np.minimum(valid_levels, np.uint8(_LEVEL_COUNT), out=valid_levels)
    level_window = MaskedWindow(values=valid_levels, valid_mask=window.valid_mask)
    levels = level_window.to_image().reshape(-1, LANE_COUNT)
    sorted_pixels, level_starts = _sort_pixels_by_level(levels)
    return _LevelSetBlock(
        levels=levels,
        max_levels=levels.max(axis=0).astype(np.float32),
        sorted_pixels=sorted_pixels,
        level_starts=level_starts,
    )


def _compute_squared_directed_distances(
    blocks: Sequence[_LevelSetBlock], column_count: int, runtime: Runtime
) -> np.ndarray:
    """Return the squared directed Hausdorff distances from every lane (row) to every lane."""

    def compute_distances_to_block(task: tuple[_LevelSetBlock, range]) -> np.ndarray:
        target, levels = task
        squared_distances = allocate_aligned_zeros(target.levels.shape, np.float32)
        maxima = np.zeros((len(blocks), LANE_COUNT, LANE_COUNT), np.float32)
        # Level sets are nested, so a source pixel matters only at the highest level that contains
        # it and is not empty in the target band.
        for level in levels:
            thresholds = np.minimum(target.max_levels, np.float32(level))
            _compute_squared_distance_transform(
                target.levels,
                thresholds,
                column_count,
                squared_distances,
                runtime.cancellation.flag,
            )
            for source, block_maxima in zip(blocks, maxima, strict=True):
                _update_maxima(
                    squared_distances,
                    source.sorted_pixels,
                    source.level_starts,
                    level,
                    block_maxima,
                )
        return maxima.reshape(-1, LANE_COUNT)

    odd_levels = range(1, _LEVEL_COUNT + 1, 2)
    even_levels = range(2, _LEVEL_COUNT + 1, 2)
    tasks = []
    for block in blocks:
        tasks.append((block, odd_levels))
        tasks.append((block, even_levels))
    task_maxima = list(runtime.map(compute_distances_to_block, tasks))
    column_blocks = np.maximum(task_maxima[::2], task_maxima[1::2])
    return np.hstack(list(column_blocks))


def compute_window_hausdorff_matrix(
    window: MaskedWindow, scale: int, runtime: Runtime
) -> np.ndarray:
    """Return the (bands, bands) distances in pixels, within `window` after leveling at `scale`.

    If exactly one of two bands is empty at all levels, their distance is the window's diagonal.
    """
    band_count = window.values.shape[1]
    row_count, column_count = window.valid_mask.shape

    def create_block(first_band: int) -> _LevelSetBlock:
        values = window.values[:, first_band : first_band + LANE_COUNT]
        block_window = MaskedWindow(values=values, valid_mask=window.valid_mask)
        return _create_level_set_block(block_window, scale, runtime)

    blocks = list(runtime.without_progress().map(create_block, range(0, band_count, LANE_COUNT)))
    squared_directed = _compute_squared_directed_distances(blocks, column_count, runtime)
    squared_directed = squared_directed[:band_count, :band_count]
    distances = np.sqrt(np.maximum(squared_directed, squared_directed.T), dtype=float)
    is_empty = np.concatenate([block.max_levels for block in blocks])[:band_count] == 0
    distances[is_empty != is_empty[:, None]] = np.hypot(row_count, column_count)
    return distances


def _compute_multiscale_distances(
    windows: Sequence[MaskedWindow],
    scales: Sequence[int],
    reduce_scales: Callable[..., np.ndarray],
    runtime: Runtime,
) -> np.ndarray:
    """Return the mean over `windows` of the matrices at `scales`, combined by `reduce_scales`."""
    band_count = windows[0].values.shape[1]
    distance_sums = np.zeros((band_count, band_count))
    for window, window_runtime in runtime.iterate(windows):
        matrices = [
            compute_window_hausdorff_matrix(window, scale, scale_runtime)
            for scale, scale_runtime in window_runtime.iterate(scales)
        ]
        distance_sums += reduce_scales(matrices, axis=0)
    return distance_sums / len(windows)


def compute_hausdorff_distances(windows: Sequence[MaskedWindow], runtime: Runtime) -> np.ndarray:
    """Return the (bands, bands) Hausdorff distances in pixels, averaged over `windows`."""
    return _compute_multiscale_distances(windows, scales=[0], reduce_scales=np.sum, runtime=runtime)


def compute_multiscale_sum_distances(
    windows: Sequence[MaskedWindow], runtime: Runtime
) -> np.ndarray:
    """Return the sum of the Hausdorff distances at `LEVELING_SCALES`, averaged over `windows`."""
    return _compute_multiscale_distances(windows, LEVELING_SCALES, np.sum, runtime)


def compute_multiscale_max_distances(
    windows: Sequence[MaskedWindow], runtime: Runtime
) -> np.ndarray:
    """Return the largest Hausdorff distance at `LEVELING_SCALES`, averaged over `windows`."""
    return _compute_multiscale_distances(windows, LEVELING_SCALES, np.max, runtime)
