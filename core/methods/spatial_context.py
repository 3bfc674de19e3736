"""Spatial context: edge-avoiding à-trous smoothing of MNF components.

Each pass replaces a pixel by a weighted mean of its dilated 3 x 3 neighbourhood. A weight is a
binomial spatial weight times exp(-d² / bandwidth), where d is the distance in the guide channels.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from ..kernels.pairwise import compute_positive_median
from ..kernels.simd import (
    LANE_COUNT,
    LOG2_E,
    allocate_aligned_zeros,
    broadcast_vector,
    exp2,
    jit_inline,
    jit_kernel,
    load_vector,
    maximum,
    round_up_to_multiple,
    store_vector,
)
from ..model.step import Step, declare_array
from ..parameters.limits import MAX_CONTEXT_PASSES

_BANDWIDTH_DECAY = 0.8  # from one pass to the next
_TAP_COUNT = 9
# Padding columns on each side. The kernel reads one dilation beyond the image, unchecked.
_PADDING_COLUMNS = round_up_to_multiple(2 ** ((MAX_CONTEXT_PASSES - 1) // 2))
_ZERO = np.float32(0)


@jit_inline
def _compute_weights(
    rows: Any, masks: Any, position: Any, guide_count: Any, rate: Any, weights: Any
) -> None:
    """Store the tap weights of LANE_COUNT pixels. They sum to 1, or to 0 at a NoData pixel."""
    column, dilation = position
    total = load_vector(masks[1], (column,))
    for tap_row in range(3):
        # Each is first a squared distance, and then a weight.
        left = broadcast_vector(_ZERO)
        middle = broadcast_vector(_ZERO)
        right = broadcast_vector(_ZERO)
        for channel in range(guide_count):
            centre = load_vector(rows[1], (channel, column))
            difference = centre - load_vector(rows[tap_row], (channel, column - dilation))
            left = left + difference * difference
            difference = centre - load_vector(rows[tap_row], (channel, column))
            middle = middle + difference * difference
            difference = centre - load_vector(rows[tap_row], (channel, column + dilation))
            right = right + difference * difference
        row_weight = 1.0 if tap_row == 1 else 0.5
        left = (
            exp2(left * rate) * load_vector(masks[tap_row], (column - dilation,)) * (row_weight / 2)
        )
        right = (
            exp2(right * rate)
            * load_vector(masks[tap_row], (column + dilation,))
            * (row_weight / 2)
        )
        total = total + left + right
        if tap_row == 1:
            middle = load_vector(masks[1], (column,))
        else:
            middle = exp2(middle * rate) * load_vector(masks[tap_row], (column,)) * row_weight
            total = total + middle
        store_vector(weights, (3 * tap_row, column), left)
        store_vector(weights, (3 * tap_row + 1, column), middle)
        store_vector(weights, (3 * tap_row + 2, column), right)
    normaliser = load_vector(masks[1], (column,)) / maximum(total, 1.0)
    for tap in range(_TAP_COUNT):
        store_vector(weights, (tap, column), load_vector(weights, (tap, column)) * normaliser)


@jit_kernel
def _smooth_row(
    rows: Any,
    masks: Any,
    column_span: Any,
    guide_count: int,
    rate: float,
    weights: Any,
    target: Any,
) -> None:
    """Smooth one row into `target`, from the three (channels, columns) `rows` and their `masks`."""
    left, right, dilation = column_span
    above, centre, below = rows
    for column in range(left, right, LANE_COUNT):
        _compute_weights(rows, masks, (column, dilation), guide_count, rate, weights)
    for channel in range(0, len(target), 2):  # two channels share each load of the weights
        next_channel = min(channel + 1, len(target) - 1)
        for column in range(left, right, LANE_COUNT):
            channel_sum = broadcast_vector(_ZERO)
            next_sum = broadcast_vector(_ZERO)
            for tap_column in range(3):
                source_column = column + (tap_column - 1) * dilation
                weight = load_vector(weights, (tap_column, column))
                channel_sum = channel_sum + load_vector(above, (channel, source_column)) * weight
                next_sum = next_sum + load_vector(above, (next_channel, source_column)) * weight
                weight = load_vector(weights, (3 + tap_column, column))
                channel_sum = channel_sum + load_vector(centre, (channel, source_column)) * weight
                next_sum = next_sum + load_vector(centre, (next_channel, source_column)) * weight
                weight = load_vector(weights, (6 + tap_column, column))
                channel_sum = channel_sum + load_vector(below, (channel, source_column)) * weight
                next_sum = next_sum + load_vector(below, (next_channel, source_column)) * weight
            store_vector(target, (channel, column), channel_sum)
            store_vector(target, (next_channel, column), next_sum)


@jit_inline
def _get_buffered_row(buffers: Any, buffer_starts: Any, level: Any, row: Any) -> Any:
    """Return image row `row` after `level` passes, from that level's ring buffer."""
    return buffers[buffer_starts[level] + row % (buffer_starts[level + 1] - buffer_starts[level])]


@jit_kernel
def _advance_passes(
    image: Any, state: Any, passes: Any, core: Any, input_rows: Any, out: Any
) -> None:
    """Read the range `input_rows`, advance every pass by a row for each, and write to `out`.

    A pass lags behind the previous one by its dilation, so a ring buffer of a few rows suffices.
    """
    buffers, buffer_starts, masks, weights = state
    dilations, rates, guide_count, middle_level = passes
    top, bottom, left, right = core
    height, width, channel_count = image.shape
    halo = dilations.sum()
    output_row = 0
    for input_row in range(*input_rows):
        if input_row < height:
            buffered_row = _get_buffered_row(buffers, buffer_starts, 0, input_row)
            for column in range(width):
                has_data = masks[input_row, _PADDING_COLUMNS + column] > 0
                for channel in range(channel_count):
                    buffered_row[channel, _PADDING_COLUMNS + column] = (
                        image[input_row, column, channel] if has_data else 0
                    )
        row = input_row
        radius = halo  # pixels further from the core cannot affect it, and are not computed
        for level, dilation in enumerate(dilations):
            row = row - dilation
            radius = radius - dilation
            if max(top - radius, 0) <= row < min(bottom + radius, height):
                # Rows outside the image map to `masks[height]`, which is all zero.
                row_above = row - dilation if row >= dilation else height
                row_below = min(row + dilation, height)
                rows = (
                    _get_buffered_row(buffers, buffer_starts, level, row_above),
                    _get_buffered_row(buffers, buffer_starts, level, row),
                    _get_buffered_row(buffers, buffer_starts, level, row_below),
                )
                start_column = _PADDING_COLUMNS + max(left - radius, 0) // LANE_COUNT * LANE_COUNT
                stop_column = _PADDING_COLUMNS + min(right + radius, width)
                column_span = (start_column, stop_column, dilation)
                target = _get_buffered_row(buffers, buffer_starts, level + 1, row)
                row_masks = (masks[row_above], masks[row], masks[row_below])
                _smooth_row(
                    rows, row_masks, column_span, guide_count, rates[level], weights, target
                )
        if top <= row < bottom:
            for output_index, level in enumerate((middle_level, len(dilations))):
                buffered_row = _get_buffered_row(buffers, buffer_starts, level, row)
                for column in range(right - left):
                    for channel in range(channel_count):
                        value = buffered_row[channel, _PADDING_COLUMNS + left + column]
                        out[output_row, column, output_index, channel] = value
            output_row += 1


@dataclass(frozen=True, eq=False)
class SpatialContext(Step):
    """Smoothing whose output is the channels after the middle pass, then after the last pass."""

    bandwidths: Annotated[np.ndarray, declare_array("passes")]
    channel_count: int
    guide_channel_count: int  # the leading channels, which alone determine the edges

    def check_fields(self) -> None:
        if not 2 <= len(self.bandwidths) <= MAX_CONTEXT_PASSES:
            raise ValueError(
                f"bandwidths must have 2 to {MAX_CONTEXT_PASSES} values, "
                f"got {len(self.bandwidths)}."
            )
        if self.bandwidths.min() <= 0:
            raise ValueError(f"bandwidths must be positive, got {self.bandwidths.min()}.")
        if not 0 < self.guide_channel_count <= self.channel_count:
            raise ValueError(
                f"guide_channel_count must be from 1 to channel_count={self.channel_count}, "
                f"got {self.guide_channel_count}."
            )

    @property
    def dilations(self) -> list[int]:
        """The distance between the taps of each pass, in pixels."""
        return [2 ** (index // 2) for index in range(len(self.bandwidths))]

    @property
    def input_count(self) -> int:
        return self.channel_count

    @property
    def output_count(self) -> int:
        return 2 * self.channel_count

    @property
    def halo(self) -> int:
        return sum(self.dilations)

    def transform_strips(
        self,
        image: np.ndarray,
        valid_mask: np.ndarray,
        output_slices: tuple[slice, slice],
        strip_height: int,
    ) -> Iterator[np.ndarray]:
        height, width = valid_mask.shape
        expected_shape = (height, width, self.channel_count)
        if image.shape != expected_shape:
            raise ValueError(f"image must have shape {expected_shape}, got {image.shape}.")
        top, bottom, _ = output_slices[0].indices(height)
        left, right, _ = output_slices[1].indices(width)
        dilations = np.array(self.dilations)
        middle_level = len(dilations) // 2
        rates = (-LOG2_E / self.bandwidths).astype(np.float32)
        passes = (dilations, rates, self.guide_channel_count, middle_level)
        state = self._allocate_state(valid_mask, dilations, middle_level)
        image = np.require(image, np.float32, ["C", "W"])
        input_start = max(top - self.halo, 0)
        for strip_top in range(top, bottom, strip_height):
            row_count = min(strip_height, bottom - strip_top)
            strip = np.empty((row_count, right - left, 2, self.channel_count), np.float32)
            input_stop = strip_top + row_count + self.halo
            input_rows = (input_start, input_stop)
            _advance_passes(image, state, passes, (top, bottom, left, right), input_rows, strip)
            input_start = input_stop
            yield strip.reshape(row_count, right - left, -1)

    def _allocate_state(
        self, valid_mask: np.ndarray, dilations: np.ndarray, middle_level: int
    ) -> tuple[np.ndarray, ...]:
        """Return the ring buffers, their starts, the padded masks and the weights, for numba."""
        height, width = valid_mask.shape
        buffer_sizes = np.r_[2 * dilations + 1, 1]
        # The middle level's rows must remain until the last pass reaches them.
        middle_delay = dilations[middle_level:].sum()
        buffer_sizes[middle_level] = max(buffer_sizes[middle_level], middle_delay + 1)
        # The extra half vector keeps a pixel's channels from sharing one cache set.
        stride = round_up_to_multiple(width) + 2 * _PADDING_COLUMNS + LANE_COUNT // 2
        buffer_shape = (buffer_sizes.sum(), self.channel_count, stride)
        buffers = allocate_aligned_zeros(buffer_shape, np.float32)
        masks = allocate_aligned_zeros((height + 1, stride), np.float32)
        weights = allocate_aligned_zeros((_TAP_COUNT, stride), np.float32)
        masks[:height, _PADDING_COLUMNS : _PADDING_COLUMNS + width] = valid_mask
        return buffers, np.r_[0, buffer_sizes.cumsum()], masks, weights


def fit_spatial_context(
    differences: np.ndarray, guide_count: int, strength: float, pass_count: int
) -> SpatialContext:
    """Fit the bandwidths to the (pairs, channels) `differences` between neighbouring pixels.

    The first is `strength` times the median of the positive squared distances in the first
    `guide_count` channels.
    """
    squared_distances = np.square(differences[:, :guide_count]).sum(axis=1)
    first_bandwidth = strength * compute_positive_median(squared_distances)
    bandwidths = np.maximum(first_bandwidth * _BANDWIDTH_DECAY ** np.arange(pass_count), 1e-30)
    return SpatialContext(
        bandwidths=bandwidths, channel_count=differences.shape[1], guide_channel_count=guide_count
    )
