"""Leveling distances between bands (Velasco-Forero, Angulo and Chanussot), with Meyer's leveling.

A leveling moves a marker m toward a reference f. From g = m, it repeats
g ← max(min(f, dilate(g)), erode(g)) with a 3 × 3 neighbourhood, until g converges to the limit Λ.
The kernels level a block of markers at once, one in each SIMD lane. They revisit only stale
pixels, which are those with a neighbour that changed.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np

from ...kernels.simd import (
    LANE_COUNT,
    allocate_aligned_zeros,
    broadcast_vector,
    is_any_unequal,
    jit_inline,
    jit_kernel,
    load_vector,
    maximum,
    minimum,
    pack_lane_blocks,
    store_vector,
    to_float32,
)
from ...runtime.execution import Runtime
from .masked_window import UINT16_MAX, MaskedWindow, quantise_to_uint16

# The (row, column) offset of each column of the neighbour table, in raster order.
_NEIGHBOUR_OFFSETS = ((-1, -1), (-1, 0), (-1, 1), (0, -1), (0, 1), (1, -1), (1, 0), (1, 1))
_NEIGHBOUR_COUNT = len(_NEIGHBOUR_OFFSETS)
# Ranges of those columns, as (start, stop).
_PRECEDING_NEIGHBOURS = (0, 4)
_FOLLOWING_NEIGHBOURS = (4, 8)
_ALL_NEIGHBOURS = (0, 8)

# Pairs of a forward and a backward sweep. While most pixels change, tracking them is slower.
_UNTRACKED_SWEEP_COUNT = 2
_PARTIAL_SUM_PIXEL_COUNT = 128  # over this many pixels, a float32 sum retains six digits
_FLAGS_PER_WORD = 8  # bytes in a uint64
_PIXEL_BLOCKS_PER_TASK = 500_000  # pixels × marker blocks × references: tens of milliseconds


def create_neighbour_table(valid_mask: np.ndarray) -> np.ndarray:
    """Return the (valid pixels, 8) neighbours of `valid_mask`, as indices among its valid pixels.

    A missing neighbour is replaced by the pixel itself, which leaves maxima and minima unchanged.
    """
    rows, columns = np.nonzero(valid_mask)
    pixel_indices = np.arange(len(rows))
    padded_index_image = np.full((valid_mask.shape[0] + 2, valid_mask.shape[1] + 2), -1)
    rows += 1
    columns += 1
    padded_index_image[rows, columns] = pixel_indices
    table = np.empty((len(pixel_indices), _NEIGHBOUR_COUNT), np.uint32)
    for direction, (row_offset, column_offset) in enumerate(_NEIGHBOUR_OFFSETS):
        neighbour_indices = padded_index_image[rows + row_offset, columns + column_offset]
        table[:, direction] = np.where(neighbour_indices < 0, pixel_indices, neighbour_indices)
    return table


@jit_inline
def _compute_step(image: Any, reference: Any, neighbours: Any, pixel: Any, directions: Any) -> Any:
    """Return `pixel` after one leveling step, with the neighbours in the range `directions`."""
    dilated = load_vector(image, (pixel, 0))
    eroded = dilated
    for direction in range(directions[0], directions[1]):
        neighbour_value = load_vector(image, (neighbours[pixel, direction], 0))
        dilated = maximum(dilated, neighbour_value)
        eroded = minimum(eroded, neighbour_value)
    return maximum(minimum(dilated, reference), eroded)


@jit_kernel
def _load_reference(reference: Any, pixel: Any) -> Any:
    if reference.ndim == 1:
        return broadcast_vector(reference[pixel])
    return load_vector(reference, (pixel, 0))


@jit_inline
def _add_partial_sum(sums: Any, partial_sum: Any, lane_buffer: Any) -> None:
    """Add the float32 vector `partial_sum` to the float64 array `sums`, through `lane_buffer`."""
    store_vector(lane_buffer, (0,), partial_sum)
    for lane in range(LANE_COUNT):
        sums[lane] += lane_buffer[lane]


@jit_kernel
def compute_leveling(
    reference: Any, markers: Any, neighbours: Any, image: Any, cancel_flag: Any
) -> None:
    """Fill `image` with the limit Λ of leveling `markers` toward `reference`.

    `markers` and `image` are (pixels, LANE_COUNT), and `neighbours` is the neighbour table.
    `reference` has the same shape as `markers`, or is one (pixels,) band for all lanes.

    After one synchronous step, a pixel below the reference is raised only by others below it, and
    likewise above. The limit then no longer depends on the order of the updates, so in-place
    raster sweeps reach it in a few passes.
    """
    pixel_count = len(neighbours)
    for pixel in range(pixel_count):
        target = _load_reference(reference, pixel)
        value = _compute_step(markers, target, neighbours, pixel, _ALL_NEIGHBOURS)
        store_vector(image, (pixel, 0), value)

    for _ in range(_UNTRACKED_SWEEP_COUNT):
        for index in range(pixel_count):
            pixel = numba.uint32(index)
            target = _load_reference(reference, pixel)
            value = _compute_step(image, target, neighbours, pixel, _PRECEDING_NEIGHBOURS)
            store_vector(image, (pixel, 0), value)
        for index in range(pixel_count):
            pixel = numba.uint32(pixel_count - 1 - index)
            target = _load_reference(reference, pixel)
            value = _compute_step(image, target, neighbours, pixel, _FOLLOWING_NEIGHBOURS)
            store_vector(image, (pixel, 0), value)

    is_stale = np.ones(pixel_count, np.uint8)
    has_changed = True
    is_forward = True
    while has_changed and not cancel_flag[0]:
        has_changed = False
        for index in range(pixel_count):
            pixel = numba.uint32(index if is_forward else pixel_count - 1 - index)
            if not is_stale[pixel]:
                continue
            target = _load_reference(reference, pixel)
            value = _compute_step(image, target, neighbours, pixel, _ALL_NEIGHBOURS)
            if is_any_unequal(value, load_vector(image, (pixel, 0))):
                store_vector(image, (pixel, 0), value)
                for direction in range(_NEIGHBOUR_COUNT):
                    is_stale[neighbours[pixel, direction]] = 1
                has_changed = True
            is_stale[pixel] = 0
        is_forward = not is_forward


@jit_kernel
def _compute_principal_sums(
    reference: Any, markers: Any, neighbours: Any, buffers: Any, cancel_flag: Any
) -> Any:
    """Return ‖Λ - m‖² + ‖Λ - f‖² for the marker m in each lane."""
    pixel_count = len(neighbours)
    image = buffers[0]
    compute_leveling(reference, markers, neighbours, image, cancel_flag)
    sums = np.zeros(LANE_COUNT)
    lane_buffer = np.empty(LANE_COUNT, np.float32)
    for start in range(0, pixel_count, _PARTIAL_SUM_PIXEL_COUNT):
        partial_sum = broadcast_vector(np.float32(0))
        for pixel in range(start, min(start + _PARTIAL_SUM_PIXEL_COUNT, pixel_count)):
            limit = to_float32(load_vector(image, (pixel, 0)))
            change = limit - to_float32(load_vector(markers, (pixel, 0)))
            residual = limit - np.float32(reference[pixel])
            partial_sum = partial_sum + change * change + residual * residual
        _add_partial_sum(sums, partial_sum, lane_buffer)
    return sums


@jit_kernel
def _compute_total_sums(
    reference: Any, markers: Any, neighbours: Any, buffers: Any, cancel_flag: Any
) -> Any:
    """Return Σₜ ‖gₜ₊₁ - gₜ‖² + ‖Λ - f‖² for each lane, over synchronous steps t."""
    pixel_count = len(neighbours)
    image = buffers[0]
    pending_values = buffers[1]
    for pixel in range(pixel_count):
        store_vector(image, (pixel, 0), load_vector(markers, (pixel, 0)))
    # Two views of the same flags. Testing a word skips eight converged pixels at once.
    stale_words = np.zeros(pixel_count // _FLAGS_PER_WORD + 1, np.uint64)
    is_stale = stale_words.view(np.uint8)
    is_stale[:pixel_count] = 1
    queue = np.empty(pixel_count + 1, np.uint32)
    sums = np.zeros(LANE_COUNT)
    lane_buffer = np.empty(LANE_COUNT, np.float32)
    changed_count = pixel_count
    while changed_count and not cancel_flag[0]:
        # Queue the stale pixels. To avoid branches, each is written and then conditionally counted.
        stale_count = 0
        for word in range(len(stale_words)):
            if stale_words[word]:
                word_start = _FLAGS_PER_WORD * word
                for pixel in range(word_start, word_start + _FLAGS_PER_WORD):
                    queue[stale_count] = pixel
                    stale_count += is_stale[pixel]
                stale_words[word] = 0

        # Compute their next values, and compact the queue to the pixels that change.
        changed_count = 0
        for index in range(stale_count):
            pixel = queue[index]
            target = broadcast_vector(reference[pixel])
            value = _compute_step(image, target, neighbours, pixel, _ALL_NEIGHBOURS)
            store_vector(pending_values, (changed_count, 0), value)
            queue[changed_count] = pixel
            changed_count += is_any_unequal(value, load_vector(image, (pixel, 0)))

        # Apply the changes, and sum their squares.
        for start in range(0, changed_count, _PARTIAL_SUM_PIXEL_COUNT):
            partial_sum = broadcast_vector(np.float32(0))
            for index in range(start, min(start + _PARTIAL_SUM_PIXEL_COUNT, changed_count)):
                pixel = queue[index]
                value = load_vector(pending_values, (index, 0))
                change = to_float32(value) - to_float32(load_vector(image, (pixel, 0)))
                partial_sum = partial_sum + change * change
                store_vector(image, (pixel, 0), value)
                for direction in range(_NEIGHBOUR_COUNT):
                    is_stale[neighbours[pixel, direction]] = 1
            _add_partial_sum(sums, partial_sum, lane_buffer)

    for start in range(0, pixel_count, _PARTIAL_SUM_PIXEL_COUNT):
        partial_sum = broadcast_vector(np.float32(0))
        for pixel in range(start, min(start + _PARTIAL_SUM_PIXEL_COUNT, pixel_count)):
            residual = to_float32(load_vector(image, (pixel, 0))) - np.float32(reference[pixel])
            partial_sum = partial_sum + residual * residual
        _add_partial_sum(sums, partial_sum, lane_buffer)
    return sums


@dataclass(frozen=True, kw_only=True)
class _QuantisedWindow:
    """A window in the forms that the kernels take."""

    values: np.ndarray  # (pixels, bands), uint16
    marker_blocks: np.ndarray  # the same values as (blocks, pixels, LANE_COUNT)
    neighbours: np.ndarray

    @classmethod
    def from_window(cls, window: MaskedWindow) -> _QuantisedWindow:
        values = quantise_to_uint16(window.values)
        return cls(
            values=values,
            marker_blocks=pack_lane_blocks(values),
            neighbours=create_neighbour_table(window.valid_mask),
        )


def _compute_leveling_distances(
    compute_sums: Callable[..., np.ndarray], windows: Sequence[MaskedWindow], runtime: Runtime
) -> np.ndarray:
    """Return the root mean over pixels of `compute_sums`, in the larger of the two directions."""
    band_count = windows[0].values.shape[1]
    tasks = []
    for quantised in runtime.without_progress().map(_QuantisedWindow.from_window, windows):
        pixel_blocks_per_band = len(quantised.values) * len(quantised.marker_blocks)
        bands_per_task = max(_PIXEL_BLOCKS_PER_TASK // pixel_blocks_per_band, 1)
        for first_band in range(0, band_count, bands_per_task):
            tasks.append((quantised, slice(first_band, first_band + bands_per_task)))

    def compute_task_sums(task: tuple[_QuantisedWindow, slice]) -> np.ndarray:
        """Return the sums for the task's reference bands (rows) and all marker lanes (columns)."""
        window, reference_bands = task
        buffers = allocate_aligned_zeros((2, len(window.values), LANE_COUNT), np.uint16)
        references = np.ascontiguousarray(window.values[:, reference_bands].T)
        cancel_flag = runtime.cancellation.flag
        column_blocks = []
        for markers in window.marker_blocks:
            rows = [
                compute_sums(reference, markers, window.neighbours, buffers, cancel_flag)
                for reference in references
            ]
            column_blocks.append(rows)
        return np.hstack(column_blocks)

    sums = np.zeros((band_count, band_count))
    results = runtime.map(compute_task_sums, tasks)
    for task_sums, (_, reference_bands) in zip(results, tasks, strict=True):
        sums[reference_bands] += task_sums[:, :band_count]
    pixel_count = sum(len(window.values) for window in windows)
    return np.sqrt(np.maximum(sums, sums.T) / pixel_count) / UINT16_MAX


def compute_principal_leveling_distances(
    windows: Sequence[MaskedWindow], runtime: Runtime
) -> np.ndarray:
    """Return the (bands, bands) distances √(mean((Λ - m)² + (Λ - f)²)) over `windows`.

    Each of two bands serves as the marker m and as the reference f, and the larger value is taken.
    """
    return _compute_leveling_distances(_compute_principal_sums, windows, runtime)


def compute_total_leveling_distances(
    windows: Sequence[MaskedWindow], runtime: Runtime
) -> np.ndarray:
    """Return the principal leveling distances, with (Λ - m)² replaced by all steps' squares."""
    return _compute_leveling_distances(_compute_total_sums, windows, runtime)
