"""Linear transforms (PCA, MNF and ICA), and the second moments that they are built on."""

from __future__ import annotations

import warnings
from dataclasses import dataclass

import numpy as np

from ...kernels.algebra import multiply_matrices
from ...model.step import Affine
from .axes import normalise_signs

# Relative to the largest variance: the square of a hundred times float32's rounding error.
_VARIANCE_TOLERANCE = 1e-10
_MIN_VARIANCE = 1e-30
_MIN_NOISE_FRACTION = 1e-6  # of a component's variance; uniform areas have no noise at all
_GAUSSIAN_MEAN_LOG_COSH = 0.3746  # the expectation of log cosh under a standard normal distribution
_CHUNK_ROW_COUNT = 8192


def compute_scatter_matrix(values: np.ndarray, centre: np.ndarray | float = 0.0) -> np.ndarray:
    """Return the (d, d) mean outer product of the (n, d) `values` minus `centre`, in float64."""
    feature_count = values.shape[1]
    product_sum = np.zeros((feature_count, feature_count))
    for start in range(0, len(values), _CHUNK_ROW_COUNT):
        chunk = np.subtract(values[start : start + _CHUNK_ROW_COUNT], centre, dtype=float)
        product_sum += multiply_matrices(chunk.T, chunk)
    return product_sum / max(len(values), 1)


def compute_total_deviation(values: np.ndarray) -> float:
    """Return the square root of the total variance of (n, d) `values`; 1 if they are constant."""
    return float(np.sqrt(values.var(axis=0, dtype=float).sum())) or 1.0


def subtract_class_means(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each row of the (n, d) `values` minus the mean of its class in `labels`."""
    one_hot_labels = np.eye(labels.max() + 1)[labels]
    class_means = one_hot_labels.T @ values / one_hot_labels.sum(axis=0)[:, None]
    return values - class_means[labels]


@dataclass(frozen=True, kw_only=True)
class _PrincipalComponents:
    """The components of non-negligible variance, the largest first. There is at least one."""

    mean: np.ndarray  # (d,)
    variances: np.ndarray  # (components,)
    directions: np.ndarray  # (d, components)

    def compute_whitening(self) -> np.ndarray:
        return self.directions / np.sqrt(self.variances)


def _compute_principal_components(values: np.ndarray) -> _PrincipalComponents:
    mean = values.mean(axis=0, dtype=float)
    variances, directions = np.linalg.eigh(compute_scatter_matrix(values, mean))  # ascending
    component_count = max(int(np.sum(variances > _VARIANCE_TOLERANCE * variances[-1])), 1)
    return _PrincipalComponents(
        mean=mean,
        variances=np.maximum(variances[::-1][:component_count], _MIN_VARIANCE),
        directions=directions[:, ::-1][:, :component_count],
    )


def _create_centred_projection(weights: np.ndarray, mean: np.ndarray) -> Affine:
    weights = normalise_signs(weights)
    return Affine(weights=weights, offset=-mean @ weights)


def fit_pca(values: np.ndarray) -> tuple[Affine, np.ndarray]:
    """Return the map from (n, d) `values` to their principal components, and their variances."""
    components = _compute_principal_components(values)
    return _create_centred_projection(components.directions, components.mean), components.variances


def fit_mnf(values: np.ndarray, differences: np.ndarray) -> tuple[Affine, np.ndarray]:
    """Return the minimum noise fraction transform of (n, d) `values`, and its output variances.

    The outputs have unit noise variance, and descending signal-to-noise ratios. The noise
    covariance is half the scatter of the (pairs, d) `differences` between adjacent pixels.
    Whitening the signal first keeps the problem well posed when that scatter is singular.
    """
    components = _compute_principal_components(values)
    whitening = components.compute_whitening()
    if not len(differences):
        projection = _create_centred_projection(whitening, components.mean)
        return projection, np.ones_like(components.variances)
    noise_covariance = whitening.T @ compute_scatter_matrix(differences) @ whitening / 2
    noise_fractions, rotation = np.linalg.eigh(noise_covariance)
    noise_fractions = np.maximum(noise_fractions, _MIN_NOISE_FRACTION)
    weights = whitening @ rotation / np.sqrt(noise_fractions)
    return _create_centred_projection(weights, components.mean), 1 / noise_fractions


def fit_ica(values: np.ndarray, component_count: int, seed: int) -> Affine:
    """Return FastICA within the first `component_count` principal components of (n, d) `values`.

    The least Gaussian source comes first, by the log cosh approximation of negentropy.
    """
    from sklearn.decomposition import FastICA
    from sklearn.exceptions import ConvergenceWarning

    components = _compute_principal_components(values)
    mean = components.mean
    whitening = components.compute_whitening()[:, :component_count]
    whitened = multiply_matrices(values - mean.astype(np.float32), whitening).astype(float)
    with warnings.catch_warnings():
        # Gaussian noise has no independent components to converge to, and any rotation of it is
        # acceptable.
        warnings.simplefilter("ignore", ConvergenceWarning)
        rotation = FastICA(whiten=False, random_state=seed).fit(whitened).components_.T
    sources = multiply_matrices(whitened, rotation)
    mean_log_cosh = np.logaddexp(sources, -sources).mean(axis=0) - np.log(2)
    order = np.argsort(-np.abs(mean_log_cosh - _GAUSSIAN_MEAN_LOG_COSH))
    return _create_centred_projection(whitening @ rotation[:, order], mean)
