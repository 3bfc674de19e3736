"""Isomap (Tenenbaum, de Silva and Langford): classical MDS of shortest paths in a k-NN graph."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from ...kernels.algebra import multiply_matrices
from ...kernels.simd import (
    LANE_COUNT,
    allocate_aligned_zeros,
    broadcast_vector,
    jit_kernel,
    load_vector,
    minimum,
    round_up_to_multiple,
    store_vector,
)
from ...model.step import Step, declare_array
from ...runtime.execution import Runtime
from .axes import Dissimilarities, EmbeddingAxes, compute_kernel_axes, compute_nystroem_weights
from .proximity import EmbeddingMethod, Landmarks, NeighbourExtension

_SOURCES_PER_TASK = 100  # of Dijkstra's algorithm
_BATCH_PIXEL_COUNT = 96  # their path lengths stay in the CPU cache until they are multiplied
_BLOCK_COLUMN_COUNT = 4 * LANE_COUNT


@jit_kernel
def _compute_squared_geodesics(
    landmark_geodesics: Any, neighbour_indices: Any, neighbour_distances: Any, output: Any
) -> None:
    """Fill `output[pixel, landmark]` with the squared shortest path via the pixel's neighbours."""
    landmark_count = len(landmark_geodesics)
    # A block of columns at a time stays in the cache, since similar pixels share neighbours.
    for block_start in range(0, landmark_count, _BLOCK_COLUMN_COUNT):
        block_end = min(block_start + _BLOCK_COLUMN_COUNT, landmark_count)
        for pixel in range(len(neighbour_indices)):
            for column in range(block_start, block_end, LANE_COUNT):
                shortest = broadcast_vector(np.float32(np.inf))
                for rank in range(neighbour_indices.shape[1]):
                    neighbour = neighbour_indices[pixel, rank]
                    from_neighbour = load_vector(landmark_geodesics, (neighbour, column))
                    shortest = minimum(shortest, from_neighbour + neighbour_distances[pixel, rank])
                store_vector(output, (pixel, column), shortest * shortest)


@dataclass(frozen=True, eq=False)
class IsomapExtension(NeighbourExtension):
    """Landmark Isomap: an affine map of a pixel's squared geodesic distances to all landmarks."""

    geodesic_distances: Annotated[np.ndarray, declare_array("landmarks landmarks")]
    weights: Annotated[np.ndarray, declare_array("landmarks outputs")]
    offset: Annotated[np.ndarray, declare_array("outputs")]

    @cached_property
    def _padded_geodesics(self) -> np.ndarray:
        """`geodesic_distances`, with each row padded to whole SIMD vectors."""
        landmark_count = len(self.geodesic_distances)
        padded_shape = (landmark_count, round_up_to_multiple(landmark_count))
        padded = allocate_aligned_zeros(padded_shape, np.float32)
        padded[:, :landmark_count] = self.geodesic_distances
        return padded

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        neighbour_indices, squared_distances = self.find_nearest_landmarks(pixels)
        # Sorting by the nearest landmark puts similar pixels in the same batch.
        order = np.argsort(neighbour_indices[:, 0], kind="stable")
        neighbour_indices = neighbour_indices[order]
        distances = np.sqrt(squared_distances[order])

        landmark_count = len(self.geodesic_distances)
        padded_count = round_up_to_multiple(landmark_count)
        squared_geodesics = allocate_aligned_zeros((_BATCH_PIXEL_COUNT, padded_count), np.float32)
        padded_weights = np.pad(self.weights, ((0, padded_count - landmark_count), (0, 0)))
        coordinates = np.empty((len(pixels), self.output_count), np.float32)
        for batch_start in range(0, len(pixels), _BATCH_PIXEL_COUNT):
            batch = slice(batch_start, batch_start + _BATCH_PIXEL_COUNT)
            _compute_squared_geodesics(
                self._padded_geodesics,
                neighbour_indices[batch],
                distances[batch],
                squared_geodesics,
            )
            rows = order[batch]
            coordinates[rows] = multiply_matrices(squared_geodesics[: len(rows)], padded_weights)
        return coordinates + self.offset


def _compute_axes(dissimilarities: Dissimilarities, runtime: Runtime) -> EmbeddingAxes:
    from scipy.sparse import csgraph, csr_matrix

    from .neighbour_graph import create_connected_adjacency

    squared_distances = dissimilarities.squared_distances
    item_count = len(squared_distances)
    edges = np.nonzero(create_connected_adjacency(dissimilarities, runtime))
    graph = csr_matrix((np.sqrt(squared_distances[edges]), edges), shape=squared_distances.shape)

    def compute_shortest_paths(source_indices: np.ndarray) -> np.ndarray:
        return csgraph.dijkstra(graph, indices=source_indices)

    task_count = math.ceil(item_count / _SOURCES_PER_TASK)
    source_batches = np.array_split(np.arange(item_count), task_count)
    geodesics = np.vstack(list(runtime.map(compute_shortest_paths, source_batches)))
    axes = compute_kernel_axes(-np.square(geodesics) / 2, dissimilarities.axis_count, runtime)
    return replace(axes, geodesic_distances=geodesics)


def _create_extension(
    landmarks: Landmarks, dissimilarities: Dissimilarities, axes: EmbeddingAxes
) -> Step:
    geodesics = np.asarray(axes.geodesic_distances)
    weights, offset = compute_nystroem_weights(-np.square(geodesics) / 2, axes)
    return IsomapExtension(
        landmark_points=landmarks.points,
        bandwidth=landmarks.bandwidth,
        radius=landmarks.radius,
        gain=landmarks.gain,
        neighbour_count=dissimilarities.neighbour_count,
        geodesic_distances=geodesics,
        weights=-weights / 2,  # the step multiplies them by d², and the kernel is -d² / 2
        offset=offset,
    )


def compute_residual_variance(axes: EmbeddingAxes, max_axis_count: int) -> np.ndarray:
    """Return 1 - R² between geodesic and embedded distances, in 1 to `max_axis_count` axes."""
    first_indices, second_indices = np.triu_indices(len(axes.eigenvectors), k=1)
    geodesics = np.asarray(axes.geodesic_distances)[first_indices, second_indices]
    axis_count = min(max_axis_count, axes.usable_axis_count)
    squared_distances = 0.0
    residual_variances = []
    for axis in axes.coordinates.T[:axis_count]:
        squared_distances = squared_distances + (axis[first_indices] - axis[second_indices]) ** 2
        if geodesics.std():
            correlation = np.corrcoef(geodesics, np.sqrt(squared_distances))[0, 1]
            residual_variances.append(1 - correlation**2)
        else:
            residual_variances.append(0)
    return np.array(residual_variances)


METHOD = EmbeddingMethod(compute_axes=_compute_axes, create_extension=_create_extension)
