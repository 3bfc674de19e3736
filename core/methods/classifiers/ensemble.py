"""The step of the Automatic classifier: a stacked ensemble of kernel ridge classifiers.

`ridge.py` fits the members and their weights; this module predicts.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Any

import numpy as np

from ...kernels.algebra import apply_affine
from ...kernels.radial import compute_radial_kernel_sums
from ...kernels.simd import jit_kernel
from ...model.step import declare_array
from .base import ClassifierStep, compute_decisions

_LDA_WEIGHT = 0.2  # of the LDA probabilities in the ensemble's score
_MIN_LOG_ODDS = -30  # relative to the most probable class

# The members, in their stored order. The first two take the spectral view.
_EXPONENTIAL_KERNEL_INDEX = 0
_RBF_KERNEL_INDEX = 1
_CONTEXT_KERNEL_INDEX = 2
_SPECTRAL_KERNEL_COUNT = 2


@jit_kernel
def _subtract_row_maxima(log_odds: Any) -> Any:
    """Return max(log_odds - row maximum, _MIN_LOG_ODDS). NumPy is slow along so short an axis."""
    shifted = np.empty(log_odds.shape, np.float32)
    for row in range(len(log_odds)):
        row_maximum = log_odds[row, 0]
        for column in range(log_odds.shape[1]):
            row_maximum = max(row_maximum, log_odds[row, column])
        min_log_odds = np.float32(_MIN_LOG_ODDS)
        for column in range(log_odds.shape[1]):
            shifted[row, column] = max(log_odds[row, column] - row_maximum, min_log_odds)
    return shifted


@jit_kernel
def _combine_scores_in_place(
    kernel_scores: Any,
    ensemble_weights: Any,
    spectral_weights: Any,
    normalised_residuals: Any,
    scores: Any,
) -> None:
    """Overwrite `scores`, on entry the unnormalised LDA probabilities, with the final scores."""
    exponential_scores, rbf_scores, context_scores = kernel_scores
    spectral_scores = np.empty(scores.shape[1], np.float32)
    for pixel in range(len(scores)):
        softmax_denominator = np.float32(0)
        for label in range(len(spectral_scores)):
            softmax_denominator += scores[pixel, label]
        lda_factor = np.float32(_LDA_WEIGHT) / softmax_denominator

        best_label = 0
        best_score = -np.inf
        best_spectral_score = -np.inf
        for label in range(len(spectral_scores)):
            exponential_score = exponential_scores[pixel, label]
            rbf_score = rbf_scores[pixel, label]
            spectral_scores[label] = (
                spectral_weights[_EXPONENTIAL_KERNEL_INDEX] * exponential_score
                + spectral_weights[_RBF_KERNEL_INDEX] * rbf_score
            )
            score = (
                ensemble_weights[_EXPONENTIAL_KERNEL_INDEX] * exponential_score
                + ensemble_weights[_RBF_KERNEL_INDEX] * rbf_score
                + ensemble_weights[_CONTEXT_KERNEL_INDEX] * context_scores[pixel, label]
                + lda_factor * scores[pixel, label]
            )
            scores[pixel, label] = score
            best_label = label if score > best_score else best_label
            best_score = max(best_score, score)
            best_spectral_score = max(best_spectral_score, spectral_scores[label])

        spectral_margin = best_spectral_score - spectral_scores[best_label]
        if spectral_margin * normalised_residuals[pixel] > 1:
            for label in range(len(spectral_scores)):
                scores[pixel, label] = spectral_scores[label]


@dataclass(frozen=True, eq=False)
class KernelRidgeEnsemble(ClassifierStep):
    """A weighted sum of two or three kernel ridge classifiers and a linear discriminant (LDA).

    A pixel's input is its spectral view x. With three kernels, x is followed by the context view z
    (spatially smoothed features) and the residual r (features minus smoothed features).

    Member k has the bandwidth hₖ, and centres cⱼ with dual coefficients αⱼ. Its class scores are

        f₀ = Σⱼ αⱼ exp(-‖x - cⱼ‖ / h₀)      exponential kernel
        f₁ = Σⱼ αⱼ exp(-‖x - cⱼ‖² / h₁)     RBF kernel
        f₂ = Σⱼ αⱼ exp(-‖z - cⱼ‖² / h₂)     RBF kernel on the context view, if there is one

    With w = `ensemble_weights` and v = `spectral_weights`, they are combined in two ways:

        s = Σₖ wₖ fₖ + 0.2 softmax(x @ lda_coefficients + lda_intercepts)
        t = v₀ f₀ + v₁ f₁

    The output scores are s. However, smoothing would erase an object that is one pixel wide. So
    they are t where t clearly prefers another class and the pixel differs from its neighbourhood:

        (max(t) - t[argmax(s)]) ‖r‖² / residual_scale > 1
    """

    # The members' centres, stacked. The columns are the spectral view, then the context view.
    centres: Annotated[np.ndarray, declare_array("centres features")]
    # The exclusive end of each member's rows in `centres` and `dual_coefficients`.
    centre_end_indices: Annotated[np.ndarray, declare_array("kernels", "int32")]
    bandwidths: Annotated[np.ndarray, declare_array("kernels")]
    dual_coefficients: Annotated[np.ndarray, declare_array("centres classes")]
    ensemble_weights: Annotated[np.ndarray, declare_array("kernels")]
    spectral_weights: Annotated[np.ndarray, declare_array("spectral_kernels")]
    lda_coefficients: Annotated[np.ndarray, declare_array("spectral_features classes")]
    lda_intercepts: Annotated[np.ndarray, declare_array("classes")]
    residual_count: int  # the number of features in r
    residual_scale: float  # 0 is read as 1

    def check_fields(self) -> None:
        self.check_class_axis()
        if self.bandwidths.min() <= 0:
            raise ValueError(f"bandwidths must be positive, got {self.bandwidths.min()}.")
        centre_counts = np.diff(self.centre_end_indices, prepend=0)
        if centre_counts.min() <= 0 or self.centre_end_indices[-1] != len(self.centres):
            raise ValueError(
                f"centre_end_indices must increase strictly from 0 to {len(self.centres)}, "
                f"got {self.centre_end_indices}."
            )
        if len(self.spectral_weights) != _SPECTRAL_KERNEL_COUNT:
            raise ValueError(
                f"spectral_weights must have {_SPECTRAL_KERNEL_COUNT} entries, "
                f"got {len(self.spectral_weights)}."
            )
        self._check_views()

    def _check_views(self) -> None:
        kernel_count = self.get_axis_size("kernels")
        context_count = self._context_feature_count
        if kernel_count == _SPECTRAL_KERNEL_COUNT:
            is_consistent = context_count == 0 and self.residual_count == 0
        elif kernel_count == _SPECTRAL_KERNEL_COUNT + 1:
            is_consistent = context_count > 0 and self.residual_count > 0
        else:
            is_consistent = False
        if not is_consistent:
            raise ValueError(
                "Expected 2 kernels without context features and residuals, or 3 with both; "
                f"got {kernel_count} kernels, {context_count} context features and "
                f"residual_count={self.residual_count}."
            )

    @property
    def _spectral_feature_count(self) -> int:
        return self.get_axis_size("spectral_features")

    @property
    def _context_feature_count(self) -> int:
        return self.get_axis_size("features") - self._spectral_feature_count

    @property
    def input_count(self) -> int:
        return self.get_axis_size("features") + self.residual_count

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        view_ends = [self._spectral_feature_count, self.get_axis_size("features")]
        spectral_view, context_view, residuals = np.split(pixels, view_ends, axis=1)
        return self._classify_views(spectral_view, context_view, residuals)

    def transform_inputs(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        feature_counts = [values.shape[1] for values in inputs]
        view_feature_counts = [
            self._spectral_feature_count,
            self._context_feature_count,
            self.residual_count,
        ]
        if feature_counts == view_feature_counts:  # no need to concatenate and split them again
            return self._classify_views(*inputs)
        return super().transform_inputs(inputs)

    def _classify_views(
        self, spectral_view: np.ndarray, context_view: np.ndarray, residuals: np.ndarray
    ) -> np.ndarray:
        spectral_view = np.ascontiguousarray(spectral_view)
        spectral_feature_count = spectral_view.shape[1]
        kernel_scores = []
        for kernel_index, (start, end) in enumerate(pairwise([0, *self.centre_end_indices])):
            if kernel_index == _CONTEXT_KERNEL_INDEX:
                features = context_view
                centres = self.centres[start:end, spectral_feature_count:]
            else:
                features = spectral_view
                centres = self.centres[start:end, :spectral_feature_count]
            dual_coefficients = self.dual_coefficients[start:end]
            bandwidth = self.bandwidths[kernel_index]
            is_exponential = kernel_index == _EXPONENTIAL_KERNEL_INDEX
            kernel_scores.append(
                compute_radial_kernel_sums(
                    features, centres, dual_coefficients, bandwidth, is_exponential=is_exponential
                )
            )
        lda_log_odds = apply_affine(spectral_view, self.lda_coefficients, self.lda_intercepts)
        return self.combine_scores(kernel_scores, lda_log_odds, residuals)

    def combine_scores(
        self, kernel_scores: Sequence[np.ndarray], lda_log_odds: np.ndarray, residuals: np.ndarray
    ) -> np.ndarray:
        """Return the step's output, (pixels, 2 + classes), by the formulas of the class docstring.

        `kernel_scores` holds each member's fₖ, and `lda_log_odds` the argument of the softmax; all
        are (pixels, classes). `residuals` is (pixels, residual_count).
        """
        scores = np.exp(_subtract_row_maxima(lda_log_odds))
        residual_scale = np.float32(self.residual_scale or 1)
        normalised_residuals = np.einsum("ij,ij->i", residuals, residuals) / residual_scale
        # The compiled loop takes three members. Without context, the last is repeated at weight 0.
        padded_scores = (
            kernel_scores[_EXPONENTIAL_KERNEL_INDEX],
            kernel_scores[_RBF_KERNEL_INDEX],
            kernel_scores[-1],
        )
        padded_weights = np.append(self.ensemble_weights, np.float32(0))
        _combine_scores_in_place(
            padded_scores, padded_weights, self.spectral_weights, normalised_residuals, scores
        )
        return compute_decisions(scores)
