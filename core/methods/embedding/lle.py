"""Locally linear embedding (Roweis and Saul), computed from distances alone.

For an item x with the neighbours a and b, the local Gram matrix is
G[a, b] = (d²(x, a) + d²(x, b) - d²(a, b)) / 2. The reconstruction weights solve
(G + 0.001 trace(G) I) w = 1, and are normalised to sum to 1.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from ...kernels.simd import jit_kernel
from ...model.step import Step, declare_array
from ...runtime.execution import Runtime
from .axes import Dissimilarities, EmbeddingAxes, compute_eigenpairs
from .proximity import EmbeddingMethod, Landmarks, NeighbourExtension

_RELATIVE_RIDGE = 1e-3  # times the trace of the Gram matrix


@jit_kernel
def _solve_by_cholesky(
    neighbour_squared_distances: Any,
    neighbour_indices: Any,
    pairwise_squared_distances: Any,
    weights: Any,
) -> Any:
    """Fill `weights`, unnormalised. Return a mask that is false where G is indefinite."""
    neighbour_count = neighbour_indices.shape[1]
    # The lower Cholesky factor. Its diagonal holds reciprocals, which avoids divisions.
    factor = np.empty((neighbour_count, neighbour_count))
    is_solved = np.ones(len(neighbour_indices), np.bool_)
    for item in range(len(neighbour_indices)):
        squared_distances = neighbour_squared_distances[item]
        solution = weights[item]
        trace = squared_distances.sum()
        ridge = _RELATIVE_RIDGE * trace if trace > 0 else _RELATIVE_RIDGE
        # Factorisation and forward substitution, row by row.
        for row in range(neighbour_count):
            right_hand_side = 1.0
            for column in range(row + 1):
                pair_squared_distance = pairwise_squared_distances[
                    neighbour_indices[item, row], neighbour_indices[item, column]
                ]
                squared_sum = np.float64(squared_distances[row]) + squared_distances[column]
                entry = (squared_sum - pair_squared_distance) / 2
                for inner in range(column):
                    entry -= factor[row, inner] * factor[column, inner]
                if column < row:
                    factor[row, column] = entry * factor[column, column]
                    right_hand_side -= factor[row, column] * solution[column]
                else:
                    is_solved[item] &= entry + ridge > ridge / 2
                    factor[row, row] = 1 / np.sqrt(max(entry + ridge, ridge / 2))
            solution[row] = right_hand_side * factor[row, row]
        # Back substitution.
        for row in range(neighbour_count - 1, -1, -1):
            for later_row in range(row + 1, neighbour_count):
                solution[row] -= factor[later_row, row] * solution[later_row]
            solution[row] *= factor[row, row]
    return is_solved


def _solve_indefinite_system(gram: np.ndarray) -> np.ndarray:
    """Return the unnormalised weights, with the negative eigenvalues of `gram` set to 0."""
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    eigenvalues = np.maximum(eigenvalues, 0)
    ridge = _RELATIVE_RIDGE * (eigenvalues.sum() or 1)
    return eigenvectors @ (eigenvectors.sum(axis=0) / (eigenvalues + ridge))


def compute_reconstruction_weights(
    neighbour_squared_distances: np.ndarray,
    neighbour_indices: np.ndarray,
    pairwise_squared_distances: np.ndarray,
) -> np.ndarray:
    """Return the (n, k) weights that reconstruct n items from their k neighbours.

    The first two arrays are (n, k). `neighbour_indices` index both axes of the third.
    """
    weights = np.empty(neighbour_indices.shape)
    is_solved = _solve_by_cholesky(
        neighbour_squared_distances, neighbour_indices, pairwise_squared_distances, weights
    )
    # Without finite distances there is no solution, and `eigh` would raise an error.
    is_finite = np.isfinite(neighbour_squared_distances).all(axis=1)
    for item in np.flatnonzero(~is_solved & is_finite):  # their distances are not Euclidean
        squared_distances = neighbour_squared_distances[item].astype(float)
        indices = neighbour_indices[item]
        between_neighbours = pairwise_squared_distances[np.ix_(indices, indices)]
        gram = (squared_distances + squared_distances[:, None] - between_neighbours) / 2
        weights[item] = _solve_indefinite_system(gram)
    return weights / weights.sum(axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class LocallyLinearExtension(NeighbourExtension):
    """The nearest landmarks' coordinates, combined with a pixel's reconstruction weights."""

    coordinates: Annotated[np.ndarray, declare_array("landmarks outputs")]
    landmark_squared_distances: Annotated[np.ndarray, declare_array("landmarks landmarks")]

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        neighbour_indices, squared_distances = self.find_nearest_landmarks(pixels)
        weights = compute_reconstruction_weights(
            squared_distances, neighbour_indices, self.landmark_squared_distances
        ).astype(np.float32)
        return self.interpolate_coordinates(
            self.coordinates, neighbour_indices, squared_distances, weights
        )


def _compute_axes(dissimilarities: Dissimilarities, runtime: Runtime) -> EmbeddingAxes:
    from scipy import sparse

    from .neighbour_graph import find_bridge_edges, find_nearest_neighbours

    squared_distances = dissimilarities.squared_distances
    neighbour_indices = runtime.call(find_nearest_neighbours, dissimilarities)
    item_count, neighbour_count = neighbour_indices.shape
    neighbour_squared_distances = np.take_along_axis(squared_distances, neighbour_indices, axis=1)
    weights = compute_reconstruction_weights(
        neighbour_squared_distances, neighbour_indices, squared_distances
    )

    # With the weight matrix W, the embedding minimises the quadratic form of (I - W)ᵀ (I - W).
    rows = np.repeat(np.arange(item_count), neighbour_count)
    residual_operator = sparse.identity(item_count) - sparse.csr_matrix(
        (weights.ravel(), (rows, neighbour_indices.ravel())), shape=(item_count, item_count)
    )
    cost_matrix = (residual_operator.T @ residual_operator).toarray()
    for edge in find_bridge_edges(dissimilarities, neighbour_indices, runtime.logger):
        # This adds the squared difference between the coordinates of the edge's two ends.
        cost_matrix[np.ix_(edge, edge)] += [[1, -1], [-1, 1]]

    constant_vector = np.ones(item_count)
    eigenvalues, eigenvectors = runtime.call(
        compute_eigenpairs, cost_matrix, constant_vector, dissimilarities.axis_count, smallest=True
    )
    return EmbeddingAxes(
        eigenvectors=eigenvectors,
        eigenvalues=eigenvalues,
        scales=np.ones_like(eigenvalues),
        has_variance=False,
    )


def _create_extension(
    landmarks: Landmarks, dissimilarities: Dissimilarities, axes: EmbeddingAxes
) -> Step:
    return LocallyLinearExtension(
        landmark_points=landmarks.points,
        bandwidth=landmarks.bandwidth,
        radius=landmarks.radius,
        gain=landmarks.gain,
        neighbour_count=dissimilarities.neighbour_count,
        coordinates=axes.coordinates,
        landmark_squared_distances=dissimilarities.squared_distances,
    )


METHOD = EmbeddingMethod(compute_axes=_compute_axes, create_extension=_create_extension)
