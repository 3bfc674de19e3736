"""`methods.embedding.diffusion`: diffusion maps."""

import numpy as np
from scipy.spatial.distance import cdist

from bandfold.core.methods.embedding.axes import Dissimilarities
from bandfold.core.methods.embedding.registry import EMBEDDINGS
from bandfold.core.parameters.choices import Embedding
from bandfold.core.runtime.execution import Runtime

from helpers import create_point_cloud


def test_diffusion_axes_are_eigenvectors_of_transition_matrix():
    points = create_point_cloud(60)
    dissimilarities = Dissimilarities(
        squared_distances=cdist(points, points, "sqeuclidean"), neighbour_count=12
    )
    kernel = dissimilarities.compute_kernel()
    densities = kernel.sum(axis=1)
    normalised_kernel = kernel / np.outer(densities, densities)
    transition_matrix = normalised_kernel / normalised_kernel.sum(axis=1, keepdims=True)
    method = EMBEDDINGS[Embedding.DIFFUSION_MAPS]
    axes = method.compute_axes(dissimilarities, Runtime.from_feedback()).select_leading_axes(4)
    np.testing.assert_allclose(
        transition_matrix @ axes.eigenvectors, axes.eigenvectors * axes.eigenvalues, atol=1e-10
    )
    expected_eigenvalues = np.sort(np.linalg.eigvals(transition_matrix).real)[::-1][1:5]
    np.testing.assert_allclose(axes.eigenvalues, expected_eigenvalues)
