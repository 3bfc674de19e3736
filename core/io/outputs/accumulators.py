"""Statistics and thumbnails of a map, accumulated while its tiles or strips are written."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...engine.areas import PixelAreas
from ...engine.region import Region
from ...engine.scene import Scene
from ...engine.tile import Tile
from ...methods.validation.accuracy_estimate import AccuracyEstimate
from ...model.model import CONFIDENCE, NOVELTY
from ...model.window import PixelWindow
from .thumbnail import Thumbnail

_NOVELTY_THRESHOLD = 1


class ConfidenceAccumulator:
    """The mean confidence of a map's familiar pixels and of its novel pixels.

    `thumbnail` is 1 where a pixel is unlike all training data, 0 elsewhere, and NaN for NoData.
    """

    node_names = (CONFIDENCE, NOVELTY)

    def __init__(self, region: Region) -> None:
        self.thumbnail = Thumbnail(region, band_count=1)
        # Each has an entry for the familiar pixels, and one for the novel pixels.
        self._pixel_counts = np.zeros(2)
        self._confidence_sums = np.zeros(2)

    def add(self, tile: Tile) -> None:
        """Accumulate the valid pixels of `tile`."""
        novel_mask = tile.node_values[NOVELTY] > _NOVELTY_THRESHOLD
        self.thumbnail.add(tile.window, np.where(tile.valid_mask[..., None], novel_mask, np.nan))
        is_novel = novel_mask[tile.valid_mask].ravel()
        confidences = tile.node_values[CONFIDENCE][tile.valid_mask].ravel()
        self._pixel_counts += np.bincount(is_novel, minlength=2)
        self._confidence_sums += np.bincount(is_novel, weights=confidences, minlength=2)

    def estimate_accuracy(self, group_count: int) -> AccuracyEstimate:
        """Return the accuracy implied by a confidence calibrated on `group_count` regions."""
        familiar_count, novel_count = self._pixel_counts
        pixel_count = max(self._pixel_counts.sum(), 1)
        mean_confidence = float(self._confidence_sums.sum() / pixel_count)
        novel_fraction = float(novel_count / pixel_count)
        familiar_confidence = float(self._confidence_sums[0] / max(familiar_count, 1))
        return AccuracyEstimate.from_confidence(
            mean_confidence, novel_fraction, familiar_confidence, group_count
        )


class ValueAccumulator:
    """The area-weighted sums of the bands of `node_names`, and a thumbnail of the first bands."""

    def __init__(self, scene: Scene, node_names: Sequence[str], thumbnail_band_count: int) -> None:
        self.node_names = node_names
        self._pixel_areas = PixelAreas(scene.grid)
        self.thumbnail = Thumbnail(scene.region, thumbnail_band_count)
        self.area_unit = self._pixel_areas.unit
        self.area_weighted_sums = np.zeros(1)  # broadcast to (bands,) by the first tile
        self._total_area = 0.0

    def add(self, tile: Tile) -> None:
        """Accumulate the valid pixels of `tile`."""
        values = np.dstack([tile.node_values[name] for name in self.node_names])
        self.thumbnail.add(tile.window, values[..., : self.thumbnail.image.shape[2]])
        areas = self._pixel_areas.compute_pixel_areas(tile.window)[tile.valid_mask]
        self.area_weighted_sums = self.area_weighted_sums + areas @ values[tile.valid_mask]
        self._total_area += areas.sum()

    @property
    def means(self) -> np.ndarray:
        """The (bands,) area-weighted means."""
        return self.area_weighted_sums / (self._total_area or 1)


class ChangeAccumulator:
    """The area that each class had before sieving, lost and gained, in `pixel_areas.unit`."""

    def __init__(self, region: Region, class_count: int, pixel_areas: PixelAreas) -> None:
        self.thumbnail_before = Thumbnail(region, band_count=1)
        self.thumbnail_after = Thumbnail(region, band_count=1)
        self.areas_before = np.zeros(class_count)
        self.lost_areas = np.zeros(class_count)
        self.gained_areas = np.zeros(class_count)
        self.pixel_areas = pixel_areas

    def add(self, window: PixelWindow, before: np.ndarray, after: np.ndarray) -> None:
        """Accumulate the (rows, columns) class indices `before` and `after`; -1 is NoData."""
        self.thumbnail_before.add(window, before[..., None])
        self.thumbnail_after.add(window, after[..., None])
        class_count = len(self.areas_before)
        is_changed = before != after
        changed_areas = self.pixel_areas.compute_pixel_areas(window)[is_changed]
        self.areas_before += self.pixel_areas.compute_class_areas(window, before, class_count)
        self.lost_areas += np.bincount(before[is_changed], changed_areas, minlength=class_count)
        self.gained_areas += np.bincount(after[is_changed], changed_areas, minlength=class_count)
