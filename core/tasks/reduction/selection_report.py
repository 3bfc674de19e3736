"""The report and the CSV table of Select bands.

Plotting modules are imported inside the functions, because matplotlib loads slowly.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...model.bands import format_band_ranges
from ...reporting.page import (
    CaptionedImage,
    CodeBlock,
    ColourLegend,
    Page,
    Section,
    Table,
    format_percent,
)
from ...reporting.tables import to_csv
from .band_selection import BandSelection

_MAX_ANNOTATED_BAND_COUNT = 30  # more band numbers would overlap
_ANNOTATION_ROW_COUNT = 3  # adjacent numbers are staggered over so many rows
_ANNOTATION_BOTTOM = 1.01  # in heights of the axes
_ANNOTATION_ROW_HEIGHT = 0.05


def _format_wavelength(wavelength: float) -> str:
    return "–" if np.isnan(wavelength) else f"{wavelength:.1f}"


# For each CSV column, its heading and its cell formatter in the report.
_REPORT_COLUMNS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "rank": ("Rank", str),
    "band": ("Band", str),
    "wavelength": ("Wavelength (nm)", _format_wavelength),
    "signal_kept": ("Cumulative signal", format_percent),
    "class_contrast_kept": ("Cumulative class contrast", format_percent),
    "group": ("Represents bands", str),
}


def _create_columns(selection: BandSelection) -> dict[str, Sequence[object] | np.ndarray]:
    """Return the table's columns by their CSV names, with an entry for each selected band."""
    selected_count = selection.selected_count
    if selection.wavelengths is None:
        wavelengths = np.full(selected_count, np.nan)
    else:
        wavelengths = selection.wavelengths[selection.selected_indices]
    columns: dict[str, Sequence[object] | np.ndarray] = {
        "rank": range(1, selected_count + 1),
        "band": selection.selected_band_numbers,
        "wavelength": wavelengths,
        "signal_kept": selection.signal_fractions[:selected_count],
    }
    if selection.contrast_fractions is not None:
        columns["class_contrast_kept"] = selection.contrast_fractions[:selected_count]
    cluster_ids = selection.cluster_ids
    if cluster_ids is not None:
        columns["group"] = [
            format_band_ranges(selection.band_numbers[cluster_ids == cluster_id])
            for cluster_id in cluster_ids[selection.selected_indices]
        ]
    return columns


def format_selection_csv(selection: BandSelection) -> str:
    """Return CSV text with a row for each selected band, the best first."""
    columns = _create_columns(selection)
    return to_csv(list(columns), zip(*columns.values(), strict=True))


def format_selection_summary(selection: BandSelection) -> str:
    """Return a sentence on how much signal and class contrast the selected bands retain."""
    last_index = selection.selected_count - 1
    verb = "keeps" if selection.selected_count == 1 else "keep"
    summary = (
        f"{selection.selected_count} of the {len(selection.band_numbers)} bands {verb} "
        f"{format_percent(selection.signal_fractions[last_index])} of the scene's signal"
    )
    if selection.contrast_fractions is not None:
        contrast_text = format_percent(selection.contrast_fractions[last_index])
        summary += f", and {contrast_text} of the contrast between the classes"
    return f"{summary}."


def create_selection_page(selection: BandSelection) -> Page:
    """Return the report of Select bands."""
    parts: list[object] = [
        "To use only these bands in another algorithm, give them as BANDS (Bands to use):",
        CodeBlock(text=selection.selected_bands_text),
        _plot_selected_bands(selection),
    ]
    if selection.classes:
        parts.append(ColourLegend(classes=selection.classes))
    parts.append(_create_band_table(selection))
    return Page(
        title="Selected bands",
        summary=format_selection_summary(selection),
        sections=[Section(heading="Bands", parts=parts), _create_gains_section(selection)],
    )


def _plot_selected_bands(selection: BandSelection) -> CaptionedImage:
    from ...reporting.plots import BLUE, RED, BandAxis, create_plot

    axis = BandAxis(selection.band_numbers, selection.wavelengths)
    colours = [legend_class.colour for legend_class in selection.classes] or [BLUE]
    sorted_indices = sorted(selection.selected_indices, key=lambda index: axis.coordinates[index])
    with create_plot() as plot:
        for mean_spectrum, colour in zip(selection.mean_spectra, colours, strict=True):
            plot.axes.plot(*axis.compute_line_data(mean_spectrum), color=colour, linewidth=1.2)
        for rank, band_index in enumerate(sorted_indices):
            x = axis.coordinates[band_index]
            plot.axes.axvline(x, color=RED, linewidth=1, alpha=0.7)
            if selection.selected_count <= _MAX_ANNOTATED_BAND_COUNT:
                y = _ANNOTATION_BOTTOM + _ANNOTATION_ROW_HEIGHT * (rank % _ANNOTATION_ROW_COUNT)
                plot.axes.annotate(
                    selection.band_numbers[band_index],
                    (x, y),
                    xycoords=("data", "axes fraction"),
                    ha="center",
                    fontsize=8,
                    color=RED,
                )
        plot.axes.set(xlabel=axis.label, ylabel="Mean value")
        plot.axes.grid(visible=False, axis="x")
    subject = "each class's" if selection.classes else "the scene's"
    caption = f"The selected bands in red, over {subject} mean spectrum."
    return CaptionedImage(png_base64=plot.png_base64, caption=caption)


def _create_gains_section(selection: BandSelection) -> Section:
    from matplotlib.ticker import MaxNLocator, PercentFormatter

    from ...reporting.plots import BLUE, GREY, RED, create_plot

    curves = [("Signal", selection.signal_fractions, BLUE)]
    text = "Signal is the variation that exceeds the noise between adjacent pixels."
    if selection.contrast_fractions is not None:
        curves.append(("Class contrast", selection.contrast_fractions, RED))
        text += " Class contrast is the variation between classes, relative to that within them."
    text += " These are proportions of the information in all bands, and not accuracies."

    band_counts = np.arange(1, len(selection.ranked_indices) + 1)
    with create_plot(column_count=2) as plot:
        cumulative_panel, gain_panel = plot.axes
        for name, fractions, colour in curves:
            gains = np.diff(fractions, prepend=0)
            for panel, values in ((cumulative_panel, fractions), (gain_panel, gains)):
                panel.plot(band_counts, values, ".-", color=colour, linewidth=1.2, label=name)
        for panel, label in ((cumulative_panel, "Kept"), (gain_panel, "Gained by the last band")):
            panel.axvline(selection.selected_count + 0.5, color=GREY, linestyle="--", linewidth=1)
            panel.set(xlabel="Number of bands", ylabel=label, ylim=(0, None))
            panel.xaxis.set_major_locator(MaxNLocator(8, integer=True))
            panel.yaxis.set_major_formatter(PercentFormatter(xmax=1))
        gain_panel.legend(frameon=False)
    caption = "Beyond the dashed line are the bands that would be selected next."
    return Section(
        heading="What each band gains",
        parts=[text, CaptionedImage(png_base64=plot.png_base64, caption=caption)],
    )


def _create_band_table(selection: BandSelection) -> Table:
    header = []
    cell_columns = []
    for name, values in _create_columns(selection).items():
        heading, format_cell = _REPORT_COLUMNS[name]
        header.append(heading)
        cell_columns.append([format_cell(value) for value in values])
    return Table(header=header, rows=list(zip(*cell_columns, strict=True)), text_column_count=0)
