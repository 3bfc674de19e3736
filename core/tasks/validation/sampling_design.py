"""Stratified random sampling of a class map, with its classes as the strata."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ...engine.areas import PixelAreas
from ...engine.grid import Grid
from ...engine.labels import UNLABELLED, Labels
from ...methods.sample import compute_random_keys
from ...methods.validation.folds import rank_within_groups
from ...methods.validation.stratified import compute_effective_size_factors, compute_score_interval
from ...model.window import PixelWindow
from ...parameters.inputs import DESIGN_FIELDS
from ...parameters.limits import MAX_VALIDATION_POINTS
from ...runtime.errors import BandfoldError
from ...runtime.execution import Runtime

ASSUMED_ACCURACY = 0.8  # of the map, for the expected margin of error

_BISECTION_ITERATION_COUNT = 100
# For a sample of n pixels, about `factor * n + margin` candidates pass the threshold on the keys.
_CANDIDATE_FACTOR = 8
_CANDIDATE_MARGIN = 100
_MIN_AREA = 1e-300  # avoids a division by zero
# A table of candidates has the columns class, key, row and column.
_CANDIDATE_CLASS = 0
_CANDIDATE_KEY = 1
_CANDIDATE_POSITION = slice(2, 4)
_CANDIDATE_COLUMN_COUNT = 4


@dataclass(frozen=True, kw_only=True)
class DesignStrata:
    """The strata that the fields of a layer of sample points describe."""

    point_strata: np.ndarray  # (points,): the stratum's index; -1 for a point that was added later
    pixel_counts: np.ndarray  # (strata,): the size of the stratum
    sample_sizes: np.ndarray  # (strata,): the number of points that were drawn


@dataclass(frozen=True, kw_only=True)
class StratifiedDesign:
    """The sampling design as (points,) arrays: the `DESIGN_FIELDS` of a layer of sample points."""

    stratum: np.ndarray  # numbered in a random order, so that it does not reveal the mapped class
    weight: np.ndarray  # the number of pixels that the point represents
    stratum_sample_size: np.ndarray  # recorded so that deleted points can be detected

    @classmethod
    def from_attributes(cls, attributes: Mapping[str, Sequence[Any]]) -> StratifiedDesign | None:
        """Return the design in a layer's `attributes`, or None. A point added later gets NaN."""
        values_by_field = {name.casefold(): values for name, values in attributes.items()}
        try:
            table = np.array([values_by_field[name] for name in DESIGN_FIELDS], float)
        except (KeyError, TypeError, ValueError):
            return None
        strata, weights, sample_sizes = table
        is_in_sample = np.isfinite(table).all(axis=0) & (weights > 0) & (sample_sizes > 0)
        if not is_in_sample.any():
            return None
        return cls(
            stratum=np.where(is_in_sample, strata, np.nan),
            weight=np.where(is_in_sample, weights, np.nan),
            stratum_sample_size=np.where(is_in_sample, sample_sizes, np.nan),
        )

    def to_attributes(self) -> dict[str, np.ndarray]:
        """Return the arrays by their names in `DESIGN_FIELDS`."""
        columns = (self.stratum, self.weight, self.stratum_sample_size)
        return dict(zip(DESIGN_FIELDS, columns, strict=True))

    def compute_strata(self) -> DesignStrata:
        """Return the strata, which are the distinct combinations of the three fields."""
        is_in_sample = ~np.isnan(self.weight)
        table = np.column_stack([self.stratum, self.weight, self.stratum_sample_size])
        unique_rows, inverse = np.unique(table[is_in_sample], axis=0, return_inverse=True)
        point_strata = np.full(len(self.weight), -1)
        point_strata[is_in_sample] = inverse.ravel()
        _, weights, sample_sizes = unique_rows.T
        return DesignStrata(
            point_strata=point_strata,
            pixel_counts=weights * sample_sizes,
            sample_sizes=sample_sizes,
        )


@dataclass(frozen=True, kw_only=True)
class ValidationSample:
    """A stratified random sample of pixels, in a random order."""

    positions: np.ndarray  # (points, 2): row and column
    design: StratifiedDesign
    margin_of_error: float  # half the 95% interval of overall accuracy, at `ASSUMED_ACCURACY`


def allocate_sample_sizes(
    areas: np.ndarray, pixel_counts: np.ndarray, point_count: int, min_points_per_class: int
) -> np.ndarray:
    """Return the (classes,) sample sizes that allocate `point_count` in proportion to `areas`.

    Each class gets at least `min_points_per_class`, and at most its entry of `pixel_counts`, so
    the total can differ from `point_count`.
    """
    min_sizes = np.minimum(pixel_counts, min_points_per_class)
    total_size = min(max(point_count, min_sizes.sum()), pixel_counts.sum())

    # Bisect for the density (points per unit area) at which the clipped sizes reach the total.
    lower_density = 0.0
    upper_density = float((pixel_counts[areas > 0] / areas[areas > 0]).max())
    for _ in range(_BISECTION_ITERATION_COUNT):
        density = (lower_density + upper_density) / 2
        if np.clip(density * areas, min_sizes, pixel_counts).sum() >= total_size:
            upper_density = density
        else:
            lower_density = density

    # Round by the largest remainder method.
    exact_sizes = np.clip(upper_density * areas, min_sizes, pixel_counts)
    sample_sizes = exact_sizes.astype(np.int64)
    remainder_order = np.argsort(sample_sizes - exact_sizes, kind="stable")
    sample_sizes[remainder_order[: total_size - sample_sizes.sum()]] += 1
    return sample_sizes


def sample_stratified_points(
    map_labels: Labels,
    training: Labels | None,
    grid: Grid,
    point_count: int,
    min_points_per_class: int,
    seed: int,
    runtime: Runtime,
) -> ValidationSample:
    """Return a stratified random sample of the pixels of `map_labels` outside `training`.

    One pass measures the classes, and a second selects each class's pixels with the smallest
    random keys. See `allocate_sample_sizes` for `point_count` and `min_points_per_class`.
    """
    class_count = len(map_labels.legend)
    pixel_areas = PixelAreas(grid)
    strips = map_labels.region.split_into_strips()
    read_frame = partial(_read_sampling_frame, map_labels, training)
    measuring_runtime, sampling_runtime = runtime.split(2)

    def measure_strip(strip: PixelWindow) -> np.ndarray:
        """Return the (2, classes) areas and pixel counts."""
        classes = read_frame(strip)
        strip_counts = np.bincount(classes[classes >= 0], minlength=class_count)
        strip_areas = pixel_areas.compute_class_areas(strip, classes, class_count)
        return np.array([strip_areas, strip_counts])

    totals = sum(measuring_runtime.map(measure_strip, strips), np.zeros((2, class_count)))
    areas, pixel_counts = totals
    if not pixel_counts.any():
        raise BandfoldError(
            "The training data covers the whole map, so no pixel is left to sample."
        )
    sample_sizes = allocate_sample_sizes(
        areas, pixel_counts.astype(np.int64), point_count, min_points_per_class
    )
    if sample_sizes.sum() > MAX_VALIDATION_POINTS:
        raise BandfoldError(
            f"MINIMUM is {min_points_per_class:,}, which for {class_count} classes gives "
            f"{sample_sizes.sum():,} points; the limit is {MAX_VALIDATION_POINTS:,}. Use a MINIMUM "
            f"of at most {MAX_VALIDATION_POINTS // class_count:,}."
        )

    sample_strip = partial(
        _sample_strip,
        read_frame=read_frame,
        pixel_areas=pixel_areas,
        sample_sizes=sample_sizes,
        key_thresholds=_compute_key_thresholds(areas, pixel_counts, sample_sizes),
        seed=seed,
    )
    candidates = np.empty((0, _CANDIDATE_COLUMN_COUNT))
    for strip_candidates in sampling_runtime.map(sample_strip, strips):
        candidates = _select_smallest_keys(np.vstack([candidates, strip_candidates]), sample_sizes)

    rng = np.random.default_rng(seed)
    points = rng.permutation(candidates).astype(np.int64)
    point_classes = points[:, _CANDIDATE_CLASS]
    class_weights = areas / areas.sum() * pixel_counts.sum() / np.maximum(sample_sizes, 1)
    stratum_numbers = rng.permutation(class_count) + 1
    return ValidationSample(
        positions=np.ascontiguousarray(points[:, _CANDIDATE_POSITION]),
        design=StratifiedDesign(
            stratum=stratum_numbers[point_classes],
            weight=class_weights[point_classes],
            stratum_sample_size=sample_sizes[point_classes],
        ),
        margin_of_error=_compute_margin_of_error(areas, pixel_counts, sample_sizes),
    )


def _read_sampling_frame(
    map_labels: Labels, training: Labels | None, strip: PixelWindow
) -> np.ndarray:
    """Return the class indices of `strip`, with UNLABELLED at the pixels of `training`."""
    classes = map_labels.read_window(strip)
    if training:
        return np.where(training.read_window(strip) == UNLABELLED, classes, UNLABELLED)
    return classes


def _compute_key_thresholds(
    areas: np.ndarray, pixel_counts: np.ndarray, sample_sizes: np.ndarray
) -> np.ndarray:
    """Return for each class a threshold far above the largest key that will be selected.

    It avoids sorting nearly every pixel. A class with few pixels to spare has no threshold.
    """
    candidate_counts = _CANDIDATE_FACTOR * sample_sizes + _CANDIDATE_MARGIN
    has_threshold = candidate_counts < 2 * pixel_counts
    return np.where(has_threshold, candidate_counts / np.maximum(areas, _MIN_AREA), np.inf)


def _sample_strip(
    strip: PixelWindow,
    *,
    read_frame: Callable[[PixelWindow], np.ndarray],
    pixel_areas: PixelAreas,
    sample_sizes: np.ndarray,
    key_thresholds: np.ndarray,
    seed: int,
) -> np.ndarray:
    """Return the table of the candidates in `strip`: at most `sample_sizes` of each class."""
    classes = read_frame(strip)
    is_in_frame = classes >= 0
    positions = np.argwhere(is_in_frame) + [strip.top, strip.left]
    # Exponential keys with the pixel's area as the rate sample in proportion to that area.
    keys = (
        -np.log1p(-compute_random_keys(positions, seed))
        / pixel_areas.compute_pixel_areas(strip)[is_in_frame]
    )
    is_candidate = keys < key_thresholds[classes[is_in_frame]]
    candidates = np.column_stack(
        [classes[is_in_frame][is_candidate], keys[is_candidate], positions[is_candidate]]
    )
    return _select_smallest_keys(candidates, sample_sizes)


def _select_smallest_keys(candidates: np.ndarray, sample_sizes: np.ndarray) -> np.ndarray:
    classes = candidates[:, _CANDIDATE_CLASS]
    ranks = rank_within_groups(classes, candidates[:, _CANDIDATE_KEY])
    return candidates[ranks < sample_sizes[classes.astype(int)]]


def _compute_margin_of_error(
    areas: np.ndarray, pixel_counts: np.ndarray, sample_sizes: np.ndarray
) -> float:
    size_factors = compute_effective_size_factors(sample_sizes, np.maximum(pixel_counts, 1))
    accuracies = np.full(len(areas), ASSUMED_ACCURACY)
    interval = compute_score_interval(accuracies, areas / areas.sum(), sample_sizes * size_factors)
    return float(interval.upper_bound - interval.lower_bound) / 2
