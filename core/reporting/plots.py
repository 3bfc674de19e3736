"""Plots in the reports' common style, and PNG encoding of rasters.

User-supplied text is rendered in HTML and never in a plot, whose font lacks some scripts.
"""

from __future__ import annotations

import base64
import io
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.image import imsave

from ..model.legend import LegendClass

BLUE = "#2b6cb0"
RED = "#d1495b"
GREY = "#8a94a3"
NEAR_BLACK = "#1c2430"

_GRID_COLOUR = "#e6e9ee"
_TRANSPARENT_RGBA = (0, 0, 0, 0)
_DOTS_PER_INCH = 100
# In a hyperspectral scene, a large spacing means missing bands; among few bands it is normal.
_MAX_SPACING_COUNT_WITHOUT_BREAKS = 20
_BREAK_SPACING_RATIO = 2.5  # relative to the median spacing
_MATPLOTLIB_LOCK = threading.Lock()  # matplotlib's fonts are shared between threads


class Plot:
    """The axes of a figure and, after the `with` block of `create_plot`, its PNG."""

    axes: Any  # a matplotlib `Axes`, or an array of them if there are several columns
    png_base64: str = ""


@contextmanager
def create_plot(width: float = 9.2, height: float = 3.2, column_count: int = 1) -> Iterator[Plot]:
    """Yield a plot of `width` × `height` inches, with `column_count` subplots in one row."""
    plot = Plot()
    with _MATPLOTLIB_LOCK:
        figure = Figure(
            (width, height), dpi=_DOTS_PER_INCH, layout="constrained", facecolor="white"
        )
        FigureCanvasAgg(figure)
        plot.axes = figure.subplots(1, column_count)
        for axes in figure.axes:
            axes.spines[["top", "right"]].set_visible(False)
            axes.spines[["left", "bottom"]].set_color(GREY)
            axes.tick_params(color=GREY, labelsize=9)
            axes.grid(color=_GRID_COLOUR)
            axes.set_axisbelow(True)
        yield plot
        buffer = io.BytesIO()
        figure.savefig(buffer, format="png", dpi=_DOTS_PER_INCH, metadata={"Software": "Bandfold"})
    plot.png_base64 = base64.b64encode(buffer.getvalue()).decode()


def encode_rgba_png(colours: np.ndarray) -> str:
    """Return a base64 PNG of the (rows, columns, 4) RGBA `colours`, each from 0 to 255."""
    buffer = io.BytesIO()
    imsave(buffer, colours.astype(np.uint8), format="png", metadata={"Software": "Bandfold"})
    return base64.b64encode(buffer.getvalue()).decode()


def encode_class_png(indices: np.ndarray, classes: Sequence[LegendClass]) -> str:
    """Return a base64 PNG of the (rows, columns) `indices` into `classes`; -1 is transparent."""
    palette = [legend_class.rgba for legend_class in classes]
    palette.append(_TRANSPARENT_RGBA)
    return encode_rgba_png(np.array(palette)[indices])


def encode_greyscale_png(values: np.ndarray, low: float, high: float) -> str:
    """Return a base64 PNG of `values`, black at `low` and white at `high`; NaN is transparent."""
    value_range = (high - low) or 1
    grey = np.nan_to_num(np.clip((values - low) / value_range, 0, 1))
    return encode_rgba_png(255 * np.dstack([grey, grey, grey, ~np.isnan(values)]))


class BandAxis:
    """The x axis of a spectrum plot: `wavelengths` in nm if known, otherwise band `numbers`."""

    def __init__(self, numbers: np.ndarray, wavelengths: np.ndarray | None) -> None:
        self.label = "Band number" if wavelengths is None else "Wavelength (nm)"
        self.coordinates = np.asarray(numbers if wavelengths is None else wavelengths, float)
        self.sort_indices = np.argsort(self.coordinates, kind="stable")
        spacings = np.diff(self.coordinates[self.sort_indices])
        self.median_spacing = float(np.median(spacings)) if spacings.any() else 1.0
        if len(spacings) > _MAX_SPACING_COUNT_WITHOUT_BREAKS:
            is_break = spacings > _BREAK_SPACING_RATIO * self.median_spacing
            self.break_indices = np.flatnonzero(is_break) + 1
        else:
            self.break_indices = np.empty(0, int)

    def compute_line_data(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return x and y of the (bands,) `values`, sorted by x; NaN marks missing bands."""
        return self._sort_and_insert_breaks(self.coordinates), self._sort_and_insert_breaks(values)

    def _sort_and_insert_breaks(self, values: np.ndarray) -> np.ndarray:
        return np.insert(values[self.sort_indices].astype(float), self.break_indices, np.nan)
