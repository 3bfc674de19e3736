"""Classical multidimensional scaling (MDS): the eigenvectors of the centred matrix -d² / 2."""

from __future__ import annotations

from ...model.step import Affine, Step
from ...runtime.execution import Runtime
from .axes import Dissimilarities, EmbeddingAxes, compute_kernel_axes
from .kernel_pca import create_nystroem_extension
from .proximity import EmbeddingMethod, Landmarks


def _compute_axes(dissimilarities: Dissimilarities, runtime: Runtime) -> EmbeddingAxes:
    kernel = -dissimilarities.squared_distances / 2
    return compute_kernel_axes(kernel, dissimilarities.axis_count, runtime)


def _create_extension(
    landmarks: Landmarks, dissimilarities: Dissimilarities, axes: EmbeddingAxes
) -> Step:
    if landmarks.gain:  # the distances derive from the composite kernel, so MDS is kernel PCA
        return create_nystroem_extension(landmarks, dissimilarities, axes)
    # The distances are Euclidean, so MDS is PCA, which is an affine map.
    mean = landmarks.points.mean(axis=0, dtype=float)
    weights = (landmarks.points - mean).T @ (axes.eigenvectors / axes.scales)
    return Affine(weights=weights, offset=-mean @ weights)


METHOD = EmbeddingMethod(compute_axes=_compute_axes, create_extension=_create_extension)
