"""Mosaicking MORE_SCENES: each scene is corrected separately, and normalised to the first."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import islice

import numpy as np

from ..engine.mosaic import MosaicMember, create_grid_mappings, create_mosaic
from ..engine.scene import NoValidPixelError, Scene
from ..model.bands import format_band_ranges
from ..model.window import PixelWindow
from ..parameters.choices import Correction
from ..parameters.common import PreprocessingParameters
from ..runtime.execution import Runtime
from ..runtime.logger import Logger
from .band_matching import match_bands_to_first_scene, resample_to_first_scene
from .radiometric_normalization import MIN_SCENE_PIXEL_COUNT, GainEstimator, require_same_units
from .sampling import iterate_region_windows
from .scene_statistics import SceneStatistics, compute_scene_statistics

_VISIBILITY_WINDOW_COUNT = 48
_VISIBILITY_BAND_COUNT = 12
_MOSTLY_HIDDEN_FRACTION = 0.9
_MIN_LOGGED_HIDDEN_FRACTION = 0.005


def mosaic_scenes(
    scenes: Sequence[Scene], parameters: PreprocessingParameters, runtime: Runtime
) -> Scene:
    """Return the mosaic of `scenes`. The first is INPUT, which defines the bands and the gain."""
    first_scene = scenes[0]
    # Resampling needs statistics of all bands of the first scene. They are cached, and are reused
    # below unless a parameter such as SKIP is set.
    silent_runtime = runtime.without_progress().without_logging()
    get_first_statistics = cache(
        partial(compute_scene_statistics, first_scene, runtime=silent_runtime)
    )
    all_band_parameters = PreprocessingParameters(corrections=parameters.corrections)
    aligned_scenes = [first_scene]
    for scene in scenes[1:]:
        resampled_scene = resample_to_first_scene(
            scene,
            first_scene,
            get_first_statistics,
            all_band_parameters,
            runtime.without_progress(),
        )
        aligned_scenes.append(match_bands_to_first_scene(resampled_scene, first_scene))

    member_parameters = replace(
        all_band_parameters,
        bands=parameters.bands,
        skip=parameters.skip,
        scaling=parameters.scaling,
        seed=parameters.seed,
    )
    should_normalise = (
        Correction.RADIOMETRIC_NORMALISATION in parameters.corrections
        and not first_scene.provenance.step_names
    )
    estimator = GainEstimator()
    members: list[MosaicMember] = []
    reference_statistics = None
    hidden_scene_count = 0
    mapped_scenes = list(zip(aligned_scenes, create_grid_mappings(aligned_scenes), strict=True))
    for (scene, grid_mapping), scene_runtime in runtime.iterate(mapped_scenes):
        try:
            if scene is first_scene:
                statistics = get_first_statistics(member_parameters)
            else:
                statistics = compute_scene_statistics(
                    scene, member_parameters, scene_runtime.without_logging()
                )
        except NoValidPixelError:
            runtime.logger.warn(f"{scene.name} has no valid pixel, so it adds nothing to the map.")
            continue
        if reference_statistics is None:
            reference_statistics = statistics
        member = MosaicMember(
            scene=_select_member_scene(scene, statistics), grid_mapping=grid_mapping
        )
        if should_normalise:
            estimator.add_scene(member, statistics, scene_runtime)
        else:
            require_same_units(reference_statistics, statistics)
        hidden_fraction = _estimate_hidden_fraction(
            members, member, statistics.bands.indices, scene_runtime
        )
        if hidden_fraction >= _MOSTLY_HIDDEN_FRACTION:
            hidden_scene_count += 1
        members.append(member)
        _log_member(member, members[0].scene, hidden_fraction, runtime.logger)
    if not members:
        raise NoValidPixelError(has_mask=False)

    if should_normalise:
        gains = runtime.call(estimator.solve_gains)
        members = [
            _apply_gain(member, gain, members[0].scene.name)
            for member, gain in zip(members, gains, strict=True)
        ]
    mosaic = create_mosaic(members)
    _log_mosaic(mosaic, len(members), hidden_scene_count, runtime.logger)
    return mosaic


def _select_member_scene(scene: Scene, statistics: SceneStatistics) -> Scene:
    """Return the corrected `scene`, with only those corrections that its size makes reliable."""
    if len(statistics.sample.rows) >= MIN_SCENE_PIXEL_COUNT:
        is_unusable = np.isin(np.arange(scene.band_count), list(statistics.excluded_bands))
        return replace(statistics.scene, bad_band_mask=scene.bad_band_mask | is_unusable)
    # A small scene gives false invalid values; the statistics of the mosaic detect the real ones.
    return replace(statistics.scene, nodata_ranges=scene.nodata_ranges).without_correction(
        Correction.INVALID_VALUES
    )


def _apply_gain(member: MosaicMember, gain: float, first_name: str) -> MosaicMember:
    if gain == 1:
        return member
    scene = member.scene.with_correction(
        Correction.RADIOMETRIC_NORMALISATION,
        f"Divided by its radiometric gain, which is {gain:.3g} times that of {first_name}.",
    )
    return replace(member, scene=scene, gain=gain)


def _estimate_hidden_fraction(
    earlier_members: Sequence[MosaicMember],
    member: MosaicMember,
    bands: np.ndarray,
    runtime: Runtime,
) -> float:
    """Return the fraction of `member`'s valid pixels at which one of `earlier_members` has data."""
    region = member.grid_mapping.region
    overlapping_members = [
        other for other in earlier_members if other.grid_mapping.region.intersect(region).windows
    ]
    if not overlapping_members:
        return 0.0
    member_scene = create_mosaic([member])
    earlier_scene = create_mosaic(overlapping_members)
    bands = bands[:: max(len(bands) // _VISIBILITY_BAND_COUNT, 1)]

    def count_pixels(window: PixelWindow) -> tuple[int, int]:
        with (
            member_scene.open_reader(bands) as reader,
            earlier_scene.open_reader(bands) as earlier_reader,
        ):
            _, is_valid = reader.read_window(window)
            _, is_covered = earlier_reader.read_window(window)
            return int(is_valid.sum()), int(np.sum(is_valid & is_covered))

    windows = list(islice(iterate_region_windows(region, seed=0), _VISIBILITY_WINDOW_COUNT))
    window_counts = list(runtime.without_progress().map(count_pixels, windows))
    valid_count, hidden_count = np.sum(window_counts, axis=0)
    return float(hidden_count / max(valid_count, 1))


def _log_member(
    member: MosaicMember, first_scene: Scene, hidden_fraction: float, logger: Logger
) -> None:
    scene = member.scene
    message = f"About {hidden_fraction:.0%} of {scene.name} is hidden by earlier scenes."
    if hidden_fraction >= _MOSTLY_HIDDEN_FRACTION:
        logger.warn(
            f"{message} In an overlap, the first scene with data is mapped; to map another date of "
            "the same ground, save a model and apply it."
        )
    elif hidden_fraction >= _MIN_LOGGED_HIDDEN_FRACTION:
        logger.info(message)
    if not member.grid_mapping.pixel_offset:
        logger.info(f"{scene.name} lies on another grid, and is read by the nearest neighbour.")
    missing_bands = np.flatnonzero(scene.bad_band_mask & ~first_scene.bad_band_mask)
    if len(missing_bands):
        logger.info(
            f"Bands that {scene.name} lacks or has no data in, left out of all scenes: "
            f"{format_band_ranges(missing_bands + 1)}."
        )


def _log_mosaic(mosaic: Scene, scene_count: int, hidden_scene_count: int, logger: Logger) -> None:
    size = f"{mosaic.region.pixel_count:,} pixels"
    if hidden_scene_count:
        visible_count = scene_count - hidden_scene_count
        logger.info(f"The mosaic of {size} shows {visible_count} of the {scene_count} scenes.")
    else:
        logger.info(f"{scene_count} scenes are mapped as one, in {size}.")
