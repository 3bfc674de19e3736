"""Radial kernel sums and scaled distances: inner loops of the default classifier and regression.

Distances come from dot products, |x - c|² = |x|² + (|c|² - 2 x·c), which takes half the operations
of differences. Unlike those of `pairwise`, they are not exactly 0 between equal rows; the error is
negligible for a kernel with a large bandwidth.
"""

from __future__ import annotations

import numpy as np

from .algebra import (
    ROW_BLOCK_SIZE,
    allocate_padded_output,
    multiply_packed,
    pack_weight_panels,
    to_contiguous_float32,
)
from .simd import (
    HALF_LANE_COUNT,
    LANE_COUNT,
    LOG2_E,
    allocate_aligned_zeros,
    broadcast_half_vector,
    broadcast_vector,
    exp2,
    jit_kernel,
    load_half_vector,
    load_vector,
    maximum,
    minimum,
    reduce_min,
    reduce_sum,
    round_up_to_multiple,
    sqrt,
    store_vector,
)

_POINTS_PER_BATCH = 4 * ROW_BLOCK_SIZE  # so that their distances stay in the L1 cache
_MIN_BANDWIDTH = 1e-30  # prevents division by zero

# The mean of the centres, and weight panels that map a centred point x to |c|² - 2 x·c.
_PackedCentres = tuple[np.ndarray, np.ndarray]
# For one batch: the centred points, their squared norms, and the partial distances.
_Buffers = tuple[np.ndarray, np.ndarray, np.ndarray]


@jit_kernel
def _compute_distance_terms(
    points: np.ndarray, packed_centres: _PackedCentres, buffers: _Buffers
) -> None:
    """Fill `buffers` so that d²(i, j) = `squared_norms[i] + partial_distances[i, j]`."""
    mean, panels = packed_centres
    centred_points, squared_norms, partial_distances = buffers
    for row in range(len(points)):  # centring limits the cancellation error
        for feature in range(len(mean)):
            centred_points[row, feature] = points[row, feature] - mean[feature]
    for row in range(len(points)):
        square_sums = broadcast_half_vector(np.float32(0))
        for feature in range(0, len(mean), HALF_LANE_COUNT):
            values = load_half_vector(centred_points, (row, feature))
            square_sums = square_sums + values * values
        squared_norms[row] = reduce_sum(square_sums)
    multiply_packed(centred_points[: len(points)], panels, partial_distances, 0)


@jit_kernel
def _fill_radial_kernel_sums(
    points: np.ndarray,
    packed_centres: _PackedCentres,
    kernel_parameters: tuple[np.float32, bool],
    weight_panels: np.ndarray,
    buffers: _Buffers,
    out: np.ndarray,
) -> None:
    rate, is_exponential = kernel_parameters
    # `values` holds partial distances, then base-2 exponents, then kernel values.
    _, squared_norms, values = buffers
    for batch_start in range(0, len(points), _POINTS_PER_BATCH):
        batch = points[batch_start : batch_start + _POINTS_PER_BATCH]
        _compute_distance_terms(batch, packed_centres, buffers)
        for row in range(len(batch)):
            for centre in range(0, values.shape[1], LANE_COUNT):
                partial_distances = load_vector(values, (row, centre))
                squared_distances = maximum(partial_distances + squared_norms[row], 0.0)
                distances = sqrt(squared_distances) if is_exponential else squared_distances
                store_vector(values, (row, centre), distances * rate)
        for row in range(len(batch)):
            for centre in range(0, values.shape[1], LANE_COUNT):
                store_vector(values, (row, centre), exp2(load_vector(values, (row, centre))))
        multiply_packed(values[: len(batch)], weight_panels, out, batch_start)


@jit_kernel
def _fill_min_scaled_distances(
    points: np.ndarray,
    packed_centres: _PackedCentres,
    factors: np.ndarray,
    buffers: _Buffers,
    out: np.ndarray,
) -> None:
    _, squared_norms, partial_distances = buffers
    for batch_start in range(0, len(points), _POINTS_PER_BATCH):
        batch = points[batch_start : batch_start + _POINTS_PER_BATCH]
        _compute_distance_terms(batch, packed_centres, buffers)
        for row in range(len(batch)):
            minima = broadcast_vector(np.float32(np.inf))
            for centre in range(0, len(factors), LANE_COUNT):
                squared_distances = (
                    load_vector(partial_distances, (row, centre)) + squared_norms[row]
                )
                minima = minimum(minima, squared_distances * load_vector(factors, (centre,)))
            out[batch_start + row, 0] = max(reduce_min(minima), 0)


def _prepare_operands(points: np.ndarray, centres: np.ndarray) -> tuple[_PackedCentres, _Buffers]:
    if points.shape[1] != centres.shape[1]:
        raise ValueError(
            f"points must have as many features as centres ({centres.shape[1]}), "
            f"got {points.shape[1]}."
        )
    mean = centres.mean(axis=0, dtype=np.float32)
    centred_centres = (centres - mean).astype(np.float32)
    panels = pack_weight_panels(
        -2 * centred_centres.T,
        offset=np.square(centred_centres).sum(axis=1),
        column_multiple=LANE_COUNT,
    )
    padded_feature_count = round_up_to_multiple(len(mean), HALF_LANE_COUNT)
    padded_centre_count = len(panels) * HALF_LANE_COUNT
    centred_points = allocate_aligned_zeros((_POINTS_PER_BATCH, padded_feature_count), np.float32)
    squared_norms = allocate_aligned_zeros((_POINTS_PER_BATCH,), np.float32)
    partial_distances = allocate_aligned_zeros((_POINTS_PER_BATCH, padded_centre_count), np.float32)
    return (mean, panels), (centred_points, squared_norms, partial_distances)


def compute_radial_kernel_sums(
    points: np.ndarray,
    centres: np.ndarray,
    weights: np.ndarray,
    bandwidth: float,
    is_exponential: bool,
) -> np.ndarray:
    """Return K(`points`, `centres`) @ `weights` as (points, outputs) float32.

    K is the RBF kernel exp(-d² / `bandwidth`) or, if `is_exponential`, the exponential kernel
    exp(-d / `bandwidth`). `weights` is (centres, outputs).
    """
    if len(weights) != len(centres):
        raise ValueError(
            f"weights must have one row per centre ({len(centres)}), got {len(weights)}."
        )
    packed_centres, buffers = _prepare_operands(points, centres)
    out = allocate_padded_output(len(points), weights.shape[1])
    rate = np.float32(-LOG2_E / max(bandwidth, _MIN_BANDWIDTH))
    points = to_contiguous_float32(points)
    weight_panels = pack_weight_panels(weights)
    _fill_radial_kernel_sums(
        points, packed_centres, (rate, is_exponential), weight_panels, buffers, out
    )
    return out[: len(points)]


def compute_min_scaled_sq_distance(
    points: np.ndarray, centres: np.ndarray, factors: np.ndarray
) -> np.ndarray:
    """Return the minimum over j of `factors[j]` |x - `centres[j]`|², as (points, 1) float32."""
    # Pad to whole vectors by repeating the last centre, which does not change the minimum.
    padded_indices = np.minimum(np.arange(round_up_to_multiple(len(centres))), len(centres) - 1)
    packed_centres, buffers = _prepare_operands(points, centres[padded_indices])
    out = np.empty((len(points), 1), np.float32)
    points = to_contiguous_float32(points)
    padded_factors = factors[padded_indices].astype(np.float32)
    _fill_min_scaled_distances(points, packed_centres, padded_factors, buffers, out)
    return out
