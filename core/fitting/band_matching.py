"""Matching the bands of a mosaic's scenes to those of its first scene."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from ..engine.scene import NoValidPixelError, Scene, WindowReader
from ..methods.resampling import compute_wavelength_tolerances
from ..model.bands import Provenance, compute_band_spacings
from ..parameters.choices import Correction
from ..parameters.common import PreprocessingParameters
from ..runtime.errors import BandfoldError
from ..runtime.execution import Runtime
from .resampling import (
    BAND_SHIFT_TOLERANCE,
    SpectralResampler,
    find_nearest_bands,
    find_support_bands,
    fit_reference_spectra,
)
from .sampling import read_sample
from .scene_statistics import SceneStatistics, compute_scene_statistics, get_fit_pixel_count

_MIN_MATCHED_BAND_FRACTION = 0.5  # of the first scene's bands in use, for resampling
_MAX_SHIFT_SPACINGS = 0.55  # between matching bands, in band spacings
_MAX_RELATIVE_SHIFT = 0.02  # between matching bands, as a fraction of the wavelength


def resample_to_first_scene(
    scene: Scene,
    first_scene: Scene,
    get_first_statistics: Callable[[PreprocessingParameters], SceneStatistics],
    parameters: PreprocessingParameters,
    runtime: Runtime,
) -> Scene:
    """Return `scene` resampled to the wavelengths of `first_scene`, if its bands are shifted.

    They are shifted if the median distance to the nearest band exceeds `BAND_SHIFT_TOLERANCE` band
    spacings. `get_first_statistics(parameters)` is called only then, since it samples
    `first_scene`. Without valid pixels or enough matching bands, `scene` is returned unchanged.
    """
    if first_scene.wavelengths is None or scene.wavelengths is None:
        return scene
    # (bands of `first_scene`, bands of `scene`), in nm
    distances = np.abs(first_scene.wavelengths[:, None] - scene.wavelengths)
    relative_shifts = distances.min(axis=1) / compute_band_spacings(first_scene.wavelengths)
    if np.median(relative_shifts) <= BAND_SHIFT_TOLERANCE:
        return scene
    try:
        first_statistics = get_first_statistics(parameters)
        statistics = compute_scene_statistics(scene, parameters, runtime.without_logging())
    except NoValidPixelError:
        return scene

    target_bands = first_statistics.bands
    is_usable = np.isin(np.arange(scene.band_count), statistics.bands.indices)
    distances = np.where(is_usable, distances, np.inf)[target_bands.indices]
    target_wavelengths = first_scene.wavelengths[target_bands.indices]
    tolerances = compute_wavelength_tolerances(first_scene.wavelengths)[target_bands.indices]
    is_matched = distances.min(axis=1) <= tolerances
    if is_matched.mean() < _MIN_MATCHED_BAND_FRACTION:
        return scene  # another sensor, which `match_bands_to_first_scene` rejects

    first_sample = first_statistics.sample
    reference_spectra = runtime.call(
        fit_reference_spectra,
        replace(first_sample, spectra=first_sample.spectra[:, is_matched]),
        target_bands.select_bands(is_matched),
    )
    source_bands = find_support_bands(distances[is_matched], tolerances[is_matched])
    pixel_count = get_fit_pixel_count(len(source_bands))
    stored_values = read_sample(
        statistics.scene, source_bands, pixel_count, seed=0, runtime=runtime
    ).values
    max_shift_nm = distances[is_matched].min(axis=1).max()
    runtime.logger.info(
        f"The bands of {scene.name} lie up to {max_shift_nm:.1f} nm from those of "
        f"{first_scene.name}, so its spectra are resampled."
    )
    # The stripes are estimated again in the resampled bands.
    source_scene = replace(statistics.scene, stripes=None).without_correction(Correction.DESTRIPING)
    resampler = runtime.call(
        SpectralResampler.fit,
        source_scene,
        source_bands,
        stored_values,
        target_wavelengths[is_matched],
        reference_spectra,
    )
    return resampler.create_resampled_scene()


def match_bands_to_first_scene(scene: Scene, first_scene: Scene) -> Scene:
    """Return `scene` with the band indices of `first_scene`. Missing bands are flagged bad."""
    if not have_same_features(scene.provenance, first_scene.provenance):
        raise BandfoldError(
            f"{scene.name} and {first_scene.name} do not hold the same features; give the scenes "
            "themselves, or make all their features with one saved model."
        )
    source_bands = np.flatnonzero(scene.spectral_band_mask)
    target_bands = np.flatnonzero(first_scene.spectral_band_mask)
    source_indices = np.full(first_scene.band_count, source_bands[0])
    is_missing = np.zeros(first_scene.band_count, bool)
    if first_scene.wavelengths is None or scene.wavelengths is None:
        if len(source_bands) != len(target_bands):
            raise BandfoldError(
                f"{scene.name} has {len(source_bands)} bands and {first_scene.name} has "
                f"{len(target_bands)}, with no wavelengths to match them by; MORE_SCENES takes "
                "scenes of the same sensor."
            )
        source_indices[target_bands] = source_bands
    else:
        wavelengths = first_scene.wavelengths[target_bands]
        distances = np.abs(wavelengths[:, None] - scene.wavelengths)
        distances = np.where(scene.spectral_band_mask, distances, np.inf)
        tolerances = np.minimum(
            _MAX_SHIFT_SPACINGS * compute_band_spacings(wavelengths),
            _MAX_RELATIVE_SHIFT * wavelengths,
        )
        source_indices[target_bands] = find_nearest_bands(distances, target_bands)
        is_missing[target_bands] = distances.min(axis=1) > tolerances
        if 2 * is_missing.sum() > len(target_bands):
            raise BandfoldError(
                f"{scene.name} lacks {is_missing.sum()} of the {len(target_bands)} wavelengths of "
                f"{first_scene.name}; MORE_SCENES takes scenes of the same sensor."
            )
    return replace(
        scene,
        open_bands=partial(_open_reindexed_bands, scene.open_bands, source_indices),
        spectral_band_mask=first_scene.spectral_band_mask,
        bad_band_mask=scene.bad_band_mask[source_indices] | is_missing,
        wavelengths=first_scene.wavelengths,
        scales=scene.scales[source_indices],
        offsets=scene.offsets[source_indices],
        nodata_ranges=scene.nodata_ranges.select_bands(source_indices),
    )


def have_same_features(first: Provenance, second: Provenance) -> bool:
    """Return whether two rasters both hold spectra, or both hold features of one model."""
    return first.step_names == second.step_names and first.digest == second.digest


@contextmanager
def _open_reindexed_bands(
    open_bands: Callable[[np.ndarray], AbstractContextManager[WindowReader]],
    source_indices: np.ndarray,
    bands: np.ndarray,
) -> Iterator[WindowReader]:
    """Open `bands` of the first scene's numbering; `source_indices` maps them to the file's."""
    with open_bands(source_indices[bands]) as read_window:
        yield read_window
