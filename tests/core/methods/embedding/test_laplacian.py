"""`methods.embedding.laplacian`: Laplacian eigenmaps."""

import pytest
from scipy.spatial.distance import cdist
from sklearn import manifold

from bandfold.core.methods.embedding import laplacian
from bandfold.core.methods.embedding.axes import Dissimilarities
from bandfold.core.runtime.execution import Runtime

from helpers import assert_allclose_up_to_sign, create_point_cloud


@pytest.mark.parametrize("point_count", [90, 450], ids=["dense", "iterative"])
def test_laplacian_eigenmaps_match_sklearn_with_same_affinities(point_count):
    points = create_point_cloud(point_count)
    dissimilarities = Dissimilarities(
        squared_distances=cdist(points, points, "sqeuclidean"), neighbour_count=12, axis_count=3
    )
    actual = laplacian.METHOD.compute_axes(dissimilarities, Runtime.from_feedback()).coordinates
    affinities = laplacian.compute_affinities(dissimilarities, Runtime.from_feedback())
    oracle = manifold.SpectralEmbedding(3, affinity="precomputed", random_state=0)
    assert_allclose_up_to_sign(actual, oracle.fit_transform(affinities))
