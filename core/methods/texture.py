"""Statistics of a sample's pixel differences: spatially correlated noise, and homogeneous areas."""

from __future__ import annotations

import numpy as np
from scipy.linalg import eigh

from ..kernels.algebra import multiply_matrices
from ..parameters.limits import MAX_NOISE_LAG
from .embedding.linear import compute_scatter_matrix
from .sample import Sample

_MIN_BAND_COUNT = 10  # with fewer, no component is pure noise
_MIN_PAIRS_PER_BAND = 5
_MAX_SUBSAMPLE_SIZE = 10_000
_NOISE_COMPONENT_COUNT = 16
_SILL_LAG_PIXELS = 8
_MIN_ADJACENT_SILL_FRACTION = 0.6  # a lower variogram at lag 1 indicates resampling
_MIN_INDEPENDENT_SILL_FRACTION = 0.8
_BLOCK_SIDE_PIXELS = 8
_SIGNAL_COMPONENT_COUNT = 15
_ROUGHNESS_QUANTILE = 0.95
_MAX_HOMOGENEOUS_ROUGHNESS = 0.12  # as a fraction of the roughness at that quantile
_RETAINED_HOMOGENEOUS_RATIO = 0.05  # homogeneous pixels retained per other pixel


def _subsample(values: np.ndarray) -> np.ndarray:
    return values[:: len(values) // _MAX_SUBSAMPLE_SIZE + 1]


def _compute_covariance(values: np.ndarray) -> np.ndarray:
    return compute_scatter_matrix(values, values.mean(axis=0, dtype=float))


def estimate_noise_lag(sample: Sample) -> int:
    """Return the distance in pixels at which noise is independent; above 1 after resampling.

    The minor principal components are nearly all noise, so their variogram is flat from that lag.
    """
    band_count = sample.spectra.shape[1]
    if band_count < _MIN_BAND_COUNT:
        return 1
    if len(sample.find_pixel_pairs(_SILL_LAG_PIXELS)[0]) < _MIN_PAIRS_PER_BAND * band_count:
        return 1
    variances, axes = np.linalg.eigh(_compute_covariance(_subsample(sample.spectra)))
    axes = axes[:, variances >= 1e-9 * variances[-1]]
    # Span the lower half, because the smallest components may hold only post-warp rounding error.
    minor_count = -(-axes.shape[1] // 2)
    stride = -(-minor_count // _NOISE_COMPONENT_COUNT)
    noise = multiply_matrices(sample.spectra, axes[:, :minor_count:stride].astype(np.float32))

    def compute_variogram(lag: int) -> np.ndarray:
        first_indices, second_indices = map(_subsample, sample.find_pixel_pairs(lag))
        squared_sums = np.square(noise[first_indices] - noise[second_indices]).sum(axis=0)
        return squared_sums / max(len(first_indices), 1)

    sill = compute_variogram(_SILL_LAG_PIXELS) + 1e-30
    for lag in range(1, MAX_NOISE_LAG):
        min_fraction = _MIN_ADJACENT_SILL_FRACTION if lag == 1 else _MIN_INDEPENDENT_SILL_FRACTION
        if np.median(compute_variogram(lag) / sill) >= min_fraction:
            return lag
    return MAX_NOISE_LAG


def _compute_pair_roughness(sample: Sample) -> np.ndarray:
    """Return each neighbour pair's squared distance in the leading MNF components."""
    spectra = sample.spectra
    band_count = spectra.shape[1]
    first_indices, second_indices = map(_subsample, sample.neighbour_pairs)
    noise_covariance = _compute_covariance(spectra[first_indices] - spectra[second_indices])
    noise_covariance += np.diag(1e-6 * noise_covariance.diagonal() + 1e-12)
    leading_range = (max(band_count - _SIGNAL_COMPONENT_COUNT, 0), band_count - 1)
    covariance = _compute_covariance(_subsample(spectra))
    _, axes = eigh(covariance, noise_covariance, subset_by_index=leading_range)
    differences = sample.compute_differences(multiply_matrices(spectra, axes.astype(np.float32)))
    return np.square(differences).sum(axis=1)


def find_excess_homogeneous_pixels(sample: Sample) -> np.ndarray:
    """Return the mask of pixels to exclude from fitting: most blocks of, say, calm sea or cloud.

    They would bias the noise estimate downwards, and so exaggerate the edges everywhere else.
    """
    pixel_count, band_count = sample.spectra.shape
    first_indices, _ = sample.neighbour_pairs
    if band_count < _MIN_BAND_COUNT or len(first_indices) < _MIN_PAIRS_PER_BAND * band_count:
        return np.zeros(pixel_count, bool)
    pair_roughness = _compute_pair_roughness(sample)
    block_keys = (sample.rows // _BLOCK_SIDE_PIXELS).astype(np.int64) * (sample.columns.max() + 1)
    block_keys = block_keys + sample.columns // _BLOCK_SIDE_PIXELS
    unique_keys, block_ids = np.unique(block_keys, return_inverse=True)
    block_count = len(unique_keys)
    roughness_sums = np.bincount(block_ids[first_indices], pair_roughness, minlength=block_count)
    pair_counts = np.bincount(block_ids[first_indices], minlength=block_count)
    roughness = (roughness_sums / np.maximum(pair_counts, 1))[block_ids]
    threshold = _MAX_HOMOGENEOUS_ROUGHNESS * np.quantile(roughness, _ROUGHNESS_QUANTILE)
    is_homogeneous = (roughness < threshold) & (pair_counts[block_ids] > 0)
    retained_count = _RETAINED_HOMOGENEOUS_RATIO * np.sum(~is_homogeneous)
    retention_probability = retained_count / max(is_homogeneous.sum(), 1)
    is_block_excluded = np.random.default_rng(0).random(block_count) >= retention_probability
    return is_homogeneous & is_block_excluded[block_ids]
