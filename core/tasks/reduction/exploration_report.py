"""The report and the CSV table of Explore bands."""

from __future__ import annotations

from collections import Counter

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ...io.outputs.thumbnail import compute_stretch_ranges
from ...methods.band_quality import MIN_SNR
from ...methods.band_selection import MIN_SIGNAL_VARIANCE
from ...methods.embedding.bands import RETAINED_VARIANCE_FRACTION
from ...reporting.page import (
    CaptionedImage,
    CodeBlock,
    Gallery,
    Page,
    Section,
    Table,
    format_number,
)
from ...reporting.plots import (
    BLUE,
    GREY,
    NEAR_BLACK,
    RED,
    BandAxis,
    create_plot,
    encode_greyscale_png,
)
from ...reporting.tables import to_csv
from .exploration import OK_STATUS, BandDiagnostics, BandRow

_CSV_COLUMNS = ("band", "wavelength", "status", "snr", "shift_x", "shift_y")
_MIN_PLOTTED_SNR = 0.01  # the axis is logarithmic
_MAX_PLOTTED_AXIS_COUNT = 4
_MAX_CURVE_POINT_COUNT = 30
_MAX_LINEAR_SCALE_DECADES = 1.5  # a curve with a wider range gets a logarithmic axis
_HEAT_MAP_SIZE_PIXELS = 600
_MAX_BAND_OFFSET_SPACINGS = 1.25  # the heat map is blank further than this from every band


def format_band_csv(rows: list[BandRow]) -> str:
    """Return CSV text with a line for each of `rows`."""
    return to_csv(
        _CSV_COLUMNS,
        [(row.band, row.wavelength, row.status, row.snr, row.shift_x, row.shift_y) for row in rows],
    )


def create_exploration_page(
    diagnostics: BandDiagnostics, residual_variances: np.ndarray, feature_thumbnails: np.ndarray
) -> Page:
    """Return the report of Explore bands.

    `residual_variances` are Isomap's, for 1, 2, … axes. `feature_thumbnails` is (rows, columns,
    features), of the first features.
    """
    rows = diagnostics.band_rows
    summary = (
        f"The {len(rows)} bands hold about {diagnostics.intrinsic_dimension} dimensions of signal."
    )
    status_counts = Counter(row.status for row in rows if row.status != OK_STATUS)
    if status_counts:
        counts_text = ", ".join(f"{count} {status}" for status, count in status_counts.items())
        summary += f" Bad bands: {counts_text}."
    else:
        summary += " No band is bad."
    band_axis = BandAxis(diagnostics.band_numbers, diagnostics.wavelengths)
    sections = [
        _create_quality_section(diagnostics, band_axis),
        _create_dimensions_section(diagnostics, residual_variances, feature_thumbnails),
        _create_relations_section(diagnostics, band_axis),
        Section(heading="All bands, the bad ones first", parts=[_create_band_table(rows)]),
    ]
    return Page(title="Band exploration", summary=summary, sections=sections)


def _create_quality_section(diagnostics: BandDiagnostics, band_axis: BandAxis) -> Section:
    measured_rows = [row for row in diagnostics.band_rows if row.snr is not None]
    snr = np.maximum([row.snr or 0 for row in measured_rows], _MIN_PLOTTED_SNR)
    statuses = np.array([row.status for row in measured_rows])
    with create_plot(height=2.8) as plot:
        plot.axes.semilogy(*band_axis.compute_line_data(snr), color=BLUE, linewidth=1.2)
        plot.axes.axhline(MIN_SNR, color=GREY, linestyle="--", linewidth=1)
        for status, colour, marker in (("noisy", RED, "o"), ("shifted", NEAR_BLACK, "x")):
            has_status = statuses == status
            if has_status.any():
                plot.axes.plot(
                    band_axis.coordinates[has_status],
                    snr[has_status],
                    marker,
                    color=colour,
                    markersize=5,
                    label=status,
                )
                plot.axes.legend(frameon=False)
        plot.axes.set(xlabel=band_axis.label, ylabel="Signal-to-noise ratio")

    parts: list[str | CodeBlock | CaptionedImage] = []
    if diagnostics.bad_band_ranges:
        parts.append("To exclude the bad bands, paste this into the parameter SKIP:")
        parts.append(CodeBlock(text=diagnostics.bad_band_ranges))
    else:
        parts.append("No band is bad.")
    caption = (
        "A band's signal is the part of it that the other bands can explain. Below a ratio of "
        f"{MIN_SNR}, it counts as noisy."
    )
    parts.append(CaptionedImage(png_base64=plot.png_base64, caption=caption))
    return Section(heading="Bad bands", parts=parts)


def _create_dimensions_section(
    diagnostics: BandDiagnostics, residual_variances: np.ndarray, feature_thumbnails: np.ndarray
) -> Section:
    band_axes = diagnostics.axes
    dimension = diagnostics.intrinsic_dimension
    with create_plot(height=2.8, column_count=3) as plot:
        feature_panel, axis_panel, isomap_panel = plot.axes
        _plot_scree_curve(feature_panel, diagnostics.feature_variances)
        feature_panel.set(xlabel="Ordered feature", ylabel="Variance over noise")
        feature_panel.axhline(MIN_SIGNAL_VARIANCE, color=GREY, linestyle="--", linewidth=1)
        feature_panel.axvline(dimension, color=RED, linewidth=1)
        if band_axes.has_variance:
            _plot_scree_curve(axis_panel, band_axes.explained_variance_ratios)
            axis_panel.set(ylabel="Proportion of variance")
        else:
            _plot_scree_curve(axis_panel, band_axes.eigenvalues)
            axis_panel.set(ylabel="Eigenvalue")
        axis_panel.set(xlabel=f"{diagnostics.embedding} axis")
        _plot_scree_curve(isomap_panel, residual_variances)
        isomap_panel.set(xlabel="Isomap axes", ylabel="Residual variance")

    text = f"In {dimension} ordered features the signal exceeds the noise (red line)."
    if band_axes.has_variance:
        axis_count = band_axes.count_axes_for_variance(RETAINED_VARIANCE_FRACTION)
        text += (
            f" Among the bands, {axis_count} axes hold {RETAINED_VARIANCE_FRACTION:.0%} of the "
            "variance."
        )
    caption = "Where a curve flattens, further dimensions add little."
    thumbnails = [
        CaptionedImage(
            png_base64=encode_greyscale_png(feature_thumbnails[..., index], low, high),
            caption=f"Feature {index + 1}",
            is_pixelated=True,
        )
        for index, (low, high) in enumerate(compute_stretch_ranges(feature_thumbnails))
    ]
    return Section(
        heading="Dimensions",
        parts=[
            text,
            CaptionedImage(png_base64=plot.png_base64, caption=caption),
            Gallery(images=thumbnails),
        ],
    )


def _plot_scree_curve(panel: Axes, values: np.ndarray) -> None:
    """Plot the first `values` against their rank."""
    values = values[:_MAX_CURVE_POINT_COUNT]
    panel.plot(np.arange(1, len(values) + 1), values, ".-", color=BLUE, linewidth=1)
    is_positive = len(values) > 0 and values.min() > 0
    is_logarithmic = is_positive and np.ptp(np.log10(values)) > _MAX_LINEAR_SCALE_DECADES
    panel.set(yscale="log" if is_logarithmic else "linear")
    panel.xaxis.set_major_locator(MaxNLocator(6, integer=True))


def _create_relations_section(diagnostics: BandDiagnostics, band_axis: BandAxis) -> Section:
    with create_plot(height=3.8, column_count=2) as relations_plot:
        matrix_panel, embedding_panel = relations_plot.axes
        _plot_distance_matrix(matrix_panel, diagnostics, band_axis)
        _plot_band_embedding(embedding_panel, diagnostics, band_axis)
    with create_plot(height=2.8) as weights_plot:
        eigenvectors = diagnostics.axes.eigenvectors.T[:_MAX_PLOTTED_AXIS_COUNT]
        for number, eigenvector in enumerate(eigenvectors, start=1):
            weights_plot.axes.plot(
                *band_axis.compute_line_data(eigenvector), linewidth=1.2, label=f"Axis {number}"
            )
        weights_plot.axes.set(xlabel=band_axis.label, ylabel="Weight")
        weights_plot.axes.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    return Section(
        heading="How the bands relate",
        parts=[
            CaptionedImage(
                png_base64=relations_plot.png_base64,
                caption="Left: the distance between every two bands; dark blocks are groups of "
                "similar bands. Right: the bands in their embedding.",
            ),
            CaptionedImage(
                png_base64=weights_plot.png_base64,
                caption="The weight of each band in the first axes.",
            ),
        ],
    )


def _plot_distance_matrix(panel: Axes, diagnostics: BandDiagnostics, band_axis: BandAxis) -> None:
    """Plot the distances as a heat map, resampled by nearest band to a regular spectral grid."""
    sorted_coordinates = band_axis.coordinates[band_axis.sort_indices]
    spacing = band_axis.median_spacing
    start = sorted_coordinates[0] - spacing / 2
    stop = sorted_coordinates[-1] + spacing / 2
    grid = np.linspace(start, stop, _HEAT_MAP_SIZE_PIXELS)
    offsets = np.abs(grid[:, None] - band_axis.coordinates)
    nearest_bands = offsets.argmin(axis=1)
    image = diagnostics.distance_matrix[np.ix_(nearest_bands, nearest_bands)]
    if len(band_axis.break_indices) > 0:
        is_missing = offsets.min(axis=1) > _MAX_BAND_OFFSET_SPACINGS * spacing
        image[is_missing] = np.nan
        image[:, is_missing] = np.nan
    heat_map = panel.imshow(
        image,
        cmap="viridis",
        origin="lower",
        extent=(grid[0], grid[-1], grid[0], grid[-1]),
        interpolation="nearest",
    )
    panel.set(xlabel=band_axis.label, ylabel=band_axis.label)
    panel.grid(visible=False)
    panel.figure.colorbar(heat_map, ax=panel, label=str(diagnostics.distance), shrink=0.8)


def _plot_band_embedding(panel: Axes, diagnostics: BandDiagnostics, band_axis: BandAxis) -> None:
    """Plot the bands on the first two axes, connected in spectral order."""
    # The column of zeros serves as the second axis if the embedding has only one.
    coordinates = np.pad(diagnostics.axes.coordinates[:, :2], ((0, 0), (0, 1)))
    x = coordinates[:, 0]
    y = coordinates[:, 1]
    order = band_axis.sort_indices
    panel.plot(x[order], y[order], color=GREY, linewidth=0.5, zorder=1)
    markers = panel.scatter(x, y, c=band_axis.coordinates, cmap="turbo", s=16, zorder=2)
    panel.set(xlabel=f"{diagnostics.embedding} axis 1", ylabel="Axis 2")
    panel.figure.colorbar(markers, ax=panel, label=band_axis.label, shrink=0.8)


def _create_band_table(rows: list[BandRow]) -> Table:
    header = ["Band", "Status", "Wavelength (nm)", "Signal-to-noise", "Shift right, down (pixels)"]
    bad_rows_first = sorted(rows, key=lambda row: row.status == OK_STATUS)
    return Table(
        header=header, rows=[_format_band_row(row) for row in bad_rows_first], text_column_count=2
    )


def _format_band_row(row: BandRow) -> list[int | str]:
    wavelength = "–" if row.wavelength is None else f"{row.wavelength:.1f}"
    snr = "–" if row.snr is None else format_number(row.snr)
    shift = f"{row.shift_x:+.1f}, {row.shift_y:+.1f}" if row.status == "shifted" else ""
    return [row.band, row.status, wavelength, snr, shift]
