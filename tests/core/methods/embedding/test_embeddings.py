"""`methods.embedding`: properties of every non-linear embedding in the registry."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr
from sklearn import datasets, decomposition, manifold

from bandfold.core.methods.embedding.bands import compute_band_axes
from bandfold.core.methods.embedding.proximity import Landmarks
from bandfold.core.methods.embedding.registry import EMBEDDINGS
from bandfold.core.parameters.choices import Embedding
from bandfold.core.runtime.execution import Runtime

from helpers import assert_allclose_up_to_sign, create_point_cloud, fit_out_of_sample_embedding

NONLINEAR_EMBEDDINGS = [embedding for embedding in Embedding if not embedding.is_linear]
SKLEARN_EMBEDDINGS = [Embedding.KERNEL_PCA, Embedding.ISOMAP, Embedding.MDS, Embedding.LLE]
GRAPH_EMBEDDINGS = [Embedding.ISOMAP, Embedding.LLE, Embedding.LAPLACIAN_EIGENMAPS]
DEGENERATE_POINTS = {
    "disconnected": np.vstack(
        [create_point_cloud(20), create_point_cloud(20) + 500, np.zeros((15, 5))]
    ),
    "two points": create_point_cloud(2),
    "duplicates": np.zeros((4, 2)),
}


def create_sklearn_estimator(embedding, bandwidth):
    return {
        Embedding.KERNEL_PCA: decomposition.KernelPCA(
            3, kernel="rbf", gamma=1 / bandwidth, eigen_solver="dense"
        ),
        Embedding.ISOMAP: manifold.Isomap(n_neighbors=12, n_components=3, eigen_solver="dense"),
        Embedding.MDS: decomposition.PCA(3),
        Embedding.LLE: manifold.LocallyLinearEmbedding(
            n_neighbors=12, n_components=3, eigen_solver="dense"
        ),
    }[embedding]


@pytest.mark.parametrize("embedding", SKLEARN_EMBEDDINGS, ids=str)
def test_band_axes_match_sklearn(embedding):
    points = create_point_cloud(90).astype(float)
    distances = cdist(points, points)
    bandwidth = 2 * np.median(distances[distances > 0] ** 2)
    expected = create_sklearn_estimator(embedding, bandwidth).fit_transform(points)
    axes = compute_band_axes(distances, embedding, 12, Runtime.from_feedback())
    assert_allclose_up_to_sign(axes.coordinates[:, :3], expected, tolerance=1e-6)


@pytest.mark.parametrize("embedding", SKLEARN_EMBEDDINGS, ids=str)
def test_out_of_sample_embedding_matches_sklearn(embedding):
    """With `gain` 0, the composite kernel reduces to the RBF kernel."""
    points = create_point_cloud(450)
    test_points = create_point_cloud(50, seed=1)
    landmarks = Landmarks(points=points, bandwidth=40, radius=5, gain=0)
    step = fit_out_of_sample_embedding(landmarks, embedding, 3, 12, Runtime.from_feedback())
    oracle = create_sklearn_estimator(embedding, bandwidth=40).fit(points.astype(float))
    assert_allclose_up_to_sign(step(test_points), oracle.transform(test_points.astype(float)))


@pytest.mark.parametrize("embedding", NONLINEAR_EMBEDDINGS, ids=str)
@pytest.mark.parametrize("gain", [0, 10])
def test_out_of_sample_embedding_reproduces_landmark_coordinates(embedding, gain):
    points = create_point_cloud(150)
    if gain:
        positions = np.random.default_rng(3).uniform(0, 50, (150, 2)).astype("f4")
        points = np.hstack([points, positions])
    landmarks = Landmarks(points=points, bandwidth=60, radius=15, gain=gain)
    axes = EMBEDDINGS[embedding].compute_axes(
        landmarks.compute_dissimilarities(12, 4), Runtime.from_feedback()
    )
    step = fit_out_of_sample_embedding(landmarks, embedding, 4, 12, Runtime.from_feedback())
    assert_allclose_up_to_sign(step(points), axes.coordinates)
    assert np.corrcoef(step(points + 0.01)[:, 0], axes.coordinates[:, 0])[0, 1] > 0.95


@pytest.mark.parametrize("embedding", GRAPH_EMBEDDINGS, ids=str)
def test_graph_embedding_unrolls_swiss_roll(embedding):
    points, roll_positions = datasets.make_swiss_roll(2500, random_state=0)
    points = points.astype(np.float32)
    landmarks = Landmarks(points=points[:1500], bandwidth=100, radius=1, gain=0)
    step = fit_out_of_sample_embedding(landmarks, embedding, 2, 10, Runtime.from_feedback())
    assert abs(spearmanr(step(points[1500:])[:, 0], roll_positions[1500:])[0]) > 0.98


@pytest.mark.parametrize("embedding", NONLINEAR_EMBEDDINGS, ids=str)
@pytest.mark.parametrize("case", DEGENERATE_POINTS)
def test_band_axes_degenerate_input_is_finite(embedding, case, caplog):
    points = DEGENERATE_POINTS[case]
    with caplog.at_level("INFO", "bandfold"):
        axes = compute_band_axes(cdist(points, points), embedding, 5, Runtime.from_feedback())
    assert axes.eigenvectors.shape == (len(points), len(points) - 1)
    assert np.isfinite(axes.coordinates).all()
    is_disconnected_graph = case == "disconnected" and embedding in GRAPH_EMBEDDINGS
    assert ("connected components" in caplog.text) == is_disconnected_graph


@pytest.mark.parametrize(
    ("embedding", "drops_axes"), [(Embedding.MDS, True), (Embedding.LLE, False)], ids=str
)
def test_band_axes_non_euclidean_distances_are_finite(embedding, drops_axes, caplog):
    points = create_point_cloud(40)
    distances = cdist(points, points, "chebyshev") ** 2
    with caplog.at_level("DEBUG", "bandfold"):
        axes = compute_band_axes(distances, embedding, 12, Runtime.from_feedback())
    assert np.isfinite(axes.coordinates).all()
    assert ("not Euclidean" in caplog.text) == drops_axes
    assert (axes.usable_axis_count < 39) == drops_axes
    assert all(record.levelname == "DEBUG" for record in caplog.records)
