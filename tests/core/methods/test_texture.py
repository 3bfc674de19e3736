"""`methods.texture`: noise estimation in resampled scenes and beside homogeneous surfaces."""

import numpy as np
import pytest
from scipy import ndimage

from bandfold import core
from bandfold.core.methods.classifiers.nearest_neighbour import NearestNeighbour

from helpers import RecordingFeedback, compute_indian_pines_accuracy, load_small_indian_pines

SEA_COLUMN_COUNT = 290


def append_sea(cube):
    band_count = cube.shape[2]
    spectrum = 1000 + 2000 * np.exp(-np.linspace(0, 16, band_count))
    sea = np.random.default_rng(0).normal(spectrum, 3, (145, SEA_COLUMN_COUNT, band_count))
    return np.hstack([cube, sea])


def compute_context_accuracy(scene, log=None):
    """Return the nearest-neighbour accuracy of the context features of the land in `scene`."""
    labels = load_small_indian_pines()[2]
    features = core.spatial_context(scene, feedback=log)["features"][:, :145]
    classifier = NearestNeighbour(
        class_count=16, points=features[labels > 0], labels=labels[labels > 0] - 1
    )
    class_indices = classifier(features.reshape(145**2, -1))[:, 0]
    return compute_indian_pines_accuracy(class_indices.reshape(145, 145) + 1)


@pytest.fixture(scope="module")
def baseline_accuracy():
    cube, _, labels = load_small_indian_pines()
    return compute_indian_pines_accuracy(core.reduce_and_classify(cube, training=labels)["classes"])


@pytest.mark.parametrize("order", [0, 1], ids=["nearest", "bilinear"])
def test_noise_lag_upsampled_scene_preserves_accuracy(baseline_accuracy, order):
    cube, _, labels = load_small_indian_pines()
    upsampled_cube = ndimage.zoom(cube, (2, 2, 1), order=order, grid_mode=True, mode="nearest")
    upsampled_labels = labels.repeat(2, 0).repeat(2, 1)
    log = RecordingFeedback()
    result = core.reduce_and_classify(upsampled_cube, training=upsampled_labels, feedback=log)
    assert "resampling" in log.info_text
    assert compute_indian_pines_accuracy(result["classes"][::2, ::2]) > baseline_accuracy - 0.03


def test_noise_lag_persists_in_feature_raster():
    upsampled_cube = load_small_indian_pines()[0][:50, :50].repeat(2, 0).repeat(2, 1)
    core.embed_bands(upsampled_cube, features="f.tif")
    log = RecordingFeedback()
    core.spatial_context("f.tif", feedback=log)
    assert "a lag of 2 pixels" in log.info_text


def test_homogeneous_surface_preserves_context_features():
    cube = load_small_indian_pines()[0]
    log = RecordingFeedback()
    assert compute_context_accuracy(append_sea(cube), log) > compute_context_accuracy(cube) - 0.02
    assert "homogeneous surface makes up 6" in log.info_text


def test_homogeneous_surface_preserves_accuracy_and_has_low_confidence(baseline_accuracy):
    cube, _, labels = load_small_indian_pines()
    padded_labels = np.pad(labels, ((0, 0), (0, SEA_COLUMN_COUNT)))
    result = core.reduce_and_classify(append_sea(cube), training=padded_labels)
    assert compute_indian_pines_accuracy(result["classes"]) > baseline_accuracy - 0.02
    assert result["confidence"][:, 145:].max() < 0.1
