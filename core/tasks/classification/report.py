"""The report and the CSV table of a classified map."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...methods.validation.accuracy_estimate import NO_ESTIMATE_MESSAGE, AccuracyEstimate
from ...model.legend import LegendClass
from ...reporting.page import (
    CaptionedImage,
    MetricCards,
    Page,
    Section,
    Table,
    create_confusion_section,
    format_number,
    format_percent,
)
from ...reporting.tables import to_csv
from .cross_validation import HARD_LABELS_MESSAGE, CrossValidationResult
from .leave_one_scene_out import SceneScore
from .report_figures import (
    FigureData,
    create_map_section,
    create_novelty_image,
    create_spectra_section,
)
from .scenes_report import create_scenes_section
from .training_report import create_confused_pairs_section, create_misclassified_section

_METRIC_CSV_COLUMNS = ("training_pixels", "patches", "users_accuracy", "producers_accuracy", "f1")
_VALIDATION_ADVICE = (
    "run Stratified random sampling on this map, label the points, and run Assess accuracy."
)


@dataclass(frozen=True, kw_only=True)
class MapSummary:
    """A written map's statistics, and its classifier's validation."""

    classes: list[LegendClass]  # the legend's, then Unclassified if there is a minimum confidence
    class_thumbnail: np.ndarray  # (rows, columns) class indices, -1 for NoData
    areas: np.ndarray  # (classes,), in `area_unit`
    area_unit: str
    validation: CrossValidationResult | None  # None for a clustering
    accuracy_estimate: AccuracyEstimate | None
    novelty_thumbnail: np.ndarray | None  # (rows, columns, 1): 1 where novel, NaN for NoData

    def compute_class_metrics(self) -> np.ndarray:
        """Return (classes, 5): labelled pixels, regions, user's and producer's accuracy, and F1.

        A value that is unknown or not informative is NaN.
        """
        metrics = np.full((len(self.classes), len(_METRIC_CSV_COLUMNS)), np.nan)
        if self.validation is None:
            return metrics
        training_set = self.validation.training_set
        pixels = training_set.training_pixels
        confusion = self.validation.confusion
        is_evaluated = confusion.counts.any(axis=0) & self.validation.is_informative
        accuracies = np.where(
            is_evaluated,
            [confusion.users_accuracy, confusion.producers_accuracy, confusion.f1_scores],
            np.nan,
        )
        metrics[: pixels.class_count] = np.column_stack(
            [training_set.labelled_pixel_counts, pixels.group_counts, *accuracies]
        )
        return metrics


def format_class_csv(summary: MapSummary) -> str:
    """Return CSV text with a row for each class: its area, training data and accuracies."""
    header = ["value", "class", f"area_{summary.area_unit}", *_METRIC_CSV_COLUMNS]
    rows = []
    for legend_class, area, metrics in zip(
        summary.classes, summary.areas, summary.compute_class_metrics(), strict=True
    ):
        rows.append([legend_class.value, legend_class.name, area, *metrics])
    return to_csv(header, rows)


def create_classification_page(
    summary: MapSummary, figure_data: FigureData, scene_scores: Sequence[SceneScore] = ()
) -> Page:
    """Return the report of a classified map. Only a mosaic has `scene_scores`."""
    validation = summary.validation
    classes = summary.classes
    sections = [create_map_section(summary.class_thumbnail, classes, figure_data, validation)]
    if summary.novelty_thumbnail is not None:
        novelty_image = create_novelty_image(summary.novelty_thumbnail[..., 0], figure_data)
        sections.append(_create_accuracy_section(summary.accuracy_estimate, novelty_image))
    if scene_scores:
        sections.append(create_scenes_section(scene_scores))
    sections.append(_create_classes_section(summary))
    sections.append(
        create_spectra_section(classes, figure_data, is_supervised=validation is not None)
    )
    if validation is not None and validation.is_informative:
        trained_classes = validation.training_set.legend.classes
        description = "The counts are of training pixels in spatial cross-validation."
        sections += [
            _create_cross_validation_section(validation),
            create_confusion_section(trained_classes, validation.confusion, description),
            create_confused_pairs_section(validation, figure_data),
            create_misclassified_section(validation, figure_data.grid),
        ]
    return Page(title="Classified map", summary=_format_summary(summary), sections=sections)


def _format_summary(summary: MapSummary) -> str:
    if summary.accuracy_estimate is not None:
        accuracy_text = summary.accuracy_estimate.summary_message
    elif summary.validation is not None:
        accuracy_text = NO_ESTIMATE_MESSAGE
    else:
        accuracy_text = (
            "The map shows clusters of similar pixels; without training data it has no accuracy."
        )
    largest_index = summary.areas.argmax()
    largest_name = summary.classes[largest_index].name
    proportion = summary.areas[largest_index] / summary.areas.sum()
    return f"{accuracy_text} {largest_name} covers the most, {proportion:.0%} of the map."


def _create_accuracy_section(
    estimate: AccuracyEstimate | None, novelty_image: CaptionedImage
) -> Section:
    if estimate is None:
        advice = f"{NO_ESTIMATE_MESSAGE} To measure it, {_VALIDATION_ADVICE}"
        return Section(heading="Accuracy", parts=[advice, novelty_image])
    cards = [
        (
            f"{estimate.accuracy:.0%}",
            f"Estimated accuracy, likely {estimate.lower_bound:.0%} to {estimate.upper_bound:.0%}",
            "The mean confidence over the whole map. Such an interval contains the true overall "
            "accuracy about nine times in ten.",
        ),
        (
            f"{estimate.novel_fraction:.0%}",
            "Unlike any training data",
            "These pixels are assigned a class like all others, but with a confidence near 0.",
        ),
    ]
    if estimate.novelty_message:
        text = "The same estimate, for the part of the map that resembles the training data."
        cards.append((f"{estimate.inlier_accuracy:.0%}", "Estimated accuracy of the rest", text))
    advice = (
        "This is an estimate from the training data, and not a figure to publish. For that, "
        f"{_VALIDATION_ADVICE}"
    )
    return Section(heading="Accuracy", parts=[MetricCards(cards=cards), advice, novelty_image])


def _create_cross_validation_section(validation: CrossValidationResult) -> Section:
    rows = [
        [
            "Whole training regions (spatial cross-validation)",
            format_percent(validation.group_fold_accuracy or 0),
        ],
        [
            "Random pixels, whose neighbours stayed in training",
            format_percent(validation.random_fold_accuracy or 0),
        ],
    ]
    text = (
        "These figures are not the map's accuracy. Training regions are purer than most of a map, "
        "weight each class by its labelled pixels and not by its area, and cannot reveal classes "
        f"absent from the training data. {validation.view_weight_message}"
    )
    if np.isfinite(validation.median_held_out_distance):
        text += (
            f" Held-out pixels lie a median of {validation.median_held_out_distance:.1f} pixels "
            "from the nearest training pixel."
        )
    return Section(
        heading="Cross-validation on the training data",
        parts=[text, Table(header=["Held out", "Overall accuracy"], rows=rows)],
    )


def _create_classes_section(summary: MapSummary) -> Section:
    validation = summary.validation
    text = "Areas count the map's pixels, errors included."
    if validation is not None and validation.has_hard_labels:
        text += f" {HARD_LABELS_MESSAGE}"
    if validation is not None and validation.is_informative:
        text += (
            " User's accuracy is the proportion of the pixels mapped as a class that belong to it; "
            "producer's accuracy is the proportion of a class's pixels that are mapped as it. Both "
            "are of training pixels in spatial cross-validation."
        )
    return Section(heading="Classes", parts=[text, _create_class_table(summary)])


def _create_class_table(summary: MapSummary) -> Table:
    header = ["Class", "Value", f"Area ({summary.area_unit})", "Proportion"]
    if summary.validation is not None:
        header += ["Training pixels", "Training regions", "User's accuracy", "Producer's accuracy"]
    rows = []
    for legend_class, area, metrics in zip(
        summary.classes, summary.areas, summary.compute_class_metrics(), strict=True
    ):
        proportion = area / summary.areas.sum()
        row = [legend_class, legend_class.value, format_number(area), format_percent(proportion)]
        if summary.validation is not None:
            pixel_count, region_count, users_accuracy, producers_accuracy, _ = metrics
            row += [
                _format_count(pixel_count),
                _format_count(region_count),
                format_percent(users_accuracy),
                format_percent(producers_accuracy),
            ]
        rows.append(row)
    return Table(header=header, rows=rows)


def _format_count(count: float) -> str:
    return "–" if np.isnan(count) else f"{count:,.0f}"
