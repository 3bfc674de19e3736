"""Fully constrained linear unmixing."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from ..kernels.algebra import multiply_matrices
from ..kernels.simplex import solve_simplex_least_squares
from ..model.step import Step, declare_array
from ..parameters.limits import MAX_CLASSES

MAX_ENDMEMBER_COUNT = 128
_MAX_CLUSTERED_SPECTRUM_COUNT = 2000  # per class; Ward clustering stores all pairwise distances


@dataclass(frozen=True, eq=False)
class LinearUnmixing(Step):
    """Fully constrained least-squares abundances of the endmembers, summed by class."""

    endmembers: Annotated[np.ndarray, declare_array("endmembers inputs")]  # scaled, like the pixels
    band_ranges: Annotated[np.ndarray, declare_array("inputs")]  # convert residuals to true units
    labels: Annotated[np.ndarray, declare_array("endmembers", "int32")]

    def check_fields(self) -> None:
        endmember_count = len(self.labels)
        if self.labels.min() < 0 or self.output_count > endmember_count:
            raise ValueError(
                f"labels must be from 0 to {endmember_count - 1}, "
                f"got {self.labels.min()} to {self.labels.max()}."
            )
        if endmember_count > MAX_CLASSES:
            raise ValueError(
                f"endmembers must have at most {MAX_CLASSES} rows, got {endmember_count}."
            )

    @property
    def output_count(self) -> int:
        return int(self.labels.max()) + 1

    @cached_property
    def _normal_equations(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The Gram matrix, and the weights and offset that map a pixel to its right-hand side."""
        mean = self.endmembers.mean(axis=0, dtype=float)
        band_ranges = self.band_ranges.astype(float)
        centred = (self.endmembers - mean) * band_ranges
        mean_squared_norm = np.square(centred).sum(axis=1).mean() or 1
        weights = np.ascontiguousarray((centred * band_ranges).T / mean_squared_norm)
        return centred @ centred.T / mean_squared_norm, weights, -mean @ weights

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        gram, weights, offset = self._normal_equations
        products = multiply_matrices(pixels, weights)
        products += offset
        fractions = solve_simplex_least_squares(gram, products, self.labels, self.output_count)
        return np.minimum(fractions, 1)


def _compute_cluster_means(
    spectra: np.ndarray, band_ranges: np.ndarray, max_cluster_count: int
) -> np.ndarray:
    from scipy.cluster.hierarchy import fcluster, ward

    if len(spectra) <= max_cluster_count:
        return spectra
    spectra = spectra[:: len(spectra) // _MAX_CLUSTERED_SPECTRUM_COUNT + 1]
    cluster_ids = fcluster(ward(spectra * band_ranges), max_cluster_count, "maxclust")
    return np.array(
        [spectra[cluster_ids == cluster].mean(axis=0) for cluster in np.unique(cluster_ids)]
    )


def fit_unmixing(
    spectra: np.ndarray, labels: np.ndarray, band_ranges: np.ndarray
) -> LinearUnmixing:
    """Return the step whose endmembers are the scaled (n, bands) `spectra`, of classes `labels`.

    `band_ranges` are the true ranges of the scaled bands. Above `MAX_ENDMEMBER_COUNT` spectra, each
    class is reduced to the means of its Ward clusters.
    """
    relative_ranges = band_ranges / band_ranges.max()
    class_count = int(labels.max()) + 1
    if len(spectra) <= MAX_ENDMEMBER_COUNT:
        return LinearUnmixing(endmembers=spectra, band_ranges=relative_ranges, labels=labels)
    max_cluster_count = max(MAX_ENDMEMBER_COUNT // class_count, 1)
    class_endmembers = [
        _compute_cluster_means(spectra[labels == label], relative_ranges, max_cluster_count)
        for label in range(class_count)
    ]
    endmember_counts = [len(endmembers) for endmembers in class_endmembers]
    return LinearUnmixing(
        endmembers=np.vstack(class_endmembers),
        band_ranges=relative_ranges,
        labels=np.repeat(range(class_count), endmember_counts),
    )
