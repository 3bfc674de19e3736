"""Accuracy assessment: excludes the training pixels, selects the estimator, checks its validity."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...engine.footprint import TrainingFootprint
from ...engine.grid import Grid
from ...engine.label_status import LabelStatus, RasterizedFeatures
from ...engine.labels import UNLABELLED, Labels, create_no_overlap_error
from ...methods.validation.stratified import IntervalEstimate
from ...model.legend import LegendClass
from ...model.window import PixelWindow
from ...parameters.choices import SamplingDesign
from ...runtime.errors import BandfoldError
from ...runtime.execution import Runtime
from ...runtime.logger import Logger
from ..postprocessing.merging import MergeTable
from .accuracy_metrics import (
    AccuracyMetrics,
    ReferenceType,
    compute_complete_metrics,
    compute_purposive_metrics,
    estimate_metrics_by_design,
    estimate_metrics_by_mapped_class,
)
from .class_matching import match_classes, match_merged_classes
from .cross_tabulation import CrossTabulation, cross_tabulate
from .sampling_design import StratifiedDesign

# By chance, the trained fraction of a random sample may exceed that of the map by this many
# standard errors, plus this many points of the largest weight.
_TOLERANCE_STANDARD_ERRORS = 4
_TOLERANCE_POINT_COUNT = 2


@dataclass(frozen=True, kw_only=True)
class Assessment:
    """The result of assessing a map against its reference."""

    classes: list[LegendClass]  # of the map and the reference together
    metrics: AccuracyMetrics
    tabulation: CrossTabulation
    invalid_reason: str  # why `metrics` is not the map's accuracy; empty if it is
    accuracy_bounds: tuple[float, float] | None = None  # valid in spite of `invalid_reason`

    @property
    def sample_unit(self) -> str:
        """The unit that the reference is counted in: "points" or "pixels"."""
        if self.metrics.reference_type.is_stratified and not self.tabulation.is_reference_clustered:
            return "points"
        return "pixels"

    def describe_map_only_classes(self) -> str:
        """Return a sentence that lists the mapped classes without reference, or ""."""
        names = self._join_class_names(self._is_class_mapped & ~self._is_class_referenced)
        return f"On the map, but without reference: {names}." if names else ""

    def describe_reference_only_classes(self) -> str:
        """Return a sentence that lists the reference classes absent from the map, or ""."""
        names = self._join_class_names(self._is_class_referenced & ~self._is_class_mapped)
        return f"In the reference, but not on the map: {names}." if names else ""

    @property
    def _is_class_mapped(self) -> np.ndarray:
        return self.tabulation.mapped_areas > 0

    @property
    def _is_class_referenced(self) -> np.ndarray:
        return self.metrics.sample_confusion.counts.sum(axis=0) > 0

    def _join_class_names(self, class_mask: np.ndarray) -> str:
        return ", ".join(self.classes[index].name for index in np.flatnonzero(class_mask))


def assess_map(
    map_labels: Labels,
    reference: Labels,
    training: Labels | TrainingFootprint | None,
    grid: Grid,
    sampling: SamplingDesign,
    runtime: Runtime,
    merge_table: MergeTable | None = None,
) -> Assessment:
    """Return the accuracy of `map_labels` against `reference`, both on `grid`.

    `training` is either the labels that the user gave to exclude, or the footprint that the map
    itself records. `sampling` is the design that the user declared for the reference. With a
    `merge_table`, the parent classes are assessed.
    """
    logger = runtime.logger
    features = reference.features
    if merge_table:
        matching = match_merged_classes(map_labels.legend, reference, merge_table)
    else:
        matching = match_classes(map_labels.legend, reference)
    design = None
    if features and _has_only_points(features) and sampling is not SamplingDesign.BY_HAND:
        design = StratifiedDesign.from_attributes(features.attributes)

    tabulate = partial(cross_tabulate, map_labels, reference, matching, grid)
    invalid_reason = ""
    if isinstance(training, TrainingFootprint):
        tabulation, invalid_reason = _tabulate_with_footprint(tabulate, training, design, runtime)
    else:
        read_training_mask = partial(_read_labelled_mask, training) if training else None
        tabulation = tabulate(read_training_mask=read_training_mask, runtime=runtime)
    _check_reference_remains(tabulation)

    invalid_reason = invalid_reason or matching.describe_code_mismatch(tabulation.confusion)
    for message in (
        invalid_reason,
        *matching.warnings,
        *tabulation.exclusion_counter.format_messages(),
    ):
        if message:
            logger.warn(message)

    metrics = _compute_metrics(tabulation, features, design, sampling, logger)
    accuracy_bounds = None
    is_random_sample = metrics.reference_type is ReferenceType.RANDOM_SAMPLE
    if not invalid_reason and is_random_sample and _has_leakage(tabulation):
        accuracy_bounds = _compute_leakage_bounds(tabulation, design, metrics.overall_accuracy)
        invalid_reason = _describe_leakage(tabulation, accuracy_bounds)
        logger.warn(invalid_reason)
    if invalid_reason:
        metrics = replace(
            metrics,
            users_accuracy=IntervalEstimate.from_value(metrics.users_accuracy.value),
            producers_accuracy=IntervalEstimate.from_value(metrics.producers_accuracy.value),
            estimated_areas=None,
        )
    return Assessment(
        classes=matching.classes,
        metrics=metrics,
        tabulation=tabulation,
        invalid_reason=invalid_reason,
        accuracy_bounds=accuracy_bounds,
    )


def _has_only_points(features: RasterizedFeatures) -> bool:
    """Return whether every feature that has a geometry and a class is a point."""
    is_usable = features.get_initial_statuses() <= LabelStatus.OUTSIDE_RASTER
    return bool(features.is_point[is_usable].all())


def _read_labelled_mask(labels: Labels, window: PixelWindow) -> np.ndarray:
    return labels.read_window(window) != UNLABELLED


def _check_reference_remains(tabulation: CrossTabulation) -> None:
    if tabulation.confusion.counts.any():
        return
    if tabulation.trained_reference_count:
        raise BandfoldError(
            "Every reference pixel was used for training; give independent reference data."
        )
    raise create_no_overlap_error("reference")


def _compute_metrics(
    tabulation: CrossTabulation,
    features: RasterizedFeatures | None,
    design: StratifiedDesign | None,
    sampling: SamplingDesign,
    logger: Logger,
) -> AccuracyMetrics:
    """Return the metrics of the strongest estimator that the reference supports."""
    if tabulation.is_reference_complete:
        return compute_complete_metrics(tabulation)
    if design and features:
        return estimate_metrics_by_design(tabulation, features, design, logger)
    if sampling is SamplingDesign.RANDOM:
        return estimate_metrics_by_mapped_class(tabulation, ReferenceType.RANDOM_SAMPLE, logger)
    is_scattered = _has_only_points(features) if features else not tabulation.is_reference_clustered
    if sampling is SamplingDesign.AUTOMATIC and is_scattered:
        return estimate_metrics_by_mapped_class(tabulation, ReferenceType.UNKNOWN_DESIGN, logger)
    return compute_purposive_metrics(tabulation)


def _tabulate_with_footprint(
    tabulate: Callable[..., CrossTabulation],
    footprint: TrainingFootprint,
    design: StratifiedDesign | None,
    runtime: Runtime,
) -> tuple[CrossTabulation, str]:
    """Return the cross-tabulation of a map that records its training pixels, and `invalid_reason`.

    The pixels of `footprint` are excluded, unless that leaves no reference, or the reference
    includes them only as a representative part of the map.
    """
    first_pass_runtime, second_pass_runtime = runtime.split(2)
    tabulation = tabulate(read_training_mask=footprint.read_mask, runtime=first_pass_runtime)
    trained_count = tabulation.trained_reference_count
    untrained_count = tabulation.exclusion_counter.pixel_counts[LabelStatus.USED]
    if trained_count and not untrained_count:
        invalid_reason = (
            "The map was trained on all of this reference data, so the agreement says nothing of "
            "its accuracy. Draw independent points with Stratified random sampling."
        )
        return tabulate(read_training_mask=None, runtime=second_pass_runtime), invalid_reason

    is_representative = _is_training_overlap_representative(tabulation, design)
    if is_representative and not (design and _has_leakage(tabulation)):
        if trained_count:
            runtime.logger.info(
                f"The map was trained on {trained_count:,} of the reference pixels. They count, "
                "since the reference represents the whole map; give TRAINING to leave them out."
            )
        return tabulate(read_training_mask=None, runtime=second_pass_runtime), ""

    if trained_count:
        runtime.logger.info(
            f"The map records that it was trained on {trained_count:,} of the "
            f"{trained_count + untrained_count:,} reference pixels. They would bias the accuracy "
            "optimistically, and are left out."
        )
    return tabulation, ""


def _is_training_overlap_representative(
    tabulation: CrossTabulation, design: StratifiedDesign | None
) -> bool:
    """Return whether the reference includes trained pixels only at their rate in the map."""
    if tabulation.is_reference_complete:
        return tabulation.trained_reference_count > 0
    if design is None:
        return False

    strata = design.compute_strata()
    trained_pixel_count = tabulation.trained_pixel_count
    untrained_pixel_count = tabulation.untrained_pixel_count
    if strata.pixel_counts.sum() < untrained_pixel_count + trained_pixel_count / 2:
        return False  # the sampling frame excluded the trained pixels
    statuses = tabulation.points.statuses
    is_on_map = (strata.point_strata >= 0) & (statuses <= LabelStatus.USED_IN_TRAINING)
    if not is_on_map.any():
        return False

    weights = design.weight[is_on_map] / design.weight[is_on_map].sum()
    expected_fraction = trained_pixel_count / (untrained_pixel_count + trained_pixel_count)
    standard_error = np.sqrt(expected_fraction * (weights @ weights))
    tolerance = _TOLERANCE_STANDARD_ERRORS * standard_error + _TOLERANCE_POINT_COUNT * weights.max()
    observed_fraction = weights @ (statuses[is_on_map] == LabelStatus.USED_IN_TRAINING)
    return bool(observed_fraction <= expected_fraction + tolerance)


def _has_leakage(tabulation: CrossTabulation) -> bool:
    """Return whether the map was trained on more of a scattered sample than chance explains."""
    overlap = tabulation.training_overlap
    if overlap is None or not overlap.exceeds_chance:
        return False
    return not (tabulation.is_reference_complete or tabulation.is_reference_clustered)


def _compute_leakage_bounds(
    tabulation: CrossTabulation,
    design: StratifiedDesign | None,
    untrained_accuracy: IntervalEstimate,
) -> tuple[float, float]:
    """Return bounds on accuracy that take the trained points as all wrong and as all correct."""
    if design:
        statuses = tabulation.points.statuses
        weights = np.nan_to_num(design.weight)
        trained_weight = weights[statuses == LabelStatus.USED_IN_TRAINING].sum()
        trained_fraction = trained_weight / weights[statuses <= LabelStatus.USED_IN_TRAINING].sum()
    elif tabulation.training_overlap:
        trained_fraction = tabulation.training_overlap.trained_fraction
    else:
        trained_fraction = 0.0
    lower_bound = untrained_accuracy.lower_bound * (1 - trained_fraction)
    upper_bound = untrained_accuracy.upper_bound * (1 - trained_fraction) + trained_fraction
    return float(lower_bound), float(upper_bound)


def _describe_leakage(tabulation: CrossTabulation, accuracy_bounds: tuple[float, float]) -> str:
    lower_bound, upper_bound = accuracy_bounds
    return (
        f"The map was trained on {tabulation.trained_reference_count:,} of the validation points, "
        "so the others are no longer a random sample. The accuracy lies between "
        f"{lower_bound:.1%} and {upper_bound:.1%}; for an estimate, draw new points with another "
        "SEED."
    )
