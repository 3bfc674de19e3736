"""`kernels.pairwise`: distances between points and centres, at any array size."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from bandfold.core.kernels import pairwise

ARRAY_SIZES = {
    "point_count": st.integers(1, 70),
    "centre_count": st.integers(1, 300),
    "feature_count": st.integers(1, 9),
}


def create_points_and_centres(point_count, centre_count, feature_count):
    rng = np.random.default_rng(point_count)
    points = rng.normal(size=(point_count, feature_count))
    centres = rng.normal(size=(centre_count, feature_count))
    return points, centres


@given(**ARRAY_SIZES)
def test_squared_distances_match_scipy(point_count, centre_count, feature_count):
    points, centres = create_points_and_centres(point_count, centre_count, feature_count)
    actual = pairwise.compute_squared_distances(points, centres)
    np.testing.assert_allclose(actual, cdist(points, centres, "sqeuclidean"), atol=1e-4)


@given(**ARRAY_SIZES, neighbour_count=st.integers(1, 6))
def test_nearest_centres_match_scipy(point_count, centre_count, feature_count, neighbour_count):
    points, centres = create_points_and_centres(point_count, centre_count, feature_count)
    neighbour_count = min(neighbour_count, centre_count)
    expected = cdist(points, centres, "sqeuclidean")
    indices, actual = pairwise.find_nearest_centres(points, centres, neighbour_count)
    np.testing.assert_allclose(actual, np.sort(expected)[:, :neighbour_count], atol=1e-4)
    np.testing.assert_allclose(np.take_along_axis(expected, indices, 1), actual, atol=1e-4)
