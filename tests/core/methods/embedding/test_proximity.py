"""`methods.embedding.proximity`: the composite spectral and spatial kernel."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from bandfold.core.kernels import pairwise
from bandfold.core.methods.embedding.proximity import Landmarks, compute_composite_kernel
from bandfold.core.parameters.choices import Embedding
from bandfold.core.runtime.execution import Runtime

from helpers import assert_allclose_up_to_sign, create_point_cloud, fit_out_of_sample_embedding

KERNEL_PARAMETERS = {
    "seed": st.integers(0, 999),
    "gain": st.sampled_from([0, 1, 10, 100]),
    "radius": st.floats(0.1, 30),
}
BANDWIDTH = 9


def compute_kernel_matrix(points, radius, gain):
    """Return the composite kernel. Unless `gain` is 0, the last two columns are the position."""
    features = points[:, :3] if gain else points
    positions = points[:, 3:]
    feature_distances = cdist(features, features, "sqeuclidean")
    spatial_distances = cdist(positions, positions, "sqeuclidean")
    return compute_composite_kernel(feature_distances, spatial_distances, BANDWIDTH, radius, gain)


def test_mds_with_proximity_equals_kernel_pca():
    landmarks = Landmarks(points=create_point_cloud(80), bandwidth=30, radius=2, gain=5)
    runtime = Runtime.from_feedback()
    mds = fit_out_of_sample_embedding(landmarks, Embedding.MDS, 3, 12, runtime)
    kernel_pca = fit_out_of_sample_embedding(landmarks, Embedding.KERNEL_PCA, 3, 12, runtime)
    test_points = create_point_cloud(9, seed=1)
    assert_allclose_up_to_sign(mds(test_points), kernel_pca(test_points))


@given(**KERNEL_PARAMETERS)
def test_composite_kernel_is_positive_semidefinite(seed, gain, radius):
    kernel = compute_kernel_matrix(create_point_cloud(37, seed), radius, gain)
    assert np.linalg.eigvalsh(kernel).min() > -1e-9


@given(**KERNEL_PARAMETERS)
def test_composite_kernel_matches_compiled_kernel_sums(seed, gain, radius):
    points = create_point_cloud(37, seed)
    actual = pairwise.compute_kernel_sums(points, points, np.eye(37), BANDWIDTH, radius, gain)
    expected = compute_kernel_matrix(points, radius, gain)
    np.testing.assert_allclose(actual, expected, rtol=2e-5, atol=1e-6)
