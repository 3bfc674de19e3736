"""Kim and Crawford's spectral-spatial kernel, and the out-of-sample extensions' base classes.

For two pixels with features x and x', at positions p and p', the composite kernel is

    K = S (1 + gain S P),  S = exp(-‖x - x'‖² / bandwidth),  P = exp(-‖p - p'‖² / (2 radius²))

So spatial proximity only amplifies an existing spectral similarity. The squared distance between
the pixels is 2 (1 + gain - K), or ‖x - x'‖² if the gain is 0.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from ...kernels import pairwise
from ...model.step import Step, declare_array
from ...parameters.limits import MAX_NEIGHBOURS
from ...runtime.execution import Runtime
from .axes import Dissimilarities, EmbeddingAxes

_CHUNK_ROW_COUNT = 256  # bounds the temporaries: with 10,000 landmarks a full matrix takes 800 MB
_POSITION_COLUMN_COUNT = 2


def compute_composite_kernel(
    spectral_squared_distances: np.ndarray,
    spatial_squared_distances: np.ndarray,
    bandwidth: float,
    radius: float,
    gain: float,
) -> np.ndarray:
    """Return the kernel K of the module docstring, element by element. `radius` is in pixels."""
    similarity = np.exp(spectral_squared_distances / -bandwidth)
    if not gain:
        return similarity
    return similarity * (
        1 + gain * similarity * np.exp(spatial_squared_distances / (-2 * radius**2))
    )


@dataclass(frozen=True, kw_only=True)
class Landmarks:
    """The pixels that an embedding is fitted on, and the parameters of their composite kernel."""

    points: np.ndarray  # (n, d); if `gain` is not 0, the last two columns are the position
    bandwidth: float
    radius: float
    gain: float

    def compute_dissimilarities(self, neighbour_count: int, axis_count: int) -> Dissimilarities:
        """Return the landmarks' distances and kernel, for an embedding with `axis_count` axes."""
        features = self.points[:, :-_POSITION_COLUMN_COUNT] if self.gain else self.points
        positions = self.points[:, -_POSITION_COLUMN_COUNT:]  # without effect if the gain is 0
        landmark_count = len(self.points)
        squared_distances = np.empty((landmark_count, landmark_count))
        kernel = np.empty((landmark_count, landmark_count))
        for start in range(0, landmark_count, _CHUNK_ROW_COUNT):
            rows = slice(start, start + _CHUNK_ROW_COUNT)
            spectral = pairwise.compute_squared_distances(features, features[rows]).T.astype(float)
            spatial = pairwise.compute_squared_distances(positions, positions[rows]).T.astype(float)
            kernel[rows] = compute_composite_kernel(
                spectral, spatial, self.bandwidth, self.radius, self.gain
            )
            if self.gain:
                squared_distances[rows] = np.maximum(2 * (1 + self.gain - kernel[rows]), 0)
            else:
                squared_distances[rows] = spectral
        return Dissimilarities(
            squared_distances=squared_distances,
            neighbour_count=neighbour_count,
            axis_count=axis_count,
            precomputed_kernel=kernel,
        )


@dataclass(frozen=True, eq=False)
class OutOfSampleExtension(Step):
    """A step that maps new pixels into the embedding of landmarks; see `Landmarks`."""

    landmark_points: Annotated[np.ndarray, declare_array("landmarks inputs")]
    bandwidth: float
    radius: float
    gain: float

    def check_fields(self) -> None:
        if self.bandwidth <= 0 or self.radius <= 0:
            raise ValueError(
                f"bandwidth and radius must be positive, got {self.bandwidth} and {self.radius}."
            )
        if self.gain and self.input_count <= _POSITION_COLUMN_COUNT:
            raise ValueError(
                f"With gain={self.gain}, landmark_points must have more than the "
                f"{_POSITION_COLUMN_COUNT} position columns, got {self.input_count}."
            )

    def compute_kernel_sums(self, pixels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return K(pixels, landmarks) @ weights, for (landmarks, m) `weights`."""
        return pairwise.compute_kernel_sums(
            pixels, self.landmark_points, weights, self.bandwidth, self.radius, self.gain
        )


@dataclass(frozen=True, eq=False)
class NeighbourExtension(OutOfSampleExtension):
    """An out-of-sample extension that is based on a pixel's nearest landmarks."""

    neighbour_count: int

    def check_fields(self) -> None:
        super().check_fields()
        if not 0 < self.neighbour_count <= MAX_NEIGHBOURS:
            raise ValueError(
                f"neighbour_count must be between 1 and {MAX_NEIGHBOURS}, "
                f"got {self.neighbour_count}."
            )

    def find_nearest_landmarks(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the landmarks' indices and squared distances, (pixels, k), the nearest first."""
        neighbour_count = min(self.neighbour_count, len(self.landmark_points))
        return pairwise.find_nearest_centres(
            pixels, self.landmark_points, neighbour_count, self.bandwidth, self.radius, self.gain
        )

    @staticmethod
    def interpolate_coordinates(
        landmark_coordinates: np.ndarray,
        neighbour_indices: np.ndarray,
        squared_distances: np.ndarray,
        weights: np.ndarray,
        axis_scales: np.ndarray | int = 1,
    ) -> np.ndarray:
        """Return the (pixels, axes) weighted sums of the neighbours' coordinates, × `axis_scales`.

        `neighbour_indices`, `squared_distances` and `weights` are (pixels, k). A pixel that equals
        a landmark gets exactly that landmark's coordinates.
        """
        coordinates = np.zeros((len(weights), landmark_coordinates.shape[1]), np.float32)
        for rank in range(neighbour_indices.shape[1]):
            coordinates += landmark_coordinates[neighbour_indices[:, rank]] * weights[:, rank, None]
        coordinates *= axis_scales
        is_landmark = squared_distances[:, 0] == 0
        coordinates[is_landmark] = landmark_coordinates[neighbour_indices[is_landmark, 0]]
        return coordinates


@dataclass(frozen=True, kw_only=True)
class EmbeddingMethod:
    """An embedding's two functions: to compute its axes, and to extend them to new pixels."""

    compute_axes: Callable[[Dissimilarities, Runtime], EmbeddingAxes]
    create_extension: Callable[[Landmarks, Dissimilarities, EmbeddingAxes], Step]
