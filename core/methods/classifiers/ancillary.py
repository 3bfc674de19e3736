"""Steps that bring ancillary data (DEM, CHM) into a classification, and handle its NoData."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from ...model.step import Step, declare_array
from .base import ClassifierStep

_MAX_Z_SCORE = 100


@dataclass(frozen=True, eq=False)
class Standardisation(Step):
    """The z-score of each band, clipped to ±100. NaN becomes 0, which is the band's mean."""

    means: Annotated[np.ndarray, declare_array("inputs")]
    scale_factors: Annotated[np.ndarray, declare_array("inputs")]

    @property
    def output_count(self) -> int:
        return self.input_count

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        z_scores = np.nan_to_num((pixels - self.means) * self.scale_factors)
        return z_scores.clip(-_MAX_Z_SCORE, _MAX_Z_SCORE)


@dataclass(frozen=True, eq=False)
class ClassifierFallback(ClassifierStep):
    """A primary classifier's output, or a fallback's where any ancillary band is NaN.

    The input columns are the primary's output, the fallback's output and the ancillary bands.
    """

    ancillary_band_count: int

    @property
    def input_count(self) -> int:
        return 2 * self.output_count + self.ancillary_band_count

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        split_indices = [self.output_count, 2 * self.output_count]
        primary_output, fallback_output, ancillary_bands = np.split(pixels, split_indices, axis=1)
        has_nodata = np.isnan(ancillary_bands).any(axis=1, keepdims=True)
        return np.where(has_nodata, fallback_output, primary_output)
