"""`methods.classifiers.maximum_likelihood`: the Gaussian classifier."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from bandfold import core
from bandfold.core.methods.classifiers.maximum_likelihood import GaussianClassifier, Shrinkage

from helpers import create_overlapping_classes, create_synthetic_scene


def compute_log_likelihoods(class_pixels, test_pixels):
    distribution = multivariate_normal(class_pixels.mean(axis=0), np.cov(class_pixels.T))
    return distribution.logpdf(test_pixels)


@pytest.mark.parametrize("class_count", [2, 7])
def test_maximum_likelihood_without_shrinkage_matches_scipy(class_count):
    training_pixels, labels, test_pixels = create_overlapping_classes(class_count)
    training_pixels *= 1 + labels[:, None] % 3
    log_likelihoods = np.column_stack(
        [
            compute_log_likelihoods(training_pixels[labels == label], test_pixels)
            for label in range(class_count)
        ]
    )
    shrinkage = Shrinkage(pooled_weight=1e-9, spherical_fraction=0)
    actual = GaussianClassifier.from_samples(training_pixels, labels, shrinkage)(test_pixels)
    assert np.mean(actual[:, 0] == log_likelihoods.argmax(axis=1)) > 0.999
    log_ratios = log_likelihoods.max(axis=1, keepdims=True) - log_likelihoods
    np.testing.assert_allclose(np.expm1(-actual[:, 2:]), log_ratios, rtol=1e-3, atol=1e-3)


def test_maximum_likelihood_separates_classes_by_variance():
    truth = np.ones((60, 60), np.uint8)
    truth[:, 30:] = 2
    cube = np.random.default_rng(0).normal(50, 3 ** truth[..., None], (60, 60, 6)).astype("f4")
    labels = np.where(np.arange(60)[:, None] % 6 == 0, truth, 0)
    result = core.classify(cube, training=labels, classifier="maximum-likelihood", context="off")
    assert np.mean(result["classes"] == truth) > 0.93


def test_maximum_likelihood_with_fewer_pixels_than_bands_is_accurate():
    cube, truth = create_synthetic_scene(band_count=120, noise_std=500)
    labels = np.zeros_like(truth)
    labels[5::12, 5::12] = truth[5::12, 5::12]
    result = core.classify(cube, training=labels, classifier="maximum-likelihood", context="off")
    assert np.mean(result["classes"] == truth) > 0.98
