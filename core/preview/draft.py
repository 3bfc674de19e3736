"""Draft training data: a few pixels per label, so that a fit's time is independent of the area."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace

import numpy as np

from ..engine.grid import Grid
from ..engine.labels import Labels, sample_labelled_positions
from ..engine.region import Region
from ..io.labels import open_labels
from ..methods.validation.folds import TrainingPixels, assign_folds
from ..model.legend import Legend, encode_class_values
from ..parameters.inputs import VectorFeatures
from ..runtime.execution import Runtime
from .geometry import Pixel, create_pixel_window

_PIXELS_PER_PART = 12  # of a multipolygon
_MAX_PART_COUNT = 10
_MAX_TRAINING_PIXEL_COUNT = 1000
_LANDMARK_COUNT = 64  # the rendering time grows with the number of kernel landmarks
_RECENT_FEATURE_COUNT = 8  # the newest features, each of which is guaranteed a landmark


def open_training_labels(
    features: VectorFeatures, grid: Grid, runtime: Runtime, extent: Region | None = None
) -> Labels:
    """Return `features` as training labels on `grid`, as Reduce and classify opens them."""
    is_zero_a_class = False
    return open_labels(features, "training", grid, is_zero_a_class, runtime, extent)


@dataclass(frozen=True, kw_only=True)
class _RasterizedFeature:
    labels: Labels
    sampled_positions: np.ndarray  # (pixel_count, 2): row and column
    sequence_number: int  # higher for a newer feature


class _DraftTrainingPixels(TrainingPixels):
    """Training pixels that limit how many kernel landmarks a classifier selects from them."""

    def select_stratified_indices(self, count: int) -> np.ndarray:
        max_count = max(_LANDMARK_COUNT, 2 * self.class_count + _RECENT_FEATURE_COUNT)
        return super().select_stratified_indices(min(count, max_count))


@dataclass(frozen=True, kw_only=True)
class DraftSample:
    """A few labelled pixels from each training feature."""

    legend: Legend
    class_indices: np.ndarray  # (pixel_count,)
    group_ids: np.ndarray  # (pixel_count,): one group per feature; the newest has the highest id
    positions: np.ndarray  # (pixel_count, 2): row and column

    def select_pixels(self, mask: np.ndarray) -> DraftSample:
        """Return the pixels in the (pixel_count,) `mask`, with classes and groups renumbered."""
        remaining_classes, class_indices = np.unique(self.class_indices[mask], return_inverse=True)
        _, group_ids = np.unique(self.group_ids[mask], return_inverse=True)
        return DraftSample(
            legend=self.legend.select_classes(remaining_classes),
            class_indices=class_indices,
            group_ids=group_ids,
            positions=self.positions[mask],
        )

    def to_training_pixels(self, seed: int) -> TrainingPixels:
        """Return a stratified subset, from which a classifier selects few kernel landmarks."""
        rng = np.random.default_rng(seed)
        pixels = assign_folds(self.class_indices, self.group_ids, self.positions, rng)
        _, first_index_per_group = np.unique(self.group_ids, return_index=True)
        pixels.sampling_priority[first_index_per_group[-_RECENT_FEATURE_COUNT:]] = 1
        subset = pixels.select_pixels(pixels.select_stratified_indices(_MAX_TRAINING_PIXEL_COUNT))
        return _DraftTrainingPixels(**vars(subset))


class DraftSampler:
    """A sampler that caches each rasterized feature, so a new label costs one rasterization."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._sequence_numbers = itertools.count()
        self._cache: dict[str, _RasterizedFeature] = {}

    def sample_pixels(self, features: VectorFeatures, runtime: Runtime) -> DraftSample:
        """Return a few pixels of each of `features`, and evict all other features from the cache.

        Unlike `sample_training_pixels`, this ignores that features may overlap or touch.
        """
        legend, class_indices = encode_class_values(features.class_values, features.class_colours)
        retained_features = {}
        blocks = [np.empty((0, 4), int)]  # columns: class index, group id, row, column
        for geometry, class_index in zip(features.geometries, class_indices, strict=True):
            if not geometry or class_index < 0:
                continue
            key = f"{geometry}{hash(features.crs)}"
            if key not in self._cache:
                feature = replace(features, geometries=[geometry], class_values=(), feature_ids=())
                self._cache[key] = self._rasterize_feature(feature, runtime)
            rasterized = self._cache[key]
            retained_features[key] = rasterized
            positions = rasterized.sampled_positions
            ids = np.tile([class_index, rasterized.sequence_number], (len(positions), 1))
            blocks.append(np.hstack([ids, positions]))
        self._cache = retained_features
        table = np.vstack(blocks)
        return DraftSample(
            legend=legend, class_indices=table[:, 0], group_ids=table[:, 1], positions=table[:, 2:]
        )

    def _rasterize_feature(self, feature: VectorFeatures, runtime: Runtime) -> _RasterizedFeature:
        labels = open_training_labels(feature, self._grid, runtime)
        positions = sample_labelled_positions(labels, runtime)
        geometry = feature.geometries[0] or {}
        part_count = len(geometry["coordinates"]) if geometry["type"] == "MultiPolygon" else 1
        sample_size = _PIXELS_PER_PART * min(part_count, _MAX_PART_COUNT)
        return _RasterizedFeature(
            labels=labels,
            sampled_positions=np.random.default_rng(0).permutation(positions)[:sample_size],
            sequence_number=next(self._sequence_numbers),
        )

    def is_labelled(self, pixel: Pixel) -> bool:
        """Return whether a feature of the last `sample_pixels` call covers `pixel`."""
        window = create_pixel_window(pixel)
        for feature in self._cache.values():
            is_within_bounds = feature.labels.window.intersect(window).pixel_count > 0
            if is_within_bounds and feature.labels.read_window(window)[0, 0] >= 0:
                return True
        return False
