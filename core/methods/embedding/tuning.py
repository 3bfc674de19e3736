"""The composite kernel's bandwidth, radius and gain: defaults, or tuned for class separation."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

import numpy as np

from ...kernels.pairwise import compute_positive_median, compute_squared_distances
from ...runtime.execution import Runtime
from ..validation.folds import TrainingPixels
from .proximity import Landmarks, compute_composite_kernel

# The first value of each is the default.
_BANDWIDTH_FACTORS = (4, 1, 0.25)  # times the median squared distance
_RADIUS_FACTORS = (4, 1, 2, 8)  # times the landmark spacing
_GAINS = (1, 0, 10, 100)

_MAX_TUNING_PIXEL_COUNT = 1200
_MAX_MEDIAN_PIXEL_COUNT = 2000  # from which the median squared distance is computed
_MIN_MARGIN_DENOMINATOR = 1e-6


@dataclass(frozen=True, kw_only=True)
class KernelParameters:
    """The parameters of the composite kernel; `proximity.py` has the formula."""

    bandwidth: float  # a squared distance between features
    radius: float  # in pixels
    gain: float


@dataclass(frozen=True, kw_only=True)
class _CandidateScore:
    parameters: KernelParameters
    mean_margin: float
    is_correct: np.ndarray  # whether each query pixel's nearest neighbour has its class


def create_kernel_candidates(
    features: np.ndarray, landmark_spacing: float, gain: float | None, radius: float
) -> list[KernelParameters]:
    """Return the candidate parameters for landmarks with (n, d) `features`, the default first.

    `gain` is fixed unless it is None, and `radius` unless it is 0. Lengths are in pixels.
    """
    subset = features[:_MAX_MEDIAN_PIXEL_COUNT]
    median_squared_distance = compute_positive_median(compute_squared_distances(subset, subset))
    bandwidths = [factor * median_squared_distance for factor in _BANDWIDTH_FACTORS]
    radii = [radius] if radius else [factor * landmark_spacing for factor in _RADIUS_FACTORS]
    gains = _GAINS if gain is None else (gain,)
    candidates = []
    for bandwidth, candidate_radius, candidate_gain in product(bandwidths, radii, gains):
        # At gain 0 the radius has no effect, so one radius suffices.
        if candidate_gain or candidate_radius == radii[0]:
            candidates.append(
                KernelParameters(bandwidth=bandwidth, radius=candidate_radius, gain=candidate_gain)
            )
    return candidates


def tune_kernel_parameters(
    candidates: list[KernelParameters],
    features: np.ndarray,
    training_pixels: TrainingPixels,
    runtime: Runtime,
) -> KernelParameters:
    """Return the one of `candidates` that best separates the classes in (pixels, d) `features`.

    The criterion is the mean of (b - a) / (b + a), where a and b are a pixel's squared kernel
    distances to the nearest pixel of its own and of another class, both in other folds. A gain
    above 0 is accepted only if it also improves the nearest-neighbour accuracy significantly.
    """
    subset_indices = training_pixels.select_stratified_indices(_MAX_TUNING_PIXEL_COUNT)
    subset = training_pixels.select_pixels(subset_indices)
    features = features[subset_indices]
    is_same_class = subset.labels[:, None] == subset.labels
    is_other_fold = subset.group_folds[:, None] != subset.group_folds
    positive_mask = is_same_class & is_other_fold
    negative_mask = ~is_same_class & is_other_fold
    query_mask = subset.evaluation_mask & positive_mask.any(axis=1) & negative_mask.any(axis=1)
    if not query_mask.any():
        spectral_candidates = [candidate for candidate in candidates if not candidate.gain]
        return spectral_candidates[0] if spectral_candidates else candidates[0]

    # All four are (queries, pixels).
    spectral = compute_squared_distances(features, features[query_mask]).T
    spatial = compute_squared_distances(subset.positions, subset.positions[query_mask]).T
    positive_mask = positive_mask[query_mask]
    negative_mask = negative_mask[query_mask]

    def score_candidate(parameters: KernelParameters) -> _CandidateScore:
        kernel = compute_composite_kernel(
            spectral, spatial, parameters.bandwidth, parameters.radius, parameters.gain
        )
        positive_similarity = (kernel * positive_mask).max(axis=1)
        negative_similarity = (kernel * negative_mask).max(axis=1)
        denominator = np.maximum(
            2 * (1 + parameters.gain) - positive_similarity - negative_similarity,
            _MIN_MARGIN_DENOMINATOR,
        )
        return _CandidateScore(
            parameters=parameters,
            mean_margin=float(np.mean((positive_similarity - negative_similarity) / denominator)),
            is_correct=positive_similarity > negative_similarity,
        )

    scores = list(runtime.map(score_candidate, candidates))
    return _select_best_parameters(scores, subset.group_ids[query_mask])


def _select_best_parameters(
    scores: list[_CandidateScore], group_ids: np.ndarray
) -> KernelParameters:
    ranked_scores = sorted(scores, key=lambda score: -score.mean_margin)
    spectral_scores = [score for score in ranked_scores if not score.parameters.gain]
    spatial_scores = [score for score in ranked_scores if score.parameters.gain]
    if not spectral_scores or not spatial_scores:
        return ranked_scores[0].parameters
    best_spectral = spectral_scores[0]
    best_spatial = spatial_scores[0]
    if _is_significant_improvement(best_spatial.is_correct, best_spectral.is_correct, group_ids):
        return best_spatial.parameters
    return best_spectral.parameters


def _is_significant_improvement(
    is_correct: np.ndarray, is_baseline_correct: np.ndarray, group_ids: np.ndarray
) -> bool:
    """Return whether the number of correct pixels rises by more than one standard error.

    The pixels of a training region are correlated, so the error is computed over regions.
    """
    differences = is_correct.astype(float) - is_baseline_correct
    group_differences = np.bincount(group_ids, weights=differences)
    standard_error = np.sqrt(np.square(group_differences).sum())
    return bool(group_differences.sum() > standard_error)


def create_landmarks(
    features: np.ndarray, positions: np.ndarray, parameters: KernelParameters
) -> Landmarks:
    """Return landmarks with the (n, d) `features`, and the (n, 2) `positions` if gain is not 0."""
    points = np.hstack([features, positions]) if parameters.gain else features
    return Landmarks(
        points=points.astype(np.float32),
        bandwidth=parameters.bandwidth,
        radius=parameters.radius,
        gain=parameters.gain,
    )
