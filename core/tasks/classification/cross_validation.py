"""A classifier's cross-validation on its training pixels: accuracies, log lines and warnings.

A group is a training region: one connected group of labelled pixels. Group folds keep regions whole
(spatial cross-validation), and random folds do not.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ...fitting.training import TrainingSet
from ...methods.validation.accuracy import ConfusionMatrix
from ...methods.validation.accuracy_estimate import AccuracyEstimate
from ...methods.validation.folds import NO_FOLD
from ...model.columns import CLASS_COLUMN, MARGIN_COLUMN

HARD_LABELS_MESSAGE = (
    "The labels are harder to classify than most of the map, as suggested training points are. "
    "Cross-validation on them would be pessimistically biased, and is not shown."
)
_MORE_REGIONS_ADVICE = (
    "Digitise at least two more polygons of each, well apart and in other parts of the scene."
)
_MIN_HELD_OUT_DISTANCE_PIXELS = 4  # a smaller median distance gives a warning
_MAX_POINT_LABEL_PIXEL_COUNT = 2  # a group of at most this size counts as a point label
_HARD_LABELS_PER_GROUP = 4  # so many hard labels count as one ordinary group
_MIN_ERROR_MARGIN = 1e-6  # so that an error with a margin of 0 still counts
_GROUP_SIZE_OFFSET_PIXELS = 2  # so that a misclassified polygon outranks a single pixel
_CONTEXT_WEIGHT_DECIMALS = 6


@dataclass(frozen=True, kw_only=True)
class MisclassifiedGroup:
    """A training region with pixels that were assigned to another class while it was held out."""

    label: int
    predicted_label: int  # the most frequent wrong class
    pixel_count: int
    error_rate: float  # the fraction of its pixels that were misclassified
    position: np.ndarray  # row and column of its pixel that is nearest to its centroid


@dataclass(frozen=True, kw_only=True)
class CrossValidationResult:
    """A classifier's performance on held-out training pixels."""

    training_set: TrainingSet
    group_fold_decisions: np.ndarray  # (pixels, 2): out-of-fold class and margin
    group_fold_accuracy: float | None  # None if every class is a single pixel
    random_fold_accuracy: float | None
    median_held_out_distance: float  # in pixels, to the nearest training pixel of another fold
    context_weight: float  # from 0 (spectra only) to 1 (spatial context only)
    has_hard_labels: bool = False  # see `flag_hard_labels`

    def flag_hard_labels(self, estimate: AccuracyEstimate) -> CrossValidationResult:
        """Return a copy with `has_hard_labels` set from the map's accuracy `estimate`.

        Labels are hard if most are points, and their accuracy is far below the map's. Points from
        active learning are such: their cross-validation says nothing of the map or its classes.
        """
        pixels = self.training_set.training_pixels
        group_sizes = np.bincount(pixels.group_ids)[pixels.group_ids]
        is_point_label = (group_sizes <= _MAX_POINT_LABEL_PIXEL_COUNT) & pixels.in_scene_mask
        point_label_count = np.sum(is_point_label & pixels.evaluation_mask)
        is_mostly_points = 2 * point_label_count > pixels.evaluation_mask.sum()
        min_accuracy = estimate.inlier_accuracy - (estimate.accuracy - estimate.lower_bound)
        is_accuracy_low = self.is_informative and (self.group_fold_accuracy or 0) < min_accuracy
        return replace(self, has_hard_labels=bool(is_mostly_points and is_accuracy_low))

    @property
    def can_estimate_accuracy(self) -> bool:
        """Whether the confidence was calibrated on held-out pixels of this scene."""
        return (
            bool(self.training_set.source_labels)
            and self.training_set.training_pixels.can_cross_validate
        )

    @property
    def is_informative(self) -> bool:
        """Whether the accuracies exist and are not biased by hard labels."""
        return self.group_fold_accuracy is not None and not self.has_hard_labels

    @property
    def confusion(self) -> ConfusionMatrix:
        """The confusion matrix of the evaluated pixels in the group folds."""
        pixels = self.training_set.training_pixels
        is_evaluated = pixels.evaluation_mask
        return ConfusionMatrix.from_labels(
            self.group_fold_decisions[is_evaluated, CLASS_COLUMN],
            pixels.labels[is_evaluated],
            pixels.class_count,
        )

    @property
    def untested_class_names(self) -> list[str]:
        """The names of the classes that have a single training region."""
        pixels = self.training_set.training_pixels
        untested_labels = np.unique(pixels.labels[~pixels.multi_group_mask])
        return [self.training_set.legend.names[label] for label in untested_labels]

    @property
    def effective_group_count(self) -> int:
        """The number of groups that were held out whole, reduced if the labels are hard."""
        pixels = self.training_set.training_pixels
        group_count = len(np.unique(pixels.group_ids[pixels.multi_group_mask]))
        return group_count // _HARD_LABELS_PER_GROUP if self.has_hard_labels else group_count

    @property
    def view_weight_message(self) -> str:
        """A sentence on the weights of the spectra and of the spatial context."""
        weight = self.context_weight
        main_view = "spatial context" if weight > 0.5 else "the spectra"
        if weight in (0, 1):
            return f"The classifier relied on {main_view} alone."
        return (
            f"The classifier relied mostly on {main_view}: {1 - weight:.0%} spectra, "
            f"{weight:.0%} context."
        )

    def format_log_lines(self) -> list[str]:
        """Return the log lines on the view weights and, if they are informative, the accuracies."""
        lines = [self.view_weight_message]
        if self.is_informative:
            lines.append(
                f"Overall accuracy on the training pixels is {self.group_fold_accuracy:.1%} in "
                f"spatial cross-validation, and {self.random_fold_accuracy:.1%} with random pixels "
                "held out."
            )
        elif self.has_hard_labels:
            lines.append(HARD_LABELS_MESSAGE)
        return lines

    def format_warnings(self) -> list[str]:
        """Return a warning for each way in which the training data cannot support the figures."""
        if not self.training_set.source_labels:
            return [
                "A library's spectra are not this scene's pixels, so they say nothing of the map's "
                "accuracy. Label some pixels and give them as MORE_TRAINING, or validate the map."
            ]
        if not self.can_estimate_accuracy:
            return [
                "Too many classes have a single pixel, which cannot be held out. "
                f"{_MORE_REGIONS_ADVICE}"
            ]
        warnings = []
        if not self.training_set.training_pixels.multi_group_mask.any():
            warnings.append(
                "Every class has a single training region, so none can be held out whole, and the "
                f"accuracy estimate is unreliable. {_MORE_REGIONS_ADVICE}"
            )
        elif self.untested_class_names:
            warnings.append(
                "These classes are not tested, because they have a single training region: "
                f"{', '.join(self.untested_class_names)}. {_MORE_REGIONS_ADVICE}"
            )
        if self.median_held_out_distance < _MIN_HELD_OUT_DISTANCE_PIXELS:
            warnings.append(
                f"Held-out pixels lie only {self.median_held_out_distance:.1f} pixels from "
                "training pixels, so the estimate may not hold further away. Spread the training "
                "data more widely."
            )
        return warnings

    def find_misclassified_groups(self, max_count: int) -> list[MisclassifiedGroup]:
        """Return up to `max_count` groups with out-of-fold errors, the most confident first.

        A group's score is the sum of its misclassified pixels' margins, over its size plus 2.
        """
        if self.has_hard_labels:
            return []
        pixels = self.training_set.training_pixels
        predicted_labels = self.group_fold_decisions[:, CLASS_COLUMN].astype(int)
        is_error = predicted_labels != pixels.labels
        is_error &= pixels.multi_group_mask & pixels.in_scene_mask
        margins = np.maximum(self.group_fold_decisions[:, MARGIN_COLUMN], _MIN_ERROR_MARGIN)
        group_sizes = np.bincount(pixels.group_ids)
        margin_sums = np.bincount(pixels.group_ids, weights=is_error * margins)
        error_scores = margin_sums / (group_sizes + _GROUP_SIZE_OFFSET_PIXELS)
        group_count = min(max_count, np.count_nonzero(error_scores))

        groups = []
        for group_id in np.argsort(-error_scores, kind="stable")[:group_count]:
            is_in_group = pixels.group_ids == group_id
            positions = pixels.positions[is_in_group]
            squared_distances = np.square(positions - positions.mean(axis=0)).sum(axis=1)
            wrong_label_counts = np.bincount(predicted_labels[is_in_group & is_error])
            groups.append(
                MisclassifiedGroup(
                    label=pixels.labels[is_in_group][0],
                    predicted_label=int(wrong_label_counts.argmax()),
                    pixel_count=group_sizes[group_id],
                    error_rate=is_error[is_in_group].mean(),
                    position=positions[squared_distances.argmin()],
                )
            )
        return groups


def score_cross_validation(
    training_set: TrainingSet,
    *,
    group_fold_decisions: np.ndarray,
    random_fold_decisions: np.ndarray,
    context_weight: float,
) -> CrossValidationResult:
    """Return the accuracies of the (pixels, 2) out-of-fold decisions on `training_set`."""
    pixels = training_set.training_pixels
    group_fold_accuracy = None
    random_fold_accuracy = None
    if (pixels.group_folds != NO_FOLD).any():
        group_fold_accuracy = pixels.compute_accuracy(group_fold_decisions[:, CLASS_COLUMN])
        random_fold_accuracy = pixels.compute_accuracy(random_fold_decisions[:, CLASS_COLUMN])
    return CrossValidationResult(
        training_set=training_set,
        group_fold_decisions=group_fold_decisions,
        group_fold_accuracy=group_fold_accuracy,
        random_fold_accuracy=random_fold_accuracy,
        median_held_out_distance=pixels.compute_held_out_distance(),
        context_weight=round(context_weight, _CONTEXT_WEIGHT_DECIMALS),
    )
