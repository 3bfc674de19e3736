"""The HTML report and the CSV table of a comparison of methods."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...model.legend import LegendClass, get_default_colour
from ...parameters.choices import Perturbation, SplitStrategy
from ...reporting.page import CaptionedImage, Page, Section, Table, format_percent
from ...reporting.plots import NEAR_BLACK, create_plot
from ...reporting.tables import to_csv
from .parameters import CompareMethodsParameters
from .perturbation import MAX_PERTURBED_BAND_COUNT
from .ranking import PERTURBATION_LEVELS, MethodResult, select_best_per_method

_PLOT_SIZE_INCHES = (6.2, 4)
_PERTURBATION_AXIS_LABELS = {
    Perturbation.NOISE: "Noise (standard deviations)",
    Perturbation.SHIFTS: "Shift (pixels)",
}
_CSV_HEADER = (
    "method",
    "distance",
    "embedding",
    "embed",
    "classifier",
    "dimensions",
    "features",
    "damage",
    "accuracy",
    "spread",
    "repeats",
)


@dataclass(frozen=True, kw_only=True)
class _MethodSeries:
    """The results of one candidate with one classifier."""

    legend_entry: LegendClass
    best_result: MethodResult  # on the clean scene
    results_by_dimensions: list[MethodResult]  # on the clean scene
    results_by_level: list[MethodResult]  # at the dimensions of `best_result`, the clean one first


def format_comparison_csv(results: list[MethodResult]) -> str:
    """Return CSV text with a row for each of `results`."""
    rows = [
        [
            str(result.candidate),
            str(result.candidate.distance or ""),
            str(result.candidate.embedding or ""),
            str(result.candidate.embed),
            str(result.classifier),
            result.requested_dimensions,
            result.feature_count,
            result.perturbation_level,
            result.mean_accuracy,
            result.accuracy_std,
            len(result.accuracies),
        ]
        for result in results
    ]
    return to_csv(_CSV_HEADER, rows)


def create_comparison_page(
    results: list[MethodResult], recommendation: str, parameters: CompareMethodsParameters
) -> Page:
    """Return the report of Compare methods, with `recommendation` as its summary."""
    methods = _group_by_method(results, has_several_classifiers=len(parameters.classifier_list) > 1)
    sections = [_create_feature_count_section(methods, parameters)]
    if parameters.damage is not Perturbation.NONE:
        sections.append(_create_perturbation_section(methods, parameters.damage))
    sections.append(_create_ranking_section(methods, parameters.damage))
    sections.append(Section(heading="Recommendation", parts=[recommendation]))
    return Page(title="Method comparison", summary=recommendation, sections=sections)


def _group_by_method(
    results: list[MethodResult], *, has_several_classifiers: bool
) -> list[_MethodSeries]:
    """Return a series for each method, in descending order of accuracy on the clean scene."""
    methods = []
    for index, best_result in enumerate(select_best_per_method(results, perturbation_level=0)):
        name = str(best_result.candidate)
        colour = get_default_colour(index)
        if has_several_classifiers:
            name += f" ({best_result.classifier})"
        elif best_result.candidate.embedding is None:
            colour = NEAR_BLACK
        clean_results = [
            result
            for result in results
            if result.method_key == best_result.method_key and not result.perturbation_level
        ]
        level_results = [
            result for result in results if result.variant_key == best_result.variant_key
        ]
        methods.append(
            _MethodSeries(
                legend_entry=LegendClass(value=index, name=name, colour=colour),
                best_result=best_result,
                results_by_dimensions=clean_results,
                results_by_level=level_results,
            )
        )
    return methods


def _plot_accuracy_curves(
    curves: Sequence[tuple[str, list[MethodResult]]],
    *,
    get_x: Callable[[MethodResult], float],
    x_label: str,
    is_baseline_constant: bool,
) -> str:
    """Return a base64 PNG of mean accuracy ± one standard deviation, for each (colour, results)."""
    with create_plot(*_PLOT_SIZE_INCHES) as plot:
        for colour, results in curves:
            sorted_results = sorted(results, key=get_x)
            x_values = np.array([get_x(result) for result in sorted_results], float)
            means = np.array([100 * result.mean_accuracy for result in sorted_results])
            deviations = np.array([100 * result.accuracy_std for result in sorted_results])
            is_baseline = sorted_results[0].candidate.embedding is None
            if is_baseline and is_baseline_constant:
                plot.axes.axhline(means[0], color=colour, linestyle="--", linewidth=1.2)
                continue
            line_format = ".--" if is_baseline else ".-"
            plot.axes.plot(x_values, means, line_format, color=colour, linewidth=1.4)
            plot.axes.fill_between(
                x_values,
                means - deviations,
                means + deviations,
                color=colour,
                alpha=0.1,
                linewidth=0,
            )
        plot.axes.set(xlabel=x_label, ylabel="Accuracy (%)")
    return plot.png_base64


def _create_feature_count_section(
    methods: list[_MethodSeries], parameters: CompareMethodsParameters
) -> Section:
    if parameters.split is SplitStrategy.DISJOINT:
        test_set = "other training regions"
    else:
        test_set = "the other pixels of the same training regions"
    description = (
        f"Each of {parameters.repeats} repeats trains on up to {parameters.samples} pixels of each "
        f"class and tests on {test_set}. All methods get the same splits, and run as in Reduce and "
        f"classify, with spatial context set to {parameters.context}. The shading around the "
        "lines is one standard deviation."
    )
    image = CaptionedImage(
        png_base64=_plot_accuracy_curves(
            [(method.legend_entry.colour, method.results_by_dimensions) for method in methods],
            get_x=lambda result: result.feature_count,
            x_label="Number of features",
            is_baseline_constant=True,
        ),
        caption="Accuracy against the number of features. The dashed line is all bands.",
        legend=[method.legend_entry for method in methods],
    )
    return Section(heading="Accuracy by number of features", parts=[description, image])


def _create_perturbation_section(
    methods: list[_MethodSeries], perturbation: Perturbation
) -> Section:
    image = CaptionedImage(
        png_base64=_plot_accuracy_curves(
            [(method.legend_entry.colour, method.results_by_level) for method in methods],
            get_x=lambda result: result.perturbation_level,
            x_label=_PERTURBATION_AXIS_LABELS[perturbation],
            is_baseline_constant=False,
        ),
        caption=(
            "Accuracy under simulated noise or misregistration in a random range of "
            f"up to {MAX_PERTURBED_BAND_COUNT} contiguous bands, at each method's best number of "
            "features."
        ),
        legend=[method.legend_entry for method in methods],
    )
    return Section(heading=f"Accuracy under {perturbation.label.lower()}", parts=[image])


def _create_ranking_section(methods: list[_MethodSeries], perturbation: Perturbation) -> Section:
    header = ["Method", "Features", "Accuracy ± standard deviation"]
    header += [f"{perturbation} {level:g}" for level in PERTURBATION_LEVELS[perturbation][1:]]
    rows = []
    for method in methods:
        row: list[Any] = [method.legend_entry, method.best_result.feature_count]
        for result in method.results_by_level:
            row.append(format_percent(result.mean_accuracy, result.accuracy_std))
        rows.append(row)
    note = (
        "Each method is shown at its best number of features. Selecting the best of several makes "
        "each accuracy slightly optimistic."
    )
    return Section(heading="Ranking", parts=[note, Table(header=header, rows=rows)])
