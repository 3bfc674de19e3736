"""The Automatic classifier in `tasks.classification.automatic`."""

import numpy as np
import pytest

from bandfold import core

from helpers import (
    RecordingFeedback,
    compute_indian_pines_accuracy,
    create_synthetic_scene,
    label_field_centres,
    load_small_indian_pines,
)


def test_automatic_assigns_distant_outlier_to_nearest_class(farm):
    class_mean = farm.cube[farm.ground_truth == 3].mean(axis=0)
    cube = farm.cube.astype("f4")
    cube[0, 0] = class_mean + 20 * (class_mean - farm.cube.mean(axis=(0, 1)))
    core.reduce_and_classify(farm.cube, training=farm.training_labels, model="model.bandfold")
    assert core.apply_model(cube, model="model.bandfold")["classes"][0, 0] == 3


def test_accuracy_estimate_with_shuffled_labels_is_at_chance():
    cube, ground_truth = create_synthetic_scene(120, 120)
    field_classes = ground_truth[::12, ::12].ravel()
    accuracies = []
    for seed in range(3):
        shuffled_classes = np.random.default_rng(seed).permutation(field_classes).reshape(10, 10)
        labels = label_field_centres(np.kron(shuffled_classes, np.ones((12, 12), "u1")))
        accuracies.append(core.reduce_and_classify(cube, training=labels)["accuracy"])
    assert np.mean(accuracies) == pytest.approx(0.25, abs=0.1)


def test_accuracy_estimate_with_correct_labels_is_high():
    cube, ground_truth = create_synthetic_scene(120, 120)
    result = core.reduce_and_classify(cube, training=label_field_centres(ground_truth))
    assert result["accuracy"] > 0.9


def evaluate_on_indian_pines(**options):
    """Return the test accuracy with all 200 bands, and 20 training pixels per class."""
    cube, _ = core.indian_pines()
    _, _, labels = load_small_indian_pines()
    result = core.reduce_and_classify(cube, training=labels, **options)
    return compute_indian_pines_accuracy(result["classes"])


def test_automatic_on_indian_pines_exceeds_92_percent():
    assert evaluate_on_indian_pines() > 0.92


def test_spatial_pixel_embedding_on_indian_pines_beats_spectral_embedding():
    options = {"classifier": "nearest-neighbour", "context": "off", "distance": "euclidean"}
    spatial_accuracy = evaluate_on_indian_pines(embed="spatial-pixels", **options)
    spectral_accuracy = evaluate_on_indian_pines(embed="pixels", **options)
    assert spatial_accuracy > spectral_accuracy + 0.15


def test_spatial_context_preserves_one_pixel_wide_strips():
    cube, ground_truth, labels = load_small_indian_pines()
    cube = cube.copy()
    rows, _ = np.indices(ground_truth.shape)
    strip_mask = (ground_truth == 11) & (labels == 0) & (rows % 14 == 3)
    strip_spectra = cube[(ground_truth == 6) & (labels == 0)]
    cube[strip_mask] = np.random.default_rng(0).choice(strip_spectra, strip_mask.sum())
    log = RecordingFeedback()
    class_map = core.reduce_and_classify(cube, training=labels, feedback=log)["classes"]
    assert "mostly on spatial context" in log.info_text
    assert np.mean(class_map[strip_mask] == 6) > 0.75


def test_automatic_classifies_shade_absent_from_training(farm):
    cube = farm.cube.astype("f4")
    cube[:, 48:] *= 0.8
    labels = farm.training_labels.copy()
    labels[:, 48:] = 0
    class_map = core.reduce_and_classify(cube, training=labels)["classes"]
    assert np.mean(class_map[:, 48:] == farm.ground_truth[:, 48:]) > 0.97
