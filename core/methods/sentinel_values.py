"""Detecting undeclared NoData values: saturation, dead detector elements and fill values.

Only exact values are treated as NoData, so a bright roof or a cloud stays valid, however far it
lies outside the usual range.
"""

from __future__ import annotations

import numpy as np

MIN_REPEAT_COUNT = 5
_STANDARD_SENTINELS = (-32768, -32767, -9999, -999, 32767, 65535)
_MIN_BAND_COUNT_FOR_ZEROS = 10  # with fewer bands, a zero may well be a measurement
_LOW_QUANTILE = 0.005
_HIGH_QUANTILE = 0.995
_MIN_SPIKE_DEVIATIONS = 5  # standard deviations of the difference between two adjacent bands


def find_sentinel_values(stored_values: np.ndarray) -> np.ndarray:
    """Return the (sentinels, bands) values that mean NoData in each band, padded with NaN.

    `stored_values` is a (pixels, bands) sample, with NaN for its declared NoData values.
    """
    band_values = np.ascontiguousarray(stored_values.T)
    is_zero = band_values == 0
    measurements = np.where(
        is_zero | np.isin(band_values, _STANDARD_SENTINELS), np.nan, band_values
    )
    custom_sentinels = _find_custom_sentinels(measurements)
    measurements[np.isin(measurements, custom_sentinels)] = np.nan
    lows, highs = _compute_robust_bounds(measurements)
    ranges = highs - lows

    candidates = np.array([*_STANDARD_SENTINELS, *custom_sentinels, 0.0])[:, None]
    lower_limits = np.maximum(lows - ranges, np.minimum(2 * lows, 0))
    is_sentinel = (candidates < lower_limits) | (candidates > highs + ranges)
    is_sentinel[len(_STANDARD_SENTINELS) :] &= ranges > 0
    is_zero_sentinel = is_sentinel[-1]  # a view
    if len(measurements) < _MIN_BAND_COUNT_FOR_ZEROS:
        is_zero_sentinel[:] = False
    else:
        is_undecided = is_zero.any(axis=1) & (ranges > 0) & ~is_zero_sentinel
        for band in np.flatnonzero(is_undecided).tolist():
            is_zero_sentinel[band] = _has_zero_spikes(measurements, is_zero[band], band, ranges)
    return np.where(is_sentinel, candidates, np.nan)[is_sentinel.any(axis=1)]


def _compute_robust_bounds(measurements: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each band's low and high quantile of (bands, pixels) values; 0 if all are NaN."""
    sorted_values = np.sort(measurements)
    last_indices = np.maximum(np.sum(~np.isnan(measurements), axis=1) - 1, 0)

    def get_quantiles(quantile: float) -> np.ndarray:
        indices = (quantile * last_indices).round().astype(int)
        return np.nan_to_num(sorted_values[np.arange(len(measurements)), indices])

    return get_quantiles(_LOW_QUANTILE), get_quantiles(_HIGH_QUANTILE)


def _find_custom_sentinels(measurements: np.ndarray) -> list[float]:
    """Return the minimum and the maximum, each if it repeats and is far from all other values."""
    minimum = float(np.fmin.reduce(measurements, axis=None))
    maximum = float(np.fmax.reduce(measurements, axis=None))
    inner_values = measurements[(measurements > minimum) & (measurements < maximum)]
    if not len(inner_values):
        return []
    inner_minimum = float(inner_values.min())
    inner_maximum = float(inner_values.max())
    margin = (inner_maximum - inner_minimum) / 2
    sentinels = []
    for extreme in (minimum, maximum):
        is_outlier = not inner_minimum - margin <= extreme <= inner_maximum + margin
        if is_outlier and np.sum(measurements == extreme) >= MIN_REPEAT_COUNT:
            sentinels.append(extreme)
    return sentinels


def _has_zero_spikes(
    measurements: np.ndarray, is_zero: np.ndarray, band: int, ranges: np.ndarray
) -> bool:
    """Return whether the zeros of `band` are far from both adjacent bands at the same pixels."""
    is_spike_by_neighbour = []
    for neighbour in (band - 1, band + 1):
        if not 0 <= neighbour < len(ranges) or not ranges[neighbour]:
            continue
        neighbour_values = measurements[neighbour] / ranges[neighbour]
        zero_differences = _drop_nan(neighbour_values[is_zero])
        differences = _drop_nan(neighbour_values - measurements[band] / ranges[band])
        if len(zero_differences) and len(differences):
            spike_height = np.median(np.abs(zero_differences - differences.mean()))
            is_spike_by_neighbour.append(spike_height > _MIN_SPIKE_DEVIATIONS * differences.std())
    return bool(is_spike_by_neighbour) and all(is_spike_by_neighbour)


def _drop_nan(values: np.ndarray) -> np.ndarray:
    return values[~np.isnan(values)]
