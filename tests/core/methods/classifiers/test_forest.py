"""`methods.classifiers.forest`: random forest inference."""

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier

from bandfold.core.methods.classifiers.forest import RandomForest

from helpers import create_overlapping_classes


@pytest.mark.parametrize("class_count", [2, 7])
def test_random_forest_matches_sklearn(class_count):
    training_pixels, labels, test_pixels = create_overlapping_classes(class_count)
    oracle = RandomForestClassifier(30, random_state=0).fit(training_pixels, labels)
    classes, margins = RandomForest.from_sklearn(oracle)(test_pixels).T[:2]
    probabilities = np.sort(oracle.predict_proba(test_pixels))
    np.testing.assert_allclose(margins, probabilities[:, -1] - probabilities[:, -2], atol=1e-5)
    is_untied = margins > 1e-5
    assert (classes[is_untied] == oracle.predict(test_pixels)[is_untied]).all()


def test_random_forest_lane_count_exceeding_bit_mask_raises(monkeypatch):
    training_pixels, labels, _ = create_overlapping_classes(2)
    monkeypatch.setattr("bandfold.core.methods.classifiers.forest.LANE_COUNT", 64)
    with pytest.raises(ValueError, match="a bit for each lane"):
        RandomForest.from_sklearn(RandomForestClassifier(1).fit(training_pixels, labels))
