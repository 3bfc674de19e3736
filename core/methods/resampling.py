"""Spectral resampling, as (source bands, target bands) weights. Wavelengths are in nanometres."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import median_filter

from ..model.bands import compute_band_spacings

_TOLERANCE_PER_SPACING = 0.95  # below 1, so that an adjacent band cannot replace a missing one
_MAX_RELATIVE_TOLERANCE = 0.05  # of the wavelength, for widely spaced multispectral bands
# Of a band spacing to the local median. Outside this range it is a detector overlap or a gap.
_MIN_SPACING_RATIO = 0.5
_MAX_SPACING_RATIO = 1.6
_SPACING_FILTER_SIZE = 7
_MIN_SPLINE_BAND_COUNT = 4  # shorter runs are interpolated linearly
_RIDGE = 1e-3
_ROUNDING_TOLERANCE = 1e-4  # relative; wavelengths this close are equal
# A coarse library's value covers this fraction of its spacing, up to this one of the wavelength.
_COVERAGE_PER_SPACING = 0.6
_MAX_RELATIVE_COVERAGE = 0.02


def compute_wavelength_tolerances(wavelengths: np.ndarray) -> np.ndarray:
    """Return how far a band may lie from each of `wavelengths` and still substitute for it."""
    spacings = compute_band_spacings(wavelengths)
    tolerances = _TOLERANCE_PER_SPACING * np.maximum(spacings, np.median(spacings))
    return np.minimum(tolerances, _MAX_RELATIVE_TOLERANCE * wavelengths)


def _find_evenly_spaced_runs(wavelengths: np.ndarray) -> list[np.ndarray]:
    """Return the indices of each run of evenly spaced bands, by ascending wavelength."""
    spacings = np.diff(wavelengths)
    if not len(spacings):
        return [np.arange(1)]
    padded_spacings = np.pad(spacings, _SPACING_FILTER_SIZE // 2, "edge")
    medians = np.median(sliding_window_view(padded_spacings, _SPACING_FILTER_SIZE), axis=1)
    # The ratios are multiplied by medians**2, because a median can be negative or 0.
    is_even = spacings * medians > _MIN_SPACING_RATIO * medians**2
    is_even &= spacings * medians < _MAX_SPACING_RATIO * medians**2
    is_even &= np.abs(spacings) < 2 * _MAX_RELATIVE_TOLERANCE * wavelengths[1:]
    has_same_direction = spacings[1:] * spacings[:-1] > 0
    is_even[1:] &= ~is_even[:-1] | has_same_direction
    runs = np.split(np.arange(len(wavelengths)), np.flatnonzero(~is_even) + 1)
    return [run[np.argsort(wavelengths[run])] for run in runs]


def compute_spline_weights(source: np.ndarray, target: np.ndarray, degree: int = 3) -> np.ndarray:
    """Return the weights that interpolate from the wavelengths `source` to `target`.

    Each run of evenly spaced bands has a spline of `degree`, which is constant beyond its ends.
    """
    from scipy.interpolate import make_interp_spline  # slow to import, and seldom needed

    weights = np.zeros((len(source), len(target)))
    runs = _find_evenly_spaced_runs(source)
    run_bounds = np.array([source[run[[0, -1]]] for run in runs])
    # Where detectors overlap, a target band uses the run whose nearer end is furthest from it.
    end_distances = np.minimum(target - run_bounds[:, :1], run_bounds[:, 1:] - target)
    assigned_runs = end_distances.argmax(axis=0)
    for run_index, run in enumerate(runs):
        target_indices = np.flatnonzero(assigned_runs == run_index)
        if len(run) == 1:
            weights[run[0], target_indices] = 1
        elif len(target_indices):
            run_degree = degree if len(run) >= _MIN_SPLINE_BAND_COUNT else 1
            spline = make_interp_spline(source[run], np.eye(len(run)), run_degree)
            clipped_wavelengths = target[target_indices].clip(*run_bounds[run_index])
            weights[np.ix_(run, target_indices)] = spline(clipped_wavelengths).T
    return weights


def compute_deinterpolation_weights(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the weights that undo a linear interpolation from wavelengths `target` to `source`."""
    to_target = compute_spline_weights(source, target, degree=1)
    to_source = compute_spline_weights(target, source, degree=1)
    is_interpolated = np.isclose(target @ to_source, source)  # as opposed to extrapolated
    to_source = to_source[:, is_interpolated]
    identity = np.eye(len(source))[:, is_interpolated]
    pseudoinverse = np.linalg.solve(
        to_source.T @ to_source + _RIDGE * np.eye(to_source.shape[1]), to_source.T
    )
    return to_target + (identity - to_target @ to_source) @ pseudoinverse


def _compute_linear_weights(sorted_source: np.ndarray, target: np.ndarray) -> np.ndarray:
    fractional_indices = np.interp(target, sorted_source, np.arange(len(sorted_source)))
    target_indices = np.arange(len(target))
    weights = np.zeros((len(sorted_source), len(target)))
    weights[np.ceil(fractional_indices).astype(int), target_indices] = fractional_indices % 1
    weights[fractional_indices.astype(int), target_indices] = 1 - fractional_indices % 1
    return weights


def compute_response_weights(
    source: np.ndarray, target: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights from a library's wavelengths `source` to a sensor's wavelengths `target`.

    Also return the mask of the target bands that the library covers. Where the library is finer, a
    band has a Gaussian response with a FWHM of about the band spacing. Elsewhere it is
    interpolated linearly.
    """
    if len(source) == len(target) and np.allclose(source, target, rtol=_ROUNDING_TOLERANCE):
        return np.eye(len(source)), np.ones(len(target), bool)
    order = np.argsort(source)
    sorted_source = source[order]
    fwhms = compute_wavelength_tolerances(target)
    if len(source) > 1:
        spacings = median_filter(np.gradient(sorted_source), _SPACING_FILTER_SIZE, mode="mirror")
    else:
        spacings = np.zeros(1)
    distances = np.abs(sorted_source[:, None] - target)
    local_spacings = spacings[distances.argmin(axis=0)]
    radii = np.minimum(_COVERAGE_PER_SPACING * local_spacings, _MAX_RELATIVE_COVERAGE * target)
    is_covered = distances.min(axis=0) <= np.maximum(fwhms / 2, radii)
    weights = _compute_linear_weights(sorted_source, target)
    is_oversampled = is_covered & (2 * local_spacings < fwhms)
    exponents = (2 * distances[:, is_oversampled] / fwhms[is_oversampled]) ** 2
    responses = 0.5**exponents * (spacings[:, None] + 1e-9)
    weights[:, is_oversampled] = responses / responses.sum(axis=0)
    return weights[np.argsort(order)], is_covered
