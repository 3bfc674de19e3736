"""The spectral angle mapper (Kruse et al. 1993), which is invariant to a pixel's brightness."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from ...kernels.algebra import apply_affine
from ...model.bands import ScaledBands
from ...model.step import Step, declare_array
from ...parameters.common import SeedParameters
from ...runtime.execution import Runtime
from ..validation.folds import TrainingPixels
from .base import (
    ClassifierStep,
    FeatureView,
    FittedClassifier,
    compute_distance_decisions,
    fit_with_grid_search,
)

_MIN_NORM = 1e-15  # avoids 0 / 0
_SCENE_SOURCE_ID = -1  # shared by all scene pixels; each library spectrum has its own id


@dataclass(frozen=True, eq=False)
class UnitNormalisation(Step):
    """A step that undoes the band scaling and normalises to unit length. Zero stays zero."""

    band_offsets: Annotated[np.ndarray, declare_array("inputs")]
    band_ranges: Annotated[np.ndarray, declare_array("inputs")]

    @classmethod
    def from_bands(cls, bands: ScaledBands) -> UnitNormalisation:
        """Return the step for spectra that are scaled as in `bands`."""
        # A common divisor leaves the angles unchanged, and keeps the squares within float32.
        max_magnitude = np.abs([bands.lows, bands.highs]).max()
        return cls(
            band_offsets=bands.lows / max_magnitude,
            band_ranges=(bands.highs - bands.lows) / max_magnitude,
        )

    @property
    def output_count(self) -> int:
        return self.input_count

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        spectra = pixels * self.band_ranges
        spectra += self.band_offsets
        return _normalise_rows_in_place(spectra)


def _normalise_rows_in_place(spectra: np.ndarray) -> np.ndarray:
    norms = np.sqrt(np.einsum("ij,ij->i", spectra, spectra)).clip(_MIN_NORM)
    spectra *= 1 / norms[:, None]
    return spectra


@dataclass(frozen=True, eq=False)
class SpectralAngleMapper(ClassifierStep):
    """A classifier of unit-length spectra, by the smallest angle to each class's references."""

    # Of unit length, and sorted by class.
    reference_spectra: Annotated[np.ndarray, declare_array("inputs references")]
    class_start_indices: Annotated[np.ndarray, declare_array("classes", "int32")]

    def check_fields(self) -> None:
        self.check_class_axis()
        reference_count = self.get_axis_size("references")
        class_sizes = np.diff(self.class_start_indices, append=reference_count)
        if self.class_start_indices[0] != 0 or class_sizes.min() <= 0:
            raise ValueError(
                "class_start_indices must start at 0, increase strictly and stay below "
                f"{reference_count}, got {self.class_start_indices}."
            )

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        cosines = apply_affine(pixels, self.reference_spectra)
        if cosines.shape[1] > self.class_count:
            cosines = np.maximum.reduceat(cosines, self.class_start_indices, axis=1)
        return compute_distance_decisions(np.arccos(cosines.clip(-1, 1)))


def _fit_references(
    spectra: np.ndarray, training_pixels: TrainingPixels, _: None
) -> SpectralAngleMapper:
    """Return the mapper with one reference for each distinct pair of class and source."""
    source_ids = np.where(training_pixels.in_scene_mask, _SCENE_SOURCE_ID, np.arange(len(spectra)))
    distinct_pairs, reference_indices = np.unique(
        [training_pixels.labels, source_ids], axis=1, return_inverse=True
    )
    reference_labels = distinct_pairs[0]
    spectrum_sums = np.zeros((len(reference_labels), spectra.shape[1]))
    np.add.at(spectrum_sums, reference_indices.ravel(), spectra)
    class_count = training_pixels.class_count
    return SpectralAngleMapper(
        class_count=class_count,
        reference_spectra=_normalise_rows_in_place(spectrum_sums).T,
        class_start_indices=np.searchsorted(reference_labels, np.arange(class_count)),
    )


def fit(
    views: Mapping[str, FeatureView],
    training_pixels: TrainingPixels,
    parameters: SeedParameters,
    validate: bool,
    runtime: Runtime,
) -> FittedClassifier:
    """Return the spectral angle mapper for `views` of unit length; see `fit_with_grid_search`.

    A class's references are the mean direction of its pixels, and each of its library spectra.
    """
    grid = [None]  # no hyperparameters
    return fit_with_grid_search(
        _fit_references, grid, views, training_pixels, validate=validate, runtime=runtime
    )
