"""Ancillary rasters (EXTRA), such as a DEM: their value ranges, and matching them to a model."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import PurePath

import numpy as np

from ..engine.scene import AncillaryRaster, Scene
from ..methods.sample import Sample
from ..model.bands import AncillaryBand
from ..model.legend import normalise_class_name
from ..model.window import PixelWindow
from ..runtime.errors import BandfoldError
from ..runtime.execution import Runtime
from .context import FitContext

_MAX_SPAN_RATIO = 3  # a larger ratio of ranges suggests feet for metres, or another variable
_RANGE_PERCENTILES = (1, 99)


def _measure_ancillary_bands(
    scene: Scene, sample: Sample, runtime: Runtime
) -> tuple[AncillaryBand, ...]:
    if not scene.ancillary_rasters:
        return ()
    windows = [
        PixelWindow.from_pixels(sample.rows[pixel_indices], sample.columns[pixel_indices])
        for pixel_indices in sample.split_by_window()
    ]
    bands = []
    for raster in scene.ancillary_rasters:
        for values in np.vstack(list(runtime.map(raster.read_window, windows))).T:
            valid_values = values[~np.isnan(values)]
            low, high = (
                np.percentile(valid_values, _RANGE_PERCENTILES) if len(valid_values) else (0, 0)
            )
            bands.append(AncillaryBand(name=raster.name, low=float(low), high=float(high)))
    return tuple(bands)


def get_ancillary_bands(context: FitContext) -> tuple[AncillaryBand, ...]:
    """Return each band of EXTRA, with its 1st and 99th percentiles in the sample's windows."""
    return context.cache.get_or_compute(
        _measure_ancillary_bands,
        scene=context.scene,
        sample=context.sample,
        runtime=context.runtime.without_progress(),
    )


def match_ancillary_rasters(
    expected_bands: Sequence[AncillaryBand], scene: Scene, sample: Sample, runtime: Runtime
) -> Scene:
    """Return `scene` with its EXTRA rasters in the order of a model's `expected_bands`.

    Rasters are matched by name, and otherwise by position. Missing rasters are refused, and so are
    rasters whose value ranges show that they are in another order.
    """
    expected_names = ", ".join(dict.fromkeys(band.name for band in expected_bands))
    if scene.ancillary_band_count != len(expected_bands):
        if not expected_bands:
            raise BandfoldError(
                "The model was fitted without EXTRA; leave that empty, or fit a model with it."
            )
        raise BandfoldError(
            f"The model was fitted with {expected_names} as EXTRA, in {len(expected_bands)} "
            f"band(s), and got {scene.ancillary_band_count}; give such rasters for this scene."
        )
    rasters = _order_by_name(expected_bands, scene.ancillary_rasters)
    if rasters != scene.ancillary_rasters:
        runtime.logger.info(
            f"EXTRA is matched by name: {', '.join(raster.name for raster in rasters)} for the "
            f"model's {expected_names}."
        )
    scene = replace(scene, ancillary_rasters=rasters)
    actual_bands = _measure_ancillary_bands(scene, sample, runtime)
    band_pairs = list(zip(expected_bands, actual_bands, strict=True))
    mismatches = [pair for pair in band_pairs if not _has_similar_range(*pair)]
    for expected, actual in mismatches:
        message = (
            f"{actual.name} runs from {actual.low:.4g} to {actual.high:.4g}, but the model was "
            f"fitted on {expected.name}, from {expected.low:.4g} to {expected.high:.4g}."
        )
        is_exchanged = any(
            _has_similar_range(expected, other_actual)
            and _has_similar_range(other_expected, actual)
            for other_expected, other_actual in mismatches
        )
        if is_exchanged:
            raise BandfoldError(f"{message} Give EXTRA in the model's order: {expected_names}.")
        if _is_out_of_range(expected, actual):
            runtime.logger.warn(f"{message} Its values are not used; check the units of EXTRA.")
            rasters = tuple(
                _create_nodata_raster(raster) if raster.name == actual.name else raster
                for raster in rasters
            )
        else:
            runtime.logger.warn(f"{message} Check the order and the units of EXTRA.")
    return replace(scene, ancillary_rasters=rasters)


def _has_similar_range(expected: AncillaryBand, actual: AncillaryBand) -> bool:
    smaller_span, larger_span = sorted([expected.high - expected.low, actual.high - actual.low])
    overlaps = actual.low <= expected.high and actual.high >= expected.low
    return overlaps and larger_span <= _MAX_SPAN_RATIO * smaller_span


def _is_out_of_range(expected: AncillaryBand, actual: AncillaryBand) -> bool:
    """Return whether the middle of the actual range lies far outside the fitted one."""
    expected_span = expected.high - expected.low
    middle = (actual.low + actual.high) / 2
    margin = expected_span / 2
    return expected_span > 0 and not expected.low - margin <= middle <= expected.high + margin


def _read_nodata(band_count: int, window: PixelWindow) -> np.ndarray:
    return np.full((window.pixel_count, band_count), np.nan, np.float32)


def _create_nodata_raster(raster: AncillaryRaster) -> AncillaryRaster:
    return replace(raster, read_window=partial(_read_nodata, raster.band_count))


def _get_stem_key(name: str) -> set[str]:
    return {normalise_class_name(PurePath(name).stem)}


def _split_words(name: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]{2,}", normalise_class_name(PurePath(name).stem)))


def _order_by_name(
    expected_bands: Sequence[AncillaryBand], rasters: Sequence[AncillaryRaster]
) -> tuple[AncillaryRaster, ...]:
    """Match whole names first, and then words, as in site1_height.tif and site2_height.tif."""
    band_names = [band.name for band in expected_bands]
    groups = [(name, len(list(repeats))) for name, repeats in groupby(band_names)]
    if len(groups) != len(rasters):
        return tuple(rasters)
    matches: dict[int, int] = {}  # the index of a raster, by the index of its group
    key_functions: list[Callable[[str], set[str]]] = [_get_stem_key, _split_words]
    for get_keys in key_functions:
        is_match = np.zeros((len(groups), len(rasters)), bool)
        keys_by_group = [get_keys(name) for name, _ in groups]
        for group_index, (_, band_count) in enumerate(groups):
            other_keys = keys_by_group[:group_index] + keys_by_group[group_index + 1 :]
            distinct_keys = keys_by_group[group_index].difference(*other_keys)
            is_match[group_index] = [
                raster.band_count == band_count and bool(distinct_keys & get_keys(raster.name))
                for raster in rasters
            ]
        is_unique = (is_match.sum(axis=0) == 1) & (is_match.sum(axis=1, keepdims=True) == 1)
        for group_index, raster_index in np.argwhere(is_match & is_unique).tolist():
            if group_index not in matches and raster_index not in matches.values():
                matches[group_index] = raster_index
    unmatched = [raster for index, raster in enumerate(rasters) if index not in matches.values()]
    ordered_rasters = []
    for group_index in range(len(groups)):
        if group_index in matches:
            ordered_rasters.append(rasters[matches[group_index]])
        else:
            ordered_rasters.append(unmatched.pop(0))
    return tuple(ordered_rasters)
