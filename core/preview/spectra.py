"""The data of the panel's spectrum plot, as plain Python numbers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ..engine.executor import TileExecutor
from ..methods.validation.folds import rank_within_groups
from .draft import DraftSample
from .geometry import Pixel

_MAX_PIXELS_PER_CLASS = 12  # each may cost a read of the scene
_MAX_RELATIVE_BAND_SPACING = 3  # times the median spacing; a wider one interrupts the line


@dataclass(frozen=True, kw_only=True)
class PlotSpectra:
    """Each class's mean spectrum and one pixel's spectrum, in the scene's unscaled units."""

    band_positions: list[float]  # wavelengths in nm, or else band numbers
    has_wavelengths: bool
    contiguous_ranges: list[slice]  # of the bands that one line may connect
    class_means: dict[str, list[float]]  # by the value of the class field, as text
    pixel_spectrum: list[float]  # empty without a pixel, or if it has NoData values


def compute_plot_spectra(
    executor: TileExecutor,
    read_spectra: Callable[[np.ndarray], np.ndarray],
    sample: DraftSample,
    class_values: Sequence[str],
    pixel: Pixel | None,
) -> PlotSpectra:
    """Return the spectrum of `pixel`, and the mean in `sample` of each of `class_values`.

    `read_spectra` maps (n, 2) rows and columns to (n, band_count) spectra. A class's pixels are
    taken from its features in round-robin order.
    """
    rank_in_feature = rank_within_groups(sample.group_ids, np.arange(len(sample.class_indices)))
    mask = rank_within_groups(sample.class_indices, rank_in_feature) < _MAX_PIXELS_PER_CLASS
    spectra = read_spectra(sample.positions[mask])
    class_indices = sample.class_indices[mask]
    class_means = {
        class_value: spectra[class_indices == class_index].mean(axis=0).tolist()
        for class_index, class_value in enumerate(class_values)
    }
    pixel_spectrum = np.empty(0) if pixel is None else read_spectra(np.array([pixel]))[0]
    wavelengths = executor.wavelengths
    band_positions = executor.bands.indices + 1 if wavelengths is None else wavelengths
    return PlotSpectra(
        band_positions=band_positions.tolist(),
        has_wavelengths=wavelengths is not None,
        contiguous_ranges=_find_contiguous_ranges(band_positions),
        class_means=class_means,
        pixel_spectrum=[] if np.isnan(pixel_spectrum).any() else pixel_spectrum.tolist(),
    )


def _find_contiguous_ranges(band_positions: np.ndarray) -> list[slice]:
    spacings = np.abs(np.diff(band_positions))
    starts = np.flatnonzero(spacings > _MAX_RELATIVE_BAND_SPACING * np.median(spacings)) + 1
    return [slice(start, stop) for start, stop in pairwise([0, *starts, len(band_positions)])]
