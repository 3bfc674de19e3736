"""Distances and kernel sums between many points and a few thousand centres.

These are the inner loops of most predictions. They process LANE_COUNT points at a time, transposed
into a (features, LANE_COUNT) `point_block`, against one batch of centres at a time. Unsigned
indices avoid numba's check for negative ones.
"""

from __future__ import annotations

import numpy as np

from .simd import (
    HALF_LANE_COUNT,
    LANE_COUNT,
    LOG2_E,
    allocate_aligned_zeros,
    broadcast_half_vector,
    copy_lanes_to_rows,
    copy_rows_to_lanes,
    exp2,
    is_any_less,
    jit_inline,
    jit_kernel,
    load_half_vector,
    load_vector,
    pad_with_zeros,
    round_up_to_multiple,
    store_vector,
)

_CENTRES_PER_BATCH = 128  # so that their distances stay in the L1 cache
_UNROLLED_CENTRE_COUNT = 4
_UNROLLED_OUTPUT_COUNT = 5  # fits in AVX2's registers, and divides the usual feature counts
_POSITION_COLUMN_COUNT = 2
_FLOAT32_ZERO = np.float32(0)
_MIN_BANDWIDTH = 1e-30  # prevents division by zero
_SUBNORMAL_GUARD = 1e-15  # keeps a product of kernel values out of the slow subnormal range
_ZERO_DISTANCE_TOLERANCE = 1e-6  # relative to the kernel's maximum, 1 + gain


def compute_positive_median(values: np.ndarray) -> float:
    """Return the median of the positive `values`, or 1 if there are none.

    Distances of zero are common, in uniform areas and between duplicate pixels.
    """
    positive_values = values[values > 0]
    return float(np.median(positive_values)) if positive_values.size else 1.0


@jit_inline
def _compute_batch_distances(
    point_block: np.ndarray,
    centres: np.ndarray,
    batch_start: int,
    batch_size: int,
    feature_start: int,
    feature_stop: int,
    out: np.ndarray,
) -> None:
    """Write the squared distances over a range of features to `out`, one row per centre."""
    for row in range(0, batch_size, _UNROLLED_CENTRE_COUNT):
        for lane in (0, HALF_LANE_COUNT):  # whole vectors would not fit in AVX2's registers
            # A register block, unrolled with one accumulator per centre.
            sum_0 = sum_1 = sum_2 = sum_3 = broadcast_half_vector(_FLOAT32_ZERO)
            for feature in range(feature_start, feature_stop):
                values = load_half_vector(point_block, (feature, lane))
                column = np.uint64(feature)
                difference = values - centres[np.uint64(batch_start + row), column]
                sum_0 = sum_0 + difference * difference
                difference = values - centres[np.uint64(batch_start + row + 1), column]
                sum_1 = sum_1 + difference * difference
                difference = values - centres[np.uint64(batch_start + row + 2), column]
                sum_2 = sum_2 + difference * difference
                difference = values - centres[np.uint64(batch_start + row + 3), column]
                sum_3 = sum_3 + difference * difference
            store_vector(out, (row, lane), sum_0)
            store_vector(out, (row + 1, lane), sum_1)
            store_vector(out, (row + 2, lane), sum_2)
            store_vector(out, (row + 3, lane), sum_3)


@jit_inline
def _compute_batch_kernel(
    point_block: np.ndarray,
    centres: np.ndarray,
    batch_start: int,
    batch_size: int,
    kernel_parameters: np.ndarray,
    out: np.ndarray,
    spatial_distances: np.ndarray,
) -> None:
    """Write the composite kernel of `compute_kernel_sums` to `out`, one row per centre.

    `spatial_distances` is a scratch buffer.
    """
    spectral_rate = kernel_parameters[0]
    spatial_rate = kernel_parameters[1]
    gain = kernel_parameters[2]
    spectral_count = len(point_block) - (_POSITION_COLUMN_COUNT if gain else 0)
    _compute_batch_distances(point_block, centres, batch_start, batch_size, 0, spectral_count, out)
    for row in range(batch_size):
        store_vector(out, (row, 0), exp2(load_vector(out, (row, 0)) * spectral_rate))
    if gain:
        _compute_batch_distances(
            point_block,
            centres,
            batch_start,
            batch_size,
            spectral_count,
            len(point_block),
            spatial_distances,
        )
        for row in range(batch_size):
            spectral_kernel = load_vector(out, (row, 0))
            spatial_kernel = exp2(load_vector(spatial_distances, (row, 0)) * spatial_rate)
            product_kernel = spatial_kernel * spectral_kernel + _SUBNORMAL_GUARD
            store_vector(out, (row, 0), spectral_kernel + spectral_kernel * product_kernel * gain)


@jit_inline
def _accumulate_weighted_sums(
    kernel_values: np.ndarray,
    batch_start: int,
    batch_size: int,
    weights: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add a batch's `kernel_values`, times its `weights`, to the (outputs, LANE_COUNT) `sums`."""
    for output in range(0, len(sums), _UNROLLED_OUTPUT_COUNT):
        for lane in (0, HALF_LANE_COUNT):
            # A register block, unrolled with one accumulator per output.
            sum_0 = load_half_vector(sums, (output, lane))
            sum_1 = load_half_vector(sums, (output + 1, lane))
            sum_2 = load_half_vector(sums, (output + 2, lane))
            sum_3 = load_half_vector(sums, (output + 3, lane))
            sum_4 = load_half_vector(sums, (output + 4, lane))
            for row in range(batch_size):
                values = load_half_vector(kernel_values, (row, lane))
                centre = np.uint64(batch_start + row)
                sum_0 = sum_0 + values * weights[centre, np.uint64(output)]
                sum_1 = sum_1 + values * weights[centre, np.uint64(output + 1)]
                sum_2 = sum_2 + values * weights[centre, np.uint64(output + 2)]
                sum_3 = sum_3 + values * weights[centre, np.uint64(output + 3)]
                sum_4 = sum_4 + values * weights[centre, np.uint64(output + 4)]
            store_vector(sums, (output, lane), sum_0)
            store_vector(sums, (output + 1, lane), sum_1)
            store_vector(sums, (output + 2, lane), sum_2)
            store_vector(sums, (output + 3, lane), sum_3)
            store_vector(sums, (output + 4, lane), sum_4)


@jit_kernel
def _fill_kernel_sums(
    points: np.ndarray,
    centres: np.ndarray,
    kernel_parameters: np.ndarray,
    weights: np.ndarray,
    buffers: tuple[np.ndarray, ...],
    out: np.ndarray,
) -> None:
    point_block, kernel_values, spatial_distances, sums = buffers
    for first_point in range(0, len(points), LANE_COUNT):
        copy_rows_to_lanes(points, first_point, point_block)
        sums[:] = 0
        for batch_start in range(0, len(centres), _CENTRES_PER_BATCH):
            batch_size = min(_CENTRES_PER_BATCH, len(centres) - batch_start)
            _compute_batch_kernel(
                point_block,
                centres,
                batch_start,
                batch_size,
                kernel_parameters,
                kernel_values,
                spatial_distances,
            )
            _accumulate_weighted_sums(kernel_values, batch_start, batch_size, weights, sums)
        copy_lanes_to_rows(sums, first_point, out)


@jit_kernel
def _fill_nearest_centres(
    points: np.ndarray,
    centres: np.ndarray,
    centre_count: int,
    kernel_parameters: np.ndarray,
    buffers: tuple[np.ndarray, ...],
    outputs: tuple[np.ndarray, np.ndarray],
) -> None:
    """Write the indices and the scores of each point's lowest-scoring centres to `outputs`.

    A score is a squared distance or, with a gain, the negated kernel value. The output scores
    must be initialised to infinity. `centre_count` excludes the padding of `centres`.
    """
    point_block, batch_scores, spatial_distances, thresholds = buffers
    indices, scores = outputs
    last_rank = indices.shape[1] - 1
    for first_point in range(0, len(points), LANE_COUNT):
        copy_rows_to_lanes(points, first_point, point_block)
        used_lane_count = min(LANE_COUNT, len(points) - first_point)
        # A lane's threshold is its point's score at `last_rank`. Unused lanes accept no centre.
        thresholds[0, :used_lane_count] = np.inf
        thresholds[0, used_lane_count:] = -np.inf
        for batch_start in range(0, centre_count, _CENTRES_PER_BATCH):
            batch_size = min(_CENTRES_PER_BATCH, centre_count - batch_start)
            gain = kernel_parameters[2]
            if gain:
                _compute_batch_kernel(
                    point_block,
                    centres,
                    batch_start,
                    batch_size,
                    kernel_parameters,
                    batch_scores,
                    spatial_distances,
                )
                for row in range(batch_size):
                    store_vector(batch_scores, (row, 0), load_vector(batch_scores, (row, 0)) * -1.0)
            else:
                _compute_batch_distances(
                    point_block, centres, batch_start, batch_size, 0, len(point_block), batch_scores
                )
            for row in range(batch_size):
                centre_scores = load_vector(batch_scores, (row, 0))
                if not is_any_less(centre_scores, load_vector(thresholds, (0, 0))):
                    continue
                for lane in range(used_lane_count):
                    score = batch_scores[row, lane]
                    if score < thresholds[0, lane]:
                        # One step of an insertion sort.
                        point = first_point + lane
                        rank = last_rank
                        while rank and scores[point, rank - 1] > score:
                            scores[point, rank] = scores[point, rank - 1]
                            indices[point, rank] = indices[point, rank - 1]
                            rank -= 1
                        scores[point, rank] = score
                        indices[point, rank] = batch_start + row
                        thresholds[0, lane] = scores[point, last_rank]


@jit_kernel
def _fill_squared_distances(
    points: np.ndarray, centres: np.ndarray, buffers: tuple[np.ndarray, ...], out: np.ndarray
) -> None:
    point_block = buffers[0]
    batch_distances = buffers[1]
    for first_point in range(0, len(points), LANE_COUNT):
        copy_rows_to_lanes(points, first_point, point_block)
        for batch_start in range(0, len(out), _CENTRES_PER_BATCH):
            batch_size = min(_CENTRES_PER_BATCH, len(out) - batch_start)
            _compute_batch_distances(
                point_block, centres, batch_start, batch_size, 0, len(point_block), batch_distances
            )
            for row in range(batch_size):
                centre_distances = load_vector(batch_distances, (row, 0))
                store_vector(out, (batch_start + row, first_point), centre_distances)


def _prepare_operands(
    points: np.ndarray, centres: np.ndarray, output_count: int = 1
) -> tuple[np.ndarray, np.ndarray, tuple[np.ndarray, ...]]:
    """Return float32 `points`, padded `centres`, and four buffers of LANE_COUNT columns.

    The buffers are the point block, two with a row per centre of a batch, and one with
    `output_count` rows.
    """
    feature_count = points.shape[1]
    if feature_count != centres.shape[1]:
        raise ValueError(
            f"points must have as many features as centres ({centres.shape[1]}), "
            f"got {feature_count}."
        )
    row_counts = (feature_count, _CENTRES_PER_BATCH, _CENTRES_PER_BATCH, output_count)
    buffers = tuple(
        allocate_aligned_zeros((row_count, LANE_COUNT), np.float32) for row_count in row_counts
    )
    points = np.require(points, np.float32, ["C", "W"])
    return points, _pad_centre_rows(centres, feature_count), buffers


def _pad_centre_rows(values: np.ndarray, column_count: int) -> np.ndarray:
    """Zero-pad `values` to a multiple of _UNROLLED_CENTRE_COUNT rows, and to `column_count`."""
    row_count = round_up_to_multiple(len(values), _UNROLLED_CENTRE_COUNT)
    return pad_with_zeros(values, (row_count, column_count))


def _pack_kernel_parameters(bandwidth: float, radius: float, gain: float) -> np.ndarray:
    """Return [spectral rate, spatial rate, `gain`], where an RBF kernel is 2 ** (rate d²)."""
    spectral_rate = -LOG2_E / max(bandwidth, _MIN_BANDWIDTH)
    spatial_rate = -LOG2_E / max(2 * radius * radius, _MIN_BANDWIDTH)
    return np.array([spectral_rate, spatial_rate, gain], np.float32)


def compute_squared_distances(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return the (points, centres) float32 squared Euclidean distances between rows.

    The distance between equal rows is exactly 0.
    """
    out = np.empty((len(centres), round_up_to_multiple(len(points))), np.float32)
    points, centres, buffers = _prepare_operands(points, centres)
    _fill_squared_distances(points, centres, buffers, out)
    return out[:, : len(points)].T


def compute_kernel_sums(
    points: np.ndarray,
    centres: np.ndarray,
    weights: np.ndarray,
    bandwidth: float,
    radius: float = 1,
    gain: float = 0,
) -> np.ndarray:
    """Return K(`points`, `centres`) @ `weights` as (points, outputs) float32, without storing K.

    K = S (1 + `gain` S P) is a composite kernel, with S = exp(-d² / `bandwidth`) on the features
    and P = exp(-d² / (2 `radius`²)) on the positions. If `gain` is not 0, the last two columns of
    `points` and `centres` are the position. `weights` is (centres, outputs).
    """
    padded_output_count = round_up_to_multiple(weights.shape[1], _UNROLLED_OUTPUT_COUNT)
    points, centres, buffers = _prepare_operands(points, centres, padded_output_count)
    out = np.empty((len(points), weights.shape[1]), np.float32)
    kernel_parameters = _pack_kernel_parameters(bandwidth, radius, gain)
    padded_weights = _pad_centre_rows(weights, padded_output_count)
    _fill_kernel_sums(points, centres, kernel_parameters, padded_weights, buffers, out)
    return out


def find_nearest_centres(
    points: np.ndarray,
    centres: np.ndarray,
    neighbour_count: int = 1,
    bandwidth: float = 1,
    radius: float = 1,
    gain: float = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of each point's nearest `centres`, and the squared distances to them.

    Both are (points, `neighbour_count`), nearest first. If `gain` is 0, distances are Euclidean.
    Otherwise they are induced by the kernel K of `compute_kernel_sums`: d² = 2 (1 + `gain`) - 2 K.
    """
    centre_count = len(centres)
    points, centres, buffers = _prepare_operands(points, centres)
    indices = np.zeros((len(points), neighbour_count), np.int32)
    scores = np.full(indices.shape, np.inf, np.float32)
    kernel_parameters = _pack_kernel_parameters(bandwidth, radius, gain)
    _fill_nearest_centres(
        points, centres, centre_count, kernel_parameters, buffers, (indices, scores)
    )
    if not gain:
        return indices, scores
    squared_distances = 2 * (np.float32(1 + gain) + scores)
    is_rounding_error = squared_distances < _ZERO_DISTANCE_TOLERANCE * (1 + gain)
    return indices, np.where(is_rounding_error, np.float32(0), squared_distances)
