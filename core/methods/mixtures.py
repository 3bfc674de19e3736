"""Spectral unmixing by regression on synthetic mixtures of endmembers (Okujeni et al. 2013)."""

from __future__ import annotations

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from ..kernels.algebra import multiply_matrices
from ..model.step import Affine
from .embedding.linear import compute_scatter_matrix, compute_total_deviation, subtract_class_means
from .regression import EXPONENTIAL_POWER, KernelRegression, compute_kernel_matrix

_MIXTURE_SIZE_PROBABILITIES = (0.25, 0.65, 0.1)  # of one, two and three endmembers
_MAX_MIXTURE_SIZE = len(_MIXTURE_SIZE_PROBABILITIES)
_VARIANCE_FLOOR_FRACTION = 0.01  # of the mean within-class variance
_BANDWIDTH_FACTOR = 2  # times the total standard deviation
_RIDGE_PENALTY = 0.1
_SHRINKAGE_CORRECTION = 1.05  # ridge regression shrinks pure pixels towards the mean


def sample_balanced_indices(
    labels: np.ndarray, shape: int | tuple[int, int], rng: np.random.Generator
) -> np.ndarray:
    """Return random indices into `labels`, with replacement and equal class probabilities."""
    weights = 1 / np.bincount(labels)[labels]
    return rng.choice(len(labels), shape, p=weights / weights.sum())


def create_synthetic_mixtures(
    endmembers: np.ndarray,
    labels: np.ndarray,
    mixture_count: int,
    variation: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Return (mixture_count, bands) mixtures and their (mixture_count, classes) fractions.

    The (spectra, bands) `endmembers` are sampled with equal class probabilities. No library has
    every variant of a class, so noise of `variation` times the within-class deviation is added.
    """
    member_indices = sample_balanced_indices(labels, (mixture_count, _MAX_MIXTURE_SIZE), rng)
    abundances = rng.exponential(size=member_indices.shape)
    last_slots = rng.choice(_MAX_MIXTURE_SIZE, (mixture_count, 1), p=_MIXTURE_SIZE_PROBABILITIES)
    abundances *= np.arange(_MAX_MIXTURE_SIZE) <= last_slots
    abundances /= abundances.sum(axis=1, keepdims=True)
    mixtures = np.zeros((mixture_count, endmembers.shape[1]))
    fractions = np.zeros((mixture_count, labels.max() + 1))
    for slot_indices, slot_abundances in zip(member_indices.T, abundances.T, strict=True):
        mixtures += slot_abundances[:, None] * endmembers[slot_indices]
        fractions[np.arange(mixture_count), labels[slot_indices]] += slot_abundances
    if variation:
        noise_axes = subtract_class_means(endmembers, labels) * (variation / len(endmembers) ** 0.5)
        noise_axes = np.linalg.qr(noise_axes)[1]  # the same scatter, in no more rows than bands
        noise_shape = (mixture_count, len(noise_axes))
        mixtures += multiply_matrices(rng.standard_normal(noise_shape), noise_axes)
    return mixtures.astype(np.float32), fractions


def fit_within_class_whitening(features: np.ndarray, labels: np.ndarray) -> Affine:
    """Return the map that whitens the within-class scatter of the (spectra, n) `features`."""
    within_scatter = compute_scatter_matrix(subtract_class_means(features, labels))
    variances, directions = np.linalg.eigh(within_scatter)
    total_variance = compute_total_deviation(features) ** 2
    variance_floor = _VARIANCE_FLOOR_FRACTION * variances.mean() + 1e-9 * total_variance
    return Affine.from_weights(directions / np.sqrt(variances.clip(0) + variance_floor))


def fit_fraction_regression(
    features: np.ndarray, scales: np.ndarray, fractions: np.ndarray, centre_count: int
) -> KernelRegression:
    """Fit the (mixtures, classes) `fractions` by Nyström kernel ridge regression.

    `features` is (mixtures, n), and is multiplied by the (n,) `scales`. The first `centre_count`
    mixtures are the kernel's centres.
    """
    points = features * scales
    mean_fractions = fractions.mean(axis=0)
    bandwidth = _BANDWIDTH_FACTOR * compute_total_deviation(points)
    kernel = compute_kernel_matrix(points, points[:centre_count], bandwidth, EXPONENTIAL_POWER)
    # The jitter is needed because endmembers are sampled repeatedly, which duplicates centres.
    gram = (
        multiply_matrices(kernel.T, kernel)
        + _RIDGE_PENALTY * kernel[:centre_count]
        + 1e-6 * np.eye(centre_count)
    )
    weights = cho_solve(cho_factor(gram), multiply_matrices(kernel.T, fractions - mean_fractions))
    return KernelRegression(
        scales=scales,
        centres=points[:centre_count],
        weights=_SHRINKAGE_CORRECTION * weights,
        offset=_SHRINKAGE_CORRECTION * mean_fractions,
        bandwidth=bandwidth,
        power=EXPONENTIAL_POWER,
    )
