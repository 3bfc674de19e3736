"""`methods.classifiers.nearest_neighbour`: the 1-nearest-neighbour classifier."""

import pytest
from sklearn.neighbors import KNeighborsClassifier

from bandfold.core.methods.classifiers.nearest_neighbour import NearestNeighbour

from helpers import create_overlapping_classes


@pytest.mark.parametrize("class_count", [2, 7])
def test_nearest_neighbour_matches_sklearn(class_count):
    training_pixels, labels, test_pixels = create_overlapping_classes(class_count)
    unique_pixels = training_pixels[10:]  # the first 10 are duplicates, which would cause ties
    expected = KNeighborsClassifier(1).fit(unique_pixels, labels[10:]).predict(test_pixels)
    classifier = NearestNeighbour(class_count=class_count, points=unique_pixels, labels=labels[10:])
    assert (classifier(test_pixels)[:, 0] == expected).all()
