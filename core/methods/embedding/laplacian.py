"""Laplacian eigenmaps (Belkin and Niyogi): the lowest non-constant solutions of L v = λ D v."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from ...model.step import Step, declare_array
from ...runtime.execution import Runtime
from .axes import Dissimilarities, EmbeddingAxes, compute_eigenpairs, normalise_columns
from .proximity import EmbeddingMethod, Landmarks, NeighbourExtension

_MIN_AFFINITY = 1e-6  # an outlier's weights must not underflow, which would disconnect it
_MIN_WALK_EIGENVALUE = 0.1  # bounds 1 - λ, by which the extension divides


@dataclass(frozen=True, eq=False)
class LaplacianEigenmapExtension(NeighbourExtension):
    """The eigenvector equation at a new pixel: its neighbours' weighted mean, divided by 1 - λ."""

    coordinates: Annotated[np.ndarray, declare_array("landmarks outputs")]
    axis_scales: Annotated[np.ndarray, declare_array("outputs")]  # 1 / (1 - λ)
    heat_bandwidth: float

    def check_fields(self) -> None:
        super().check_fields()
        if self.heat_bandwidth <= 0:
            raise ValueError(f"heat_bandwidth must be positive, got {self.heat_bandwidth}.")

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        neighbour_indices, squared_distances = self.find_nearest_landmarks(pixels)
        # Relative to the nearest neighbour, the weights cannot all underflow.
        nearest_squared_distances = squared_distances[:, :1]
        bandwidth = np.float32(self.heat_bandwidth)
        weights = np.exp((nearest_squared_distances - squared_distances) / bandwidth)
        weights /= weights.sum(axis=1, keepdims=True)
        return self.interpolate_coordinates(
            self.coordinates, neighbour_indices, squared_distances, weights, self.axis_scales
        )


def compute_affinities(dissimilarities: Dissimilarities, runtime: Runtime) -> np.ndarray:
    """Return the (n, n) heat kernel on the edges of the neighbourhood graph, and 0 elsewhere."""
    from .neighbour_graph import create_connected_adjacency

    adjacency = create_connected_adjacency(dissimilarities, runtime)
    edge_weights = np.exp(
        -dissimilarities.squared_distances[adjacency] / dissimilarities.heat_bandwidth
    )
    affinities = np.zeros(adjacency.shape)
    affinities[adjacency] = np.maximum(edge_weights, _MIN_AFFINITY)
    return affinities


def _compute_axes(dissimilarities: Dissimilarities, runtime: Runtime) -> EmbeddingAxes:
    # The affinities W become the normalised Laplacian I - D^(-1/2) W D^(-1/2) in place.
    laplacian = compute_affinities(dissimilarities, runtime)
    sqrt_degrees = np.sqrt(laplacian.sum(axis=1))
    laplacian /= -sqrt_degrees * sqrt_degrees[:, None]
    np.fill_diagonal(laplacian, 1)
    eigenvalues, eigenvectors = runtime.call(
        compute_eigenpairs, laplacian, sqrt_degrees, dissimilarities.axis_count, smallest=True
    )
    eigenvectors, norms = normalise_columns(eigenvectors / sqrt_degrees[:, None])
    return EmbeddingAxes(
        eigenvectors=eigenvectors, eigenvalues=eigenvalues, scales=norms, has_variance=False
    )


def _create_extension(
    landmarks: Landmarks, dissimilarities: Dissimilarities, axes: EmbeddingAxes
) -> Step:
    return LaplacianEigenmapExtension(
        landmark_points=landmarks.points,
        bandwidth=landmarks.bandwidth,
        radius=landmarks.radius,
        gain=landmarks.gain,
        neighbour_count=dissimilarities.neighbour_count,
        coordinates=axes.coordinates,
        axis_scales=1 / np.maximum(1 - axes.eigenvalues, _MIN_WALK_EIGENVALUE),
        heat_bandwidth=dissimilarities.heat_bandwidth,
    )


METHOD = EmbeddingMethod(compute_axes=_compute_axes, create_extension=_create_extension)
