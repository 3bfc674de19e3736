"""Features from an embedding of the bands: each axis defines a weighted sum of the bands."""

from __future__ import annotations

import logging
from dataclasses import dataclass

import numpy as np

from ...model.step import Affine
from ...parameters.choices import Embedding
from ...runtime.execution import Runtime
from ..sample import Sample
from .axes import Dissimilarities, EmbeddingAxes, compute_column_signs
from .linear import fit_ica, fit_mnf, fit_pca
from .registry import EMBEDDINGS

DEFAULT_FEATURE_COUNT = 15
MIN_SUBSPACE_DIMENSION = 21  # before the MNF rotation; up to this many bands, all axes are retained
RETAINED_VARIANCE_FRACTION = 0.99
# Axes of low variance can have a high signal-to-noise ratio, which the MNF rotation detects.
_SUBSPACE_VARIANCE_FRACTION = 0.997
_AXIS_COUNT_WITHOUT_VARIANCE = 40  # for embeddings whose eigenvalues are not variances
_MAX_MNF_PIXEL_COUNT = 60_000  # and of pixel pairs; more would not change the covariances
_MAX_ICA_PIXEL_COUNT = 25_000
_MIN_LOGGED_NEGATIVE_FRACTION = 0.001


@dataclass(frozen=True, kw_only=True)
class BandFeatures:
    """All the features that an embedding of the bands provides, as maps from scaled spectra."""

    full_projection: Affine  # to all features, the best first
    default_feature_count: int
    subspace_projection: Affine | None = None  # the map before the MNF rotation, if there is one

    def select_leading_features(self, feature_count: int) -> Affine:
        """Return the map to the first `feature_count` features; 0 means the default number."""
        return self.full_projection.truncate_outputs(feature_count or self.default_feature_count)


def compute_band_axes(
    distances: np.ndarray, embedding: Embedding, neighbour_count: int, runtime: Runtime
) -> EmbeddingAxes:
    """Return all axes of `embedding` for the (bands, bands) `distances`."""
    dissimilarities = Dissimilarities(
        squared_distances=np.square(distances), neighbour_count=neighbour_count
    )
    axes = EMBEDDINGS[embedding].compute_axes(dissimilarities, runtime)
    if axes.has_variance and axes.negative_eigenvalue_fraction >= _MIN_LOGGED_NEGATIVE_FRACTION:
        logging.getLogger("bandfold").debug(
            f"This distance is not Euclidean: {axes.negative_eigenvalue_fraction:.1%} of the "
            "eigenvalues' sum is negative, and those axes are dropped."
        )
    return axes


def _subsample_rows(values: np.ndarray, max_count: int) -> np.ndarray:
    stride = len(values) // max_count + 1
    return values[::stride]


def fit_sample_mnf(sample: Sample, features: np.ndarray) -> Affine:
    """Return the MNF rotation of `features`, which are (pixels, d) at the pixels of `sample`."""
    differences = sample.compute_differences(features, _MAX_MNF_PIXEL_COUNT)
    rotation, _ = fit_mnf(_subsample_rows(features, _MAX_MNF_PIXEL_COUNT), differences)
    return rotation


def _fit_mnf_features(sample: Sample, subspace_projection: Affine) -> BandFeatures:
    rotation = fit_sample_mnf(sample, subspace_projection(sample.spectra))
    projection = subspace_projection.compose(rotation)
    # The signs follow the weights on the bands, so they do not depend on the subspace's basis.
    signs = compute_column_signs(projection.weights)
    return BandFeatures(
        full_projection=Affine(
            weights=projection.weights * signs, offset=projection.offset * signs
        ),
        default_feature_count=DEFAULT_FEATURE_COUNT,
        subspace_projection=subspace_projection,
    )


def fit_linear_features(
    sample: Sample, embedding: Embedding, component_count: int, seed: int
) -> BandFeatures:
    """Return the PCA, ICA or MNF features of the scaled spectra in `sample`.

    Only ICA depends on `seed` and on `component_count`, for which 0 means the default number.
    """
    if embedding is Embedding.PCA:
        projection, _ = fit_pca(sample.spectra)
    elif embedding is Embedding.ICA:
        spectra = _subsample_rows(sample.spectra, _MAX_ICA_PIXEL_COUNT)
        projection = fit_ica(spectra, component_count or DEFAULT_FEATURE_COUNT, seed)
    else:
        band_count = sample.spectra.shape[1]
        return _fit_mnf_features(sample, Affine.from_weights(np.eye(band_count)))
    return BandFeatures(full_projection=projection, default_feature_count=DEFAULT_FEATURE_COUNT)


def _count_retained_axes(axes: EmbeddingAxes, variance_fraction: float) -> int:
    if axes.has_variance:
        return axes.count_axes_for_variance(variance_fraction)
    return _AXIS_COUNT_WITHOUT_VARIANCE


def fit_features_from_axes(
    sample: Sample, axes: EmbeddingAxes, denoise: bool, dimensions: int
) -> BandFeatures:
    """Return the features that use each of `axes` as weights on the bands.

    With `denoise`, the leading axes and a constant one span a subspace, of at least `dimensions`
    dimensions if there are enough axes. An MNF rotation fitted on `sample` then follows.
    """
    band_count = len(axes.eigenvectors)
    # This axis measures brightness, which the embedding's centring removed.
    constant_axis = np.full((band_count, 1), band_count**-0.5)
    if not denoise:
        if axes.usable_axis_count:
            weights = axes.eigenvectors[:, : axes.usable_axis_count]
        else:
            weights = constant_axis
        return BandFeatures(
            full_projection=Affine.from_weights(weights),
            default_feature_count=max(_count_retained_axes(axes, RETAINED_VARIANCE_FRACTION), 1),
        )
    if band_count <= MIN_SUBSPACE_DIMENSION:
        axis_count = band_count - 1
    else:
        min_axis_count = max(MIN_SUBSPACE_DIMENSION, dimensions) - 1  # without the constant axis
        axis_count = max(_count_retained_axes(axes, _SUBSPACE_VARIANCE_FRACTION), min_axis_count)
        axis_count = min(axis_count, axes.usable_axis_count)
    weights = np.hstack([axes.eigenvectors[:, :axis_count], constant_axis])
    return _fit_mnf_features(sample, Affine.from_weights(weights))
