"""Estimators of accuracy and of class areas, one for each sampling design of the reference.

Stratified estimates follow Olofsson et al. (2014), with score intervals.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from ...engine.label_status import LabelStatus, RasterizedFeatures, format_id_list
from ...methods.validation.accuracy import ConfusionMatrix
from ...methods.validation.stratified import (
    IntervalEstimate,
    StratifiedSample,
    compute_effective_size_factors,
    compute_score_interval,
    compute_stratified_estimates,
)
from ...runtime.errors import BandfoldError
from ...runtime.logger import Logger
from .cross_tabulation import NO_REFERENCE, REFERENCE_CLASSES, TRAINED, UNTRAINED, CrossTabulation
from .sampling_design import StratifiedDesign

# The fraction by which the sampling frame may be smaller than the map without a warning.
_SAMPLING_FRAME_TOLERANCE = 0.05


class ReferenceType(Enum):
    """The sampling design of the reference, which determines what can be estimated."""

    COMPLETE = auto()  # it covers the map
    RANDOM_SAMPLE = auto()
    UNKNOWN_DESIGN = auto()  # scattered points that may or may not be random
    PURPOSIVE = auto()  # selected by hand

    @property
    def is_stratified(self) -> bool:
        """Whether the stratified estimator applies, which weights each point by area."""
        return self in (ReferenceType.RANDOM_SAMPLE, ReferenceType.UNKNOWN_DESIGN)


@dataclass(frozen=True, kw_only=True)
class AccuracyMetrics:
    """Accuracies and areas that all derive from the same weighting of the reference."""

    reference_type: ReferenceType
    sample_confusion: ConfusionMatrix  # counts of the points or pixels that were used
    weighted_confusion: ConfusionMatrix  # the same, each weighted by the area that it represents
    overall_accuracy: IntervalEstimate
    users_accuracy: IntervalEstimate  # by class
    producers_accuracy: IntervalEstimate  # by class
    estimated_areas: IntervalEstimate | None  # None if the reference cannot correct the areas
    unlabelled_point_count: int = 0


def compute_complete_metrics(tabulation: CrossTabulation) -> AccuracyMetrics:
    """Return the exact metrics of a reference that covers the map.

    The bounds of overall accuracy take the uncovered remainder as all wrong and as all correct.
    """
    overlay_areas = tabulation.overlay_areas
    area_confusion = ConfusionMatrix(counts=overlay_areas[UNTRAINED, :, REFERENCE_CLASSES])
    total_area = overlay_areas[UNTRAINED].sum()
    correct_area = area_confusion.counts.trace()
    uncovered_area = overlay_areas[UNTRAINED, :, NO_REFERENCE].sum()
    accuracy = np.clip(area_confusion.overall_accuracy, 0, 1)
    if uncovered_area:
        overall_accuracy = IntervalEstimate(
            value=accuracy,
            lower_bound=np.clip(correct_area / total_area, 0, 1),
            upper_bound=np.clip((correct_area + uncovered_area) / total_area, 0, 1),
        )
    else:
        overall_accuracy = IntervalEstimate(
            value=accuracy, lower_bound=accuracy, upper_bound=accuracy
        )

    reference_areas = overlay_areas[..., REFERENCE_CLASSES].sum(axis=(0, 1))
    uncovered_mapped_areas = overlay_areas[..., NO_REFERENCE].sum(axis=0)
    return AccuracyMetrics(
        reference_type=ReferenceType.COMPLETE,
        sample_confusion=tabulation.confusion,
        weighted_confusion=area_confusion,
        overall_accuracy=overall_accuracy,
        users_accuracy=IntervalEstimate.from_value(area_confusion.users_accuracy),
        producers_accuracy=IntervalEstimate.from_value(area_confusion.producers_accuracy),
        estimated_areas=IntervalEstimate(
            value=reference_areas + uncovered_mapped_areas,
            lower_bound=reference_areas,
            upper_bound=reference_areas + uncovered_mapped_areas.sum(),
        ),
    )


def compute_purposive_metrics(tabulation: CrossTabulation) -> AccuracyMetrics:
    """Return the unweighted agreement with a reference that was selected by hand.

    The interval is Wilson's, with each connected component as one observation.
    """
    confusion = tabulation.confusion
    proportions = np.array([confusion.overall_accuracy])
    stratum_weights = np.ones(1)
    sample_sizes = np.array([tabulation.component_sizes.effective_sample_size], float)
    return AccuracyMetrics(
        reference_type=ReferenceType.PURPOSIVE,
        sample_confusion=confusion,
        weighted_confusion=confusion,
        overall_accuracy=compute_score_interval(proportions, stratum_weights, sample_sizes),
        users_accuracy=IntervalEstimate.from_value(confusion.users_accuracy),
        producers_accuracy=IntervalEstimate.from_value(confusion.producers_accuracy),
        estimated_areas=None,
    )


def estimate_metrics_by_mapped_class(
    tabulation: CrossTabulation, reference_type: ReferenceType, logger: Logger
) -> AccuracyMetrics:
    """Return stratified estimates, with the map's classes as the strata."""
    strata = tabulation.strata
    point_counts = strata.reference_counts.sum(axis=1)
    sampled_strata = np.flatnonzero(point_counts)
    pixel_counts = (
        strata.areas[sampled_strata] / strata.areas.sum() * tabulation.untrained_pixel_count
    )
    size_factors = compute_effective_size_factors(point_counts[sampled_strata], pixel_counts)
    if tabulation.is_reference_clustered:
        component_sizes = tabulation.component_sizes
        size_factors = np.full(
            len(sampled_strata), component_sizes.effective_sample_size / point_counts.sum()
        )
        logger.warn(
            f"The {point_counts.sum():,} reference pixels lie in only "
            f"{component_sizes.group_count:,} connected regions. The pixels of a region are "
            "correlated, so the intervals count it as one observation."
        )

    cell_strata, cell_reference_classes = np.nonzero(strata.reference_counts)
    cell_columns = [
        np.searchsorted(sampled_strata, cell_strata),
        strata.class_indices[cell_strata],
        cell_reference_classes,
        strata.reference_counts[cell_strata, cell_reference_classes],
    ]
    sample = StratifiedSample(
        cells=np.transpose(cell_columns),
        stratum_areas=strata.areas[sampled_strata],
        effective_size_factors=size_factors,
    )
    unsampled_fraction = strata.areas[point_counts == 0].sum() / strata.areas.sum()
    return _estimate_stratified_metrics(
        tabulation, sample, unsampled_fraction, reference_type, logger
    )


def estimate_metrics_by_design(
    tabulation: CrossTabulation,
    features: RasterizedFeatures,
    design: StratifiedDesign,
    logger: Logger,
) -> AccuracyMetrics:
    """Return stratified estimates, with the strata and weights of the `design` of `features`.

    The points may have been drawn from a map other than the one that is assessed.
    """
    strata = design.compute_strata()
    stratum_count = len(strata.sample_sizes)
    points = tabulation.points
    is_in_sample = strata.point_strata >= 0
    is_labelled = features.labels >= 0
    added_ids = features.ids[is_labelled & ~is_in_sample]
    if len(added_ids):
        logger.warn(
            "Reference points left out because they are not part of the drawn sample: "
            f"{len(added_ids):,} (feature ids {format_id_list(added_ids)})."
        )
    is_used = is_in_sample & (points.statuses == LabelStatus.USED) & (points.reference_classes >= 0)
    if not is_used.any():
        raise BandfoldError("None of the drawn points has a class and lies on the map; label them.")

    used_strata = strata.point_strata[is_used]
    used_counts = np.bincount(used_strata, minlength=stratum_count)
    labelled_counts = np.bincount(
        strata.point_strata[is_labelled & is_in_sample], minlength=stratum_count
    )
    # A point over NoData or training data shows that part of its stratum is not being assessed.
    assessed_fractions = np.where(
        labelled_counts > 0, used_counts / np.maximum(labelled_counts, 1), 1
    )
    stratum_areas = strata.pixel_counts * assessed_fractions
    sampled_strata = np.flatnonzero(used_counts)
    cell_columns = [
        np.searchsorted(sampled_strata, used_strata),
        points.mapped_classes[is_used],
        points.reference_classes[is_used],
        np.ones(is_used.sum(), int),
    ]
    size_factors = compute_effective_size_factors(labelled_counts, strata.pixel_counts)
    sample = StratifiedSample(
        cells=np.transpose(cell_columns),
        stratum_areas=stratum_areas[sampled_strata],
        effective_size_factors=size_factors[sampled_strata],
    )
    unsampled_fraction = stratum_areas[labelled_counts == 0].sum() / stratum_areas.sum()
    metrics = _estimate_stratified_metrics(
        tabulation, sample, unsampled_fraction, ReferenceType.RANDOM_SAMPLE, logger
    )

    _warn_of_partial_frame(strata.pixel_counts.sum(), tabulation.untrained_pixel_count, logger)
    missing_counts = np.maximum(strata.sample_sizes - labelled_counts, 0)
    if missing_counts.any():
        is_correct = points.mapped_classes == points.reference_classes
        correct_counts = np.bincount(
            used_strata, weights=is_correct[is_used], minlength=stratum_count
        )
        total_counts = np.maximum(used_counts + missing_counts, 1)
        worst_accuracies = correct_counts / total_counts
        best_accuracies = (correct_counts + missing_counts) / total_counts
        worst_accuracy = stratum_areas @ worst_accuracies / stratum_areas.sum()
        best_accuracy = stratum_areas @ best_accuracies / stratum_areas.sum()
        logger.warn(
            f"{missing_counts.sum():,.0f} of the {strata.sample_sizes.sum():,.0f} sample points "
            "are unlabelled or deleted. If they were the difficult ones, the estimates are biased "
            f"upwards: with them, the accuracy could be anywhere from {worst_accuracy:.1%} to "
            f"{best_accuracy:.1%}. Label them all."
        )
    return replace(metrics, unlabelled_point_count=int(missing_counts.sum()))


def _warn_of_partial_frame(frame_pixel_count: float, map_pixel_count: int, logger: Logger) -> None:
    if frame_pixel_count < (1 - _SAMPLING_FRAME_TOLERANCE) * map_pixel_count:
        logger.warn(
            f"The points were drawn from {frame_pixel_count:,.0f} pixels, but this map has "
            f"{map_pixel_count:,}. The estimates assume that the remainder is similar. If "
            "training samples were excluded from the sampling, give them as TRAINING here too."
        )


def _estimate_stratified_metrics(
    tabulation: CrossTabulation,
    sample: StratifiedSample,
    unsampled_fraction: float,
    reference_type: ReferenceType,
    logger: Logger,
) -> AccuracyMetrics:
    """Return the estimates of `sample`, with intervals widened for the strata without a point.

    Those strata cover `unsampled_fraction` of the map, and their accuracy may be anything.
    """
    class_count = len(tabulation.mapped_areas)
    estimates = compute_stratified_estimates(sample, class_count)
    _, mapped_classes, reference_classes, point_counts = sample.cells.T
    sample_counts = np.zeros((class_count, class_count), np.int64)
    np.add.at(sample_counts, (mapped_classes, reference_classes), point_counts)
    if unsampled_fraction:
        logger.warn(
            f"No reference lies in classes that make up {unsampled_fraction:.1%} of the map. The "
            "estimates exclude them, and the intervals allow for any accuracy there."
        )

    sampled_accuracy = estimates.overall_accuracy
    overall_accuracy = IntervalEstimate(
        value=sampled_accuracy.value,
        lower_bound=sampled_accuracy.lower_bound * (1 - unsampled_fraction),
        upper_bound=sampled_accuracy.upper_bound * (1 - unsampled_fraction) + unsampled_fraction,
    )
    estimated_areas = None
    if reference_type is ReferenceType.RANDOM_SAMPLE:
        estimated_areas = _estimate_areas(
            tabulation,
            estimates.area_proportions,
            is_class_sampled=sample_counts.sum(axis=1) > 0,
            unsampled_fraction=unsampled_fraction,
        )
    return AccuracyMetrics(
        reference_type=reference_type,
        sample_confusion=ConfusionMatrix(counts=sample_counts),
        weighted_confusion=estimates.confusion_matrix,
        overall_accuracy=overall_accuracy,
        users_accuracy=estimates.users_accuracy,
        producers_accuracy=estimates.producers_accuracy,
        estimated_areas=estimated_areas,
    )


def _estimate_areas(
    tabulation: CrossTabulation,
    proportions: IntervalEstimate,
    *,
    is_class_sampled: np.ndarray,
    unsampled_fraction: float,
) -> IntervalEstimate:
    """Return the class areas, from the class `proportions` of the sampled area.

    The trained pixels and the unsampled strata are counted as they are mapped.
    """
    mapped_areas = tabulation.overlay_areas.sum(axis=2)
    untrained_areas = mapped_areas[UNTRAINED]
    trained_areas = mapped_areas[TRAINED]
    sampled_area = untrained_areas.sum() * (1 - unsampled_fraction)
    unsampled_area = untrained_areas.sum() * unsampled_fraction

    unsampled_weights = untrained_areas * ~is_class_sampled
    if not unsampled_weights.any():
        unsampled_weights = untrained_areas
    unsampled_class_areas = unsampled_area * unsampled_weights / unsampled_weights.sum()
    return IntervalEstimate(
        value=trained_areas + sampled_area * proportions.value + unsampled_class_areas,
        lower_bound=trained_areas + sampled_area * proportions.lower_bound,
        upper_bound=trained_areas + sampled_area * proportions.upper_bound + unsampled_area,
    )
