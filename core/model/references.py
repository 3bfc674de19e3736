"""Reference spectra of the training scene, for estimating how another scene differs from it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from ..kernels.pairwise import find_nearest_centres
from .step import Step, declare_array

_MAX_REFERENCE_COUNT = 1000
_MAX_QUERY_COUNT = 2000  # spectra that are matched against the references
_PRINCIPAL_AXIS_COUNT = 15
_EPSILON = 1e-30  # prevents division by zero

# The standard deviation of a band's resampling error has two terms.
_ERROR_PER_CURVATURE = 0.05
_ERROR_PER_MEAN_LEVEL = 1e-4

_ANGLE_THRESHOLD_QUANTILE = 0.95  # this fraction of the training scene's pixels is matched
_ANGLE_TOLERANCE_RADIANS = 1e-6
_MIN_MATCHED_FRACTION = 0.05
_UNIT_GAIN_TOLERANCE = 0.005
_MAX_RESIDUAL_RATIO = 0.85  # a gain must reduce the distances to the references by this factor
_MIN_TAIL_SEPARATION = 2  # in multiples of the angle threshold
_TAIL_DIVISOR = 5  # the tails are the lowest and the highest quintile


@dataclass(frozen=True, eq=False)
class ReferenceSpectra(Step):
    """Unscaled spectra of the training scene, projected onto a few low-noise features.

    The projection has no offset, so it preserves a radiometric gain. Each pixel is compared with
    the reference at the smallest spectral angle, not with the scene's mean, so different class
    proportions are not mistaken for a gain.
    """

    weights: Annotated[np.ndarray, declare_array("inputs outputs")]
    reference_features: Annotated[np.ndarray, declare_array("references outputs")]
    # In radians. A pixel is "matched" if it has a reference within this angle.
    angle_threshold: float
    mean_spectrum: Annotated[np.ndarray, declare_array("inputs")]
    # Each axis is one standard deviation long.
    principal_axes: Annotated[np.ndarray, declare_array("inputs axes")]

    @classmethod
    def fit(cls, weights: np.ndarray, spectra: np.ndarray) -> ReferenceSpectra:
        """Return references from the (pixels, bands) unscaled `spectra`, which are shuffled.

        `weights` is the (bands, features) projection.
        """
        features = spectra[: _MAX_REFERENCE_COUNT + _MAX_QUERY_COUNT] @ weights
        reference_count = min(_MAX_REFERENCE_COUNT, len(features) // 2)
        reference_features, query_features = np.split(features, [reference_count])
        angles, _ = _match_references(query_features, reference_features)
        angle_threshold = float(np.quantile(angles, _ANGLE_THRESHOLD_QUANTILE))
        mean_spectrum = spectra.mean(axis=0)
        covariance = (spectra - mean_spectrum).T @ (spectra - mean_spectrum) / len(spectra)
        variances, axes = np.linalg.eigh(covariance)
        scaled_axes = axes * np.sqrt(variances.clip(0))
        return cls(
            weights=weights,
            reference_features=reference_features,
            angle_threshold=angle_threshold,
            mean_spectrum=mean_spectrum,
            principal_axes=scaled_axes[:, -_PRINCIPAL_AXIS_COUNT:],
        )

    def estimate_resampling_bias(self, resampled_mean: np.ndarray) -> np.ndarray:
        """Return the (bands,) resampling error in a scene's mean spectrum, `resampled_mean`.

        This is the Wiener estimate E (E + S)⁻¹ (resampled_mean − gain × training mean). S is the
        covariance of real changes: class proportions move the mean along the principal axes, and
        illumination along the mean itself. E is diagonal: resampling shifts individual bands,
        most where the spectrum has a high curvature.
        """
        training_mean = self.mean_spectrum.astype(float)
        axes = self.principal_axes.astype(float)
        gain = resampled_mean @ training_mean / (training_mean @ training_mean + _EPSILON)
        curvatures = np.abs(np.diff(np.pad(training_mean, 2, mode="edge"), n=2))
        smoothed_curvatures = np.convolve(curvatures, np.ones(3) / 3, mode="valid")
        error_deviations = (
            _ERROR_PER_CURVATURE * smoothed_curvatures
            + _ERROR_PER_MEAN_LEVEL * np.abs(training_mean).mean()
        )
        error_covariance = np.diag(error_deviations**2 + _EPSILON)
        scene_covariance = axes @ axes.T + np.outer(training_mean, training_mean)
        residual = resampled_mean - gain * training_mean
        solution = np.linalg.lstsq(error_covariance + scene_covariance, residual, rcond=None)[0]
        return error_covariance @ solution

    def estimate_gain(self, spectra: np.ndarray) -> tuple[float, float]:
        """Return the radiometric gain of the unscaled `spectra`, and their unmatched fraction.

        `spectra` is (pixels, bands). The gain is the median ratio of a matched pixel's norm to its
        reference's, or 1 if that does not clearly reduce the distances to the references.
        """
        features = self._project_subsample(spectra)
        angles, norm_ratios = _match_references(features, self.reference_features)
        is_matched = angles <= self.angle_threshold + _ANGLE_TOLERANCE_RADIANS
        unmatched_fraction = 1 - float(is_matched.mean())
        if is_matched.mean() < _MIN_MATCHED_FRACTION:
            return 1.0, unmatched_fraction
        gain = float(np.median(norm_ratios[is_matched]))
        if gain > 0 and abs(gain - 1) > _UNIT_GAIN_TOLERANCE:
            matched_features = features[is_matched]
            residual = self._compute_mean_residual(matched_features, gain)
            unit_gain_residual = self._compute_mean_residual(matched_features, gain=1)
            if residual < _MAX_RESIDUAL_RATIO * unit_gain_residual:
                return gain, unmatched_fraction
        return 1.0, unmatched_fraction

    def is_gain_consistent(self, spectra: np.ndarray, gain: float) -> bool:
        """Return whether matched `spectra` of clearly different shapes all support `gain`.

        `spectra` is (pixels, bands) and unscaled. The two groups that are compared are the tails
        of the first principal component of the unit-length features.
        """
        features = self._project_subsample(spectra)
        angles, norm_ratios = _match_references(features, self.reference_features)
        is_matched = angles <= self.angle_threshold + _ANGLE_TOLERANCE_RADIANS
        matched_features = features[is_matched]
        shapes = matched_features / (np.linalg.norm(matched_features, axis=1)[:, None] + _EPSILON)
        shapes -= shapes.mean(axis=0)
        _, _, components = np.linalg.svd(shapes, full_matrices=False)
        scores = shapes @ components[0]
        order = np.argsort(scores)
        tail_size = len(order) // _TAIL_DIVISOR + 1
        lower_tail = order[:tail_size]
        upper_tail = order[-tail_size:]
        separation = np.median(scores[upper_tail]) - np.median(scores[lower_tail])
        are_tails_distinct = bool(separation > _MIN_TAIL_SEPARATION * self.angle_threshold)
        log_residuals = np.log(norm_ratios[is_matched] / gain)
        return are_tails_distinct and all(
            abs(np.median(log_residuals[tail])) < abs(np.log(gain)) / 2
            for tail in (lower_tail, upper_tail)
        )

    def _project_subsample(self, spectra: np.ndarray) -> np.ndarray:
        stride = len(spectra) // _MAX_QUERY_COUNT + 1
        return spectra[::stride] @ self.weights.astype(float)

    def _compute_mean_residual(self, features: np.ndarray, gain: float) -> float:
        """Return the mean relative distance from `features` to the references times `gain`."""
        norms = np.linalg.norm(features, axis=1) + _EPSILON
        squared_distances = find_nearest_centres(features, gain * self.reference_features)[1]
        return float(np.mean(np.sqrt(squared_distances[:, 0]) / norms))


def _match_references(
    features: np.ndarray, reference_features: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's smallest angle to a reference, and its norm divided by that reference's."""
    norms = np.linalg.norm(features.astype(float), axis=1) + _EPSILON
    reference_norms = np.linalg.norm(reference_features.astype(float), axis=1) + _EPSILON
    cosines = (features / norms[:, None]) @ (reference_features / reference_norms[:, None]).T
    angles = np.arccos(cosines.max(axis=1).clip(-1, 1))
    return angles, norms / reference_norms[cosines.argmax(axis=1)]
