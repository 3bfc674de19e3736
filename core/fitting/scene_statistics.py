"""The statistics of a scene: a sample of its pixels, its usable bands, and their scaling."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ..engine.scene import Scene
from ..methods.sample import Sample
from ..methods.texture import estimate_noise_lag, find_excess_homogeneous_pixels
from ..model.bands import ScaledBands, format_band_ranges, parse_excluded_bands
from ..parameters.choices import Correction, Scaling
from ..parameters.common import PreprocessingParameters, SampleParameters
from ..parameters.limits import MAX_SAMPLE_VALUES
from ..runtime.errors import BandfoldError
from ..runtime.execution import Runtime
from ..runtime.logger import Logger
from .corrections import read_corrected_sample
from .destriping import fit_destriping
from .sampling import RawSample, limit_pixel_count

_FIT_PIXEL_COUNT = 100_000
_PERCENTILES = (0, 0.5, 99.5, 100)
_MIN_COLUMN = 0  # of a (bands, 4) array of `_PERCENTILES`
_MAX_COLUMN = 3
_BANDS_PER_TASK = 16
_TEXTURE_PRESERVING_STEPS = {"bands", "ordered"}
_MIN_LOGGED_HOMOGENEOUS_FRACTION = 0.1  # of the scene
_MIN_VALUES_PER_PIXEL = 128  # the distance kernels allocate this many, even for fewer bands


@dataclass(frozen=True, kw_only=True)
class SceneStatistics:
    """A corrected scene, its usable bands with their scaling, and a sample of its pixels."""

    scene: Scene  # with its undeclared NoData values and its stripe correction
    bands: ScaledBands
    sample: Sample
    excluded_bands: dict[int, str]  # "flagged", "constant" or "empty", by band index


def get_fit_pixel_count(band_count: int) -> int:
    """Return the number of pixels that steps are fitted on."""
    return limit_pixel_count(_FIT_PIXEL_COUNT, band_count)


def get_distance_pixel_count(parameters: SampleParameters, band_count: int) -> int:
    """Return the number of pixels for band distances; 0 means all.

    Only the default of SAMPLE_PIXELS is reduced for a large `band_count`.
    """
    if parameters.sample_pixels == SampleParameters().sample_pixels:
        return limit_pixel_count(parameters.sample_pixels, band_count)
    return parameters.sample_pixels


def compute_scene_statistics(
    scene: Scene, parameters: PreprocessingParameters, runtime: Runtime
) -> SceneStatistics:
    """Sample and correct `scene`, exclude its unusable bands, and fit the scaling of the others."""
    is_requested = _compute_requested_band_mask(scene, parameters)
    flagged_indices = np.flatnonzero(is_requested & scene.bad_band_mask)
    excluded_bands = dict.fromkeys(flagged_indices.tolist(), "flagged")
    band_indices = np.flatnonzero(is_requested & ~scene.bad_band_mask)
    _check_usable_band_count(scene, len(band_indices), excluded_bands)
    scene, raw_sample = read_corrected_sample(
        scene,
        band_indices,
        pixel_count=_compute_sample_size(scene, len(band_indices), parameters),
        seed=parameters.seed,
        corrections=parameters.corrections,
        runtime=runtime,
    )

    is_empty, percentiles = _compute_band_statistics(scene, band_indices, raw_sample, runtime)
    is_constant = ~is_empty & (percentiles[:, _MIN_COLUMN] == percentiles[:, _MAX_COLUMN])
    excluded_bands |= dict.fromkeys(band_indices[is_empty].tolist(), "empty")
    excluded_bands |= dict.fromkeys(band_indices[is_constant].tolist(), "constant")
    usable_columns = np.flatnonzero(~is_empty & ~is_constant)
    _check_usable_band_count(scene, len(usable_columns), excluded_bands)
    _log_excluded_bands(excluded_bands, runtime.logger)

    bands = _fit_scaling(
        scene, band_indices[usable_columns], percentiles[usable_columns], parameters.scaling
    )
    sample = raw_sample.to_scaled_sample(usable_columns, scene.create_scaler(bands), runtime)
    if Correction.DESTRIPING in parameters.corrections:
        scene = fit_destriping(scene, bands, sample, runtime)
    if scene.stripes:
        sample = raw_sample.to_scaled_sample(usable_columns, scene.create_scaler(bands), runtime)

    if scene.provenance.step_names:
        lag = scene.provenance.lag
    else:
        lag = runtime.call(estimate_noise_lag, sample)
    sample = replace(sample, lag=lag)
    runtime.logger.record_corrections(scene.applied_corrections)
    if lag > 1:
        runtime.logger.info(
            f"Noise is estimated at a lag of {lag} pixels, since resampling spread it."
        )

    is_excess = _find_excess_pixels(scene, sample, runtime)
    if is_excess.any():
        raw_sample = raw_sample.restrict_to_sample(sample.select_pixels(~is_excess))
        percentiles = _compute_percentiles(scene, band_indices, raw_sample.values, runtime)
        bands = _refit_scaling(scene, bands, percentiles[usable_columns], parameters.scaling)
        sample = raw_sample.to_scaled_sample(usable_columns, scene.create_scaler(bands), runtime)
        sample = replace(sample, lag=lag)
    return SceneStatistics(scene=scene, bands=bands, sample=sample, excluded_bands=excluded_bands)


def _compute_requested_band_mask(scene: Scene, parameters: PreprocessingParameters) -> np.ndarray:
    """Return the mask of the spectral bands that BANDS includes and SKIP does not exclude."""
    is_skipped = parse_excluded_bands(parameters.skip, scene.band_count, scene.wavelengths)
    is_requested = scene.spectral_band_mask & ~is_skipped
    if parameters.bands:
        if max(parameters.bands) > scene.band_count:
            raise BandfoldError(
                f"BANDS has {max(parameters.bands)}, but the scene has {scene.band_count} bands."
            )
        is_requested &= np.isin(np.arange(1, scene.band_count + 1), parameters.bands)
    return is_requested


def _check_usable_band_count(
    scene: Scene, usable_count: int, excluded_bands: dict[int, str]
) -> None:
    min_count = 1 if scene.provenance.step_names else 2
    if usable_count >= min_count:
        return
    reasons = [f"{count} {reason}" for reason, count in Counter(excluded_bands.values()).items()]
    unrequested_count = scene.band_count - usable_count - len(excluded_bands)
    if unrequested_count:
        reasons.append(f"{unrequested_count} not chosen")
    message = f"{scene.name} has {'only one' if usable_count else 'no'} usable band"
    if reasons:
        message += f" ({', '.join(reasons)})"
    raise BandfoldError(f"{message}; Bandfold needs a raster with at least two.")


def _log_excluded_bands(excluded_bands: dict[int, str], logger: Logger) -> None:
    for reason in ("flagged", "empty", "constant"):
        band_numbers = [index + 1 for index in excluded_bands if excluded_bands[index] == reason]
        if band_numbers:
            logger.info(
                f"Bands left out as {reason}: {len(band_numbers)} "
                f"({format_band_ranges(band_numbers)})."
            )


def _compute_sample_size(scene: Scene, band_count: int, parameters: PreprocessingParameters) -> int:
    scene_pixel_count = scene.region.pixel_count
    requested_count = get_distance_pixel_count(parameters, band_count) or scene_pixel_count
    requested_count = min(requested_count, scene_pixel_count)
    max_count = MAX_SAMPLE_VALUES // max(band_count, _MIN_VALUES_PER_PIXEL)
    if requested_count > max_count:
        raise BandfoldError(
            f"SAMPLE_PIXELS asks for {requested_count:,} pixels of {band_count} bands, which would "
            f"not fit in memory; use at most {max_count:,}."
        )
    return max(requested_count, get_fit_pixel_count(band_count))


def _compute_band_statistics(
    scene: Scene, band_indices: np.ndarray, raw_sample: RawSample, runtime: Runtime
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mask of the bands that are mostly NoData, and the percentiles of all bands.

    The percentiles omit pixels that are NoData in at least half of the other bands.
    """
    values = raw_sample.values
    is_empty = np.zeros(len(band_indices), bool)
    nodata_mask = scene.nodata_ranges.select_bands(band_indices).compute_nodata_mask(values)
    if nodata_mask is not None:
        is_empty = 2 * np.count_nonzero(nodata_mask, axis=0) > len(nodata_mask)
        is_valid = 2 * np.count_nonzero(nodata_mask[:, ~is_empty], axis=1) < np.sum(~is_empty)
        if is_valid.any() and not is_valid.all():
            values = values[is_valid]
    return is_empty, _compute_percentiles(scene, band_indices, values, runtime)


def _compute_percentiles(
    scene: Scene, band_indices: np.ndarray, values: np.ndarray, runtime: Runtime
) -> np.ndarray:
    """Return the (bands, 4) `_PERCENTILES` of the stored `values`, in physical units."""

    def compute_chunk(start: int) -> list[np.ndarray]:
        chunk_indices = band_indices[start : start + _BANDS_PER_TASK]
        chunk = values[:, start : start + _BANDS_PER_TASK]
        nodata_mask = scene.nodata_ranges.select_bands(chunk_indices).compute_nodata_mask(chunk)
        results = []
        for column, band_values in enumerate(np.ascontiguousarray(chunk.T)):
            if nodata_mask is not None:
                band_values = band_values[~nodata_mask[:, column]]
            index = chunk_indices[column]
            percentiles = _interpolate_percentiles(band_values)
            # A negative scale reverses the order.
            results.append(np.sort(percentiles * scene.scales[index] + scene.offsets[index]))
        return results

    starts = range(0, len(band_indices), _BANDS_PER_TASK)
    return np.vstack(list(runtime.map(compute_chunk, starts)))


def _interpolate_percentiles(values: np.ndarray) -> np.ndarray:
    """Return `np.percentile(values, _PERCENTILES)` from a single sort; zeros without values."""
    # NumPy's stable sort is a radix sort for types of up to 16 bits.
    sort_kind: Literal["stable"] | None = "stable" if values.itemsize <= 2 else None
    sorted_values = np.sort(values, kind=sort_kind)
    if not len(sorted_values):
        sorted_values = np.zeros(1)
    ranks = np.array(_PERCENTILES) / 100 * (len(sorted_values) - 1)
    lower_values = sorted_values[np.floor(ranks).astype(int)].astype(float)
    upper_values = sorted_values[np.ceil(ranks).astype(int)].astype(float)
    return lower_values + (upper_values - lower_values) * (ranks % 1)


def _fit_scaling(
    scene: Scene, band_indices: np.ndarray, percentiles: np.ndarray, scaling: Scaling
) -> ScaledBands:
    """Return the scaling for the (bands, 4) `percentiles`; the identity for a feature raster."""
    minima, lows, highs, maxima = percentiles.T
    if scene.provenance.step_names:
        return ScaledBands(indices=band_indices, lows=np.zeros_like(lows), highs=np.ones_like(lows))
    if scaling is Scaling.SHARED:
        return ScaledBands(
            indices=band_indices,
            lows=np.full_like(lows, minima.min()),
            highs=np.full_like(lows, maxima.max()),
        )
    lows, highs = np.where(lows < highs, (lows, highs), (minima, maxima))
    return ScaledBands(indices=band_indices, lows=lows, highs=highs)


def _refit_scaling(
    scene: Scene, bands: ScaledBands, percentiles: np.ndarray, scaling: Scaling
) -> ScaledBands:
    """Return the scaling for a subsample. A band that is constant in it keeps its range."""
    is_varying = percentiles[:, _MIN_COLUMN] < percentiles[:, _MAX_COLUMN]
    previous_ranges = np.repeat([bands.lows, bands.highs], 2, axis=0).T
    percentiles = np.where(is_varying[:, None], percentiles, previous_ranges)
    return _fit_scaling(scene, bands.indices, percentiles, scaling)


def _find_excess_pixels(scene: Scene, sample: Sample, runtime: Runtime) -> np.ndarray:
    """Return the mask of the homogeneous pixels to drop, which would dominate the fit."""
    if not set(scene.provenance.step_names) <= _TEXTURE_PRESERVING_STEPS:
        return np.zeros(len(sample.rows), bool)
    is_excess = runtime.call(find_excess_homogeneous_pixels, sample)
    if is_excess.mean() > _MIN_LOGGED_HOMOGENEOUS_FRACTION:
        runtime.logger.info(
            f"Water, cloud or another homogeneous surface makes up {is_excess.mean():.0%} of the "
            "scene, and is subsampled for the fit."
        )
    return is_excess
