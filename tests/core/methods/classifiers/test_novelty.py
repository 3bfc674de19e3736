"""`methods.classifiers.novelty`: detection of classes that are absent from the training data."""

import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from bandfold import core
from bandfold.core.methods.classifiers.novelty import NoveltyScore
from bandfold.core.parameters.choices import Classifier

from helpers import RecordingFeedback, load_small_indian_pines


@given(
    pixel_count=st.integers(1, 70),
    reference_count=st.integers(1, 40),
    feature_count=st.integers(1, 9),
)
def test_novelty_score_is_min_scaled_distance(pixel_count, reference_count, feature_count):
    rng = np.random.default_rng(pixel_count)
    step = NoveltyScore(
        whitening=rng.normal(size=(feature_count, feature_count)),
        reference_points=rng.normal(size=(reference_count, feature_count)),
        distance_factors=1 + rng.random(reference_count),
        margin_coefficient=0,
    )
    pixels = rng.normal(size=(pixel_count, 2 + feature_count)).astype("f4")
    squared_distances = cdist(pixels[:, 2:] @ step.whitening, step.reference_points, "sqeuclidean")
    expected = (squared_distances * step.distance_factors).min(axis=1)
    np.testing.assert_allclose(step(pixels)[:, 0], expected, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("classifier", Classifier, ids=lambda classifier: classifier.key)
def test_novel_class_has_low_confidence_and_counts_as_misclassified(farm, classifier):
    labels = np.where(farm.training_labels == 4, 0, farm.training_labels)
    log = RecordingFeedback()
    result = core.reduce_and_classify(
        farm.cube, training=labels, classifier=classifier, report="r.html", feedback=log
    )
    has_low_confidence = result["confidence"] < 0.1
    assert np.mean(has_low_confidence[farm.ground_truth == 4]) > 0.95
    assert np.mean(has_low_confidence[farm.ground_truth != 4]) < 0.05
    true_accuracy = np.mean(result["classes"] == farm.ground_truth)
    assert result["accuracy_low"] <= true_accuracy <= result["accuracy_high"]
    assert re.search(r"2[5-7]% of the map is unlike all training data", log.info_text)
    assert "Estimated accuracy of the rest" in Path("r.html").read_text("utf-8")


def test_novel_class_in_indian_pines_has_low_confidence():
    hay_class = 8
    cube = core.indian_pines()[0]
    _, truth, labels = load_small_indian_pines()
    result = core.reduce_and_classify(cube, training=np.where(labels == hay_class, 0, labels))
    has_low_confidence = result["confidence"] < 0.1
    assert np.mean(has_low_confidence[truth == hay_class]) > 0.6
    assert np.mean(has_low_confidence[(truth > 0) & (truth != hay_class)]) < 0.07
