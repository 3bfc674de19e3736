"""Inferring the units of spectra, which files seldom declare."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass

import numpy as np

# The value that means a reflectance of 1, and the factor that penalises assuming that scale.
_SCALE_PENALTIES = {1: 1, 100: 1, 10_000: 1, 1000: 5}
# The plausible reflectance of a scene's or a library's brightest band.
_MIN_PEAK_REFLECTANCE = 0.01
_MAX_PEAK_REFLECTANCE = 1.5
# Oxygen and water vapour: the centre of each absorption feature and its two shoulders.
_ABSORPTIONS_NM = ((762, 748, 780), (940, 880, 995), (1130, 1060, 1230))
_TOLERANCE_FRACTION = 0.25  # of the distance from the centre to the nearer shoulder
_MIN_TOLERANCE_NM = 6
_MAD_TO_DEVIATION = 1.4826  # for a normal distribution
_MEDIAN_ERROR_FACTOR = 1.25  # the standard error of a median over that of a mean
_MIN_LOG_DEVIATION = 0.1
_LOG_RATIO_PER_RADIAN = 8  # a poor match in shape is often another material


def estimate_transmittance(wavelengths: np.ndarray, spectrum: np.ndarray) -> float | None:
    """Return the median continuum-removed value of `spectrum` in the atmospheric absorptions.

    It is near 1 for reflectance and about 0.6 for radiance. Return None if `wavelengths`, in
    nanometres, cover no absorption feature.
    """
    transmittances = []
    for absorption in np.array(_ABSORPTIONS_NM):
        distances = np.abs(wavelengths - absorption[:, None])
        centre_band, left_band, right_band = distances.argmin(axis=1)
        shoulder_distance = np.abs(absorption[1:] - absorption[0]).min()
        tolerance = max(_TOLERANCE_FRACTION * shoulder_distance, _MIN_TOLERANCE_NM)
        if distances.min(axis=1).max() <= tolerance:
            shoulders = [left_band, right_band]
            continuum = np.interp(
                wavelengths[centre_band], wavelengths[shoulders], spectrum[shoulders]
            )
            if continuum > 0:
                transmittances.append(spectrum[centre_band] / continuum)
    return float(np.median(transmittances)) if transmittances else None


@dataclass(frozen=True, kw_only=True)
class SpectralMatch:
    """How a library's spectra compare with the pixels of the most similar shape."""

    angle: float  # the median, in radians
    brightness_ratio: float  # the median brightness of the pixel over that of the spectrum
    log_tolerance: float  # land cover and shade alone can move the ratio's logarithm this far


def match_library_spectra(scene: np.ndarray, library: np.ndarray) -> SpectralMatch:
    """Match each of the (spectra, bands) `library` with one of the (pixels, bands) `scene`."""
    library_norms = np.linalg.norm(library, axis=1) + 1e-30
    scene_norms = np.linalg.norm(scene, axis=1) + 1e-30
    cosines = (library / library_norms[:, None]) @ (scene / scene_norms[:, None]).T
    angle = float(np.median(np.arccos(cosines.max(axis=1).clip(-1, 1))))
    log_ratios = np.log(scene_norms[cosines.argmax(axis=1)] / library_norms)
    median = float(np.median(log_ratios))
    median_deviation = float(np.median(np.abs(log_ratios - median)))
    deviation = max(_MAD_TO_DEVIATION * median_deviation, _MIN_LOG_DEVIATION)
    standard_error = _MEDIAN_ERROR_FACTOR * deviation / len(library) ** 0.5
    return SpectralMatch(
        angle=angle,
        brightness_ratio=math.exp(median),
        log_tolerance=math.hypot(3 * standard_error, _LOG_RATIO_PER_RADIAN * angle),
    )


def _find_plausible_scales(spectra: np.ndarray) -> list[int]:
    peak = np.percentile(spectra, 99, axis=0).max()
    return [
        scale
        for scale in _SCALE_PENALTIES
        if _MIN_PEAK_REFLECTANCE <= peak / scale <= _MAX_PEAK_REFLECTANCE
    ]


def estimate_unit_factor(scene: np.ndarray, library: np.ndarray, brightness_ratio: float) -> float:
    """Return the power of ten that converts the (n, bands) `library` to the units of `scene`.

    Land cover alone can explain the `brightness_ratio` of scene to library. Only the usual scales
    of reflectance are therefore tried, and only those that give plausible values on each side.
    """
    candidates = [(1.0, 1)]
    scale_pairs = itertools.product(_find_plausible_scales(scene), _find_plausible_scales(library))
    for scene_scale, library_scale in scale_pairs:
        penalty = _SCALE_PENALTIES[scene_scale] * _SCALE_PENALTIES[library_scale]
        candidates.append((scene_scale / library_scale, penalty))

    def compute_cost(candidate: tuple[float, int]) -> float:
        factor, penalty = candidate
        return abs(math.log(brightness_ratio / factor)) + math.log(penalty)

    best_factor, _ = min(candidates, key=compute_cost)
    return best_factor
