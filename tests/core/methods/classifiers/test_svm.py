"""`methods.classifiers.svm`: support vector machine inference."""

import numpy as np
import pytest
from sklearn.svm import SVC

from bandfold.core.methods.classifiers.svm import SupportVectorMachine

from helpers import create_overlapping_classes


@pytest.mark.parametrize("class_count", [2, 7])
def test_svm_matches_sklearn(class_count):
    training_pixels, labels, test_pixels = create_overlapping_classes(class_count)
    oracle = SVC(C=10, gamma=0.1).fit(training_pixels, labels)
    actual = SupportVectorMachine.from_sklearn(oracle)(test_pixels)[:, 0]
    assert np.mean(actual == oracle.predict(test_pixels)) > 0.999
