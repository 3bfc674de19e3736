"""Manifold learning on pixels: their patch features, and the selection and embedding of landmarks.

All other pixels are mapped by the method's out-of-sample extension.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...kernels.pairwise import compute_squared_distances, find_nearest_centres
from ...model.step import Step
from ...parameters.choices import Embedding
from ...parameters.limits import MAX_PATCH_SIZE
from ...runtime.errors import BandfoldError
from ...runtime.execution import Runtime
from .axes import Dissimilarities, EmbeddingAxes
from .proximity import Landmarks
from .registry import EMBEDDINGS

DEFAULT_PIXEL_FEATURE_COUNT = 30
_FARTHEST_POINT_FRACTION = 0.15  # of the landmarks
# The extension divides by the eigenvalues in float32, so much smaller ones give only noise.
_MIN_RELATIVE_EIGENVALUE = 1e-6


@dataclass(frozen=True, eq=False)
class PatchFeatures(Step):
    """The concatenated features of each pixel's square neighbourhood.

    A neighbour that is invalid, or outside the image, is replaced by the pixel itself.
    """

    patch_size: int  # the side length in pixels
    channel_count: int

    def check_fields(self) -> None:
        if not 2 <= self.patch_size <= MAX_PATCH_SIZE:
            raise ValueError(
                f"patch_size must be between 2 and {MAX_PATCH_SIZE}, got {self.patch_size}."
            )
        if self.channel_count <= 0:
            raise ValueError(f"channel_count must be positive, got {self.channel_count}.")

    @property
    def input_count(self) -> int:
        return self.channel_count

    @property
    def output_count(self) -> int:
        return self.channel_count * self.patch_size**2

    @property
    def halo(self) -> int:
        return self.patch_size // 2

    def transform_strips(
        self,
        image: np.ndarray,
        valid_mask: np.ndarray,
        output_slices: tuple[slice, slice],
        strip_height: int,
    ) -> Iterator[np.ndarray]:
        height, width = valid_mask.shape
        padding = (self.halo, self.halo)
        padded_image = np.pad(image, [padding, padding, (0, 0)])
        padded_mask = np.pad(valid_mask, [padding, padding])
        output_rows, output_columns = output_slices
        top, bottom, _ = output_rows.indices(height)
        for strip_top in range(top, bottom, strip_height):
            strip = (slice(strip_top, min(strip_top + strip_height, bottom)), output_columns)
            neighbour_features = []
            for row_offset, column_offset in np.ndindex(self.patch_size, self.patch_size):
                shifted = (
                    slice(row_offset, row_offset + height),
                    slice(column_offset, column_offset + width),
                )
                is_valid = padded_mask[shifted][strip][..., None]
                neighbours = padded_image[shifted][strip]
                neighbour_features.append(np.where(is_valid, neighbours, image[strip]))
            yield np.concatenate(neighbour_features, axis=2)


def select_farthest_points(
    points: np.ndarray, initial_squared_distances: np.ndarray, count: int
) -> np.ndarray:
    """Return `count` indices of the (n, d) `points`, by greedy farthest-point sampling.

    `initial_squared_distances` is (n,): from each point to the nearest one selected beforehand.
    """
    squared_distances = initial_squared_distances.copy()
    selected_indices = []
    for _ in range(count):
        farthest_index = int(squared_distances.argmax())
        selected_indices.append(farthest_index)
        new_squared_distances = compute_squared_distances(points, points[[farthest_index]])[:, 0]
        np.minimum(squared_distances, new_squared_distances, out=squared_distances)
        squared_distances[farthest_index] = -1  # it is never selected again
    return np.array(selected_indices, np.intp)


def select_landmarks(
    features: np.ndarray, random_candidate_count: int, landmark_count: int
) -> np.ndarray:
    """Return up to `landmark_count` indices of candidates with the (n, d) `features`.

    The first `random_candidate_count` candidates must be in random order. They supply 85% of the
    landmarks, which cover the area. Farthest-point sampling adds the rest, for rare materials.
    """
    if len(features) <= landmark_count:
        return np.arange(len(features))
    min_farthest_count = int(_FARTHEST_POINT_FRACTION * landmark_count)
    random_count = min(landmark_count - min_farthest_count, random_candidate_count)
    remaining_features = features[random_count:]
    _, squared_distances = find_nearest_centres(remaining_features, features[:random_count])
    farthest_indices = select_farthest_points(
        remaining_features, squared_distances[:, 0], landmark_count - random_count
    )
    return np.concatenate([np.arange(random_count), random_count + farthest_indices])


def compute_landmark_axes(
    landmarks: Landmarks,
    embedding: Embedding,
    axis_count: int,
    neighbour_count: int,
    runtime: Runtime,
) -> tuple[Dissimilarities, EmbeddingAxes]:
    """Return the distances between `landmarks`, and up to `axis_count` axes of `embedding`."""
    dissimilarities = runtime.call(landmarks.compute_dissimilarities, neighbour_count, axis_count)
    if not dissimilarities.squared_distances.any():
        raise BandfoldError(
            f"All {len(landmarks.points):,} landmark pixels are identical; raise LANDMARKS or "
            "widen the MASK."
        )
    axes = EMBEDDINGS[embedding].compute_axes(dissimilarities, runtime)
    if axes.has_variance:
        min_eigenvalue = _MIN_RELATIVE_EIGENVALUE * axes.eigenvalues[0]
        stable_axis_count = int(np.sum(axes.eigenvalues > min_eigenvalue))
    else:
        stable_axis_count = axes.usable_axis_count
    return dissimilarities, axes.select_leading_axes(stable_axis_count)
