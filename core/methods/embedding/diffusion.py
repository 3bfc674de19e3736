"""Diffusion maps (Coifman and Lafon), density-normalised, at diffusion time 1.

With the kernel K and its row sums q, the random walk moves from i to j with a probability
proportional to Kᵢⱼ / (qᵢ qⱼ). The coordinates are its right eigenvectors times their eigenvalues.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from ...model.step import Step, declare_array
from ...runtime.execution import Runtime
from .axes import Dissimilarities, EmbeddingAxes, compute_eigenpairs, normalise_columns
from .proximity import EmbeddingMethod, Landmarks, OutOfSampleExtension


@dataclass(frozen=True, eq=False)
class DiffusionMapExtension(OutOfSampleExtension):
    """The mean of the landmarks' eigenvectors after one step of the random walk from a pixel."""

    # (landmarks, axes + 1): the right eigenvectors divided by q, and in the last column 1 / q,
    # which gives the normalising constant. The landmarks are the n items that were embedded.
    weights: Annotated[np.ndarray, declare_array("landmarks columns")]

    def check_fields(self) -> None:
        super().check_fields()
        if self.output_count <= 0:
            raise ValueError(f"weights must have at least 2 columns, got {self.weights.shape[1]}.")
        min_inverse_density = self.weights[:, -1].min()
        if min_inverse_density <= 0:
            raise ValueError(
                f"The last column of weights must be positive, got {min_inverse_density}."
            )

    @property
    def output_count(self) -> int:
        return self.get_axis_size("columns") - 1

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        kernel_sums = self.compute_kernel_sums(pixels, self.weights)
        return kernel_sums[:, :-1] / kernel_sums[:, -1:]


def _compute_axes(dissimilarities: Dissimilarities, runtime: Runtime) -> EmbeddingAxes:
    """Return the diffusion coordinates of the n items, without the constant eigenvector."""
    kernel = dissimilarities.compute_kernel()  # K, (n, n)
    densities = kernel.sum(axis=1)  # q
    degrees = kernel @ (1 / densities) / densities  # the row sums of Kᵢⱼ / (qᵢ qⱼ)
    # The transition matrix is similar to this symmetric one.
    scale_factors = 1 / (densities * np.sqrt(degrees))
    symmetric_transitions = kernel * scale_factors * scale_factors[:, None]
    trivial_eigenvector = np.sqrt(degrees)  # of the eigenvalue 1, which is excluded
    eigenvalues, eigenvectors = runtime.call(
        compute_eigenpairs, symmetric_transitions, trivial_eigenvector, dissimilarities.axis_count
    )
    # The right eigenvectors, of unit variance under the stationary distribution, have `norms`.
    eigenvectors, norms = normalise_columns(
        eigenvectors * np.sqrt(degrees.sum() / degrees)[:, None]
    )
    return EmbeddingAxes(
        eigenvectors=eigenvectors, eigenvalues=eigenvalues, scales=norms * eigenvalues
    )


def _create_extension(
    landmarks: Landmarks, dissimilarities: Dissimilarities, axes: EmbeddingAxes
) -> Step:
    right_eigenvectors = axes.coordinates / axes.eigenvalues
    constant_vector = np.ones(len(right_eigenvectors))
    densities = dissimilarities.compute_kernel().sum(axis=1, keepdims=True)
    return DiffusionMapExtension(
        landmark_points=landmarks.points,
        bandwidth=landmarks.bandwidth,
        radius=landmarks.radius,
        gain=landmarks.gain,
        weights=np.column_stack([right_eigenvectors, constant_vector]) / densities,
    )


METHOD = EmbeddingMethod(compute_axes=_compute_axes, create_extension=_create_extension)
