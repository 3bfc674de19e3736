"""`kernels.radial`: weighted sums of exponential and RBF kernels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from bandfold.core.kernels.radial import compute_radial_kernel_sums


@pytest.mark.parametrize(
    ("is_exponential", "metric", "bandwidth", "tolerance"),
    [(True, "euclidean", 2, 5e-3), (False, "sqeuclidean", 7, 1e-3)],
    ids=["exponential", "rbf"],
)
@given(
    point_count=st.integers(1, 70),
    centre_count=st.integers(1, 300),
    feature_count=st.integers(1, 9),
    output_count=st.integers(1, 9),
)
def test_radial_kernel_sums_match_scipy(
    is_exponential,
    metric,
    bandwidth,
    tolerance,
    point_count,
    centre_count,
    feature_count,
    output_count,
):
    rng = np.random.default_rng(point_count)
    points = rng.normal(size=(point_count, feature_count))
    centres = rng.normal(size=(centre_count, feature_count))
    weights = rng.normal(size=(centre_count, output_count))
    # The common offset exposes cancellation errors in float32.
    actual = compute_radial_kernel_sums(
        points + 50, centres + 50, weights, bandwidth, is_exponential=is_exponential
    )
    expected = np.exp(-cdist(points, centres, metric) / bandwidth) @ weights
    np.testing.assert_allclose(actual, expected, atol=tolerance)
