"""The HTML report and the summary text of spectral unmixing."""

from __future__ import annotations

import numpy as np

from ...io.outputs.accumulators import ValueAccumulator
from ...reporting.page import (
    CaptionedImage,
    ColourLegend,
    Gallery,
    Page,
    Section,
    Table,
    format_number,
    format_percent,
)
from .fractions import UnmixingResult

MAX_DISPLAYED_CLASSES = 24

_FRACTION_RANGE = (0, 1)  # displayed from black to white


def format_error_summary(result: UnmixingResult) -> str:
    """Return a sentence on the cross-validated error, for the log and the report."""
    if np.isnan(result.mean_absolute_errors).all():
        return "With one spectrum for each class, the error cannot be estimated."
    percentage_points = 100 * np.nanmean(result.mean_absolute_errors)
    return (
        "In synthetic mixtures of held-out spectra, the mean absolute error is "
        f"{percentage_points:.1f} percentage points."
    )


def create_fractions_page(
    result: UnmixingResult,
    accumulator: ValueAccumulator,
    band_numbers: np.ndarray,
    wavelengths: np.ndarray | None,
) -> Page:
    """Return the report of Spectral unmixing.

    `accumulator` holds the mapped fractions. `band_numbers` (from 1) and `wavelengths` are those of
    the bands in use.
    """
    largest_index = int(accumulator.means.argmax())
    summary = (
        f"The most abundant class is {result.legend.names[largest_index]}, with "
        f"{accumulator.means[largest_index]:.0%} of the map. {format_error_summary(result)}"
    )
    sections = [
        _create_cover_section(result, accumulator),
        _create_maps_section(result, accumulator),
        _create_endmember_section(result, band_numbers, wavelengths),
    ]
    return Page(title="Spectral unmixing", summary=summary, sections=sections)


def _create_cover_section(result: UnmixingResult, accumulator: ValueAccumulator) -> Section:
    endmember_counts = np.bincount(result.endmember_labels)
    mean_fractions = accumulator.means
    area_heading = f"Area ({accumulator.area_unit})"
    header = ["Class", "Mean cover", area_heading, "Endmembers", "Error (percentage points)"]
    rows = [
        [
            legend_class,
            format_percent(mean_fractions[index]),
            format_number(accumulator.area_weighted_sums[index]),
            f"{endmember_counts[index]:,}",
            format_percent(result.mean_absolute_errors[index]).rstrip("%"),
        ]
        for index, legend_class in enumerate(result.legend.classes)
    ]
    text = (
        f"{result.method_description} The error is the mean absolute error in synthetic mixtures "
        "of held-out spectra. Real pixels also contain shade and other materials, so their error "
        "can be larger: a material without endmembers is distributed among the classes."
    )
    return Section(heading="Cover", parts=[Table(header=header, rows=rows), text])


def _create_maps_section(result: UnmixingResult, accumulator: ValueAccumulator) -> Section:
    from ...reporting.plots import encode_greyscale_png

    fraction_maps = accumulator.thumbnail.image.transpose(2, 0, 1)
    images = [
        CaptionedImage(
            png_base64=encode_greyscale_png(fraction_map, *_FRACTION_RANGE),
            caption=legend_class.name,
            is_pixelated=True,
        )
        for legend_class, fraction_map in zip(result.legend.classes, fraction_maps, strict=False)
    ]
    text = "Black is a fractional cover of 0%, and white of 100%."
    if len(images) < len(result.legend):
        text += f" The first {len(images)} classes are shown."
    return Section(heading="Maps", parts=[text, Gallery(images=images)])


def _create_endmember_section(
    result: UnmixingResult, band_numbers: np.ndarray, wavelengths: np.ndarray | None
) -> Section:
    from ...reporting.plots import BandAxis, create_plot

    band_axis = BandAxis(band_numbers, wavelengths)
    classes = result.legend.classes[:MAX_DISPLAYED_CLASSES]
    with create_plot() as plot:
        for label, legend_class in enumerate(classes):
            spectra = result.endmember_spectra[result.endmember_labels == label]
            x_values, minima = band_axis.compute_line_data(spectra.min(axis=0))
            _, maxima = band_axis.compute_line_data(spectra.max(axis=0))
            _, means = band_axis.compute_line_data(spectra.mean(axis=0))
            colour = legend_class.colour
            plot.axes.fill_between(x_values, minima, maxima, color=colour, alpha=0.12, linewidth=0)
            plot.axes.plot(x_values, means, color=colour, linewidth=1.4)
        plot.axes.set(xlabel=band_axis.label, ylabel="Value, in the scene's units")
    caption = (
        "Each class's mean and range. Classes that overlap in every band are hard to separate; "
        "the sum of their fractions is more reliable than either."
    )
    image = CaptionedImage(png_base64=plot.png_base64, caption=caption)
    return Section(heading="Endmembers", parts=[image, ColourLegend(classes=classes)])
