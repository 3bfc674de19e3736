"""The HTML report and the summary text of a regression."""

from __future__ import annotations

import numpy as np

from ...io.outputs.accumulators import ValueAccumulator
from ...reporting.page import (
    CaptionedImage,
    Gallery,
    MetricCards,
    Page,
    Section,
    Table,
    format_number,
)
from .training import RegressionResult

_LISTED_RESIDUAL_COUNT = 5
_SCATTER_SIZE_INCHES = (5, 4.2)
_MAP_SIZE_INCHES = (4.6, 4.2)
# The bands of the accumulator.
_PREDICTION_BAND = 0
_UNCERTAINTY_BAND = 1


def format_error_summary(result: RegressionResult) -> str:
    """Return a sentence on the cross-validated error, for the log and the report."""
    return (
        f"In spatial cross-validation on {len(result.held_out_predictions):,} plots, {result.name} "
        f"has an RMSE of {format_number(result.rmse)} and an R² of {result.r2:.2f}."
    )


def create_regression_page(result: RegressionResult, accumulator: ValueAccumulator) -> Page:
    """Return the report of Regression. `accumulator` holds the prediction and its uncertainty."""
    sections = [
        _create_map_section(result, accumulator),
        _create_error_section(result, accumulator),
        _create_residual_section(result),
    ]
    return Page(title="Regression", summary=format_error_summary(result), sections=sections)


def _create_map_section(result: RegressionResult, accumulator: ValueAccumulator) -> Section:
    from ...reporting.plots import create_plot

    thumbnail = accumulator.thumbnail
    measured_values = result.plots.values
    captions_by_band = {
        _PREDICTION_BAND: (
            f"{result.name}, with the plots. Its mean is "
            f"{format_number(accumulator.means[_PREDICTION_BAND])}. Predictions are limited to the "
            f"measured range, {format_number(measured_values.min())} to "
            f"{format_number(measured_values.max())}."
        ),
        _UNCERTAINTY_BAND: (
            "Half the width of the 90% prediction interval. It is large where spectrally similar "
            "plots have large errors, and where no plot is similar."
        ),
    }
    images = []
    for band, caption in captions_by_band.items():
        with create_plot(*_MAP_SIZE_INCHES) as plot:
            min_value, max_value = thumbnail.compute_stretch_ranges()[band]
            image = plot.axes.imshow(thumbnail.image[..., band], vmin=min_value, vmax=max_value)
            plot.axes.figure.colorbar(image, shrink=0.8, extend="both")
            plot.axes.set_axis_off()
            if band == _PREDICTION_BAND:
                positions = result.plots.positions.round().astype(int)
                rows, columns = thumbnail.to_image_positions(positions).T
                plot.axes.scatter(columns, rows, s=9, c="white", edgecolors="black", linewidths=0.4)
        images.append(CaptionedImage(png_base64=plot.png_base64, caption=caption))
    return Section(heading="Map", parts=[Gallery(images=images)])


def _create_error_section(result: RegressionResult, accumulator: ValueAccumulator) -> Section:
    from ...reporting.plots import BLUE, GREY, create_plot

    cards = [
        (
            format_number(result.rmse),
            "RMSE",
            "Root-mean-square error, in the unit of the measurements.",
        ),
        (f"{result.r2:.2f}", "R²", "1 is perfect, and 0 is no better than the plots' mean."),
        (
            format_number(np.mean(result.prediction_errors)),
            "Bias",
            "Above 0, the map is too high on average.",
        ),
        (
            f"± {format_number(accumulator.means[_UNCERTAINTY_BAND])}",
            "Mean uncertainty",
            "In 90% of the pixels, the error should be smaller than the uncertainty.",
        ),
    ]
    measured_values = result.plots.values
    value_range = [measured_values.min(), measured_values.max()]
    with create_plot(*_SCATTER_SIZE_INCHES) as plot:
        plot.axes.plot(value_range, value_range, color=GREY, linewidth=1)  # the 1:1 line
        plot.axes.scatter(
            measured_values, result.held_out_predictions, s=14, c=BLUE, alpha=0.6, linewidths=0
        )
        plot.axes.set(xlabel="Measured", ylabel="Predicted (cross-validation)")
    caption = (
        f"The plots were grouped into {result.block_count} spatial blocks, and each block was "
        "predicted from the others. The errors apply to areas that resemble the plots."
    )
    scatter_plot = CaptionedImage(png_base64=plot.png_base64, caption=caption)
    return Section(heading="Errors", parts=[MetricCards(cards=cards), scatter_plot])


def _create_residual_section(result: RegressionResult) -> Section:
    plots = result.plots
    rows = []
    for index in np.argsort(-np.abs(result.prediction_errors))[:_LISTED_RESIDUAL_COUNT]:
        if plots.feature_ids[index] >= 0:
            plot_name = f"Feature {plots.feature_ids[index]}"
        else:
            row, column = plots.positions[index]
            plot_name = f"Row {row:.0f}, column {column:.0f}"
        measured_value = format_number(plots.values[index])
        predicted_value = format_number(result.held_out_predictions[index])
        rows.append([plot_name, measured_value, predicted_value])
    text = "The plots with the largest errors. Look for a wrong location or a mistyped value."
    table = Table(header=["Plot", "Measured", "Predicted"], rows=rows)
    return Section(heading="Plots to check", parts=[text, table])
