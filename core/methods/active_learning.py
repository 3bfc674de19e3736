"""Active learning: selecting the pixels whose labels would most reduce a classifier's variance."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..kernels.algebra import multiply_matrices
from ..kernels.pairwise import compute_positive_median, compute_squared_distances

_BANDWIDTH_FACTOR = 2.0  # times the median distance
_MEDIAN_STRIDE = 4  # subsamples the distance matrix for its median
_NOISE_VARIANCE = 0.005  # of a label
_MARGIN_SCALE_QUANTILE = 0.25


@dataclass(frozen=True, kw_only=True)
class QueryView:
    """One view's features at the candidate pixels and at the training pixels, and its weight."""

    candidate_features: np.ndarray  # (candidates, features)
    training_features: np.ndarray  # (training pixels, features)
    weight: float = 1


def compute_margin_uncertainty(margins: np.ndarray) -> np.ndarray:
    """Return exp(-margin / scale), in [0, 1]. The scale is the lower quartile of `margins`."""
    scale = max(np.quantile(margins, _MARGIN_SCALE_QUANTILE), 1e-6)
    return np.exp(-margins.clip(0) / scale)


def compute_posterior_covariance(views: Sequence[QueryView]) -> np.ndarray:
    """Return the (candidates, candidates) posterior covariance, as a weighted sum over `views`.

    Each view has a Gaussian process with an exponential kernel, conditioned on the training pixels.
    """
    candidate_count = len(views[0].candidate_features)
    covariance = np.zeros((candidate_count, candidate_count))
    for view in views:
        training_count = len(view.training_features)
        training = slice(0, training_count)
        candidates = slice(training_count, None)
        features = np.vstack([view.training_features, view.candidate_features])
        distances = np.sqrt(compute_squared_distances(features, features), dtype=float)
        median_distance = compute_positive_median(distances[::_MEDIAN_STRIDE, ::_MEDIAN_STRIDE])
        kernel = np.exp(distances / (-_BANDWIDTH_FACTOR * median_distance))
        cross_kernel = kernel[training, candidates]
        coefficients = np.linalg.solve(
            kernel[training, training] + _NOISE_VARIANCE * np.eye(training_count), cross_kernel
        )
        covariance += view.weight * (
            kernel[candidates, candidates] - multiply_matrices(cross_kernel.T, coefficients)
        )
    return covariance


def select_query_batch(
    covariance: np.ndarray, uncertainty: np.ndarray, batch_size: int
) -> np.ndarray:
    """Return up to `batch_size` candidate indices, by greedy weighted variance reduction.

    `covariance` is the (n, n) Gaussian process posterior, and `uncertainty` the (n,) weights.
    The posterior variance is independent of the label, so each step applies a rank-1 update,
    which diversifies the batch.
    """
    posterior = covariance.copy()
    selected_indices: list[int] = []
    for _ in range(min(batch_size, len(uncertainty))):
        variances = posterior.diagonal().clip(0) + _NOISE_VARIANCE
        weighted_squares = np.einsum("ij,ij,j->i", posterior, posterior, uncertainty)
        scores = uncertainty * weighted_squares / variances
        scores[selected_indices] = -1
        best_index = int(scores.argmax())
        selected_indices.append(best_index)
        posterior -= np.outer(posterior[best_index], posterior[best_index] / variances[best_index])
    return np.array(selected_indices, int)
