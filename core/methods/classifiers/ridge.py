"""Fitting the members of `KernelRidgeEnsemble`, and their stacking weights.

Kernel ridge regression and LDA have closed forms, which makes their held-out scores cheap.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.linalg import cho_solve, lapack, solve_triangular

from ...kernels.algebra import multiply_matrices
from ...model.step import Affine
from ..embedding.linear import compute_scatter_matrix
from ..validation.folds import NO_FOLD, TrainingPixels, create_held_out_masks

_KERNEL_JITTER = 1e-5  # covers the rounding error of float32 distances
_LDA_SHRINKAGE = 0.1
_LDA_TEMPERATURE = 4.0
_LDA_PSEUDOCOUNT = 1e-30  # keeps the log prior of an empty class finite
# Validating on the other half of a training region is biased in favour of the context view.
_SPLIT_GROUP_WEIGHT = 0.1
_STACKING_PENALTY = 0.01  # toward equal weights, since a few training regions are little evidence


class KernelRidge:
    """Kernel ridge regression on one-hot labels, with the Nyström approximation.

    It corresponds to scikit-learn's `Nystroem` followed by `Ridge(fit_intercept=False)`. Let K be
    the (pixels, centres) kernel, C its rows at the centres, Y the one-hot labels, S the diagonal
    matrix of sample weights and λ the penalty. Then

        L Lᵀ = C + 1e-5 I               Cholesky factorisation
        Φ = K L⁻ᵀ                       Nyström features
        B = (ΦᵀSΦ + λI)⁻¹ ΦᵀSY          ridge coefficients
        α = L⁻ᵀ B                       dual coefficients: the scores are Φ B = K α

    ΦᵀSΦ and ΦᵀSY are sums over pixels, so holding out a fold only subtracts that fold's terms.
    The centres are the same for all folds.
    """

    def __init__(
        self,
        kernel: np.ndarray,
        centre_indices: np.ndarray,
        training_pixels: TrainingPixels,
        penalty: float,
    ) -> None:
        """`kernel` is (pixels, centres), and `centre_indices` are the centres' rows in it."""
        centre_count = len(centre_indices)
        # Whitening by L⁻ᵀ keeps the normal equations positive definite.
        cholesky_factor = np.linalg.cholesky(
            kernel[centre_indices] + _KERNEL_JITTER * np.eye(centre_count)
        )
        self._whitening = solve_triangular(cholesky_factor, np.eye(centre_count), lower=True).T
        self._features = multiply_matrices(kernel, self._whitening)
        self._penalty = penalty
        self._sqrt_weights = np.sqrt(training_pixels.sample_weights)[:, None]
        self._targets = np.eye(training_pixels.class_count)[training_pixels.labels]
        all_pixels_mask = np.ones(len(kernel), bool)
        self._gram, self._cross_products = self._compute_normal_equations(all_pixels_mask)

    def _compute_normal_equations(self, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return ΦᵀSΦ and ΦᵀSY, summed over the pixels in `mask`."""
        features = self._features[mask] * self._sqrt_weights[mask]
        targets = self._targets[mask] * self._sqrt_weights[mask]
        return multiply_matrices(features.T, features), multiply_matrices(features.T, targets)

    def _solve_ridge(self, gram: np.ndarray, cross_products: np.ndarray) -> np.ndarray:
        """Return B = (gram + λI)⁻¹ cross_products."""
        # NumPy's factorisation releases the GIL.
        lower_factor = np.linalg.cholesky(gram + self._penalty * np.eye(len(gram)))
        is_lower = False  # of the transposed factor
        return cho_solve((lower_factor.T, is_lower), cross_products, check_finite=False)

    def compute_held_out_scores(self, folds: np.ndarray) -> np.ndarray:
        """Return each pixel's scores from the fit without its fold, as `cross_val_predict` does.

        `folds` is (pixels,). The result is (pixels, classes), and 0 for pixels in `NO_FOLD`.
        """
        scores = np.zeros(self._targets.shape, np.float32)
        for held_out_mask in create_held_out_masks(folds):
            gram, cross_products = self._compute_normal_equations(held_out_mask)
            gram = self._gram - gram
            cross_products = self._cross_products - cross_products
            coefficients = self._solve_ridge(gram, cross_products)
            scores[held_out_mask] = multiply_matrices(self._features[held_out_mask], coefficients)
        return scores

    def compute_dual_coefficients(self) -> np.ndarray:
        """Return α, (centres, classes), fitted on all pixels."""
        return self._whitening @ self._solve_ridge(self._gram, self._cross_products)


def select_nystroem_landmarks(kernel: np.ndarray, tolerance: float) -> np.ndarray:
    """Return the sorted pivots of a pivoted Cholesky factorisation of the (n, n) `kernel` K.

    Pivots P are added until every residual Kᵢᵢ - K[i, P] K[P, P]⁻¹ K[P, i] is at most `tolerance`.
    Prediction time is proportional to their number, and the pixels of one training region are
    largely redundant.
    """
    _, pivots, rank, _ = lapack.dpstrf(kernel, tolerance)
    return np.sort(pivots[: max(rank, 1)] - 1)  # LAPACK's indices start at 1


def fit_shrinkage_lda(features: np.ndarray, labels: np.ndarray, class_count: int) -> Affine:
    """Return the map from (pixels, d) `features` to the tempered log-odds of shrinkage LDA.

    With the class means μₖ, the class sizes nₖ and the pooled within-class covariance W:

        Σ = 0.9 W + 0.1 (trace(W) / d) I
        log-oddsₖ(x) = (xᵀ Σ⁻¹ μₖ - μₖᵀ Σ⁻¹ μₖ / 2 + log nₖ) / 4

    Unlike the kernels' scores, these do not decay to 0 far from the training pixels.
    """
    class_sizes = np.bincount(labels, minlength=class_count)
    class_sums = np.eye(class_count)[labels].T @ features
    class_means = class_sums / np.maximum(class_sizes, 1)[:, None]
    within_covariance = compute_scatter_matrix(features - class_means[labels])
    added_variance = _LDA_SHRINKAGE * (within_covariance.diagonal().mean() or 1)
    identity = np.eye(len(within_covariance))
    shrunk_covariance = (1 - _LDA_SHRINKAGE) * within_covariance + added_variance * identity
    coefficients = np.linalg.solve(shrunk_covariance, class_means.T)
    log_priors = np.log(class_sizes + _LDA_PSEUDOCOUNT)
    intercepts = log_priors - (class_means.T * coefficients).sum(axis=0) / 2
    return Affine(weights=coefficients / _LDA_TEMPERATURE, offset=intercepts / _LDA_TEMPERATURE)


def fit_stacking_weights(
    held_out_scores: Sequence[np.ndarray], training_pixels: TrainingPixels
) -> np.ndarray:
    """Return the weights of m members, by non-negative least squares on their held-out scores.

    `held_out_scores` holds each member's (pixels, classes) scores Fₖ. With one-hot labels Y,

        w = argmin over w ≥ 0 of  Σᵢ uᵢ ‖Σₖ wₖ Fₖ[i] - Y[i]‖² + 0.01 ‖w - 1/m‖²

    and the result is w / Σw. The pixel weights u sum to 1. They are proportional to 1, to 0.1 in
    a class with a single training region, and to 0 for a pixel that is never held out.
    """
    from scipy.optimize import nnls

    member_count = len(held_out_scores)
    pixel_weights = np.where(training_pixels.multi_group_mask, 1, _SPLIT_GROUP_WEIGHT)
    pixel_weights[training_pixels.group_folds == NO_FOLD] = 0
    sqrt_weights = np.sqrt(pixel_weights / (pixel_weights.sum() or 1))[:, None]
    design = np.column_stack([(scores * sqrt_weights).ravel() for scores in held_out_scores])
    targets = (np.eye(training_pixels.class_count)[training_pixels.labels] * sqrt_weights).ravel()

    # The penalty enters as m further rows of the least squares problem.
    penalty_design = _STACKING_PENALTY**0.5 * np.eye(member_count)
    penalty_targets = penalty_design.mean(axis=1)
    member_weights, _ = nnls(
        np.vstack([design, penalty_design]), np.concatenate([targets, penalty_targets])
    )
    if not member_weights.any():
        return np.full(member_count, 1 / member_count)
    return member_weights / member_weights.sum()
