"""Radiometric normalisation: the gain of each scene of a mosaic, relative to the first.

A wrong gain is worse than none, since it confuses classes such as dark and bright soil. A gain
therefore needs an overlap between two scenes, or several land-cover classes that agree on it.

A gain is a scene's brightness over another's. The anchor is the scene with which a scene is
compared by its spectra, if it has no usable overlap with an earlier one.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..engine.mosaic import MosaicMember, create_mosaic
from ..methods.gain_adjustment import (
    LogRatio,
    ScenePair,
    adjust_gains,
    compare_interiors,
    find_first_scenes,
)
from ..model.window import PixelWindow
from ..runtime.errors import BandfoldError
from ..runtime.execution import Runtime
from .resampling import fit_reference_spectra
from .scene_statistics import SceneStatistics

MIN_SCENE_PIXEL_COUNT = 2000  # a smaller scene's statistics are unreliable
# An overlap is sampled in square windows, one batch at a time, until enough pixels are valid.
_WINDOW_SIDE_PIXELS = 32
_WINDOWS_PER_BATCH = 24
_MAX_BATCH_COUNT = 10
_MAX_PAIRS_PER_SCENE = 4  # with earlier scenes, the largest overlaps first
_MIN_OVERLAP_PIXELS = 50
_MIN_OVERLAP_ERROR = 0.0025  # the standard error of a natural logarithm of a brightness ratio
_MAX_OVERLAP_ANGLE_RADIANS = 0.1  # between a pixel's two spectra
_INTERIOR_PERCENTILES = (20, 80)  # of the rows and of the columns
_INTERIOR_PIXEL_COUNT = 1500
_MAX_SAME_SHAPE_GAIN = 20  # between spectra of one shape; a larger gain implies other units
_MAX_SAME_UNIT_GAIN = 100  # the same bound for spectra of any shape
_MATCHED_PIXEL_COUNT = 10_000  # at most this many spectra are matched with the anchor's


@dataclass(frozen=True, kw_only=True)
class _SceneRecord:
    member: MosaicMember
    band_indices: np.ndarray
    interior_spectra: np.ndarray  # (pixels, bands) in physical units
    anchor_index: int  # of the scene to compare with, if this one overlaps no earlier one
    anchor_gain: float | None  # relative to that scene; None without evidence


class GainEstimator:
    """Collects the evidence on the gains of a mosaic's scenes, and solves for all together."""

    def __init__(self) -> None:
        self._records: list[_SceneRecord] = []
        self._pairs: list[ScenePair] = []
        self._anchor: SceneStatistics | None = None
        self._anchor_index = 0

    def add_scene(
        self, member: MosaicMember, statistics: SceneStatistics, runtime: Runtime
    ) -> None:
        """Compare the next scene with the earlier ones; raise if its units cannot be converted."""
        record = _SceneRecord(
            member=member,
            band_indices=statistics.bands.indices,
            interior_spectra=_sample_interior(statistics),
            anchor_index=self._anchor_index,
            anchor_gain=None,
        )
        pairs = self._measure_pairs(record, runtime.without_progress())
        if self._anchor and not pairs:
            anchor_gain = runtime.call(_estimate_spectral_gain, self._anchor, statistics)
            record = replace(record, anchor_gain=anchor_gain)
        # The anchor is the first scene with enough pixels, or the first scene until there is one.
        is_large = _count_pixels(statistics) >= MIN_SCENE_PIXEL_COUNT
        if not self._anchor or (is_large and _count_pixels(self._anchor) < MIN_SCENE_PIXEL_COUNT):
            self._anchor = statistics
            self._anchor_index = len(self._records)
        self._pairs += pairs
        self._records.append(record)

    def solve_gains(self) -> list[float]:
        """Return each scene's gain, relative to the first scene."""
        scene_count = len(self._records)
        relative_gains = np.exp(adjust_gains(self._pairs, scene_count))
        first_indices = find_first_scenes(self._pairs, scene_count)
        gains = [1.0]
        for index, record in enumerate(self._records[1:], 1):
            if first_indices[index] != index:
                gains.append(gains[first_indices[index]] * float(relative_gains[index]))
            elif record.anchor_gain is None:  # no evidence: assume only the anchor's units
                gains.append(_round_to_power_of_ten(gains[record.anchor_index]))
            else:
                gains.append(gains[record.anchor_index] * record.anchor_gain)
        return gains

    def _measure_pairs(self, record: _SceneRecord, runtime: Runtime) -> list[ScenePair]:
        region = record.member.grid_mapping.region
        overlap_sizes = [
            region.intersect(earlier.member.grid_mapping.region).pixel_count
            for earlier in self._records
        ]
        pairs: list[ScenePair] = []
        for index in np.argsort(overlap_sizes)[::-1].tolist():
            if not overlap_sizes[index] or len(pairs) == _MAX_PAIRS_PER_SCENE:
                break
            earlier = self._records[index]
            bands, earlier_columns, columns = np.intersect1d(
                earlier.band_indices, record.band_indices, return_indices=True
            )
            overlap_ratio = _measure_overlap(earlier.member, record.member, bands, runtime)
            if overlap_ratio is None:
                continue
            interior_ratio = runtime.call(
                compare_interiors,
                earlier.interior_spectra[:, earlier_columns],
                record.interior_spectra[:, columns],
            )
            pair = ScenePair(
                first_index=index,
                second_index=len(self._records),
                centre_offset=_get_centre(record.member) - _get_centre(earlier.member),
                overlap_ratio=overlap_ratio,
                interior_ratio=interior_ratio,
            )
            pairs.append(pair)
        return pairs


def require_same_units(first: SceneStatistics, second: SceneStatistics) -> None:
    """Refuse two scenes whose values differ by more than any illumination can explain."""
    ratio = _compute_brightness_ratio(first, second)
    if not 1 / _MAX_SAME_UNIT_GAIN < ratio < _MAX_SAME_UNIT_GAIN:
        raise BandfoldError(
            f"The values of {second.scene.name} are about {ratio:.2g} times those of "
            f"{first.scene.name}, so they are in other units; rescale it, or set its scale factor."
        )


def _count_pixels(statistics: SceneStatistics) -> int:
    return len(statistics.sample.rows)


def _get_centre(member: MosaicMember) -> np.ndarray:
    window = member.grid_mapping.region.bounding_window
    return np.array([window.top + window.bottom, window.left + window.right]) / 2


def _round_to_power_of_ten(gain: float) -> float:
    return float(10 ** np.round(np.log10(gain)))


def _compute_brightness_ratio(first: SceneStatistics, second: SceneStatistics) -> float:
    """Return the mean absolute upper scaling limit of the bands of `second` over `first`'s."""
    return float(np.abs(second.bands.highs).mean() / np.abs(first.bands.highs).mean())


def _sample_interior(statistics: SceneStatistics) -> np.ndarray:
    """Return (pixels, bands) spectra in physical units, from the central rows and columns."""
    positions = statistics.sample.positions
    lows, highs = np.percentile(positions, _INTERIOR_PERCENTILES, axis=0)
    indices = np.flatnonzero(((positions >= lows) & (positions <= highs)).all(axis=1))
    indices = np.random.default_rng(0).permutation(indices)[:_INTERIOR_PIXEL_COUNT]
    return statistics.bands.unscale_spectra(statistics.sample.spectra[indices]).astype(np.float32)


def _measure_overlap(
    first: MosaicMember, second: MosaicMember, bands: np.ndarray, runtime: Runtime
) -> LogRatio | None:
    """Return the log brightness ratio of `second` to `first`; None if the overlap is too small."""
    if not len(bands):
        return None
    first_scene = create_mosaic([first])
    second_scene = create_mosaic([second])

    def read_log_ratios(window: PixelWindow) -> np.ndarray:
        with (
            first_scene.open_reader(bands) as first_reader,
            second_scene.open_reader(bands) as second_reader,
        ):
            first_values, is_in_first = first_reader.read_window(window)
            second_values, is_in_second = second_reader.read_window(window)
        spectra = np.array([first_values, second_values], float)[:, is_in_first & is_in_second]
        spectra[:, np.isnan(spectra).any(axis=0)] = 0
        norms = np.linalg.norm(spectra, axis=2) + 1e-30
        cosines = spectra.prod(axis=0).sum(axis=1) / norms.prod(axis=0)
        # Exclude pixels that changed between the acquisitions, by cloud or harvest for example.
        is_unchanged = cosines > np.cos(_MAX_OVERLAP_ANGLE_RADIANS)
        return np.log(norms[1] / norms[0])[is_unchanged]

    # Oblique flight lines have data in only a part of the overlap of their bounds.
    windows = first_scene.region.intersect(second_scene.region).split_into_tiles(
        _WINDOW_SIDE_PIXELS, _WINDOW_SIDE_PIXELS
    )
    order = np.random.default_rng(0).permutation(len(windows))
    order = order[: _MAX_BATCH_COUNT * _WINDOWS_PER_BATCH]
    ratios = np.empty(0)
    for start in range(0, len(order), _WINDOWS_PER_BATCH):
        batch = [windows[index] for index in order[start : start + _WINDOWS_PER_BATCH]]
        ratios = np.concatenate([ratios, *runtime.map(read_log_ratios, batch)])
        if len(ratios) > _WINDOWS_PER_BATCH * _WINDOW_SIDE_PIXELS**2 / 4:
            break
    if len(ratios) < _MIN_OVERLAP_PIXELS:
        return None
    median = float(np.median(ratios))
    # For normal data, the standard error of a median is about 2 median absolute deviations / √n.
    error = 2 * float(np.median(np.abs(ratios - median))) / len(ratios) ** 0.5
    return LogRatio(value=median, standard_error=max(error, _MIN_OVERLAP_ERROR))


def _estimate_spectral_gain(anchor: SceneStatistics, other: SceneStatistics) -> float | None:
    """Return the gain of `other` over `anchor`, from spectra of equal shape, if that is clear."""
    _, anchor_columns, other_columns = np.intersect1d(
        anchor.bands.indices, other.bands.indices, return_indices=True
    )
    if len(anchor_columns) < 2:
        return None
    is_large = min(_count_pixels(anchor), _count_pixels(other)) >= MIN_SCENE_PIXEL_COUNT
    if (
        not is_large
        and 1 / _MAX_SAME_SHAPE_GAIN
        < _compute_brightness_ratio(anchor, other)
        < _MAX_SAME_SHAPE_GAIN
    ):
        return None
    stride = _count_pixels(other) // _MATCHED_PIXEL_COUNT + 1
    spectra = other.bands.unscale_spectra(other.sample.spectra[::stride])[:, other_columns]
    anchor_sample = replace(anchor.sample, spectra=anchor.sample.spectra[:, anchor_columns])
    references = fit_reference_spectra(anchor_sample, anchor.bands.select_bands(anchor_columns))
    gain, _ = references.estimate_gain(spectra)
    if gain != 1 and is_large and references.is_gain_consistent(spectra, gain):
        return gain
    if not 1 / _MAX_SAME_SHAPE_GAIN < gain < _MAX_SAME_SHAPE_GAIN:
        return _round_to_power_of_ten(gain)
    require_same_units(anchor, other)
    return None
