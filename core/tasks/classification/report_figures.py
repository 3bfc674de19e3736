"""The figures of a classification report: the scene, the map, novel pixels and class spectra.

`reporting.plots` is imported inside the functions, because matplotlib loads slowly.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import ndimage

from ...engine.grid import Grid
from ...io.outputs.thumbnail import Thumbnail, compute_stretch_ranges
from ...model.legend import LegendClass
from ...reporting.page import (
    CaptionedImage,
    ClassSpectrumPlot,
    ColourLegend,
    Gallery,
    Section,
    SpectrumPlots,
    format_number,
)
from .classification_fit import MAX_SPECTRA_PER_CLASS
from .cross_validation import CrossValidationResult

if TYPE_CHECKING:
    from ...reporting.plots import BandAxis

_DISPLAY_WIDTH_PIXELS = 450  # about the width of an image on the page
_MIN_VISIBLE_ZOOM = 3  # below this a single training pixel is not visible, so it is dilated
_DILATION_SIZE_PIXELS = 3
_BACKGROUND_GREY_OFFSET = 60
_BACKGROUND_CONTRAST = 0.7
_NOVELTY_RGB = (209, 30, 60)

_MAX_PATH_POINT_COUNT = 250
# The SVG view box is 100 by 100 units with y downwards. Curves keep a margin of 2 above and below.
_PATH_WIDTH = 100
_PATH_BOTTOM = 98
_PATH_HEIGHT = 96


@dataclass(frozen=True, kw_only=True)
class FigureData:
    """What the figures need of the scene: a colour composite, and the classes' spectra."""

    grid: Grid
    thumbnail: Thumbnail
    composite_band_numbers: np.ndarray  # of the thumbnail's red, green and blue
    class_spectra: np.ndarray  # (3, classes, bands): the mean, and the 10th and 90th percentiles
    band_numbers: np.ndarray  # of the bands of `class_spectra`
    wavelengths: np.ndarray | None  # likewise, in nanometres


def create_map_section(
    class_thumbnail: np.ndarray,
    classes: Sequence[LegendClass],
    figure_data: FigureData,
    validation: CrossValidationResult | None,
) -> Section:
    """Return a section that shows the scene with its training pixels, and the map.

    `class_thumbnail` is (rows, columns) of indices into `classes`, with -1 for NoData.
    """
    from ...reporting.plots import encode_class_png, encode_rgba_png

    rgba = _render_composite(figure_data.thumbnail, valid_mask=class_thumbnail >= 0)
    red, green, blue = figure_data.composite_band_numbers
    caption = f"The scene, in bands {red}, {green} and {blue}"
    if validation is not None and validation.training_set.source_labels:
        rgba = _overlay_training_pixels(rgba, validation, figure_data.thumbnail)
        caption += ", with the training pixels"
    if figure_data.thumbnail.is_packed:
        caption += ". Sites that lie apart are shown side by side"
    images = [
        CaptionedImage(png_base64=encode_rgba_png(rgba), caption=f"{caption}.", is_pixelated=True),
        CaptionedImage(
            png_base64=encode_class_png(class_thumbnail, classes),
            caption="The classified map.",
            is_pixelated=True,
        ),
    ]
    return Section(heading="Map", parts=[Gallery(images=images), ColourLegend(classes=classes)])


def _render_composite(thumbnail: Thumbnail, *, valid_mask: np.ndarray) -> np.ndarray:
    """Return the stretched `thumbnail` as uint8 RGBA, transparent outside `valid_mask`."""
    values = np.where(np.isfinite(thumbnail.image), thumbnail.image, 0).astype(float)
    lows, highs = compute_stretch_ranges(values[valid_mask]).T
    stretched = np.clip((values - lows) / np.where(highs > lows, highs - lows, 1), 0, 1)
    return (255 * np.dstack([stretched, valid_mask])).astype(np.uint8)


def _overlay_training_pixels(
    rgba: np.ndarray, validation: CrossValidationResult, thumbnail: Thumbnail
) -> np.ndarray:
    """Return `rgba` enlarged, with the training pixels in class colours and a white outline."""
    training_set = validation.training_set
    pixels = training_set.training_pixels.select_pixels(training_set.training_pixels.in_scene_mask)
    rows, columns = thumbnail.to_image_positions(pixels.positions).T
    class_numbers = np.zeros(rgba.shape[:2], np.int16)  # the class index plus 1; 0 is unlabelled
    class_numbers[rows, columns] = pixels.labels + 1

    zoom = max(_DISPLAY_WIDTH_PIXELS // max(class_numbers.shape), 1)
    rgba = rgba.repeat(zoom, axis=0).repeat(zoom, axis=1)
    class_numbers = class_numbers.repeat(zoom, axis=0).repeat(zoom, axis=1)
    if zoom < _MIN_VISIBLE_ZOOM:
        dilated = ndimage.maximum_filter(class_numbers, _DILATION_SIZE_PIXELS)
        class_numbers = np.where(class_numbers > 0, class_numbers, dilated)
    rgba[ndimage.maximum_filter(class_numbers, _DILATION_SIZE_PIXELS) > 0] = 255
    palette = np.array([legend_class.rgba for legend_class in training_set.legend.classes])
    is_labelled = class_numbers > 0
    rgba[is_labelled] = palette[class_numbers[is_labelled] - 1]
    return rgba


def create_novelty_image(novelty: np.ndarray, figure_data: FigureData) -> CaptionedImage:
    """Return the scene in grey, and in red where (rows, columns) `novelty` is 1. NaN is NoData."""
    from ...reporting.plots import encode_rgba_png

    rgba = _render_composite(figure_data.thumbnail, valid_mask=~np.isnan(novelty))
    grey = rgba[..., :3].mean(axis=2, keepdims=True)
    rgba[..., :3] = _BACKGROUND_GREY_OFFSET + _BACKGROUND_CONTRAST * grey
    rgba[novelty == 1, :3] = _NOVELTY_RGB
    caption = (
        "Red pixels look like none of the training data. Where they are a land-cover class of "
        "their own, add that class; where they belong to one of your classes, add a polygon there."
    )
    return CaptionedImage(png_base64=encode_rgba_png(rgba), caption=caption, is_pixelated=True)


@dataclass(frozen=True, kw_only=True)
class _SpectrumPathFormatter:
    """A formatter of (bands,) spectra as SVG path data, on common axes."""

    axis: BandAxis
    min_value: float
    max_value: float

    def format_line(self, spectrum: np.ndarray) -> str:
        return "".join(f"M{' '.join(points)}" for points in self._format_segments(spectrum))

    def format_area(self, lows: np.ndarray, highs: np.ndarray) -> str:
        path = ""
        for low_points, high_points in zip(
            self._format_segments(lows), self._format_segments(highs), strict=True
        ):
            path += f"M{' '.join(low_points + high_points[::-1])}Z"
        return path

    def _format_segments(self, spectrum: np.ndarray) -> list[list[str]]:
        """Return the "x,y" points of each contiguous run of bands."""
        coordinates = self.axis.coordinates
        value_range = (self.max_value - self.min_value) or 1
        x = _PATH_WIDTH * (coordinates - coordinates.min()) / (np.ptp(coordinates) or 1)
        y = _PATH_BOTTOM - _PATH_HEIGHT * (spectrum - self.min_value) / value_range
        stride = math.ceil(len(x) / _MAX_PATH_POINT_COUNT)
        segments = []
        for band_indices in np.split(self.axis.sort_indices, self.axis.break_indices):
            segments.append([f"{x[band]:.1f},{y[band]:.1f}" for band in band_indices[::stride]])
        return segments


def create_spectra_section(
    classes: Sequence[LegendClass], figure_data: FigureData, *, is_supervised: bool
) -> Section:
    """Return a section with all mean spectra in one plot, and each with its percentile range."""
    from ...reporting.plots import BandAxis, create_plot

    axis = BandAxis(figure_data.band_numbers, figure_data.wavelengths)
    # `classes` may end with Unclassified, which has no spectrum, so the zips are not strict.
    means, lows, highs = figure_data.class_spectra
    with create_plot() as plot:
        for legend_class, mean in zip(classes, means, strict=False):
            plot.axes.plot(*axis.compute_line_data(mean), color=legend_class.colour, linewidth=1.2)
        plot.axes.set(xlabel=axis.label, ylabel="Mean value")

    min_value = np.nanmin(figure_data.class_spectra)
    max_value = np.nanmax(figure_data.class_spectra)
    formatter = _SpectrumPathFormatter(axis=axis, min_value=min_value, max_value=max_value)
    class_plots = [
        ClassSpectrumPlot(
            legend_class=legend_class,
            mean_path=formatter.format_line(mean),
            range_path=formatter.format_area(low, high),
        )
        for legend_class, mean, low, high in zip(classes, means, lows, highs, strict=False)
        if not np.isnan(mean).all()
    ]
    overall_mean_path = formatter.format_line(np.nanmean(means, axis=0))

    pixel_kind = "training pixels" if is_supervised else "pixels"
    caption = f"Each class's mean spectrum, over up to {MAX_SPECTRA_PER_CLASS} of its {pixel_kind}."
    text = (
        "Below, each mean is plotted with the range that holds 80% of those pixels, over the "
        f"dashed mean of all classes. All plots run from {format_number(min_value)} to "
        f"{format_number(max_value)}. A wide range is a sign of mixed pixels, shade, or two "
        "land-cover types in one class."
    )
    return Section(
        heading="Spectra",
        parts=[
            CaptionedImage(png_base64=plot.png_base64, caption=caption),
            text,
            SpectrumPlots(class_plots=class_plots, overall_mean_path=overall_mean_path),
        ],
    )
