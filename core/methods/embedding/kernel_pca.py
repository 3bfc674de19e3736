"""Kernel PCA (Schölkopf, Smola and Müller), with the Nyström extension for new pixels."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from ...model.step import Step, declare_array
from ...runtime.execution import Runtime
from .axes import Dissimilarities, EmbeddingAxes, compute_kernel_axes, compute_nystroem_weights
from .proximity import EmbeddingMethod, Landmarks, OutOfSampleExtension


@dataclass(frozen=True, eq=False)
class NystroemExtension(OutOfSampleExtension):
    """The coordinates K(pixels, landmarks) @ weights + offset."""

    weights: Annotated[np.ndarray, declare_array("landmarks outputs")]
    offset: Annotated[np.ndarray, declare_array("outputs")]

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        return self.compute_kernel_sums(pixels, self.weights) + self.offset


def _compute_axes(dissimilarities: Dissimilarities, runtime: Runtime) -> EmbeddingAxes:
    kernel = dissimilarities.compute_kernel()
    return compute_kernel_axes(kernel, dissimilarities.axis_count, runtime)


def create_nystroem_extension(
    landmarks: Landmarks, dissimilarities: Dissimilarities, axes: EmbeddingAxes
) -> Step:
    """Return the step that maps new pixels onto `axes`, the kernel PCA of `landmarks`."""
    weights, offset = compute_nystroem_weights(dissimilarities.compute_kernel(), axes)
    return NystroemExtension(
        landmark_points=landmarks.points,
        bandwidth=landmarks.bandwidth,
        radius=landmarks.radius,
        gain=landmarks.gain,
        weights=weights,
        offset=offset,
    )


METHOD = EmbeddingMethod(compute_axes=_compute_axes, create_extension=create_nystroem_extension)
