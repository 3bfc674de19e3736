"""Novelty detection by the Mahalanobis distance to the nearest training pixel.

Cross-validation says nothing about classes that are absent from the training data, so the
calibrated confidence needs this separate score.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from ...kernels.algebra import apply_affine
from ...kernels.pairwise import compute_positive_median, find_nearest_centres
from ...kernels.radial import compute_min_scaled_sq_distance
from ...model.columns import DECISION_COLUMN_COUNT, DECISION_COLUMNS, MARGIN_COLUMN
from ...model.step import Step, declare_array
from ..embedding.linear import compute_scatter_matrix, compute_total_deviation, subtract_class_means
from ..validation.folds import TrainingPixels, create_held_out_masks

_MIN_REFERENCE_COUNT = 256
_MAX_REFERENCE_COUNT = 600
_COVARIANCE_RIDGE = 0.3  # times the mean within-class variance, added in every direction
_CLASS_DISTANCE_QUANTILE = 0.75
_THRESHOLD_FACTOR = 4.3  # times the typical squared distance of a held-out pixel
_TYPICAL_MARGIN = 0.43  # at which the margin leaves the score unchanged
_MARGIN_COEFFICIENT_LIMIT = 10
_EDGE_RESIDUAL_FRACTION = 0.33  # of the squared smoothing residual, which an edge pixel retains
_POINT_LABEL_EDGE_FRACTION = 0.9  # of that term, which training data of single pixels has already


@dataclass(frozen=True, eq=False)
class NoveltyScore(Step):
    """A score that exceeds 1 where a pixel is an outlier with respect to all training data.

    The input columns are the class index, the margin m and the features x. With A = `whitening`,
    rⱼ = `reference_points`, fⱼ = `distance_factors` and c = `margin_coefficient`:

        novelty = minⱼ (fⱼ ‖x A - rⱼ‖²) exp(-c (clip(m, 0, 1) - 0.43))

    So 1 / fⱼ is a threshold on the squared distance, which a wide margin raises.
    """

    whitening: Annotated[np.ndarray, declare_array("features features")]
    # Whitened training pixels.
    reference_points: Annotated[np.ndarray, declare_array("references features")]
    distance_factors: Annotated[np.ndarray, declare_array("references")]
    margin_coefficient: float

    def check_fields(self) -> None:
        if self.distance_factors.min() <= 0:
            raise ValueError(
                f"distance_factors must be positive, got {self.distance_factors.min()}."
            )
        if self.margin_coefficient >= _MARGIN_COEFFICIENT_LIMIT:
            raise ValueError(
                f"margin_coefficient must be below {_MARGIN_COEFFICIENT_LIMIT}, "
                f"got {self.margin_coefficient}."
            )

    @property
    def input_count(self) -> int:
        return DECISION_COLUMN_COUNT + self.get_axis_size("features")

    @property
    def output_count(self) -> int:
        return 1

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        decisions = pixels[:, DECISION_COLUMNS]
        features = pixels[:, DECISION_COLUMN_COUNT:]
        return self.transform_inputs([decisions, features])

    def transform_inputs(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        if len(inputs) != 2 or inputs[0].shape[1] != DECISION_COLUMN_COUNT:
            return super().transform_inputs(inputs)
        decisions, features = inputs
        scaled_squared_distances = compute_min_scaled_sq_distance(
            apply_affine(features, self.whitening), self.reference_points, self.distance_factors
        )
        centred_margins = decisions[:, MARGIN_COLUMN, None].clip(0, 1) - _TYPICAL_MARGIN
        margin_factors = np.exp(np.float32(-self.margin_coefficient) * centred_margins)
        return scaled_squared_distances * margin_factors


def fit_novelty(
    features: np.ndarray,
    training_pixels: TrainingPixels,
    margin_coefficient: float,
    smoothing_residuals: np.ndarray | None = None,
) -> NoveltyScore:
    """Return the novelty score for the (pixels, d) `features` of `training_pixels`.

    1. A whitens the pooled within-class covariance W: A Aᵀ = (W + 0.3 (trace(W) / d) I)⁻¹.
    2. The reference points are a stratified subset of 256 to 600 whitened training pixels.
    3. Dᵢ is the squared distance from whitened pixel i to the nearest reference in another fold.
    4. If `features` are smoothed, `smoothing_residuals` is the (pixels, d) part e that smoothing
       removed. With n pixels in g training regions, every Dᵢ is then increased by

           0.33 (1 - 0.9 √(g / n)) medianᵢ ‖eᵢ A‖²

    5. With sₖ the square root of the upper quartile of D in class k, and yᵢ the class of pixel i,
       a reference of class k has the threshold

           1 / f = 4.3 sₖ medianᵢ (Dᵢ / s[yᵢ])
    """
    whitening = _fit_within_class_whitening(features, training_pixels.labels)
    whitened_features = (features @ whitening).astype(np.float32)
    reference_count = training_pixels.compute_subset_size(
        min_size=_MIN_REFERENCE_COUNT, max_size=_MAX_REFERENCE_COUNT
    )
    reference_indices = training_pixels.select_stratified_indices(reference_count)
    squared_distances = _compute_held_out_squared_distances(
        whitened_features, reference_indices, training_pixels.group_folds
    )
    if smoothing_residuals is not None:
        squared_distances += _estimate_edge_squared_distance(
            smoothing_residuals, whitening, training_pixels.group_ids
        )
    thresholds = _compute_thresholds(squared_distances, training_pixels)
    return NoveltyScore(
        whitening=whitening,
        reference_points=whitened_features[reference_indices],
        distance_factors=1 / thresholds[reference_indices],
        margin_coefficient=margin_coefficient,
    )


def _fit_within_class_whitening(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    within_covariance = compute_scatter_matrix(subtract_class_means(features, labels))
    variances, directions = np.linalg.eigh(within_covariance)
    added_variance = _COVARIANCE_RIDGE * variances.mean() or 1
    return directions / np.sqrt(variances.clip(0) + added_variance)


def _compute_held_out_squared_distances(
    features: np.ndarray, reference_indices: np.ndarray, folds: np.ndarray
) -> np.ndarray:
    """Return each pixel's squared distance to the nearest reference outside its fold, or 0."""
    squared_distances = np.zeros(len(features))
    for held_out_mask in create_held_out_masks(folds):
        training_indices = reference_indices[~held_out_mask[reference_indices]]
        if len(training_indices):
            _, nearest_squared_distances = find_nearest_centres(
                features[held_out_mask], features[training_indices]
            )
            squared_distances[held_out_mask] = nearest_squared_distances[:, 0]
    if not squared_distances.any():
        # With one pixel per class, the only available scale is the variance between classes.
        squared_distances[:] = compute_total_deviation(features) ** 2 / _THRESHOLD_FACTOR
    return squared_distances


def _estimate_edge_squared_distance(
    smoothing_residuals: np.ndarray, whitening: np.ndarray, group_ids: np.ndarray
) -> float:
    """Return the additional squared distance to allow for pixels at the edge of an object.

    They retain part of the noise that smoothing removes elsewhere. Training regions that were
    digitised well inside objects contain no such pixels.
    """
    groups_per_pixel = len(np.unique(group_ids)) / len(group_ids)
    interior_fraction = 1 - _POINT_LABEL_EDGE_FRACTION * groups_per_pixel**0.5  # 0.1 for points
    median_squared_residual = np.median(np.square(smoothing_residuals @ whitening).sum(axis=1))
    return _EDGE_RESIDUAL_FRACTION * interior_fraction * median_squared_residual


def _compute_thresholds(
    squared_distances: np.ndarray, training_pixels: TrainingPixels
) -> np.ndarray:
    """Return each training pixel's threshold on the squared distance, which depends on its class.

    A heterogeneous class gets a higher one. Its quantile rests on few training regions, so the
    square root shrinks it halfway, on a logarithmic scale, toward a common value.
    """
    labels = training_pixels.labels
    class_quantiles = np.array(
        [
            np.quantile(squared_distances[labels == label], _CLASS_DISTANCE_QUANTILE)
            for label in range(training_pixels.class_count)
        ]
    )
    overall_median = compute_positive_median(squared_distances)
    class_scales = np.sqrt(np.where(class_quantiles > 0, class_quantiles, overall_median))
    pixel_scales = class_scales[labels]
    common_scale = compute_positive_median(squared_distances / pixel_scales)
    return _THRESHOLD_FACTOR * common_scale * pixel_scales
