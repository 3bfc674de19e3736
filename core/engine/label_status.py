"""The status of each labelled pixel and vector feature: used, or the reason for its exclusion."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from typing import Any, Protocol

import numpy as np

from ..model.window import PixelWindow

_MAX_LISTED_ID_COUNT = 10


class LabelStatus(IntEnum):
    """The status of a pixel or a feature. A feature has the lowest status of its pixels."""

    USED = 0
    DUPLICATE = 1
    USED_IN_TRAINING = 2
    CLASS_CONFLICT = 3
    NO_DATA = 4
    OUTSIDE_RASTER = 5
    NO_GEOMETRY = 6
    NO_CLASS = 7


EXCLUSION_REASONS = {
    LabelStatus.NO_CLASS: "their class is empty",
    LabelStatus.NO_GEOMETRY: "they have no coordinates, or their geometry is empty or unreadable",
    LabelStatus.OUTSIDE_RASTER: "they lie outside the {raster}",
    LabelStatus.NO_DATA: "they lie over NoData",
    LabelStatus.CLASS_CONFLICT: "another class overlaps them",
    LabelStatus.USED_IN_TRAINING: "they were used for training",
    LabelStatus.DUPLICATE: "another point already labels their pixel",
}
_PIXEL_EXCLUSION_REASONS = {
    LabelStatus.NO_DATA: EXCLUSION_REASONS[LabelStatus.NO_DATA],
    LabelStatus.CLASS_CONFLICT: "classes overlap there",
    LabelStatus.USED_IN_TRAINING: EXCLUSION_REASONS[LabelStatus.USED_IN_TRAINING],
}


class RasterizedFeatures(Protocol):
    """A vector layer on a grid. An item is a feature, or one point of a multipoint feature."""

    ids: np.ndarray  # (items,) feature ids
    labels: np.ndarray  # (items,) class indices, or -1
    is_point: np.ndarray  # (items,)
    positions: np.ndarray  # (items, 2) rows and columns; -1 unless the item is a point on the grid

    @property
    def attributes(self) -> Mapping[str, Sequence[Any]]:
        """The attribute values of the items, by field name."""

    def get_initial_statuses(self) -> np.ndarray:
        """Return each item's status before any pixel is read: OUTSIDE_RASTER, or a higher one."""

    def update_statuses(
        self, statuses: np.ndarray, window: PixelWindow, pixel_statuses: np.ndarray, /
    ) -> None:
        """Lower each item's entry in `statuses` to the `pixel_statuses` under it in `window`."""

    def find_ids_at(self, positions: np.ndarray, class_index: int, /) -> list[int]:
        """Return the ids of the features of `class_index` that cover any of (n, 2) `positions`."""


def format_id_list(ids: Iterable[int]) -> str:
    """Return the first few distinct `ids` in ascending order, separated by commas."""
    distinct_ids = sorted(set(map(int, ids)))
    text = ", ".join(map(str, distinct_ids[:_MAX_LISTED_ID_COUNT]))
    omitted_count = len(distinct_ids) - _MAX_LISTED_ID_COUNT
    if omitted_count > 0:
        text += f" and {omitted_count:,} more"
    return text


def _has_only_points(features: RasterizedFeatures, statuses: np.ndarray) -> bool:
    """Return whether every item with a geometry and a class is a point."""
    return bool(features.is_point[statuses < LabelStatus.NO_GEOMETRY].all())


def format_exclusion_messages(
    features: RasterizedFeatures, statuses: np.ndarray, role: str
) -> list[str]:
    """Return a message for each exclusion reason in `statuses`, with the count and feature ids.

    `statuses` has one entry per item of `features`. `role` names the data, such as "training".
    """
    item_noun = "points" if _has_only_points(features, statuses) else "features"
    raster_noun = "scene" if role == "training" else "map"
    messages = []
    for status, reason_template in EXCLUSION_REASONS.items():
        ids = features.ids[statuses == status]
        if not len(ids):
            continue
        reason = reason_template.format(raster=raster_noun)
        id_noun = "ids" if len(set(ids)) > 1 else "id"
        messages.append(
            f"{role.capitalize()} {item_noun} excluded because {reason}: "
            f"{len(ids):,} of {len(statuses):,} (feature {id_noun} {format_id_list(ids)})."
        )
    return messages


class LabelExclusionCounter:
    """The statuses of labels, accumulated over one pass. For a raster, only pixels are counted."""

    def __init__(self, features: RasterizedFeatures | None, role: str) -> None:
        self._features = features
        self._role = role
        self._item_statuses = features.get_initial_statuses() if features else np.empty(0, np.int8)
        self.pixel_counts = np.zeros(len(LabelStatus), np.int64)  # labelled pixels, by status

    def add_window(
        self, window: PixelWindow, pixel_statuses: np.ndarray, is_labelled: np.ndarray
    ) -> None:
        """Count the pixels of `window` in the mask `is_labelled`, and update the items' statuses.

        `pixel_statuses` has, for every pixel of `window`, the status that a label there would get.
        """
        self.pixel_counts += np.bincount(pixel_statuses[is_labelled], minlength=len(LabelStatus))
        if self._features:
            self._features.update_statuses(self._item_statuses, window, pixel_statuses)

    def format_feature_messages(self) -> list[str]:
        """Return messages about the excluded vector features, including duplicate points."""
        features = self._features
        if not features:
            return []
        statuses = self._item_statuses.copy()
        point_indices = np.flatnonzero(features.is_point & (statuses == LabelStatus.USED))
        _, first_indices = np.unique(features.positions[point_indices], axis=0, return_index=True)
        statuses[np.delete(point_indices, first_indices)] = LabelStatus.DUPLICATE
        return format_exclusion_messages(features, statuses, self._role)

    def format_messages(self) -> list[str]:
        """Return messages about the excluded features and, unless all are points, pixels."""
        messages = self.format_feature_messages()
        if self._features and _has_only_points(self._features, self._item_statuses):
            return messages
        for status, reason in _PIXEL_EXCLUSION_REASONS.items():
            pixel_count = self.pixel_counts[status]
            if pixel_count:
                messages.append(
                    f"{self._role.capitalize()} pixels excluded because {reason}: {pixel_count:,}."
                )
        return messages
