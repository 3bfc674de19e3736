"""Block adjustment of the gains of overlapping scenes. All gains here are natural logarithms.

An overlap compares the edges of two flight lines. Its brightness ratio is precise, but holds their
cross-track gradients as well as their gains, and a gradient would compound from line to line. The
lines' interiors have no such bias, but lie on different ground, so their ratio is imprecise. The
gains follow from both kinds of ratio, in a linear Gaussian model:

    overlap ratio  = gain difference + gradient term + noise
    interior ratio = gain difference + land-cover noise

The prior variances of gains and gradients are chosen by marginal likelihood. Zero is a candidate
for each, so lines of equal brightness get no gain, and lines without a gradient get no seam.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

_MIN_MATCH_COUNT = 20
_ERROR_PER_DEVIATION = 0.4  # of the median ratio; land cover makes the matches' errors dependent
_MIN_INTERIOR_ERROR = 0.01
_UNKNOWN_ERROR = 100.0
_GAIN_DEVIATIONS = (0, 0.05, 0.15, 0.5, 10)  # the last is for other units
_GRADIENT_DEVIATIONS = (0, 0.04, 0.1, 0.25)  # across the median distance between centres
_LINE_GRADIENT_FRACTIONS = (0, 0.3, 1)  # each line's own gradient, relative to the common one
_MIN_STANDARD_SCORE = 2
_MAD_TO_DEVIATION = 1.4826  # for a normal distribution


@dataclass(frozen=True, kw_only=True)
class LogRatio:
    """A measured logarithm of one scene's brightness over another's."""

    value: float
    standard_error: float


@dataclass(frozen=True, kw_only=True)
class ScenePair:
    """Two overlapping scenes. The ratios are of the second over the first."""

    first_index: int
    second_index: int
    centre_offset: np.ndarray  # (2,): rows and columns from the first centre to the second
    overlap_ratio: LogRatio
    interior_ratio: LogRatio


def compare_interiors(first_spectra: np.ndarray, second_spectra: np.ndarray) -> LogRatio:
    """Return the median ratio of two scenes' (pixels, bands) spectra of equal shape.

    The matches are mutual nearest neighbours by spectral angle. Too few give `_UNKNOWN_ERROR`.
    """
    if min(len(first_spectra), len(second_spectra)) < _MIN_MATCH_COUNT:
        return LogRatio(value=0.0, standard_error=_UNKNOWN_ERROR)
    first_norms = np.linalg.norm(first_spectra.astype(float), axis=1) + 1e-30
    second_norms = np.linalg.norm(second_spectra.astype(float), axis=1) + 1e-30
    cosines = (first_spectra / first_norms[:, None]) @ (second_spectra / second_norms[:, None]).T
    matches = cosines.argmax(axis=1)
    is_mutual = cosines.argmax(axis=0)[matches] == np.arange(len(matches))
    if is_mutual.sum() < _MIN_MATCH_COUNT:
        return LogRatio(value=0.0, standard_error=_UNKNOWN_ERROR)
    ratios = np.log(second_norms[matches] / first_norms)[is_mutual]
    median = float(np.median(ratios))
    deviation = _MAD_TO_DEVIATION * float(np.median(np.abs(ratios - median)))
    return LogRatio(
        value=median, standard_error=max(_ERROR_PER_DEVIATION * deviation, _MIN_INTERIOR_ERROR)
    )


def _create_design(pairs: Sequence[ScenePair], scene_count: int) -> np.ndarray:
    """Return the (pairs, scenes) matrix that turns gains into their differences."""
    design = np.zeros((len(pairs), scene_count))
    for row, pair in zip(design, pairs, strict=True):
        row[pair.first_index] = -1
        row[pair.second_index] = 1
    return design


def adjust_gains(pairs: Sequence[ScenePair], scene_count: int) -> np.ndarray:
    """Return the (scene_count,) logarithmic gains that the overlapping `pairs` imply.

    Each gain is relative to the first scene of its connected component. It is 0 unless it is
    significant.
    """
    if not pairs:
        return np.zeros(scene_count)
    differences = _create_design(pairs, scene_count)
    design = np.vstack([differences, differences])
    ratios = [pair.overlap_ratio for pair in pairs] + [pair.interior_ratio for pair in pairs]
    values = np.array([ratio.value for ratio in ratios])
    noise_covariance = np.diag([ratio.standard_error**2 for ratio in ratios])

    offsets = np.array([pair.centre_offset for pair in pairs], float)
    offsets /= max(float(np.median(np.linalg.norm(offsets, axis=1))), 1)
    offsets = np.vstack([offsets, np.zeros_like(offsets)])  # no gradient enters an interior ratio
    common_gradient_kernel = offsets @ offsets.T
    line_gradient_kernel = common_gradient_kernel * (np.abs(design) @ np.abs(design).T) / 4
    gain_kernel = design @ design.T

    def compute_covariance(prior: tuple[float, float, float]) -> np.ndarray:
        gain_deviation, gradient_deviation, line_fraction = prior
        gradient_kernel = common_gradient_kernel + line_fraction**2 * line_gradient_kernel
        return (
            gain_deviation**2 * gain_kernel
            + gradient_deviation**2 * gradient_kernel
            + noise_covariance
        )

    def compute_deviance(prior: tuple[float, float, float]) -> float:
        covariance = compute_covariance(prior)
        return values @ np.linalg.solve(covariance, values) + np.linalg.slogdet(covariance)[1]

    priors = itertools.product(_GAIN_DEVIATIONS, _GRADIENT_DEVIATIONS, _LINE_GRADIENT_FRACTIONS)
    best_prior = min(priors, key=compute_deviance)
    gain_variance = best_prior[0] ** 2

    contrasts = np.eye(scene_count) - np.eye(scene_count)[find_first_scenes(pairs, scene_count)]
    cross_covariance = gain_variance * contrasts @ design.T
    weights = np.linalg.solve(compute_covariance(best_prior), cross_covariance.T).T
    gains = weights @ values
    variances = gain_variance * np.square(contrasts).sum(axis=1)
    variances -= np.sum(weights * cross_covariance, axis=1)
    return np.where(np.square(gains) > _MIN_STANDARD_SCORE**2 * variances, gains, 0)


def find_first_scenes(pairs: Sequence[ScenePair], scene_count: int) -> np.ndarray:
    """Return, for each scene, the index of the first scene that `pairs` connect it with."""
    design = _create_design(pairs, scene_count)
    _, components = connected_components(design.T @ design != 0, directed=False)
    return np.unique(components, return_index=True)[1][components]
