"""Applying a model to another scene: training metadata, compatibility checks and corrections."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from rasterio import Affine
from rasterio.crs import CRS
from rasterio.errors import CRSError

from ..engine.grid import Grid
from ..engine.scene import Scene
from ..methods.resampling import compute_wavelength_tolerances
from ..methods.sample import Sample
from ..model.bands import ScaledBands, compute_band_spacings, format_band_ranges
from ..model.model import Model, TrainingSceneMetadata
from ..parameters.choices import Correction
from ..parameters.common import SeedParameters
from ..runtime.errors import BandfoldError
from ..runtime.execution import Runtime
from .ancillary import get_ancillary_bands, match_ancillary_rasters
from .band_matching import have_same_features
from .context import FitContext
from .corrections import read_corrected_sample, restrict_fill_rule
from .destriping import fit_destriping
from .resampling import (
    BAND_SHIFT_TOLERANCE,
    SpectralResampler,
    find_nearest_bands,
    find_support_bands,
    fit_reference_spectra,
)
from .sampling import RawSample, read_sample
from .scene_statistics import get_fit_pixel_count

_PIXEL_STRIDE = 8
_BRIGHT_PERCENTILE = 90
# A gain outside this range implies other units. Dark water can be far dimmer than a training scene.
_MIN_SAME_UNIT_GAIN = 1 / 50
_MAX_SAME_UNIT_GAIN = 8
_MAX_EXPECTED_GAIN = 3  # or its reciprocal
_MIN_EXPECTED_SCALED_VALUE = -0.5
_MAX_EXPECTED_SCALED_VALUE = 1.5
_MAX_OUT_OF_RANGE_BAND_FRACTION = 0.25  # above it, a pixel is an outlier
_MAX_OUTLIER_FRACTION = 0.1
_MAX_UNMATCHED_FRACTION = 0.8  # of the pixels, without a similar reference spectrum
_MAX_NODATA_FRACTION = 0.5  # above it, a band is empty
_MAX_RELATIVE_SHIFT = 0.02  # of the wavelength, for a band to be used without resampling


def create_training_metadata(
    context: FitContext, *, with_references: bool
) -> TrainingSceneMetadata:
    """Return what a model stores about its training scene.

    `with_references` adds the reference spectra that other scenes are compared with.
    """
    scene = context.scene
    grid = scene.grid
    ancillary_bands = get_ancillary_bands(context)
    reference_spectra = None
    if with_references and not scene.provenance.step_names:
        reference_spectra = fit_reference_spectra(context.sample, context.bands)
    return TrainingSceneMetadata(
        band_count=scene.band_count,
        wavelengths=context.wavelengths,
        provenance=replace(scene.provenance, lag=context.sample.lag),
        shape=grid.window.shape,
        transform=tuple(grid.affine)[:6],
        crs=grid.crs.to_wkt() if grid.crs else "",
        ancillary_bands=ancillary_bands,
        reference_spectra=reference_spectra,
        corrections=context.parameters.corrections,
    )


def adapt_scene_to_model(
    model: Model, scene: Scene, corrections: Collection[Correction], runtime: Runtime
) -> tuple[Scene, ScaledBands]:
    """Return the corrected `scene`, and its bands with the scaling of `model` times its gain.

    A correction runs only if it is in `corrections`, and was enabled for the model. An incompatible
    scene raises `BandfoldError`.
    """
    _check_same_features(model, scene)
    if model.uses_position:
        _check_same_grid(model.training_scene, scene.grid)
    corrections = set(corrections) & set(model.training_scene.corrections)
    scene, band_indices, raw_sample = _sample_model_bands(model, scene, corrections, runtime)
    bands = replace(model.bands, indices=band_indices)
    all_columns = np.arange(len(bands.indices))
    sample = raw_sample.to_scaled_sample(all_columns, scene.create_scaler(bands), runtime)
    scene = match_ancillary_rasters(model.training_scene.ancillary_bands, scene, sample, runtime)
    if scene.provenance.step_names:
        return scene, bands

    level_ratio = _estimate_level_ratio(sample, bands)
    _check_same_units(level_ratio)
    gain = 1.0
    unmatched_fraction = 0.0
    references = model.training_scene.reference_spectra
    if references:
        if Correction.DESTRIPING in corrections:
            scene = fit_destriping(scene, bands, sample, runtime)
        if scene.stripes:
            sample = raw_sample.to_scaled_sample(all_columns, scene.create_scaler(bands), runtime)
        gain, unmatched_fraction = runtime.call(
            references.estimate_gain, bands.unscale_spectra(sample.spectra[::_PIXEL_STRIDE])
        )
        if Correction.RADIOMETRIC_NORMALISATION not in corrections:
            gain = 1.0
        if gain != 1:
            scene = scene.with_correction(
                Correction.RADIOMETRIC_NORMALISATION,
                f"Divided by its radiometric gain, which is {gain:.2f} times that of the model's "
                "training scene.",
            )
    runtime.logger.record_corrections(scene.applied_corrections)

    if (
        _compute_outlier_fraction(sample, bands, gain) > _MAX_OUTLIER_FRACTION
        or not 1 / _MAX_EXPECTED_GAIN < level_ratio / gain < _MAX_EXPECTED_GAIN
        or unmatched_fraction > _MAX_UNMATCHED_FRACTION
    ):
        runtime.logger.warn(
            "Much of this scene is unlike the one that the model was fitted on, and not in "
            "radiometric gain alone, so the map may be poor. Check "
            f"{'CONFIDENCE' if model.legend else 'the result'}, or train on this scene."
        )
    return scene, ScaledBands(
        indices=bands.indices, lows=gain * bands.lows, highs=gain * bands.highs
    )


def _sample_model_bands(
    model: Model, original_scene: Scene, corrections: Collection[Correction], runtime: Runtime
) -> tuple[Scene, np.ndarray, RawSample]:
    """Return the scene, resampled if necessary; the indices of the model's bands; and a sample."""
    band_indices, shift_nm = _match_model_bands(model, original_scene)
    model_wavelengths = model.training_scene.wavelengths
    references = model.training_scene.reference_spectra
    # Sample the same windows as the fit, so that the training scene gets the same corrections.
    seed = SeedParameters(seed=model.parameters.get("seed", 0)).seed
    pixel_count = get_fit_pixel_count(len(band_indices))
    if references:
        scene, raw_sample = read_corrected_sample(
            original_scene,
            band_indices,
            pixel_count=pixel_count,
            seed=seed,
            corrections=corrections,
            runtime=runtime,
        )
    else:
        scene = restrict_fill_rule(original_scene, corrections)
        raw_sample = read_sample(scene, band_indices, pixel_count, seed, runtime)

    empty_bands = _find_empty_bands(scene, band_indices, raw_sample)
    if len(empty_bands):
        if not shift_nm:
            raise _create_missing_bands_error(
                f"{format_band_ranges(empty_bands + 1)}, which are empty"
            )
        bad_band_mask = scene.bad_band_mask | np.isin(np.arange(scene.band_count), empty_bands)
        flagged_scene = replace(original_scene, bad_band_mask=bad_band_mask)
        return _sample_model_bands(model, flagged_scene, corrections, runtime)
    if not shift_nm or model_wavelengths is None:
        return scene, band_indices, raw_sample

    runtime.logger.info(
        f"The scene's bands lie up to {shift_nm:.1f} nm from the model's, so its spectra are "
        "resampled."
    )
    resampler = runtime.call(
        SpectralResampler.fit, scene, band_indices, raw_sample.values, model_wavelengths, references
    )
    raw_sample = replace(raw_sample, values=runtime.call(resampler, raw_sample.values))
    return resampler.create_resampled_scene(), np.arange(len(model_wavelengths)), raw_sample


def _find_empty_bands(scene: Scene, band_indices: np.ndarray, raw_sample: RawSample) -> np.ndarray:
    nodata_ranges = scene.nodata_ranges.select_bands(band_indices)
    nodata_mask = nodata_ranges.compute_nodata_mask(raw_sample.values)
    if nodata_mask is None:
        return np.empty(0, int)
    return band_indices[nodata_mask.mean(axis=0) > _MAX_NODATA_FRACTION]


def _check_same_features(model: Model, scene: Scene) -> None:
    training_provenance = model.training_scene.provenance
    if have_same_features(scene.provenance, training_provenance):
        return
    if not training_provenance.step_names:
        raise BandfoldError(
            "The model was fitted on a scene, but INPUT is a feature raster; give it the scene."
        )
    raise BandfoldError(
        "The model was fitted on a feature raster, and INPUT does not hold those same features; "
        "first apply the model that made them, or save one model from Reduce and classify."
    )


def _check_same_grid(metadata: TrainingSceneMetadata, grid: Grid) -> None:
    try:
        crs = CRS.from_wkt(metadata.crs) if metadata.crs else None
    except CRSError as error:
        raise BandfoldError("The model's CRS is damaged; save the model again.") from error
    height, width = metadata.shape
    training_grid = Grid(height=height, width=width, transform=Affine(*metadata.transform), crs=crs)
    if (
        not training_grid.is_aligned_with(grid)
        or training_grid.is_georeferenced != grid.is_georeferenced
    ):
        raise BandfoldError(
            "This model uses spatial proximity, so it applies only to the ground and grid that "
            "it was fitted on; fit a model with GAIN 0 to map other scenes."
        )


def _match_model_bands(model: Model, scene: Scene) -> tuple[np.ndarray, float]:
    """Return the band indices to read, and their largest shift in nm; 0 without resampling."""
    metadata = model.training_scene
    model_wavelengths = metadata.wavelengths
    model_bands = model.bands.indices
    is_usable = scene.spectral_band_mask & ~scene.bad_band_mask
    if model_wavelengths is None or scene.wavelengths is None:
        if scene.band_count != metadata.band_count:
            raise BandfoldError(
                f"The model was fitted on {metadata.band_count} bands and the scene has "
                f"{scene.band_count}, with no wavelengths to match them by; use a scene with the "
                "same bands."
            )
        bad_bands = model_bands[~is_usable[model_bands]]
        if len(bad_bands):
            raise _create_missing_bands_error(
                f"{format_band_ranges(bad_bands + 1)}, which it flags as bad"
            )
        return model_bands, 0

    distances = np.where(is_usable, np.abs(model_wavelengths[:, None] - scene.wavelengths), np.inf)
    shifts = distances.min(axis=1)
    spacings = compute_band_spacings(model_wavelengths)
    max_shifts = spacings / 2 if metadata.is_legacy_read_mode else BAND_SHIFT_TOLERANCE * spacings
    if (shifts <= np.minimum(max_shifts, _MAX_RELATIVE_SHIFT * model_wavelengths)).all():
        return find_nearest_bands(distances, model_bands), 0
    tolerances = compute_wavelength_tolerances(model_wavelengths)
    missing_wavelengths = model_wavelengths[shifts > tolerances]
    if len(missing_wavelengths):
        raise _create_missing_bands_error(
            f"{len(missing_wavelengths)} from {missing_wavelengths.min():.0f} to "
            f"{missing_wavelengths.max():.0f} nm"
        )
    return find_support_bands(distances, tolerances), shifts.max()


def _create_missing_bands_error(description: str) -> BandfoldError:
    return BandfoldError(
        f"The scene lacks bands that the model needs ({description}); fit the model again with "
        "those bands in SKIP."
    )


def _estimate_level_ratio(sample: Sample, bands: ScaledBands) -> float:
    """Return the ratio of the bright values in `sample` to those of the training scene."""
    bright_spectrum = np.percentile(sample.spectra[::_PIXEL_STRIDE], _BRIGHT_PERCENTILE, axis=0)
    scene_level = np.abs(bands.unscale_spectra(bright_spectrum)).mean()
    training_level = np.maximum(np.abs(bands.lows), np.abs(bands.highs)).mean()
    return scene_level / training_level


def _check_same_units(level_ratio: float) -> None:
    if not _MIN_SAME_UNIT_GAIN < level_ratio < _MAX_SAME_UNIT_GAIN:
        raise BandfoldError(
            f"The scene's values are about {level_ratio:.2g} times those that the model was fitted "
            "on, so they are in other units; rescale the scene, or set its scale factor."
        )


def _compute_outlier_fraction(sample: Sample, bands: ScaledBands, gain: float) -> float:
    """Return the fraction of pixels far outside the training range, after division by `gain`."""
    spectra = bands.unscale_spectra(sample.spectra[::_PIXEL_STRIDE]) / gain
    spectra = (spectra - bands.lows) / (bands.highs - bands.lows)
    is_outside = (spectra < _MIN_EXPECTED_SCALED_VALUE) | (spectra > _MAX_EXPECTED_SCALED_VALUE)
    is_outlier = np.mean(is_outside, axis=1) > _MAX_OUT_OF_RANGE_BAND_FRACTION
    return float(is_outlier.mean())
