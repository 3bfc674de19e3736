"""The Automatic classifier: stacked Nyström kernel ridge classifiers on two views of a pixel.

`automatic_views` defines the inputs: the spectral view s, the context view c and the residual r.
This module fits on them, and `KernelRidgeEnsemble` predicts. Below, the n training pixels have
one-hot labels y_i, and lie in g training regions (connected groups of pixels of one class).
CONTEXT is a user parameter, `ClassifierParameters.context`.

1. Kernels. There are three members m, or only the first two if there is no context view:

       m  view  kernel k(x, z)         bandwidth h       penalty λ         candidates  tolerance
       1  s     exp(-|x - z| / h)      2 median(d)       0.03              256 to 600  1e-4
       2  s     exp(-|x - z|² / h)     2 median(d²)      1                 256         0.005
       3  c     exp(-|x - z|² / h)     0.7 median(d²)    0.01 sqrt(n / g)  600         0.004

   d ranges over the positive Euclidean distances among the member's landmark candidates. For
   members 2 and 3, scikit-learn's `gamma` is 1 / h.

2. Nyström landmarks. The candidates are a subset of the training pixels of at most the tabled size
   (but one for each class at least), stratified by class and region. For member 1 that size is
   floor(1.25 g), clipped to the tabled range. A pivoted Cholesky factorisation of their kernel
   matrix stops when no remaining diagonal entry exceeds the tolerance. Its pivots are the
   landmarks Z, which `KernelRidge` and `KernelRidgeEnsemble` call centres.

3. Kernel ridge regression on y, without an intercept, as `Nystroem` followed by `Ridge`:

       φ(x) = L⁻¹ k(Z, x),  where L Lᵀ = k(Z, Z) + 1e-5 I
       f_m(x) = Bᵀ φ(x),    where B minimises Σ_i w_i |y_i - Bᵀ φ(x_i)|² + λ |B|²
       w_i = max(1, 0.1 (mean class size) / (size of the class of pixel i))

4. Stacking. Let f'_m(i) be the scores of pixel i out of fold, in five folds that keep regions
   whole. Only B is refitted for a fold, not h, Z or w. The weights of the M members are

       a = argmin over a ≥ 0 of  Σ_i e_i |y_i - Σ_m a_m f'_m(i)|² + 0.01 Σ_m (a_m - 1 / M)²

   divided by their sum. The e_i sum to 1. They are proportional to 1 in a class with several
   regions, to 0.1 in a class whose only region is split between two folds, and to 0 in a class of
   one pixel. If there is a context view, CONTEXT = On forces a = (0, 0, 1). The same fit on
   members 1 and 2 alone gives b.

5. Shrinkage linear discriminant analysis (LDA) on s, which still separates the classes far from
   all landmarks, where the kernels vanish. With class means μ_j, class sizes n_j and the pooled
   within-class covariance S (with the divisor n):

       C = 0.9 S + 0.1 mean(diag S) I
       p(s) = softmax over j of  (sᵀ C⁻¹ μ_j - μ_jᵀ C⁻¹ μ_j / 2 + log n_j) / 4

6. Scores, with the residual override. The ensemble's and the spectral scores are

       F = Σ_m a_m f_m + 0.2 p        G = b_1 f_1 + b_2 f_2

   Smoothing erases objects that are one pixel wide. So G replaces F where it clearly prefers
   another class than j = argmax F, and the pixel differs from its surroundings:

       (max G - G_j) |r|² > 3 median_i |r_i|²

   The median is over the training pixels with a non-zero residual. Without a context view there
   is no override. The predicted class has the highest score; the margin is that score minus the
   second highest.

Only a and b are selected on the folds: a few regions are too little evidence to tune h and λ too.
The constants of steps 3 to 5 are in `methods.classifiers.ridge` and `methods.validation.folds`,
and the weight of p is in `methods.classifiers.ensemble`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...kernels.pairwise import compute_positive_median, compute_squared_distances
from ...methods.classifiers.base import FeatureView, FittedClassifier
from ...methods.classifiers.confidence import CalibrationPrior
from ...methods.classifiers.ensemble import KernelRidgeEnsemble
from ...methods.classifiers.ridge import (
    KernelRidge,
    fit_shrinkage_lda,
    fit_stacking_weights,
    select_nystroem_landmarks,
)
from ...methods.validation.folds import TrainingPixels, create_held_out_masks
from ...model.columns import DECISION_COLUMN_COUNT, DECISION_COLUMNS
from ...parameters.choices import ContextMode
from ...runtime.execution import Runtime
from .automatic_views import CONTEXT_VIEW, RESIDUAL
from .parameters import ClassifierParameters

# How the margin maps to a confidence on most scenes. A run's own training regions then adjust it.
CALIBRATION_PRIOR = CalibrationPrior(
    coefficients=(-1.1, 6.7), precision=(5, 25), margin_coefficient=1.6
)


@dataclass(frozen=True, kw_only=True)
class _KernelSpec:
    """A member's hyperparameters: one row of the table in the module docstring."""

    is_exponential: bool  # a function of the distance; otherwise of the squared distance (RBF)
    bandwidth_factor: float  # h, in medians of that distance or squared distance
    penalty: float  # λ
    candidate_count: int  # the maximum number of landmark candidates
    landmark_tolerance: float  # of the pivoted Cholesky factorisation


_MAX_CANDIDATE_COUNT = 600
_SPECTRAL_EXPONENTIAL_KERNEL = _KernelSpec(
    is_exponential=True,
    bandwidth_factor=2.0,
    penalty=0.03,
    candidate_count=256,  # `_create_members` raises it if there are many training regions
    landmark_tolerance=1e-4,
)
_SPECTRAL_RBF_KERNEL = _KernelSpec(
    is_exponential=False,
    bandwidth_factor=2.0,
    penalty=1.0,
    candidate_count=256,
    landmark_tolerance=0.005,
)
_CONTEXT_RBF_KERNEL = _KernelSpec(
    is_exponential=False,
    bandwidth_factor=0.7,
    penalty=0.01,  # `_create_members` multiplies it by sqrt(n / g)
    candidate_count=_MAX_CANDIDATE_COUNT,
    landmark_tolerance=0.004,
)
_SPECTRAL_MEMBERS = slice(0, 2)
_CONTEXT_MEMBER_INDEX = 2
_RESIDUAL_SCALE_FACTOR = 3.0  # times the training pixels' median squared residual


@dataclass(frozen=True, kw_only=True)
class _Member:
    """A kernel ridge classifier to fit: a kernel on one view."""

    features: np.ndarray  # (training pixels, features)
    kernel: _KernelSpec


@dataclass(frozen=True, kw_only=True)
class _FittedMember:
    """A fitted kernel ridge classifier, and its out-of-fold scores."""

    landmark_indices: np.ndarray  # (landmarks,), among the training pixels
    bandwidth: float
    dual_coefficients: np.ndarray  # (landmarks, classes): f(x) = k(x, Z) @ dual_coefficients
    group_fold_scores: np.ndarray  # (training pixels, classes), in folds of whole regions
    random_fold_scores: np.ndarray  # likewise in random folds; without rows unless validated


def fit(
    views: Mapping[str, FeatureView],
    training_pixels: TrainingPixels,
    parameters: ClassifierParameters,
    validate: bool,
    runtime: Runtime,
) -> FittedClassifier:
    """Fit the ensemble of the module docstring.

    `views` maps node names to features at `training_pixels`: the spectral view first, and then
    either both CONTEXT_VIEW and RESIDUAL or neither. The result has out-of-fold decisions only if
    `validate` is true.
    """
    spectral_view_name = next(iter(views))
    spectral_features = views[spectral_view_name].values
    has_context = CONTEXT_VIEW in views
    context_features = views[CONTEXT_VIEW].values if has_context else None
    residuals = views[RESIDUAL].values if has_context else spectral_features[:, :0]

    # Steps 1 to 3. The last member is the slowest: it starts first, so the threads end together.
    members = _create_members(spectral_features, context_features, training_pixels)
    fitted_members = list(
        runtime.map(
            lambda member: _fit_member(member, training_pixels, validate=validate), members[::-1]
        )
    )
    fitted_members.reverse()

    # Step 4.
    group_fold_scores = [member.group_fold_scores for member in fitted_members]
    ensemble_weights = fit_stacking_weights(group_fold_scores, training_pixels)
    if has_context and parameters.context is ContextMode.ON:
        ensemble_weights = np.array([0, 0, 1])
    spectral_weights = fit_stacking_weights(group_fold_scores[_SPECTRAL_MEMBERS], training_pixels)

    # Step 5.
    lda = fit_shrinkage_lda(spectral_features, training_pixels.labels, training_pixels.class_count)

    # Step 6.
    median_squared_residual = compute_positive_median(np.square(residuals).sum(axis=1))
    ensemble = KernelRidgeEnsemble(
        class_count=training_pixels.class_count,
        centres=_stack_landmarks(spectral_features, context_features, fitted_members),
        centre_end_indices=np.cumsum([len(member.landmark_indices) for member in fitted_members]),
        bandwidths=np.array([member.bandwidth for member in fitted_members]),
        dual_coefficients=np.vstack([member.dual_coefficients for member in fitted_members]),
        ensemble_weights=ensemble_weights,
        spectral_weights=spectral_weights,
        lda_coefficients=lda.weights,
        lda_intercepts=lda.offset,
        residual_count=residuals.shape[1],
        residual_scale=_RESIDUAL_SCALE_FACTOR * median_squared_residual,
    )

    def predict_out_of_fold(member_scores: Sequence[np.ndarray], folds: np.ndarray) -> np.ndarray:
        """Return the (pixels, 2) classes and margins; without rows unless `validate`."""
        if not validate:
            return np.empty((0, DECISION_COLUMN_COUNT), np.float32)
        log_odds = _compute_out_of_fold_log_odds(spectral_features, training_pixels, folds)
        return ensemble.combine_scores(member_scores, log_odds, residuals)[:, DECISION_COLUMNS]

    view_weights = {spectral_view_name: float(ensemble_weights[_SPECTRAL_MEMBERS].sum())}
    if has_context:
        view_weights[CONTEXT_VIEW] = float(ensemble_weights[_CONTEXT_MEMBER_INDEX])
        view_weights[RESIDUAL] = 0  # an input of the step, on which no member is fitted
    random_fold_scores = [member.random_fold_scores for member in fitted_members]
    return FittedClassifier(
        step=ensemble,
        view_weights=view_weights,
        group_fold_decisions=predict_out_of_fold(group_fold_scores, training_pixels.group_folds),
        random_fold_decisions=predict_out_of_fold(random_fold_scores, training_pixels.random_folds),
    )


def _create_members(
    spectral_features: np.ndarray,
    context_features: np.ndarray | None,
    training_pixels: TrainingPixels,
) -> list[_Member]:
    """Return the members of step 1, in the order that `KernelRidgeEnsemble` requires."""
    candidate_count = training_pixels.compute_subset_size(
        _SPECTRAL_EXPONENTIAL_KERNEL.candidate_count, _MAX_CANDIDATE_COUNT
    )
    exponential_kernel = replace(_SPECTRAL_EXPONENTIAL_KERNEL, candidate_count=candidate_count)
    members = [
        _Member(features=spectral_features, kernel=exponential_kernel),
        _Member(features=spectral_features, kernel=_SPECTRAL_RBF_KERNEL),
    ]
    if context_features is not None:
        # After smoothing, a region's pixels are near duplicates, so the penalty grows with them.
        mean_region_size = len(spectral_features) / len(np.unique(training_pixels.group_ids))
        penalty = _CONTEXT_RBF_KERNEL.penalty * mean_region_size**0.5
        context_kernel = replace(_CONTEXT_RBF_KERNEL, penalty=penalty)
        members.append(_Member(features=context_features, kernel=context_kernel))
    return members


def _fit_member(
    member: _Member, training_pixels: TrainingPixels, *, validate: bool
) -> _FittedMember:
    """Fit `member` (steps 2 and 3), and score the training pixels out of fold."""
    landmark_indices, bandwidth = _select_landmarks_and_bandwidth(member, training_pixels)
    kernel_matrix = np.exp(
        _compute_kernel_distances(member.features, member.features[landmark_indices], member.kernel)
        / -bandwidth
    )
    ridge = KernelRidge(kernel_matrix, landmark_indices, training_pixels, member.kernel.penalty)
    del kernel_matrix  # (training pixels, landmarks) float64, which the folds do not need
    dual_coefficients = ridge.compute_dual_coefficients()
    group_fold_scores = ridge.compute_held_out_scores(training_pixels.group_folds)
    if validate:
        random_fold_scores = ridge.compute_held_out_scores(training_pixels.random_folds)
    else:
        random_fold_scores = np.empty((0, training_pixels.class_count), np.float32)
    return _FittedMember(
        landmark_indices=landmark_indices,
        bandwidth=bandwidth,
        dual_coefficients=dual_coefficients,
        group_fold_scores=group_fold_scores,
        random_fold_scores=random_fold_scores,
    )


def _select_landmarks_and_bandwidth(
    member: _Member, training_pixels: TrainingPixels
) -> tuple[np.ndarray, float]:
    """Return the indices of the landmarks Z among the training pixels, and the bandwidth h."""
    kernel = member.kernel
    candidate_indices = training_pixels.select_stratified_indices(kernel.candidate_count)
    candidates = member.features[candidate_indices]
    distances = _compute_kernel_distances(candidates, candidates, kernel)
    bandwidth = kernel.bandwidth_factor * compute_positive_median(distances)
    pivots = select_nystroem_landmarks(np.exp(distances / -bandwidth), kernel.landmark_tolerance)
    return candidate_indices[pivots], bandwidth


def _compute_kernel_distances(
    points: np.ndarray, landmarks: np.ndarray, kernel: _KernelSpec
) -> np.ndarray:
    """Return the (points, landmarks) values of |x - z| if `kernel` is exponential, or |x - z|²."""
    squared_distances = compute_squared_distances(points, landmarks).astype(float)
    return np.sqrt(squared_distances) if kernel.is_exponential else squared_distances


def _stack_landmarks(
    spectral_features: np.ndarray,
    context_features: np.ndarray | None,
    members: Sequence[_FittedMember],
) -> np.ndarray:
    """Return the landmarks of all `members` as rows, with the columns of both views."""
    view_features = [spectral_features]
    if context_features is not None:
        view_features.append(context_features)
    landmark_indices = np.concatenate([member.landmark_indices for member in members])
    return np.hstack(view_features)[landmark_indices]


def _compute_out_of_fold_log_odds(
    spectral_features: np.ndarray, training_pixels: TrainingPixels, folds: np.ndarray
) -> np.ndarray:
    """Return the (pixels, classes) softmax arguments of step 5, with LDA refitted for each fold."""
    class_count = training_pixels.class_count
    log_odds = np.zeros((len(spectral_features), class_count), np.float32)
    for is_held_out in create_held_out_masks(folds):
        lda = fit_shrinkage_lda(
            spectral_features[~is_held_out], training_pixels.labels[~is_held_out], class_count
        )
        log_odds[is_held_out] = lda(spectral_features[is_held_out])
    return log_odds
