"""Destriping: estimating the gain or offset error of each detector element from column steps.

A column step is the difference between adjacent columns. Its median down the image is either a
detector error or scene content that follows the columns, such as crop rows and roads. Scene content
is a mixture of a few materials, so it is correlated across the bands and can be large. A detector
error is small, and either independent between bands or equal in all of them.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solveh_banded

from ..kernels.algebra import multiply_matrices
from .embedding.linear import compute_scatter_matrix

MIN_IMAGE_SIDE = 32
_MIN_POWER_TO_ERROR = 10
_MIN_POWER_TO_PIXEL_VARIANCE = 0.1
_LOGARITHM_FLOOR = 0.02  # of a band's 99th percentile
_MAX_MATERIAL_COUNT = 8
_DECAY_SPAN = 3
_MIN_DECAY_RATIO = 2
_MATERIAL_REGULARIZATION = 0.5
_MIN_UNIFORM_COSINE = 0.98
_MAX_RELATIVE_STEP = 0.1  # root mean square, in the median band
_EDGE_DEVIATIONS = 4
_MIN_PIXELS_PER_BAND = 5
_MAD_TO_DEVIATION = 1.4826  # for a normal distribution


@dataclass(frozen=True, kw_only=True)
class StripeCorrection:
    """The destriping map values * gains[column] + offsets[column], both (columns, bands)."""

    gains: np.ndarray
    offsets: np.ndarray


@dataclass(frozen=True, kw_only=True)
class _ColumnSteps:
    """Detector steps, on the principal axes of the steps' variation along the columns."""

    is_observed: np.ndarray  # (columns - 1,): the pair of columns has data in enough rows
    medians: np.ndarray  # (observed pairs, axes)
    power: np.ndarray  # (axes,): the variance of the medians, less that of their error
    error_variance: np.ndarray  # (axes,)
    axes_to_bands: np.ndarray  # (axes, bands)
    is_material_axis: np.ndarray  # (axes,): the scene varies more on it than on the mean axis


def _estimate_variance(values: np.ndarray) -> np.ndarray:
    """Return the variance about zero along the first axis, from the median absolute value."""
    return np.square(_MAD_TO_DEVIATION * np.median(np.abs(values), axis=0)) + 1e-30


def _compute_medians(values: np.ndarray) -> np.ndarray:
    """Return `np.nanmedian(values, axis=0)`, many times faster. NaN must affect whole pixels."""
    ordered = np.sort(np.moveaxis(values, 0, -1))
    counts = np.sum(~np.isnan(ordered[:, :1]), axis=2, keepdims=True)
    lower = np.take_along_axis(ordered, (counts - 1) // 2, 2)
    upper = np.take_along_axis(ordered, counts // 2, 2)
    return (lower + upper)[..., 0] / 2


def _extract_uniform_steps(band_steps: np.ndarray, band_levels: np.ndarray) -> np.ndarray:
    """Return the (pairs, 1) steps that are equal in all bands, or zeros if those are no stripes.

    Dust on the slit causes them. They count if they dominate `band_steps` and are small.
    """
    leading_axis = np.linalg.svd(band_steps, full_matrices=False)[2][0]
    cosine = abs(leading_axis.sum()) / np.sqrt(len(leading_axis))
    uniform_steps = np.median(band_steps, axis=1, keepdims=True)
    deviation = np.sqrt(_estimate_variance(uniform_steps))
    if cosine < _MIN_UNIFORM_COSINE or deviation > _MAX_RELATIVE_STEP * np.median(band_levels):
        return np.zeros_like(uniform_steps)
    return np.where(np.abs(uniform_steps) < _EDGE_DEVIATIONS * deviation, uniform_steps, 0)


def _create_scene_filter(steps: np.ndarray) -> np.ndarray:
    """Return the (bands, bands) projection that removes scene content from (pairs, bands) steps.

    Scene content is in the leading singular vectors, whose values fall steeply. The singular values
    of detector errors are nearly equal.
    """
    deviations = steps.std(axis=0) + 1e-12
    _, singular_values, axes = np.linalg.svd(steps / deviations, full_matrices=False)
    candidates = np.arange(min(_MAX_MATERIAL_COUNT, len(axes) - 1))
    later_values = singular_values[np.minimum(candidates + _DECAY_SPAN, len(axes) - 1)]
    is_steep = singular_values[candidates] > _MIN_DECAY_RATIO * later_values
    scene_axes = axes[: candidates[is_steep].max(initial=-1) + 1]
    return np.eye(len(deviations)) - (scene_axes / deviations).T @ (scene_axes * deviations)


def _find_detector_steps(image: np.ndarray, band_levels: np.ndarray) -> _ColumnSteps | None:
    """Return None unless the upper and lower rows agree on steps that exceed the noise."""
    steps = np.diff(image, axis=1)
    is_valid = ~np.isnan(steps[..., 0])
    row_counts = np.minimum(*(half.sum(axis=0) for half in np.array_split(is_valid, 2)))
    is_observed = row_counts >= MIN_IMAGE_SIDE // 4
    min_pixel_count = _MIN_PIXELS_PER_BAND * image.shape[2]
    if is_observed.sum() < MIN_IMAGE_SIDE - 1 or is_valid.sum() < min_pixel_count:
        return None
    steps = steps[:, is_observed]
    is_valid = is_valid[:, is_observed]
    stripe_free_steps = (steps - np.nanmean(steps, axis=0))[is_valid]
    scales = stripe_free_steps.std(axis=0) + 1e-12
    eigenvalues, axes = np.linalg.eigh(compute_scatter_matrix(stripe_free_steps / scales))
    axes = axes.astype(np.float32)
    bands_to_axes = axes / scales[:, None]
    axes_to_bands = axes.T * scales
    steps = multiply_matrices(steps.reshape(-1, len(axes)), bands_to_axes).reshape(steps.shape)
    upper_medians, lower_medians = map(_compute_medians, np.array_split(steps, 2))
    medians = (upper_medians + lower_medians) / 2
    errors = (upper_medians - lower_medians) / 2
    error_variance = _estimate_variance(errors)
    pixel_variance = _estimate_variance((steps - medians)[is_valid][::7])
    min_power = np.maximum(
        _MIN_POWER_TO_ERROR * error_variance, _MIN_POWER_TO_PIXEL_VARIANCE * pixel_variance
    )
    if not np.any(_estimate_variance(medians) - error_variance > min_power):
        return None
    band_steps = medians @ axes_to_bands
    uniform_steps = _extract_uniform_steps(band_steps, band_levels)
    scene_filter = _create_scene_filter(band_steps - uniform_steps)
    detector_steps = (band_steps - uniform_steps) @ scene_filter + uniform_steps
    if np.median(detector_steps.std(axis=0) / band_levels) > _MAX_RELATIVE_STEP:
        return None
    detector_medians = detector_steps @ bands_to_axes
    filtered_errors = errors @ axes_to_bands @ scene_filter @ bands_to_axes
    error_variance = np.maximum(error_variance, _estimate_variance(filtered_errors))
    min_power = np.maximum(min_power, _MIN_POWER_TO_ERROR * error_variance)
    power = np.maximum(_estimate_variance(detector_medians) - error_variance, 0)
    if not np.any(power > min_power):
        return None
    return _ColumnSteps(
        is_observed=is_observed,
        medians=detector_medians,
        power=power,
        error_variance=error_variance,
        axes_to_bands=axes_to_bands,
        is_material_axis=eigenvalues > eigenvalues.mean(),
    )


def _integrate_steps(steps: _ColumnSteps) -> np.ndarray:
    """Return the (columns, bands) error profile, by a Wiener filter on each axis."""
    padded_steps = np.zeros((len(steps.is_observed) + 2, len(steps.power)))
    padded_steps[1:-1][steps.is_observed] = steps.medians
    right_hand_side = -np.diff(padded_steps, axis=0)
    weights = np.concatenate([[0.0], steps.is_observed, [0.0]])
    profile = np.zeros_like(right_hand_side)
    for axis in np.flatnonzero(steps.power):
        # On a material axis, a slow trend across the columns is land cover.
        floor = _MATERIAL_REGULARIZATION if steps.is_material_axis[axis] else 1e-6
        regularization = max(2 * steps.error_variance[axis] / steps.power[axis], floor)
        diagonal = weights[:-1] + weights[1:] + regularization
        profile[:, axis] = solveh_banded([-weights[:-1], diagonal], right_hand_side[:, axis])
    return profile @ steps.axes_to_bands


def _find_gain_and_offset_steps(
    image: np.ndarray,
) -> tuple[_ColumnSteps | None, _ColumnSteps | None]:
    is_valid = ~np.isnan(image[..., 0])
    if not is_valid.any():
        return None, None
    bright_levels = np.percentile(np.abs(image[is_valid][::9]), 99, axis=0) + 1e-28
    logarithms = np.log(np.maximum(image, _LOGARITHM_FLOOR * bright_levels), dtype=np.float32)
    gain_steps = _find_detector_steps(logarithms, np.ones_like(bright_levels))
    return gain_steps, _find_detector_steps(image, bright_levels)


def _compute_step_snr(steps: _ColumnSteps | None) -> float:
    if steps is None:
        return 0
    return np.median(steps.power / steps.error_variance)


def has_stripes(image: np.ndarray) -> bool:
    """Return whether a (rows, columns, bands) `image`, with NaN for no-data, has stripes."""
    return any(_find_gain_and_offset_steps(image))


def estimate_stripe_correction(image: np.ndarray) -> StripeCorrection | None:
    """Return the gains or the offsets that destripe `image`, which spans the whole width."""
    gain_steps, offset_steps = _find_gain_and_offset_steps(image)
    if gain_steps and _compute_step_snr(gain_steps) >= _compute_step_snr(offset_steps):
        profile = _integrate_steps(gain_steps)
        return StripeCorrection(gains=np.exp(-profile), offsets=np.zeros_like(profile))
    if offset_steps:
        return StripeCorrection(
            gains=np.ones((image.shape[1], 1)), offsets=-_integrate_steps(offset_steps)
        )
    return None
