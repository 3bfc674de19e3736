"""Pixel-by-pixel cross-tabulation of a class map against reference data, in one pass."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...engine.areas import PixelAreas
from ...engine.grid import Grid
from ...engine.label_status import LabelExclusionCounter, LabelStatus
from ...engine.labels import CLASS_CONFLICT, UNLABELLED, Labels
from ...methods.validation.accuracy import ConfusionMatrix
from ...methods.validation.groups import GroupSizeAccumulator
from ...model.window import PixelWindow
from ...runtime.execution import Runtime
from .class_matching import ClassMatching
from .leakage import TrainingOverlap

# Returns the (rows, columns) mask of a window's pixels that the map was trained on.
TrainingMaskReader = Callable[[PixelWindow], np.ndarray]

# Indices into the first axis of `CrossTabulation.overlay_areas`.
UNTRAINED = 0
TRAINED = 1
# Indices into its last axis.
REFERENCE_CLASSES = slice(None, -1)
NO_REFERENCE = -1

# Of the map. The remainder then bounds the accuracy more tightly than a sample would.
_MIN_COMPLETE_COVERAGE = 0.95
_MAX_SCATTERED_MEAN_COMPONENT_PIXELS = 2


@dataclass(frozen=True, kw_only=True)
class MapStrata:
    """The map's classes before any merging, within which a sample may have been drawn."""

    class_indices: np.ndarray  # (strata,): the class that each stratum is assessed as
    reference_counts: np.ndarray  # (strata, reference classes): the reference pixels used
    areas: np.ndarray  # (strata,): without the trained pixels


@dataclass(frozen=True, kw_only=True)
class ReferencePoints:
    """The values at each reference feature, as (features,) arrays.

    A feature that is not a point on the map has UNLABELLED classes and the status OUTSIDE_RASTER.
    """

    mapped_classes: np.ndarray
    reference_classes: np.ndarray
    statuses: np.ndarray  # of `LabelStatus`


@dataclass(frozen=True, kw_only=True)
class CrossTabulation:
    """The counts and areas of one pass over a map and its reference."""

    confusion: ConfusionMatrix  # in pixels, of the reference that was used
    # In `area_unit`: (UNTRAINED or TRAINED, mapped class, reference class or NO_REFERENCE).
    overlay_areas: np.ndarray
    untrained_pixel_count: int  # of the map
    trained_pixel_count: int  # of the map
    area_unit: str
    component_sizes: GroupSizeAccumulator  # connected components of the reference that was used
    exclusion_counter: LabelExclusionCounter
    points: ReferencePoints
    strata: MapStrata
    training_overlap: TrainingOverlap | None  # None without a training mask

    @property
    def mapped_areas(self) -> np.ndarray:
        """The (classes,) areas on the map, including the trained pixels."""
        return self.overlay_areas.sum(axis=(0, 2))

    @property
    def trained_reference_count(self) -> int:
        """The number of reference pixels excluded because the map was trained on them."""
        return int(self.exclusion_counter.pixel_counts[LabelStatus.USED_IN_TRAINING])

    @property
    def is_reference_clustered(self) -> bool:
        """Whether the reference consists of contiguous regions rather than scattered pixels."""
        component_count = self.component_sizes.group_count
        pixel_count = self.confusion.counts.sum()
        return bool(pixel_count > _MAX_SCATTERED_MEAN_COMPONENT_PIXELS * component_count)

    @property
    def is_reference_complete(self) -> bool:
        """Whether the reference covers all, or nearly all, of the map's untrained area."""
        covered_area = self.overlay_areas[UNTRAINED, :, REFERENCE_CLASSES].sum()
        required_area = _MIN_COMPLETE_COVERAGE * self.overlay_areas[UNTRAINED].sum()
        return bool(covered_area >= required_area > 0)


@dataclass(frozen=True, kw_only=True)
class _StripOverlay:
    """One strip of the map and the reference. The first three arrays are (rows, columns)."""

    strata: np.ndarray  # indices into the map's legend; negative for NoData
    reference_classes: np.ndarray  # indices into the matched classes; negative for none
    statuses: np.ndarray  # of `LabelStatus`
    areas: np.ndarray  # as `CrossTabulation.overlay_areas`, but by stratum
    pixel_counts: np.ndarray  # (2,): UNTRAINED and TRAINED


def cross_tabulate(
    map_labels: Labels,
    reference: Labels,
    matching: ClassMatching,
    grid: Grid,
    *,
    read_training_mask: TrainingMaskReader | None,
    runtime: Runtime,
) -> CrossTabulation:
    """Return the cross-tabulation of `map_labels` against `reference`, both on `grid`.

    Reference pixels inside the mask of `read_training_mask` are excluded from the confusion matrix.
    """
    pixel_areas = PixelAreas(grid)
    class_count = len(matching.classes)
    stratum_classes = matching.map_class_indices[: len(map_labels.legend)]
    stratum_count = len(stratum_classes)
    overlay_shape = (2, stratum_count, class_count + 1)

    def overlay_strip(strip: PixelWindow) -> _StripOverlay:
        strata = map_labels.read_window(strip)
        reference_classes = matching.reference_class_indices[reference.read_window(strip)]
        if read_training_mask:
            is_trained = read_training_mask(strip)
        else:
            is_trained = np.zeros(strip.shape, bool)
        statuses = is_trained * np.int8(LabelStatus.USED_IN_TRAINING)  # elsewhere 0, which is USED
        statuses[reference_classes == CLASS_CONFLICT] = LabelStatus.CLASS_CONFLICT
        statuses[strata < 0] = LabelStatus.NO_DATA
        # Flat indices into an array of `overlay_shape`.
        cell_indices = (is_trained * stratum_count + strata) * (class_count + 1) + np.where(
            reference_classes < 0, class_count, reference_classes
        )
        areas = pixel_areas.compute_class_areas(
            strip, np.where(strata < 0, -1, cell_indices), int(np.prod(overlay_shape))
        )
        pixel_counts = np.bincount(is_trained[strata >= 0], minlength=2)
        return _StripOverlay(
            strata=strata.astype(np.int16),
            reference_classes=reference_classes.astype(np.int16),
            statuses=statuses,
            areas=areas.reshape(overlay_shape),
            pixel_counts=pixel_counts,
        )

    reference_counts = np.zeros((stratum_count, class_count), np.int64)
    overlay_areas = np.zeros(overlay_shape)
    pixel_counts = np.zeros(2, np.int64)
    component_sizes = GroupSizeAccumulator()
    exclusion_counter = LabelExclusionCounter(reference.features, "reference")
    positions = reference.features.positions if reference.features else np.empty((0, 2), int)
    points = ReferencePoints(
        mapped_classes=np.full(len(positions), UNLABELLED),
        reference_classes=np.full(len(positions), UNLABELLED),
        statuses=np.full(len(positions), int(LabelStatus.OUTSIDE_RASTER)),
    )
    training_overlap: TrainingOverlap | None = None

    strips = (map_labels.data_region or grid.window).split_into_strips()
    for index, overlay in enumerate(runtime.map(overlay_strip, strips)):
        strip = strips[index]
        if not strip.is_directly_below(strips[index - 1]):
            component_sizes.close_groups()
        overlay_areas = overlay_areas + overlay.areas
        pixel_counts = pixel_counts + overlay.pixel_counts
        if read_training_mask:
            overlap = TrainingOverlap.from_window(
                overlay.strata,
                is_trained=overlay.statuses == LabelStatus.USED_IN_TRAINING,
                is_reference=overlay.reference_classes >= 0,
                class_count=stratum_count,
            )
            training_overlap = training_overlap + overlap if training_overlap else overlap
        _count_used_reference(overlay, reference_counts, component_sizes)
        exclusion_counter.add_window(
            strip, overlay.statuses, overlay.reference_classes != UNLABELLED
        )
        _record_points(points, positions, strip, overlay, matching)

    # (classes, strata): sums the strata that are assessed as the same class.
    merge_matrix = np.eye(class_count, dtype=np.int64)[:, stratum_classes]
    return CrossTabulation(
        confusion=ConfusionMatrix(counts=merge_matrix @ reference_counts),
        overlay_areas=merge_matrix @ overlay_areas,
        untrained_pixel_count=int(pixel_counts[UNTRAINED]),
        trained_pixel_count=int(pixel_counts[TRAINED]),
        area_unit=pixel_areas.unit,
        component_sizes=component_sizes,
        exclusion_counter=exclusion_counter,
        points=points,
        strata=MapStrata(
            class_indices=stratum_classes,
            reference_counts=reference_counts,
            areas=overlay_areas[UNTRAINED].sum(axis=1),
        ),
        training_overlap=training_overlap,
    )


def _count_used_reference(
    overlay: _StripOverlay, reference_counts: np.ndarray, component_sizes: GroupSizeAccumulator
) -> None:
    """Add the usable reference pixels of `overlay` to `reference_counts` and `component_sizes`."""
    class_count = reference_counts.shape[1]
    is_used = (overlay.reference_classes >= 0) & (overlay.statuses == LabelStatus.USED)
    cell_indices = (
        overlay.strata[is_used].astype(np.int64) * class_count + overlay.reference_classes[is_used]
    )
    cell_counts = np.bincount(cell_indices, minlength=reference_counts.size)
    reference_counts += cell_counts.reshape(reference_counts.shape)
    if is_used.any():
        component_sizes.add_strip(np.where(is_used, overlay.reference_classes, UNLABELLED))
    else:
        # A single unlabelled row ends the open components, as the whole strip would.
        column_count = is_used.shape[1]
        component_sizes.add_strip(np.full((1, column_count), UNLABELLED))


def _record_points(
    points: ReferencePoints,
    positions: np.ndarray,
    strip: PixelWindow,
    overlay: _StripOverlay,
    matching: ClassMatching,
) -> None:
    """Fill in the entries of `points` whose (features, 2) `positions` lie in `strip`."""
    is_in_strip = strip.contains(positions)
    rows, columns = (positions[is_in_strip] - [strip.top, strip.left]).T
    points.mapped_classes[is_in_strip] = matching.map_class_indices[overlay.strata[rows, columns]]
    points.reference_classes[is_in_strip] = overlay.reference_classes[rows, columns]
    points.statuses[is_in_strip] = overlay.statuses[rows, columns]
