"""Sampling a scene, with the automatic corrections that decide which values are data."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from ..engine.scaling import MIN_HYPERSPECTRAL_BAND_COUNT, FillRule
from ..engine.scene import Scene
from ..methods.black_regions import MIN_CLIPPED_FRACTION, find_clipped_pixels
from ..parameters.choices import Correction
from ..runtime.execution import Runtime
from .black_border import mask_black_border
from .invalid_values import mask_invalid_values
from .sampling import RawSample, read_sample

_MIN_CLIPPED_PIXEL_COUNT = 5
_BAND_PROBE_PIXEL_COUNT = 1000  # that are checked for bands that are always 0


def restrict_fill_rule(scene: Scene, corrections: Collection[Correction]) -> Scene:
    """Return `scene` with only those kinds of undeclared fill that `corrections` allow."""
    fill_rule = FillRule(
        is_constant_fill=scene.fill_rule.is_constant_fill
        and Correction.INVALID_VALUES in corrections,
        is_black_fill=scene.fill_rule.is_black_fill and Correction.BLACK_BORDER in corrections,
    )
    return replace(scene, fill_rule=fill_rule)


def read_corrected_sample(
    scene: Scene,
    bands: np.ndarray,
    *,
    pixel_count: int,
    seed: int,
    corrections: Collection[Correction],
    runtime: Runtime,
) -> tuple[Scene, RawSample]:
    """Return `scene` with its black border and invalid values masked, and a sample of it.

    Only the given `corrections` run. The sample has about `pixel_count` pixels in `bands`.
    """
    if scene.provenance.step_names:  # a feature raster declares its no-data
        return scene, read_sample(scene, bands, pixel_count, seed, runtime)
    scene = restrict_fill_rule(scene, corrections)
    # In a few bands of 8 bits, any shadow can be black.
    has_low_precision = (
        scene.layout.dtype.itemsize == 1 and len(bands) < MIN_HYPERSPECTRAL_BAND_COUNT
    )
    if scene.fill_rule.is_black_fill and has_low_precision:
        scene = _keep_black_data(scene, bands, mask_abrupt_regions=False, runtime=runtime)
    sample = read_sample(scene, bands, pixel_count, seed, runtime)
    is_clipped = _find_clipped_neighbours(sample)
    if is_clipped.sum() >= _MIN_CLIPPED_PIXEL_COUNT:
        has_abrupt_regions = is_clipped.mean() < 1 - MIN_CLIPPED_FRACTION
        scene = _keep_black_data(
            scene, bands, mask_abrupt_regions=has_abrupt_regions, runtime=runtime
        )
        sample = read_sample(scene, bands, pixel_count, seed, runtime.without_progress())
    scene = _record_fill(scene, sample)
    if Correction.INVALID_VALUES in corrections:
        scene = runtime.call(mask_invalid_values, scene, bands, sample)
    return scene, sample


def _find_clipped_neighbours(sample: RawSample) -> np.ndarray:
    """Return, for each sampled pixel beside black fill, whether its values are clipped at 0."""
    neighbour_values = sample.values[sample.is_adjacent_to_black]
    if not len(neighbour_values):
        return np.zeros(0, bool)
    is_used_band = sample.values[:: len(sample.values) // _BAND_PROBE_PIXEL_COUNT + 1].any(axis=0)
    return find_clipped_pixels(neighbour_values[:, is_used_band])


def _keep_black_data(
    scene: Scene, bands: np.ndarray, *, mask_abrupt_regions: bool, runtime: Runtime
) -> Scene:
    """Return `scene` with black pixels treated as data, except for its border."""
    scene = replace(scene, fill_rule=replace(scene.fill_rule, is_black_fill=False))
    return mask_black_border(
        scene, bands, mask_abrupt_regions=mask_abrupt_regions, runtime=runtime.without_progress()
    )


def _record_fill(scene: Scene, sample: RawSample) -> Scene:
    total_count = len(sample.values) + sample.black_fill_count + sample.constant_fill_count
    for correction, count, condition in (
        (Correction.BLACK_BORDER, sample.black_fill_count, "are 0 in all bands"),
        (Correction.INVALID_VALUES, sample.constant_fill_count, "have one value in all bands"),
    ):
        if count:
            scene = scene.with_correction(
                correction,
                f"Pixels that {condition} are no-data: {count:,} of {total_count:,} sampled ones.",
            )
    return scene
