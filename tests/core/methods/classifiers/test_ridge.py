"""`methods.classifiers.ridge`: kernel ridge regression, shrinkage LDA and stacking."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn import kernel_ridge
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from bandfold.core.kernels.pairwise import compute_kernel_sums
from bandfold.core.methods.classifiers.ridge import (
    KernelRidge,
    fit_shrinkage_lda,
    fit_stacking_weights,
)
from bandfold.core.methods.validation.folds import assign_folds

from helpers import create_overlapping_classes

TRAINING_PIXELS, LABELS, TEST_PIXELS = (array[20:170] for array in create_overlapping_classes(3))
TARGETS = np.eye(3)[LABELS]


def assign_pixel_folds(labels):
    """Assign folds with each pixel as a separate group."""
    indices = np.arange(len(labels))
    positions = np.column_stack([indices, indices])
    return assign_folds(labels, indices, positions, np.random.default_rng(0))


@pytest.fixture
def ridge():
    """Return a `KernelRidge` in which every pixel is a landmark, so that it is exact."""
    kernel = np.exp(-cdist(TRAINING_PIXELS, TRAINING_PIXELS, "sqeuclidean") / 20)
    return KernelRidge(kernel, np.arange(len(LABELS)), assign_pixel_folds(LABELS), 0.3)


@pytest.fixture
def oracle():
    return kernel_ridge.KernelRidge(alpha=0.3, kernel="rbf", gamma=1 / 20)


def test_kernel_ridge_predictions_match_sklearn(ridge, oracle):
    actual = compute_kernel_sums(
        TEST_PIXELS, TRAINING_PIXELS, ridge.compute_dual_coefficients(), 20
    )
    expected = oracle.fit(TRAINING_PIXELS, TARGETS).predict(TEST_PIXELS)
    np.testing.assert_allclose(actual, expected, atol=0.01)


def test_kernel_ridge_held_out_scores_match_sklearn(ridge, oracle):
    folds = assign_pixel_folds(LABELS).group_folds
    is_held_out = folds == 0
    oracle.fit(TRAINING_PIXELS[~is_held_out], TARGETS[~is_held_out])
    actual = ridge.compute_held_out_scores(folds)[is_held_out]
    np.testing.assert_allclose(actual, oracle.predict(TRAINING_PIXELS[is_held_out]), atol=0.01)


def test_shrinkage_lda_matches_sklearn():
    training_pixels, labels, test_pixels = create_overlapping_classes(5)
    lda = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.1).fit(training_pixels, labels)
    scores = fit_shrinkage_lda(training_pixels, labels, 5)(test_pixels)
    actual = 4 * scores - np.log(len(training_pixels))
    np.testing.assert_allclose(actual, lda.decision_function(test_pixels), atol=1e-3)


def test_stacking_weights_exclude_anticorrelated_member():
    labels = np.arange(300) % 3
    rng = np.random.default_rng(0)
    scores = [np.eye(3)[labels] * sign + rng.normal(0, 0.3, (300, 3)) for sign in (1, -1, 1)]
    weights = fit_stacking_weights(scores, assign_pixel_folds(labels))
    assert weights == pytest.approx([0.5, 0, 0.5], abs=0.1)
