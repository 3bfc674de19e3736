"""Converting a spectral library to the bands, units and scaling of a scene."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from ..engine.scene import Scene
from ..io.libraries.library import SpectralLibrary
from ..methods.resampling import compute_response_weights
from ..methods.units import estimate_transmittance, estimate_unit_factor, match_library_spectra
from ..model.bands import format_band_ranges
from ..model.legend import Legend, format_name_list
from ..parameters.choices import Correction
from ..runtime.errors import BandfoldError
from ..runtime.execution import Runtime
from ..runtime.logger import AppliedCorrection, Logger
from .context import FitContext

# At most this many pixels and library spectra are compared, to infer the library's units.
_COMPARED_PIXEL_COUNT = 4000
_COMPARED_SPECTRUM_COUNT = 500
_MIN_TRANSMITTANCE_RATIO = 0.8  # between scene and library; a lower ratio indicates radiance
# Beyond these, the scene and the converted library differ enough for a warning.
_MAX_EXPECTED_GAIN = 3  # their brightness ratio, or its reciprocal
_MAX_EXPECTED_ANGLE_RADIANS = 0.25  # the median spectral angle to the most similar pixel
_WAVELENGTH_TOLERANCE_NM = 0.1  # within it, the log calls two sets of wavelengths equal


@dataclass(frozen=True, kw_only=True)
class LibrarySpectra:
    """A spectral library resampled to a scene's bands. Every class of `legend` has a spectrum."""

    spectra: np.ndarray  # (n, bands)
    labels: np.ndarray  # (n,) class indices
    legend: Legend
    mixture_count: int = 0  # the number of synthetic mixtures at the end of `spectra`

    def merge_into_legend(self, legend: Legend) -> tuple[Legend, np.ndarray]:
        """Return `legend` extended by the library's new classes, and `labels` as indices in it."""
        merged_legend, class_indices = legend.merge_classes(self.legend)
        return merged_legend, np.array(class_indices)[self.labels]


def align_library_bands(
    library: SpectralLibrary, scene: Scene, runtime: Runtime
) -> tuple[Scene, LibrarySpectra]:
    """Return `scene` without the bands that `library` lacks, and the resampled library.

    The library's spectra are (n, `scene.band_count`) in its own units, with NaN where not covered.
    """
    if scene.provenance.step_names:
        raise BandfoldError("A library holds spectra, and INPUT holds features; give the scene.")
    spectra = _resample_library(library, scene, runtime)
    is_usable_band = scene.spectral_band_mask & ~scene.bad_band_mask
    # Libraries also mark bad bands with 0.
    is_valid = ~np.isnan(spectra) & is_usable_band & (spectra > 0).any(axis=0)
    band_counts = np.count_nonzero(is_valid & (spectra != 0), axis=1)
    # Drop short spectra, which would otherwise restrict the bands of all the others.
    is_retained = (2 * band_counts > np.median(band_counts)) & (band_counts > 0)
    is_covered_band = is_valid[is_retained].all(axis=0)
    if not is_retained.any() or is_covered_band.sum() < 2:
        raise _create_overlap_error(library, scene)

    logger = runtime.logger
    _log_library_summary(library, scene, logger)
    if not is_retained.all():
        names = list(compress(library.spectrum_names, ~is_retained))
        logger.warn(
            f"Library spectra left out, as they lack most bands: {format_name_list(names)}."
        )
    missing_bands = np.flatnonzero(is_usable_band & ~is_covered_band)
    if len(missing_bands):
        log_message = logger.warn if len(missing_bands) > is_covered_band.sum() else logger.info
        log_message(
            f"Bands left out, as the library lacks them: {len(missing_bands)} "
            f"({format_band_ranges(missing_bands + 1)})."
        )

    present_classes, labels = np.unique(library.labels[is_retained], return_inverse=True)
    band_mask = scene.spectral_band_mask & (is_covered_band | ~is_usable_band)
    library_spectra = LibrarySpectra(
        spectra=spectra[is_retained],
        labels=labels,
        legend=library.legend.select_classes(present_classes),
    )
    return replace(scene, spectral_band_mask=band_mask), library_spectra


def record_library_correction(description: str, runtime: Runtime) -> None:
    """Record a radiometric correction of the library, whose size `description` gives."""
    correction = AppliedCorrection(
        kind=Correction.RADIOMETRIC_NORMALISATION,
        source_name="the library",
        description=description,
    )
    runtime.logger.record_corrections([correction])


def scale_library_to_scene(context: FitContext, library: LibrarySpectra) -> LibrarySpectra:
    """Return `library` in the bands, units and scaling of `context.sample.spectra`.

    `library` is a result of `align_library_bands`: on all the scene's bands, in its own units.
    """
    bands = context.bands
    logger = context.runtime.logger
    pixel_stride = len(context.sample.spectra) // _COMPARED_PIXEL_COUNT + 1
    scene_spectra = bands.unscale_spectra(context.sample.spectra[::pixel_stride])
    library_spectra = library.spectra[:, bands.indices]
    library_subset = library_spectra[:: len(library_spectra) // _COMPARED_SPECTRUM_COUNT + 1]
    if context.wavelengths is not None:
        _check_same_radiometric_quantity(context.wavelengths, scene_spectra, library_subset)
    match = match_library_spectra(scene_spectra, library_subset)
    factor = estimate_unit_factor(scene_spectra, library_subset, match.brightness_ratio)
    is_unusual_scale = abs(math.log(match.brightness_ratio / factor)) > match.log_tolerance
    if is_unusual_scale and Correction.RADIOMETRIC_NORMALISATION in context.parameters.corrections:
        factor = match.brightness_ratio
        record_library_correction(
            f"Multiplied by {factor:.4g}, to match the scene's pixels of the same shapes; no usual "
            "scale of reflectance does.",
            context.runtime,
        )
    else:
        _log_unit_factor(factor, logger)
    residual_gain = match.brightness_ratio / factor
    if not 1 / _MAX_EXPECTED_GAIN < residual_gain < _MAX_EXPECTED_GAIN:
        logger.warn(
            f"The scene is {residual_gain:.2g} times as bright as the library's spectra of the "
            "same shape, so the result may be poor; check that both are reflectance."
        )
    elif match.angle > _MAX_EXPECTED_ANGLE_RADIANS:
        logger.warn(
            "Most of the library's spectra match no pixel of the scene, so the result may be poor; "
            "check that both are reflectance, and keep only the land-cover classes that occur here."
        )
    return replace(library, spectra=bands.scale_spectra(factor * library_spectra))


def _resample_library(library: SpectralLibrary, scene: Scene, runtime: Runtime) -> np.ndarray:
    """Return (spectra, scene bands) values, with NaN where a spectrum has no coverage."""
    resampled = np.full((len(library.spectra), scene.band_count), np.nan)
    # Spectra with equal wavelengths and equal missing values share their resampling weights.
    groups: dict[tuple[bytes, bytes], list[int]] = {}
    for index, (wavelengths, values) in enumerate(library.spectra):
        wavelength_key = b"" if wavelengths is None else wavelengths.tobytes()
        groups.setdefault((wavelength_key, np.isnan(values).tobytes()), []).append(index)
    for indices, _ in runtime.iterate(list(groups.values())):
        wavelengths = library.spectra[indices[0]][0]
        values = np.array([library.spectra[index][1] for index in indices])
        if wavelengths is None or scene.wavelengths is None:
            if values.shape[1] != scene.band_count:
                source_name = library.name if wavelengths is None else scene.name
                raise BandfoldError(
                    f"{source_name} has no wavelengths, and the library's {values.shape[1]} bands "
                    f"cannot be paired with the scene's {scene.band_count}; add the wavelengths, "
                    "or use a library with the scene's own bands."
                )
            resampled[indices] = values
            continue
        is_valid = ~np.isnan(values[0])
        if is_valid.any():
            weights, is_covered = compute_response_weights(wavelengths[is_valid], scene.wavelengths)
            resampled[indices] = np.where(is_covered, values[:, is_valid] @ weights, np.nan)
    return resampled


def _format_wavelength_range(wavelengths: np.ndarray) -> str:
    return f"{wavelengths.min():,.0f} to {wavelengths.max():,.0f} nm"


def _create_overlap_error(library: SpectralLibrary, scene: Scene) -> BandfoldError:
    wavelength_arrays = [
        wavelengths for wavelengths, _ in library.spectra if wavelengths is not None
    ]
    if not wavelength_arrays or scene.wavelengths is None:
        return BandfoldError(f"{library.name} has no values in the scene's bands; check the file.")
    library_range = _format_wavelength_range(np.concatenate(wavelength_arrays))
    scene_range = _format_wavelength_range(scene.wavelengths)
    return BandfoldError(
        f"{library.name} ({library_range}) has values for fewer than two of the scene's bands "
        f"({scene_range}); use a library that overlaps the scene, and check the unit of its "
        "wavelengths."
    )


def _log_library_summary(library: SpectralLibrary, scene: Scene, logger: Logger) -> None:
    wavelengths, _ = library.spectra[0]
    if wavelengths is None or scene.wavelengths is None:
        method = "Without wavelengths on both sides, library and scene are paired band by band."
    elif len(wavelengths) == len(scene.wavelengths) and np.allclose(
        wavelengths, scene.wavelengths, atol=_WAVELENGTH_TOLERANCE_NM
    ):
        method = "The spectra have the scene's own wavelengths."
    else:
        method = (
            f"The spectra are resampled from {len(wavelengths):,} wavelengths "
            f"({_format_wavelength_range(wavelengths)}) to the scene's bands: averaged where the "
            "library is finer, and interpolated elsewhere."
        )
    logger.info(
        f"Spectra in {library.name}: {len(library.spectra):,}. Classes in its field "
        f"'{library.class_field}': {len(library.legend)}. {method}"
    )
    if library.unlabelled_count:
        logger.warn(
            f"Library spectra left out, as they have no class: {library.unlabelled_count:,}."
        )


def _log_unit_factor(factor: float, logger: Logger) -> None:
    if factor == 1:
        logger.info("The library is taken to be in the scene's units.")
        return
    operation = f"multiplied by {factor:,.0f}" if factor > 1 else f"divided by {1 / factor:,.0f}"
    logger.info(f"The library's values are {operation}, to match the scene's units.")


def _check_same_radiometric_quantity(
    wavelengths: np.ndarray, scene_spectra: np.ndarray, library_spectra: np.ndarray
) -> None:
    """Raise `BandfoldError` if one input is radiance and the other is reflectance."""
    scene_transmittance = estimate_transmittance(wavelengths, scene_spectra.mean(axis=0))
    library_transmittance = estimate_transmittance(wavelengths, library_spectra.mean(axis=0))
    if scene_transmittance is None or library_transmittance is None:
        return
    if scene_transmittance < _MIN_TRANSMITTANCE_RATIO * min(library_transmittance, 1):
        raise BandfoldError(
            "The scene seems to be radiance, since it has deep atmospheric absorption bands, and "
            "the library is reflectance. Use the scene's reflectance product (Level 2), or "
            "digitise training samples instead."
        )
    if library_transmittance < _MIN_TRANSMITTANCE_RATIO * min(scene_transmittance, 1):
        raise BandfoldError(
            "The library seems to be radiance, since it has deep atmospheric absorption bands, and "
            "the scene is reflectance. Use a library of reflectance, or digitise training samples."
        )
