"""Every classifier in `tasks.classification.classifiers`, under extreme class imbalance."""

import numpy as np
import pytest

from bandfold import core
from bandfold.core.parameters.choices import Classifier

from helpers import create_synthetic_scene


@pytest.mark.parametrize("classifier", Classifier, ids=lambda classifier: classifier.key)
def test_classifier_detects_rare_class_from_two_training_pixels(classifier):
    cube, ground_truth = create_synthetic_scene(96, 96, class_count=2, field_size=48)
    source_cube, source_classes = create_synthetic_scene(
        96, 96, class_count=3, field_size=32, seed=1
    )
    is_rare = (np.indices(ground_truth.shape) % 16 < 2).all(axis=0)
    cube[is_rare] = source_cube[source_classes == 3][: is_rare.sum()]
    labels = np.where(is_rare, 0, ground_truth)
    labels[16, 16:18] = 3
    class_map = core.reduce_and_classify(cube, training=labels, classifier=classifier)["classes"]
    assert np.mean(class_map[is_rare] == 3) >= 0.8
    assert np.mean(class_map[~is_rare] == ground_truth[~is_rare]) > 0.99
