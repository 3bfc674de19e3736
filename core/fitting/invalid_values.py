"""Marking saturated, dead and fill values in single bands as no-data."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import ndimage

from ..engine.scene import Scene
from ..methods.sentinel_values import MIN_REPEAT_COUNT, find_sentinel_values
from ..model.window import PixelWindow
from ..parameters.choices import Correction
from .sampling import RawSample

_MAX_PIXEL_COUNT = 10_000
_DARK_PERCENTILE = 5
_MIN_WATER_FRACTION = 0.25  # of the pixels with a run of zeros
_PROBE_COUNT = 12
_PROBE_RADIUS_PIXELS = 32  # two detectors' footprints differ by less


def mask_invalid_values(scene: Scene, bands: np.ndarray, sample: RawSample) -> Scene:
    """Return `scene` with the invalid values that `sample` shows in `bands` added to no-data."""
    pixel_indices = np.random.default_rng(0).permutation(len(sample.values))[:_MAX_PIXEL_COUNT]
    pixel_indices.sort()
    stored_values = sample.values[pixel_indices]
    values = stored_values.astype(np.result_type(stored_values, np.float32))
    is_declared = scene.nodata_ranges.select_bands(bands).compute_nodata_mask(stored_values)
    if is_declared is not None:
        values[is_declared] = np.nan
    invalid_values = find_sentinel_values(values)
    is_suspect_zero = (values == 0) & (invalid_values == 0).any(axis=0)
    positions = np.column_stack([sample.rows, sample.columns])[pixel_indices]
    is_water_band = _find_water_bands(scene, bands, values, positions, is_suspect_zero)
    invalid_values[(invalid_values == 0) & is_water_band] = np.nan
    invalid_values = invalid_values[~np.isnan(invalid_values).all(axis=1)]

    scene = replace(scene, nodata_ranges=scene.nodata_ranges.with_values(bands, invalid_values))
    is_affected = np.zeros(len(values), bool)
    observed_values = []
    for band_values in invalid_values:
        is_invalid = values == band_values.astype(values.dtype)
        if is_invalid.any():
            is_affected |= is_invalid.any(axis=1)
            observed_values.append(f"{np.nanmax(band_values):g}")
    if not observed_values:
        return scene
    return scene.with_correction(
        Correction.INVALID_VALUES,
        f"{100 * is_affected.mean():.2g}% of the sampled pixels have saturated, dead or fill "
        f"values ({', '.join(observed_values)}), treated as NoData in their bands.",
    )


def _find_water_bands(
    scene: Scene,
    bands: np.ndarray,
    values: np.ndarray,
    positions: np.ndarray,
    is_suspect_zero: np.ndarray,
) -> np.ndarray:
    """Return a (bands,) mask of the bands whose zeros are measurements of water.

    Water is 0 in a run of bands, or in the last. So is the strip beyond one detector's footprint,
    but that has ordinary values in the other bands, and lies along the edge of the data.
    """
    is_padded_zero = np.pad(values == 0, ((0, 0), (1, 1)), constant_values=((0, 0), (0, 1)))
    is_in_run = is_suspect_zero & (is_padded_zero[:, :-2] | is_padded_zero[:, 2:])
    has_run = is_in_run.any(axis=1)
    empty_mask = np.zeros(len(bands), bool)
    if has_run.sum() < MIN_REPEAT_COUNT or has_run.all():
        return empty_mask
    is_water = _compute_dark_fraction(values, is_in_run) >= _MIN_WATER_FRACTION
    if not is_water:
        band_index = int(is_in_run.sum(axis=0).argmax())
        candidates = positions[is_in_run[:, band_index]]
        probes = candidates[:: -(-len(candidates) // _PROBE_COUNT)]
        is_interior = [_is_interior_region(scene, bands, band_index, probe) for probe in probes]
        is_water = float(np.mean(is_interior)) >= _MIN_WATER_FRACTION
    if not is_water:
        return empty_mask
    return is_in_run.sum(axis=0) > _MIN_WATER_FRACTION * is_suspect_zero.sum(axis=0)


def _compute_dark_fraction(values: np.ndarray, is_in_run: np.ndarray) -> float:
    """Return the fraction of pixels with a run of zeros that are dark in the band before it."""
    has_run = is_in_run.any(axis=1)
    previous_bands = is_in_run[has_run].argmax(axis=1) - 1
    previous_values = values[has_run][np.arange(len(previous_bands)), previous_bands]
    dark_levels = np.percentile(np.nan_to_num(values[~has_run]), _DARK_PERCENTILE, axis=0)
    return float(np.mean((previous_bands >= 0) & (previous_values < dark_levels[previous_bands])))


def _is_interior_region(
    scene: Scene, bands: np.ndarray, band_index: int, position: np.ndarray
) -> bool:
    """Return whether the zeros at `position` form an area that does not reach the data's edge."""
    row, column = position.tolist()
    window = PixelWindow(top=row, bottom=row + 1, left=column, right=column + 1).pad(
        _PROBE_RADIUS_PIXELS
    )
    clipped_window = window.intersect(scene.grid.window)
    with scene.open_bands(bands) as read_window:
        values, is_unmasked = read_window(clipped_window)
    is_valid = np.zeros(window.shape, bool)
    is_valid[clipped_window.to_slices(window)] = (
        is_unmasked & scene.compute_valid_mask(bands, values)
    ).reshape(clipped_window.shape)
    is_zero = np.zeros(window.shape, bool)
    is_zero[clipped_window.to_slices(window)] = (values[:, band_index] == 0).reshape(
        clipped_window.shape
    )
    labels, _ = ndimage.label(is_zero & is_valid)
    region = labels == labels[_PROBE_RADIUS_PIXELS, _PROBE_RADIUS_PIXELS]
    is_area = ndimage.binary_erosion(region, np.ones((3, 3), bool)).any()
    return bool(is_area and is_valid[ndimage.binary_dilation(region)].all())
