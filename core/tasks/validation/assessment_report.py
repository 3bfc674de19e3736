"""The HTML report, the CSV table and the summary text of an accuracy assessment."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...methods.validation.stratified import IntervalEstimate
from ...model.legend import LegendClass
from ...reporting.page import (
    BlockQuote,
    MetricCards,
    Page,
    Section,
    Table,
    create_confusion_section,
    format_number,
    format_percent,
)
from ...reporting.tables import to_csv
from ...runtime.version import VERSION
from .accuracy_metrics import ReferenceType
from .assessment import Assessment

_MIN_REPORTED_ACCURACY_RANGE = 0.005  # classes that differ by less are reported as equal
_AGREEMENT_ONLY_NOTE = "All figures on this page are agreement with this reference, not accuracy."
_METHOD_DESCRIPTIONS = {
    ReferenceType.COMPLETE: (
        "The reference covers the map, so its pixels are counted, and nothing is estimated."
    ),
    ReferenceType.RANDOM_SAMPLE: (
        "The reference is a random sample. Each point is weighted by the area that it represents "
        "(Olofsson et al., 2014), and all ranges are 95% intervals."
    ),
    ReferenceType.UNKNOWN_DESIGN: (
        "Each mapped class is weighted by its area. That assumes that within each class the points "
        "were placed at random; with points at easy or typical locations, the accuracy is "
        "optimistically biased. If they were drawn at random, set SAMPLING to Random, which also "
        "corrects the areas. All ranges are 95% intervals."
    ),
    ReferenceType.PURPOSIVE: (
        "The reference is taken as chosen by hand, so this is unweighted agreement. Such areas "
        "tend to be purer than the rest, and contain the classes in other proportions, so the "
        "map's accuracy can be far lower. For a figure to publish, run Stratified random sampling."
    ),
}


def format_assessment_csv(assessment: Assessment) -> str:
    """Return CSV text with each class's accuracies, areas and row of the confusion matrix."""
    metrics = assessment.metrics
    mapped_areas = assessment.tabulation.mapped_areas
    unit = assessment.tabulation.area_unit
    counts = metrics.sample_confusion.counts
    areas = metrics.estimated_areas or IntervalEstimate.from_value(mapped_areas * np.nan)
    columns = {
        "mapped_pixels": counts.sum(axis=1),
        "reference_pixels": counts.sum(axis=0),
        "users_accuracy": metrics.users_accuracy.value,
        "producers_accuracy": metrics.producers_accuracy.value,
        "f1": metrics.weighted_confusion.f1_scores,
        f"mapped_area_{unit}": mapped_areas,
        f"estimated_area_{unit}": areas.value,
        f"estimated_area_95_{unit}": (areas.upper_bound - areas.lower_bound) / 2,
        f"estimated_area_low_{unit}": areas.lower_bound,
        f"estimated_area_high_{unit}": areas.upper_bound,
        "users_accuracy_low": metrics.users_accuracy.lower_bound,
        "users_accuracy_high": metrics.users_accuracy.upper_bound,
        "producers_accuracy_low": metrics.producers_accuracy.lower_bound,
        "producers_accuracy_high": metrics.producers_accuracy.upper_bound,
    }
    confusion_header = [f"labelled as {legend_class.name}" for legend_class in assessment.classes]
    rows = []
    for index, legend_class in enumerate(assessment.classes):
        values = [column[index] for column in columns.values()]
        rows.append([legend_class.value, legend_class.name, *values, *counts[index]])
    return to_csv(["value", "class", *columns, *confusion_header], rows)


def format_headline(assessment: Assessment) -> str:
    """Return a sentence that gives the overall accuracy, and what it is an estimate of."""
    metrics = assessment.metrics
    accuracy, lower_bound, upper_bound = _format_percentages(metrics.overall_accuracy)
    sample_size = metrics.sample_confusion.counts.sum()
    sample = f"{sample_size:,} reference {assessment.sample_unit}"
    scope = " outside its training samples" if assessment.tabulation.trained_pixel_count else ""
    if assessment.invalid_reason:
        return f"The agreement with the {sample} is {accuracy}, but that is not the map's accuracy."

    if metrics.reference_type is ReferenceType.COMPLETE:
        headline = (
            f"The map's overall accuracy{scope} is {accuracy}, counted on a complete reference of "
            f"{sample_size:,} pixels."
        )
        if lower_bound != upper_bound:
            headline += (
                f" With the part that it leaves uncovered, the figure is between {lower_bound} "
                f"and {upper_bound}."
            )
        return headline

    if metrics.reference_type is ReferenceType.PURPOSIVE:
        region_count = assessment.tabulation.component_sizes.group_count
        return (
            f"The map agrees with {accuracy} of the {sample}{scope}, in {region_count:,} regions "
            f"chosen by hand (95% interval for such regions: {lower_bound} to {upper_bound}). "
            "That is not an estimate for the whole map."
        )

    if metrics.reference_type is ReferenceType.RANDOM_SAMPLE:
        source = f"a random sample of {sample}"
    else:
        source = f"{sample}, if those were placed at random within each mapped class"
    return (
        f"The map's overall accuracy{scope} is estimated at {accuracy} (95% interval: "
        f"{lower_bound} to {upper_bound}), weighted by area, from {source}."
    )


def format_accuracy_statement(assessment: Assessment) -> str:
    """Return a self-contained paragraph on the method, the result and its limits."""
    if assessment.invalid_reason:
        return f"No accuracy can be stated. {assessment.invalid_reason}"
    metrics = assessment.metrics
    mapped_areas = assessment.tabulation.mapped_areas
    sentences = [
        f"The map shows {np.count_nonzero(mapped_areas)} classes over "
        f"{format_number(mapped_areas.sum())} {assessment.tabulation.area_unit}.",
        format_headline(assessment),
    ]
    if metrics.unlabelled_point_count:
        sentences.append(
            f"Another {metrics.unlabelled_point_count:,} sample points were not labelled, which "
            "may bias the figures."
        )
    method = ""
    if metrics.reference_type.is_stratified:
        method = ", by the stratified estimator of Olofsson et al. (2014) with score intervals"
    classes = assessment.classes
    sentences += [
        _describe_range("User's accuracy", metrics.users_accuracy.value, classes),
        _describe_range("Producer's accuracy", metrics.producers_accuracy.value, classes),
        _describe_areas(assessment),
        f"The assessment was made with Bandfold {VERSION}{method}.",
    ]
    return " ".join(sentences)


def create_assessment_page(assessment: Assessment) -> Page:
    """Return the report of Assess accuracy."""
    statement = BlockQuote(text=format_accuracy_statement(assessment))
    return Page(
        title="Accuracy assessment",
        summary=format_headline(assessment),
        sections=[
            _create_accuracy_section(assessment),
            _create_classes_section(assessment),
            _create_areas_section(assessment),
            _create_confusion_section(assessment),
        ],
        appendix_sections=[Section(heading="For your report", parts=[statement])],
    )


def _format_percentages(estimate: IntervalEstimate) -> tuple[str, str, str]:
    """Return the value, the lower bound and the upper bound of a scalar `estimate`."""
    return (
        format_percent(float(estimate.value)),
        format_percent(float(estimate.lower_bound)),
        format_percent(float(estimate.upper_bound)),
    )


def _format_class_accuracy(accuracies: IntervalEstimate, class_index: int) -> str:
    text = format_percent(accuracies.value[class_index])
    lower_bound = accuracies.lower_bound[class_index]
    upper_bound = accuracies.upper_bound[class_index]
    if np.isnan(lower_bound):
        return text
    return f"{text} ({100 * lower_bound:.1f} to {100 * upper_bound:.1f})"


def _format_class_area(areas: IntervalEstimate, class_index: int) -> str:
    text = format_number(areas.value[class_index])
    lower_bound = format_number(areas.lower_bound[class_index])
    upper_bound = format_number(areas.upper_bound[class_index])
    if lower_bound == upper_bound:
        return text
    return f"{text} ({lower_bound} to {upper_bound})"


def _describe_range(metric_name: str, accuracies: np.ndarray, classes: list[LegendClass]) -> str:
    min_index = np.nanargmin(accuracies)
    max_index = np.nanargmax(accuracies)
    if accuracies[min_index] < accuracies[max_index] - _MIN_REPORTED_ACCURACY_RANGE:
        return (
            f"{metric_name} ranges from {accuracies[min_index]:.0%} ({classes[min_index].name}) "
            f"to {accuracies[max_index]:.0%} ({classes[max_index].name})."
        )
    return f"{metric_name} is {accuracies[min_index]:.0%} for every class that was checked."


def _describe_areas(assessment: Assessment) -> str:
    areas = assessment.metrics.estimated_areas
    if areas is None:
        return "Class areas are as mapped, and include the map's errors."
    largest_index = areas.value.argmax()
    estimate = f"{format_number(areas.value[largest_index])} {assessment.tabulation.area_unit}"
    if assessment.metrics.reference_type is ReferenceType.RANDOM_SAMPLE:
        lower_bound = format_number(areas.lower_bound[largest_index])
        upper_bound = format_number(areas.upper_bound[largest_index])
        estimate += f" (95% interval: {lower_bound} to {upper_bound})"
    class_name = assessment.classes[largest_index].name
    mapped_area = format_number(assessment.tabulation.mapped_areas[largest_index])
    return (
        f"Corrected for the map's errors, the largest class, {class_name}, covers {estimate}; "
        f"the map shows {mapped_area}."
    )


def _create_accuracy_section(assessment: Assessment) -> Section:
    metrics = assessment.metrics
    accuracy, lower_bound, upper_bound = _format_percentages(metrics.overall_accuracy)
    if assessment.invalid_reason:
        metric_name = "Agreement"
        explanation = "Not the map's accuracy."
        method_description = _AGREEMENT_ONLY_NOTE
    else:
        is_purposive = metrics.reference_type is ReferenceType.PURPOSIVE
        metric_name = "Agreement" if is_purposive else "Overall accuracy"
        is_exact = lower_bound == upper_bound
        explanation = "Exact." if is_exact else f"From {lower_bound} to {upper_bound}."
        method_description = _METHOD_DESCRIPTIONS[metrics.reference_type]

    kappa = metrics.weighted_confusion.kappa
    kappa_text = "–" if np.isnan(kappa) else f"{kappa:.3f}"
    cards = [
        (accuracy, metric_name, explanation),
        (kappa_text, "Kappa", "Agreement beyond chance: 1 is perfect, and 0 is chance level."),
    ]
    parts: list[MetricCards | str] = [MetricCards(cards=cards), method_description]
    map_only_message = assessment.describe_map_only_classes()
    if map_only_message:
        parts.append(map_only_message)
    return Section(heading="Accuracy", parts=parts)


def _create_classes_section(assessment: Assessment) -> Section:
    metrics = assessment.metrics
    reference_counts = metrics.sample_confusion.counts.sum(axis=0)
    f1_scores = metrics.weighted_confusion.f1_scores
    count_heading = f"Reference {assessment.sample_unit}"
    header = ["Class", count_heading, "User's accuracy", "Producer's accuracy", "F1"]
    rows = [
        [
            legend_class,
            f"{reference_counts[index]:,}",
            _format_class_accuracy(metrics.users_accuracy, index),
            _format_class_accuracy(metrics.producers_accuracy, index),
            format_percent(f1_scores[index]),
        ]
        for index, legend_class in enumerate(assessment.classes)
    ]
    explanation = (
        "User's accuracy is how often the map is correct where it shows a class. Producer's "
        "accuracy is the proportion of a class that the map detects. F1 is their harmonic mean."
    )
    return Section(heading="Classes", parts=[explanation, Table(header=header, rows=rows)])


def _create_areas_section(assessment: Assessment) -> Section:
    tabulation = assessment.tabulation
    estimated_areas = assessment.metrics.estimated_areas
    header = ["Class", f"Mapped ({tabulation.area_unit})"]
    rows: list[list[Any]] = [
        [legend_class, format_number(area)]
        for legend_class, area in zip(assessment.classes, tabulation.mapped_areas, strict=True)
    ]
    if estimated_areas is None:
        explanation = (
            "These are the areas on the map, errors included. Only a random sample or a complete "
            "reference can correct them."
        )
        return Section(heading="Areas", parts=[explanation, Table(header=header, rows=rows)])

    for index, row in enumerate(rows):
        row.append(_format_class_area(estimated_areas, index))
    if assessment.metrics.reference_type is ReferenceType.RANDOM_SAMPLE:
        header.append(f"Estimated ({tabulation.area_unit})")
        explanation = "The estimates correct the mapped areas for the map's errors."
        if tabulation.trained_pixel_count:
            explanation += " Training samples are counted as mapped."
    else:
        header.append(f"In the reference ({tabulation.area_unit})")
        explanation = "What the reference does not cover is counted as mapped."
    return Section(heading="Areas", parts=[explanation, Table(header=header, rows=rows)])


def _create_confusion_section(assessment: Assessment) -> Section:
    metrics = assessment.metrics
    description = f"Reference {assessment.sample_unit}."
    if metrics.reference_type.is_stratified:
        description += " The counts are unweighted, and the proportions are weighted by area."
    return create_confusion_section(
        assessment.classes,
        metrics.sample_confusion,
        description,
        metrics.weighted_confusion,
        assessment.sample_unit,
    )
