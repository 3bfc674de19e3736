"""Spectral shape: a spectrum minus its mean, at unit length.

The shape is invariant to a gain and to an offset that are equal in all bands.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np

from ..kernels.algebra import apply_affine, to_contiguous_float32
from ..kernels.simd import (
    HALF_LANE_COUNT,
    broadcast_half_vector,
    jit_kernel,
    load_half_vector,
    reduce_sum,
)
from ..model.bands import ScaledBands
from ..model.step import Affine, Step, declare_array

_MIN_BAND_COUNT = 8  # with fewer, too little information remains without the brightness
_MAX_STACK_BAND_COUNT = 21  # up to this count, the bands may be a stack in different units
_MAX_RANGE_RATIO = 30  # between bands in the same unit
_MIN_ADJACENT_CORRELATION = 0.5  # that of adjacent bands in a spectrum is usually far higher
_MAX_CORRELATION_PIXEL_COUNT = 2000


@jit_kernel
def _normalise_features(
    spectra: Any, lows: Any, ranges: Any, offsets: Any, normalised_count: int, features: Any
) -> None:
    """Set `features` to (features + projection_offset) / norm + output_offset, in place.

    The norm is that of the centred, unscaled spectrum. It divides only the first
    `normalised_count` features.
    """
    projection_offset, output_offset = offsets
    band_count = spectra.shape[1]
    vector_end = band_count - band_count % HALF_LANE_COUNT
    inverse_norms = np.empty(len(spectra), np.float32)
    for pixel in range(len(spectra)):
        # Subtract the middle band, so that float32 loses no precision to the brightness.
        pivot = lows[band_count // 2] + spectra[pixel, band_count // 2] * ranges[band_count // 2]
        lane_sums = broadcast_half_vector(np.float32(0))
        lane_squares = broadcast_half_vector(np.float32(0))
        for band in range(0, vector_end, HALF_LANE_COUNT):
            values = load_half_vector(spectra, (pixel, band)) * load_half_vector(ranges, (band,))
            values = values + load_half_vector(lows, (band,)) - pivot
            lane_sums = lane_sums + values
            lane_squares = lane_squares + values * values
        total = reduce_sum(lane_sums)
        square_sum = reduce_sum(lane_squares)
        for band in range(np.uint64(vector_end), np.uint64(band_count)):
            value = spectra[pixel, band] * ranges[band] + lows[band] - pivot
            total = total + value
            square_sum = square_sum + value * value
        inverse_norms[pixel] = 1 / np.sqrt(max(square_sum - total * total / band_count, 1e-12))
    for pixel, inverse_norm in enumerate(inverse_norms):
        for feature in range(features.shape[1]):
            factor = inverse_norm if feature < normalised_count else np.float32(1)
            projection = features[pixel, feature] + projection_offset[feature]
            features[pixel, feature] = projection * factor + output_offset[feature]


@dataclass(frozen=True, eq=False)
class ShapeFeatures(Step):
    """Affine features: the first `normalised_count` of the shape, the rest of scaled spectra."""

    # These two convert scaled spectra to true values, in units of the mean band range.
    band_offsets: Annotated[np.ndarray, declare_array("inputs")]
    band_ranges: Annotated[np.ndarray, declare_array("inputs")]
    weights: Annotated[np.ndarray, declare_array("inputs outputs")]
    projection_offset: Annotated[np.ndarray, declare_array("outputs")]  # before normalisation
    output_offset: Annotated[np.ndarray, declare_array("outputs")]  # after normalisation
    normalised_count: int

    @classmethod
    def from_axes(cls, bands: ScaledBands, axes: np.ndarray) -> ShapeFeatures:
        """Return the step that projects the shape on the (bands, n) `axes` of scaled spectra."""
        mean_range = np.mean(bands.highs - bands.lows)
        band_offsets = bands.lows / mean_range
        band_ranges = (bands.highs - bands.lows) / mean_range
        unscaled_axes = axes / band_ranges[:, None]
        centred_axes = unscaled_axes - np.mean(unscaled_axes, axis=0)
        axis_count = axes.shape[1]
        return cls(
            band_offsets=band_offsets,
            band_ranges=band_ranges,
            weights=band_ranges[:, None] * centred_axes,
            projection_offset=band_offsets @ centred_axes,
            output_offset=np.zeros(axis_count),
            normalised_count=axis_count,
        )

    def compose(self, shape_map: Affine, spectra_map: Affine) -> ShapeFeatures:
        """Return the step that outputs `shape_map(self(pixels))`, then `spectra_map(pixels)`."""
        weights = shape_map.weights.astype(float)
        return replace(
            self,
            weights=np.hstack([self.weights @ weights, spectra_map.weights]),
            projection_offset=np.concatenate(
                [self.projection_offset @ weights, np.zeros(spectra_map.output_count)]
            ),
            output_offset=np.concatenate([shape_map.offset, spectra_map.offset]),
            normalised_count=shape_map.output_count,
        )

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        if pixels.shape[1] != self.input_count:
            raise ValueError(f"pixels must have {self.input_count} bands, got {pixels.shape[1]}.")
        pixels = to_contiguous_float32(pixels)
        features = apply_affine(pixels, self.weights)
        offsets = (self.projection_offset, self.output_offset)
        _normalise_features(
            pixels, self.band_offsets, self.band_ranges, offsets, self.normalised_count, features
        )
        return features


def has_spectral_shape(spectra: np.ndarray, bands: ScaledBands) -> bool:
    """Return whether scaled (pixels, bands) `spectra` are spectral, unlike PCs or indices."""
    ranges = bands.highs - bands.lows
    if len(ranges) < _MIN_BAND_COUNT:
        return False
    if len(ranges) <= _MAX_STACK_BAND_COUNT and ranges.max() > _MAX_RANGE_RATIO * ranges.min():
        return False
    stride = len(spectra) // _MAX_CORRELATION_PIXEL_COUNT + 1
    centred = spectra[::stride] - spectra.mean(axis=0)
    normalised = centred / (np.linalg.norm(centred, axis=0) + 1e-30)
    adjacent_correlations = (normalised[:, 1:] * normalised[:, :-1]).sum(axis=0)
    return bool(np.median(adjacent_correlations) > _MIN_ADJACENT_CORRELATION)
