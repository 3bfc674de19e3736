"""The CLASSES output: a raster of class values, with its names, colour table and style."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack

import numpy as np

from ...engine.grid import Grid
from ...engine.region import Region
from ...model.legend import UNCLASSIFIED, UNCLASSIFIED_COLOUR, LegendClass
from ...model.window import PixelWindow
from ..labels import CLASSES_TAG
from . import styles
from .rasters import RasterSpec, open_raster_writer
from .staging import StagedOutputs

_MAX_COLOUR_TABLE_BITS = 16  # GDAL lists a colour and a name for every value from 0


def _select_integer_type(values: Sequence[int], *, reserved_count: int) -> np.iinfo:
    """Return the smallest type that holds `values` below its `reserved_count` highest values."""
    candidates: list[np.iinfo] = [np.iinfo(np.uint8), np.iinfo(np.uint16), np.iinfo(np.int32)]
    return next(
        limits
        for limits in candidates
        if limits.min <= min(values) and max(values) <= limits.max - reserved_count
    )


def create_unclassified_class(classes: Sequence[LegendClass]) -> LegendClass:
    """Return the class Unclassified, with the second highest value of the type of `classes`."""
    values = [legend_class.value for legend_class in classes]
    limits = _select_integer_type(values, reserved_count=2)
    return LegendClass(value=limits.max - 1, name=UNCLASSIFIED, colour=UNCLASSIFIED_COLOUR)


class ClassMapWriter:
    """The writer of CLASSES, in the smallest integer type that holds its values.

    NoData is 0, or the type's maximum if a class has the value 0.
    """

    def __init__(
        self,
        outputs: StagedOutputs,
        classes: Sequence[LegendClass],
        grid: Grid,
        region: Region,
        tags: Mapping[str, str],
        exit_stack: ExitStack,
    ) -> None:
        self._outputs = outputs
        self._classes = classes
        values = [legend_class.value for legend_class in classes]
        if 0 in values:
            limits = _select_integer_type(values, reserved_count=1)
            nodata = limits.max
        else:
            limits = _select_integer_type(values, reserved_count=0)
            nodata = 0
        self._values_by_index = np.array([*values, nodata], limits.dtype)
        self._has_colour_table = limits.bits <= _MAX_COLOUR_TABLE_BITS
        colour_table = {legend_class.value: legend_class.rgba for legend_class in classes}
        legend_rows = [[entry.value, entry.name, entry.colour] for entry in classes]
        spec = RasterSpec(
            dtype=limits.dtype.name,
            nodata=nodata,
            band_names=["Class"],
            tags={CLASSES_TAG: json.dumps(legend_rows), **tags},
            colour_table=colour_table if self._has_colour_table else {},
        )
        self._writer = open_raster_writer(outputs, "classes", grid, spec, region, exit_stack)

    def write(self, window: PixelWindow, class_indices: np.ndarray) -> None:
        """Write the (rows, columns) `class_indices` of `window`; -1 is NoData."""
        self._writer.write(window, self._values_by_index.take(class_indices)[..., None])

    def finalize(self) -> None:
        """Close the file, and stage its style and category names."""
        self._writer.finalize()
        aux_xml = styles.format_category_names_xml(self._classes) if self._has_colour_table else ""
        self._outputs.write_style("classes", styles.create_class_style(self._classes), aux_xml)
